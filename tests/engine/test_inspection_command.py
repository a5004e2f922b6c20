"""The `attention` command, on untrained runs of each kind."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import engine
from engine.cli.app import main
from engine.folders import ASSETS
from engine.inspection import figures
from engine.inspection.examples import example
from engine.inspection.reading import read
from engine.recipe import with_values
from engine.runs import Run
from engine.training.loop import train
from tests.models import tiny_recipe

CAT = str(ASSETS / "data" / "photos" / "chelsea.png")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    text = folder / "text.txt"
    text.write_text("".join(f"<b>{n} costs $x^{n}$ & more\n" for n in range(400)), encoding="utf-8")
    recipes = {
        "decoder": tiny_recipe("decoder", {"data.path": str(text)}),
        "translator": tiny_recipe(
            "encoder-decoder", {"data.path": "task:reverse", "model.context": 16}
        ),
        "vit": tiny_recipe("vit"),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRANSFORMER_STUDIO_HOME", str(folder / "home"))
        for name, recipe in recipes.items():
            train(Run.create(folder / name, with_values(recipe, {"train.steps": 2})))
        yield folder


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["attention", *map(str, arguments), "--json"])
    return ended.value.code, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "input"), [("decoder", "3 costs"), ("translator", "abc="), ("vit", CAT)]
)
def test_arrays_are_those_of_the_python_interface_and_figures_open(
    runs, tmp_path, capsys, name, input
):
    status, report = command(capsys, runs / name, input, "--out", tmp_path / "maps.npz")
    saved, expected = np.load(tmp_path / "maps.npz"), engine.load(runs / name).attention(input)
    assert status == 0 and saved["tokens"].tolist() == report["tokens"]
    assert len(saved["layers"]) == len(expected) and len(saved["tokens"]) == expected[0].shape[1]
    for index, table in enumerate(expected):
        np.testing.assert_allclose(saved[f"attention_{index}"], table, atol=1e-6)
    assert command(capsys, runs / name, input, "--out", tmp_path / "new" / "maps.png")[0] == 0
    assert len(Image.open(tmp_path / "new" / "maps.png").getcolors(2**20)) > 100


def test_tokens_stay_text_in_an_svg(runs, tmp_path, capsys):
    command(
        capsys, runs / "decoder", "<b>$x$ &", "--out", tmp_path / "a.svg", "--layer", 1, "--head", 0
    )
    texts = "".join(
        node.text for node in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")
    )
    assert texts.count("<b>$x$·&") == 2 and "Head 1.0" in texts


def test_a_png_shows_its_tokens_and_says_when_no_font_has_one(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "WIDE_FONTS", ())
    reading, pictures = read(engine.load(runs / "decoder"), "cos"), set()
    for tokens, lacking in ((["c", "", "s"], 0), (["c", "$x$", "s"], 0), (["c", "猫", "s"], 1)):
        relabelled = replace(reading, tokens={"decoder": tokens})
        assert len(figures.save_figure(relabelled, tmp_path / "a.png", 0, 0)) == lacking
        pictures.add((tmp_path / "a.png").read_bytes())
    assert len(pictures) == 3


@pytest.mark.parametrize(
    ("input", "file", "more", "cause"),
    [
        ("", "a.png", [], "empty"),
        ("cost", "a.pdf", [], ".png, .svg or .npz"),
        ("cost", "a.png", ["--layer", "2"], "0 to 1"),
        ("cost", "a.png", ["--head", "-1"], "0 to 1"),
        ("cost", "a.npz", ["--head", "0"], "every head"),
    ],
)
def test_bad_input_is_named_and_nothing_is_overwritten(
    runs, tmp_path, capsys, input, file, more, cause
):
    (tmp_path / file).write_bytes(b"before")
    status, report = command(capsys, runs / "decoder", input, "--out", tmp_path / file, *more)
    assert status == 1 and cause in report["error"]
    assert (tmp_path / file).read_bytes() == b"before"


def test_what_was_dropped_is_said(runs, tmp_path, capsys):
    _, report = command(capsys, runs / "decoder", "more " * 99 + "猫", "--out", tmp_path / "a.npz")
    assert "猫" in report["notes"][0] and "dropped" in report["notes"][1]


def test_examples_come_from_held_out_data_while_it_is_there(runs):
    run = Run(runs / "decoder")
    first, second = (example(run.recipe, run.folder, index) for index in (0, 1))
    held_out = (runs / "text.txt").read_text(encoding="utf-8")[-1200:]
    assert first != second and first in held_out and second in held_out
    moved = with_values(run.recipe, {"data.path": str(runs / "gone.txt")})
    assert example(moved, run.folder) == example(moved, None)
