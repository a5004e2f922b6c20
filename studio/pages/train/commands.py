"""All that can be done to the chosen runs, as actions for menus and buttons."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QObject, QPoint
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QMenu

from engine.errors import InputError
from engine.runs import Row, Run, queue, trash
from engine.runs.compare import as_command
from engine.runs.history import History
from studio.pages.page import Page, visit
from studio.pages.pretrained.tuning import FineTuneDialog
from studio.pages.train import dialogs
from studio.widgets.desktop import copy_text, reveal
from studio.workers.job import Failure

RESUMABLE = ("stopped", "crashed", "failed")
Condition = Callable[[History], object]


def _in(*states: str) -> Condition:
    return lambda history: history.summary.state in states


def _active(history: History) -> bool:
    return history.summary.active


def _readable(history: History) -> bool:
    return history.recipe is not None


def _trained(history: History) -> bool:
    return bool(history.checkpoints) and not history.summary.active


def _pretrained_encoder(history: History) -> bool:
    masked = history.recipe and history.recipe.objective == "masked-tokens"
    return bool(masked) and _trained(history)


class Commands(QObject):
    """An action is enabled if it applies to a chosen run. Some need exactly one to be chosen."""

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self.page, self.session, self.training = page, page.session, page.session.training
        self.histories: Sequence[History] = ()
        self.named: dict[str, QAction] = {}
        self.menu, self.step_menu = QMenu(page), QMenu(page)
        self.dialog: QDialog | None = None
        self._conditions: dict[str, tuple[Condition, bool]] = {}
        add, ask = self._add, self._request
        add("pause", "Pause", "pause", ask("pause"), _in("running"), many=True)
        add("continue", "Continue", "play", ask("continue"), _in("paused"), many=True)
        add("stop", "Stop and save", "stop", self._stop, _active, many=True)
        add("resume", "Resume", "play", self._resume, _in(*RESUMABLE))
        add("moved", "Resume with moved data…", "link", self._moved, _in(*RESUMABLE))
        add("save", "Save now", "floppy-disk", ask("save"), _in("running", "paused"), many=True)
        self.menu.addSeparator()
        steerable = _in("running", "paused", *RESUMABLE)
        add("rate", "Change the learning rate…", "gauge", self._rate, steerable)
        add("longer", "Train for longer…", "fast-forward", self._longer, lambda h: h.summary.step)
        add("fork", "Fork…", "git-fork", self._fork, _readable)
        add("enqueue", "Add to the queue", "queue", self._enqueue, _in(*RESUMABLE), many=True)
        add("dequeue", "Take out of the queue", "x", self._dequeue, _in("queued"), many=True)
        add("start-queue", "Start the queue", "play", self._start_queue, _in("queued"))
        self.menu.addSeparator()
        add("prompt", "Try it in the playground", "chat-text", self._prompt, _trained)
        add("fine-tune", "Fine-tune this run…", "graduation-cap", self._tune, _pretrained_encoder)
        add("draft", "Use its recipe as the draft", "stack", self._draft, _readable)
        add("copy", "Copy as command", "terminal-window", self._copy, _readable)
        self.menu.addSeparator()
        add("label", "Name and notes…", "pencil-simple", self._label, bool, shortcut="F2")
        add("folder", "Show the folder", "folder-open", lambda run: reveal(run.folder), bool)
        add("trash", "Move to the trash", "trash", self._trash, lambda h: not _active(h), many=True)
        self.show_runs(())

    def show_runs(self, histories: Sequence[History]) -> None:
        self.histories = histories
        for name, (condition, many) in self._conditions.items():
            allowed = many or len(histories) == 1
            self.named[name].setEnabled(allowed and any(map(condition, histories)))

    def offer_step(self, step: float, place: QPoint) -> None:
        """Pop up what can be done with one step of the chosen run."""
        if not self.histories:
            return
        run, step = Run(self.histories[0].folder), max(round(step), 0)
        self.step_menu.clear()
        self.step_menu.addAction(f"Fork from before step {step:,}…", partial(self._fork, run, step))
        self.step_menu.addAction("Inspect the nearest weights", partial(self.inspect, step))
        self.step_menu.popup(place)

    def inspect(self, step: float, example: Row | None = None) -> None:
        """Show the chosen run's weights nearest to a step, reading one of its examples."""
        if not self.session.open_step(Run(self.histories[0].folder), step):
            return
        inputs = visit(self.page, "inspect").inputs
        if example and "picture" in example:
            inputs.show_held_out(example["record"])
        elif example:
            inputs.set(example["input"])

    def _add(
        self,
        name: str,
        text: str,
        icon: str,
        act: Callable[[Run], object],
        condition: Condition,
        many: bool = False,
        shortcut: str = "",
    ) -> None:
        def triggered() -> None:
            try:
                for history in list(filter(condition, self.histories)):
                    act(Run(history.folder))
            except (InputError, OSError) as error:
                self.session.failed.emit(Failure(str(error)))
            self.training.reattach()

        action = self.named[name] = self.page.add_action(text, triggered, shortcut, icon)
        action.setData(icon)
        self.menu.addAction(action)
        self._conditions[name] = condition, many

    def _request(self, kind: str) -> Callable[[Run], object]:
        return partial(Run.request, kind=kind)  # type: ignore[arg-type]

    def _open(self, dialog: QDialog) -> None:
        self.dialog = dialog
        dialog.finished.connect(self._closed)
        dialog.open()

    def _closed(self) -> None:
        if self.dialog:
            self.dialog.deleteLater()
        self.dialog = None
        self.training.reattach()

    def _stop(self, run: Run) -> None:
        self.training.stop(run.folder)

    def _resume(self, run: Run) -> None:
        self.training.resume(run.folder)

    def _moved(self, run: Run) -> None:
        self._open(dialogs.moved_dialog(self.page, run, partial(self._resume, run)))

    def _rate(self, run: Run) -> None:
        self._open(dialogs.rate_dialog(self.page, run))

    def _longer(self, run: Run) -> None:
        def go_on() -> None:
            summary = run.summary()
            if not summary.active and summary.state != "queued":
                self._resume(run)

        self._open(dialogs.longer_dialog(self.page, run, go_on))

    def _fork(self, run: Run, before: int | None = None) -> None:
        self._open(dialogs.ForkDialog(self.page, self.session, run, before))

    def _label(self, run: Run) -> None:
        self._open(dialogs.label_dialog(self.page, run))

    def _enqueue(self, run: Run) -> None:
        queue.enqueue([run])
        self._start_queue(run)

    def _start_queue(self, run: Run) -> None:
        """It waits after `--hold`, a restart of the machine, or the death of its process."""
        self.training.watcher.start_queue()

    def _dequeue(self, run: Run) -> None:
        queue.dequeue(run)

    def _prompt(self, run: Run) -> None:
        self.session.open_model(run.folder, live=True)
        visit(self.page, "prompt").tabs.setCurrentIndex(0)

    def _tune(self, run: Run) -> None:
        self.session.open_model(run.folder)
        FineTuneDialog(self.session, self.page).open()

    def _draft(self, run: Run) -> None:
        self.session.draft.edit(run.recipe, "Use a run's recipe")
        self.session.say(f"The draft is now the recipe of {run.summary().name}.")

    def _copy(self, run: Run) -> None:
        copy_text(as_command(run))
        self.session.say("Copied the command that trains this recipe.")

    def _trash(self, run: Run) -> None:
        name = run.summary().name
        if self.session.current.run == run:
            self.session.open_model("")
        trash(run)
        self.training.forget(run.folder)
        self.session.say(f"Moved {name} to the trash.")
