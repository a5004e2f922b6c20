"""The surface of a plot: it takes the mouse and the keys, and paints the words over the curves."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter

from studio import theme
from studio.widgets import plot_labels as labels
from studio.widgets.numbers import short
from studio.widgets.plot_parts import Axis, Mark, colour_of, placed

if TYPE_CHECKING:
    from studio.widgets.plot import Plot

MOVES = {  # a key: how far it pans, as a share of the view, and by how much it scales
    Qt.Key.Key_Left: (-0.1, 1),
    Qt.Key.Key_Right: (0.1, 1),
    Qt.Key.Key_Plus: (0, 0.8),
    Qt.Key.Key_Equal: (0, 0.8),
    Qt.Key.Key_Minus: (0, 1.25),
}


class PlotCanvas(pg.GraphicsView):
    def __init__(self, plot: Plot) -> None:
        super().__init__()
        self.owner, self._pressed = plot, QPointF()
        self.axes = {side: Axis(side, linkView=plot.view) for side in ("left", "bottom")}
        self.axes["bottom"].setStyle(hideOverlappingLabels=False)  # or the last one is dropped
        self.axes["left"].setWidth(48)
        self.axes["left"].setGrid(255)
        self.axes["left"].setZValue(-1000)
        self.chart = pg.GraphicsLayout()  # a PlotItem would build a hidden form of sixty widgets
        self.chart.setSpacing(0)
        self.chart.addItem(self.axes["left"], 0, 0)
        self.chart.addItem(plot.view, 0, 1)
        self.chart.addItem(self.axes["bottom"], 1, 1)
        self.setCentralItem(self.chart)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        self.setProperty("bare", True)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._hover(None if event.buttons() else self._x_at(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._hover(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = event.position()
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        x = self._x_at(event.position())
        if x is not None and (event.position() - self._pressed).manhattanLength() < 4:
            self.owner.clicked.emit(self._value(x))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.owner.fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        plot, key = self.owner, Qt.Key(event.key())
        if key in MOVES:
            shift, scale = MOVES[key]
            low, high = plot.view.viewRange()[0]
            middle, half = (low + high) / 2 + shift * (high - low), scale * (high - low) / 2
            plot.set_zoom((middle - half, middle + half))
            plot.moved.emit(plot.zoom)
        elif key == Qt.Key.Key_Home:
            plot.fit()
        else:
            event.ignore()

    def drawForeground(self, painter: QPainter, _: QRectF) -> None:
        plot = self.owner
        area = plot.view.mapRectToScene(plot.view.rect())
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        keys = [(ln.name, colour_of(ln, i), ln.dashed) for i, ln in enumerate(plot.lines)]
        legend = [key for key, line in zip(keys, plot.lines, strict=True) if line.in_legend]
        header = QRectF(12, 0, self.width() - 12 - 64, labels.HEADER)
        labels.paint_header(painter, header, plot.title, legend if len(legend) > 1 else [])
        if self.chart.isVisible():
            labels.paint_marks(painter, area, [self._place(mark, area) for mark in plot.marks])
            self._paint_crosshair(painter, area, keys)
            bottom = QRectF(area.left(), self.height() - 18, area.width(), 16)
            labels.paint_caption(painter, bottom, plot.x_label)
            painter.rotate(-90)
            labels.paint_caption(
                painter, QRectF(-area.bottom(), 4, area.height(), 16), plot.y_label
            )
        else:
            labels.paint_caption(painter, QRectF(self.rect()), plot.placeholder)
        painter.restore()

    def _paint_crosshair(self, painter: QPainter, area: QRectF, keys: list[labels.Key]) -> None:
        plot, readings = self.owner, self.owner.readings()
        if plot.crosshair is None or not readings:
            return
        place = min(
            (plot.traces[i].x[p] for i, p in readings), key=lambda x: abs(x - plot.crosshair)
        )
        left = area.left() + float(plot.view.pixels(place, np.zeros(1))[0])
        painter.setPen(theme.colour("faint"))
        painter.drawLine(QPointF(left, area.top()), QPointF(left, area.bottom()))
        rows = []
        for index, point in readings:
            trace = plot.traces[index]
            y = trace.ys["y"][point]
            rows.append((keys[index], short(10**y if plot.log_y else y)))
            spot = area.topLeft() + QPointF(*map(float, plot.view.pixels(trace.x[point], y)))
            if np.isfinite(y) and area.contains(spot):
                painter.setPen(theme.colour("canvas"))
                painter.setBrush(keys[index][1])
                painter.drawEllipse(spot, 4, 4)
        heading = f"{plot.x_label} {short(self._value(place), 6)}".strip()
        labels.paint_readout(painter, area, left, heading, rows)

    def _place(self, mark: Mark, area: QRectF) -> tuple[float, float | None, str]:
        plot = self.owner
        x, y = plot.view.pixels(placed(mark.x, plot.log_x), placed(mark.y or 0, plot.log_y))
        if not np.isfinite(x) or (mark.y is not None and not np.isfinite(y)):
            return -1, None, ""
        return area.left() + float(x), None if mark.y is None else area.top() + float(y), mark.text

    def _x_at(self, position: QPointF) -> float | None:
        view = self.owner.view
        inside = view.sceneBoundingRect().contains(position)
        return view.mapSceneToView(position).x() if inside else None

    def _value(self, x: float) -> float:
        return 10 ** min(x, 300) if self.owner.log_x else x

    def _hover(self, x: float | None) -> None:
        if x != self.owner.crosshair:
            self.owner.set_crosshair(x)
            self.owner.hovered.emit(x)
