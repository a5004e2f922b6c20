"""Classifying a text or a picture, and filling masks."""

import re
from collections.abc import Callable

import torch
from torch import Tensor

from engine.errors import InputError
from engine.inference.inputs import Input, encode_input
from engine.inference.prompts import tokenizer_of
from engine.inference.results import Guess, Prediction
from engine.inference.sampling import NOT_FINITE
from engine.loaded import LoadedModel

MASK_SPELLINGS = re.compile(r"\[MASK\]|<mask>")


@torch.inference_mode()
def predict(model: LoadedModel, input: Input, top: int = 10) -> Prediction:
    """The `top` likeliest classes, or tokens for each mask, which is typed as [MASK] or <mask>."""
    if top < 1:
        raise InputError(f"top is {top}. Ask for at least one prediction.")
    if model.recipe.objective == "masked-tokens":
        return _fill(model, input, top)
    if model.recipe.objective != "classify":
        raise InputError("This model writes text, and has no classes or masks. Use generate.")
    encoded, names = encode_input(model, input), model.recipe.data.classes
    logits = model.network(**encoded.arguments)[0]
    guesses = _ranked(logits, top, lambda index: names[index] if names else str(index))
    return Prediction((guesses,), None, tuple(encoded.notes))


def _fill(model: LoadedModel, input: Input, top: int) -> Prediction:
    tokenizer = tokenizer_of(model)
    if tokenizer.mask is None:
        raise InputError("This model's tokenizer has no mask token, so there is nothing to fill.")
    (mask,) = tokenizer.pieces([tokenizer.mask])
    texts = input if isinstance(input, tuple) else (str(input),)
    encoded = encode_input(model, *(MASK_SPELLINGS.sub(lambda _: mask, text) for text in texts))
    ids = encoded.arguments["inputs"][0].clone()
    if not (places := ids == tokenizer.mask).any():
        advice = f"Put {mask} in the text, where the model should fill in a word."
        raise InputError(" ".join([advice, *encoded.notes]))
    hidden = model.network.hidden(**encoded.arguments)[0, places]
    logits = model.network.logits(hidden)[:, : tokenizer.size]

    def word(index: int) -> str:
        (piece,) = tokenizer.pieces([index])
        return piece.strip() or piece

    ids[places] = logits.argmax(dim=-1)
    guesses = tuple(_ranked(row, top, word) for row in logits)
    return Prediction(guesses, tokenizer.decode(ids.tolist()), tuple(encoded.notes))


def _ranked(logits: Tensor, top: int, name: Callable[[int], str]) -> tuple[Guess, ...]:
    if not logits.isfinite().all():
        raise InputError(NOT_FINITE)
    probabilities, indices = logits.float().softmax(dim=-1).topk(min(top, len(logits)))
    return tuple(map(Guess, map(name, indices.tolist()), probabilities.tolist()))
