"""Five pieces of real work, cut down to seconds, done with the mouse and the keys."""

import csv
import random
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QFileDialog

import engine
from engine.data.samples import locate
from engine.experiments.study import Study
from engine.inspection.parts import Part
from engine.recipe import with_data, with_values
from engine.recipe.places import Place
from engine.runs import Run, queue
from engine.training.loop import train
from studio.session import Session
from studio.window.main import Window
from tests.models import tiny_recipe
from tests.runs import small_recipe

LEFT, Key = Qt.MouseButton.LeftButton, Qt.Key


class Person:
    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.session = qtbot, window, window.session
        self.session.devices, self.session.training.in_thread = {"cpu": "CPU"}, True

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=180_000)

    def settle(self):
        self.until(lambda: not self.session.busy)

    def click(self, widget, point=None):
        assert widget.isVisible() and widget.isEnabled()
        self.qtbot.mouseClick(widget, LEFT, pos=point or widget.rect().center())

    def right_click(self, widget, point):
        event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, widget.mapToGlobal(point))
        QApplication.sendEvent(widget, event)

    def type(self, field, text):
        field.window().activateWindow()
        field.setFocus()
        self.until(field.hasFocus)
        field.selectAll()
        self.qtbot.keyClicks(field, text)
        self.qtbot.keyClick(field, Key.Key_Tab)

    def choose(self, menu, words):
        menu.popup(QPoint())
        action = next(action for action in menu.actions() if words in action.text())
        self.click(menu, menu.actionGeometry(action).center())

    def visit(self, name):
        self.click(self.window.rail.buttons[name])
        return self.window.page

    def finished(self):
        """The Train page's view of its one run, once all of that has been read."""
        room = self.window.pages["train"].room

        def whole():
            run = len(room.histories) == 1 and room.histories[0]
            ended = run and run.summary.state == "finished" and not self.session.training.workers
            return ended and room.examples.shown.get("step") == run.summary.step

        self.until(whole)
        return room

    def inspector(self):
        page = self.window.page
        assert page is self.window.pages["inspect"]
        self.until(lambda: not (self.session.busy or page.inputs.busy))
        return page


@pytest.fixture
def person(qtbot, window):
    return Person(qtbot, window)


def test_books_train_on_without_the_window_and_load_in_transformers(person, qtbot, tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    plays, session = locate("sample:shakespeare").read_text("utf-8"), person.session
    (books := tmp_path / "books").mkdir()
    for number in range(3):
        (books / f"{number}.txt").write_text(plays[number * 9000 :][:9000], encoding="utf-8")
    session.draft.edit(tiny_recipe(values={"train.steps": 10**6, "train.eval_every": 10}))
    session.training.in_thread = False
    data = person.visit("data")
    person.window.drop([books])
    person.settle()
    qtbot.keyClick(data.settings.rows["tokenizer.kind"].editor, Key.Key_Down)
    person.settle()
    person.type(data.settings.rows["tokenizer.vocabulary"].editor, "400")
    person.click(person.window.train_button)
    run = Run(session.training.watched)
    person.until(run.checkpoints)
    QTimer.singleShot(0, lambda: person.click(QApplication.activeModalWidget().keep))
    assert person.window.close()
    session.shutdown()

    later = Person(qtbot, Window(Session()))
    try:
        later.window.show()
        later.window.start()
        later.until(lambda: later.window.page and later.window.page.room.histories)
        assert run.summary().state == "running"
        later.click(later.window.page.room.header.buttons["stop"])
        later.until(lambda: run.summary().state == "stopped")
        later.choose(later.window.picker.menu(), "\tBest")
        later.session.command("export-model")
        dialog = QApplication.activeModalWidget()
        later.type(dialog.path, str(tmp_path / "exported"))
        later.click(dialog.confirm)
        later.until(dialog.reveal.isVisible)
        dialog.reject()
    finally:
        run.request("stop")
        later.session.shutdown()
        later.window.hide()
        later.window.deleteLater()

    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "exported")
    ids = tokenizer("What, is the king dead?", return_tensors="pt").input_ids
    theirs = AutoModelForCausalLM.from_pretrained(tmp_path / "exported")(ids).logits[0]
    ours = engine.load(run.best().path, precision="fp32").logits("What, is the king dead?")
    assert len(tokenizer) == 400
    torch.testing.assert_close(theirs, ours, atol=1e-4, rtol=0)


