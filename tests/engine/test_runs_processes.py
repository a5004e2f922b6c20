"""Nothing is lost: real processes, killed, signalled, starved of disk, queued and teamed up."""

import json
import random
import signal
import sys
import time

import psutil
import pytest

from engine.errors import InputError
from engine.runs import Run, start_process
from engine.runs.queue import enqueue, is_working, queued, start_queue, work
from engine.training.loop import train
from tests.runs import (
    assert_ends_with,
    assert_log_is_whole,
    command,
    kinds_of_events,
    plainly_trained,
    small_recipe,
    stopping_at,
    until,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
ENDLESS = {"train.steps": 10**6, "train.schedule": "constant", "train.warmup_steps": 0}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Children compute with this process's number of threads, so that they round as it does."""
    import torch

    monkeypatch.setenv("TRANSFORMER_STUDIO_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))
    before = set(psutil.Process().children(recursive=True))
    yield
    for child in set(psutil.Process().children(recursive=True)) - before:
        child.kill()


def past(run, step):
    return until(lambda: (now := run.summary()).state == "running" and now.step > step)


def finish(run):
    """Let an endless run take a few more steps, and give their total."""
    total = run.summary().step + 5
    run.request("longer", total)
    assert train(run)["steps"] == total
    return total


@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_killed_at_random_moments_a_run_ends_as_an_unbroken_one(tmp_path, kills):
    values = {"train.checkpoint_every": 2, "train.eval_every": 15}
    recipe, chance = small_recipe(tmp_path, ENDLESS | values), random.Random(0)
    run = Run.create(tmp_path / "run", recipe)
    for kill in range(kills):
        later = run.summary().step + chance.randrange(10)
        child = start_process(run)
        if kill % 2:  # in the middle of a save
            past(run, later)
            until(lambda: any(run.folder.glob("checkpoints/*.partial")))
        elif kill % 10 == 8:  # as it goes back to its checkpoint
            until(lambda: not run.stored_summary().starter)
            time.sleep(chance.uniform(0, 0.05))
        else:
            past(run, later)
            time.sleep(chance.uniform(0, 0.1))
        child.kill()
        child.wait()
        assert run.summary().state == "crashed"
        assert all(saved.is_whole() for saved in run.checkpoints())
    total = finish(run)
    assert_ends_with(run, plainly_trained(recipe, total))
    assert_log_is_whole(run, total)
    assert not list(run.folder.glob("*/*.partial"))


def test_signals_save_first_and_a_run_has_one_writer(tmp_path, monkeypatch):
    recipe = small_recipe(tmp_path, ENDLESS | {"train.checkpoint_every": 10**6})
    run = Run.create(tmp_path / "run", recipe)
    for number in (signal.SIGINT, signal.SIGTERM):
        before = run.summary().step
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # even under `&`
        child = command(monkeypatch, "resume", run.folder, "--json")
        signal.signal(signal.SIGINT, handler)
        past(run, before)
        if number == signal.SIGINT:
            run.request("pause")
            with pytest.raises(InputError, match="being trained already"):
                train(run)
        child.send_signal(number)
        output, errors = child.communicate()
        assert (child.returncode, run.summary().state) == (130, "stopped"), errors
        last = run.metrics().rows()[-1]["step"]
        assert json.loads(output)["steps"] == run.checkpoints()[-1].step == last > before
    assert_ends_with(run, plainly_trained(recipe, finish(run)))


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_disk_that_takes_no_more_pauses_the_run(tmp_path):
    recipe = small_recipe(tmp_path, ENDLESS)
    run = Run.create(tmp_path / "run", recipe)
    child = start_process(run)
    until(run.checkpoints)
    process = psutil.Process(child.pid)
    unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (10_000, unlimited[1]))
    until(lambda: run.summary().state == "paused")
    paused = run.summary()
    assert "disk space" in paused.message
    assert run.checkpoints()[-1].is_whole()
    assert not list(run.folder.glob("*/*.partial"))
    process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    run.request("continue")
    past(run, paused.step)
    run.request("stop")
    child.wait()
    total = finish(run)
    assert_ends_with(run, plainly_trained(recipe, total))
    assert_log_is_whole(run, total)


@pytest.mark.parametrize("detached", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_queue_goes_on_past_a_failure_one_run_at_a_time(tmp_path, detached):
    bad = Run.create(tmp_path / "bad", small_recipe(tmp_path, {"data.path": "/no/such.txt"}))
    good = Run.create(tmp_path / "good", small_recipe(tmp_path))
    enqueue([bad, good])
    if detached:
        start_queue()
        until(lambda: good.summary().state == "finished" and not is_working())
    else:
        assert work(lambda: ["cpu"] * is_working()) == [bad, good]
    assert (bad.summary().state, good.summary().state, queued()) == ("failed", "finished", [])
    assert "such.txt" in bad.summary().message
    assert bad.events().rows()[-1]["time"] < good.events().rows()[0]["time"]


@pytest.mark.slow
def test_two_ranks_match_one_and_take_over_its_checkpoint(tmp_path):
    """One rank, then two, then one again. No dropout, since each rank draws its own."""
    values = {"model.decoder.0.layers.1.dropout": 0, "train.device": "cpu,cpu"}
    recipe = small_recipe(tmp_path, values)
    run = Run.create(tmp_path / "run", recipe)
    train(run, stopping_at(run, 7))
    assert start_process(run).wait() == 0, (run.folder / "engine.log").read_text(encoding="utf-8")
    assert (run.summary().state, run.summary().device) == ("finished", "cpu and 1 more")
    assert_ends_with(run, plainly_trained(recipe), 1e-4)

    run.request("longer", 24)
    train(run)

    def longer(learner, step):
        learner.train = learner.train.replace(steps=24 if step >= 20 else 20)
        return 1.0

    assert_ends_with(run, plainly_trained(recipe, 24, longer), 1e-4)
    assert_log_is_whole(run, 24)


@pytest.mark.slow
def test_a_signal_stops_and_saves_a_team(tmp_path):
    recipe = small_recipe(tmp_path, ENDLESS | {"train.device": "cpu,cpu"})
    run = Run.create(tmp_path / "run", recipe)
    child = start_process(run)
    past(run, 0)
    ranks = psutil.Process(child.pid).children()
    child.terminate()
    child.wait()
    assert len(ranks) == 2 and not any(rank.is_running() for rank in ranks)
    assert kinds_of_events(run)[-1] == "stop"
    assert run.checkpoints()[-1].step == run.metrics().rows()[-1]["step"]
