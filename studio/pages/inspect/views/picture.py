"""The views of a vision transformer: on the picture, by distance, and of its positions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from engine.inspection.parts import Part, on_patches, summary_token
from studio import theme
from studio.pages.inspect.focus import Focus, Scene
from studio.pages.inspect.views.view import View
from studio.widgets import shading
from studio.widgets.canvas import NOWHERE, RIGHT, callout, fill, outline, write
from studio.widgets.heatmap import draw_weight_bar
from studio.widgets.layout import row

if TYPE_CHECKING:
    from studio.pages.inspect.subject import Subject


class Overlay(View):
    """A table's row on the picture: the row of a patch, or of what the head reads."""

    title = "Attention on the picture"

    def __init__(self, focus: Focus, caption: str = "{head}, from {token}") -> None:
        super().__init__(focus)
        self.caption, self._pointer = caption, NOWHERE

    def area(self) -> QRectF:
        side = max(min(self.width() - 60, self.height() - 30), 1)
        return QRectF((self.width() - 56 - side) // 2, 22, side, side)

    def weights(self) -> np.ndarray:
        return on_patches(self.scene.spec, self.answer[2], self._token(self.focus.question.encoder))

    def arrays(self) -> dict[str, Any]:
        return {
            "patches": self.weights(),
            "attention": self.answer[2],
            "picture": self.scene.picture,
        }

    def paint(self, painter: QPainter) -> None:
        assert self.scene.picture is not None
        area, weights, (site, head, _) = self.area(), self.weights(), self.answer
        painter.drawImage(area, shading.overlay(self.scene.picture, weights))
        draw_weight_bar(painter, area, shading.largest(weights), power=1)
        labels, chosen = self.scene.labels["encoder"], self._token(self.focus.question.encoder)
        extra, pitch = len(labels) - weights.size, area.width() / len(weights)
        for token, width in ((self.focus.pointer.get("encoder"), 1), (chosen, 2)):
            if token is not None and extra <= token < len(labels):
                down, across = divmod(token - extra, len(weights))
                box = QRectF(area.left() + across * pitch, area.top() + down * pitch, pitch, pitch)
                outline(painter, box.adjusted(1, 1, -1, -1), "on_accent", width, 1)
        reader = summary_token(self.scene.spec) if chosen is None else chosen
        named = "all patches" if reader is None else "patch " * (reader >= extra) + labels[reader]
        caption = self.caption.format(head=site.title(head), token=named)
        write(
            painter,
            QRectF(area.left(), area.top() - 22, area.width(), 18),
            caption,
            font=theme.font(12),
        )
        if (token := self._patch_at(self._pointer)) >= 0:
            text = f"{labels[token]}  {weights.flat[token - extra]:.2%}"
            callout(painter, self._pointer, text, QRectF(self.rect()))

    def point(self, at: QPointF) -> None:
        self._pointer = at
        self.focus.point("encoder", self._patch_at(at))
        self.update()

    def press(self, at: QPointF) -> None:
        token = self._patch_at(at)
        self.focus.choose("encoder", None if token in (-1, self.focus.question.encoder) else token)

    def _token(self, token: int | None) -> int | None:
        return None if token is None else self.scene.token(self.focus.question, "encoder")

    def _patch_at(self, at: QPointF) -> int:
        area = self.area()
        if self.answer is None or not area.contains(at):
            return -1
        grid, inside = len(self.weights()), (at - area.topLeft()) / (area.width() + 0.01)
        return (
            len(self.answer[2]) - grid**2 + int(inside.y() * grid) * grid + int(inside.x() * grid)
        )


class Photo(View):
    """The picture as the model gets it."""

    title = "The picture"

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMaximumHeight(224)

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.scene.picture

    def paint(self, painter: QPainter) -> None:
        side = min(self.width(), self.height())
        box = QRectF((self.width() - side) // 2, 0, side, side)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, len(self.answer) > side)
        painter.drawImage(box, shading.image(self.answer))


class Picture(View):
    title = "Picture"
    hint = (
        "Click a patch to see what it reads, and again to go back. Rollout chains all layers "
        "together."
    )
    needs = ("part",)

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.head = Overlay(focus)
        self.rollout = Overlay(focus, "Rollout through every layer, from {token}")
        self.setLayout(row(self.head, self.rollout, spacing=16))

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.rollout()

    def present(self, scene: Scene, answer: Any) -> None:
        super().present(scene, answer)
        (site, head, table), flow = answer
        self.head.present(scene, (site, head, table))
        self.rollout.present(scene, (site, head, flow))

    def arrays(self) -> dict[str, Any]:
        return self.head.arrays() | {"rollout": self.rollout.weights()}


class Distance(View):
    title = "Distance"
    hint = (
        "How far each head looks on this picture, weighted by its attention. The line is each "
        "layer's mean."
    )
    _over: Part | None = None

    @staticmethod
    def compute(subject: Subject) -> Any:
        subject.scene.head(subject.question)
        return subject.scores()["distance"]

    def arrays(self) -> dict[str, Any]:
        return dict(self.answer)

    def paint(self, painter: QPainter) -> None:
        area, dots = self._area(), self._dots()
        for pixels in np.linspace(0, self._top(), 5):
            y = self._place(0, pixels).y()
            painter.setPen(theme.colour("grid"))
            painter.drawLine(QLineF(area.left(), y, area.right(), y))
            write(
                painter,
                QRectF(0, y - 7, area.left() - 8, 14),
                f"{pixels:g} px",
                "faint",
                align=RIGHT,
            )
        means = [self._place(i, heads.mean()) for i, heads in enumerate(self.answer.values())]
        painter.setPen(QPen(theme.series(1), 2))
        painter.drawPolyline(means)
        for index, mean in enumerate(means):
            write(painter, QRectF(mean.x() - 20, area.bottom() + 6, 40, 14), f"L{index}", "faint")
        for part, dot in dots.items():
            box = QRectF(dot.x() - 4.5, dot.y() - 4.5, 9, 9)
            fill(painter, box, theme.series(0, 0.65), 4.5)
            if part in (self._over, self.focus.selected):
                outline(painter, box.adjusted(-1, -1, 1, 1), "text", 1.5, 7)
        if self._over in dots:
            site = next(site for site in self.scene.sites if site.name == self._over.layer)
            text = (
                f"{site.title(self._over.head)}  {self.answer[site.name][self._over.head]:.1f} px"
            )
            callout(painter, dots[self._over], text, QRectF(self.rect()))

    def point(self, at: QPointF) -> None:
        dots = self._dots() if self.answer else {}
        near = {
            part: reach
            for part, dot in dots.items()
            if (reach := (dot - at).manhattanLength()) < 16
        }
        self._over = min(near, key=near.__getitem__, default=None)
        self.focus.preview(self._over)
        self.update()

    def press(self, at: QPointF) -> None:
        self.point(at)
        if self._over:
            self.focus.select(self._over)

    def _area(self) -> QRectF:
        return QRectF(self.rect()).adjusted(56, 12, -12, -26)

    def _top(self) -> float:
        most = max(shading.largest(heads) for heads in self.answer.values())
        step = 20 if most > 40 else 4
        return step * np.ceil(most / step + 1e-6)

    def _place(self, layer: int, pixels: float) -> QPointF:
        area = self._area()
        across = (layer + 0.5) / len(self.answer) * area.width()
        return area.bottomLeft() + QPointF(
            across, -np.nan_to_num(pixels) / self._top() * area.height()
        )

    def _dots(self) -> dict[Part, QPointF]:
        return {
            Part(layer, head): self._place(index, float(pixels))
            for index, (layer, heads) in enumerate(self.answer.items())
            for head, pixels in enumerate(heads)
        }


class Positions(View):
    title = "Positions"
    hint = (
        "Each tile is one patch's position vector compared with every patch's: blue is alike, and"
        " orange opposite."
    )

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.positions()

    def arrays(self) -> dict[str, Any]:
        return {"similarity": self.answer}

    def paint(self, painter: QPainter) -> None:
        grid = round(len(self.answer) ** 0.5)
        pitch = min(self.width(), self.height()) / grid
        gap = max(pitch // 12, 1)
        corner = QPointF(self.width() - pitch * grid, self.height() - pitch * grid) / 2
        for patch, cosines in enumerate(self.answer):
            down, across = divmod(patch, grid)
            box = QRectF(across * pitch, down * pitch, pitch - gap, pitch - gap).translated(corner)
            painter.drawImage(box.toRect(), shading.signed(cosines.reshape(grid, grid), 1))
