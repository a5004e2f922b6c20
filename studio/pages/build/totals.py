"""The strip under the diagram: what the design costs, and a test run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QFrame, QWidget

from engine.recipe import Recipe
from engine.recipe.costs import Costs
from engine.recipe.memory import Machine, Memory, in_bytes
from studio import theme
from studio.pages.build.figure import INKS
from studio.pages.build.wording import duration
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.feedback import JobBar
from studio.widgets.layout import STRETCH, boxed, column, row
from studio.widgets.numbers import compact
from studio.widgets.panels import Stat
from studio.widgets.text import plain
from studio.workers.job import Job

if TYPE_CHECKING:
    from engine.training.trial import Trial

SHARES = {
    "embeddings": INKS["stem"],
    "attention": INKS["attention"],
    "feed-forward": INKS["feed-forward"],
    "other": INKS["convolution"],
}


class SplitBar(QWidget):
    """Where the parameters are."""

    def __init__(self) -> None:
        super().__init__()
        self.split: Mapping[str, int] = {}
        self.setFixedHeight(16)
        self.setAccessibleName("Parameters by kind")

    def present(self, split: Mapping[str, int]) -> None:
        self.split = split
        exact = "\n".join(f"{name.capitalize()}: {count:,}" for name, count in split.items())
        self.setToolTip(plain(exact))
        self.setAccessibleDescription(exact)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        total = sum(self.split.values()) or 1
        shown = {name: count for name, count in self.split.items() if count / total >= 0.005}
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(theme.font(11))
            x = 0.0
            for name, count in shown.items():
                text = f"{name.capitalize()} {count / total:.0%}"
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme.series(SHARES[name]))
                painter.drawEllipse(QRectF(x, 4.5, 7, 7))
                painter.setPen(theme.colour("muted"))
                painter.drawText(QRectF(x + 12, 0, 200, 16), Qt.AlignmentFlag.AlignVCenter, text)
                x += painter.fontMetrics().horizontalAdvance(text) + 26
            bar, outline = QRectF(x, 5, max(0, self.width() - x), 6), QPainterPath()
            outline.addRoundedRect(bar, 3, 3)
            painter.setClipPath(outline)
            for name, count in shown.items():
                width = (bar.width() + 1.5) * count / sum(shown.values())
                painter.fillRect(QRectF(x, 5, max(0, width - 1.5), 6), theme.series(SHARES[name]))
                x += width


class Totals(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setProperty("surface", "footer")
        self._session = session
        self._tested: Recipe | None = None
        self.parameters, self.flops = Stat("Parameters"), Stat("FLOPs a token")
        self.cache, self.memory = Stat("Key/value cache"), Stat("Training memory")
        self.split, self.jobs = SplitBar(), JobBar()
        tip = "Time a few real steps, to see how long the whole run would take (Ctrl+Enter)"
        self.test_button = button("Test run", self.test, icon="timer", tip=tip)
        stats = self.parameters, self.flops, self.cache, self.memory
        strip = boxed(row(*stats, STRETCH, spacing=24))
        strip.setMinimumWidth(1)  # in a narrow window the figures give way, not the window
        figures = row((strip, 1), self.test_button)
        self.setLayout(
            column(column(figures, self.split), self.jobs, spacing=4, margins=(16, 10, 12, 6))
        )

    def present(self, costs: Costs, memory: Memory, machine: Machine, sound: bool) -> None:
        self.parameters.set("≈ " * bool(costs.assumptions) + compact(costs.parameters))
        self.parameters.setToolTip(plain(" ".join([f"{costs.parameters:,}.", *costs.assumptions])))
        self.flops.set(compact(costs.flops_per_token))
        self.flops.setToolTip(
            plain("Forward, at a full context. Training takes three times as many.")
        )
        self.cache.set(in_bytes(costs.cache_bytes))
        self.cache.setVisible(bool(costs.cache_bytes))
        self.cache.setToolTip(plain("What generation keeps for one full context, at 16 bits."))
        self.memory.set(f"{in_bytes(memory.peak)} of {in_bytes(machine.free)}")
        where = machine.kind.upper()
        self.memory.setToolTip(
            plain(f"The peak of a step at a full context, against what is free now ({where}).")
        )
        self.split.present(costs.split)
        self.test_button.setEnabled(sound)
        if self._tested and self._tested != self._session.draft.recipe:
            self._tested = None
            self.jobs.cancel()
            self.jobs.banner.clear()

    def test(self) -> None:
        self._tested = recipe = self._session.draft.recipe

        def work(job: Job) -> Trial:
            from engine.training.trial import trial

            return trial(recipe, job.progress)

        def done(result: Trial) -> None:
            self.jobs.banner.say(
                f"{recipe.train.steps:,} steps would take about {duration(result.run_seconds)}, "
                f"at {duration(result.step_seconds)} a step and "
                f"{compact(result.tokens_per_second)} tokens a second ({result.description}).",
                "success",
            )

        if self._session.training.workers and self._session.training.in_thread:
            # Both would draw on this process's random numbers, and the run would not repeat.
            self.jobs.banner.say("A run is training in this window. Test when it ends.", "accent")
        else:
            self.jobs.follow(self._session.background("trial", work, done), "Preparing")
