"""The status line: the device and the run on the left, messages and jobs on the right."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QProgressBar

from engine.jobs import clock
from engine.recipe.memory import in_bytes
from engine.runs import Summary
from studio.session import Session
from studio.widgets.feedback import JobBar
from studio.widgets.layout import row
from studio.widgets.numbers import compact
from studio.widgets.panels import Glyph
from studio.widgets.runs import state
from studio.widgets.text import Label
from studio.workers.job import Job

MESSAGE_MS = 8000


class StatusLine(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setFixedHeight(28)
        self.facts = Label("", "caption", elide=True)
        self.message = Label("", "caption", elide=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.jobs = JobBar(errors=False)
        self._progress = QProgressBar(textVisible=False, maximum=1000)
        self._progress.setFixedWidth(96)
        self._progress.setAccessibleName("Training progress")
        self._expiry = QTimer(self, singleShot=True, interval=MESSAGE_MS)
        self._expiry.timeout.connect(self.message.clear)
        parts = (Glyph("cpu", size=14), self.facts, self._progress, (self.message, 1), self.jobs)
        self.setLayout(row(*parts, margins=(12, 0, 12, 0)))
        session.said.connect(self._say)
        session.working.connect(self._follow)
        session.devices_found.connect(self._describe)
        session.training.progressed.connect(self._describe)
        session.training.listed.connect(self._describe)
        self._describe()

    def _say(self, message: str) -> None:
        self.message.setText(message)
        self._expiry.start()

    def _follow(self, job: Job) -> None:
        self.jobs.follow(job)

    def _describe(self) -> None:
        training, devices = self._session.training, self._session.devices
        active = {folder: summary for folder, summary in training.runs.items() if summary.active}
        self._progress.setVisible(bool(active))
        if not active:
            self.facts.setText(next(iter(devices.values()), "Starting…"))
            return
        summary = active[training.watched if training.watched in active else next(iter(active))]
        others = f"{len(active) - 1} more training" * (len(active) > 1)
        facts = [devices.get(summary.device, summary.device), *_facts(summary), others]
        self.facts.setText("  ·  ".join(filter(None, facts)))
        self._progress.setValue(1000 * summary.step // max(1, summary.steps))


def _facts(run: Summary) -> list[str]:
    if run.state != "running":
        return [run.name, run.activity or state(run)]
    return [
        run.precision,
        f"{in_bytes(run.memory)} of {in_bytes(run.memory_total)}"
        if run.memory and run.memory_total
        else "",
        f"{compact(run.tokens_per_second)} tokens/s" if run.tokens_per_second else "",
        f"{run.name}, step {run.step:,} of {run.steps:,}",
        f"{clock(run.seconds_left)} left" if run.seconds_left else "",
    ]
