"""Every head as a thumbnail, a row for each layer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QContextMenuEvent, QImage, QKeyEvent, QPainter

from engine.inspection.parts import Part, Site
from studio import theme
from studio.pages.inspect.focus import Focus
from studio.pages.inspect.views.view import View
from studio.widgets import shading
from studio.widgets.canvas import LEFT, RIGHT, fill, outline, write

if TYPE_CHECKING:
    from studio.pages.inspect.subject import Subject

SECTIONS = {"encoder": "Encoder", "decoder": "Decoder", "cross": "Cross-attention"}
MOVES = {
    Qt.Key.Key_Left: (0, -1),
    Qt.Key.Key_Right: (0, 1),
    Qt.Key.Key_Up: (-1, 0),
    Qt.Key.Key_Down: (1, 0),
}
LARGEST_CELL = 170


class HeadGrid(View):
    """Hovering previews a head and a click selects it. A right click or Delete switches it off."""

    title = "Heads"
    needs = ("encoder",)

    def __init__(self, focus: Focus, compact: bool = False) -> None:
        super().__init__(focus)
        self.compact = compact
        self._over: Part | None = None
        self._images: dict[Part, QImage] = {}
        self._imaged: object = None
        self._source: object = None

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.thumbnails()

    def rows(self) -> list[Site]:
        order = list(SECTIONS)
        return sorted(self.scene.sites, key=lambda site: order.index(site.section))

    def boxes(self) -> dict[Part, QRectF]:
        """Where each head is, and each layer's label."""
        rows = self.rows()
        if not rows:
            return {}
        sections = list(dict.fromkeys(site.section for site in rows))
        columns = max(site.heads for site in rows)
        left, top = (0, 0) if self.compact else (34, 20)
        heading = (5 if self.compact else 22) * (len(sections) > 1)
        across = (self.width() - left - 4) / columns
        down = min((self.height() - top - 4 - heading * len(sections)) / len(rows), LARGEST_CELL)
        stretch = 4 if self.compact else 2.3 if down < 26 else 1.3  # the most width for a height
        stretch = stretch if self.scene.picture is None else 1
        across, down = min(across, down * stretch, LARGEST_CELL), min(down, across)
        gap = min(max(round(down / 12), 1), 8)
        x = (self.width() + left - across * columns + gap) / 2
        boxes = {}
        for index, site in enumerate(rows):
            line = round(top + 2 + index * down + heading * (sections.index(site.section) + 1))
            size = max(int(across) - gap, 1), max(int(down) - gap, 1)
            boxes[Part(site.name)] = QRectF(x - left, line, left - 4 * bool(left), size[1])
            for head in range(site.heads):
                boxes[Part(site.name, head)] = QRectF(round(x + head * across), line, *size)
        return boxes

    def paint(self, painter: QPainter) -> None:
        boxes, rows = self.boxes(), self.rows()
        key = (self.focus.skip_first, theme.is_dark())
        if self._source is not self.answer or self._imaged != key:
            self._images, self._source, self._imaged = {}, self.answer, key
        for site in rows:
            for head in range(site.heads):
                self._paint_head(painter, site, head, boxes[Part(site.name, head)])
        if not self.compact and rows:
            self._paint_labels(painter, rows, boxes)
        for part, ink, width in ((self._over, "text", 1), (self.focus.selected, "accent", 2)):
            if part in boxes and part.head is not None:
                outline(painter, boxes[part], ink, width)
        if (
            self._over in boxes
            and self._over.head is not None
            and (switch := _switch(boxes[self._over]))
        ):
            fill(painter, switch, "raised", 5)
            theme.icon("power-bold", "text").paint(painter, switch.toRect().adjusted(4, 4, -4, -4))

    def part_at(self, at: QPointF) -> Part | None:
        boxes = self.boxes() if self.answer is not None else {}
        return next(
            (
                part
                for part, box in boxes.items()
                if box.adjusted(-4, -4, 4, 4).contains(at)
                and (box.contains(at) or part == self._over)
            ),
            None,
        )

    def point(self, at: QPointF) -> None:
        part = self.part_at(at)
        if part != self._over:
            self._over = part
            self.focus.preview(part if part and part.head is not None else None)
            self.setCursor(
                Qt.CursorShape.PointingHandCursor if part else Qt.CursorShape.ArrowCursor
            )
            self.setToolTip("Switch this layer off or on" if part and part.head is None else "")
            self.update()

    def press(self, at: QPointF) -> None:
        if part := self.part_at(at):
            if part.head is None or _switch(self.boxes()[part]).contains(at):
                self.focus.toggled.emit(part)
            if part.head is not None:
                self.focus.select(part)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if part := self.part_at(QPointF(event.pos())):
            self.focus.toggled.emit(part)
            if part.head is not None:
                self.focus.select(part)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.answer and (move := MOVES.get(Qt.Key(event.key()))):
            (site, head), rows = self.scene.head(self.focus.question), self.rows()
            site = rows[min(max(rows.index(site) + move[0], 0), len(rows) - 1)]
            self.focus.select(Part(site.name, min(max(head + move[1], 0), site.heads - 1)))
        elif self.answer and event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.focus.toggled.emit(self.focus.selected)
        else:
            event.ignore()

    def _paint_head(self, painter: QPainter, site: Site, head: int, box: QRectF) -> None:
        part = Part(site.name, head)
        if part not in self._images or self._images[part].size() != box.size().toSize() * 2:
            self._images[part] = self._thumbnail(self.answer[site.name][head], box)
        off = self.scene.is_off(site, head)
        painter.setOpacity(0.2 if off else 1)
        painter.drawImage(box, self._images[part])
        painter.setOpacity(1)
        if box.height() > 24:
            outline(painter, box, "border")
        if off:
            side = int(min(box.height() - 2, 18))
            mark = QRect(0, 0, side, side)
            mark.moveCenter(box.center().toPoint())
            theme.icon("power-bold", "warning").paint(painter, mark)

    def _thumbnail(self, weights: np.ndarray, box: QRectF) -> QImage:
        """At twice the box's size, which is sharp on any screen."""
        size, picture = box.size().toSize() * 2, self.scene.picture
        if picture is not None:
            step = max(len(picture) // size.height(), 1)
            return shading.overlay(picture[::step, ::step], weights).scaled(size)
        weights = weights[:, int(self.focus.skip_first and weights.shape[1] > 1) :]
        return shading.heat(shading.pooled(weights, box.height(), box.width())).scaled(size)

    def _paint_labels(self, painter: QPainter, rows: list[Site], boxes: dict[Part, QRectF]) -> None:
        several = len({site.section for site in rows}) > 1
        widest = max(rows, key=lambda site: site.heads)
        top = boxes[Part(rows[0].name)].top() - 18 - 20 * several
        for head in range(widest.heads):
            box = boxes[Part(widest.name, head)]
            if box.width() > 13 or head % 4 == 0:
                named = f"Head {head}" if box.width() > 60 else str(head)
                write(painter, QRectF(box.left() - 6, top, box.width() + 12, 14), named, "faint")
        for site in rows:
            box = boxes[Part(site.name)]
            over = self._over == Part(site.name)
            ink = "warning" if self.scene.is_off(site, None) else "text" if over else "faint"
            if box.height() > 9 or site.number % 4 == 0:
                write(painter, box.adjusted(0, 0, -4, 0), f"L{site.number}", ink, align=RIGHT)
            if several and site.number == 0:
                heading = QRectF(box.right() + 4, box.top() - 19, 200, 16)
                write(painter, heading, SECTIONS[site.section], "muted", theme.font(11, 600), LEFT)


def _switch(box: QRectF) -> QRectF:
    """The button in a thumbnail's corner, if there is room for one."""
    return QRectF(box.right() - 24, box.top() + 4, 20, 20) if box.height() >= 48 else QRectF()
