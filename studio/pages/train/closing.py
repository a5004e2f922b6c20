"""The question on closing the window while something trains."""

from PySide6.QtWidgets import QWidget

from engine.runs import queue
from studio.widgets.controls import button
from studio.widgets.dialog import Dialog
from studio.workers.training import Training

CANCEL, KEEP, STOP = range(3)


class ClosingDialog(Dialog):
    def __init__(self, training: Training, parent: QWidget | None) -> None:
        workers = list(training.workers.values())
        subject = (
            f"{len(workers)} runs are" if workers[1:] else f"{workers[0].trained.summary().name} is"
        )
        super().__init__(parent, "Still training")
        inside = [worker.place == "thread" for worker in workers]
        text = (
            "Training can go on without the window, and shows here again when you reopen it. "
            "Or stop and save now, and resume later."
        )
        if any(inside):
            text = "A run that trains inside the window stops and saves. You can resume it later."
        if waiting := len(queue.queued()):
            text += f" Stopping also takes the {waiting} waiting out of the queue."
        self.keep = button("Keep training", lambda: self.done(KEEP), kind="primary")
        self.stop = button("Stop and save", lambda: self.done(STOP))
        cancel = button("Cancel", self.reject)
        self.arrange(
            f"{subject} under way. {text}", buttons=(self.stop, self.keep), others=(cancel,)
        )
        self.keep.setVisible(not all(inside))
        (self.stop if all(inside) else self.keep).setDefault(True)


def may_close(training: Training, parent: QWidget | None) -> bool:
    dialog = ClosingDialog(training, parent)
    answer = dialog.exec()
    dialog.deleteLater()
    if answer == STOP:
        for run in queue.queued():
            queue.dequeue(run)
        training.stop()
    return answer != CANCEL
