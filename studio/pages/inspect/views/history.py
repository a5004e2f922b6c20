"""One score of the leading heads, over the snapshots of the current run."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from engine.inspection.parts import Part
from engine.runs import Saved
from studio.pages.inspect.focus import Focus
from studio.widgets.feedback import JobBar
from studio.widgets.layout import column
from studio.widgets.plot import Line, Mark, Plot
from studio.workers.job import Job

if TYPE_CHECKING:
    from engine.inspection.scores import Scores

LEADERS = 5


class History(QWidget):
    """Snapshots are scored on a thread of their own, once each, and appear as they are done."""

    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self.focus, self.session = focus, focus.session
        self.plot, self.jobs = Plot("", "Step"), JobBar()
        self.plot.placeholder, self.plot.from_zero = "Scoring the run's snapshots", True
        self.plot.clicked.connect(self._visit)
        self.setLayout(column((self.plot, 1), self.jobs, spacing=0))
        self.scores: dict[int, Scores] = {}
        self._name, self._heads = "", dict[Part, str]()
        self._of: object = None
        self._asked: object = None
        self._redraw = QTimer(self, singleShot=True, interval=30)
        self._redraw.timeout.connect(self._draw)

    def show_score(self, name: str, heads: dict[Part, str]) -> None:
        self._name, self._heads = name, heads
        self._measure()
        self._redraw.start()

    def _measure(self) -> None:
        current = self.session.current
        if not (current.run and current.recipe):
            return
        picture = self.focus.question.input if current.recipe.model.family == "vit" else None
        if self._of != (current.run, picture):
            self._of, self.scores = (current.run, picture), {}
        elif self.jobs.busy or self._asked == current.saved:
            return
        run, known, self._asked = current.run, set(self.scores), current.saved

        def work(job: Job) -> None:
            from engine.inspection.scores import scores_over

            missing = [saved for saved in run.timeline() if saved.step not in known]
            for index, scored in enumerate(scores_over(missing, picture)):
                job.progress("Scoring snapshots", index / len(missing))
                job.send(scored)

        job = self.session.background("head-history", work, partial=self._take)
        self.jobs.follow(job, "Scoring snapshots").done.connect(self._measure)

    def _take(self, scored: tuple[Saved, Scores]) -> None:
        self.scores[scored[0].step] = scored[1]
        if not self._redraw.isActive():
            self._redraw.start()

    def _draw(self) -> None:
        steps = sorted(step for step, scores in self.scores.items() if self._name in scores)
        curves = {
            part: np.array([self.scores[step][self._name][part.layer][part.head] for step in steps])
            for part in self._heads
            if steps and part.layer in self.scores[steps[0]][self._name]
        }
        # By their peaks, so that the lines keep their colours as the timeline moves.
        leaders = sorted(curves, key=lambda part: (-curves[part].max(), part))[:LEADERS]
        shown = [
            part for part in dict.fromkeys([*leaders, self.focus.question.part]) if part in curves
        ]
        x = np.array(steps, float)
        self.plot.set_labels(self._name.capitalize(), "Step")
        self.plot.set_lines(
            [
                Line(self._heads[part], x, curves[part], colour=index)
                for index, part in enumerate(shown)
            ]
        )
        saved = self.session.current.saved
        self.plot.set_marks([Mark(saved.step, "on show")] if saved else [])

    def _visit(self, step: float) -> None:
        if run := self.session.current.run:
            self.session.open_step(run, step)
