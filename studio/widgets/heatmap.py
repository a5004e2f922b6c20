"""A table of weights in colour, with labels on both axes that stay readable at any zoom."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QMouseEvent, QPainter, QWheelEvent

from studio import theme
from studio.widgets import shading
from studio.widgets.canvas import LEFT, NOWHERE, RIGHT, Canvas, callout, outline, width_of, write

FEWEST_CELLS, LARGEST_CELL, BAR_ROOM = 4, 56, 58
LONGEST_LABEL = 12  # characters
ZOOM_KEYS = {Qt.Key.Key_Plus: 0.7, Qt.Key.Key_Equal: 0.7, Qt.Key.Key_Minus: 1 / 0.7}


class Heatmap(Canvas):
    """The wheel or + and - zoom, dragging pans, and a double click shows all of it again."""

    pointed = Signal(int, int)  # row and column, or -1 and -1
    clicked = Signal(int, int)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.values = np.zeros((0, 0), np.float32)
        self.labels: tuple[Sequence[str], Sequence[str]] = ((), ())
        self.chosen = -1  # a row
        self.lit = (-1, -1)
        self._zoom, self._centre = 1.0, np.array([0.5, 0.5])
        self._top, self._longest = 0.0, [1, 1]
        self._pointer, self._grabbed, self._dragged = NOWHERE, NOWHERE, False
        self._drawn: tuple[object, QImage] = (None, QImage())

    def set_table(self, values: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> None:
        """The zoom is kept for a table of the same height."""
        if len(values) != len(self.values):
            self._zoom = 1.0
        self.values, self.labels, self._top = values, (rows, columns), shading.largest(values)
        self._longest = [min(max(map(len, axis), default=1), LONGEST_LABEL) for axis in self.labels]
        self._drawn = (None, QImage())
        self.update()

    def mark(self, chosen: int, lit: tuple[int, int]) -> None:
        """Pick out a row for good, and a row and a column for the moment."""
        self.chosen, self.lit = chosen, lit
        self.update()

    def shown(self) -> tuple[range, range]:
        """The rows and the columns in view."""
        spans = []
        for count, centre in zip(self.values.shape, self._centre, strict=True):
            size = min(count, max(FEWEST_CELLS, round(count * self._zoom)))
            first = min(max(round(centre * count - size / 2), 0), count - size)
            spans.append(range(first, first + size))
        return spans[0], spans[1]

    def area(self) -> QRectF:
        rows, columns = self.shown()
        left, below = (7 * longest + 10 for longest in self._longest)
        room = QRectF(left, 2, self.width() - left - BAR_ROOM, self.height() - below - 4)
        down = min(room.height() / len(rows), LARGEST_CELL)
        across = min(room.width() / len(columns), 1.5 * down, LARGEST_CELL)
        area = QRectF(
            0,
            0,
            max(across * len(columns), 1),
            max(min(down, across * (1.5 if across < 16 else 1)) * len(rows), 1),
        )
        area.moveTo(room.center().x() - area.width() / 2, room.top())
        return QRectF(area.toRect())

    def cell(self, row: int, column: int) -> QRectF:
        area, (rows, columns) = self.area(), self.shown()
        across, down = area.width() / len(columns), area.height() / len(rows)
        corner = QPointF((column - columns.start) * across, (row - rows.start) * down)
        return QRectF(0, 0, across, down).translated(area.topLeft() + corner)

    def cell_at(self, at: QPointF) -> tuple[int, int]:
        if not self.values.size or not self.area().contains(at):
            return -1, -1
        row, column = (
            span[min(int(share * len(span)), len(span) - 1)]
            for span, share in zip(self.shown(), self._shares(at), strict=True)
        )
        return row, column

    def draw(self, painter: QPainter) -> None:
        if not self.values.size:
            return
        area, (rows, columns) = self.area(), self.shown()
        painter.drawImage(area, self._image(area))
        outline(painter, area, "border")
        for row, ink in (
            (self.lit[0], theme.colour("text", 0.3)),
            (self.chosen, theme.colour("accent", 0.8)),
        ):
            if row in rows:
                band = self.cell(row, columns[0]).united(self.cell(row, columns[-1]))
                outline(painter, band, ink, radius=1)
        if self.lit[1] in columns:
            band = self.cell(rows[0], self.lit[1]).united(self.cell(rows[-1], self.lit[1]))
            outline(painter, band, theme.colour("text", 0.3), radius=1)
        self._draw_labels(painter, area, 0)
        self._draw_labels(painter, area, 1)
        draw_weight_bar(painter, area, self._top)
        row, column = self.cell_at(self._pointer)
        if row >= 0:
            pair = f"{self.labels[0][row]} → {self.labels[1][column]}"
            callout(
                painter,
                self._pointer,
                f"{pair}  {self.values[row, column]:.2%}",
                QRectF(self.rect()),
            )

    def point(self, at: QPointF) -> None:
        if self._grabbed != NOWHERE and at != NOWHERE:
            self._dragged |= (at - self._grabbed).manhattanLength() > 4
            if self._dragged:
                self._move(
                    self._zoom, (self._shares(self._pointer) - self._shares(at)) * self._zoom
                )
        self._pointer = at
        self.pointed.emit(*self.cell_at(at))
        self.update()

    def press(self, at: QPointF) -> None:
        if self.values.size:
            self._pointer, self._grabbed, self._dragged = at, at, False

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        row, column = self.cell_at(self._grabbed)
        self._grabbed = NOWHERE
        if row >= 0 and not self._dragged:
            self.clicked.emit(row, column)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._move(1.0, np.zeros(2))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom(0.998 ** event.angleDelta().y(), event.position())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.values.size and (factor := ZOOM_KEYS.get(Qt.Key(event.key()))):
            self._centre[:] = (max(self.chosen, 0) + 0.5) / len(self.values)
            self.zoom(factor, self.area().center())
        else:
            super().keyPressEvent(event)

    def zoom(self, factor: float, at: QPointF) -> None:
        """Show `factor` times as many cells, and keep the one at a point where it is."""
        if self.values.size:
            zoom = min(1.0, max(self._zoom * factor, FEWEST_CELLS / max(self.values.shape)))
            self._move(zoom, (self._shares(at).clip(0, 1) - 0.5) * (self._zoom - zoom))

    def _move(self, zoom: float, shift: np.ndarray) -> None:
        self._zoom, self._centre = zoom, (self._centre + shift).clip(zoom / 2, 1 - zoom / 2)
        self.update()

    def _shares(self, at: QPointF) -> np.ndarray:
        area = self.area()
        return np.array(
            [(at.y() - area.top()) / area.height(), (at.x() - area.left()) / area.width()]
        )

    def _image(self, area: QRectF) -> QImage:
        rows, columns = self.shown()
        key = (rows, columns, area.size(), theme.is_dark())
        if self._drawn[0] != key:
            table = self.values[rows.start : rows.stop, columns.start : columns.stop]
            self._drawn = (
                key,
                shading.heat(shading.pooled(table, area.height(), area.width()), self._top),
            )
        return self._drawn[1]

    def _draw_labels(self, painter: QPainter, area: QRectF, axis: int) -> None:
        """As many as fit, and always those that are marked."""
        span, labels = self.shown()[axis], self.labels[axis]
        pitch = (area.width() if axis else area.height()) / len(span)
        font = theme.mono(min(12, max(9, int(pitch))))
        turned = axis == 1 and self._longest[1] * width_of("0", font) > max(pitch, 8)
        room = 7 if axis and not turned else 8.5
        marked = [i for i in (self.lit[axis], -1 if axis else self.chosen) if i in span]
        stride = 1 if pitch >= room else math.ceil(13 / pitch)
        plain = [
            i
            for i in span[::stride]
            if all(abs(i - m) * pitch >= room + 3 * (stride > 1) for m in marked)
        ]
        length = 7 * self._longest[axis] + 4
        painter.save()
        if turned:
            painter.translate(area.left(), area.bottom())
            painter.rotate(-90)
        for index in (*plain, *reversed(marked)):
            middle = (index - span.start + 0.5) * pitch
            if turned:
                box = QRectF(-length - 5, middle - 7, length, 14)
            elif axis:
                wide = max(pitch, length)
                box = QRectF(area.left() + middle - wide / 2, area.bottom() + 3, wide, 14)
            else:
                box = QRectF(area.left() - length - 5, area.top() + middle - 7, length, 14)
            font.setBold(index in marked)
            ink = "accent" if index in marked else "muted"
            align = Qt.AlignmentFlag.AlignHCenter if axis and not turned else RIGHT
            write(painter, box, labels[index], ink, font, align)
        painter.restore()


def draw_weight_bar(painter: QPainter, area: QRectF, top: float, power: int = 2) -> None:
    """Weights are `top` times the `power` of the share of its length."""

    def label(share: float) -> str:
        return f"{float(f'{100 * top * share**power:.2g}'):g}%"

    draw_colour_bar(painter, area, shading.ramp(theme.is_dark() or power == 1), label)


def draw_colour_bar(
    painter: QPainter, area: QRectF, colours: np.ndarray, label: Callable[[float], str]
) -> None:
    """Beside `area`. `label` says what a share of its length stands for."""
    bar = QRectF(area.right() + 14, area.top(), 8, min(area.height(), 160))
    painter.drawImage(bar, shading.image(colours[::-1, None]))
    outline(painter, bar, "border")
    for share in (0, 0.5, 1):
        box = QRectF(bar.right() + 5, bar.bottom() - 11 - share * (bar.height() - 10), 40, 12)
        write(painter, box, label(share), "muted", theme.font(10), LEFT)
