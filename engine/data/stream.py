"""Running text, cut into windows as long as the context."""

import numpy as np

from engine.data.base import Arrays, Dataset, Record, Report
from engine.data.batch import IGNORED
from engine.data.cache import key_of
from engine.data.corpus import Corpus
from engine.data.corruption import corruption_for
from engine.data.files import counted
from engine.data.labels import sides
from engine.data.order import Epochs, scrambled
from engine.data.ragged import Ragged, joined
from engine.data.tokenizer import Tokenizer
from engine.data.tokens import tokenise, tokenizer_for
from engine.errors import InputError
from engine.jobs import Progress
from engine.recipe import Recipe

MANY_FILES = 20  # from this many on, whole files are held out


class Stream(Dataset):
    """Each epoch tiles the text from a new offset, and takes the windows in a new order."""

    def __init__(
        self,
        recipe: Recipe,
        corpus: Corpus,
        tokenizer: Tokenizer | None,
        progress: Progress,
        validation_only: bool,
    ) -> None:
        self.recipe, self.corpus = recipe, corpus
        first = {"text": corpus.text(0, most=500)}
        report = self.report = Report(corpus.form, corpus.records, first)
        spans = self._split(validation_only)
        self.fingerprint = key_of(corpus.digest, *spans)
        ends = recipe.objective == "next-token"
        several = ends and (corpus.own > 1 or corpus.form != "text")
        tokenizer = tokenizer or tokenizer_for(recipe, corpus, spans[0], several, progress)
        self.use(tokenizer)
        self.train, self.held = (
            tokenise(corpus, s, tokenizer, progress, ends).values for s in spans
        )

        self.corrupt = corruption_for(recipe, tokenizer)
        self.shift = int(self.corrupt is None)  # a decoder's window also has the token after it
        self.width = recipe.model.context - (self.corrupt.reserved if self.corrupt else 0)
        if recipe.data.train_examples:
            self.train = self.train[: recipe.data.train_examples * self.width + self.shift]
        room = len(self.train) - self.shift
        if len(self.held) <= self.shift or (room < self.width and not validation_only):
            raise InputError(
                f"The text is too short: it has {counted(len(self.train), 'token')} to train on "
                f"and {len(self.held):,} to validate on, and model.context is "
                f"{recipe.model.context:,}. Give more text, or a shorter context."
            )
        report.tokens, report.train = len(self.train), max(0, room) // self.width
        report.validation = -(-(len(self.held) - self.shift) // self.width)
        windows = max(1, (room - self.width + 1) // self.width)  # that fit at every offset
        self.slack = room - windows * self.width
        self.order = Epochs(windows, recipe.train.batch_size, recipe.train.seed)
        start, stop = spans[1][0]
        self.prompt = _opening(corpus.between(start, min(stop, start + 400)))

    def arrays(self, step: int) -> Arrays:
        windows, epochs = self.order.batch(step)
        offsets = scrambled(epochs, self.recipe.train.seed) % np.uint64(self.slack + 1)
        starts = windows * self.width + offsets.astype(np.int64)
        if self.corrupt is None:
            tokens = self.train[starts[:, None] + np.arange(self.width + 1)]
            return {
                "inputs": tokens[:, :-1].astype(np.int64),
                "targets": tokens[:, 1:].astype(np.int64),
            }
        texts = Ragged(self.train, starts, np.full(len(starts), self.width))
        arrays = self.corrupt(texts, self.width, self.random(step))
        if arrays["mask"].all():  # without a mask, attention takes its fastest path
            del arrays["mask"]
        return arrays

    def held_out(self, records: np.ndarray) -> Arrays:
        texts = self._windows(records)
        if self.corrupt is not None:
            return self.corrupt(texts, self.width, self.random(None, records[0]))
        tokens, real = joined([texts], texts.lengths.max(), 0)
        targets = np.where(real, tokens, IGNORED)
        return {"inputs": tokens[:, :-1].copy(), "targets": targets[:, 1:].copy()}

    def record(self, index: int) -> Record:
        assert self.tokenizer is not None
        return Record(self.tokenizer.decode(self._windows(np.array([index])).row(0)[: self.width]))

    def _windows(self, records: np.ndarray) -> Ragged:
        starts = records * self.width
        return Ragged(self.held, starts, len(self.held) - starts).cut(self.width + self.shift)

    def _split(self, validation_only: bool) -> list[np.ndarray]:
        """Spans to train and to validate on: whole documents, or of a few files, the text's end."""
        corpus, data, notes = self.corpus, self.recipe.data, self.report.notes
        distinct = np.sort(np.unique(corpus.keys, return_index=True)[1])
        enough = MANY_FILES if corpus.form == "text" else 2
        if validation_only or corpus.own < len(corpus) or len(distinct) >= enough:
            both = sides(corpus.keys, corpus.own, data, validation_only, notes)
            return [corpus.spans(records) for records in both]
        if copies := len(corpus) - len(distinct):
            notes.append(f"Left out {counted(copies, 'file')} with the same text as another.")
        spans = corpus.spans(distinct)
        ends = np.diff(spans)[:, 0].cumsum()
        kept = int(ends[-1] * (1 - data.validation_fraction))
        last = min(int(np.searchsorted(ends, kept, side="right")), len(ends) - 1)
        cut = corpus.character_at(int(spans[last, 1] - (ends[last] - kept)))
        train, held = spans[: last + 1].copy(), spans[last:].copy()
        train[-1, 1] = held[0, 0] = cut
        return [train, held]


def _opening(text: str) -> str:
    """The first words of the text's first whole line."""
    lines = [line for line in text.split("\n") if line.strip()] or [text]
    line = lines[1] if len(lines) > 2 else lines[0]
    return line if len(line) <= 24 else line[:24].rpartition(" ")[0].rstrip() or line[:12]
