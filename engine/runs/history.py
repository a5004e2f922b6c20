"""All that a run has written so far, as arrays, and following it as it grows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.recipe import Recipe
from engine.runs.checkpoints import Saved
from engine.runs.compare import FILLED_BY_DATA, differences
from engine.runs.curves import Array
from engine.runs.logs import Log, Row
from engine.runs.run import Run
from engine.runs.summary import Summary

Number = int | float | None

AXES = ("step", "tokens", "seconds")
KEPT_ROWS = 400  # of examples and of layer statistics, however long the run
CHUNK = 2**19  # bytes parsed at once, since parsing lets no other thread run
NO_VALUES = np.empty(0, np.int32), np.empty(0)


@dataclass(frozen=True, eq=False)
class Metrics:
    """The metrics log by columns. A figure has a value only in the rows that measured it."""

    axes: Array = field(default_factory=lambda: np.empty((len(AXES), 0)))
    figures: dict[str, tuple[np.ndarray, Array]] = field(default_factory=dict)  # rows and values

    def __len__(self) -> int:
        return self.axes.shape[1]

    @classmethod
    def of(cls, rows: list[Row]) -> Metrics:
        figures = {key: _column(rows, key) for key in set().union(*rows)}
        axes = np.zeros((len(AXES), len(rows)))
        for axis, name in zip(axes, AXES, strict=True):
            index, values = figures.pop(name, NO_VALUES)
            axis[index] = values
        return cls(axes, figures)

    @classmethod
    def joined(cls, parts: Sequence[Metrics]) -> Metrics:
        """The parts' rows one after another, with axes that never go back."""
        pieces, start = defaultdict(list), 0
        for part in parts:
            for key, (index, values) in part.figures.items():
                pieces[key].append((index + start, values))
            start += len(part)
        figures = {
            key: (np.concatenate([i for i, _ in found]), np.concatenate([v for _, v in found]))
            for key, found in pieces.items()
        }
        return cls(np.fmax.accumulate(np.hstack([part.axes for part in parts]), axis=1), figures)

    def has(self, figure: str) -> bool:
        return figure in self.figures and bool(np.isfinite(self.figures[figure][1]).any())

    def curve(self, figure: str, axis: str = "step") -> tuple[Array, Array]:
        index, values = self.figures.get(figure, NO_VALUES)
        x = self.axes[AXES.index(axis)]
        return (x if len(index) == len(x) else x[index]), values

    def convert(self, place: float, source: str, target: str) -> float:
        """A place on one axis as a place on another: the time at a step, for one."""
        if source == target or not len(self):
            return place
        return float(np.interp(place, *(self.axes[AXES.index(a)] for a in (source, target))))


def _column(rows: list[Row], key: str) -> tuple[np.ndarray, Array]:
    """The rows in which a key has a number or null, and those values."""
    with suppress(KeyError, TypeError, ValueError):  # the quick way, for a figure of every step
        values = np.fromiter(map(itemgetter(key), rows), float, len(rows))
        return np.arange(len(rows), dtype=np.int32), values
    found = [i for i, row in enumerate(rows) if key in row and isinstance(row[key], Number)]
    return np.array(found, np.int32), np.array([rows[i][key] for i in found], float)


def read_metrics(log: Log, known: Metrics | None = None) -> Metrics:
    """`known`, which was read from this log before, with the rows added since."""
    parts = [Metrics() if known is None else known]
    while True:
        rows, rewound = log.read(CHUNK)
        if rewound:
            parts = [Metrics()]
        if not rows:
            return Metrics.joined(parts) if len(parts) > 1 else parts[0]
        parts.append(Metrics.of(rows))


@dataclass(frozen=True, eq=False)
class History:
    """A run at one moment. A part that has not changed is the same object in the next History."""

    folder: Path
    summary: Summary = field(default_factory=Summary)
    recipe: Recipe | None = None
    problem: str = ""  # why the recipe cannot be read
    metrics: Metrics = field(default_factory=Metrics)
    events: tuple[Row, ...] = ()
    examples: tuple[Row, ...] = ()
    layers: tuple[Row, ...] = ()
    checkpoints: tuple[Saved, ...] = ()
    evaluation: dict[str, Any] = field(default_factory=dict)


def seed_groups(histories: Sequence[History]) -> list[list[History]]:
    """Runs together whose recipes differ in the seed, and otherwise at most in the device."""
    groups: list[list[History]] = []
    for history in histories:
        fitting = (g for g in groups if all(_seeds(history.recipe, h.recipe) for h in g))
        if group := next(fitting, None):
            group.append(history)
        else:
            groups.append([history])
    return groups


@lru_cache(maxsize=1024)
def _seeds(one: Recipe | None, other: Recipe | None) -> bool:
    """A run that has not begun lacks what its data will fill in."""
    if not (one and other and one.train.seed != other.train.seed):
        return False
    return all(
        key in ("train.seed", "train.device")
        or (not all(values) and (key in FILLED_BY_DATA or key.endswith("_column")))
        for key, values in differences([one, other]).items()
    )


class Follower:
    """Reads only what is new. `Follower(run).read()` is the whole run."""

    def __init__(self, run: Run) -> None:
        self.run, self.history = run, History(run.folder)
        self._metrics = run.metrics()
        self._logs = {
            "events": run.events(),
            "examples": run.examples(),
            "layers": run.layer_statistics(),
        }

    def read(self) -> History:
        """The same object as last time if nothing has changed."""
        old = self.history
        new: dict[str, Any] = {"summary": self.run.summary()}
        new["metrics"] = read_metrics(self._metrics, old.metrics)
        for name, log in self._logs.items():
            new[name] = _read_rows(log, getattr(old, name), thin=name != "events")
        if new["summary"] != old.summary:
            new |= {"checkpoints": tuple(self.run.checkpoints())}
            new |= {"evaluation": {} if new["summary"].active else self.run.evaluation()}
            # Preparing the data completes the recipe, and a resume may move the data.
            if new["summary"].state != old.summary.state or not (old.summary.step and old.recipe):
                try:
                    new |= {"recipe": self.run.recipe, "problem": ""}
                except (InputError, OSError) as error:
                    new |= {"problem": str(error)}
        changed = {key: value for key, value in new.items() if value != getattr(old, key)}
        if changed:
            self.history = replace(old, **changed)
        return self.history


def _read_rows(log: Log, kept: tuple[Row, ...], thin: bool) -> tuple[Row, ...]:
    while True:
        rows, rewound = log.read(CHUNK)
        kept = () if rewound else kept
        if not rows:
            return kept
        kept = (*kept, *rows)
        if thin and len(kept) > KEPT_ROWS:
            kept = _evenly(kept, KEPT_ROWS * 3 // 4)


def _evenly(rows: tuple[Row, ...], count: int) -> tuple[Row, ...]:
    """About `count` rows at even distances in steps, with the first and the last."""
    steps = [row["step"] for row in rows]
    places = np.searchsorted(steps, np.linspace(steps[0], steps[-1], count))
    return tuple(rows[index] for index in np.unique([*places, len(rows) - 1]))
