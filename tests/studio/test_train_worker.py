import psutil
import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from engine.recipe import with_data
from engine.runs import Run, read_tensors
from studio.pages.train.closing import may_close
from studio.workers.training import Training
from tests.models import tiny_recipe

LONG = 180_000  # milliseconds
ENDLESS = {"train.steps": 10**6}


def wait_for_steps(qtbot, training, folder, beyond=0):
    qtbot.waitUntil(lambda: training.runs[folder].step > beyond, timeout=LONG)


def wait_for_the_end(qtbot, training):
    qtbot.waitUntil(lambda: not training.workers, timeout=LONG)


def test_the_thread_and_the_child_process_train_the_same_weights(qtbot, session):
    training, weights, endings = session.training, [], []
    for training.in_thread, place in ((True, "thread"), (False, "process")):
        with qtbot.waitSignals([training.saved, training.ended], timeout=LONG):
            folder = training.start(tiny_recipe())
            worker = training.workers[folder]
            assert worker.place == place
            for name in ("done", "cancelled", "failed"):
                getattr(worker, name).connect(lambda *_, name=name: endings.append(name))
        assert (training.runs[folder].state, training.runs[folder].step) == ("finished", 12)
        weights.append(read_tensors(Run(folder).checkpoints()[-1].weights))
    qtbot.waitUntil(lambda: endings == ["done", "done"])
    for name, tensor in weights[0].items():
        assert tensor.allclose(weights[1][name], atol=1e-4), name


def test_closing_stops_and_saves_a_run_in_the_thread(qtbot, session):
    session.training.in_thread = True
    folder = session.training.start(tiny_recipe(values=ENDLESS))
    wait_for_steps(qtbot, session.training, folder)
    session.training.shutdown()
    summary = Run(folder).summary()
    assert (summary.state, summary.step) == ("stopped", Run(folder).checkpoints()[-1].step)


def test_a_child_outlives_the_window_and_its_crash_shows_in_the_next(qtbot, session):
    first = Training()
    folder = first.start(tiny_recipe(values=ENDLESS))
    try:
        wait_for_steps(qtbot, first, folder)
        QTimer.singleShot(0, lambda: QApplication.activeModalWidget().keep.click())
        assert may_close(first, None)
        first.shutdown()
        second = session.training
        second.reattach()
        qtbot.waitUntil(lambda: folder in second.workers, timeout=LONG)
        wait_for_steps(qtbot, second, folder, beyond=Run(folder).summary().step)
    finally:
        first.shutdown()
        for child in psutil.Process().children():
            if child.status() != psutil.STATUS_ZOMBIE and str(folder) in child.cmdline():
                child.kill()
    wait_for_the_end(qtbot, second)
    assert second.runs[folder].state == "crashed"


@pytest.mark.parametrize("answer", ["stop", "cancel"])
def test_the_question_on_closing(qtbot, session, answer):
    training = session.training
    training.in_thread = True
    folder = training.start(tiny_recipe(values=ENDLESS))
    wait_for_steps(qtbot, training, folder)

    def reply():
        dialog = QApplication.activeModalWidget()
        dialog.stop.click() if answer == "stop" else dialog.reject()

    QTimer.singleShot(0, reply)
    assert may_close(training, None) == (answer == "stop")
    if answer == "stop":
        wait_for_the_end(qtbot, training)
    assert Run(folder).summary().state == ("stopped" if answer == "stop" else "running")


def test_a_run_that_cannot_begin_says_why_and_leaves_nothing(qtbot, session, tmp_path):
    (tmp_path / "empty.txt").touch()
    session.training.in_thread = True
    with qtbot.waitSignal(session.training.refused, timeout=LONG) as refusal:
        folder = session.training.start(with_data(tiny_recipe(), tmp_path / "empty.txt"))
    assert "empty.txt" in refusal.args[0]
    assert not folder.exists() and not session.training.runs
