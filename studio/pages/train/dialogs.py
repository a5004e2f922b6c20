"""The questions behind the commands: a new rate, more steps, moved data, a name and a fork."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QComboBox, QLineEdit, QPlainTextEdit, QWidget

from engine.errors import InputError
from engine.recipe import with_values
from engine.runs import Run
from engine.runs.fork import fork, relocated
from studio.pages.train.setup import inapplicable
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.dialog import Dialog
from studio.widgets.feedback import Banner, JobBar
from studio.widgets.form import Form
from studio.widgets.layout import STRETCH, Item, column, row, scrolled
from studio.widgets.text import Label

SETTINGS_HEIGHT = 336


class Question(Dialog):
    """Stays open if `answer` raises InputError, whose message it shows, or returns a job."""

    def __init__(
        self, parent: QWidget, title: str, text: str, verb: str, answer: Callable[[], object]
    ) -> None:
        super().__init__(parent, title)
        self._text, self._answer = text, answer
        self.banner = Banner(closable=False)
        self.confirm = button(verb, self.submit, kind="primary")
        self.confirm.setDefault(True)

    def ask(self, *items: Item) -> "Question":
        buttons = button("Cancel", self.reject), self.confirm
        self.arrange(self._text, column(*items, self.banner), buttons=buttons)
        if field := self.findChild(QLineEdit):
            field.setFocus()
            field.selectAll()
        return self

    def submit(self) -> None:
        try:
            if self._answer() is None:
                self.accept()
        except (InputError, OSError) as error:
            self.banner.say(str(error))


def rate_dialog(parent: QWidget, run: Run) -> Question:
    field = QLineEdit(f"{run.summary().peak_rate or 0.001:.3g}")
    field.setAccessibleName("Peak learning rate")

    def answer() -> None:
        try:
            rate = float(field.text().replace(",", "."))
        except ValueError:
            raise InputError("Give a number, such as 3e-4.") from None
        run.request("rate", rate)

    text = "The new peak rate. The rest of the schedule, and Muon's rate, scale with it."
    return Question(parent, "Change the learning rate", text, "Change", answer).ask(field)


def longer_dialog(parent: QWidget, run: Run, then: Callable[[], None]) -> Question:
    summary = run.summary()
    field = QLineEdit(str(2 * summary.steps))
    field.setAccessibleName("Total steps")

    def answer() -> None:
        try:
            steps = int(field.text().replace(",", "").replace(" ", ""))
        except ValueError:
            raise InputError("Give a whole number of steps, such as 5000.") from None
        run.request("longer", steps)
        then()

    text = f"The new total of steps. The run is at {summary.step:,} of {summary.steps:,}."
    return Question(parent, "Train for longer", text, "Train on", answer).ask(field)


def moved_dialog(parent: QWidget, run: Run, then: Callable[[], None]) -> Question:
    field = QLineEdit(run.recipe.data.path or "")
    field.setAccessibleName("Path of the data")

    def answer() -> None:
        with run.locked():
            run.write_recipe(relocated(run.recipe, field.text().strip()))
        then()

    text = "Where the same file or folder is now."
    return Question(parent, "Resume with moved data", text, "Resume", answer).ask(field)


def label_dialog(parent: QWidget, run: Run) -> Question:
    summary = run.summary()
    name = QLineEdit(summary.name)
    name.setAccessibleName("Name")
    notes = QPlainTextEdit(placeholderText="Notes", tabChangesFocus=True)
    notes.setAccessibleName("Notes")
    notes.setPlainText(summary.notes)

    def answer() -> None:
        run.label(name.text().strip(), notes.toPlainText())

    text = "The run's folder keeps its name."
    return Question(parent, "Name and notes", text, "Save", answer).ask(name, notes)


class ForkDialog(Question):
    """It offers the last weights before the step `before`, or else before the run diverged."""

    def __init__(
        self, parent: QWidget, session: Session, run: Run, before: int | None = None
    ) -> None:
        text = (
            "A new run goes on from a saved step with these settings, and this one stays as it is. "
            "From a snapshot, the optimizer starts afresh."
        )
        super().__init__(parent, "Fork", text, "Fork and train", self._fork)
        self.session, self.source, self.recipe = session, run, run.recipe
        self.start = QComboBox()
        self.start.setAccessibleName("Checkpoint")
        steps = [saved for saved in reversed(run.timeline()) if saved.step]
        for saved in steps:
            remark = " (best)" * saved.best + " (snapshot)" * saved.is_snapshot
            self.start.addItem(f"Step {saved.step:,}{remark}", saved.step)
        self.start.addItem("The beginning", 0)
        offered = run.summary().fork_step
        if before is not None:
            offered = next((saved.step for saved in steps if saved.step < before), 0)
        elif offered is None:
            offered = next((saved.step for saved in steps if not saved.is_snapshot), 0)
        self.start.setCurrentIndex(max(0, self.start.findData(offered)))
        self.form, self.jobs = Form(helped=False), JobBar()
        self.form.show_tables([self.recipe.train])
        self.form.set_hidden(inapplicable(self.recipe))
        self.form.edited.connect(self._edit)
        settings = scrolled(column(self.form, STRETCH, margins=(0, 0, 8, 0)))
        settings.setFixedHeight(SETTINGS_HEIGHT)
        self.ask(row(Label("From", "strong"), (self.start, 1)), 4, settings, self.jobs)

    def reject(self) -> None:
        self.jobs.cancel()
        super().reject()

    def _edit(self, changes: dict[str, Any]) -> None:
        self.recipe = with_values(self.recipe, {f"train.{k}": v for k, v in changes.items()})
        self.form.show_tables([self.recipe.train])

    def _fork(self) -> object:
        self.form.finish()
        if self.jobs.busy:
            return self.jobs.job
        arguments = self.source, self.start.currentData(), self.recipe
        job = self.session.background("fork", lambda job: fork(*arguments), self._forked)
        return self.jobs.follow(job, "Copying the checkpoint")

    def _forked(self, run: Run) -> None:
        self.session.training.resume(run.folder)
        self.accept()
