import shlex
import shutil

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLineEdit

from engine.recipe import load_recipe, with_data, with_values
from engine.recipe.layers import Experts
from engine.runs import Run, new_run_folder, queue
from studio.pages.pretrained.tuning import FineTuneDialog
from studio.pages.train.runs import NAMES
from tests.models import tiny_recipe

LONG = 180_000  # milliseconds
SLOW_TRANSLATOR = pytest.param("translator-tiny", marks=pytest.mark.slow)  # by its beam search
CLICK = Qt.MouseButton.LeftButton


@pytest.fixture
def page(window, session):
    session.training.in_thread = True
    return window.show_page("train")


@pytest.fixture
def until(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=LONG)


@pytest.fixture
def watch(page, until):
    def watched(folder):
        page.training.watch(folder)
        until(lambda: [h.folder for h in page.room.histories if h.recipe] == [folder])
        return page.room

    return watched


def written_run(name, loss, values=None, **summary):
    """A run folder with a made-up log."""
    run = Run.create(new_run_folder(name), with_values(load_recipe("gpt-tiny"), values or {}))
    run.metrics().append({"step": s, "seconds": s, "loss": loss} for s in range(1, 51))
    run.update_summary(
        **{"state": "finished", "step": 50, "validation": {"val_loss": loss}} | summary
    )
    return run


def answer(page, command, text):
    page.steering.named[command].trigger()
    dialog = page.steering.dialog
    dialog.findChild(QLineEdit).setText(text)
    dialog.confirm.click()
    return dialog


def test_a_run_is_set_up_started_steered_stopped_and_resumed(page, session, qtbot, until):
    session.draft.edit(tiny_recipe(values={"train.eval_every": 10}))
    steps = page.setup.forms[0].settings["steps"].editor
    steps.selectAll()
    qtbot.keyClicks(steps, "900000")
    qtbot.mouseClick(page.setup.start_button, CLICK)
    run, header, loss = Run(page.chosen[0]), page.room.header, page.room.charts.plots["loss"]
    assert run.recipe.train.steps == 900_000
    until(lambda: loss.lines and len(loss.lines[1].x) and page.room.examples.text.toPlainText())

    qtbot.mouseClick(header.buttons["pause"], CLICK)
    until(header.buttons["continue"].isVisible)
    assert "3e-4" in answer(page, "rate", "fast").banner.text()
    page.steering.dialog.reject()
    answer(page, "rate", "3e-4")
    page.steering.named["save"].trigger()
    until(lambda: run.checkpoints() and run.checkpoints()[-1].state().get("kept"))
    assert run.checkpoints()[-1].state()["kept"] == [run.summary().step]
    qtbot.mouseClick(header.buttons["continue"], CLICK)
    until(lambda: header.badge.text() == "Training")
    page.stop()
    until(header.buttons["resume"].isVisible)
    stopped = run.summary().step
    assert run.summary().peak_rate == 3e-4

    answer(page, "longer", str(stopped + 5))
    until(lambda: header.badge.text() == "Finished" and len(loss.lines[0].x) == stopped + 5)
    logged = [row["loss"] for row in run.metrics().rows() if "loss" in row]
    assert loss.lines[0].raw.tolist() == logged
    until(
        lambda: {"best", "paused", "saved", "rate 3e-4", "stopped"} <= {m.text for m in loss.marks}
    )


def test_moved_data_is_named_and_can_be_found_again(page, session, until, tmp_path):
    (old := tmp_path / "old.txt").write_text("".join(map(str, range(3000))), encoding="utf-8")
    run, header = Run(session.train(with_data(tiny_recipe(), old))), page.room.header
    until(lambda: header.badge.text() == "Finished")
    new = old.rename(tmp_path / "new.txt")
    answer(page, "longer", "14")
    until(lambda: "old.txt" in header.banner.text() and not session.training.workers)
    answer(page, "moved", str(new))
    until(lambda: header.badge.text() == "Finished")
    assert run.summary().step == 14


