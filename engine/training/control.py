"""Obeying the user: requests left in the run folder, signals, and the progress callback."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from engine.errors import InputError
from engine.jobs import Cancelled, Progress, clock
from engine.runs import is_run
from engine.runs.steering import Steering
from engine.training.journal import Journal

SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]
POLL, RETRY = 0.1, 5.0  # seconds between looks at the requests, and between tries of a full disk


class Control:
    def __init__(self, journal: Journal, progress: Progress) -> None:
        self.journal, self.progress = journal, progress
        self.steering = Steering.of(journal.run)
        self.stopping = self.paused = False
        self._obeyed: set[str] = set()
        self._reported = 0.0

    def stop(self) -> None:
        self.stopping = True

    def report(self, activity: str, fraction: float | None) -> None:
        """The progress callback for long work between steps. It ends that work on a stop."""
        if activity != self.journal.summary.activity or time.monotonic() > self._reported + POLL:
            self.journal.publish(activity=activity, fraction=fraction)
            self.stopping |= any(r.get("kind") == "stop" for _, r in self.journal.run.requests())
            self._tell(activity, fraction)
        if self.stopping:
            raise Cancelled

    def attend(self, save: Callable[[bool], None]) -> None:
        """Obey what has been asked, and wait here while paused or while the disk is full."""
        journal, summary, tried = self.journal, self.journal.summary, time.monotonic()
        while True:
            self._obey(save)
            if journal.error and time.monotonic() > tried + RETRY:
                journal.retry()
                tried = time.monotonic()
            if journal.error and not isinstance(journal.error, OSError):
                raise journal.error
            if journal.error and not is_run(journal.run.folder):
                raise InputError(f"{journal.run.folder} was moved or deleted while it trained.")
            message = self.trouble() or "Paused." * self.paused
            state = "paused" if message else "running"
            if not message or (state, message) != (summary.state, summary.message):
                activity = "Paused" if message else "Training"
                journal.publish(state=state, message=message, activity=activity)
            self._tell(message or self._status(), summary.fraction)
            if self.stopping or not message:
                return
            time.sleep(POLL)

    def trouble(self) -> str:
        error = self.journal.error
        if error is None:
            return ""
        return (
            f"Cannot write to the run's folder: {getattr(error, 'strerror', None) or error}. "
            "The last checkpoint is safe. Free some disk space, and training goes on by itself."
        )

    def _obey(self, save: Callable[[bool], None]) -> None:
        journal = self.journal
        waiting = journal.run.requests()
        for file, request in waiting:
            if file.name in self._obeyed:
                continue
            kind, value = request.get("kind"), request.get("value")
            if kind == "stop":
                self.stop()
            elif kind == "save":
                journal.event(kind, "Saved on request.")
                save(True)
            elif kind == "pause" and not self.paused:
                self.paused = True
                journal.event(kind, "Paused.")
                save(False)
            elif kind == "continue":
                if self.paused:
                    journal.event(kind, "Continued.")
                self.paused = False
                if journal.error:
                    journal.retry()
            elif kind == "rate" and value:
                event = journal.event(kind, f"Learning rate set to {value:g}.", value=value)
                self.steering.changes.append(event)
            elif kind == "longer" and value:
                value = max(int(value), journal.summary.step)
                event = journal.event(kind, f"Training to step {value:,}.", value=value)
                self.steering.changes.append(event)
            journal.write(file.unlink, True)  # only after its event, so that a crash loses neither
        self._obeyed = {file.name for file, _ in waiting}

    def _status(self) -> str:
        summary = self.journal.summary
        parts = [f"Step {summary.step:,} of {summary.steps:,}"]
        if summary.loss is not None:
            parts.append(f"loss {summary.loss:.3f}")
        if summary.seconds_left is not None:
            parts.append(f"{clock(summary.seconds_left)} left")
        return ", ".join(parts)

    def _tell(self, activity: str, fraction: float | None) -> None:
        self._reported = time.monotonic()
        try:
            self.progress(activity, fraction)
        except Cancelled:
            self.stop()


@contextmanager
def on_signals(action: Callable[[], None]) -> Iterator[None]:
    """Ctrl+C, SIGTERM and a closed terminal call `action`. A second Ctrl+C ends things at once."""

    def handle(number: int, frame: Any) -> None:
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)
        action()

    ours = SIGNALS if threading.current_thread() is threading.main_thread() else []
    heard = [number for number in ours if signal.getsignal(number) != signal.SIG_IGN]  # nohup
    before = {number: signal.signal(number, handle) for number in heard}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
