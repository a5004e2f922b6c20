"""Files that are dropped on the window or named to `open`."""

from pathlib import Path

from PySide6.QtCore import QMimeData, Signal
from PySide6.QtGui import QDragEnterEvent, QDragLeaveEvent, QDropEvent
from PySide6.QtWidgets import QFrame, QWidget

from engine.errors import InputError
from engine.experiments.format import is_experiment
from engine.experiments.study import is_study
from engine.recipe import Recipe, load_recipe
from engine.runs import is_run
from studio.session import Session
from studio.widgets.feedback import EmptyState
from studio.widgets.layout import column
from studio.workers.job import Job


class DropTarget(QFrame):
    """Covers the window during a drag, so that no text field takes the file for its name."""

    dropped = Signal(object)  # list[Path]

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setObjectName("dropTarget")
        self.setAcceptDrops(True)
        text = "Text, a table, sentence pairs or pictures; or a recipe, a run or a model."
        self.setLayout(column(EmptyState("file-arrow-down", "Drop it here", text)))
        self.hide()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.acceptProposedAction()

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self.hide()

    def dropEvent(self, event: QDropEvent) -> None:
        self.hide()
        event.acceptProposedAction()
        self.dropped.emit(local_paths(event.mimeData()))


def local_paths(dragged: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in dragged.urls() if url.isLocalFile()]


def is_known(path: Path) -> bool:
    """Whether it is a run, a model, a recipe or an experiment. Anything else is data."""
    marks = ("recipe.toml", "config.json", "study.json")
    return path.suffix in (".toml", ".safetensors") or any((path / m).is_file() for m in marks)


def open_known(session: Session, path: Path) -> None:
    if is_run(path):
        session.open_run(path)
    elif is_experiment(path) or is_study(path):
        session.open_experiment(path)
    elif path.suffix == ".toml":
        session.draft.edit(load_recipe(path), "Open a recipe")
        session.go("build")
    else:
        session.open_model(path.parent if path.name == "model.safetensors" else path)
        session.go("inspect")


def open_data(session: Session, path: Path, train: bool) -> None:
    """Draft the recipe that fits the data. What cannot be read goes to the Data page."""
    gpu = session.has_gpu

    def fit(job: Job) -> tuple[Recipe, bool]:
        job.progress(f"Reading {path.name}")
        from engine.data.dataset import prepare
        from engine.data.fitting import fitting_recipe

        recipe = fitting_recipe(path, gpu)
        try:
            if train:
                prepare(recipe, progress=job.progress)  # the run finds it in the cache
        except InputError:
            return recipe, False
        return recipe, train

    def draft(result: tuple[Recipe, bool]) -> None:
        recipe, start = result
        session.draft.edit(recipe, f"Use {path.name}")
        if start:
            session.train()
        else:
            session.go("data")

    session.working.emit(session.background("fit", fit, draft))
