"""Inside the network over time: each layer's gradient and update, and the load on its experts."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QComboBox, QWidget

from engine.runs import Row
from engine.runs.curves import nearest
from studio import theme
from studio.widgets import shading
from studio.widgets.canvas import LEFT, NOWHERE, RIGHT, Canvas, callout, outline, width_of, write
from studio.widgets.controls import Segmented
from studio.widgets.export import ExportButton
from studio.widgets.heatmap import draw_colour_bar
from studio.widgets.layout import STRETCH, boxed, column, row
from studio.widgets.numbers import short
from studio.widgets.plot import Line, Plot
from studio.widgets.text import Label

ABOUT = {
    "gradient": "The length of each layer's gradient. A much fainter row learns little.",
    "update": "How far a step moves each layer, as a share of its size. Near 1e-3 is usual.",
}


class LayerMap(Canvas):
    """Layers down, steps across, and colour on a logarithmic scale."""

    def __init__(self) -> None:
        super().__init__("Layers over time")
        self.setMinimumHeight(120)
        self.names: list[str] = []
        self.steps, self.values = np.empty(0), np.empty((0, 0))
        self._pointer = NOWHERE

    def show_rows(self, rows: Sequence[Row], figure: str) -> None:
        self.names = rows[-1]["layers"] if rows else []
        rows = [row for row in rows if row["layers"] == self.names]
        self.steps = np.array([row["step"] for row in rows], float)
        self.values = np.array([row[figure] for row in rows], float).T
        self.update()

    def rows(self) -> Iterator[Sequence[Any]]:
        yield "step", *self.names
        for step, values in zip(self.steps, self.values.T, strict=True):
            yield int(step), *values.tolist()

    def point(self, at: QPointF) -> None:
        self._pointer = at
        self.update()

    def draw(self, painter: QPainter) -> None:
        if not (self.values > 0).any():
            write(painter, QRectF(self.rect()), "Nothing has been measured yet", "faint")
            return
        left = max(width_of(name, theme.font(11)) for name in self.names) + 10
        height = min(self.height() - 28, 44 * len(self.names))
        area = QRectF(left, 6, self.width() - left - 66, height)
        logs = np.log10(np.where(self.values > 0, self.values, np.nan))
        low, high = np.nanpercentile(logs, 1), np.nanmax(logs)
        places = np.linspace(self.steps[0], self.steps[-1], max(int(area.width()), 1))
        columns = np.interp(places, self.steps, range(len(self.steps))).round().astype(int)
        shares = np.nan_to_num((logs[:, columns] - low) / (high - low or 1)).clip(0, 1)
        ramp = shading.ramp(theme.is_dark())
        painter.drawImage(area, shading.image(ramp[(255 * shares).astype(int)]))
        outline(painter, area, "border")
        pitch = area.height() / len(self.names)
        for index in range(0, len(self.names), int(np.ceil(13 / pitch))):
            box = QRectF(0, area.top() + (index + 0.5) * pitch - 7, left - 8, 14)
            write(painter, box, self.names[index], align=RIGHT)
        below = QRectF(area.left(), area.bottom() + 4, area.width(), 14)
        write(painter, below, f"Step {self.steps[0]:,.0f}", align=LEFT)
        write(painter, below, f"{self.steps[-1]:,.0f}", align=RIGHT)
        draw_colour_bar(
            painter, area, ramp, lambda share: short(10 ** (low + share * (high - low)), 2)
        )
        if area.contains(self._pointer):
            at = self._pointer - area.topLeft()
            layer = min(int(at.y() / pitch), len(self.names) - 1)
            time = nearest(self.steps, places[min(int(at.x()), len(places) - 1)])
            text = f"step {self.steps[time]:,.0f}: {short(self.values[layer, time])}"
            callout(painter, self._pointer, f"{self.names[layer]}\n{text}", QRectF(self.rect()))


class Layers(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: Sequence[Row] = ()
        self.map, self.about = LayerMap(), Label("", "caption", elide=True)
        self.figure = Segmented({"gradient": "Gradient", "update": "Update"}, "Figure")
        self.export = ExportButton("Layers", self.map, rows=self.map.rows)
        self.layer = QComboBox()
        self.layer.setAccessibleName("Layer of experts")
        self.layer.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        chooser = row(self.layer, STRETCH, margins=(12, 0, 0, 0))
        self._below = column(chooser, spacing=0)
        self._experts = boxed(self._below)
        top = row(self.figure, 4, (self.about, 1), self.export)
        upper = column(top, (self.map, 1), margins=(12, 0, 6, 0))
        self.setLayout(column((upper, 1), (self._experts, 1), margins=(4, 12, 4, 8)))
        self.figure.changed.connect(self._redraw)
        self.layer.activated.connect(self._redraw)
        self._redraw()

    @cached_property
    def experts(self) -> Plot:
        """Made for the first model that has any."""
        plot = Plot("Expert load (%)", "Step")
        self._below.addWidget(plot, 1)
        return plot

    def show_rows(self, rows: Sequence[Row]) -> None:
        if rows is not self._rows:
            self._rows = rows
            self._redraw()

    def _redraw(self, *_: object) -> None:
        self.about.setText(ABOUT[self.figure.value()])
        self.map.show_rows(self._rows, self.figure.value())
        names = list(self._rows[-1].get("expert_load", ())) if self._rows else []
        self._experts.setVisible(bool(names))
        if names != [self.layer.itemText(index) for index in range(self.layer.count())]:
            self.layer.clear()
            self.layer.addItems(names)
        if names:
            name = self.layer.currentText()
            rows = [row for row in self._rows if name in row.get("expert_load", ())]
            loads = 100 * np.array([row["expert_load"][name] for row in rows], float).T
            steps = [row["step"] for row in rows]
            self.experts.set_lines([Line(f"Expert {i}", steps, y) for i, y in enumerate(loads)])
