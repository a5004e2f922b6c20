"""What the model made of its examples at each validation, with a slider through time."""

import base64
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QImage, QPixmap, QTextCharFormat
from PySide6.QtWidgets import QGridLayout, QSlider, QTextBrowser, QToolButton, QWidget

from engine.runs import Row
from engine.runs.curves import nearest
from engine.runs.history import History
from studio import theme
from studio.widgets.layout import STRETCH, boxed, column, row, scrolled
from studio.widgets.panels import Panel
from studio.widgets.text import Label, plain

TITLES = {
    "next-token": "Samples",
    "masked-tokens": "Filled masks",
    "span-corruption": "Filled gaps",
    "translate": "Translations",
    "classify": "Worst mistakes",
}
PICTURE, ACROSS = 76, 3


class Examples(Panel):
    """Follows the newest examples, until the slider is moved back."""

    scrubbed = Signal()
    opened = Signal(float, object)  # the step on show, and the example that was clicked

    def __init__(self) -> None:
        self.step = Label("", "caption")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName("Step of the examples")
        self.text = QTextBrowser(openLinks=False)
        self.text.setAccessibleName("Examples")
        self.text.setProperty("bare", True)
        self.text.setPlaceholderText("They appear at the first validation.")
        self.tiles: list[_Tile] = []
        self._grid = QGridLayout()
        self._grid.setHorizontalSpacing(2)
        self._grid.setVerticalSpacing(10)
        self.gallery = scrolled(column(self._grid, STRETCH, margins=(4, 4, 0, 0)))
        self._timeline = boxed(row((self.slider, 1), margins=(8, 0, 8, 0)))
        label = boxed(row(self.step, margins=(0, 0, 8, 0)))
        self._hint = Label("Click one to inspect it.", "caption")
        self._hint.setContentsMargins(8, 0, 8, 4)
        items = self._timeline, (self.text, 1), (self.gallery, 1), self._hint
        super().__init__("Samples", *items, buttons=(label,), scroll=False)
        self.history: History | None = None
        self.shown: Row = {}
        self._rows: Sequence[Row] = ()
        self.slider.valueChanged.connect(self._show)
        self.text.anchorClicked.connect(lambda link: self._open(int(link.toString())))
        theme.changed.connect(self._draw)
        self._draw()

    def show_run(self, history: History | None) -> None:
        old, self.history = self.history, history
        if history and history.recipe:
            self.title.setText(TITLES[history.recipe.objective])
        same = old and history and old.folder == history.folder
        held = same and self.shown and self.slider.value() < self.slider.maximum()
        self._rows = history.examples if history else ()
        self.slider.blockSignals(True)
        self.slider.setMaximum(max(len(self._rows) - 1, 0))
        self.go_to(self.shown["step"] if held else 2.0**62)
        self.slider.blockSignals(False)
        self._timeline.setVisible(len(self._rows) > 1)
        self._show()

    def go_to(self, step: float) -> None:
        steps = np.array([row["step"] for row in self._rows], float)
        if len(steps):
            self.slider.setValue(nearest(steps, min(step, steps[-1])))

    def _show(self, *_: object) -> None:
        chosen = self._rows[self.slider.value()] if self._rows else {}
        if chosen != self.shown:
            self.shown = chosen
            self._draw()
            self.scrubbed.emit()

    @property
    def _listed(self) -> Sequence[Row]:
        return self.shown.get("details", {}).get("mistakes") or self.shown.get("examples", ())

    def _open(self, index: int) -> None:
        self.opened.emit(self.shown["step"], self._listed[index])

    def _draw(self) -> None:
        self.step.setText(f"Step {self.shown['step']:,}" if self.shown else "")
        mistakes = self.shown.get("details", {}).get("mistakes")
        pictures = [mistake for mistake in mistakes or () if mistake.get("picture")]
        self.gallery.setVisible(bool(pictures))
        self.text.setVisible(not pictures)
        self._hang(pictures)
        scrolled_to = self.text.verticalScrollBar().value()
        self.text.clear()
        if mistakes == []:
            self._write("No mistakes on the validation data.", "muted")
        for index, example in enumerate(() if pictures else self._listed):
            self._write("\n\n" * bool(index))
            self._write_example(example, str(index))
        self._hint.setVisible(any(one.get("expected") is not None for one in self._listed))
        self._write_earlier()
        self.text.verticalScrollBar().setValue(scrolled_to)

    def _write_earlier(self) -> None:
        """Under a lone sample go some from ever further back, to show how far it has come."""
        if len(self.shown.get("examples", ())) == 1:
            now = self.slider.value()
            for index in sorted({now // 2, now // 6, 0} - {now}, reverse=True):
                row = self._rows[index]
                self._write(f"\n\n\nAt step {row['step']:,}\n", "faint", size=12, weight=600)
                self._write(" \n", size=4)
                for example in row["examples"]:
                    self._write(example["input"] + example["output"], "muted", mono=True)

    def _write_example(self, example: dict[str, Any], link: str) -> None:
        given, output = str(example.get("input", "")), str(example["output"])
        if example.get("expected") is None:
            self._write(given, "accent", mono=True)
            self._write(output, mono=True)
            return
        right = output.strip() == str(example["expected"]).strip()
        sure = f"  {example['probability']:.0%}" if "probability" in example else ""
        self._write(given, "muted", link=link)
        self._write("\n")
        self._write(
            f"{'✓' if right else '→'}\N{NO-BREAK SPACE}{output}",
            "success" if right else "text",
            weight=500,
        )
        self._write(sure, "faint")
        if not right:
            self._write(f"\nExpected: {example['expected']}", "muted", size=12)

    def _write(
        self,
        text: str,
        ink: str = "text",
        mono: bool = False,
        size: int = 13,
        weight: int = 400,
        link: str = "",
    ) -> None:
        cursor = self.text.textCursor()
        cursor.movePosition(cursor.MoveOperation.End)
        look = QTextCharFormat()
        if link:
            look.setAnchor(True)
            look.setAnchorHref(link)
        look.setFont(theme.mono(12) if mono else theme.font(size, weight))
        look.setForeground(theme.colour(ink))
        cursor.insertText(text, look)

    def _hang(self, mistakes: Sequence[dict[str, Any]]) -> None:
        while len(self.tiles) < len(mistakes):
            self.tiles.append(_Tile(partial(self._open, len(self.tiles))))
            self._grid.addWidget(self.tiles[-1], *divmod(len(self.tiles) - 1, ACROSS))
        for index, tile in enumerate(self.tiles):
            tile.setVisible(index < len(mistakes))
            if index < len(mistakes):
                tile.show_mistake(mistakes[index])


class _Tile(QWidget):
    def __init__(self, clicked: Callable[[], None]) -> None:
        super().__init__()
        self.setFixedWidth(PICTURE + 8)
        self.picture = QToolButton()
        self.picture.setIconSize(QSize(PICTURE, PICTURE))
        self.picture.setFixedSize(PICTURE + 8, PICTURE + 8)
        self.picture.setCursor(Qt.CursorShape.PointingHandCursor)
        self.picture.clicked.connect(lambda: clicked())
        self.said, self.expected = Label(elide=True), Label("", "caption", elide=True)
        for label in (self.said, self.expected):
            label.setContentsMargins(4, 0, 0, 0)
        self.setLayout(column(self.picture, self.said, self.expected, spacing=0))

    def show_mistake(self, mistake: dict[str, Any]) -> None:
        ratio = self.devicePixelRatioF()
        image = QImage.fromData(base64.b64decode(mistake["picture"]))
        pixmap = QPixmap.fromImage(image.scaledToWidth(round(PICTURE * ratio)))
        pixmap.setDevicePixelRatio(ratio)
        self.picture.setIcon(pixmap)
        self.said.setText(f"→ {mistake['output']}")
        self.expected.setText(f"is {mistake['expected']}")
        about = (
            f"{mistake['expected']}, taken for {mistake['output']} ({mistake['probability']:.0%})"
        )
        self.picture.setToolTip(plain(about))
        self.picture.setAccessibleName(about)
