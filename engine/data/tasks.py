"""Tasks that need no files, which recipes name as `task:NAME`. Every batch is new."""

import string
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.data.base import Arrays, Dataset, Record, Report
from engine.data.batch import IGNORED
from engine.data.cache import key_of
from engine.data.corpus import code_points
from engine.data.corruption import room_in, source_and_target
from engine.data.order import scrambled
from engine.data.ragged import Ragged, joined
from engine.data.tokenizer import Tokenizer, train_tokenizer
from engine.errors import InputError
from engine.recipe import Recipe, TokenizerSpec

VALIDATION = 512  # examples
Random = np.random.Generator
# Questions and answers as ASCII, [examples, letters]. 0 is no letter.
Drawn = tuple[np.ndarray, np.ndarray]


def _induction(random: Random, count: int, context: int) -> Drawn:
    """A few letters, then a run of others that repeats: `xyabcdeabcdeab`.

    The run's length and start vary, so no fixed distance leads to the next letter. The model must
    find the present letter earlier on and copy what followed it, which takes two layers. The
    answer starts at the second letter of the first repeat, the first that can be known.
    """
    longest = min(32, context // 2)
    period = random.integers(max(2, longest // 4), longest + 1, (count, 1))
    lead = random.integers(0, longest // 4 + 1, (count, 1))
    letters = random.permuted(np.tile(code_points(string.ascii_letters), (count, 1)), axis=1)
    place = np.arange(context + 1)
    text = np.take_along_axis(
        letters, np.where(place < lead, place, lead + (place - lead) % period), 1
    )
    return text * (place <= lead + period), text * (place > lead + period)


def _recall(random: Random, count: int, context: int) -> Drawn:
    """Digits fill the context, but for one letter near the start: `3k141592=` gives `k`."""
    text = random.choice(code_points(string.digits), (count, context - 1))
    letter = random.choice(code_points(string.ascii_lowercase), (count, 1))
    np.put_along_axis(text, random.integers(0, 4, (count, 1)), letter, 1)
    return np.hstack([text, _sign("=", count)]), letter


def _string(random: Random, count: int, context: int, symbols: str) -> np.ndarray:
    longest = min(12, (context - 1) // 2)
    lengths = random.integers(3, longest + 1, (count, 1))
    return random.choice(code_points(symbols), (count, longest)) * (np.arange(longest) < lengths)


def _reverse(random: Random, count: int, context: int) -> Drawn:
    text = _string(random, count, context, string.ascii_lowercase)
    return np.hstack([text, _sign("=", count)]), text[:, ::-1]


def _sort(random: Random, count: int, context: int) -> Drawn:
    text = _string(random, count, context, string.digits)
    return np.hstack([text, _sign("=", count)]), np.sort(text)


def _addition(random: Random, count: int, context: int) -> Drawn:
    def written(numbers: np.ndarray, digits: int) -> np.ndarray:
        powers = 10 ** np.arange(digits)[::-1]
        return (ord("0") + numbers // powers % 10) * ((numbers >= powers) | (powers == 1))

    a, b = random.integers(0, random.choice([10, 100, 1000], (2, count, 1), p=[0.1, 0.2, 0.7]))
    question = [written(a, 3), _sign("+", count), written(b, 3), _sign("=", count)]
    return np.hstack(question), written(a + b, 4)


def _sign(sign: str, count: int) -> np.ndarray:
    return np.full((count, 1), ord(sign))


@dataclass(frozen=True)
class Task:
    description: str
    symbols: str
    draw: Callable[[Random, int, int], Drawn]
    ends: bool = True


TASKS = {
    "induction": Task(
        "Copy from context: abcdefghab… goes on cdefgh", string.ascii_letters, _induction, False
    ),
    "recall": Task(
        "Recall a letter from the start of the context: 3k14159265=k",
        string.ascii_lowercase + string.digits + "=",
        _recall,
        False,
    ),
    "reverse": Task(
        "Reverse 3 to 12 letters: stressed=desserts", string.ascii_lowercase + "=", _reverse
    ),
    "sort": Task("Sort 3 to 12 digits: 31415=11345", string.digits + "=", _sort),
    "addition": Task("Add numbers below 1,000: 128+64=192", string.digits + "+=", _addition),
}


class Generated(Dataset):
    """A hash of each question puts it on one side, so validation's never occur in training."""

    tokenizer: Tokenizer

    def __init__(self, recipe: Recipe, tokenizer: Tokenizer | None) -> None:
        name = (recipe.data.path or "").removeprefix("task:")
        if name not in TASKS:
            raise InputError(f"There is no task:{name}. The tasks are {', '.join(TASKS)}.")
        self.recipe, self.task = recipe, TASKS[name]
        if recipe.objective not in ("next-token", "translate")[: 1 + self.task.ends]:
            raise InputError(f"task:{name} is for a decoder{' or a translator' * self.task.ends}.")
        room_in(recipe, 11)
        self.questions, self.answers = self._draw(self.random(None), VALIDATION, held=True)
        first = self.record(0)
        self.report = Report("task", VALIDATION, {"prompt": first.input, "answer": first.target})
        self.report.validation, self.prompt = VALIDATION, first.input
        self.fingerprint = key_of(name, self.questions.values, self.answers.values)
        symbols, ends = self.task.symbols, self.task.ends
        self.use(
            tokenizer or train_tokenizer(TokenizerSpec(), [symbols], recipe.objective, ends=ends)
        )
        ids = [self.tokenizer.encode(symbol, special=False) for symbol in symbols]
        if any(len(one) != 1 for one in ids) or (ends and self.tokenizer.end is None):
            raise InputError(f"task:{name} needs an end token, and a token for each of {symbols}.")
        self.table = np.zeros(128, np.int64)
        self.table[code_points(symbols)] = [one[0] for one in ids]
        self.widths = [
            part.shape[1] for part in self.task.draw(self.random(None), 1, recipe.model.context)
        ]

    def arrays(self, step: int) -> Arrays:
        return self._collate(*self._draw(self.random(step), self.recipe.train.batch_size, False))

    def held_out(self, records: np.ndarray) -> Arrays:
        return self._collate(self.questions[records], self.answers[records])

    def record(self, index: int) -> Record:
        question, answer = (bytes(s.row(index)).decode() for s in (self.questions, self.answers))
        return Record(question, answer, references=(answer,))

    def _draw(self, random: Random, count: int, held: bool) -> tuple[Ragged, Ragged]:
        questions, answers, found = [], [], 0
        while found < count:
            question, answer = self.task.draw(
                random, count + count // 4 + 8, self.recipe.model.context
            )
            weights = scrambled(np.arange(question.shape[1]))
            keys = scrambled(question.astype(np.uint64) @ weights, self.recipe.data.split_seed)
            wanted = (keys % np.uint64(16) == 0) == held
            questions.append(question[wanted])
            answers.append(answer[wanted])
            found += int(wanted.sum())
        question, answer = np.concatenate(questions)[:count], np.concatenate(answers)[:count]
        return Ragged.packed(question, question > 0), Ragged.packed(answer, answer > 0)

    def _collate(self, *texts: Ragged) -> Arrays:
        question, answer = (Ragged(self.table[t.values], t.starts, t.lengths) for t in texts)
        if self.recipe.objective == "translate":
            before, after = self.tokenizer.frame()
            widths = [self.widths[0] + len(before + after), self.widths[1] + 1]
            return source_and_target(self.tokenizer, [before, question, after], answer, widths)
        end = [self.tokenizer.end or 0] * self.task.ends
        width = min(sum(self.widths), self.recipe.model.context) + 1
        tokens, real = joined([question, answer, end], width, self.tokenizer.end or 0)
        scored = real & (np.arange(width) >= question.lengths[:, None])
        return {
            "inputs": tokens[:, :-1].copy(),
            "targets": np.where(scored, tokens, IGNORED)[:, 1:].copy(),
        }