def test_norm_placements_are_swept_compared_and_forked(person, monkeypatch, tmp_path):
    monkeypatch.setattr(queue, "start_queue", lambda: [train(run) for run in queue.queued()])
    person.session.draft.edit(small_recipe(tmp_path, {"train.checkpoint_every": 100}))
    page = person.visit("train")
    person.choose(page.setup.usual.menu(), "Norm")
    person.type(page.setup.seeds, "3")
    person.click(page.setup.queue_button)
    person.until(lambda: [len(history.metrics) for history in page.room.histories] == [20] * 6)
    runs, plot = [Run(folder) for folder in page.chosen], page.room.charts.plots["loss"]
    bands = {line.name: line.band for line in plot.lines}
    for placement, seeds in (("before", runs[:3]), ("after", runs[3:])):
        assert {layer.placement for layer in seeds[0].recipe.model.decoder[0].layers} == {placement}
        losses = [run.summary().validation["val_loss"] for run in seeds]
        low, high = bands[f"placement={placement} (3 seeds), validation"]
        assert (low[-1], high[-1]) == (min(losses), max(losses))

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "bands"), ""))
    person.choose(plot.export.menu(), "SVG")
    words = "".join(ElementTree.parse(tmp_path / "bands.svg").getroot().itertext())
    assert "placement=after (3 seeds)" in words

    row = page.model.index(page.model.folders.index(runs[3].folder), 0)
    person.click(page.runs.viewport(), page.runs.visualRect(row).center())
    person.finished()
    spike = plot.view.mapViewToScene(QPoint(12, 1).toPointF()).x()
    person.right_click(plot.canvas.viewport(), QPoint(round(spike), 80))
    person.choose(page.steering.step_menu, "Fork from before step 12")
    dialog, start = page.steering.dialog, max(s.step for s in runs[3].timeline() if s.step < 12)
    assert dialog.start.currentData() == start > 0
    person.type(dialog.form.settings["learning_rate"].editor, "1e-4")
    person.click(dialog.confirm)
    person.until(lambda: page.chosen != [runs[3].folder])
    person.finished()
    forked, first = (
        [r["loss"] for r in Run(f).metrics().rows()] for f in (*page.chosen, runs[3].folder)
    )
    assert forked[:start] == first[:start] and len(forked) == 20 and forked[-1] != first[-1]


