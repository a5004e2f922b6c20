"""A run folder: the only channel between training and whoever watches or steers it."""

from __future__ import annotations

import math
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, get_args

from filelock import FileLock, Timeout

from engine.errors import InputError
from engine.recipe import Recipe, load_recipe, to_toml
from engine.runs.checkpoints import (
    WEIGHTS,
    Saved,
    list_checkpoints,
    list_snapshots,
    remove,
)
from engine.runs.files import PARTIAL, read_json, to_json, write_whole
from engine.runs.logs import Log
from engine.runs.summary import Summary, is_alive, process_name

Request = Literal["pause", "continue", "stop", "save", "rate", "longer"]
STEERING = ("rate", "longer")  # the requests that change the weights, and wait for a resume
RECIPE, LOCK = "recipe.toml", ".lock"


class Run:
    """A view of a folder. Nothing is cached, and reading imports no torch."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()

    @classmethod
    def open(cls, folder: str | Path) -> Run:
        """The run in a folder that the user named."""
        run = cls(folder)
        if not is_run(run.folder):
            raise InputError(f"{folder} is not a run folder: it has no {RECIPE}.")
        load_recipe(run.folder / RECIPE)  # refuses a newer format by name
        return run

    @classmethod
    def create(cls, folder: str | Path, recipe: Recipe) -> Run:
        """A new run, in a folder that is empty or does not exist yet."""
        run = cls(folder)
        try:
            run._refuse_if_taken()
            run.folder.mkdir(parents=True, exist_ok=True)
            with run.locked():
                run._refuse_if_taken()  # two processes may have found it empty
                run.write_recipe(recipe)
                run.write_summary(
                    Summary(
                        steps=recipe.train.steps,
                        preset=recipe.name,
                        family=recipe.model.family,
                        created=time.time(),
                        starter=process_name(),
                    )
                )
        except OSError as error:
            raise InputError(f"Cannot create {folder}: {error.strerror}.") from None
        return run

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other.folder == self.folder

    def __hash__(self) -> int:
        return hash(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def recipe(self) -> Recipe:
        """As the run began. `rate` and `longer` requests are in its events."""
        return load_recipe(self.folder / RECIPE)

    def summary(self) -> Summary:
        """A run that says it is active, while no process answers for it, has crashed."""
        summary = self.stored_summary()
        if summary.active and not is_alive(summary.starter) and not self.is_locked():
            again = self.stored_summary()  # it may have ended, or begun, this very moment
            if again == summary:
                again.state, again.activity, again.seconds_left = "crashed", "", None
                again.message = "Training ended without warning. Resume it from its last save."
            summary = again
        label = read_json(self.folder / "label.json")
        summary.name, summary.notes = label.get("name") or self.folder.name, label.get("notes", "")
        return summary

    def metrics(self) -> Log:
        """A row a step: seconds, loss, rate, gradient_norm, tokens, and val_... where measured."""
        return Log(self.folder / "metrics.jsonl")

    def examples(self) -> Log:
        """Rows of `examples`, each of which has `input`, `output` and perhaps `expected`."""
        return Log(self.folder / "examples.jsonl")

    def layer_statistics(self) -> Log:
        """Rows of `layers` (their names), `gradient`, `update` and `expert_load`."""
        return Log(self.folder / "layers.jsonl")

    def events(self) -> Log:
        """Rows of `time`, `kind` and `message`; a `rate` or `longer` event has a `value`."""
        return Log(self.folder / "events.jsonl")

    def evaluation(self) -> dict[str, Any]:
        """The final validation's `step`, `figures` and `details`. Empty until the run ends."""
        return read_json(self.folder / "evaluation.json")

    def checkpoints(self) -> list[Saved]:
        return list_checkpoints(self.folder)

    def snapshots(self) -> list[Saved]:
        return list_snapshots(self.folder)

    def timeline(self) -> list[Saved]:
        """Every step that has weights, with a checkpoint in place of a snapshot of its step."""
        by_step = {saved.step: saved for saved in (*self.snapshots(), *self.checkpoints())}
        return [by_step[step] for step in sorted(by_step)]

    def best(self) -> Saved | None:
        """The best checkpoint or, before the first validation, the newest weights."""
        saved = self.checkpoints() or self.snapshots()
        return max(saved, key=lambda one: (one.best, one.step), default=None)

    def label(self, name: str | None = None, notes: str | None = None) -> None:
        """Rename the run or change its notes, even while it trains. The folder keeps its name."""
        given = {"name": name, "notes": notes}
        changes = {key: value for key, value in given.items() if value is not None}
        file = self.folder / "label.json"
        write_whole(file, to_json(read_json(file) | changes))

    def request(self, kind: Request, value: float | None = None) -> None:
        """`rate` takes the new peak learning rate, and `longer` the new total of steps.

        Those two wait for a resume if the run is not training; the others then do nothing.
        """
        summary = self.summary()
        if kind not in get_args(Request):
            raise InputError(f"{kind} is not one of {', '.join(get_args(Request))}.")
        if kind == "rate" and not (value and 0 < value <= 10):
            raise InputError("The learning rate must be above 0 and at most 10.")
        if kind == "longer" and not (value and summary.step < value < math.inf):
            raise InputError(f"The run is at step {summary.step:,}. Give a total beyond that.")
        if summary.active or kind in STEERING:
            (self.folder / "requests").mkdir(exist_ok=True)
            order = max([time.time_ns(), *(int(f.name[:20]) + 1 for f, _ in self.requests())])
            file = self.folder / "requests" / f"{order:020}-{uuid.uuid4().hex[:8]}.json"
            write_whole(file, to_json({"kind": kind, "value": value}))

    def discard_if_unstarted(self, start: int = 0, keep_folder: bool = False) -> bool:
        """Remove a run that failed before its first step, once its message has been shown.

        A fork's first step follows the checkpoint at `start`.
        """
        if not is_run(self.folder) or self.is_locked():
            return False
        if max([self.stored_summary().step, *(one.step for one in self.checkpoints())]) > start:
            return False
        for path in list(self.folder.iterdir()) if keep_folder else [self.folder]:
            remove(path)
        return True

    # The rest is for training, and for what starts it.

    def requests(self) -> list[tuple[Path, dict[str, Any]]]:
        """Those not yet obeyed, oldest first, each with the file to remove when it has been."""
        return [(f, read_json(f)) for f in sorted((self.folder / "requests").glob("*.json"))]

    def is_complete(self) -> bool:
        """Whether it has finished, and nobody has asked for more steps since."""
        longer = any(request.get("kind") == "longer" for _, request in self.requests())
        return self.stored_summary().state == "finished" and not longer

    def drop_stale_requests(self) -> None:
        for file, request in self.requests():
            if request.get("kind") not in STEERING:
                file.unlink(missing_ok=True)

    def stored_summary(self) -> Summary:
        return Summary.of(read_json(self.folder / "summary.json"))

    def write_summary(self, summary: Summary) -> None:
        values = asdict(summary) | {"updated": time.time()}
        del values["name"], values["notes"]  # the user's, in a file of their own
        write_whole(self.folder / "summary.json", to_json(values))

    def update_summary(self, **changes: Any) -> None:
        self.write_summary(Summary.of(asdict(self.stored_summary()) | changes))

    def write_recipe(self, recipe: Recipe) -> None:
        write_whole(self.folder / RECIPE, to_toml(recipe), durable=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The right to write the run. The system takes it back when its holder dies."""
        lock = FileLock(self.folder / LOCK)
        try:
            lock.acquire(timeout=1, poll_interval=0.01)  # a reader may be trying the lock
        except Timeout:
            raise InputError(f"{self.folder} is being trained already. Stop that first.") from None
        try:
            yield
        finally:
            lock.release()

    def is_locked(self) -> bool:
        try:
            if (self.folder / LOCK).exists():
                with FileLock(self.folder / LOCK, timeout=0):
                    pass
        except OSError as error:
            return isinstance(error, Timeout)
        return False

    def _refuse_if_taken(self) -> None:
        if is_run(self.folder):
            raise InputError(f"{self.folder} already holds a run. Resume it, or use a new folder.")
        if self.folder.is_file() or any(
            path.name not in (LOCK, RECIPE + PARTIAL) for path in self.folder.glob("*")
        ):
            raise InputError(f"{self.folder} already exists and is not empty. Use a new folder.")


def is_run(folder: str | Path) -> bool:
    return (Path(folder) / RECIPE).is_file() and not (Path(folder) / WEIGHTS).exists()


def locate(path: str | Path) -> tuple[Path, Path] | None:
    """For a run (its best), a checkpoint or a snapshot: the folder with its recipe and tokenizer,
    and its weights file. None for anything else.

    That folder is the run's, or the checkpoint's own if it was copied out of its run.
    """
    path = Path(path).expanduser().absolute()
    if is_run(path):
        best = Run(path).best()
        if best is None:
            raise InputError(f"{path} has no weights yet: it has not begun to train.")
        return path, best.weights
    saved = Saved(0, path.parent if path.name == WEIGHTS else path)
    if saved.path.parent.name in ("checkpoints", "snapshots") and is_run(saved.path.parents[1]):
        if not saved.weights.is_file():
            raise InputError(f"{path} does not exist. Training keeps the newest and the best.")
        return saved.path.parents[1], saved.weights
    if saved.weights.is_file() and (saved.path / RECIPE).is_file():
        return saved.path, saved.weights
    return None
