"""All that the pages share: the draft recipe, the current model, the workers and the settings."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

from engine.errors import InputError
from engine.recipe import Recipe
from engine.runs import Run
from studio.session.current import Current, run_of
from studio.session.draft import Draft
from studio.session.settings import Settings
from studio.widgets.runs import run_name
from studio.workers.job import Failure, Job
from studio.workers.model import ModelWorker
from studio.workers.training import Training
from studio.workers.worker import Worker

if TYPE_CHECKING:
    from engine.loaded import LoadedModel

Receiver = Callable[[Any], object] | None


class Session(QObject):
    navigated = Signal(str)  # the name of the page to show
    commanded = Signal(str)  # the name of one of the window's commands
    said = Signal(str)  # for the status line
    failed = Signal(object)  # a Failure that no view shows in place
    working = Signal(object)  # a Job for the status line to follow
    devices_found = Signal()
    experiment_opened = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.settings = Settings(self)
        self.draft = Draft(self.settings, self)
        self.current = Current(self)
        self.training = Training(self)
        self.training.in_thread = self.settings.get("train_in_thread", False)
        self.models = ModelWorker(self)
        self.devices: dict[str, str] = {}  # `cuda:0` to its product name, best first, once known
        self._workers: dict[str, Worker] = {}
        self.models.submitted.connect(self._overhear)
        self.current.updated.connect(self._store_current)
        self.training.started.connect(self._follow)
        self.training.saved.connect(self.current.refresh)
        self.training.listed.connect(self.current.refresh)

    def go(self, page: str) -> None:
        """Show home, data, build, train, inspect, prompt or lab."""
        self.navigated.emit(page)

    def command(self, name: str) -> None:
        """Do what a menu item does, such as `open-model`."""
        self.commanded.emit(name)

    def say(self, message: str) -> None:
        self.said.emit(message)

    def ask(
        self,
        kind: str,
        work: Callable[[LoadedModel, Job], Any],
        done: Receiver = None,
        *,
        partial: Receiver = None,
        source: str | None = None,
        precision: str | None = None,
    ) -> Job:
        """Run `work` on the model worker with the current model, less its switched-off parts.

        Given a `source`, that model is used instead, whole. `work` must not touch widgets, and
        what it returns or sends must be plain data.
        """
        parts = () if source else self.current.switched_off
        job = self.models.ask(kind, work, source or self.current.weights, parts, precision)
        return _connected(job, done, partial)

    def background(
        self,
        kind: str,
        work: Callable[[Job], Any],
        done: Receiver = None,
        *,
        partial: Receiver = None,
    ) -> Job:
        """Run slow work that needs no loaded model. Each kind has a thread of its own."""
        if kind not in self._workers:
            self._workers[kind] = Worker(self)
            self._workers[kind].submitted.connect(self._overhear)
        return _connected(self._workers[kind].submit(kind, work), done, partial)

    def open_model(self, source: str | Path, live: bool = False) -> Job | None:
        """Make a run, checkpoint, snapshot, Hugging Face folder or hub name the current model.

        The last two take a job, which the status line follows.
        """
        name = str(Path(source).absolute() if source and Path(source).exists() else source)
        if "open" in self._workers:
            self._workers["open"].cancel()
        if not name or run_of(name):
            self.current.select(name, live)
            return None

        def read(job: Job) -> Recipe:
            job.progress(f"Opening {name}")
            from engine.interop.opening import read_recipe

            return read_recipe(name, job.progress)

        job = self.background("open", read, lambda recipe: self.current.select(name, recipe=recipe))
        self.working.emit(job)
        return job

    def open_run(self, folder: Path) -> None:
        """Show a run on the Train page, and make it the current model."""
        self.training.watch(folder)
        self.open_model(folder, live=True)
        self.go("train")

    def open_step(self, run: Run, step: float) -> bool:
        """Make the run's weights nearest to a step the current model. False if it has none."""
        saved = min(run.timeline(), key=lambda saved: abs(saved.step - step), default=None)
        if saved:
            self.open_model(saved.path)
        return saved is not None

    def open_experiment(self, source: str | Path) -> None:
        """Show a bundled experiment, an experiment's file, or the folder of its results."""
        self.go("lab")
        self.experiment_opened.emit(str(source))

    def train(self, recipe: Recipe | None = None, name: str = "") -> Path | None:
        """Start a run, by default of the draft, and show it. A refusal is shown too."""
        recipe = recipe or self.draft.recipe
        try:
            folder = self.training.start(recipe, name or run_name(recipe.data.path))
        except InputError as error:
            self.failed.emit(Failure.of(error))
            return None
        self.go("train")
        return folder

    def start(self) -> None:
        """Once the window is up: load the libraries, find the runs and reopen the last model."""
        self.models.warm_up().done.connect(self._found)
        self.training.reattach()
        source, live = self.settings.get("model", ["", False])
        if source and not self.current.source:
            try:
                if Path(source).exists():
                    self.open_model(source, live)
                elif not Path(source).is_absolute():
                    self._reopen_downloaded(source)
            except InputError as error:
                self.say(str(error))

    @property
    def has_gpu(self) -> bool:
        """Whether there is a CUDA card, which the larger presets are sized for."""
        return any(device.startswith("cuda") for device in self.devices)

    def with_devices(self, then: Callable[[], object]) -> None:
        """Call `then` as soon as `devices` is known."""
        if self.devices:
            then()
            return
        job = self.models.warm_up()
        job.done.connect(self._found)
        job.done.connect(lambda _: then())
        self.working.emit(job)

    @property
    def busy(self) -> bool:
        return any(worker.busy for worker in self._all_workers())

    def shutdown(self) -> None:
        """Cancel every job and wait for it, so that no thread outlives the window."""
        self.settings.save()
        for worker in self._all_workers():
            worker.close()
        self.training.shutdown()
        for worker in self._all_workers():
            worker.wait()
        self.current.release()

    def _reopen_downloaded(self, name: str) -> None:
        """Starting the window never starts a download."""

        def is_here(job: Job) -> bool:
            from engine.interop.hub import cached

            return cached(name) is not None

        self.background("open", is_here, lambda here: here and self.open_model(name))

    def _all_workers(self) -> list[Worker]:
        return [self.models, *self._workers.values()]

    def _overhear(self, job: Job) -> None:
        job.unheard.connect(self.failed)

    def _found(self, devices: dict[str, str]) -> None:
        self.devices = devices
        self.devices_found.emit()

    def _follow(self, folder: Path) -> None:
        self.open_model(folder, live=True)

    def _store_current(self) -> None:
        self.settings.set("model", [self.current.source, self.current.live])


def _connected(job: Job, done: Receiver, partial: Receiver) -> Job:
    if done:
        job.done.connect(done)
    if partial:
        job.partial.connect(partial)
    return job
