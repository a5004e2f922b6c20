"""A line plot with a legend, a crosshair, zoom that survives new data, and export."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, QSize, Signal
from PySide6.QtGui import QPainter, QResizeEvent
from PySide6.QtWidgets import QGraphicsItem, QSizePolicy, QWidget

from engine.runs.curves import nearest
from studio import theme
from studio.widgets import plot_labels as labels
from studio.widgets.controls import icon_button
from studio.widgets.export import ExportButton
from studio.widgets.layout import column
from studio.widgets.plot_canvas import PlotCanvas
from studio.widgets.plot_parts import CROWD, Curves, Line, Mark, Trace, View, placed

__all__ = ["Line", "Mark", "Plot", "link"]


class Plot(QWidget):
    """Drag to pan, scroll to zoom (with Shift, along y), and double-click to see everything."""

    clicked = Signal(float)  # an x
    hovered = Signal(object)  # an x on the axis's own scale, or None
    moved = Signal(object)  # the range of x that the user chose, or None for all of it

    def __init__(
        self,
        title: str = "",
        x_label: str = "",
        y_label: str = "",
        log_x: bool = False,
        log_y: bool = False,
    ) -> None:
        super().__init__()
        self.title, self.x_label, self.y_label = title, x_label, y_label
        self.log_x, self.log_y = log_x, log_y
        self.placeholder = "Nothing to show yet"
        self.lines: list[Line] = []
        self.marks: list[Mark] = []
        self.traces: list[Trace] = []
        self.zoom: tuple[float, float] | None = None
        self.reach: tuple[float, ...] = ()  # x to include, though no line is there yet
        self.from_zero = False  # whether a linear y always includes 0
        self.crosshair: float | None = None
        self.view = View(enableMenu=False, defaultPadding=0)
        self.view.disableAutoRange()
        self.curves = Curves(self.view)
        self.canvas = PlotCanvas(self)
        self.setLayout(column(self.canvas))
        self.setMinimumSize(200, 130)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setFocusProxy(self.canvas)
        self.export = ExportButton(title or "plot", self, rows=self.rows, paint=self._paint_file)
        self.fit_button = icon_button("arrows-out", "Show everything", self.fit)
        for control in (self.fit_button, self.export):
            control.setParent(self)
        self.setTabOrder(self.canvas, self.fit_button)
        self.setTabOrder(self.fit_button, self.export)
        self.fit_button.hide()
        self.view.sigRangeChangedManually.connect(self._moved_by_hand)
        self.view.sigResized.connect(self._redraw)
        theme.changed.connect(self._restyle)
        self._restyle()
        self.set_labels(title, x_label, y_label)

    def set_labels(self, title: str, x_label: str, y_label: str = "") -> None:
        self.title, self.x_label, self.y_label = title, x_label, y_label
        self.export.name = title or "plot"
        self.canvas.setAccessibleName(f"Plot of {title or y_label}")
        margins = (18 if y_label else 0, labels.HEADER + 2, 16, 16 if x_label else 2)
        self.canvas.chart.layout.setContentsMargins(*margins)
        self.canvas.viewport().update()

    def set_lines(self, lines: Sequence[Line]) -> None:
        """A Line that is on show already costs nothing."""
        known = {trace.line: trace for trace in self.traces}
        self.lines = list(lines)
        self.traces = [known.get(line) or Trace(line, self.log_x, self.log_y) for line in lines]
        self._redraw()

    def set_marks(self, marks: Sequence[Mark]) -> None:
        self.marks = list(marks)
        self.canvas.viewport().update()

    def set_ticks(self, ticks: Sequence[tuple[float, str]]) -> None:
        """Label just these places along x."""
        self.canvas.axes["bottom"].setTicks([list(ticks)])

    def set_log(self, x: bool, y: bool) -> None:
        if (x, y) != (self.log_x, self.log_y):
            self.zoom = self.zoom if x == self.log_x else None
            self.log_x, self.log_y, self.view.free_y, self.traces = x, y, False, []
            self._restyle()
            self.set_lines(self.lines)

    def fit(self) -> None:
        self.view.free_y = False
        self.set_zoom(None)
        self.moved.emit(None)

    def set_zoom(self, zoom: tuple[float, float] | None) -> None:
        self.zoom = zoom
        self._redraw()

    def set_crosshair(self, x: float | None) -> None:
        self.crosshair = x
        self.canvas.viewport().update()

    def rows(self) -> Iterator[Sequence[Any]]:
        """Every point, whatever the zoom."""
        yield "series", self.x_label or "x", "value", "smoothed", "low", "high"
        for line in self.lines:
            values = (line.y, None) if line.raw is None else (line.raw, line.y)
            blank = [""] * np.size(line.x)
            parts = (line.x, *values, *(line.band or (None, None)))
            columns = [blank if part is None else np.asarray(part).tolist() for part in parts]
            yield from ((line.name, *point) for point in zip(*columns, strict=True))

    def readings(self) -> list[tuple[int, int]]:
        """For each trace that reaches the crosshair: its index, and that of its nearest point."""
        if self.crosshair is None:
            return []
        slack = self.view.viewRect().width() / 20
        return [
            (index, nearest(trace.x, self.crosshair))
            for index, trace in enumerate(self.traces)
            if len(trace.x) and trace.x[0] - slack <= self.crosshair <= trace.x[-1] + slack
        ]

    def sizeHint(self) -> QSize:
        return QSize(420, 240)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.export.move(self.width() - 34, 3)
        self.fit_button.move(self.width() - 62, 3)

    def _moved_by_hand(self, *_: object) -> None:
        self.set_zoom(tuple(self.view.viewRange()[0]))
        self.moved.emit(self.zoom)

    def _redraw(self, *_: object) -> None:
        ends = [trace.x[end] for trace in self.traces if len(trace.x) for end in (0, -1)]
        low, high = self.zoom or _padded([*ends, *placed(self.reach, self.log_x)], 0.015)
        columns = max(50, int(self.view.width() / (3 if len(self.traces) > CROWD else 1)))
        for trace in self.traces:
            trace.look(low, high, columns)
        seen = [curve for trace in self.traces for curve in trace.seen.values()]
        inside = np.concatenate([[], *(y[(x >= low) & (x <= high)] for x, y in seen)])
        if not np.isfinite(inside).any():  # the view lies between two points
            inside = np.concatenate([[], *(y for _, y in seen)])
        if self.from_zero and not self.log_y:
            inside = np.append(inside, [0] if inside.any() else [0, 1])
        y_range = None if self.view.free_y else _padded(inside, 0.07)
        self.view.setRange(xRange=(low, high), yRange=y_range, padding=0)
        self.canvas.chart.setVisible(bool(ends))
        self.fit_button.setVisible(bool(self.zoom or self.view.free_y))
        self.curves.prepareGeometryChange()
        self.curves.traces = self.traces
        self.curves.update()
        self.canvas.viewport().update()

    def _restyle(self) -> None:
        self.canvas.setBackground(theme.colour("canvas"))
        for side, log in (("bottom", self.log_x), ("left", self.log_y)):
            axis = self.canvas.axes[side]
            axis.log = log
            axis.setPen(theme.colour("outline") if side == "bottom" else pg.mkPen(None))
            axis.setTickPen(theme.colour("grid"))
            axis.setTextPen(theme.colour("muted"))
            axis.setStyle(tickFont=theme.font(11), tickTextOffset=6, tickLength=0, tickAlpha=255)
        self.curves.update()

    def _paint_file(self, painter: QPainter) -> None:
        self.crosshair, self.curves.vectors = None, True
        self.curves.setCacheMode(QGraphicsItem.CacheMode.NoCache)
        self.canvas.render(painter, QRectF(self.rect()), self.canvas.rect())
        self.curves.vectors = False
        self.curves.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)


def link(plots: Sequence[Plot]) -> None:
    """Give plots one crosshair and one range of x."""
    for plot in plots:
        for other in plots:
            if other is not plot:
                plot.hovered.connect(other.set_crosshair)
                plot.moved.connect(other.set_zoom)


def _padded(values: Any, share: float) -> tuple[float, float]:
    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    margin = (high - low) * share or abs(high) * 0.1 or 1
    return low - margin, high + margin
