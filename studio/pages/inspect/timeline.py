"""The run's loss curve as a slider: drag along it, and every view follows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import (
    QHideEvent,
    QLinearGradient,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPolygonF,
)
from PySide6.QtWidgets import QAbstractSlider, QFrame

from engine.errors import InputError
from engine.runs import Saved
from engine.runs.curves import nearest, smoothed
from engine.runs.history import Follower
from studio import theme
from studio.session import Session
from studio.widgets.canvas import fill, outline, write
from studio.widgets.controls import button, icon_button
from studio.widgets.layout import STRETCH, boxed, column, row
from studio.widgets.text import Label, plain
from studio.workers.job import Job

POINTS, FRAME_MS = 300, 140


@dataclass(frozen=True, eq=False)
class Course:
    """A run's weights, and its smoothed loss at a few hundred steps."""

    saved: list[Saved]
    steps: np.ndarray
    loss: np.ndarray
    end: int
    active: bool
    disk: str

    @classmethod
    def of(cls, follower: Follower) -> Course:
        history, saved = follower.read(), follower.run.timeline()
        steps, loss = history.metrics.curve("loss")
        steps = steps - 1  # a step's loss is that of the weights before it
        loss = smoothed(loss, len(loss) // 100)
        kept = np.unique((np.linspace(0, 1, POINTS) ** 2 * (len(loss) - 1)).astype(int))[
            : len(loss)
        ]
        kept = kept[np.isfinite(loss[kept])]
        summary = history.summary
        budget = history.recipe.train.snapshot_budget if history.recipe else 0
        end = max(
            summary.steps if summary.active else summary.step, saved[-1].step if saved else 0, 1
        )
        disk = f"Snapshots: {summary.snapshot_bytes / 1e6:,.0f} of {budget:,} MB"
        return cls(saved, steps[kept], loss[kept], end, summary.active, disk)


class Scrubber(QAbstractSlider):
    """Its value is a snapshot's number. Steps go by their square root, as the snapshots do."""

    def __init__(self) -> None:
        super().__init__()
        self.course: Course | None = None
        self.setOrientation(Qt.Orientation.Horizontal)
        self.setAccessibleName("Training step")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self.setPageStep(5)
        self.setMinimumSize(120, 60)

    def place(self, steps: np.ndarray) -> np.ndarray:
        assert self.course
        return 8 + (self.width() - 16) * np.sqrt(steps / self.course.end)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (self.course and self.course.saved):
            return
        course, floor = self.course, self.height() - 20
        stops = self.place(np.array([saved.step for saved in course.saved]))
        here = stops[self.value()]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if len(course.loss) > 1:
                self._paint_curve(painter, course, here, floor)
            fill(painter, QRectF(8, floor - 1, self.width() - 16, 2), "pressed", 1)
            fill(painter, QRectF(8, floor - 1, here - 8, 2), "accent", 1)
            for stop in stops:
                fill(
                    painter,
                    QRectF(stop - 1.5, floor - 1.5, 3, 3),
                    "accent" if stop <= here else "faint",
                    1.5,
                )
            last = -99.0
            for step in (int(m * 10**power) for power in range(1, 9) for m in (1, 2, 5)):
                x = float(self.place(np.array(step)))
                if last + 64 < x < self.width() - 22:
                    write(
                        painter,
                        QRectF(x - 40, floor + 7, 80, 12),
                        f"{step:,}",
                        "faint",
                        theme.font(10),
                    )
                    last = x
            painter.setPen(QPen(theme.colour("accent", 0.6), 1))
            painter.drawLine(QLineF(here, 2, here, floor))
            handle = QRectF(here - 4, floor - 4, 8, 8)
            fill(painter, handle, "on_accent", 4)
            outline(painter, handle, "accent", 3 if self.hasFocus() else 2, 6)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(True)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.course and self.course.saved and self.isSliderDown():
            stops = self.place(np.array([saved.step for saved in self.course.saved]))
            self.setSliderPosition(nearest(stops, event.position().x()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(False)

    def _paint_curve(self, painter: QPainter, course: Course, here: float, floor: float) -> None:
        """In the accent up to the step on show, and grey after it."""
        x = self.place(course.steps)
        low, high = course.loss.min(), min(course.loss.max(), 2 * course.loss[0])
        y = floor - 7 - (floor - 11) * ((course.loss - low) / (high - low or 1)).clip(0, 1)
        line = [QPointF(*point) for point in zip(x.tolist(), y.tolist(), strict=True)]
        for ink, left, right in (("accent", 0, here), ("faint", here, self.width())):
            painter.setClipRect(QRectF(left, 0, right - left, self.height()))
            wash = QLinearGradient(0, 0, 0, floor)
            wash.setColorAt(0, theme.colour(ink, 0.28))
            wash.setColorAt(1, theme.colour(ink, 0.05))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(wash)
            painter.drawPolygon(QPolygonF([QPointF(x[0], floor), *line, QPointF(x[-1], floor)]))
            painter.setPen(QPen(theme.colour(ink), 1.4))
            painter.drawPolyline(line)
        painter.setClipping(False)


class Timeline(QFrame):
    """`busy` says whether the views are still catching up, which playing waits for."""

    def __init__(self, session: Session, busy: Callable[[], bool]) -> None:
        super().__init__()
        self.session, self._busy = session, busy
        self.setProperty("surface", "footer")
        self.scrubber = Scrubber()
        self.play = icon_button("play-fill", "Play the run from here", checkable=True)
        self.live = button("Live", self.follow, icon="broadcast")
        self.live.setCheckable(True)
        self.step = Label("", "strong")
        self.loss = Label("", "caption")
        self.disk = Label("", "caption")
        figures = boxed(column(STRETCH, self.step, self.loss, STRETCH, spacing=1))
        figures.setFixedWidth(92)
        self.disk.setToolTip(
            plain("Disk space that the snapshots take, of the Snapshot budget setting")
        )
        self.disk.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        ending = column(STRETCH, self.live, self.disk, STRETCH, spacing=4)
        self.setLayout(
            row(self.play, figures, (self.scrubber, 1), 4, ending, margins=(12, 6, 16, 4))
        )
        self.setFixedHeight(76)
        self._follower: Follower | None = None
        self._timer = QTimer(self, interval=FRAME_MS)
        self._timer.timeout.connect(self._advance)
        self.play.toggled.connect(self._play)
        self.scrubber.valueChanged.connect(self._visit)
        self.scrubber.sliderPressed.connect(lambda: self.play.setChecked(False))

    def reload(self) -> None:
        """Read what the run has written since last time, off this thread."""
        run = self.session.current.run
        self.setVisible(run is not None)
        if run is None or not self._follower or self._follower.run != run:
            self._follower, self.scrubber.course = Follower(run) if run else None, None
            self.play.setChecked(False)
        if follower := self._follower:

            def work(job: Job) -> tuple[Follower, Course]:
                return follower, Course.of(follower)

            self.session.background("timeline", work, self._take)

    def locate(self) -> None:
        """Put the handle at the current model's step."""
        course, current = self.scrubber.course, self.session.current
        if not (course and course.saved and current.saved):
            return
        step = current.saved.step
        self.scrubber.blockSignals(True)
        self.scrubber.setMaximum(len(course.saved) - 1)
        self.scrubber.setValue(nearest(np.array([saved.step for saved in course.saved]), step))
        self.scrubber.blockSignals(False)
        self.scrubber.update()
        self.step.setText(f"Step {step:,}")
        self.loss.setText(
            f"loss {np.interp(step, course.steps, course.loss):.3f}" if len(course.loss) else ""
        )
        self.disk.setText(course.disk)
        name, tip = (
            ("Live", "Follow training") if course.active else ("Best", "Go to the best checkpoint")
        )
        self.live.setText(f" {name}")
        self.live.setAccessibleName(name)
        self.live.setToolTip(tip)
        self.live.setIcon(theme.icon("broadcast" if course.active else "star"))
        self.live.setChecked(current.live if course.active else current.saved.best)

    def follow(self) -> None:
        self.play.setChecked(False)
        if run := self.session.current.run:
            self.session.open_model(run.folder, live=True)

    def hideEvent(self, event: QHideEvent) -> None:
        self.play.setChecked(False)

    def _take(self, answer: tuple[Follower, Course]) -> None:
        if answer[0] is self._follower:
            self.scrubber.course = answer[1]
            self.locate()

    def _visit(self, index: int) -> None:
        if course := self.scrubber.course:
            try:
                self.session.open_model(course.saved[index].path)
            except InputError:  # training has pruned it since the list was read
                self.reload()

    def _play(self, playing: bool) -> None:
        self.play.setIcon(theme.icon("pause-fill" if playing else "play-fill"))
        if not playing:
            self._timer.stop()
            return
        if self.scrubber.value() == self.scrubber.maximum():
            self.scrubber.setValue(0)
        self._timer.start()

    def _advance(self) -> None:
        if self.scrubber.value() == self.scrubber.maximum():
            self.play.setChecked(False)
        elif not self._busy():
            self.scrubber.setValue(self.scrubber.value() + 1)