def test_a_lecture_scrubs_to_the_drop_and_switches_the_induction_head_off(person):
    study = Study.create("induction")
    run = study.trials[0].run
    run.write_recipe(with_values(run.recipe, {"train.steps": 200, "train.eval_every": 100}))
    train(run)
    lab = person.visit("lab")
    lab.open(str(study.folder))
    go = next(go for look, go in lab.guide.buttons.items() if look.page == "inspect")
    person.until(go.isEnabled)
    person.click(go)
    page, head = person.inspector(), Part("decoder.layers.1", 0)
    scrubber, losses = page.timeline.scrubber, [row["loss"] for row in run.metrics().rows()]
    drop = np.argmax(np.array(losses) < losses[0] / 2)

    def induction_at(step):
        person.click(scrubber, QPoint(int(scrubber.place(np.array(step))), 20))
        return person.inspector().sidebar.badges.answer["induction"][head.layer][0]

    assert induction_at(drop // 3) < 0.15 and induction_at(2 * drop) > 0.5
    grid = page.pane.showing.grid
    person.right_click(grid, grid.boxes()[head].center().toPoint())
    outcome = person.inspector().sidebar.predictions.answer
    assert person.session.current.switched_off == {head}
    assert outcome.intact_loss < 0.5 and outcome.loss > 3


def test_a_spreadsheet_is_prompted_and_fine_tuned_on_and_a_mistake_read(
    person, trained_run, tmp_path
):
    chance, session = random.Random(0), person.session
    words = ["card", "lost", "fee", "late", "my", "new", "pin", "cash"]
    rows = [(n, " ".join(chance.choices(words, k=4)), chance.choice("AB")) for n in range(150)]
    with (sheet := tmp_path / "reviews.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("ID", "Review", "Sentiment"), *rows])

    session.open_model(trained_run("gpt-tiny"))
    bench = person.visit("prompt").show_bench()
    person.window.drop([sheet])
    person.settle()
    assert [example[:2] for example in bench.examples.rows] == [row[1:] for row in rows]
    for name, text in (("shots", "0, 1"), ("limit", "4"), ("draws", "1")):
        person.type(bench.form.settings[name].editor, text)
    person.click(bench.go)
    person.settle()
    assert [point.shots for points in bench.points.values() for point in points] == [0, 1]

    session.open_model(trained_run("bert-tiny"))
    session.command("fine-tune")
    dialog = QApplication.activeModalWidget()
    person.type(dialog.data, str(sheet))
    person.type(dialog.steps, "10")
    person.click(dialog.confirm)
    person.until(lambda: session.training.watched)
    examples = person.finished().examples
    mistake = examples.shown["details"]["mistakes"][0]
    assert (mistake["input"], mistake["expected"]) in [row[1:] for row in rows]
    person.click(examples.text.viewport(), QPoint(16, 12))
    page = person.inspector()
    assert page.inputs.text.toPlainText() == mistake["input"]
    assert page.sidebar.predictions.answer.likeliest[0][0] == mistake["output"]


def test_the_2017_translator_is_built_trained_and_its_cross_attention_seen(person, qtbot, tmp_path):
    pairs = [line.split("\t") for line in locate("sample:tatoeba").read_text("utf-8").split("\n")]
    for side, language in enumerate(("en", "es")):
        lines = "\n".join(pair[side] for pair in pairs[:200])
        (tmp_path / f"train.{language}").write_text(lines, encoding="utf-8")
    build, draft = person.visit("build"), person.session.draft
    person.window.activateWindow()
    person.until(build.diagram.hasFocus)
    person.choose(build.library.empty, "Encoder-decoder")
    for side, keys in (("encoder", "af"), ("decoder", "axf")):
        person.click(build.diagram, build.diagram.point_of(Place(side, 0)))
        qtbot.keyClicks(build.diagram, keys)
    qtbot.keyClick(build.diagram, Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    qtbot.keyClick(build.settings.form.settings["placement"].editor, Key.Key_Down)
    assert [layer.placement for layer in draft.recipe.model.decoder[0].layers] == ["after"] * 3

    data = person.visit("data")
    person.window.drop([tmp_path / "train.en"])
    person.settle()
    assert "set Translations" in data.jobs.banner.text()
    data.settings.rows["target_path"].chosen.emit(str(tmp_path / "train.es"))
    person.settle()
    assert data.reading.report.records == 200 and data.advice.isHidden()
    draft.set({"model.width": 32, "model.context": 16, "train.steps": 8, "train.batch_size": 8})
    person.click(person.window.train_button)
    examples = person.finished().examples
    person.click(examples.text.viewport(), QPoint(12, 12))
    site, head, table = person.inspector().pane.showing.table.answer
    expected = engine.load(person.session.current.weights, precision="fp32").attention(
        examples.shown["examples"][0]["input"]
    )
    assert site.kind == "cross-attention"
    assert np.allclose(table, expected[-1][head], atol=2e-3)


def test_a_vits_wrong_prediction_opens_in_the_inspector(person, tmp_path):
    for name in ("Forest", "Highway", "River"):
        shutil.copytree(locate("sample:eurosat") / name, tmp_path / "land" / name)
    recipe = with_data(tiny_recipe("vit-tiny"), tmp_path / "land")
    person.session.draft.edit(with_values(recipe, {"model.stem.channels": 3}))
    person.click(person.window.train_button)
    examples = person.finished().examples
    mistake = examples.shown["details"]["mistakes"][1]
    person.click(examples.tiles[1].picture)
    page = person.inspector()
    label, probability, _ = page.sidebar.predictions.answer.likeliest[0]
    assert page.inputs.file.text() == f"Held out, labelled {mistake['expected']}"
    assert label == mistake["output"] != mistake["expected"]
    assert probability == pytest.approx(mistake["probability"], abs=2e-3)
