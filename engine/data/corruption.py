"""Hiding parts of a text for a model to restore: BERT's masks and T5's spans."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.data.batch import IGNORED
from engine.data.ragged import Ragged, joined
from engine.data.tokenizer import Tokenizer
from engine.errors import InputError
from engine.recipe import Recipe

SPAN = 3  # the mean length of a hidden span


@dataclass
class Masking:
    """Of the chosen tokens, 80% are masked, 10% swapped for another and 10% kept."""

    tokenizer: Tokenizer
    fraction: float

    def __post_init__(self) -> None:
        if self.tokenizer.mask is None:
            raise InputError("This tokenizer has no mask token, so it cannot learn to fill masks.")
        self.mask = self.tokenizer.mask
        self.before, self.after = self.tokenizer.frame()
        self.reserved = len(self.before) + len(self.after)

    @cached_property
    def ordinary(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.tokenizer.size), list(self.tokenizer.specials))

    def __call__(
        self, texts: Ragged, width: int, random: np.random.Generator
    ) -> dict[str, np.ndarray]:
        pad = self.tokenizer.pad or 0
        tokens, mask = joined([self.before, texts, self.after], width + self.reserved, pad)
        counts = (texts.lengths * self.fraction + random.random(len(tokens))).astype(int).clip(1)
        chosen = np.zeros_like(mask)
        chosen[:, len(self.before) :][:, :width] = _choose(texts.lengths, counts, width, random)
        fate = random.random(chosen.sum())
        swapped = np.where(fate < 0.9, random.choice(self.ordinary, len(fate)), tokens[chosen])
        targets = np.where(chosen, tokens, IGNORED)
        tokens[chosen] = np.where(fate < 0.8, self.mask, swapped)
        return {"inputs": tokens, "targets": targets, "mask": mask}


@dataclass
class SpanCorruption:
    """`a b c d e` becomes `a <0> d <1>`, with the target `<0> b c <1> e`."""

    tokenizer: Tokenizer
    fraction: float
    reserved = 2

    def __post_init__(self) -> None:
        ids = (self.tokenizer.backend.token_to_id(f"<extra_id_{n}>") for n in range(100))
        self.sentinels = np.array([index for index in ids if index is not None])
        if not len(self.sentinels) or self.tokenizer.end is None:
            raise InputError(
                "Span corruption needs a tokenizer with T5's <extra_id_0> and end tokens. Set "
                "train.span_corruption to false, or train a new tokenizer."
            )

    def __call__(
        self, texts: Ragged, width: int, random: np.random.Generator
    ) -> dict[str, np.ndarray]:
        tokens, real = joined([texts], width, 0)
        hidden, spans = self._counts(texts.lengths)
        place = np.arange(width)
        # Cut the hidden tokens into spans, and give each span its own gap between the kept tokens.
        opens = np.ones((len(tokens), width), bool)
        opens[:, 1:] = _choose(hidden - 1, spans - 1, width - 1, random)
        gaps = _choose(texts.lengths - hidden + 1, spans, width, random)
        gap = np.take_along_axis((~gaps).argsort(kind="stable"), opens.cumsum(axis=1) - 1, axis=1)
        rows, nth = np.nonzero(place < hidden[:, None])
        gone, first = np.zeros_like(real), np.zeros_like(real)
        gone[rows, nth + gap[rows, nth]] = True
        first[rows, nth + gap[rows, nth]] = opens[rows, nth]

        both = np.stack([self.sentinels[first.cumsum(axis=1) - 1], tokens], axis=2)
        lengths = np.arange(1, width + 1)  # padded as for the longest row that could have come
        most_hidden, most_spans = self._counts(lengths)
        source = Ragged.packed(both, np.stack([first, real & ~gone], axis=2))
        target = Ragged.packed(both, np.stack([first, gone], axis=2))
        widths = [(lengths - most_hidden + most_spans).max(), (most_hidden + most_spans).max()]
        end = [self.tokenizer.end or 0]
        return source_and_target(self.tokenizer, [source, end], target, [w + 1 for w in widths])

    def _counts(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.rint(lengths * self.fraction).astype(int).clip(1)
        most = np.minimum(lengths - hidden + 1, len(self.sentinels))
        return hidden, np.rint(hidden / SPAN).astype(int).clip(1, most)


def corruption_for(recipe: Recipe, tokenizer: Tokenizer) -> Masking | SpanCorruption | None:
    if recipe.objective not in ("masked-tokens", "span-corruption"):
        return None
    kind = Masking if recipe.objective == "masked-tokens" else SpanCorruption
    corruption = kind(tokenizer, recipe.train.mask_fraction)
    room_in(recipe, corruption.reserved)
    return corruption


def room_in(recipe: Recipe, reserved: int, texts: int = 1) -> int:
    """What the context has left for text, beside `reserved` special tokens."""
    if recipe.model.context < reserved + texts:
        raise InputError(f"model.context must be at least {reserved + texts} to hold any text.")
    return recipe.model.context - reserved


def source_and_target(
    tokenizer: Tokenizer, source: list[Ragged | list[int]], target: Ragged, widths: list[int]
) -> dict[str, np.ndarray]:
    """A batch for an encoder-decoder. The target gets the start token before it, and the end."""
    if tokenizer.decoder_start is None or tokenizer.end is None:
        raise InputError("An encoder-decoder needs a tokenizer with a start and an end token.")
    pad = tokenizer.pad or 0
    inputs, mask = joined(source, widths[0], pad)
    return {
        "inputs": inputs,
        "mask": mask,
        "decoder_inputs": joined([[tokenizer.decoder_start], target], widths[1], pad)[0],
        "targets": joined([target, [tokenizer.end]], widths[1], IGNORED)[0],
    }


def _choose(
    among: np.ndarray, counts: np.ndarray, width: int, random: np.random.Generator
) -> np.ndarray:
    """[rows, width], with True at `counts` random places of each row's first `among`."""
    scores = random.random((len(among), width)) + (np.arange(width) >= among[:, None])
    return scores.argsort().argsort() < np.minimum(counts, among)[:, None]
