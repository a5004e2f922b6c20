"""What the three dialogs share: fields that wait while one job runs, which Cancel stops."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton, QWidget

from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.dialog import Dialog
from studio.widgets.feedback import JobBar
from studio.widgets.layout import Item, boxed, column
from studio.workers.job import Job


class Sheet(Dialog):
    def __init__(self, session: Session, parent: QWidget, title: str, verb: str) -> None:
        super().__init__(parent, title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.session = session
        self.bar = JobBar()
        self.confirm = button(verb, self.submit, kind="primary")
        self.confirm.setDefault(True)
        self.close_button = button("Close", self.reject)
        self._inputs: list[QWidget] = []

    def lay_out(
        self, text: str, *items: Item, others: tuple[QPushButton, ...] = (), width: int = 560
    ) -> None:
        fields = boxed(column(*items, spacing=16))
        self._inputs = [fields, self.confirm, *others]
        buttons = self.close_button, self.confirm
        self.arrange(text, column(fields, self.bar), buttons=buttons, others=others, width=width)

    def submit(self) -> None:
        raise NotImplementedError

    def start(
        self, kind: str, activity: str, work: Callable[[Job], Any], done: Callable[[Any], object]
    ) -> None:
        """The fields wait while the job runs, and come back if it fails or is cancelled."""
        job = self.bar.follow(self.session.background(kind, work, done), activity)
        job.ended.connect(self._unlock)
        if focused := self.focusWidget():
            job.ended.connect(focused.setFocus)
        for widget in self._inputs:
            widget.setEnabled(False)

    def done(self, result: int) -> None:
        self.bar.cancel()
        super().done(result)

    def _unlock(self) -> None:
        for widget in self._inputs:
            widget.setEnabled(True)
