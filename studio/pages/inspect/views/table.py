"""One head's table as a heatmap, alone or beside the grid of all heads."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter, QResizeEvent

from studio.pages.inspect.focus import Focus, Scene
from studio.pages.inspect.views.grid import HeadGrid
from studio.pages.inspect.views.picture import Overlay
from studio.pages.inspect.views.view import View
from studio.widgets.canvas import write
from studio.widgets.heatmap import Heatmap
from studio.widgets.layout import row

if TYPE_CHECKING:
    from studio.pages.inspect.subject import Subject

ROOM_FOR_PREVIEW = 640


class Table(View):
    title = "Heatmap"
    hint = (
        "Each row is a token, and its colours are what it reads. Scroll to zoom, drag to pan, "
        "click to choose a token."
    )
    needs = ("part",)
    skips = True

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.heatmap = Heatmap("Attention weights")
        self.heatmap.pointed.connect(self._pointed)
        self.heatmap.clicked.connect(lambda row, _: focus.choose(self.answer[0].stack, row))
        self.setLayout(row(self.heatmap))
        self.setFocusProxy(self.heatmap)
        self._shown: tuple[object, int] = (None, 0)
        self._column = -1

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.table()

    def refresh(self) -> None:
        site, _, table = self.answer
        first = int(self.focus.skip_first and table.shape[1] > 1)
        if self._shown[0] is not table or self._shown[1] != first:
            self._shown, labels = (table, first), self.scene.labels
            self.heatmap.set_table(
                table[:, first:], labels[site.stack], labels[site.source][first:]
            )
        pointer = self.focus.pointer
        column = self._column if self._column >= 0 else pointer.get(site.source, -1) - first
        chosen = self.scene.token(self.focus.question, site.stack)
        self.heatmap.mark(chosen, (pointer.get(site.stack, -1), column))

    def arrays(self) -> dict[str, Any]:
        site, _, table = self.answer
        tokens = self.scene.tokens
        return {"attention": table, "queries": tokens[site.stack], "keys": tokens[site.source]}

    def _pointed(self, row: int, column: int) -> None:
        if self.answer is not None:
            self._column = column
            self.focus.point(self.answer[0].stack, row)
            self.refresh()


class Overview(View):
    title = "All heads"
    hint = "Click a head to select it, and right-click to switch it off."
    needs = ("part", "encoder")
    skips = True

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.grid, self.table, self.overlay = HeadGrid(focus), Table(focus), Overlay(focus)
        self.setLayout(row((self.grid, 1), (self.table, 1), (self.overlay, 1), spacing=16))
        self.table.setContentsMargins(0, 20, 0, 0)  # level with the first row of heads
        self.setFocusProxy(self.grid)
        self._arrange()

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.overview()

    def present(self, scene: Scene, answer: Any) -> None:
        super().present(scene, answer)
        self.grid.present(scene, answer[0])
        (self.table if scene.picture is None else self.overlay).present(scene, answer[1])
        self._arrange()

    def paint(self, painter: QPainter) -> None:
        if self.table.isVisible():
            site, head, _ = self.answer[1]
            area = self.table.heatmap.area().translated(self.table.heatmap.mapTo(self, QPointF()))
            above = QRectF(area.center().x() - 160, area.top() - 20, 320, 16)
            write(painter, above, f"{site.title(head)}: each row reads the columns")

    def arrays(self) -> dict[str, Any]:
        return self.table.arrays() if self.scene.picture is None else self.overlay.arrays()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        room = self.width() >= ROOM_FOR_PREVIEW and self.answer is not None
        self.table.setVisible(room and self.scene.picture is None)
        self.overlay.setVisible(room and self.scene.picture is not None)
