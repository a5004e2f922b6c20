"""Training from the window: a thread for each run, and the object that keeps them all."""

import time
import traceback
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QObject, QThread, Signal

from engine.errors import InputError
from engine.jobs import Cancelled
from engine.recipe import Recipe
from engine.runs import Run, Summary, is_run, new_run_folder, remember, start_process
from studio.workers.watching import Watcher

Place = Literal["process", "thread", "elsewhere"]
RELAY_EVERY = 0.25  # seconds
STACK = 2**26  # bytes; macOS gives a thread too little for a large multiply


class TrainingWorker(QThread):
    """Trains a run in this thread or in a child process, or follows one that trains elsewhere.

    It ends in one of done, cancelled and failed. An interruption stops and saves a run in the
    thread, and lets go of any other, which counts as cancelled.
    """

    progressed = Signal(object, object)  # folder, Summary
    saved = Signal(object)  # folder: it has newer weights
    done = Signal(object, object)  # folder, Summary
    cancelled = Signal(object, object)
    failed = Signal(object, object)

    def __init__(self, run: Run, place: Place, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.setStackSize(STACK)
        self.trained, self.place = run, place
        self._summary, self._newest, self._relayed = Summary(), -1, 0.0

    def run(self) -> None:
        message = ""
        try:
            if self.place == "thread":
                self._train()
            else:
                self._supervise()
        except Cancelled:
            pass
        except InputError as error:
            message = str(error)
        except Exception as error:
            traceback.print_exc()
            message = f"{type(error).__name__}: {error}"
        self._relay()
        summary = self.trained.summary()
        if message:
            summary.state, summary.message = "failed", message
        endings = {"finished": self.done, "failed": self.failed, "crashed": self.failed}
        endings.get(summary.state, self.cancelled).emit(self.trained.folder, summary)

    def _train(self) -> None:
        from engine.training.loop import train

        def progress(activity: str, fraction: float | None) -> None:
            if self.isInterruptionRequested():
                raise Cancelled
            if time.monotonic() - self._relayed > RELAY_EVERY:
                self._relay()

        train(self.trained, progress)

    def _supervise(self) -> None:
        if self.place == "process":
            start_process(self.trained)
        while self._relay().active:
            for _ in range(5):
                if self.isInterruptionRequested():
                    return
                time.sleep(RELAY_EVERY / 5)

    def _relay(self) -> Summary:
        self._relayed, summary = time.monotonic(), self.trained.summary()
        if summary != self._summary:
            self._summary = summary
            self.progressed.emit(self.trained.folder, summary)
            newest = max((saved.step for saved in self.trained.timeline()), default=-1)
            if newest != self._newest:
                self._newest = newest
                self.saved.emit(self.trained.folder)
        return summary


class Training(QObject):
    """Every run that the window knows of. Folders are Paths, and summaries are `Summary`s."""

    started = Signal(object)  # folder: started or resumed from this window
    progressed = Signal(object, object)  # folder, summary: of any run that is training
    saved = Signal(object)  # folder: it has newer weights
    ended = Signal(object, object)  # folder, summary
    refused = Signal(str)  # a new run failed before its first step, and was removed
    watching = Signal(object)  # folder: the run to show
    listed = Signal()  # `runs` or `queue_halted` has changed

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.in_thread = False
        self.runs: dict[Path, Summary] = {}
        self.watched: Path | None = None
        self.refusal = ""
        self.queue_halted = False  # runs wait, and no process works through the queue
        self.workers: dict[Path, TrainingWorker] = {}
        self._new: set[Path] = set()
        self._closed = False
        self.watcher = Watcher(self)
        self.watcher.listed.connect(self._listed)
        self.watcher.queue_halted.connect(self._note_queue)

    def newest(self, most: int) -> dict[Path, Summary]:
        return dict(sorted(self.runs.items(), key=lambda pair: -pair[1].created)[:most])

    def reattach(self) -> None:
        """List the runs, and from now on follow any that is training, whoever started it."""
        if not self._closed:
            self.watcher.refresh()
            self.watcher.start()

    def start(self, recipe: Recipe, name: str = "") -> Path:
        """Raises InputError for a recipe that cannot train."""
        from engine.recipe.problems import check

        if not recipe.model.pretrained:  # whose layers are known only once it is read
            check(recipe)
        folder = Run.create(new_run_folder(name or recipe.name), recipe).folder
        self._new.add(folder)
        self.resume(folder)
        return folder

    def resume(self, folder: str | Path) -> None:
        run = Run.open(folder)
        if run.folder in self.workers:
            raise InputError(f"{run.summary().name} is training already.")
        if self.in_thread and any(w.place == "thread" for w in self.workers.values()):
            place: Place = "process"  # two runs in one process would share its random numbers
        else:
            place = "thread" if self.in_thread else "process"
        self._work(run, place)
        self.watch(run.folder)
        self.started.emit(run.folder)

    def watch(self, folder: str | Path) -> None:
        """Show a run, and list it from now on."""
        run = Run.open(folder)
        remember(run)
        self.watched, self.refusal = run.folder, ""
        self.runs[run.folder] = run.summary()
        self.listed.emit()
        self.watching.emit(run.folder)
        self.reattach()

    def forget(self, folder: Path) -> None:
        """Drop a run whose folder has gone."""
        self.runs.pop(folder, None)
        self.watched = None if self.watched == folder else self.watched
        self.listed.emit()

    def stop(self, folder: Path | None = None) -> None:
        """Stop and save one run, or all that are training."""
        for each in [folder] if folder else list(self.workers):
            Run(each).request("stop")
            if each in self.workers and self.workers[each].place == "thread":
                self.workers[each].requestInterruption()

    def shutdown(self) -> None:
        """A run in a thread stops and saves. The others train on."""
        self._closed = True
        for worker in self.workers.values():
            worker.requestInterruption()
        self.watcher.shutdown()
        for worker in self.workers.values():
            worker.wait()

    def _work(self, run: Run, place: Place) -> None:
        worker = self.workers[run.folder] = TrainingWorker(run, place, self)
        worker.progressed.connect(self._progressed)
        worker.saved.connect(self.saved)
        for ending in (worker.done, worker.cancelled, worker.failed):
            ending.connect(self._ended)
        worker.start()

    def _listed(self, listing: list[tuple[Run, Summary]]) -> None:
        if self._closed:
            return
        found = {run.folder: summary for run, summary in listing}
        self.runs = found | {  # what is known here may be newer than the listing
            folder: summary
            for folder, summary in self.runs.items()
            if folder in self.workers or (folder not in found and is_run(folder))
        }
        for run, summary in listing:
            if summary.active and run.folder not in self.workers and run.summary().active:
                self._work(run, "elsewhere")
        self.listed.emit()

    def _note_queue(self, halted: bool) -> None:
        self.queue_halted = halted
        self.listed.emit()

    def _progressed(self, folder: Path, summary: Summary) -> None:
        self.runs[folder] = summary
        self.progressed.emit(folder, summary)

    def _ended(self, folder: Path, summary: Summary) -> None:
        worker = self.workers.pop(folder)
        worker.wait()
        worker.deleteLater()
        if self._closed:
            return
        self.runs[folder] = summary
        if folder in self._new and summary.state == "failed" and Run(folder).discard_if_unstarted():
            self.refusal = summary.message
            self.forget(folder)
            self.refused.emit(summary.message)
        self._new.discard(folder)
        self.listed.emit()
        self.ended.emit(folder, summary)
        self.watcher.refresh()
