import numpy as np
import pytest

from engine.recipe import load_recipe, with_values
from engine.runs import Run, history
from engine.runs.history import Follower, History, seed_groups


@pytest.fixture
def run(tmp_path):
    return Run.create(tmp_path / "run", load_recipe("gpt-tiny"))


def rows(steps, loss=1.0):
    return [
        {"step": s, "seconds": s / 2, "tokens": s * 10**8, "loss": loss * s}
        | ({"val_loss": -s} if s % 10 == 0 else {})
        for s in steps
    ]


def test_reading_in_pieces_equals_reading_at_once(run, monkeypatch):
    follower = Follower(run)
    monkeypatch.setattr(history, "CHUNK", 300)
    for steps in (range(1, 8), range(8, 9), range(9, 51)):
        run.metrics().append(rows(steps))
        metrics = follower.read().metrics
    assert metrics.curve("loss")[1].tolist() == list(range(1, 51))
    x, y = metrics.curve("val_loss", "tokens")
    assert (x.tolist(), y.tolist()) == ([1e9, 2e9, 3e9, 4e9, 5e9], [-10, -20, -30, -40, -50])
    assert metrics.convert(12, "seconds", "step") == 24
    assert follower.read() is follower.read()


def test_a_resume_from_an_earlier_checkpoint_replaces_the_lost_steps(run):
    follower = Follower(run)
    run.metrics().append(rows(range(1, 21)))
    follower.read()
    run.metrics().rewind(10)
    run.metrics().append(rows([11], loss=np.nan))
    steps, losses = follower.read().metrics.curve("loss")
    assert steps.tolist() == list(range(1, 12))
    assert np.isnan(losses[-1])


def test_a_damaged_line_or_a_stray_value_costs_only_itself(run):
    run.metrics().append(rows([1, 2]))
    with run.metrics().path.open("a") as file:
        file.write('{"step": 3, "lo\n{"step": 4, "loss": "high", "seconds": null}\n')
    run.metrics().append(rows([5]))
    metrics = Follower(run).read().metrics
    assert [part.tolist() for part in metrics.curve("loss")] == [[1, 2, 5], [1, 2, 5]]
    assert metrics.convert(4, "step", "seconds") == 1


def test_a_long_run_keeps_a_bounded_and_even_share_of_its_examples(run):
    follower = Follower(run)
    for start in range(0, 5000, 100):
        run.examples().append({"step": step} for step in range(start, start + 100))
        steps = [row["step"] for row in follower.read().examples]
        assert len(steps) <= history.KEPT_ROWS
    assert (steps[0], steps[-1]) == (0, 4999)
    assert np.diff(steps).max() < 100


def test_only_other_seeds_of_one_recipe_are_grouped(tmp_path):
    changes = [{}, {"train.steps": 5}, {"train.seed": 1, "train.device": "cuda:1"}, {}]
    recipes = [with_values(load_recipe("gpt-tiny"), change) for change in changes]
    runs = [History(tmp_path, recipe=recipe) for recipe in [*recipes, None, None]]
    groups = [[runs.index(one) for one in group] for group in seed_groups(runs)]
    assert groups == [[0, 2], [1], [3], [4], [5]]


def test_a_seed_that_waits_joins_those_whose_data_has_been_read(tmp_path):
    read = {"model.stem.vocabulary": 90, "data.text_column": "body"}
    changes = [read, {"train.seed": 1}, read | {"train.seed": 2, "data.text_column": "title"}]
    runs = [History(tmp_path, recipe=with_values(load_recipe("gpt-tiny"), c)) for c in changes]
    assert seed_groups(runs) == [runs[:2], runs[2:]]