def test_a_fork_trains_on_with_changed_settings(page, watch, until, trained_run, tmp_path):
    watch(shutil.copytree(trained_run(), tmp_path / "first"))
    page.steering.named["fork"].trigger()
    dialog = page.steering.dialog
    dialog.confirm.click()
    until(lambda: "train.steps" in dialog.jobs.banner.text())
    dialog.form.edited.emit({"steps": 15, "weight_decay": 0.5})
    dialog.confirm.click()
    until(lambda: page.chosen[0].name != "first" and page.room.header.badge.text() == "Finished")
    fork = Run(page.chosen[0])
    assert (fork.summary().step, fork.recipe.train.weight_decay) == (15, 0.5)
    assert fork.metrics().rows()[:11] == Run(tmp_path / "first").metrics().rows()[:11]


@pytest.mark.parametrize("name", ["bert-tiny", SLOW_TRANSLATOR, "classifier-tiny", "vit-tiny"])
def test_every_objective_shows_its_examples(page, watch, trained_run, name):
    room, latest = watch(trained_run(name)), Run(trained_run(name)).examples().rows()[-1]
    first = (latest.get("details", {}).get("mistakes") or latest["examples"])[0]
    if name == "vit-tiny":
        assert first["expected"] in room.examples.tiles[0].expected.text()
        assert room.examples.tiles[0].picture.icon().availableSizes()[0].width() > 28
    else:
        assert first["input"] in room.examples.text.toPlainText()
    assert room.header.buttons["fine-tune"].isVisible() == (name == "bert-tiny")
    assert ("val_bleu" in room.charts.plots) == (name == "translator-tiny")
    if name in ("classifier-tiny", "vit-tiny"):
        room.tabs.setCurrentWidget(room.confusion)
        accuracy = np.trace(room.confusion.counts) / room.confusion.counts.sum()
        assert room.header.stats["Score"].value.text() == f"{accuracy:.1%}"


def test_fine_tuning_starts_from_the_chosen_run(page, watch, session, trained_run):
    watch(trained_run("bert-tiny")).header.buttons["fine-tune"].click()
    dialog = QApplication.activeModalWidget()
    assert isinstance(dialog, FineTuneDialog) and session.current.run == Run(
        trained_run("bert-tiny")
    )
    dialog.reject()


def test_expert_load_and_the_layer_map(page, session, until):
    layers = {"model.decoder.0.layers.1": Experts(hidden=16, experts=4).model_dump()}
    run = Run(session.train(tiny_recipe(values=layers)))
    room = page.room
    room.tabs.setCurrentWidget(room.layers)
    until(lambda: not session.training.workers and 12 in room.layers.map.steps)
    assert room.layers.map.values[:, -1].tolist() == run.layer_statistics().rows()[-1]["gradient"]
    assert len(room.layers.experts.lines) == 4
    assert sum(line.y[-1] for line in room.layers.experts.lines) == pytest.approx(100, abs=0.1)
    room.layers.map.grab()


def test_samples_stay_where_they_were_scrubbed_to(page, watch, until):
    run = written_run("a", 1)

    def sample(step):
        run.examples().append([{"step": step, "examples": [{"input": "<s>", "output": str(step)}]}])

    sample(10), sample(20)
    examples = watch(run.folder).examples
    assert examples.text.toPlainText().startswith("<s>20")
    page.room.charts.plots["loss"].clicked.emit(12)
    sample(30)
    until(lambda: examples.slider.maximum() == 2)
    assert examples.text.toPlainText() == "<s>10"


