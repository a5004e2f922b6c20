"""Experiments: their files, carrying them out, and verdicts that follow from the figures."""

import json
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch

from engine.api import load
from engine.cli.app import main
from engine.data.batch import IGNORED
from engine.data.dataset import prepare
from engine.errors import InputError
from engine.experiments import conductor
from engine.experiments.findings import findings
from engine.experiments.format import FOLDER, Claim, bundled, load_experiment
from engine.experiments.probes import probe
from engine.experiments.study import Study, list_studies
from engine.experiments.verdicts import PowerLaw, judge
from engine.recipe import with_values
from engine.runs import queue, read_tensors
from engine.training.loop import train
from tests.experiments import write_experiment
from tests.models import tiny_recipe


@pytest.fixture(autouse=True)
def queue_in_this_process(tmp_path, monkeypatch):
    """The window's test has the real queue, whose processes take seconds to start."""

    def work():
        for run in queue.queued():
            with suppress(InputError):
                train(run)

    monkeypatch.setenv("TRANSFORMER_STUDIO_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(queue, "start_queue", work)
    monkeypatch.setattr(conductor, "POLL", 0)


@pytest.fixture
def cli(capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(["experiment", *map(str, arguments)])
        output, errors = capsys.readouterr()
        assert ended.value.code == status, errors
        return json.loads(output) if "--json" in arguments else output + errors

    return call


@pytest.mark.parametrize("gpu", [False, True])
def test_all_ten_give_different_recipes_that_can_train(gpu):
    assert [experiment.order for experiment in bundled().values()] == list(range(1, 11))
    for name in bundled():
        trials = Study.create(name, gpu=gpu, seeds=1).trials
        settings = {(trial.run.recipe, trial.variant.plain_attention) for trial in trials}
        assert len(settings) == len(trials) > 1
    assert len(list_studies()) == 10


def test_the_manuals_example_is_an_experiment(tmp_path):
    manual = (FOLDER.parents[1] / "docs" / "experiments.md").read_text(encoding="utf-8")
    file = tmp_path / "example.toml"
    file.write_text(manual.split("```toml")[1].split("```")[0], encoding="utf-8")
    assert len(Study.create(file).trials) == 4


def test_reading_results_needs_no_torch():
    code = (
        "import sys; from engine.cli.experiment import *;"
        "findings(Study.create('scale')); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=FOLDER.parents[1])


def test_the_command_reports_what_the_runs_measured(cli, tmp_path):
    more = '[[variant]]\nname = "Further"\nafter = "Usual"\nset.train.learning_rate = 1e-9'
    file = write_experiment(tmp_path, 'table = ["compute", "parameters"]', more)
    found = cli(file, "--out", tmp_path / "out", "--seeds", 2, "--json")
    runs = [trial.run for trial in Study(tmp_path / "out").trials]
    assert [run.recipe.train.seed for run in runs] == [0, 0, 0, 1, 1, 1]
    losses = [run.metrics().rows()[-1]["val_loss"] for run in runs]
    usual, idle, _ = (result["figures"] for result in found["results"])
    assert usual["val_loss"] == pytest.approx((losses[0] + losses[3]) / 2)
    assert usual["compute"] * 1e9 == pytest.approx(6 * usual["parameters"] * 30 * 8 * 16, rel=0.1)
    assert [verdict["outcome"] for verdict in found["verdicts"]] == ["held", "contradicted"]
    assert f"{idle['val_loss']:.3f}" in found["verdicts"][0]["evidence"]
    first, further = (read_tensors(runs[n].best().weights) for n in (3, 5))
    torch.testing.assert_close(first, further, atol=1e-5, rtol=0)

    file.unlink()
    assert cli(tmp_path / "out", "--json") == found
    assert "Contradicted: Idling learns more." in cli(tmp_path / "out")
    assert "not empty" in cli("scale", "--out", tmp_path / "out", status=1)
    assert list(cli("--json")["experiments"]) == list(bundled())


def test_a_run_that_fails_is_named_and_the_rest_are_still_judged(cli, tmp_path):
    more = (
        '[[variant]]\nname = "Lost"\nset.data.path = "nowhere.txt"\n'
        '[[variant]]\nname = "Next"\nafter = "Lost"\n'
        '[[claim]]\nsays = "It learns."\nfigure = "val_loss"\nof = "Lost"\nbelow = 9'
    )
    found = cli(write_experiment(tmp_path, after=more), "--json", status=1)
    assert [result["state"] for result in found["results"]][2:] == ["failed", "stopped"]
    assert str(tmp_path / "nowhere.txt") in found["results"][2]["message"]
    assert [one["outcome"] for one in found["verdicts"]] == ["held", "contradicted", "not measured"]


def test_stopping_empties_the_queue_and_going_on_completes_it(tmp_path, monkeypatch):
    study = Study.create(write_experiment(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(queue, "start_queue", lambda: train(queue.queued()[0]))
        conductor.conduct(study, lambda *_: conductor.stop(study))
    assert [result.state for result in findings(study).results] == ["finished", "stopped"]
    assert not queue.queued() and not study.active
    conductor.conduct(study)
    assert findings(study).complete


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("title = 3", "", "not valid TOML"),
        ("colour = 3", "", "colour is not a setting"),
        ('table = ["wit"]', "", "no figure wit; the figures are loss"),
        ('table = ["loss"]', "", "only be drawn against the step"),
        ('table = ["contrast"]', "", "needs two inputs"),
        ("train = false", "", "val_loss needs training"),
        ("", '[[variant]]\nname = "Idle"', "two variants are named Idle"),
        ("", '[[variant]]\nname = "X"\nafter = "X"', "not trained before it"),
        ("", '[[variant]]\nname = "X"\nset.train.stepz = 1', "X: train.stepz is not a setting"),
        ("", '[[variant]]\nname = "X"\nset.model.layers.heads = 5', "5 heads do not divide"),
        ("", '[[chart]]\ny = "val_loss"\nof = ["Busy"]', "no variant Busy"),
        ("", '[[chart]]\ny = "induction"', "measured once"),
        ("", '[[chart]]\ny = "val_loss"\nx = "over"', r"needs an \[over\] table"),
        ("", '[over]\nname = "N"\nset.train.steps = [3, 2]', "numbers that rise"),
        ("", '[[claim]]\nsays = "."\nfigure = "val_loss"\nof = "Idle"', "exactly one of"),
    ],
)
def test_a_faulty_file_is_explained_and_creates_nothing(before, after, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Study.create(write_experiment(tmp_path, before, after), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("a", "b", "claim", "outcome"),
    [
        ([[2]], [[1]], {"above": "B"}, "held"),
        ([[1]], [[2]], {"above": "B"}, "contradicted"),
        ([[2]], [[1]], {"below": "B", "by": 0.5}, "contradicted"),
        ([[2]], [[1]], {"above": "B", "by": 1.5}, "too close"),
        ([[1, 9]], [[2, 3]], {"above": "B"}, "too close"),
        ([[4, 9]], [[2, 3]], {"above": "B"}, "held"),
        ([[4, np.nan]], [[2, 3]], {"above": "B"}, "not measured"),
        ([[2.2]], [[0]], {"near": 2, "by": 0.3}, "held"),
        ([[2.4]], [[0]], {"near": 2, "by": 0.3}, "contradicted"),
        ([[1], [5], [6]], [[2], [3], [9]], {"below": "B", "take": "first"}, "held"),
        ([[1], [5], [6]], [[5], [3], [9]], {"above": "B", "take": "change"}, "held"),
        ([[3], [12], [48]], [[0]] * 3, {"near": 2, "by": 1e-6, "take": "exponent"}, "held"),
        ([[3], [48], [12]], [[0]] * 3, {"above": 0.9, "take": "fit"}, "contradicted"),
    ],
)
def test_verdicts(a, b, claim, outcome):
    values = {("A", "val_loss"): a, ("B", "val_loss"): b, ("A", "over"): [[1], [2], [4]]}
    values = {key: np.array(table, float) for key, table in values.items()}
    claim = Claim(says="So.", figure="val_loss", of="A", **claim)
    assert judge(claim, load_experiment("scale"), values).outcome == outcome


def test_a_power_law_is_the_regression_of_the_logarithms():
    x = np.array([1e3, 1e4, 1e5, 1e6])
    exact = PowerLaw.through(x, 7 * x**-0.076)
    assert (exact.factor, exact.exponent, exact.r_squared) == pytest.approx((7, -0.076, 1))
    y = np.array([3, 2.9, 2, 1.9])
    correlation = np.corrcoef(np.log(x), np.log(y))[0, 1]
    assert PowerLaw.through(x, y).r_squared == pytest.approx(correlation**2)
    assert PowerLaw.through(x[:2], y[:2]) is None


def test_only_plain_attention_holds_the_table_of_pairs():
    plain, fused, _ = Study.create("quadratic").trials[3:6]
    recipe = plain.run.recipe
    table = 4 * recipe.model.decoder[0].layers[0].heads * recipe.model.context**2 / 1e6
    memory = [probe(trial, ["pass_memory"], ())["pass_memory"] for trial in (plain, fused)]
    assert 0 < memory[1] < table < memory[0] < 8 * table


def test_without_positions_a_sentence_equals_its_reverse():
    study = Study.create("word-order")
    for trial, blind in zip(study.trials, (True, False), strict=False):
        trial.run.write_recipe(with_values(trial.run.recipe, {"train.steps": 30}))
        accuracy = train(trial.run)["val_accuracy"]
        model, inputs = load(trial.run.checkpoints()[-1].path), study.experiment.inputs
        first, second = (model.logits(text).softmax(dim=-1) for text in inputs)
        found = probe(trial, ["contrast", "copying"], inputs)
        moved = (first - second).clamp(min=0).sum().item()
        assert found["contrast"] == pytest.approx(moved, abs=1e-5)
        assert (found["contrast"] < 1e-5, accuracy <= 0.5) == (blind, blind)
        assert "Only a decoder" in found["error"]


def test_recall_asks_for_the_one_letter():
    dataset = prepare(tiny_recipe(values={"data.path": "task:recall", "model.context": 20}))
    batch, decode = dataset.arrays(0), dataset.tokenizer.decode
    for inputs, targets in zip(batch["inputs"], batch["targets"], strict=True):
        text = decode(inputs)
        assert (targets[:-1] == IGNORED).all() and len(text) == 20 and text[4:-1].isdigit()
        assert decode(targets[-1:]) == "".join(filter(str.isalpha, text))


@pytest.mark.parametrize("preset", ["vit-tiny", "classifier-tiny", "gpt-tiny"])
def test_fewer_examples_leave_the_validation_data_as_it_is(preset):
    whole, few = (prepare(tiny_recipe(preset, {"data.train_examples": n})) for n in (None, 20))
    assert few.report.train == 20 < whole.report.train
    assert np.array_equal(few.held, whole.held)


@pytest.mark.slow
def test_two_layers_grow_an_induction_head_that_copying_depends_on(cli):
    assert {one["outcome"] for one in cli("induction", "--json")["verdicts"]} == {"held"}
