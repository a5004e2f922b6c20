"""The thread that reads run folders, so that the window never waits for a disk."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QObject, QThread, Signal

from engine.runs import Run, Summary, list_runs, queue

READ_EVERY = 0.5  # seconds
LIST_EVERY = 2.0
LISTING_SHARE = 0.01  # of one core: a long list is read less often


class Watcher(QThread):
    listed = Signal(object)  # list[tuple[Run, Summary]], when any of it has changed
    read = Signal(object)  # the History of a followed run, when it has changed
    queue_halted = Signal(bool)  # whether runs wait with no process to start them, on a change
    failed = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._wake, self._list_now = threading.Event(), threading.Event()
        self._followed: tuple[Path, ...] = ()
        self._lookout, self._halted = queue.Lookout(), False
        self.resting = False  # nobody is looking: keep what was read, and read no more

    def follow(self, folders: Sequence[Path]) -> None:
        self._followed = tuple(folders)
        self._wake.set()

    def refresh(self) -> None:
        self._list_now.set()
        self._wake.set()

    def shutdown(self) -> None:
        self.requestInterruption()
        self._wake.set()
        self.wait()

    def start_queue(self) -> None:
        """Set the queue going, and give its process time to start."""
        self._lookout = queue.Lookout()
        queue.start_queue()
        self._wake.set()

    def run(self) -> None:
        from engine.runs.history import Follower

        followers: dict[Path, Follower] = {}
        sent: dict[Path, object] = {}
        followed: tuple[Path, ...] = ()
        listing, due, last_problem = None, 0.0, ""
        while not self.isInterruptionRequested():
            self._wake.clear()
            try:
                if self._list_now.is_set() or time.monotonic() >= due:
                    self._list_now.clear()
                    began = time.thread_time()
                    if (found := list_runs()) != listing:
                        listing = found
                        self.listed.emit(found)
                    rest = (time.thread_time() - began) / LISTING_SHARE
                    due = time.monotonic() + max(LIST_EVERY, rest)
                self._check_queue(listing or [])
                if followed is not self._followed:
                    followed, sent = self._followed, {}
                    followers = {f: followers.get(f) or Follower(Run(f)) for f in followed}
                for folder, follower in followers.items():
                    if self.resting or self.isInterruptionRequested():
                        break
                    if follower.read() is not sent.get(folder):
                        sent[folder] = follower.history
                        self.read.emit(follower.history)
            except Exception as error:  # a drive that has gone may come back
                if str(error) != last_problem:
                    last_problem = str(error)
                    self.failed.emit(f"Cannot read the runs: {error}")
            self._wake.wait(READ_EVERY)

    def _check_queue(self, listing: list[tuple[Run, Summary]]) -> None:
        halted = self._lookout.halted(any(summary.state == "queued" for _, summary in listing))
        if halted != self._halted:
            self._halted = halted
            self.queue_halted.emit(halted)
