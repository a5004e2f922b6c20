"""Above the plots: which run this is, where it stands, what is amiss, and its buttons."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QProgressBar, QPushButton, QWidget

from engine.jobs import clock
from engine.runs.history import History
from studio.pages.train.commands import Commands
from studio.widgets.controls import button, icon_button
from studio.widgets.feedback import Banner
from studio.widgets.layout import boxed, column, spread
from studio.widgets.numbers import MISSING, compact
from studio.widgets.panels import Stat, Toolbar
from studio.widgets.runs import SCORES, TONES, scores, state, written
from studio.widgets.text import Badge, Label, plain

NOTICES = {"overfitting": "warning", "stall": "warning", "divergence": "danger"}
BUTTONS = {
    "fine-tune": "Fine-tune this run",
    "prompt": "Try it",
    "pause": "Pause",
    "continue": "Continue",
    "stop": "Stop",
    "start-queue": "Start the queue",
    "dequeue": "Leave the queue",
    "resume": "Resume",
}
HALTED = "The queue is not running, so this run waits until you start it."
STATS = ("Step", "Training loss", "Validation loss", "Score", "Tokens a second", "Time left")


class Header(QWidget):
    def __init__(self, commands: Commands) -> None:
        super().__init__()
        self._training = commands.training
        self.name, self.badge = Label("", "heading", elide=True), Badge()
        self.activity = Label("", "caption", elide=True)
        self.actions_of = {name: commands.named[name] for name in BUTTONS}
        self.buttons = {name: _button(BUTTONS[name], a) for name, a in self.actions_of.items()}
        more = icon_button("dots-three-bold", "More for this run")
        more.setMenu(commands.menu)
        bar = Toolbar(self.name, self.badge, (self.activity, 1), *self.buttons.values(), more)
        self.progress = QProgressBar(textVisible=False)
        self.progress.setAccessibleName("Progress")
        self.stats = {name: Stat(name) for name in STATS}
        self._standing = boxed(
            column(spread(*self.stats.values()), self.progress, margins=(16, 10, 16, 2))
        )
        self.banner = Banner()
        self.fork_button = button("Fork from before it…", commands.named["fork"].trigger)
        self.banner.body.insertWidget(2, self.fork_button)
        self._said: tuple[Path | None, str] = (None, "")
        self._notice = boxed(column(self.banner, margins=(16, 6, 16, 0)))
        self.setLayout(column(bar, self._standing, self._notice, spacing=0))
        self.show_runs(())

    def show_runs(self, histories: Sequence[History]) -> None:
        halted = self._training.queue_halted and any(h.summary.state == "queued" for h in histories)
        for name, control in self.buttons.items():
            control.setVisible(
                self.actions_of[name].isEnabled() and (halted or name != "start-queue")
            )
        self.badge.setVisible(len(histories) == 1)
        self._standing.setVisible(len(histories) == 1)
        if len(histories) != 1:
            self.name.setText(f"{len(histories)} runs" if histories else "No run chosen")
            self.activity.setText("Dashed curves are validation loss" if histories else "")
            self._say(None, "", "accent")
            return
        history, summary = histories[0], histories[0].summary
        self.name.setText(summary.name)
        self.badge.set(state(summary), TONES.get(summary.state, "neutral"))
        preparing = summary.state == "preparing"
        self.activity.setText(
            f"{summary.activity or 'Starting'}…" if preparing else summary.notes.partition("\n")[0]
        )
        fraction = summary.fraction if preparing else summary.step / max(summary.steps, 1)
        self.progress.setRange(0, 0 if fraction is None else 1000)
        self.progress.setValue(round(1000 * (fraction or 0)))
        self.progress.setVisible(summary.state != "finished")
        self._show_figures(history)
        self.fork_button.setVisible(summary.fork_step is not None)
        message, tone = (HALTED, "warning") if halted else _notice(history)
        self._say(history.folder, message, tone)

    def _show_figures(self, history: History) -> None:
        summary, metrics = history.summary, history.metrics
        latest = {key: metrics.curve(key)[1][-1] for key in SCORES if metrics.has(key)}
        found = scores(latest | summary.validation)  # not every validation has them all
        self.stats["Score"].setToolTip(plain("\n".join(map(" ".join, found))))
        if history.recipe and (history.recipe.data.path or "").startswith("task:"):
            found = [score for score in found if score[0] == "Accuracy"]
        score, value = next(iter(found), ("Score", MISSING))
        speed = summary.tokens_per_second
        seconds = summary.seconds_left if summary.active else summary.wall_seconds
        values = (
            f"{summary.step:,}",
            written("loss", summary.loss),
            written("val_loss", summary.validation.get("val_loss")),
            value,
            compact(speed) if speed else MISSING,
            MISSING if seconds is None else clock(seconds),
        )
        for stat, text in zip(self.stats.values(), values, strict=True):
            stat.set(text)
        self.stats["Step"].name.setText(
            f"Step, of {summary.steps:,}" if summary.step < summary.steps else "Steps"
        )
        self.stats["Score"].name.setText(score)
        self.stats["Time left"].name.setText("Time left" if summary.active else "Time taken")

    def _say(self, folder: Path | None, message: str, tone: str) -> None:
        """A message is said once, so that it stays dismissed."""
        if self._said != (folder, message):
            self._said = folder, message
            self.banner.say(message, tone)


def _notice(history: History) -> tuple[str, str]:
    summary = history.summary
    if history.problem:
        return history.problem, "danger"
    if summary.message:
        return summary.message, TONES.get(summary.state, "accent")
    for event in reversed(history.events):
        if event["kind"] in NOTICES and event["step"] < (summary.best_step or 0):
            continue  # it has recovered
        if event["kind"] in NOTICES or (event["kind"] == "notice" and summary.active):
            return event["message"], NOTICES.get(event["kind"], "accent")
        if event["kind"] in ("rate", "fork"):  # the user has acted on whatever came before
            break
    return "", "accent"


def _button(text: str, action: QAction) -> QPushButton:
    return button(text, action.trigger, icon=action.data(), tip=action.text())
