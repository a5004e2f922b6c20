"""What a plot is made of: its lines and marks, its axes, and the item that draws the curves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF
from PySide6.QtWidgets import QGraphicsItem

from engine.runs.curves import Array, thinned
from studio import theme
from studio.widgets.numbers import short

CROWD = 12  # more lines than this are drawn thinner and more coarsely
MOST_DOTS = 60  # in view; more would only thicken the line
MOST_TICKS = 10  # on a linear axis, roughly
OUTLINE = 8192  # columns
FAR = 1e4  # pixels beyond the picture, past which a point is drawn nearer


@dataclass(frozen=True, eq=False)
class Line:
    """x ascends, and a y that is not finite is a gap."""

    name: str
    x: ArrayLike
    y: ArrayLike
    colour: int | None = None  # which of the theme's series colours; by default the next
    dots: bool = False
    dashed: bool = False
    band: tuple[ArrayLike, ArrayLike] | None = None  # a low and a high for each x
    raw: ArrayLike | None = None  # what y was before smoothing, drawn faintly behind it
    in_legend: bool = True


@dataclass(frozen=True)
class Mark:
    """A labelled upright line or, with a y, a ringed point."""

    x: float
    text: str
    y: float | None = None


def placed(values: ArrayLike, log: bool) -> Array:
    """Where values go on an axis. NaN for those that have no place on it."""
    array = np.asarray(values, float)
    if log:
        array = np.log10(np.where(array > 0, array, np.nan))
    return array if np.isfinite(array).all() else np.where(np.isfinite(array), array, np.nan)


class Trace:
    """A line in the axes' coordinates, and the part of it that is in view."""

    def __init__(self, line: Line, log_x: bool, log_y: bool) -> None:
        x = placed(line.x, log_x)
        kept = np.isfinite(x) if np.isnan(x).any() else slice(None)
        low, high = line.band or (None, None)
        given = {"y": line.y, "raw": line.raw, "low": low, "high": high}
        self.line, self.x = line, x[kept]
        self.ys = {part: placed(y, log_y)[kept] for part, y in given.items() if y is not None}
        self.seen: dict[str, tuple[Array, Array]] = {}
        self._view: tuple[float, float, int] | None = None

    def look(self, low: float, high: float, columns: int) -> None:
        if self._view != (low, high, columns):
            self._view = low, high, columns
            wide = len(self.x) > 4 * OUTLINE and (
                (high - low) / columns > 2 * (self.x[-1] - self.x[0]) / OUTLINE
            )
            curves = self._outline if wide else {p: (self.x, y) for p, y in self.ys.items()}
            self.seen = {p: thinned(*curve, low, high, columns) for p, curve in curves.items()}

    @cached_property
    def _outline(self) -> dict[str, tuple[Array, Array]]:
        """Thinned once, so that a wide view need not go through every point for each frame."""
        return {p: thinned(self.x, y, self.x[0], self.x[-1], OUTLINE) for p, y in self.ys.items()}


class Axis(pg.AxisItem):
    """Few ticks, at round numbers, on a linear or a logarithmic scale."""

    log = False

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[float, list[float]]]:
        count = max(2, size / (40 if self.orientation == "left" else 70))
        if not self.log:
            return [(1, _round_numbers(low, high, min(count, MOST_TICKS)))]
        low, high = max(low, -300), min(high, 300)
        if high - low < 1:
            return [(1, [math.log10(v) for v in _round_numbers(10**low, 10**high, count) if v > 0])]
        stride = math.ceil((high - low) / count)
        within = (1, 2, 5) if 3 * (high - low) <= 1.5 * count or high - low < 2 else (1,)
        decades = range(math.floor(low / stride) * stride, math.ceil(high) + 1, stride)
        ticks = (decade + math.log10(factor) for decade in decades for factor in within)
        return [(1, [tick for tick in ticks if low <= tick <= high])]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        numbers = [10**value if self.log else value for value in values]
        if max(numbers, default=0) < 1e4:
            return [short(number, 7) for number in numbers]
        return [f"{n / 1e3:g}k" if 1e3 <= n < 1e4 else short(n, 7) for n in numbers]  # 5k by 10k


