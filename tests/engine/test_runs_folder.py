"""The run folder as its readers see it. Nothing here trains."""

import json
import math
import shlex
import subprocess
import sys

import pytest
import torch

from engine.errors import InputError
from engine.recipe import load_recipe, with_assignments, with_data, with_values
from engine.runs import Log, Run, in_use, list_runs, locate, new_run_folder, remember, trash
from engine.runs.checkpoints import prune, thin_snapshots, write_checkpoint, write_snapshot
from engine.runs.compare import as_command, differences
from engine.runs.notices import Point, notices
from engine.runs.process import engine_command
from engine.runs.queue import dequeue, queued
from engine.runs.sweep import sweep

RECIPE = load_recipe("gpt-tiny")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSFORMER_STUDIO_HOME", str(tmp_path / "home"))


@pytest.fixture
def run(tmp_path):
    return Run.create(tmp_path / "run", RECIPE)


def save(run, step, best=None):
    write_checkpoint(run.folder, step, {"w": torch.ones(3)}, {}, {"best_step": best})


def test_a_reader_waits_for_the_end_of_a_line_and_notices_a_rewind(tmp_path):
    log, reader = Log(tmp_path / "log"), Log(tmp_path / "log")
    assert reader.read() == ([], False)
    log.append([{"step": 1}, {"step": 2, "loss": math.nan}])
    with log.path.open("a", encoding="utf-8") as file:
        file.write('{"step": 3, "lo')
    assert reader.read() == ([{"step": 1}, {"step": 2, "loss": None}], False)
    log.rewind(1)
    log.append([{"step": 2, "loss": 0.25}, {"step": 3}])
    assert reader.read() == ([{"step": 1}, {"step": 2, "loss": 0.25}, {"step": 3}], True)
    assert reader.read() == ([], False)


def test_a_damaged_line_costs_only_itself(tmp_path):
    (tmp_path / "log").write_bytes(b'{"step": 1}\n\0\0\xff\n{"step": 3}\n')
    assert Log(tmp_path / "log").rows() == [{"step": 1}, {"step": 3}]


def test_nothing_is_overwritten(run, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "thesis").write_bytes(b"precious")
    for taken, cause in [("run", "holds a run"), ("mine", "not empty"), ("mine/thesis", "exists")]:
        with pytest.raises(InputError, match=cause):
            Run.create(tmp_path / taken, load_recipe("vit-tiny"))
    assert run.recipe == RECIPE
    assert [file.read_bytes() for file in (tmp_path / "mine").iterdir()] == [b"precious"]


def test_a_newer_format_is_refused_by_name(run):
    file = run.folder / "recipe.toml"
    file.write_bytes(file.read_bytes().replace(b"format = 1", b"format = 7"))
    with pytest.raises(InputError, match="format version 7"):
        Run.open(run.folder)


def test_a_run_means_its_best_checkpoint(run, tmp_path):
    with pytest.raises(InputError, match="no weights yet"):
        locate(run.folder)
    write_snapshot(run.folder, 0, {"w": torch.ones(3)})
    assert locate(run.folder) == (run.folder, run.folder / "snapshots/0.safetensors")
    for step in (9, 10, 100):
        save(run, step, best=10)
    assert locate(run.folder) == (run.folder, run.folder / "checkpoints/10/model.safetensors")
    assert [saved.step for saved in run.timeline()] == [0, 9, 10, 100]
    alone = (run.folder / "checkpoints/9").rename(tmp_path / "alone")
    assert locate(alone) == (alone, alone / "model.safetensors")
    assert locate(tmp_path) is None


def test_pruning_spares_what_is_in_use(run):
    save(run, 1)
    save(run, 2)
    with in_use(run.checkpoints()[0].weights):
        prune(run.checkpoints())
        assert [saved.step for saved in run.checkpoints()] == [1]
    prune(run.checkpoints())
    assert not list((run.folder / "checkpoints").iterdir())


def test_snapshots_are_thinned_evenly_to_their_budget(run):
    for root in range(9):
        write_snapshot(run.folder, root**2, {"w": torch.ones(1000)})
    size = run.snapshots()[0].path.stat().st_size
    assert thin_snapshots(run.folder, 5 * size + 1) == 5 * size
    assert [saved.step for saved in run.snapshots()] == [0, 4, 16, 36, 64]


def test_requests_are_checked_and_keep_their_order(run):
    for kind, value in [("rate", 0), ("rate", math.nan), ("longer", None), ("faster", 1)]:
        with pytest.raises(InputError):
            run.request(kind, value)
    for kind in ("pause", "continue", "save"):
        run.request(kind)
    assert [request["kind"] for _, request in run.requests()] == ["pause", "continue", "save"]


