"""Which classes a classifier takes for which."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from PySide6.QtCore import QSize
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from studio.widgets import shading
from studio.widgets.canvas import write
from studio.widgets.export import ExportButton
from studio.widgets.heatmap import Heatmap
from studio.widgets.layout import column, row
from studio.widgets.text import Label, plain

MOST_PAIRS = 30


class Matrix(Heatmap):
    """Cells that are large enough show their counts."""

    counts = np.zeros((0, 0), int)

    def draw(self, painter: QPainter) -> None:
        super().draw(painter)
        if not self.values.size or self.cell(0, 0).height() < 18:
            return
        top = shading.largest(self.values)
        for i, j in product(*self.shown()):
            if self.counts[i, j]:
                ground = shading.shade(shading.levels(self.values[i, j : j + 1], top)[0] / 255)
                write(painter, self.cell(i, j), str(self.counts[i, j]), shading.ink_on(ground))


class Confusion(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.counts = np.zeros((0, 0), int)
        self.classes: Sequence[str] = ()
        self.map, self.pairs = Matrix("Confusion matrix"), QListWidget()
        self.pairs.setAccessibleName("Commonest confusions")
        self.pairs.setFixedWidth(230)
        self.export = ExportButton("Confusion matrix", self.map, rows=self.rows)
        about = "Each row is a true class, shared out over the classes that the model chose."
        top = row((Label(about, "caption", elide=True), 1), self.export)
        self.setLayout(column(top, (row((self.map, 1), self.pairs), 1), margins=(16, 8, 12, 12)))

    def show_counts(self, counts: Sequence[Sequence[int]], classes: Sequence[str]) -> None:
        table = np.array(counts, int).reshape(len(classes), len(classes))
        if np.array_equal(table, self.counts) and classes == self.classes:
            return
        self.counts, self.classes = table, classes
        self.map.counts = table
        totals = np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        self.map.set_table((self.counts / totals).astype(np.float32), classes, classes)
        wrong = self.counts - np.diag(np.diag(self.counts))
        worst = zip(*np.divmod(np.argsort(-wrong, None)[:MOST_PAIRS], len(wrong) or 1), strict=True)
        self.pairs.clear()
        for i, j in worst:
            if wrong[i, j]:
                text = f"{wrong[i, j]} × {classes[i]}\n→ {classes[j]}"
                item = QListWidgetItem(text, self.pairs)
                item.setToolTip(plain(text))
                item.setSizeHint(QSize(0, 44))

    def rows(self) -> Iterator[Sequence[Any]]:
        yield "true class", *self.classes
        for name, counts in zip(self.classes, self.counts.tolist(), strict=True):
            yield name, *counts
