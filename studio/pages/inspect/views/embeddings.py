"""The map of token embeddings, with a search and each token's nearest neighbours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QImage, QMouseEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QLineEdit

from engine.inspection.parts import visible
from studio import theme
from studio.pages.inspect.focus import Focus
from studio.pages.inspect.views.view import TOKENS, View
from studio.widgets.canvas import LEFT, NOWHERE, callout, fill, ranked_bar, width_of, write
from studio.widgets.layout import STRETCH, column, row

if TYPE_CHECKING:
    from studio.pages.inspect.subject import Subject

LIST, LIST_TOP, ROW = 190, 66, 26
MOST_DOTS, MOST_LABELS = 1500, 160  # more dots than that are drawn as a cloud


class Embeddings(View):
    title = "Embeddings"
    hint = (
        "The vocabulary on its first two principal components. Scroll to zoom; click a token for "
        "its neighbours by cosine."
    )
    needs = ("word", *TOKENS)

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.search = QLineEdit(placeholderText="Find a token", clearButtonEnabled=True)
        self.search.setAccessibleName("Find a token")
        self.search.setFixedWidth(LIST)
        self.search.textChanged.connect(lambda text: focus.ask(word=text))
        self.setLayout(column(row(STRETCH, self.search), STRETCH))
        self._zoom, self._shift, self._pointer = 1.0, np.zeros(2), NOWHERE

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.embeddings()

    def arrays(self) -> dict[str, Any]:
        return {"tokens": self.answer[0].tokens, "points": self.answer[0].points}

    def area(self) -> QRectF:
        return QRectF(0, 0, max(self.width() - LIST - 20, 60), max(self.height(), 60))

    def places(self) -> np.ndarray:
        """Every token's place in the widget."""
        points, area = np.nan_to_num(self.answer[0].points.T), self.area()
        low, high = (np.array([[reduce(axis)] for axis in points]) for reduce in (np.min, np.max))
        room = np.array([[area.width() - 70], [area.height() - 44]])
        return (
            (points - low) / np.maximum(high - low, 1e-9) * room + 18
        ).T * self._zoom + self._shift

    def paint(self, painter: QPainter) -> None:
        chart, token, near = self.answer
        area, places = self.area(), self.places()
        x, y = places.T
        inside = np.flatnonzero((x >= 0) & (y >= 0) & (x < area.width()) & (y < area.height()))
        painter.setClipRect(area)
        if len(inside) > MOST_DOTS:
            painter.drawImage(area, _cloud(places[inside], area))
        else:
            for across, down in places[inside].tolist():
                fill(painter, QRectF(across - 2.5, down - 2.5, 5, 5), theme.series(0, 0.55), 2.5)
        marked = [] if token is None else [token, *(index for index, _ in near)]
        for index in reversed(marked):
            painter.setPen(theme.series(1, 0.4))
            painter.drawLine(QLineF(*places[token], *places[index]))
            size = 5 if index == token else 3.5
            fill(
                painter,
                QRectF(x[index] - size, y[index] - size, 2 * size, 2 * size),
                theme.series(1),
                size,
            )
        taken: list[QRectF] = []
        others = (
            inside[:: len(inside) // MOST_LABELS + 1].tolist() if len(inside) <= MOST_DOTS else []
        )
        for index in dict.fromkeys([*marked, *others]):
            label, font = visible(chart.tokens[index]), theme.mono(12)
            box = QRectF(x[index] + 6, y[index] - 7, width_of(label, font) + 4, 14)
            if not any(box.intersects(other) for other in taken):
                taken.append(box)
                if index in marked:
                    fill(painter, box, theme.colour("canvas", 0.8), 3)
                write(painter, box, label, "text" if index in marked else "muted", font)
        note = f"{len(places):,} tokens; these two axes hold {chart.explained:.0%} of the variance"
        write(painter, QRectF(0, area.bottom() - 14, area.width(), 14), note, "faint", align=LEFT)
        painter.setClipping(False)
        self._paint_list(painter)
        if area.contains(self._pointer) and (pointed := self._token_at(self._pointer)) is not None:
            callout(painter, self._pointer, visible(chart.tokens[pointed]), area)

    def point(self, at: QPointF) -> None:
        self._pointer = at
        self.update()

    def press(self, at: QPointF) -> None:
        if self.answer is not None and (token := self._token_at(at)) is not None:
            self.focus.ask(word=token)

    def wheelEvent(self, event: QWheelEvent) -> None:
        zoom = min(max(self._zoom * 1.003 ** event.angleDelta().y(), 1), 500)
        at, size = np.array(event.position().toTuple()), np.array(self.area().size().toTuple())
        self._shift = (at - (at - self._shift) * zoom / self._zoom).clip(size * (1 - zoom), 0)
        self._zoom = zoom
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._zoom, self._shift = 1.0, np.zeros(2)
        self.update()

    def _paint_list(self, painter: QPainter) -> None:
        (chart, token, near), left = self.answer, self.width() - LIST
        heading = (
            "No token is spelt like that"
            if token is None
            else f"Nearest to “{visible(chart.tokens[token])}”"
        )
        write(
            painter,
            QRectF(left, LIST_TOP - 24, LIST, 18),
            heading,
            "muted",
            theme.font(12, 500),
            LEFT,
        )
        for place, (index, cosine) in enumerate(near):
            box = QRectF(left, LIST_TOP + place * ROW, LIST, ROW - 3)
            if box.contains(self._pointer):
                fill(painter, box, "hover")
            label = visible(chart.tokens[index])
            ranked_bar(
                painter, box, label, cosine, f"{cosine:.2f}", theme.mono(12), figure_width=40
            )

    def _token_at(self, at: QPointF) -> int | None:
        if not self.area().contains(at):
            near, place = self.answer[2], int((at.y() - LIST_TOP) // ROW)
            return near[place][0] if 0 <= place < len(near) else None
        x, y = self.places().T
        reach = np.hypot(x - at.x(), y - at.y())
        return int(reach.argmin()) if reach.min() < 12 else None


def _cloud(places: np.ndarray, area: QRectF) -> QImage:
    """Cells of two pixels, each the stronger for the points in it."""
    rows, columns = int(area.height()) // 2 + 1, int(area.width()) // 2 + 1
    x, y = (places // 2).astype(int).T
    counts = np.bincount(y * columns + x, minlength=rows * columns).reshape(rows, columns)
    pixels = np.empty((rows, columns, 4), np.uint8)
    pixels[:] = np.array(theme.series(0).getRgb())
    pixels[..., 3] = 255 * (1 - 0.72 ** np.arange(16))[counts.clip(max=15)]
    return QImage(pixels.data, columns, rows, QImage.Format.Format_RGBA8888).copy()
