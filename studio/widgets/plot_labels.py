"""The words on a plot: its title and legend, its marks and the crosshair's read-out.

All are painted as plain text, so a name that looks like markup stays a name.
"""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen

from studio import theme
from studio.widgets.canvas import fill

HEADER = 34
ROW = 18
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
Key = tuple[str, QColor, bool]  # a name, its colour, and whether it is dashed


def paint_header(painter: QPainter, area: QRectF, title: str, keys: Sequence[Key]) -> None:
    """The title, then as much of the legend as fits."""
    left = area.left() + _text(painter, area, title, "text", 13, 600) + 18
    metrics = QFontMetricsF(theme.font(12))
    for index, (name, colour, dashed) in enumerate(keys):
        width = min(metrics.horizontalAdvance(name) + 2, 170)
        rest = 28 if index < len(keys) - 1 else 0
        if left + 18 + width + rest > area.right():
            box = QRectF(left, area.top(), 40, area.height())
            _text(painter, box, f"+{len(keys) - index}", "faint")
            return
        _swatch(painter, QPointF(left, area.center().y()), colour, dashed)
        _text(painter, QRectF(left + 18, area.top(), width, area.height()), name, "muted")
        left += 18 + width + 12


def paint_marks(
    painter: QPainter, area: QRectF, marks: Sequence[tuple[float, float | None, str]]
) -> None:
    """Marks in pixels. A label goes in the first of three rows with room for it, or is left out."""
    metrics, taken = QFontMetricsF(theme.font(11)), list[QRectF]()
    for x, y, text in marks:
        if not area.contains(x, area.center().y() if y is None else y):
            continue
        width = min(metrics.horizontalAdvance(text) + 2, 200)
        if y is None:
            painter.setPen(QPen(theme.colour("faint"), 1, Qt.PenStyle.DotLine))
            painter.drawLine(QPointF(x, area.top()), QPointF(x, area.bottom()))
            left = x + 4 if x + 4 + width < area.right() else x - 4 - width
            boxes = [QRectF(left, area.top() + 15 * row, width, 14) for row in range(3)]
        else:
            painter.setPen(QPen(theme.colour("text"), 1.3))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawEllipse(QPointF(x, y), 6, 6)
            left = max(area.left(), min(x - width / 2, area.right() - width))
            boxes = [QRectF(left, y - 24 if y - 24 > area.top() else y + 10, width, 14)]
        if box := next((b for b in boxes if not any(map(b.intersects, taken))), None):
            taken.append(box)
            fill(painter, box.adjusted(-3, 0, 1, 0), theme.colour("canvas", 0.9), 3)
            _text(painter, box, text, "muted", 11)


def paint_readout(
    painter: QPainter, area: QRectF, x: float, heading: str, rows: Sequence[tuple[Key, str]]
) -> None:
    """A card beside the crosshair with each line's value."""
    room = max(1, int(area.height() / ROW) - 2)
    if len(rows) > room:  # solid lines first
        heading = f"{heading} ({room} of {len(rows)})"
        rows = sorted(rows, key=lambda row: row[0][2])[:room]
    measure = QFontMetricsF(theme.font(12, 600)).horizontalAdvance
    names = min(max((measure(key[0]) for key, _ in rows), default=0), 220)
    values = max((measure(value) for _, value in rows), default=0)
    width = max(names + values + 50, measure(heading) + 22)
    left = x + 12 if x + 12 + width < area.right() else max(0, x - 12 - width)
    card = QRectF(left, area.top() + 2, width, ROW * (len(rows) + 1) + 10)
    painter.setPen(theme.colour("outline"))
    painter.setBrush(theme.colour("raised", 0.96))
    painter.drawRoundedRect(card, 6, 6)
    line = QRectF(left + 10, card.top() + 5, width - 20, ROW)
    _text(painter, line, heading, "muted")
    for (name, colour, dashed), value in rows:
        line.translate(0, ROW)
        _swatch(painter, QPointF(line.left(), line.center().y()), colour, dashed)
        _text(painter, line.adjusted(18, 0, -values - 8, 0), name, "text")
        painter.setFont(theme.font(12, 600))
        painter.drawText(line, RIGHT, value)


def paint_caption(painter: QPainter, area: QRectF, text: str) -> None:
    painter.setFont(theme.font(11))
    painter.setPen(theme.colour("faint"))
    painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)


def _swatch(painter: QPainter, start: QPointF, colour: QColor, dashed: bool) -> None:
    painter.setPen(QPen(colour, 2.5, c=Qt.PenCapStyle.RoundCap))
    for begin, end in ((1, 3), (9, 11)) if dashed else ((1, 11),):
        painter.drawLine(start + QPointF(begin, 0), start + QPointF(end, 0))


def _text(
    painter: QPainter, box: QRectF, text: str, ink: str, size: int = 12, weight: int = 400
) -> float:
    painter.setFont(theme.font(size, weight))
    painter.setPen(theme.colour(ink))
    metrics = QFontMetricsF(painter.font())
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, box.width())
    painter.drawText(box, LEFT, text)
    return metrics.horizontalAdvance(text)
