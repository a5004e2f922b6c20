"""Carrying a study out: its runs go through the ordinary queue, and then its probes are taken."""

import time
from contextlib import suppress
from typing import Any

from filelock import FileLock, Timeout

from engine.errors import InputError
from engine.experiments.study import PROBED, STATUS, Study, Trial
from engine.jobs import Cancelled, Progress, quietly
from engine.runs import queue
from engine.runs.files import to_json, write_whole
from engine.runs.process import detach, engine_command
from engine.runs.summary import process_name

POLL = 0.25  # seconds
STOP = "stop"


def start(study: Study) -> None:
    """Conduct it in a process of its own, which outlives the window."""
    if not study.active:
        (study.folder / STOP).unlink(missing_ok=True)
        child = detach(engine_command("experiment", str(study.folder)), study.folder / "engine.log")
        _status(study, process=process_name(child.pid))


def stop(study: Study) -> None:
    """Runs that are training save first, so `start` and `conduct` go on from there."""
    if study.active:
        (study.folder / STOP).touch()
    _withdraw(study)


def conduct(study: Study, progress: Progress = quietly) -> None:
    """Do whatever is not yet done. However it ends, nothing of the study is left training."""

    def report(activity: str, fraction: float | None) -> None:
        if (study.folder / STOP).exists():
            raise Cancelled
        progress(activity, fraction)

    try:
        lock = FileLock(study.folder / ".lock", timeout=0).acquire()
    except Timeout:
        raise InputError(f"{study.folder} is being run already.") from None
    with lock:
        _status(study, process=process_name())
        fault = ""
        try:
            with suppress(Cancelled):
                if study.experiment.train:
                    _train(study, report)
                _probe(study, report)
        except InputError as error:
            fault = f"The experiment broke off. {error}"
        except Exception as error:
            fault = f"The experiment broke off. {type(error).__name__}: {error}"
            raise
        finally:
            _withdraw(study)
            (study.folder / STOP).unlink(missing_ok=True)
            _status(study, fault=fault)


def _train(study: Study, progress: Progress) -> None:
    """Each run is queued once, so one that fails or is stopped by hand stays so."""
    waiting, lookout = study.trials, queue.Lookout()
    while True:
        summaries = [trial.run.summary() for trial in study.trials]
        ready = [trial for trial in waiting if _may_start(study, trial)]
        waiting = [trial for trial in waiting if trial not in ready]
        if ready:
            queue.enqueue(trial.run for trial in ready if not trial.run.is_complete())
            queue.start_queue()
        elif not any(one.active or one.state == "queued" for one in summaries):
            return
        elif lookout.halted(any(one.state == "queued" for one in summaries)):
            raise InputError("The queue's process has ended. The runs so far are kept.")
        names = ", ".join(one.name for one in summaries if one.active)
        done = sum(one.step for one in summaries) / sum(one.steps for one in summaries)
        progress(f"Training {names}" if names else "Waiting in the queue", done)
        time.sleep(POLL)


def _may_start(study: Study, trial: Trial) -> bool:
    """A run that was stopped a moment ago may still be saving."""
    parent = study.parent_of(trial)
    return not trial.run.summary().active and (parent is None or parent.run.is_complete())


def _probe(study: Study, progress: Progress) -> None:
    experiment, found = study.experiment, study.probed()
    for index, trial in enumerate(study.trials):
        known = found.get(trial.run.folder.name, {})
        if all(name in known for name in experiment.probes):
            continue
        if trial.run.is_complete() or not experiment.train:
            progress(f"Measuring {trial.name}", index / len(study.trials))
            from engine.experiments.probes import probe

            found[trial.run.folder.name] = probe(trial, experiment.probes, experiment.inputs)
            write_whole(study.folder / PROBED, to_json(found))


def _withdraw(study: Study) -> None:
    for trial in reversed(study.trials):  # or the queue would start the next as each one stops
        with suppress(InputError):  # it was not waiting
            queue.dequeue(trial.run)
        trial.run.request("stop")


def _status(study: Study, **values: Any) -> None:
    write_whole(study.folder / STATUS, to_json(values))
