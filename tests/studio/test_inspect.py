"""The Inspect page, clicked through on real runs and compared with the engine's own numbers."""

import hashlib
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

import engine
from engine.folders import ASSETS
from engine.inspection.parts import Part
from engine.inspection.reading import Reading
from engine.runs import Run
from engine.training.loop import train
from studio.pages.inspect import subject
from studio.pages.inspect.page import InspectPage
from studio.widgets import shading
from studio.widgets.heatmap import Heatmap
from tests.models import tiny_recipe

TEXT = "To be, or not"
CLICK = Qt.MouseButton.LeftButton


@pytest.fixture
def page(qtbot, session):
    page = InspectPage(session)
    qtbot.addWidget(page)
    page.resize(1212, 640)
    page.show()
    return page


@pytest.fixture
def look(qtbot, session, page):
    """Show a view, wait for it, paint it and return it."""

    def look(title=None):
        if title:
            page.show_view(title)
        qtbot.waitUntil(lambda: not (session.busy or page.inputs.busy), timeout=60_000)
        page.grab()
        assert not page.pane.fault.text()
        return page.pane.showing

    return look


@pytest.fixture
def run(session, page, look, trained_run):
    session.open_model(trained_run(), live=True)
    page.inputs.set(TEXT)
    look()
    return Run(trained_run())


def click(qtbot, widget, box):
    qtbot.mouseClick(widget, CLICK, pos=box.center().toPoint())


@pytest.mark.parametrize("family", ["gpt-tiny", "encoder", "encoder-decoder", "vit"])
def test_every_view_draws_and_exports_an_example(
    session, page, look, trained_run, tmp_path, family
):
    session.open_model(trained_run(family))
    for kind in page.kinds:
        view = look(kind.title)
        assert isinstance(view, kind), page.pane.message.text.text()
        page.export.save(tmp_path / "view.npz")
        assert all(array.size for array in np.load(tmp_path / "view.npz").values())
    site, head, table = look("Heatmap").answer
    maps = engine.load(trained_run(family)).attention(page.focus.question.input)
    np.testing.assert_allclose(table, maps[view.scene.sites.index(site)][head], atol=1e-5)
    page.export.save(tmp_path / "view.svg")
    labels = [node.text for node in ElementTree.parse(tmp_path / "view.svg").findall(".//{*}text")]
    assert view.scene.labels[site.stack][0] in labels


def test_typing_and_clicking_show_that_heads_real_attention(qtbot, page, look, run):
    qtbot.keyClicks(page.inputs.text, "O! ")
    grid = look("All heads").grid
    text = page.inputs.text.toPlainText()
    click(qtbot, grid, grid.boxes()[Part("decoder.layers.2", 1)])
    heatmap = look("Heatmap").heatmap
    expected = engine.load(run.folder).attention(text)[1][1]
    np.testing.assert_allclose(heatmap.values, expected, atol=1e-6)
    assert page.sidebar.title.text() == "Head 1.1" and len(text) == len(TEXT) + 3

    click(qtbot, heatmap, heatmap.cell(4, 2))
    np.testing.assert_allclose(look("Step by step").answer[3].weights, expected[4], atol=1e-6)
    page.focus.point("decoder", 7)
    strip = page.sidebar.text.strips["decoder"]
    assert strip.selected == 7 and np.argmax(strip.shades) == expected[7].argmax()
    assert look("Heatmap").heatmap.lit == (7, 7)
    page.skip_first.setChecked(True)
    np.testing.assert_allclose(heatmap.values, expected[:, 1:], atol=1e-6)


def test_the_timeline_moves_every_view_and_compares_two_steps(qtbot, session, page, look, run):
    first, scrubber = run.timeline()[0], page.timeline.scrubber
    look("Heatmap")
    page.compare.pin()
    qtbot.mouseClick(scrubber, CLICK, pos=QPoint(1, 20))
    assert session.current.saved == first and page.timeline.step.text() == "Step 0"
    look()
    for pane, source in ((page.pane, first.path), (page.other, run.folder)):
        expected = engine.load(source).attention(TEXT)[0][0]
        np.testing.assert_allclose(pane.showing.answer[2], expected, atol=1e-6)
    assert not np.allclose(page.pane.showing.answer[2], page.other.showing.answer[2])

    page.compare.choose("")
    visited = []
    session.current.updated.connect(lambda: visited.append(session.current.saved.step))
    page.timeline.play.click()
    qtbot.waitUntil(lambda: not page.timeline.play.isChecked(), timeout=60_000)
    assert visited == [saved.step for saved in run.timeline()[1:]]
    assert list(look("Scores").history.scores) == [saved.step for saved in run.timeline()]


def test_live_follows_a_run_as_it_saves(session, page, look, trained_run, tmp_path):
    run = Run(shutil.copytree(trained_run(), tmp_path / "run"))
    session.open_model(run.folder, live=True)
    page.inputs.set(TEXT)
    before = look("Heatmap").answer[2]
    run.request("longer", 24)
    train(run)
    session.training.saved.emit(run.folder)
    assert not np.allclose(look().answer[2], before)
    assert page.timeline.step.text() == "Step 24"


