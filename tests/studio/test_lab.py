"""Experiments in the window, through the real queue and its processes."""

import pytest
from filelock import FileLock
from PySide6.QtCore import Qt

from engine.experiments import conductor
from engine.experiments.format import bundled
from engine.experiments.study import Study
from engine.folders import state_folder
from engine.runs import queue
from tests.experiments import write_experiment

LEFT = Qt.MouseButton.LeftButton
MINUTES = 180_000


def test_a_card_on_home_shows_its_experiment_and_starts_nothing(qtbot, window):
    qtbot.mouseClick(window.page.sections["Experiments"].cards["scale"], LEFT)
    lab = window.page
    assert lab.title.text() == lab.list.currentItem().text() == bundled()["scale"].title
    assert lab.study is None and not any(go.isEnabled() for go in lab.guide.buttons.values())


def test_a_teachers_file_is_run_stopped_continued_and_looked_at(
    qtbot, window, session, settle, tmp_path
):
    window.drop([write_experiment(tmp_path)])
    lab = window.page
    assert lab.title.text() == "<b>Rates</b>"
    qtbot.mouseClick(lab.go, LEFT)
    try:
        qtbot.waitUntil(lambda: lab.go.text().strip() == "Stop")
        window.stop_page()
        qtbot.waitUntil(lab.go_on.isVisible, timeout=MINUTES)
        assert lab.report.claims[0].outcome.text() == "Not measured"
        qtbot.mouseClick(lab.go_on, LEFT)
        qtbot.waitUntil(lambda: lab.found.complete and not lab.found.active, timeout=MINUTES)
    finally:
        conductor.stop(lab.study)
        qtbot.waitUntil(lambda: not queue.is_working(), timeout=MINUTES)

    runs = [trial.run for trial in lab.study.trials]
    losses = [run.summary().validation["val_loss"] for run in runs]
    assert [claim.outcome.text() for claim in lab.report.claims] == ["Held", "Contradicted"]
    assert [lab.report.table.cells.item(n, 1).text() for n in (0, 1)] == [
        f"{loss:.3f}" for loss in losses
    ]
    assert [line.y[-1] for line in lab.report.charts.cards[0].plot.lines] == pytest.approx(losses)

    curves, writing = lab.guide.buttons.values()
    curves.click()
    assert window.page.chosen == [run.folder for run in runs]
    writing.click()
    settle()
    assert session.current.run == runs[0]
    assert window.page.view.lane.editor.toPlainText() == "the cat"


def test_a_queue_that_has_died_is_noticed_and_started_again(qtbot, window, tmp_path, monkeypatch):
    """The queue's worker is only its lock."""
    monkeypatch.setattr(queue, "PATIENCE", 0.1)
    worker = FileLock(state_folder() / "queue-worker.lock")
    monkeypatch.setattr(queue, "start_queue", lambda: None)
    study = Study.create(write_experiment(tmp_path))
    conductor.conduct(study)
    window.open_path(study.folder)
    qtbot.waitUntil(window.page.go_on.isVisible)
    assert "queue's process has ended" in window.page.notes.text()

    queue.enqueue(trial.run for trial in study.trials)
    window.open_path(study.trials[0].run.folder)
    header = window.page.room.header
    start = header.buttons["start-queue"]
    qtbot.waitUntil(start.isVisible)
    assert "queue is not running" in header.banner.text()
    monkeypatch.setattr(queue, "start_queue", worker.acquire)
    qtbot.mouseClick(start, LEFT)
    qtbot.waitUntil(start.isHidden)
    assert worker.is_locked
    worker.release()


def test_faulty_files_are_explained_in_place(window, settle, tmp_path):
    file = write_experiment(tmp_path, after='[[variant]]\nname = "X"\nset.train.stepz = 1')
    window.drop([file])
    lab = window.page
    lab.run()
    assert "train.stepz is not a setting" in lab.notes.text()
    file.write_text("[[variant]]", encoding="utf-8")
    lab.open("scale")
    window.drop([file])
    assert "title is needed" in lab.notes.text()
    assert lab.source == "scale"


def test_a_folder_of_results_opens_wherever_it_is(window, settle, tmp_path):
    study = Study.create("word-order", tmp_path / "elsewhere")
    window.open_path(study.folder)
    settle()
    assert window.page.study.folder == study.folder
    assert window.page.go_on.isVisible()
