"""The logit lens: what each layer would predict at each position."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter, QWheelEvent

from engine.inspection.parts import visible
from studio import theme
from studio.pages.inspect.views.view import TOKENS, View
from studio.widgets import shading
from studio.widgets.canvas import NOWHERE, RIGHT, callout, fill, outline, write
from studio.widgets.heatmap import BAR_ROOM, draw_colour_bar

if TYPE_CHECKING:
    from studio.pages.inspect.subject import Subject

NAMES, HEADER = 112, 32


class Lens(View):
    title = "Logit lens"
    hint = (
        "What the model would predict at each token if it ended at that layer, shaded by how sure"
        " it is. Scroll for other tokens."
    )
    needs = TOKENS
    _pointer, _first, _turned = NOWHERE, 0, 0

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.lens()

    def arrays(self) -> dict[str, Any]:
        return vars(self.answer)

    def columns(self) -> range:
        """The positions that fit. They stay put until the chosen token leaves them."""
        lens = self.answer
        longest = max(len(visible(best[0])) for best in lens.labels[-1])
        count = min(
            max((self.width() - NAMES - BAR_ROOM) // min(max(8 * longest + 10, 32), 84), 1),
            len(lens.positions),
        )
        chosen = self.scene.token(self.focus.question, self.scene.last)
        first = min(max(self._first, chosen - count + 1), chosen)
        self._first = min(max(first, lens.positions.start), lens.positions.stop - count)
        return range(self._first, self._first + count)

    def paint(self, painter: QPainter) -> None:
        lens, columns, stack = self.answer, self.columns(), self.scene.last
        token, pointed = self.focus.token(self.scene, stack), ""
        named = str if self.scene.spec.head.kind == "classes" else visible
        for row, layer in enumerate(lens.layers):
            box = self._box(row, 0, len(columns))
            if box.height() >= 10 or row % 2 == 0:
                write(painter, QRectF(0, box.top(), NAMES - 10, box.height()), layer, align=RIGHT)
        write(
            painter,
            QRectF(0, self._box(-1, 0, 1).top(), NAMES - 10, HEADER - 8),
            "Input",
            "text",
            theme.font(11, 600),
            RIGHT,
        )
        for column, position in enumerate(columns):
            box, at = self._box(-1, column, len(columns)), position - lens.positions.start
            fill(painter, box, "accent_fill" if position == token else "hover")
            write(
                painter,
                box,
                self.scene.labels[stack][position],
                "on_accent" if position == token else "text",
                theme.mono(12),
            )
            for row in range(len(lens.layers)):
                box = self._box(row, column, len(columns))
                labels = lens.labels[row][at]
                chances = lens.probabilities[row, at]
                ground = shading.shade(chances[0])
                fill(painter, box, ground, 3)
                font = theme.mono(min(12, max(int(box.height()) - 1, 7)))
                write(
                    painter,
                    box.adjusted(2, 0, -2, 0),
                    named(labels[0]),
                    shading.ink_on(ground),
                    font,
                )
                if box.contains(self._pointer):
                    outline(painter, box, "text", radius=3)
                    pointed = "\n".join(
                        f"{chance:6.1%}  {named(label)}"
                        for label, chance in zip(labels, chances, strict=True)
                    )
        corner = self._box(len(lens.layers) - 1, len(columns) - 1, len(columns))
        cells = corner.united(self._box(0, 0, len(columns)))
        draw_colour_bar(painter, cells, shading.ramp(theme.is_dark()), "{:.0%}".format)
        if pointed:
            callout(painter, self._pointer, pointed, QRectF(self.rect()))

    def point(self, at: QPointF) -> None:
        self._pointer = at
        if self.answer is not None:
            self.focus.point(self.scene.last, self._position_at(at))
            self.update()

    def press(self, at: QPointF) -> None:
        if self.answer is not None and (position := self._position_at(at)) >= 0:
            self.focus.choose(self.scene.last, position)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._turned += event.angleDelta().y() + event.angleDelta().x()
        if self.answer is not None and abs(self._turned) >= 120:
            columns, stack = self.columns(), self.scene.last
            beyond = columns.start - 3 if self._turned > 0 else columns.stop + 2
            self._turned = 0
            self.focus.choose(stack, min(max(beyond, 0), len(self.scene.tokens[stack]) - 1))

    def _position_at(self, at: QPointF) -> int:
        columns = self.columns()
        lefts = [self._box(0, column, len(columns)) for column in range(len(columns))]
        return next(
            (
                p
                for p, box in zip(columns, lefts, strict=True)
                if -1 <= at.x() - box.left() <= box.width() + 1
            ),
            -1,
        )

    def _box(self, row: int, column: int, columns: int) -> QRectF:
        """Row -1 holds the input's tokens."""
        rows = len(self.answer.layers)
        across = min((self.width() - NAMES - BAR_ROOM) / columns, 140)
        down = min((self.height() - HEADER - 2) / rows, 44)
        top = (self.height() - HEADER - down * rows) // 2
        if row < 0:
            return QRectF(NAMES + column * across, top, across - 2, HEADER - 8)
        return QRectF(NAMES + column * across, top + HEADER + row * down, across - 2, down - 2)
