"""Records that each make one example, batched by length."""

import json
from abc import abstractmethod
from functools import cached_property

import numpy as np

from engine.data.base import Arrays, Dataset, Record, Report, histogram
from engine.data.batch import IGNORED
from engine.data.cache import key_of
from engine.data.corpus import Corpus
from engine.data.corruption import corruption_for, room_in, source_and_target
from engine.data.files import counted, listed
from engine.data.labels import sides, with_classes
from engine.data.order import ByLength, kept_for_training
from engine.data.ragged import Ragged, joined
from engine.data.tokenizer import Tokenizer
from engine.data.tokens import tokenise, tokenise_dialogues, tokenizer_for
from engine.errors import InputError
from engine.jobs import Progress
from engine.recipe import Recipe
from engine.recipe.model import TokenStem


class Sequences(Dataset):
    """Subclasses say how records become examples, and examples a batch."""

    tokenizer: Tokenizer
    lengths: np.ndarray  # [examples, sides]
    origins: np.ndarray  # the record that each example comes from
    fields: tuple[str, ...] = ("text",)  # what the texts are called

    def __init__(
        self,
        recipe: Recipe,
        corpus: Corpus,
        tokenizer: Tokenizer | None,
        progress: Progress,
        validation_only: bool,
    ) -> None:
        self.recipe, self.corpus, self.progress = recipe, corpus, progress
        first = {name: corpus.text(0, bool(second)) for second, name in enumerate(self.fields)}
        report = self.report = Report(
            corpus.form, corpus.records, {n: t for n, t in first.items() if t}
        )
        train, held = sides(corpus.keys, corpus.own, recipe.data, validation_only, report.notes)
        self.fingerprint = key_of(corpus.digest, held)
        if corpus.form == "labelled":
            self.recipe, self.labels = with_classes(
                recipe, corpus.label_names, corpus.labels, train, report
            )
            report.first["label"] = self.recipe.data.classes[self.labels[0]]
        spans = np.concatenate([corpus.spans(train), corpus.spans(train, second=True)])
        spans = spans[spans[:, 0] < spans[:, 1]]
        self.use(tokenizer or tokenizer_for(recipe, corpus, spans, True, progress))

        self.origins = np.arange(len(corpus))
        self.measure()
        usable = self.lengths.min(axis=1) > 0
        if lost := (np.setdiff1d(np.arange(len(corpus)), self.origins[usable]) + 1).tolist():
            report.notes.append(
                f"Left out {counted(len(lost), 'record')} with nothing to learn (no answer, or no "
                f"known character): number {listed(lost)}."
            )
        self.train, self.held = (
            np.flatnonzero(np.isin(self.origins, side) & usable) for side in (train, held)
        )
        self.train = kept_for_training(self.train, recipe.data)
        if not len(self.held) or not (len(self.train) or validation_only):
            raise InputError(" ".join(["Too few records are left.", *report.notes]))
        report.train, report.validation = len(self.train), len(self.held)
        report.tokens = int(self.lengths[self.train].sum())
        if report.truncated:
            report.notes.append(
                f"Cut {counted(report.truncated, 'record')} to fit the context of "
                f"{recipe.model.context:,} tokens. Raise model.context to keep all of the text."
            )
        if len(self.train):
            self.order = ByLength(
                self.lengths[self.train], recipe.train.batch_size, recipe.train.seed
            )
            report.padding = self.order.padding()
        self.prompt = self.record(0).input[:200]
        del self.progress  # it belongs to the job that prepared the data

    @abstractmethod
    def measure(self) -> None:
        """Tokenise the records and set `lengths`: 0 for an example that has nothing to learn."""

    @abstractmethod
    def collate(
        self, examples: np.ndarray, widths: list[int], random: np.random.Generator
    ) -> Arrays:
        """The examples as a batch, padded to `widths`."""

    def arrays(self, step: int) -> Arrays:
        chosen, _ = self.order.batch(step)
        return self.collate(self.train[chosen], self.order.shape(chosen), self.random(step))

    def held_out(self, records: np.ndarray) -> Arrays:
        examples = self.held[records]
        widths = self.lengths[examples].max(axis=0).tolist()
        return self.collate(examples, widths, self.random(None, records[0]))

    def sizes(self, records: np.ndarray) -> np.ndarray:
        return self.lengths[self.held[records]].max(axis=1)

    def tokens(self, second: bool = False) -> Ragged:
        spans = self.corpus.spans(np.arange(len(self.corpus)), second)
        return tokenise(self.corpus, spans, self.tokenizer, self.progress)

    @cached_property
    def _held_keys(self) -> np.ndarray:
        return self.corpus.keys[self.held]

    def record(self, index: int) -> Record:
        corpus, record = self.corpus, self.held[index]
        alike = self.held[self._held_keys == corpus.keys[record]]
        references = dict.fromkeys(corpus.text(other, second=True) for other in alike[:100])
        return Record(corpus.text(record), corpus.text(record, True), references=tuple(references))


