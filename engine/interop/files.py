"""The files of a Hugging Face folder. Nothing in them is run, and no name leads out of it."""

import json
import re
from pathlib import Path
from typing import Any

from engine.errors import InputError

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
TOKENIZER, WORDS = "tokenizer.json", "vocab.txt"
VOCABULARY, MERGES, ADDED = "vocab.json", "merges.txt", "added_tokens.json"
NO_TOKENIZER = (
    f"It has no {TOKENIZER}, so its text cannot be read. Loading its tokenizer in transformers and "
    "calling save_pretrained writes one."
)
NO_WEIGHTS = (
    f"It has no {WEIGHTS}. Weights in a pickle file (pytorch_model.bin, .pt) can run code, so they "
    "are never opened: use a copy of the model in safetensors."
)


def read_json(file: Path) -> dict[str, Any]:
    """A JSON object, which is empty if there is no such file."""
    try:
        table = json.loads(file.read_bytes()) if file.is_file() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Its {file.name} cannot be read ({error}).") from None
    if not isinstance(table, dict):
        raise InputError(f"Its {file.name} does not hold a JSON object.")
    return table


def read_config(folder: Path) -> dict[str, Any]:
    return read_json(folder / CONFIG) | {"preprocessor": read_json(folder / PREPROCESSOR)}


def weight_files(folder: Path) -> list[str]:
    """The names of the files that should hold the weights."""
    if (folder / WEIGHTS).is_file() or not (folder / INDEX).is_file():
        return [WEIGHTS]
    shards = read_json(folder / INDEX).get("weight_map")
    if not shards or not isinstance(shards, dict):
        raise InputError(f"Its {INDEX} has no weight_map.")
    names = sorted({str(name) for name in shards.values()})
    for name in names:
        if not re.fullmatch(r"[^/\\:\0]+\.safetensors", name):
            raise InputError(f"Its index names {name}, which is no safetensors file in its folder.")
    return names
