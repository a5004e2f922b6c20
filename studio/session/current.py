"""The one model that every page looks at."""

from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from engine.recipe import Recipe
from engine.runs import Run, Saved, in_use, is_run, locate


class Current(QObject):
    """A run at some step, or a pretrained model. `Session.open_model` chooses it."""

    changed = Signal()  # another model, or its first weights: `recipe` is new
    updated = Signal()  # after `changed`, and after any change of weights or switched-off parts

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.source = ""  # as it was chosen
        self.live = False  # follow a run's newest weights while it trains, and then its best
        self.run: Run | None = None
        self.saved: Saved | None = None  # the run's checkpoint or snapshot
        self.recipe: Recipe | None = None  # None until there are weights
        self.switched_off: frozenset[Any] = frozenset()
        self._kept = ExitStack()

    @property
    def ready(self) -> bool:
        return self.recipe is not None

    @property
    def weights(self) -> str:
        """What to load."""
        return str(self.saved.path) if self.saved else self.source

    @property
    def origin(self) -> str:
        """The same at every step of a run."""
        return str(self.run.folder) if self.run else self.source

    @property
    def name(self) -> str:
        if self.run:
            return self.run.summary().name
        return Path(self.source).name if Path(self.source).is_absolute() else self.source

    def select(self, source: str, live: bool = False, recipe: Recipe | None = None) -> None:
        """A run, checkpoint or snapshot; or, with its recipe, any other model; or none."""
        run = run_of(source)
        other = run != self.run or (run is None and source != self.source)
        self.source, self.live, self.run = source, live and run is not None, run
        if other:
            self.recipe, self.saved, self.switched_off = recipe, None, frozenset()
        self._settle(other)

    def refresh(self, *_: object) -> None:
        """Take up the run's newer weights unless a step was chosen, and let go of a deleted run."""
        if self.run is None:
            return
        if not is_run(self.run.folder):
            self.select("")
        elif is_run(self.source) and self._find(self.run) != self.saved:
            self._settle(False)

    def switch_off(self, parts: Collection[Any]) -> None:
        """The heads and layers that every page's jobs now leave out."""
        if frozenset(parts) != self.switched_off:
            self.switched_off = frozenset(parts)
            self.updated.emit()

    def release(self) -> None:
        self._kept.close()

    def _settle(self, other: bool) -> None:
        self.release()
        if self.run:
            self.saved = self._find(self.run)
            if self.saved and not is_run(self.source):  # training must not prune a chosen step
                with suppress(OSError):
                    self._kept.enter_context(in_use(self.saved.path))
            if self.saved and not self.recipe:
                self.recipe, other = self.run.recipe, True
        if other:
            self.changed.emit()
        self.updated.emit()

    def _find(self, run: Run) -> Saved | None:
        if not is_run(self.source):
            chosen = Path(self.source).absolute()
            steps = (*run.checkpoints(), *run.snapshots())
            return next((saved for saved in steps if chosen in (saved.path, saved.weights)), None)
        if self.live and run.summary().active:
            return max(run.timeline(), key=lambda saved: saved.step, default=None)
        return run.best()


def run_of(source: str) -> Run | None:
    """The run that `source` is, or is a step of. Raises InputError for a step that has gone."""
    if not source:
        return None
    if is_run(source):
        return Run.open(source)
    found = locate(source)
    return Run.open(found[0]) if found and is_run(found[0]) else None
