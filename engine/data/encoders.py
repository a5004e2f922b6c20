"""Tokenising in bulk: the tokenizer's own ids, by a shorter way where its design allows one."""

import re
from array import array
from collections.abc import Callable
from functools import partial

import numpy as np
import tokenizers
from tokenizers import normalizers, pre_tokenizers

from engine.data.corpus import code_points
from engine.data.tokenizer import Tokenizer

Encoder = Callable[[list[str]], list[bytes]]
"""Gives each text's ids as int32, with no special tokens."""

# A word with the white space before it. It ends only at a space or a newline, since tokenizers
# disagree on whether the other kinds of white space part words.
WORD = re.compile(r"\s*\S+(?:[^\S \n]\s*\S*)*|\s+")
MOST_NEW = 0.5  # beyond this share of new words, as in Chinese, texts are tokenised whole
REMEMBERED = 2**25  # about how many bytes of words and their ids are kept
ENTRY = 150  # about how many bytes Python needs to keep one, besides its ids


def encoder_for(tokenizer: Tokenizer) -> Encoder:
    backend = tokenizer.literal
    if backend.normalizer is None and backend.pre_tokenizer is None and tokenizer.unknown is None:
        letters = {t: i for t, i in backend.get_vocab().items() if i not in tokenizer.specials}
        if all(len(token) == 1 for token in letters):
            return _by_letter(letters)
    return _ByWord(backend) if _keeps_words_apart(backend) else partial(_whole, backend)


def _whole(backend: tokenizers.Tokenizer, texts: list[str]) -> list[bytes]:
    encodings = backend.encode_batch_fast(texts, add_special_tokens=False)
    return [array("i", encoding.ids).tobytes() for encoding in encodings]


def _by_letter(letters: dict[str, int]) -> Encoder:
    table = np.full(0x110000, -1, np.int32)
    table[code_points("".join(letters))] = list(letters.values())
    return lambda texts: [ids[ids >= 0].tobytes() for ids in (table[code_points(t)] for t in texts)]


class _ByWord:
    """Tokenises a word once. Most words recur, and looking one up costs far less."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self.backend, self.known, self.size = backend, dict[str, bytes](), 0

    def __call__(self, texts: list[str]) -> list[bytes]:
        if self.size > REMEMBERED:
            self.known, self.size = {}, 0
        split = [WORD.findall(text) for text in texts]
        new = list(set[str]().union(*split).difference(self.known))
        if len(new) > MOST_NEW * sum(map(len, split)):
            return _whole(self.backend, texts)
        ids = _whole(self.backend, new)
        self.known.update(zip(new, ids, strict=True))
        self.size += ENTRY * len(new) + sum(map(len, new)) + sum(map(len, ids))
        return [b"".join(map(self.known.__getitem__, words)) for words in split]


def _keeps_words_apart(backend: tokenizers.Tokenizer) -> bool:
    """Whether a word has the same ids wherever it stands, as with GPT-2's and BERT's designs."""
    splitter, normalizer = backend.pre_tokenizer, backend.normalizer
    if isinstance(splitter, pre_tokenizers.ByteLevel):
        splits = splitter.use_regex and not splitter.add_prefix_space
        by_letter = isinstance(normalizer, normalizers.Lowercase | None)
    else:
        splits = isinstance(splitter, pre_tokenizers.BertPreTokenizer)
        by_letter = isinstance(
            normalizer, normalizers.Lowercase | normalizers.BertNormalizer | None
        )
    added = backend.get_added_tokens_decoder().values()  # unless special, they can span words
    return splits and by_letter and all(token.special for token in added)
