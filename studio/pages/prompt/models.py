"""Choosing a model to set beside the current one."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QInputDialog, QMenu, QWidget

from studio.session import Session
from studio.widgets.text import literal

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
RUNS = 20  # the most in the menu


def current_name(session: Session) -> str:
    """A hub model's name is given without its owner's."""
    current = session.current
    return current.name if current.run else current.name.rpartition("/")[2]


class ModelMenu(QMenu):
    """Other steps of the current run, other runs, and any model by name."""

    picked = Signal(str, str)  # a name, and a source; the current model's source is empty

    def __init__(self, session: Session, parent: QWidget, current: bool = True) -> None:
        super().__init__(parent)
        self._session, self._current = session, current
        self.aboutToShow.connect(self._fill)

    def _fill(self) -> None:
        self.clear()
        current = self._session.current
        if self._current:
            self._offer(self, current.name, "", "The current model")
        if current.run:
            steps = self.addMenu("Another step of this run")
            for saved in current.run.timeline():
                name = f"{current.name}, step {saved.step:,}"
                self._offer(steps, name, str(saved.path), f"Step {saved.step:,}")
        self.addSeparator()
        for folder, summary in self._session.training.newest(RUNS).items():
            if summary.step and not (current.run and folder == current.run.folder):
                self._offer(self, summary.name, str(folder))
        self.addSeparator()
        self._offer(self, Path(SMOLLM).name, SMOLLM)
        self.addAction("Other…", self._ask)

    def _offer(self, menu: QMenu, name: str, source: str, text: str = "") -> None:
        menu.addAction(literal(text or name), lambda: self.picked.emit(name, source))

    def _ask(self) -> None:
        source, accepted = QInputDialog.getText(self, "Another model", "A hub name or a folder:")
        if accepted and (source := source.strip()):
            self.picked.emit(Path(source).name, source)