class Labelled(Sequences):
    fields = ("text", "pair")

    def measure(self) -> None:
        paired = "pair_column" in self.corpus.columns
        frame = self.tokenizer.frame(paired)
        reserved = sum(map(len, frame))
        room = room_in(self.recipe, reserved, 1 + paired)
        first = self.tokens()
        self.parts: list[Ragged | list[int]] = [frame[0], first.cut(room), frame[1]]
        whole = first.lengths
        if paired:  # the longer text is cut first
            second = self.tokens(second=True)
            whole = whole + second.lengths
            first = first.cut(np.maximum(room // 2, room - second.lengths))
            self.parts[1:] = [first, frame[1], second.cut(room - first.lengths), frame[2]]
        stem = self.recipe.model.stem
        segments = isinstance(stem, TokenStem) and stem.segments > 1 and self.tokenizer.has_segments
        self.boundary = len(frame[0] + frame[1]) + first.lengths if paired and segments else None
        self.lengths = (np.minimum(whole, room) + reserved)[:, None]
        self.report.lengths = {"text": histogram(whole + reserved)}
        self.report.truncated = int((whole > room).sum())

    def collate(
        self, examples: np.ndarray, widths: list[int], random: np.random.Generator
    ) -> Arrays:
        parts = [part if isinstance(part, list) else part[examples] for part in self.parts]
        inputs, mask = joined(parts, widths[0], self.tokenizer.pad or 0)
        arrays = {"inputs": inputs, "mask": mask, "targets": self.labels[examples]}
        if self.boundary is not None:
            second = np.arange(widths[0]) >= self.boundary[examples, None]
            arrays["segments"] = (second & mask).astype(np.int64)
        return arrays

    def record(self, index: int) -> Record:
        record = self.held[index]
        label = self.recipe.data.classes[self.labels[record]]
        return Record(self.corpus.text(record), label, self.corpus.text(record, True) or None)


class Pairs(Sequences):
    fields = ("source", "target")

    def measure(self) -> None:
        self.before, self.after = self.tokenizer.frame()
        reserved = np.array([len(self.before + self.after), 1])
        source, target = self.tokens(), self.tokens(second=True)
        self.source = source.cut(room_in(self.recipe, reserved[0]))
        self.target = target  # cut by the batch's width, so that a cut target gets no end token
        whole = np.stack([source.lengths, target.lengths], axis=1) + reserved
        self.lengths = whole.clip(max=self.recipe.model.context)
        self.report.lengths = {"source": histogram(whole[:, 0]), "target": histogram(whole[:, 1])}
        self.report.truncated = int((whole > self.lengths).any(axis=1).sum())

    def collate(
        self, examples: np.ndarray, widths: list[int], random: np.random.Generator
    ) -> Arrays:
        source: list[Ragged | list[int]] = [self.before, self.source[examples], self.after]
        return source_and_target(self.tokenizer, source, self.target[examples], widths)


class Gaps(Sequences):
    """Rows of text to mask or corrupt. A long one makes several examples."""

    def measure(self) -> None:
        corrupt = corruption_for(self.recipe, self.tokenizer)
        assert corrupt is not None
        self.corrupt, room, texts = corrupt, room_in(self.recipe, corrupt.reserved), self.tokens()
        parts = -(-texts.lengths // room)
        self.origins = np.repeat(self.origins, parts)
        skipped = room * (np.arange(parts.sum()) - (parts.cumsum() - parts)[self.origins])
        whole = texts[self.origins]
        self.texts = Ragged(texts.values, whole.starts + skipped, whole.lengths - skipped).cut(room)
        self.lengths = self.texts.lengths[:, None]
        self.report.lengths = {"text": histogram(texts.lengths + corrupt.reserved)}

    def collate(
        self, examples: np.ndarray, widths: list[int], random: np.random.Generator
    ) -> Arrays:
        return self.corrupt(self.texts[examples], widths[0], random)

    def record(self, index: int) -> Record:
        example = self.held[index]
        if (self.origins == self.origins[example]).sum() == 1:
            return Record(self.corpus.text(self.origins[example]))
        return Record(self.tokenizer.decode(self.texts.row(example)))


class Dialogues(Sequences):
    """Prompts with answers, or conversations, for a decoder. Only the answers are scored."""

    fields = ("prompt", "answer")

    def measure(self) -> None:
        if self.corpus.form == "chat":
            self.report.first = {"messages": self.corpus.text(0)}
        texts = tokenise_dialogues(self.corpus, self.tokenizer, self.progress)
        context = self.recipe.model.context
        prompts = np.concatenate(  # the tokens before each row's first answer
            [_before_answers(texts[n : n + 4096]) for n in range(0, len(self.corpus), 4096)]
        )
        # What does not fit goes from the start of the prompt, down to half of the context, and
        # then from the end: so every example has an answer to learn from.
        dropped = (texts.lengths - context - 1).clip(0, (prompts - context // 2).clip(0))
        self.texts = Ragged(texts.values, texts.starts + dropped, texts.lengths - dropped)
        self.texts = self.texts.cut(context + 1)
        self.lengths = np.where(prompts < texts.lengths, self.texts.lengths - 1, 0)[:, None]
        self.report.lengths = {"text": histogram(texts.lengths - 1)}
        self.report.truncated = int((texts.lengths > context + 1).sum())

    def collate(
        self, examples: np.ndarray, widths: list[int], random: np.random.Generator
    ) -> Arrays:
        coded, _ = joined([self.texts[examples]], widths[0] + 1, 2 * (self.tokenizer.pad or 0))
        targets = np.where(coded[:, 1:] & 1, coded[:, 1:] >> 1, IGNORED)
        return {"inputs": coded[:, :-1] >> 1, "targets": targets}

    def record(self, index: int) -> Record:
        if self.corpus.form != "chat":
            return super().record(index)
        messages = json.loads(self.corpus.text(self.held[index]))
        turn = next(n for n, message in enumerate(messages) if message["role"] == "assistant")
        answer = messages[turn]["content"]
        return Record(messages[max(0, turn - 1)]["content"], answer, references=(answer,))


def _before_answers(texts: Ragged) -> np.ndarray:
    """At least the row's length, where it has no answer."""
    start, stop = texts.starts[0], texts.starts[-1] + texts.lengths[-1]
    answers = np.append(start + np.flatnonzero(texts.values[start:stop] & 1), stop + 1)
    return answers[np.searchsorted(answers, texts.starts + 1)] - texts.starts