def test_switching_off_changes_the_loss_and_no_file(qtbot, session, page, look, run):
    def digest():
        return hashlib.sha256(run.best().weights.read_bytes()).digest()

    saved, whole = digest(), page.sidebar.predictions.answer.loss
    grid = look("All heads").grid
    click(qtbot, grid, grid.boxes()[Part("decoder.layers.2")])
    page.sidebar.switch.click()
    look()
    assert session.current.switched_off == {Part("decoder.layers.0", 0), Part("decoder.layers.2")}
    assert page.sidebar.off.text() == "Off: Head 0.0, Attention 1"
    outcome = page.sidebar.predictions.answer
    assert outcome.loss != whole and outcome.intact_loss == whole
    page.sidebar.restore.click()
    look()
    assert page.sidebar.predictions.answer.loss == whole and digest() == saved


def test_switching_off_holds_one_set_of_recordings(page, look, run):
    def recorded():
        values = [value for memory in subject._memory.values() for _, value in memory.values()]
        readings = [one for one in values if isinstance(one, Reading) and one.recordings]
        return [one.off for one in readings if "".join(one.tokens.get("decoder", "")) == "Hold on"]

    page.inputs.set("Hold on")
    look()
    page.toggle(head := Part("decoder.layers.0", 0))
    look()
    assert recorded() == [{head}]
    page.compare.pin()
    look()
    assert len(recorded()) == 2 and not page.other.showing.scene.off


def test_the_input_is_as_tall_as_its_text_needs(qtbot, page, look, run):
    field, line = page.inputs.text, page.inputs.text.height()
    page.inputs.set("word " * 200)
    qtbot.waitUntil(lambda: field.height() > 1.5 * line)
    page.hide()
    page.inputs.set("word " * 9)
    page.show()
    qtbot.waitUntil(lambda: field.height() == line)


def test_empty_long_and_unknown_input_is_explained(page, look, run):
    page.inputs.set("")
    assert look() is None and page.pane.message.title.text() == "Type something"
    page.inputs.set("word " * 200 + "猫")
    assert len(look().scene.tokens["decoder"]) == run.recipe.model.context
    assert "dropped" in page.notes.text() and "猫" in page.notes.text()
    page.inputs.set("a")
    page.skip_first.setChecked(True)
    assert all(look(kind.title) for kind in page.kinds) and page.notes.isHidden()


def test_a_model_without_attention_still_has_a_lens(session, page, look, tmp_path):
    recipe = tiny_recipe(values={"model.decoder": [{"layers": [{"kind": "lstm", "hidden": 8}]}]})
    train(Run.create(tmp_path / "lstm", recipe))
    session.open_model(tmp_path / "lstm")
    assert look("All heads") is None and "no attention" in page.pane.message.text.text()
    assert look("Logit lens").answer.layers == ["Embedding", "LSTM 0"]


def test_a_dropped_picture_and_a_clicked_patch(qtbot, session, page, look, trained_run, tmp_path):
    session.open_model(trained_run("vit"))
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    assert page.drop([tmp_path / "broken.png"])
    assert look() is None and "broken.png" in page.pane.message.text.text()
    photo = ASSETS / "data" / "photos" / "coffee.png"
    page.drop([photo])
    overlay = look("Picture").head
    maps = engine.load(trained_run("vit")).attention(photo)[0][0]
    qtbot.mouseClick(overlay, CLICK, pos=overlay.area().toRect().bottomRight() - QPoint(3, 3))
    patches = overlay.weights().ravel()
    np.testing.assert_allclose(patches, maps[-1, -len(patches) :], atol=1e-6)
    page.save_attention(tmp_path / "all.npz")
    look()
    np.testing.assert_allclose(np.load(tmp_path / "all.npz")["attention_0"][0], maps, atol=1e-6)


def test_a_causal_heatmap_is_lower_triangular_and_zooms_about_the_pointer(qtbot):
    heatmap = Heatmap("weights")
    qtbot.addWidget(heatmap)
    heatmap.resize(500, 400)
    labels = [str(n) for n in range(1000)]
    heatmap.set_table(np.tril(np.ones((1000, 1000), np.float32)), labels, labels)
    picture = heatmap.grab().toImage()
    below, above = (
        picture.pixelColor(heatmap.cell(*at).center().toPoint()) for at in ((800, 200), (200, 800))
    )
    assert (below, above) == (shading.shade(1), shading.shade(0))
    heatmap.zoom(0.02, heatmap.cell(700, 300).center())
    rows, columns = heatmap.shown()
    assert len(rows) == 20 and 700 in rows and 300 in columns
    assert np.array_equal(shading.pooled(np.eye(1000), 300, 300), np.eye(300))


@pytest.mark.parametrize("dark", [False, True])
def test_the_colour_ramp_is_even_in_cie_lightness(dark):
    linear = ((shading.ramp(dark)[::15] / 255 + 0.055) / 1.055) ** 2.4
    steps = np.diff(116 * np.cbrt(linear @ [0.2126, 0.7152, 0.0722])) * (1 if dark else -1)
    assert steps.min() > 0.5 * steps.mean() > 0
