"""Choosing a second model, or a second step of this one, to show beside the first."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMenu, QPushButton

from engine.runs import in_use
from studio import theme
from studio.session import Session
from studio.session.current import Current
from studio.widgets.text import literal

RUNS = 10


def describe(current: Current) -> str:
    return current.name + (f", step {current.saved.step:,}" if current.saved else "")


class Compare(QPushButton):
    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(theme.icon("columns"), " Compare")
        self.session, self.source, self.name = session, "", ""
        self.setAccessibleName("Compare")
        self.setProperty("kind", "quiet")
        self.setProperty("drops", True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._kept = ExitStack()
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._fill)
        self.setMenu(self._menu)
        self.destroyed.connect(self._kept.close)

    def choose(self, source: str, name: str = "") -> None:
        """An empty source ends the comparison. Training will not prune a step that is on show."""
        self._kept.close()
        if source and Path(source).name:
            self._kept.enter_context(in_use(Path(source)))
        self.source, self.name = source, name or source
        self.changed.emit()

    def pin(self) -> None:
        self.choose(self.session.current.weights, describe(self.session.current))

    def _fill(self) -> None:
        session, menu = self.session, self._menu
        menu.clear()
        if self.source:
            menu.addAction("Stop comparing", partial(self.choose, ""))
        menu.addAction(
            "Keep this step on show" if session.current.run else "Keep the whole model on show",
            self.pin,
        )
        menu.addSeparator()
        runs = session.training.newest(RUNS).items()
        others = {str(folder): summary.name for folder, summary in runs if summary.step}
        others |= {source: source for source in session.settings.get("pretrained", [])}
        for source, name in others.items():
            menu.addAction(literal(name), partial(self.choose, source, name))
        menu.addSeparator()
        menu.addAction("A run, checkpoint or model folder…", self._browse)
        menu.addAction("A hub name…", self._name)

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Compare with"):
            self.choose(folder)

    def _name(self) -> None:
        name, accepted = QInputDialog.getText(
            self, "Compare with", "The model's name on the Hugging Face Hub"
        )
        if accepted and name.strip():
            self.choose(name.strip())
