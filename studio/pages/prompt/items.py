"""The bench's answers, and the exact prompt behind each, with where the attention went."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QComboBox, QPlainTextEdit, QWidget

from engine.inference.fewshot.plan import Item, Point
from studio import theme
from studio.pages.prompt.controls import hairline
from studio.session import Session
from studio.widgets.export import ExportButton
from studio.widgets.layout import boxed, column, row
from studio.widgets.table import Table
from studio.widgets.text import Label

if TYPE_CHECKING:
    from engine.loaded import LoadedModel
    from studio.workers.job import Job

MOST_ROWS = 2000  # on show; the export has them all


class Items(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._points: list[tuple[str, str, Point]] = []
        self.item: Item | None = None
        self.shares: list[float] = []
        self.choice, self.table = QComboBox(), Table("Answers")
        self.choice.setAccessibleName("Model and number of examples")
        self.choice.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.title = Label("The exact prompt", "section", elide=True)
        self.prompt = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.prompt.setAccessibleName("The exact prompt")
        self.prompt.setProperty("role", "mono")
        self.prompt.setProperty("bare", True)
        export = ExportButton("answers", self.table, rows=self._rows)
        heading = row((self.choice, 1), export, spacing=4, margins=(8, 0, 0, 0))
        answers = column(heading, (self.table, 1), spacing=4, margins=(8, 8, 8, 0))
        self._answers = boxed(row((answers, 1), hairline(), spacing=0))
        title = boxed(row(self.title, margins=(8, 0, 0, 0)))
        title.setFixedHeight(28)
        prompt = column(title, (self.prompt, 1), spacing=0, margins=(8, 8, 4, 0))
        self.setLayout(row((self._answers, 6), (prompt, 5), spacing=0))
        self.choice.currentIndexChanged.connect(self._list)
        self.table.selectionModel().currentRowChanged.connect(lambda at, _: self.open(at.row()))
        theme.changed.connect(self._paint)
        self.clear()

    def clear(self) -> None:
        self._points, self.item = [], None
        self.choice.clear()
        self._answers.hide()

    def add(self, name: str, source: str, point: Point) -> None:
        self._points.append((name, source, point))
        figures = f"{point.accuracy:.0%} ± {point.deviation:.0%}"
        self.choice.addItem(f"{point.shots}-shot · {figures} · {name}")
        if self.item is None:
            self.choice.setCurrentIndex(self.choice.count() - 1)
        self._answers.show()

    def show_near(self, shots: float) -> None:
        if distances := [abs(point.shots - shots) for _, _, point in self._points]:
            self.choice.setCurrentIndex(distances.index(min(distances)))

    def preview(self, prompt: str, problem: str = "") -> None:
        self.item = None
        self.title.setText("The exact prompt")
        self.prompt.setCurrentCharFormat(QTextCharFormat())
        self.prompt.setPlaceholderText(problem)
        self.prompt.setPlainText(prompt)

    def open(self, index: int) -> None:
        if index < 0 or self.choice.currentIndex() < 0:
            return
        _, source, point = self._points[self.choice.currentIndex()]
        item = point.items[index]
        self._show(item, [])
        work = partial(_attention, parts=item.parts)
        other = None if source == self._session.current.weights else source
        self._session.ask("shares", work, partial(self._attend, item), source=other)

    def _attend(self, item: Item, shares: list[float]) -> None:
        if item is self.item:
            self._show(item, shares)

    def _show(self, item: Item, shares: list[float]) -> None:
        self.item, self.shares = item, shares
        self.title.setText("The prompt, with each part's attention" if shares else "The prompt")
        self._paint()

    def _paint(self) -> None:
        if (item := self.item) is None:
            return
        self.prompt.clear()
        cursor = QTextCursor(self.prompt.document())
        plain = QTextCharFormat()
        figure = _ink("accent")
        for index, part in enumerate(item.parts):
            text, look = part.rstrip("\n"), QTextCharFormat()
            if self.shares:
                look.setBackground(theme.series(0, 0.4 * self.shares[index] / max(self.shares)))
            cursor.insertText(text, look)
            if index == len(item.parts) - 1:
                written = item.written.rstrip() or f" {item.answer}"
                cursor.insertText(written, _ink("success" if item.right else "danger"))
            if self.shares and text:
                cursor.insertText(f"  {self.shares[index]:.0%}", figure)
            cursor.insertText(part[len(text) :], plain)
        self.prompt.setTextCursor(cursor)

    def _list(self, index: int) -> None:
        items = self._points[index][2].items[:MOST_ROWS] if index >= 0 else ()
        rows = [("✓" if i.right else "✗", i.query.input, i.query.output, i.answer) for i in items]
        self.table.set_rows(("", "Input", "Expected", "Answer"), rows, stretch=(1, 2, 3))
        self.table.setColumnWidth(0, 28)

    def _rows(self) -> list[Sequence[object]]:
        header = ("model", "shots", "draw", "input", "expected", "answer", "right", "prompt")
        return [header] + [
            (name, point.shots, i.draw, *i.query[:2], i.answer, i.right, "".join(i.parts))
            for name, _, point in self._points
            for i in point.items
        ]


def _attention(model: LoadedModel, job: Job, parts: Sequence[str]) -> list[float]:
    from engine.inference.fewshot.bench import attention_shares

    return attention_shares(model, parts)


def _ink(name: str) -> QTextCharFormat:
    look = QTextCharFormat()
    look.setForeground(theme.colour(name))
    look.setFontWeight(600)
    return look
