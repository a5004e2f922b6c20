"""The button that names the current model, and its menu of runs and checkpoints."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QPushButton

from studio.session import Session
from studio.widgets.layout import row
from studio.widgets.panels import Glyph
from studio.widgets.runs import state
from studio.widgets.text import Badge, Label, literal

RUNS, PRETRAINED = 10, 5  # the most of each in the menu


class ModelPicker(QPushButton):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setAccessibleName("Current model")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setFixedWidth(380)
        self.name, self.step = Label(role="strong", elide=True), Label(role="muted")
        self.badge = Badge()
        self.setLayout(
            row(Glyph("cube"), self.name, (self.step, 1), self.badge, margins=(10, 0, 26, 0))
        )
        self._menu = QMenu(self)
        self._menu.setMinimumWidth(self.width())
        self._menu.aboutToShow.connect(self._fill)
        self.setMenu(self._menu)
        session.current.updated.connect(self._describe)
        session.current.changed.connect(self._note_pretrained)
        session.training.listed.connect(self._describe)
        self._describe()

    def _describe(self) -> None:
        current = self._session.current
        self.name.setText(current.name or "No model")
        saved = current.saved
        self.step.setText(f"step {saved.step:,}" if saved else "no weights yet" * bool(current.run))
        following = (
            current.live and current.run and current.run.folder in self._session.training.workers
        )
        if current.switched_off:
            self.badge.set(f"{len(current.switched_off)} off", "warning")
        elif following:
            self.badge.set("Live", "success")
        else:
            self.badge.set("Best" if saved and saved.best else "")
        self.badge.setVisible(bool(self.badge.text()))
        self.setAccessibleDescription(f"{self.name.text()} {self.step.text()}")

    def _note_pretrained(self) -> None:
        current, settings = self._session.current, self._session.settings
        if current.source and not current.run:
            settings.put_first("pretrained", current.source, PRETRAINED)

    def _fill(self) -> None:
        session, current = self._session, self._session.current
        self._menu.clear()
        if current.switched_off:
            self._menu.addAction("Switch every part back on", partial(current.switch_off, ()))
        if current.run:
            self._heading("Checkpoints")
            text = "Follow training" if current.run.summary().active else "Always the best"
            self._offer(text, current.run.folder, current.live, live=True)
            for saved in reversed(current.run.checkpoints()):
                chosen = saved == current.saved and not current.live
                self._offer(f"Step {saved.step:,}" + "\tBest" * saved.best, saved.path, chosen)
        runs = session.training.newest(RUNS)
        if runs:
            self._heading("Runs")
        for folder, summary in runs.items():
            chosen = bool(current.run and current.run.folder == folder)
            self._offer(f"{summary.name}\t{state(summary)}", folder, chosen, live=True)
        if pretrained := session.settings.get("pretrained", []):
            self._heading("Pretrained")
        for source in pretrained:
            self._offer(source, source, source == current.source)
        self._menu.addSeparator()
        self._menu.addAction("Open a model…", partial(session.command, "open-model"))

    def _heading(self, text: str) -> None:
        self._menu.addSeparator()
        self._menu.addAction(text).setEnabled(False)

    def _offer(self, text: str, source: str | Path, chosen: bool, live: bool = False) -> None:
        action = self._menu.addAction(literal(text), lambda: self._session.open_model(source, live))
        action.setCheckable(True)
        action.setChecked(chosen)
