"""What every kind of dataset gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from engine.data.batch import IGNORED, Batch
from engine.data.columns import Form
from engine.data.order import spread
from engine.data.tokenizer import Tokenizer
from engine.errors import InputError
from engine.recipe import Recipe
from engine.recipe.model import TokenStem

if TYPE_CHECKING:
    from torch import Tensor

Arrays = dict[str, np.ndarray]  # a Batch's fields
VALIDATION_TOKENS = 2**12  # in a batch; fixed, so that masks are the same in every run
FEWEST_ROWS, ALIKE = 16, 0.85  # past that many, a batch takes only rows this near its longest


@dataclass(frozen=True)
class Record:
    """A held-out example as people read it."""

    input: str  # the text, source or prompt; for a picture, its file's name
    target: str = ""  # the label, translation or answer
    pair: str | None = None
    references: tuple[str, ...] = ()  # every held-out target that has this input
    pixels: np.ndarray | None = None  # uint8 [channels, side, side]


@dataclass
class Report:
    """How the data was read, as plain values."""

    form: Form
    records: int  # in data.path as read, before any split; a file of plain text is one
    first: dict[str, str]  # the first record
    train: int = 0  # examples: records, or windows of a text
    validation: int = 0
    classes: dict[str, int] = field(default_factory=dict)  # as read, before any split
    columns: dict[str, int | str] = field(default_factory=dict)  # by the setting that names each
    tokens: int = 0  # to train on, in one pass
    vocabulary: int | None = None
    lengths: dict[str, dict[int, int]] = field(default_factory=dict)  # side: tokens: records
    truncated: int = 0  # records that are longer than the context
    padding: float = 0.0  # the share of a training batch
    notes: list[str] = field(default_factory=list)  # all that was left out, cut or doubtful


@dataclass(frozen=True)
class Row:
    """An example exactly as the model gets it. `targets` has None where nothing is scored."""

    tokens: list[str]
    padding: int  # how many of the tokens are
    targets: list[str | None]  # one for each token, or each decoder token; or the class
    decoder_tokens: list[str] | None = None
    pixels: np.ndarray | None = None


class Dataset(ABC):
    """`recipe` is complete: it has the vocabulary's size, the classes and the columns."""

    recipe: Recipe
    tokenizer: Tokenizer | None = None
    fingerprint: str  # changes if, and only if, the records or their split do
    report: Report
    prompt = ""

    @abstractmethod
    def arrays(self, step: int) -> Arrays:
        """`batch`, without torch."""

    @abstractmethod
    def held_out(self, records: np.ndarray) -> Arrays:
        """These validation examples as one batch."""

    @abstractmethod
    def record(self, index: int) -> Record:
        """A validation example, by the number that its batch's `records` gives it."""

    def sizes(self, records: np.ndarray) -> np.ndarray:
        """The tokens in each of these validation examples."""
        return np.full(len(records), self.recipe.model.length)

    def batch(self, step: int) -> Batch:
        """Depends only on the seed, the batch size and the step, so that a run resumes exactly."""
        return Batch.of(self.arrays(step))

    def validation(self, limit: int | None = None) -> Iterator[Batch]:
        """Every held-out example once, or `limit` of them, evenly spread. Always the same."""
        records = spread(self.report.validation, limit)
        sizes = self.sizes(records)
        order = (-sizes).argsort(kind="stable")
        start = 0
        while start < len(order):
            longest = sizes[order[start]]
            fitting = sizes[order[start : start + max(1, VALIDATION_TOKENS // longest)]]
            rows = min(len(fitting), max(FEWEST_ROWS, int((fitting >= ALIKE * longest).sum())))
            chosen = records[order[start : start + rows]]
            yield Batch.of(self.held_out(chosen) | {"records": chosen})
            start += rows

    def first_batch(self, most: int = 64) -> list[Row]:
        arrays, rows = self.arrays(0), []
        for index, (inputs, targets) in enumerate(
            zip(arrays["inputs"][:most], arrays["targets"], strict=False)
        ):
            label: list[str | None] = [] if targets.ndim else [self.recipe.data.classes[targets]]
            if self.tokenizer is None:
                rows.append(Row([], 0, label, pixels=inputs))
                continue
            pieces = self.tokenizer.pieces
            scored = label or [None if t == IGNORED else pieces([t])[0] for t in targets]
            padding = int((~arrays["mask"][index]).sum()) if "mask" in arrays else 0
            decoder = (
                pieces(arrays["decoder_inputs"][index]) if "decoder_inputs" in arrays else None
            )
            rows.append(Row(pieces(inputs), padding, scored, decoder))
        return rows

    @cached_property
    def token_bytes(self) -> Tensor:
        """The bytes of text that each token of the vocabulary stands for."""
        import torch

        stem = self.recipe.model.stem
        assert self.tokenizer and isinstance(stem, TokenStem) and stem.vocabulary
        return torch.tensor(
            self.tokenizer.byte_lengths() + [0] * (stem.vocabulary - self.tokenizer.size)
        )

    def random(self, step: int | None, record: int = 0) -> np.random.Generator:
        """For a step, or for the validation batch that starts at `record`, whatever the seed."""
        return np.random.default_rng(
            [0, 2, record] if step is None else [self.recipe.train.seed, 1, step]
        )

    def use(self, tokenizer: Tokenizer) -> None:
        """Adopt the tokenizer, making sure that the model has a row for each of its tokens."""
        model = self.recipe.model
        assert isinstance(model.stem, TokenStem)
        rows = model.stem.vocabulary or tokenizer.size
        if rows < tokenizer.size:
            raise InputError(
                f"model.stem.vocabulary is {rows:,}, and the tokenizer has {tokenizer.size:,} "
                "tokens. Unset it, or raise it."
            )
        self.recipe = self.recipe.replace(
            model=model.replace(stem=model.stem.replace(vocabulary=rows))
        )
        self.tokenizer, self.report.vocabulary = tokenizer, tokenizer.size


def histogram(lengths: np.ndarray) -> dict[int, int]:
    values, counts = np.unique(lengths, return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))