def test_runs_are_listed_from_anywhere_with_their_labels(run):
    inside = Run.create(new_run_folder("../<h1>x"), RECIPE)
    assert (inside.folder.name, new_run_folder("h1 x").name) == ("h1-x-01", "h1-x-02")
    remember(run)
    run.label(name="<b>é", notes="first try")
    run.update_summary(step=5)
    assert [(s.name, s.notes) for _, s in list_runs()] == [("h1-x-01", ""), ("<b>é", "first try")]


@pytest.mark.skipif(sys.platform != "linux", reason="only here can a test have its own trash")
def test_a_run_goes_to_the_trash_unless_it_is_training(run, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Stop it first"):
        trash(run)
    run.update_summary(state="stopped")
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    script = (
        "import sys, engine.runs as r; r.trash(r.Run(sys.argv[1])); r.list_runs(); "
        "import engine.cli.app as a; [a.build_app(name.split()[0]) for name in a.COMMANDS]; "
        "assert not {'torch', 'pyarrow', 'tokenizers', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, run.folder], check=True)
    assert not run.folder.exists()
    assert load_recipe(tmp_path / "Trash/files/run/recipe.toml") == RECIPE


def test_a_frozen_build_is_its_own_interpreter(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert engine_command("resume", "x") == [sys.executable, "resume", "x"]


def test_differences_name_only_what_differs():
    other = with_values(RECIPE, {"train.seed": 3, "model.decoder.0.layers.0.window": 8})
    assert differences([RECIPE, other]) == {
        "model.decoder.0.layers.0.window": [None, 8],
        "train.seed": [0, 3],
    }


@pytest.mark.skipif(sys.platform == "win32", reason="reads the command as a POSIX shell does")
def test_the_copied_command_gives_the_same_recipe(tmp_path):
    changes = {"train.prompt": "it's $HOME\n`x` = 1", "train.learning_rate": 3e-4}
    recipe = with_values(with_data(RECIPE, tmp_path / "my $text.txt"), changes)
    words = shlex.split(as_command(Run.create(tmp_path / "a", recipe)))
    assert words[:4] == ["transformer-studio", "train", "gpt-tiny", "--data"]
    assert with_assignments(with_data(RECIPE, words[4]), words[6:-2:2]) == recipe

    unlike = Run.create(tmp_path / "b", load_recipe("vit-tiny").replace(name="gpt-tiny"))
    assert load_recipe(shlex.split(as_command(unlike))[2]) == unlike.recipe


def test_a_setting_is_given_to_every_layer_that_has_it():
    model = with_values(load_recipe("translator-tiny"), {"model.layers.heads": 8}).model
    layers = [layer for group in model.encoder + model.decoder for layer in group.layers]
    assert [getattr(layer, "heads", None) for layer in layers] == [8, None, 8, 8, None]
    with pytest.raises(InputError, match=r"model\.layers\.top_k is not a setting"):
        with_values(RECIPE, {"model.layers.top_k": 1})


def test_a_sweep_queues_every_combination_or_none():
    with pytest.raises(InputError, match="heads=7"):
        sweep(RECIPE, {"model.decoder.0.layers.0.heads": [2, 7]})
    assert list_runs() == []
    runs = sweep(RECIPE, {"train.learning_rate": [0.1, 0.2]}, seeds=2)
    settings = [(run.recipe.train.learning_rate, run.recipe.train.seed) for run in queued()]
    assert settings == [(0.1, 0), (0.1, 1), (0.2, 0), (0.2, 1)]
    dequeue(runs[1])
    assert [run.summary().state for run in runs] == ["queued", "stopped", "queued", "queued"]


@pytest.mark.parametrize(
    ("losses", "val_losses", "kinds"),
    [
        ([3, 2.5, 2.2, 2.0, 1.9, 1.85], [3, 2.6, 2.3, 2.1, 2.15, 2.05], []),
        ([3, 2.0, 1.5, 1.0, 0.7, 0.5], [3, 2.2, 2.0, 2.1, 2.3, 2.6], ["overfitting"]),
        ([2, 1.3, 1.1, 1.0, 0.9, 0.9], [0.8, 0.69, 0.6, 0.7, 0.66, 0.64], []),  # one lucky score
        ([3, 2.5, 2.2, 2.4, 3.5, 9.0], [3, 2.5, 2.2, 2.4, 3.5, 9.0], ["divergence"]),
        ([3, 2.9, 2.9, 2.9, 2.9, 2.9], [3, 2.9, 2.9, 2.9, 2.9, 2.9], ["stall"]),
        ([3, 0.01, 0.01, 0.01, 0.01, 0.01], [3, 0.01, 0.01, 0.01, 0.01, 0.01], []),
    ],
)
def test_notices(losses, val_losses, kinds):
    curve = list(map(Point, range(100, 700, 100), losses, val_losses))
    assert list(notices(curve, steps=1200)) == kinds


def test_the_summary_is_strict_json(run):
    run.update_summary(loss=math.inf)
    assert json.loads((run.folder / "summary.json").read_bytes())["loss"] is None
