"""Runs that wait their turn. The queue is a file, and a process of its own works through it."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from filelock import FileLock, Timeout

from engine.errors import InputError
from engine.folders import state_folder
from engine.runs.files import read_json, to_json, write_whole
from engine.runs.listing import list_runs, remember
from engine.runs.process import detach, device_names, engine_command, start_process
from engine.runs.run import Run, is_run

POLL = 1.0  # seconds
PATIENCE = 8.0  # seconds that the queue's process is given to start


def queued() -> list[Run]:
    """Those still waiting, in order. One that was resumed by hand, or deleted, no longer is."""
    runs = [Run(folder) for folder in read_json(state_folder() / "queue.json").get("runs", [])]
    return [run for run in runs if is_run(run.folder) and run.stored_summary().state == "queued"]


def enqueue(runs: Iterable[Run]) -> None:
    """Put runs at the end of the queue. `start_queue` sets it going."""
    with _editing() as waiting:
        for run in runs:
            if run.is_complete():
                raise InputError(f"{run.folder} has finished. Ask for more steps first.")
            with run.locked():
                run.update_summary(state="queued", message="", starter="")
            remember(run)
            if run not in waiting:
                waiting.append(run)


def dequeue(run: Run) -> None:
    """The run stays, stopped."""
    with _editing() as waiting:
        if run not in waiting:
            raise InputError(f"{run.folder} is not in the queue.")
        run.update_summary(state="stopped")
        waiting.remove(run)


def start_queue() -> None:
    """See that a process works through the queue. It outlives this one, and ends with the queue."""
    with _editing() as waiting:
        if waiting and not is_working():
            detach(engine_command("queue", "run"), state_folder() / "queue.log")


def is_working() -> bool:
    try:
        with FileLock(state_folder() / "queue-worker.lock", timeout=0):
            return False
    except Timeout:
        return True


class Lookout:
    """Notices when runs wait and no process works through the queue."""

    def __init__(self) -> None:
        self._attended = time.monotonic()

    def halted(self, waiting: bool) -> bool:
        # Looking takes the worker's lock for a moment, which `start_queue` must not see.
        with _queue_lock() if waiting else nullcontext():
            if not waiting or is_working():
                self._attended = time.monotonic()
        return time.monotonic() - self._attended > PATIENCE


def work(
    devices: Callable[[], Sequence[str]], watch: Callable[[list[Run]], None] = lambda runs: None
) -> list[Run]:
    """Train the queue's runs, one for each device at a time, and give those that were started.

    `devices` gives the machine's, best first. That can be slow, so the queue is claimed before it
    is called. Each run has a process of its own, so that its failure is only its own. `watch` is
    given the runs in training, every POLL seconds.
    """
    started: list[Run] = []
    worker = FileLock(state_folder() / "queue-worker.lock")
    try:
        worker.acquire(timeout=1)
    except Timeout:
        raise InputError("Another process is working through the queue already.") from None
    try:
        names = devices()
        while True:
            with _editing() as waiting:
                started += _start_those_that_fit(waiting, names)
                training = [run for run in started if run.summary().active]
                if not waiting and not training:
                    worker.release()  # before anyone can add a run and count on this process
                    return started
            watch(training)
            time.sleep(POLL)
    finally:
        worker.release()


def _start_those_that_fit(waiting: list[Run], devices: Sequence[str]) -> list[Run]:
    if not waiting:
        return []
    best = [name for name in devices if name.startswith("cuda")] or [devices[0]]
    busy: set[str] = set()
    for run, summary in list_runs():
        if summary.active:  # also one that was not started from the queue
            busy |= _needs(run, best)
    started = []
    for run in list(waiting):
        try:
            recipe, free = run.recipe, [name for name in best if name not in busy]
            if recipe.train.device in ("auto", "cuda") and len(best) > 1 and free:
                run.write_recipe(recipe.replace(train=recipe.train.replace(device=free[0])))
            needs = _needs(run, best)
            if not needs & busy:
                start_process(run)
                started.append(run)
                waiting.remove(run)
            busy |= needs  # so that no later run takes a device that this one waits for
        except (InputError, OSError) as error:
            waiting.remove(run)
            if not run.is_locked():
                run.update_summary(state="failed", message=str(error))
    return started


def _needs(run: Run, best: Sequence[str]) -> set[str]:
    try:
        names = device_names(run.recipe.train.device)
    except InputError:
        return set()
    return {{"auto": best[0], "cuda": "cuda:0"}.get(name, name) for name in names}


def _queue_lock() -> FileLock:
    return FileLock(state_folder() / "queue.lock")


@contextmanager
def _editing() -> Iterator[list[Run]]:
    with _queue_lock():
        waiting = queued()
        before = list(waiting)
        try:
            yield waiting
        finally:
            if waiting != before:
                text = to_json({"runs": [str(run.folder) for run in waiting]})
                write_whole(state_folder() / "queue.json", text, durable=True)
