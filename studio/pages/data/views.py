"""The Data page's pictures: the records, their statistics and the first batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QBoxLayout, QPlainTextEdit, QSpinBox, QStackedWidget, QWidget

from engine.recipe.model import PatchStem
from studio.pages.data.charts import Balance, Histogram, Titled
from studio.pages.data.pictures import Pictures
from studio.pages.data.reading import Reading
from studio.widgets.layout import STRETCH, add, clear, column, row, scrolled, spread
from studio.widgets.numbers import compact
from studio.widgets.panels import Card, Stat
from studio.widgets.table import Table
from studio.widgets.text import Badge, Label
from studio.widgets.tokens import DIMMED, Shade, TokenStrip

if TYPE_CHECKING:
    from engine.data.base import Row
    from engine.data.preview import Preview

BINS = 40
ROWS_A_PAGE = 8
TOKENS_SHOWN = 2048  # of one row


class Records(QStackedWidget):
    def __init__(self) -> None:
        super().__init__()
        self.table, self.pictures = Table("The first rows"), Pictures("Held-out pictures")
        self.table.verticalHeader().show()
        self.text = QPlainTextEdit(readOnly=True)
        self.text.setProperty("role", "mono")
        self.text.setProperty("bare", True)
        self.text.setAccessibleName("The start of the text")
        self.text.document().setDocumentMargin(12)
        for view in (self.text, self.table, self.pictures):
            self.addWidget(view)

    def show_preview(self, preview: Preview) -> None:
        self.text.setPlainText(preview.text)
        self.setCurrentWidget(self.table if preview.names else self.text)
        roles = {name: setting.removesuffix("_column") for setting, name in preview.columns.items()}
        used = {
            i: role
            for i, name in enumerate(preview.names)
            if (role := roles.get(name) or roles.get(i + 1))
        }
        header = [
            f"{name}  (used as {used[i]})" if i in used else name
            for i, name in enumerate(preview.names)
        ]
        wide = [index for index, role in used.items() if role != "label"]
        self.table.set_rows(header, preview.rows, stretch=wide or range(min(3, len(header))))

    def show_reading(self, reading: Reading) -> None:
        """Pictures and tasks have nothing to show until they are prepared."""
        if reading.report.form == "pictures":
            self.pictures.set_pictures(
                [(e.pixels, e.target) for e in reading.examples if e.pixels is not None]
            )
            self.setCurrentWidget(self.pictures)
        elif reading.report.form == "task":
            rows = [(example.input, example.target) for example in reading.examples]
            self.table.set_rows(["Prompt", "Answer"], rows, stretch=(0, 1))
            self.setCurrentWidget(self.table)


class Statistics(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.figures: dict[str, str] = {}
        self._body = column(spacing=20, margins=16)
        self.setLayout(column(scrolled(self._body)))

    def show_reading(self, reading: Reading) -> None:
        report, context = reading.report, reading.recipe.model.context
        windows = report.form == "text"
        figures = {  # each with whether it applies
            "Files" if windows else "Records": (f"{report.records:,}", report.records > 1),
            "Windows to train on" if windows else "To train on": (
                f"{report.train:,}",
                report.train,
            ),
            "Held out": (f"{report.validation:,}", True),
            "Tokens": (compact(report.tokens or 0), report.tokens),
            "Vocabulary": (f"{report.vocabulary or 0:,}", report.vocabulary),
            "Classes": (f"{len(report.classes):,}", report.classes),
            "Truncated": (f"{report.truncated:,}", report.lengths),
            "Padding": (f"{report.padding or 0:.0%}", report.padding),
        }
        self.figures = {name: value for name, (value, applies) in figures.items() if applies}
        clear(self._body)
        add(self._body, Card(spread(*(Stat(*pair) for pair in self.figures.items())), margins=14))
        text = f"Plain text is one stream, cut into windows of {context:,} tokens. " * windows
        if report.train and report.form != "task":
            train = reading.recipe.train
            passes = train.steps * train.batch_size / report.train
            text += (
                f"A run of {train.steps:,} steps, with {train.batch_size:,} examples in each, "
                f"reads the training data {passes:,.{2 if passes < 10 else 0}f} times."
            )
        if text:
            add(self._body, Label(text, "muted", wrap=True))
        for side, lengths in report.lengths.items():
            chart = Titled(f"Length of {side}", Histogram(), ("tokens", "records"))
            chart.chart.set_bars(*binned(lengths, context))
            chart.remark.setText(f"{_span(lengths)} tokens; the context is {context:,}")
            add(self._body, chart)
        if report.classes:
            chart = Titled("Class balance", Balance(), ("class", "records"))
            ranked = Counter(report.classes).most_common()
            chart.chart.set_bars(ranked)
            chart.remark.setText(f"{_span(report.classes.values())} records in a class")
            add(self._body, chart)
        add(self._body, STRETCH)


def _span(numbers: Collection[int]) -> str:
    low, high = min(numbers), max(numbers)
    return f"{low:,} to {high:,}" if low < high else f"{low:,}"


def binned(lengths: dict[int, int], context: int) -> tuple[list[tuple[str, int]], int | None]:
    """Named ranges with their counts, and the place of the one for all beyond the context."""
    longest = min(max(lengths), context)
    size = -(-longest // BINS) or 1
    counts = Counter[int]()
    for length, count in lengths.items():
        counts[max(0, length - 1) // size if length <= context else -1] += count
    bars = []
    for low in range(1, longest + 1, size):
        high = min(low + size - 1, longest)
        bars.append((f"{low}–{high}" if high > low else str(low), counts[(low - 1) // size]))
    return ([*bars, (f">{context}", counts[-1])], len(bars)) if counts[-1] else (bars, None)


class FirstBatch(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Row] = []
        self._labelled = False
        self._remark = Label(role="muted", elide=True)
        self._page = QSpinBox(minimum=1, prefix="Page ")
        self._page.setAccessibleName("Page of the batch")
        self._page.valueChanged.connect(self._show_rows)
        self.pictures = Pictures("The first batch")
        self._body = column(spacing=8, margins=(16, 0, 16, 16))
        self._text = scrolled(self._body)
        heading = row((self._remark, 1), self._page, margins=(16, 10, 16, 10))
        self.setLayout(column(heading, (self._text, 1), (self.pictures, 1), spacing=0))

    def show_reading(self, reading: Reading) -> None:
        stem, self._rows = reading.recipe.model.stem, reading.batch
        size = reading.recipe.train.batch_size
        count = f"The first {len(self._rows)} of {size:,}" if len(self._rows) < size else f"{size}"
        self.pictures.setVisible(isinstance(stem, PatchStem))
        self._text.setVisible(not isinstance(stem, PatchStem))
        self._page.setVisible(not isinstance(stem, PatchStem) and len(self._rows) > ROWS_A_PAGE)
        if isinstance(stem, PatchStem):
            pictures = [(r.pixels, r.targets[0] or "") for r in self._rows if r.pixels is not None]
            self.pictures.set_pictures(pictures, stem.grid)
            self._remark.setText(
                f"{count} pictures, each cut into {stem.grid**2} patches, before augmentation."
            )
            return
        self._remark.setText(f"{count} examples. Grey tokens are padding, or are not scored.")
        self._labelled = reading.recipe.objective == "classify"
        self._page.setMaximum(-(-len(self._rows) // ROWS_A_PAGE))
        self._page.setSuffix(f" of {self._page.maximum()}")
        self._show_rows()

    def _show_rows(self) -> None:
        clear(self._body)
        start = (self._page.value() - 1) * ROWS_A_PAGE
        add(self._body, *map(self._card, self._rows[start : start + ROWS_A_PAGE]), STRETCH)

    def _card(self, example: Row) -> Card:
        real = len(example.tokens) - example.padding
        card = Card(
            _line("Input", example.tokens, [i < real for i in range(len(example.tokens))]),
            margins=10,
        )
        card.body.setSpacing(4)
        scored = [target is not None for target in example.targets]
        if example.decoder_tokens:
            card.body.addLayout(_line("Decoder", example.decoder_tokens, scored))
        if self._labelled:
            card.body.addLayout(
                row(_name("Class"), Badge(example.targets[0] or "", "accent"), STRETCH)
            )
        else:
            card.body.addLayout(_line("Target", [t or "–" for t in example.targets], scored))
        return card


def _name(text: str) -> Label:
    label = Label(text, "caption")
    label.setFixedSize(52, 20)
    return label


def _line(name: str, tokens: list[str], counted: list[bool]) -> QBoxLayout:
    strip = TokenStrip(name, 12, breaks=False)
    shades: list[Shade] = [i % 5 if counts else DIMMED for i, counts in enumerate(counted)]
    strip.set_tokens(tokens[:TOKENS_SHOWN], shades)
    return row(column(_name(name), STRETCH), (strip, 1))
