"""Attention as lines from each token up to those that it reads."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QWheelEvent
from PySide6.QtWidgets import QScrollBar

from engine.inspection.parts import Part
from studio import theme
from studio.pages.inspect.focus import Focus
from studio.pages.inspect.views.view import TOKENS, View
from studio.widgets.canvas import fill, outline, width_of, write
from studio.widgets.layout import STRETCH, column

if TYPE_CHECKING:
    from studio.pages.inspect.subject import Subject

FAINTEST, CHIP = 0.03, 26


class Lines(View):
    title = "Lines"
    hint = (
        "Tokens below read those above. The chosen token shows every head of the layer; the rest,"
        " the selected head."
    )
    needs = ("part", *TOKENS)
    skips = True

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.bar = QScrollBar(Qt.Orientation.Horizontal)
        self.bar.valueChanged.connect(self.update)
        self.bar.hide()
        self.setLayout(column(STRETCH, self.bar))
        self._edges: dict[str, np.ndarray] = {}  # of each stack's tokens, from the left
        self._measured: object = None
        self._followed: object = None

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.lines()

    def arrays(self) -> dict[str, Any]:
        return {"weights": self.answer[2], "keys": self.answer[3]}

    def refresh(self) -> None:
        if self._measured is not self.scene:
            self._measured, font = self.scene, theme.mono(14)
            for stack, labels in self.scene.labels.items():
                widths = [min(width_of(label, font), 160) + 9 for label in labels]
                self._edges[stack] = np.append(0, np.cumsum(widths))
        site = self.answer[0]
        edges = self._edges[site.stack]
        spare = max(edges[-1], self._edges[site.source][-1]) - self.width()
        self.bar.setRange(0, max(int(spare), 0))
        self.bar.setPageStep(self.width())
        self.bar.setVisible(bool(spare > 0))
        chosen = self.scene.token(self.focus.question, site.stack)
        if self._followed != (chosen, site.stack, len(edges)):
            self._followed = chosen, site.stack, len(edges)
            if not 0 < self._places(site.stack)[chosen] < self.width() - 40:
                self.bar.setValue(int((edges[chosen] / edges[-1]) * (spare + 200)) - 100)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.bar.setValue(self.bar.value() - event.angleDelta().y() - event.angleDelta().x())

    def paint(self, painter: QPainter) -> None:
        site, selected, weights, keys = self.answer
        top, bottom = self._rows()
        below, above = self._places(site.stack), self._places(site.source)
        starts, ends = (below[:-1] + below[1:]) / 2, (above[:-1] + above[1:]) / 2
        token = self.focus.token(self.scene, site.stack)
        painter.setBrush(Qt.BrushStyle.NoBrush)

        def draw(head: int, query: int, strong: bool) -> None:
            for weight, key in zip(
                weights[head, query].tolist(), keys[head, query].tolist(), strict=True
            ):
                if weight >= FAINTEST * (1 if strong else 3) and not (
                    key == 0 and self.focus.skip_first
                ):
                    nudge = strong * (head - (site.heads - 1) / 2) * min(2, 10 / site.heads)
                    width, alpha = (
                        (1 + 3.5 * weight, 0.2 + 0.8 * weight**0.5)
                        if strong
                        else (1, 0.55 * weight)
                    )
                    painter.setPen(QPen(_colour(head, alpha), width, c=Qt.PenCapStyle.FlatCap))
                    end = min(max(ends[key], -400), self.width() + 400) + nudge
                    painter.drawPath(
                        _curve(
                            QPointF(starts[query] + nudge, bottom - 4), QPointF(end, top + CHIP + 4)
                        )
                    )

        for query in self._visible(below):
            draw(selected, query, False)
        heads = [
            head
            for head in range(site.heads)
            if head != selected and not self.scene.is_off(site, head)
        ]
        for head in (*heads, selected):
            draw(head, token, True)

        read = dict(
            zip(keys[selected, token].tolist(), weights[selected, token].tolist(), strict=True)
        )
        for stack, places, y in ((site.source, above, top), (site.stack, below, bottom)):
            for index in self._visible(places):
                box = QRectF(places[index] + 1, y, places[index + 1] - places[index] - 2, CHIP)
                chosen = y == bottom and index == token
                fill(painter, box, "accent_fill" if chosen else "hover")
                if y == top and read.get(index, 0) > 0:
                    fill(painter, box, _colour(selected, 0.7 * read[index] ** 0.5))
                if self.focus.pointer.get(stack) == index and not chosen:
                    outline(painter, box, "faint", radius=4)
                write(
                    painter,
                    box,
                    self.scene.labels[stack][index],
                    "on_accent" if chosen else "text",
                    theme.mono(14),
                )
        title = self._legend()[0].translated(-50, 0)
        if title.left() >= 0:
            write(painter, title, "Heads", font=theme.font(11, 600))
        for head, box in enumerate(self._legend()):
            if head == selected:
                fill(painter, box, "pressed", 11)
            fill(painter, QRectF(box.left() + 7, box.center().y() - 4, 8, 8), _colour(head, 1), 4)
            write(
                painter,
                box.adjusted(16, 0, -3, 0),
                f"{site.number}.{head}",
                "text" if head == selected else "muted",
            )

    def point(self, at: QPointF) -> None:
        if self.answer is not None:
            self.focus.point(*self._token_at(at))

    def press(self, at: QPointF) -> None:
        if self.answer is None:
            return
        stack, token = self._token_at(at)
        if token >= 0:
            self.focus.choose(stack, token)
        for head, box in enumerate(self._legend()):
            if box.contains(at):
                self.focus.select(Part(self.answer[0].name, head))

    def _rows(self) -> tuple[float, float]:
        """The tops of the two rows of tokens."""
        height = min(self.height() - 96, 420)
        top = (self.height() - height) // 2 + 2
        return top, top + height - 4

    def _legend(self) -> list[QRectF]:
        heads = self.answer[0].heads
        pitch = min(54, self.width() / heads)
        left = (self.width() - pitch * heads) / 2
        return [
            QRectF(left + head * pitch, self._rows()[0] - 42, pitch - 2, 22)
            for head in range(heads)
        ]

    def _places(self, stack: str) -> np.ndarray:
        """The edges of a stack's tokens in the widget. Rows of two lengths scroll in proportion."""
        edges = self._edges[stack]
        if edges[-1] > self.width():
            return edges - (edges[-1] - self.width()) * self.bar.value() / max(
                self.bar.maximum(), 1
            )
        edges = edges * min(self.width() / edges[-1], 1.5)
        return edges + (self.width() - edges[-1]) / 2

    def _visible(self, places: np.ndarray) -> list[int]:
        return np.flatnonzero((places[1:] > 0) & (places[:-1] < self.width())).tolist()

    def _token_at(self, at: QPointF) -> tuple[str, int]:
        site, (top, bottom) = self.answer[0], self._rows()
        stack = site.source if at.y() < (top + bottom) / 2 else site.stack
        index = int(np.searchsorted(self._places(stack), at.x())) - 1
        inside = top <= at.y() <= bottom + CHIP and index < len(self.scene.tokens[stack])
        return stack, index if inside else -1


def _colour(head: int, alpha: float) -> QColor:
    """Past the eight series colours, they come again in another shade."""
    colour = theme.series(head, alpha)
    return colour.darker(150) if head // 8 % 2 else colour


def _curve(start: QPointF, end: QPointF) -> QPainterPath:
    middle = (start.y() + end.y()) / 2
    path = QPainterPath(start)
    path.cubicTo(QPointF(start.x(), middle), QPointF(end.x(), middle), end)
    return path
