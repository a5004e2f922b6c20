"""Tokenizers that were published as separate files, before there was tokenizer.json."""

from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, processors
from tokenizers.implementations import ByteLevelBPETokenizer

from engine.data.tokenizer import Tokenizer
from engine.errors import InputError
from engine.interop.files import (
    ADDED,
    MERGES,
    NO_TOKENIZER,
    TOKENIZER,
    VOCABULARY,
    WORDS,
    read_json,
)

SPECIALS = {  # what each family's tokenizer class supplies, where its files name nothing
    "gpt2": {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"},
    "roberta": {
        "bos_token": "<s>",
        "eos_token": "</s>",
        "unk_token": "<unk>",
        "pad_token": "<pad>",
        "mask_token": "<mask>",
    },
}


def read_tokenizer(folder: Path, family: str) -> Tokenizer:
    if (folder / TOKENIZER).is_file():
        return Tokenizer.load(folder)
    if family in SPECIALS and (folder / MERGES).is_file():
        tokenizer = _byte_pairs(folder, family)
    elif (folder / WORDS).is_file():
        tokenizer = Tokenizer.load(folder)
    else:
        raise InputError(NO_TOKENIZER)
    backend, config = tokenizer.backend, tokenizer.config
    described = config.get("added_tokens_decoder", {})
    specials = [*config.get("additional_special_tokens", ()), *tokenizer.specials.values()]
    specials += [value for key, value in config.items() if key.endswith("_token")]
    added = read_json(folder / ADDED) | {t["content"]: int(i) for i, t in described.items()}
    for token in sorted(added, key=added.__getitem__):
        special = token in specials or described.get(str(added[token]), {}).get("special")
        if backend.token_to_id(token) is None:
            (backend.add_special_tokens if special else backend.add_tokens)([token])
        if backend.token_to_id(token) != added[token]:
            raise InputError(f"Its added token {token} does not follow on from its vocabulary.")
    return Tokenizer(backend, config)


def _byte_pairs(folder: Path, family: str) -> Tokenizer:
    config: dict[str, Any] = SPECIALS[family] | read_json(folder / "tokenizer_config.json")
    spaced = bool(config.get("add_prefix_space"))
    try:
        plain = ByteLevelBPETokenizer(str(folder / VOCABULARY), str(folder / MERGES), spaced)
        backend = tokenizers.Tokenizer.from_str(plain.to_str())
    except Exception as error:  # `tokenizers` raises plain Exception
        raise InputError(f"Its {VOCABULARY} and {MERGES} cannot be read ({error}).") from None
    ids, specials = backend.get_vocab(), dict.fromkeys(SPECIALS[family].values())
    if missing := [token for token in specials if token not in ids]:
        raise InputError(f"Its {VOCABULARY} lacks {missing[0]}.")
    backend.add_special_tokens([AddedToken(token, lstrip=token == "<mask>") for token in specials])
    if family == "roberta":
        ends = ("</s>", ids["</s>"]), ("<s>", ids["<s>"])
        backend.post_processor = processors.RobertaProcessing(*ends, add_prefix_space=spaced)
    return Tokenizer(backend, config)
