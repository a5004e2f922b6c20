"""A widget that paints itself, and the few strokes that such widgets share."""

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from studio import theme

LEFT = Qt.AlignmentFlag.AlignLeft
CENTRE = Qt.AlignmentFlag.AlignHCenter
RIGHT = Qt.AlignmentFlag.AlignRight
NOWHERE = QPointF(-1e6, -1e6)


class Canvas(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def draw(self, painter: QPainter) -> None:
        raise NotImplementedError

    def point(self, at: QPointF) -> None:
        """The pointer has moved, or has gone to NOWHERE."""

    def press(self, at: QPointF) -> None:
        """A click."""

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.draw(painter)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.point(event.position())

    def leaveEvent(self, event: QEvent) -> None:
        self.point(NOWHERE)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.press(event.position())


def write(
    painter: QPainter,
    box: QRectF,
    text: str,
    ink: str | QColor = "muted",
    font: QFont | None = None,
    align: Qt.AlignmentFlag = CENTRE,
) -> None:
    """One line of plain text, cut short if the box is too narrow."""
    painter.setFont(font or theme.font(11))
    painter.setPen(_ink(ink))
    text = QFontMetricsF(painter.font()).elidedText(
        text, Qt.TextElideMode.ElideRight, box.width() + 1
    )
    painter.drawText(box, align | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip, text)


def fill(painter: QPainter, box: QRectF, ink: str | QColor, radius: float = 4) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(_ink(ink))
    painter.drawRoundedRect(box, radius, radius)


def outline(
    painter: QPainter, box: QRectF, ink: str | QColor, width: float = 1, radius: float = 2
) -> None:
    """A line just outside the box."""
    painter.setPen(QPen(_ink(ink), width))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRoundedRect(
        box.adjusted(-width / 2, -width / 2, width / 2, width / 2), radius, radius
    )


def ranked_bar(
    painter: QPainter,
    box: QRectF,
    label: str,
    share: float,
    figure: str,
    font: QFont,
    *,
    figure_width: float = 48,
    marked: bool = False,
) -> QRectF:
    """A label on a bar, with its figure to the right. Returns the bar's whole track."""
    track = box.adjusted(0, 0, -figure_width, 0)
    length = max(2.0, track.width() * share)  # in this order, NaN gives 2
    fill(painter, track, theme.colour("text", 0.04))
    bar = QRectF(track.left(), track.top(), length, track.height())
    fill(painter, bar, theme.colour("accent", 0.36 if marked else 0.2))
    write(painter, track.adjusted(8, 0, -4, 0), label, "text", font, LEFT)
    write(painter, box, figure, "text" if marked else "muted", theme.font(12), RIGHT)
    return track


def callout(painter: QPainter, near: QPointF, text: str, within: QRectF) -> None:
    """A read-out beside the pointer, of one line or several."""
    font, lines = theme.mono(12), text.split("\n")
    box = QRectF(0, 0, max(width_of(line, font) for line in lines) + 18, 18 * len(lines) + 10)
    box.moveTo(near.x() + 14, near.y() + 16)
    if box.right() > within.right():
        box.moveLeft(max(within.left() + 1, near.x() - 10 - box.width()))
    if box.bottom() > within.bottom():
        box.moveTop(max(within.top() + 1, near.y() - 10 - box.height()))
    fill(painter, box, "raised", 6)
    outline(painter, box, "outline", radius=6)
    for index, line in enumerate(lines):
        row = QRectF(box.left() + 9, box.top() + 5 + 18 * index, box.width(), 18)
        write(painter, row, line, "text", font, LEFT)


def width_of(text: str, font: QFont) -> float:
    return QFontMetricsF(font).horizontalAdvance(text)


def _ink(ink: str | QColor) -> QColor:
    return theme.colour(ink) if isinstance(ink, str) else ink