def _round_numbers(low: float, high: float, count: float) -> list[float]:
    if not 0 < high - low < math.inf:
        return []
    rough = (high - low) / count
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 1.3 >= rough)
    ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return ticks if len(ticks) > 1 or count > 8 else _round_numbers(low, high, count + 1)


class View(pg.ViewBox):
    """The wheel and dragging move along x, while y fits what is in view, until y is zoomed."""

    free_y = False

    def wheelEvent(self, event: Any, axis: int | None = None) -> None:
        if axis is None:
            axis = int(bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
        self.free_y |= axis == 1
        super().wheelEvent(event, axis)

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        self.free_y |= axis == 1
        super().mouseDragEvent(event, axis if self.free_y else 0)

    def pixels(self, x: Array, y: Array) -> tuple[Array, Array]:
        (left, right), (bottom, top) = self.state["viewRange"]
        size = self.size()
        down = (top - y) * (size.height() / (top - bottom))
        return (x - left) * (size.width() / (right - left)), np.minimum(np.maximum(down, -FAR), FAR)


class Curves(QGraphicsItem):
    """Draws every trace in pixels, and keeps the picture while only the crosshair moves."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.view = view
        self.traces: Sequence[Trace] = ()
        self.vectors = False  # whole polylines for a file, where the screen gets quicker segments
        self.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)

    def boundingRect(self) -> QRectF:
        return self.view.rect()

    def paint(self, painter: QPainter, *_: Any) -> None:
        painter.setClipRect(self.boundingRect(), Qt.ClipOperation.IntersectClip)
        crowded = len(self.traces) > CROWD
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, self.vectors or not crowded)
        for index, trace in enumerate(self.traces):
            faint = colour_of(trace.line, index)
            faint.setAlphaF(0.12 if crowded else 0.2 if trace.line.band else 0.3)
            if "low" in trace.seen:
                self._band(painter, trace.seen["low"], trace.seen["high"], faint)
            if "raw" in trace.seen:
                self._stroke(painter, trace.seen["raw"], QPen(faint, 1 if self.vectors else 0))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for index, trace in enumerate(self.traces):
            if "y" not in trace.seen:
                continue
            pen = QPen(colour_of(trace.line, index), 1 if crowded else 1.8)
            pen.setStyle(Qt.PenStyle.DashLine if trace.line.dashed else Qt.PenStyle.SolidLine)
            self._stroke(painter, trace.seen["y"], pen)
            self._dots(painter, trace, pen.color(), 0 if crowded else MOST_DOTS)

    def _stroke(self, painter: QPainter, curve: tuple[Array, Array], pen: QPen) -> None:
        x, y = self.view.pixels(*curve)
        if len(x) < 2:
            return
        pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
        painter.setPen(pen)
        if self.vectors or pen.widthF() <= 1 or len(x) < 300:
            connect = "finite" if np.isnan(y).any() else "all"
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawPath(pg.arrayToQPath(x, y, connect, finiteCheck=connect == "finite"))
        else:  # outlining a thick, jagged path takes Qt seconds
            ends = np.stack([x[:-1], y[:-1], x[1:], y[1:]], axis=1)
            painter.drawLines([QLineF(*row) for row in ends[np.isfinite(ends).all(1)].tolist()])

    def _dots(self, painter: QPainter, trace: Trace, colour: QColor, most: int) -> None:
        """Those that were asked for, and any point between two gaps, which no line would show."""
        shown = np.isfinite(trace.seen["y"][1])
        if len(shown) > 1 and (not trace.line.dots or len(shown) > most):
            if shown.all():
                return
            shown &= ~np.append(shown[1:], False) & ~np.append(False, shown[:-1])
        x, y = self.view.pixels(*trace.seen["y"])
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        for point in zip(x[shown], y[shown], strict=True):
            painter.drawEllipse(QPointF(*point), 2.8, 2.8)

    def _band(
        self, painter: QPainter, low: tuple[Array, Array], high: tuple[Array, Array], colour: QColor
    ) -> None:
        x, y = self.view.pixels(np.append(low[0], high[0][::-1]), np.append(low[1], high[1][::-1]))
        finite = np.isfinite(y)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        points = zip(x[finite].tolist(), y[finite].tolist(), strict=True)
        painter.drawPolygon(QPolygonF([QPointF(*point) for point in points]))


def colour_of(line: Line, index: int) -> QColor:
    return theme.series(index if line.colour is None else line.colour)
