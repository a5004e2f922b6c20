"""Everything that was asked and answered, with branches under what they came from."""

from dataclasses import dataclass, field
from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from engine.inference.results import Token
from studio import theme
from studio.session.settings import Settings
from studio.widgets.controls import icon_button
from studio.widgets.panels import Panel
from studio.widgets.table import Index
from studio.widgets.text import Label

KEY, MOST = "PromptPage/history", 100
SAVED = ("model", "prompt", "text", "messages", "summary", "depth", "fork")


@dataclass(eq=False)
class Take:
    """One answer. Its tokens last until the window closes, and the rest is saved."""

    model: str
    prompt: str
    text: str = ""
    messages: list[dict[str, str]] | None = None  # the conversation that it answers
    summary: str = ""
    depth: int = 0  # how many branches led to it
    fork: int = 0  # where in the text a branch begins
    vocabulary: str = ""  # the run or the model whose ids the tokens have
    hidden: list[int] = field(default_factory=list)  # the ids before the tokens on show
    tokens: list[Token] = field(default_factory=list)
    typed: int = 0  # how many of the tokens are the prompt's


class History(Panel):
    chosen = Signal(object)  # a Take

    def __init__(self, settings: Settings) -> None:
        self.list = QListWidget()
        self._hint = Label("Answers and their branches are kept here.", "caption", wrap=True)
        self._hint.setContentsMargins(8, 0, 8, 0)
        forget = icon_button("trash", "Clear the history", self.clear)
        super().__init__("History", self._hint, (self.list, 1), buttons=(forget,), scroll=False)
        self._settings = settings
        try:
            self.takes = [Take(**saved) for saved in settings.get(KEY, [])]
        except TypeError:  # damaged
            self.takes = []
        self.list.setAccessibleName("History")
        self.list.setItemDelegate(_Painter(self))
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for signal in (self.list.clicked, self.list.activated):
            signal.connect(lambda index: self.chosen.emit(self.takes[index.row()]))
        self._fill()

    def keep(self, take: Take, parent: Take | None = None) -> None:
        """Add a take, or save what it has become."""
        if take not in self.takes:
            self.takes.insert(self.takes.index(parent) + 1 if parent in self.takes else 0, take)
            del self.takes[MOST:]
        self._save()
        if take in self.takes:
            self.list.setCurrentRow(self.takes.index(take))

    def clear(self) -> None:
        self.takes = []
        self._save()

    def _save(self) -> None:
        self._settings.set(KEY, [{n: getattr(take, n) for n in SAVED} for take in self.takes])
        self._fill()

    def _fill(self) -> None:
        self.list.clear()
        self._hint.setVisible(not self.takes)
        for take in self.takes:
            written = f"↳ {take.text[take.fork :]}" if take.depth else take.text
            title = " ".join(written[:200].split()) or "…"
            QListWidgetItem(title, self.list).setSizeHint(QSize(0, 46))


def _start(text: str) -> str:
    """The first words of a prompt, or a picture's name."""
    if Path(text).is_absolute() and Path(text).suffix[1:].isalpha():
        text = Path(text).stem
    text = " ".join(text[:200].split())
    return text if len(text) <= 18 else f"{text[:17]}…"


class _Painter(QStyledItemDelegate):
    """Two lines: the answer, and what it answers."""

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self._history = history

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        take, view = self._history.takes[index.row()], self._history.list
        view.style().drawPrimitive(
            QStyle.PrimitiveElement.PE_PanelItemViewItem, option, painter, view
        )
        box = option.rect.adjusted(8 + 10 * min(take.depth, 4), 6, -8, -6)
        asked = " · ".join(filter(None, [_start(take.prompt), take.model]))
        painter.save()
        for text, size, ink, side in (
            (index.data(), 13, "text", Qt.AlignmentFlag.AlignTop),
            (asked, 11, "muted", Qt.AlignmentFlag.AlignBottom),
        ):
            painter.setFont(theme.font(size))
            painter.setPen(theme.colour(ink))
            short = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, box.width())
            painter.drawText(box, side, short)
        painter.restore()
