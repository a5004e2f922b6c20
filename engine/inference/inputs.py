"""One example, made ready for one pass through any family of model."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from engine.errors import InputError
from engine.inference.prompts import (
    answers_prompts,
    blank,
    fitted,
    lost_characters,
    overflow,
    tokenizer_of,
)
from engine.inference.translate import search
from engine.loaded import LoadedModel
from engine.recipe.model import PatchStem, TokenStem

Input = str | Path | tuple[str, str]
"""Text, a pair of sentences, or the path of a picture."""


@dataclass
class Encoded:
    arguments: dict[str, Tensor]  # of `Transformer.forward`: a batch of one, on the model's device
    tokens: list[str]  # what the first stack reads, as people read it
    notes: list[str] = field(default_factory=list)  # what was dropped
    decoder_tokens: list[str] = field(default_factory=list)  # an encoder-decoder's: start, target
    target_ids: list[int] = field(default_factory=list)  # what each of those should predict


def encode_input(model: LoadedModel, input: Input, target: str | None = None) -> Encoded:
    """`target` is a translation, a pair's second sentence, or what follows a decoder's prompt.

    An encoder-decoder that is given none reads its own greedy translation.
    """
    spec = model.recipe.model
    if isinstance(spec.stem, PatchStem):
        return _picture(model, spec.stem, input)
    text, second = input if isinstance(input, tuple) else (str(input), target)
    if model.recipe.objective == "next-token":
        return _continuation(model, text, second)
    if spec.family == "encoder-decoder":
        return _translation(model, text, second)
    prompt = fitted(model, text, second)
    encoded = _tokens(model, prompt.ids, prompt.notes)
    assert isinstance(spec.stem, TokenStem)
    if spec.stem.segments > 1:
        encoded.arguments["segments"] = torch.tensor([prompt.segments], device=model.device)
    return encoded


def _picture(model: LoadedModel, stem: PatchStem, path: Input) -> Encoded:
    from engine.data.images import load_image

    if isinstance(path, tuple):
        raise InputError("This model reads one picture. Give the path of an image file.")
    sides = range(1, stem.grid + 1)
    patches = [f"{row},{column}" for row in sides for column in sides]
    pixels = load_image(Path(path), stem)[None].to(model.device)
    return Encoded({"inputs": pixels}, ["[CLS]"] * stem.class_token + patches)


def _continuation(model: LoadedModel, text: str, answer: str | None) -> Encoded:
    tokenizer = tokenizer_of(model)
    notes = lost_characters(tokenizer, text + (answer or ""))
    if answer is not None and answers_prompts(model.recipe):
        ids = tokenizer.question(text) + tokenizer.encode(answer, special=False)
    else:
        ids = tokenizer.encode(text + (answer or "")) or [blank(tokenizer)]
    return _tokens(model, ids[-model.recipe.model.context :], notes + overflow(model, ids))


def _translation(model: LoadedModel, text: str, target: str | None) -> Encoded:
    tokenizer, source = tokenizer_of(model), fitted(model, text)
    encoded = _tokens(model, source.ids, source.notes)
    if target is None:
        encoded.target_ids = list(search(model, [text])[0][0].ids)
    else:
        given = fitted(model, target)
        encoded.target_ids = given.ids
        encoded.notes += given.notes
    shifted = [tokenizer.decoder_start or 0, *encoded.target_ids[:-1]]
    encoded.arguments["decoder_inputs"] = torch.tensor([shifted], device=model.device)
    encoded.decoder_tokens = tokenizer.pieces(shifted)
    return encoded


def _tokens(model: LoadedModel, ids: list[int], notes: list[str]) -> Encoded:
    inputs = torch.tensor([ids], device=model.device)
    return Encoded({"inputs": inputs}, tokenizer_of(model).pieces(ids), notes)