def test_runs_sort_overlay_and_group_by_seed(page, qtbot, until):
    seeds = [written_run("seed", 2 + seed, {"train.seed": seed}) for seed in range(3)]
    written_run("wide", 10, {"model.width": 256})
    page.training.reattach()
    until(lambda: page.model.rowCount() == 4)
    page.room.tabs.setCurrentWidget(page.table)
    page.table.sortByColumn(NAMES.index("Val. loss"), Qt.SortOrder.AscendingOrder)
    assert page.model.folders[:3] == [run.folder for run in seeds]
    until(lambda: page.model.index(3, NAMES.index("Differs in")).data() == "width=256, seed=0")

    page.room.tabs.setCurrentIndex(0)
    for row, key in ((0, Qt.KeyboardModifier.NoModifier), (3, Qt.KeyboardModifier.ShiftModifier)):
        place = page.runs.visualRect(page.model.index(row, 0)).center()
        qtbot.mouseClick(page.runs.viewport(), CLICK, key, place)
    until(lambda: sum(len(history.metrics) for history in page.room.histories) == 200)
    loss = page.room.charts.plots["loss"]
    grouped, wide = (line for line in loss.lines if line.in_legend)
    assert (grouped.y[-1], grouped.band[0][-1], grouped.band[1][-1], wide.y[-1]) == (3, 2, 4, 10)
    page.room.charts.group.setChecked(False)
    assert sorted(line.y[-1] for line in loss.lines if line.in_legend) == [2, 3, 4, 10]


def test_notices_a_crash_and_the_offer_of_a_fork(page, watch, until):
    run = written_run("overfit", 1)
    run.events().append([{"step": 9, "time": 0, "kind": "overfitting", "message": "Try dropout."}])
    assert watch(run.folder).header.banner.text() == "Try dropout."
    run.update_summary(best_step=10)
    until(lambda: not page.room.header.banner.text())
    header = watch(written_run("crashed", 1, state="running", starter="").folder).header
    assert header.badge.text() == "Crashed" and header.buttons["resume"].isVisible()
    watch(written_run("nan", 1, state="failed", message="Diverged.", fork_step=0).folder)
    header.fork_button.click()
    assert header.fork_button.isVisible() and page.steering.dialog.start.currentData() == 0
    page.steering.dialog.reject()


def test_rename_copy_as_command_and_trash(page, watch, until, monkeypatch, tmp_path):
    monkeypatch.setattr("send2trash.send2trash", lambda folder: folder.rename(tmp_path / "bin"))
    run = written_run("a", 1, {"train.learning_rate": 3e-4})
    header = watch(run.folder).header
    answer(page, "label", "<h1>x")
    until(lambda: header.name.text() == "<h1>x")
    page.steering.named["copy"].trigger()
    assert "train.learning_rate=0.0003" in shlex.split(QApplication.clipboard().text())
    page.steering.named["trash"].trigger()
    assert (tmp_path / "bin" / "metrics.jsonl").exists() and page.setup.isVisible()


def test_a_sweep_is_queued_and_can_be_taken_out(page, qtbot, until, monkeypatch):
    monkeypatch.setattr(queue, "start_queue", lambda: None)
    page.setup.values.setPlainText("train.speed=1,2")
    qtbot.mouseClick(page.setup.queue_button, CLICK)
    until(lambda: "train.speed" in page.setup.jobs.banner.text())
    page.setup.values.setPlainText("train.learning_rate=1e-3,3e-3\n")
    page.setup.seeds.setValue(2)
    qtbot.mouseClick(page.setup.queue_button, CLICK)
    until(lambda: len(page.chosen) == 4)
    planned = [(run.recipe.train.learning_rate, run.recipe.train.seed) for run in queue.queued()]
    assert planned == [(1e-3, 0), (1e-3, 1), (3e-3, 0), (3e-3, 1)]
    qtbot.mouseClick(page.room.header.buttons["dequeue"], CLICK)
    assert not queue.queued()


def test_a_stopped_run_is_queued_and_a_waiting_queue_started(page, watch, until, monkeypatch):
    starts = []
    monkeypatch.setattr(queue, "start_queue", lambda: starts.append(queue.queued()))
    run = written_run("a", 1, state="stopped")
    header = watch(run.folder).header
    page.steering.named["enqueue"].trigger()
    until(lambda: header.badge.text() == "Queued")
    page.run()
    assert starts == [[run], [run]]
