"""What a view shows when it is empty, is working, or has failed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QProgressBar, QWidget

from studio.widgets.controls import button, icon_button
from studio.widgets.desktop import copy_text
from studio.widgets.layout import STRETCH, boxed, column, row
from studio.widgets.panels import Glyph
from studio.widgets.text import Label, restyle

if TYPE_CHECKING:
    from studio.workers.job import Failure, Job

ICONS = {
    "accent": "info",
    "success": "check-circle",
    "warning": "warning",
    "danger": "warning-circle",
}
PATIENCE_MS = 250  # a job that ends sooner shows no progress, so typing does not flicker


class EmptyState(QWidget):
    """Says what to do, and has the buttons for it."""

    def __init__(self, icon: str, title: str, text: str = "", *buttons: QWidget) -> None:
        super().__init__()
        self.title, self.text = Label(title, "heading"), Label(text, "muted", wrap=True)
        for label in (self.title, self.text):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.text.setMaximumWidth(400)
        glyph = row(STRETCH, Glyph(f"{icon}-light", "faint", 40), STRETCH)
        sentence = row(STRETCH, (self.text, 100), STRETCH)
        actions = row(STRETCH, *buttons, STRETCH)
        self.setLayout(
            column(STRETCH, glyph, 4, self.title, sentence, 8, actions, STRETCH, margins=24)
        )

    def set(self, title: str, text: str = "") -> None:
        self.title.setText(title)
        self.text.setText(text)


class Banner(QFrame):
    """A message in place, hidden while it has none. Tones: danger, warning, accent, success."""

    def __init__(self, closable: bool = True, flush: bool = False) -> None:
        """A `flush` banner runs from edge to edge of its view."""
        super().__init__()
        self.setProperty("flush", flush)
        self.setObjectName("banner")
        self._details = ""
        self._glyph = Glyph("info")
        self.label = Label(wrap=True)
        self.label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.label.setMinimumSize(40, 28)
        self._copy = button("Copy details", self._copy_details, kind="quiet")
        close = icon_button("x", "Dismiss", self.clear)
        self.body = row(
            self._glyph,
            (self.label, 1),
            self._copy,
            close,
            margins=(16, 8, 8, 8) if flush else (10, 4, 6, 4),
        )
        self.setLayout(self.body)
        close.setVisible(closable)
        self.hide()

    def say(self, message: str, tone: str = "danger", details: str = "") -> None:
        """Show a message. An empty one hides the banner."""
        self._details = details
        self.label.setText(message)
        self._glyph.set(ICONS[tone], tone)
        self._copy.setVisible(bool(details))
        restyle(self, tone=tone)
        self.setVisible(bool(message))

    def fail(self, failure: Failure) -> None:
        self.say(failure.message, "danger", failure.details)

    def clear(self) -> None:
        self.say("")

    def text(self) -> str:
        return self.label.text()

    def _copy_details(self) -> None:
        copy_text(self._details)


class JobBar(QWidget):
    """Follows a job: its progress with Cancel while it runs, and its error if it fails.

    Without `errors`, a failure is left to whoever else listens.
    """

    def __init__(self, errors: bool = True, flush: bool = False) -> None:
        super().__init__()
        self._errors = errors
        self.job: Job | None = None
        self.banner = Banner(flush=flush)
        self._activity = Label("", "caption", elide=True)
        self._bar = QProgressBar(textVisible=False)
        self._bar.setFixedWidth(140)
        self.cancel_button = button("Cancel", self.cancel, kind="quiet")
        self._progress = boxed(
            row(
                (self._activity, 1),
                self._bar,
                self.cancel_button,
                margins=(16, 4, 8, 4) if flush else 0,
            ),
            "footer" if flush else "",
        )
        self._delay = QTimer(self, singleShot=True, interval=PATIENCE_MS)
        self._delay.timeout.connect(self._progress.show)
        self.setLayout(column(self._progress, self.banner, spacing=0))
        self._progress.hide()

    @property
    def busy(self) -> bool:
        return bool(self.job and self.job.active)

    def follow(self, job: Job, activity: str = "Working") -> Job:
        if self.job and self.job.active:
            self.job.progressed.disconnect(self._report)
        self.job = job
        self.banner.clear()
        self._report(activity, None)
        self._delay.start()
        job.progressed.connect(self._report)
        if self._errors:
            job.failed.connect(self.banner.fail)
        job.ended.connect(self._ended)
        return job

    def cancel(self) -> None:
        if self.job and self.job.active:
            self.job.cancel()
            self._report("Stopping", None)

    def _report(self, activity: str, fraction: float | None) -> None:
        self._activity.setText(f"{activity}…")
        self._bar.setRange(0, 0 if fraction is None else 1000)
        self._bar.setValue(round(1000 * (fraction or 0)))

    def _ended(self) -> None:
        if not self.busy:
            self._delay.stop()
            self._progress.hide()
