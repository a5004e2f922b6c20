"""A text editor that knows where its tokens are, colours them, and offers their alternatives."""

from bisect import bisect_right
from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPoint, Qt, QTimer, Signal
from PySide6.QtGui import (
    QHideEvent,
    QKeyEvent,
    QMouseEvent,
    QResizeEvent,
    QSyntaxHighlighter,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
)
from PySide6.QtWidgets import QTextEdit

from engine.inference.prompts import shared_length
from engine.inference.results import Token
from engine.inspection.parts import visible
from studio import theme
from studio.pages.prompt.bars import Bar, Bars
from studio.pages.prompt.shades import shade
from studio.widgets.controls import button
from studio.widgets.layout import row
from studio.widgets.numbers import percent
from studio.widgets.panels import Card
from studio.widgets.text import Label

HOVER_MS = 220
LEADING = 6  # pixels between lines
SPEAKERS = ("You", "Model")


def _length(text: str) -> int:
    """In Qt's positions, which count UTF-16 units."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


class TokenEditor(QTextEdit):
    branched = Signal(int, int)  # a token's index, and the id to put in its place
    inspected = Signal(int)
    edited = Signal()

    def __init__(self, name: str) -> None:
        super().__init__()
        self.tokens: list[Token] = []
        self.typed = 0  # how many of them are the prompt's
        self.edges = [0]  # where each token starts, and where the last ends
        self.lead = ""  # text before the tokens: the earlier turns of a conversation
        self.coloured = True
        self._writing = False
        self._pointed = -1
        self.setAccessibleName(name)
        self.setProperty("bare", True)
        self.setTabChangesFocus(True)
        self.setMouseTracking(True)
        self.document().setDocumentMargin(20)
        self.setAcceptRichText(False)
        self.setFont(theme.font(15))
        self._colours = _Colours(self)
        self.card = _Alternatives(self)
        self._rest = QTimer(self, singleShot=True, interval=HOVER_MS)
        self._rest.timeout.connect(self._rested)
        self.textChanged.connect(self._changed)
        self.verticalScrollBar().valueChanged.connect(self.card.hide)
        theme.changed.connect(self.recolour)

    def show_tokens(self, tokens: Sequence[Token], typed: int, lead: str = "") -> None:
        """Replace the text, as one step that Undo takes back."""
        self.card.hide()
        self.tokens, self.typed, self.lead, self.edges = [], typed, lead, [_length(lead)]
        self._write(lead + self._took(tokens), replace=True)

    def append_tokens(self, tokens: Sequence[Token]) -> None:
        self._write(self._took(tokens), replace=False)

    def recolour(self, coloured: bool | None = None) -> None:
        self.coloured = self.coloured if coloured is None else coloured
        self._writing = True
        self._colours.rehighlight()
        self._writing = False

    def box(self, position: int) -> tuple[QPoint, int]:
        """The top left of the character at a position, and its line's height."""
        cursor = QTextCursor(self.document())
        cursor.setPosition(min(position, self.document().characterCount() - 1))
        rectangle = self.cursorRect(cursor)
        return rectangle.topLeft(), rectangle.height()

    def token_at(self, point: QPoint) -> int:
        position = self.cursorForPosition(point).position()
        corner, height = self.box(position)
        if abs(point.x() - corner.x()) > height or not 0 <= point.y() - corner.y() <= height:
            return -1
        return self._token_of(position - (point.x() < corner.x()))

    def token_at_cursor(self) -> int:
        return self._token_of(min(self.textCursor().position(), self.edges[-1] - 1))

    def offer(self, index: int, focus: bool = False) -> None:
        """Show a token's alternatives beside it; or, for -1, none."""
        if index < 0 or not self.tokens[index].top:
            self.card.hide()
            return
        self.card.present(index, self.tokens[index])
        corner, height = self.box(self.edges[index])
        corner, size = self.viewport().mapToParent(corner), self.card.size()
        below = corner.y() + height
        top = below if below + size.height() <= self.height() else corner.y() - size.height()
        left = corner.x() - 16
        if top < 0:  # no room above or below, so it goes to one side
            top, right = 4, self.box(self.edges[index + 1])[0].x() + 8
            left = right if right + size.width() < self.width() else corner.x() - size.width()
        self.card.move(max(4, min(left, self.width() - size.width() - 4)), top)
        self.card.show()
        self._mark(index)
        if focus:
            self.card.choices.setFocus()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._pointed = -1 if event.buttons() else self.token_at(event.position().toPoint())
        self._rest.start()

    def leaveEvent(self, event: QEvent) -> None:
        self._rest.stop()
        self.card.hide()

    def resizeEvent(self, event: QResizeEvent) -> None:
        """A notice that takes some of its room must not stop it following what is written."""
        bar = self.verticalScrollBar()
        following = bar.value() == bar.maximum()
        super().resizeEvent(event)
        if following:
            bar.setValue(bar.maximum())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        self.card.hide()
        super().keyPressEvent(event)

    def _mark(self, index: int) -> None:
        mark = QTextEdit.ExtraSelection()
        cursor = QTextCursor(self.document())
        look = QTextCharFormat()
        cursor.setPosition(self.edges[index])
        cursor.setPosition(self.edges[index + 1], QTextCursor.MoveMode.KeepAnchor)
        look.setBackground(theme.colour("accent_fill"))
        look.setForeground(theme.colour("on_accent"))
        mark.cursor, mark.format = cursor, look
        self.setExtraSelections([mark])

    def _rested(self) -> None:
        if not self.card.underMouse() and self._pointed < len(self.tokens):
            self.offer(self._pointed)

    def _token_of(self, position: int) -> int:
        index = bisect_right(self.edges, position) - 1
        return index if index < len(self.tokens) else -1

    def _took(self, tokens: Sequence[Token]) -> str:
        texts = [token.text.replace("\r", "") for token in tokens]
        self.tokens += tokens
        for text in texts:
            self.edges.append(self.edges[-1] + _length(text))
        return "".join(texts)

    def _write(self, text: str, replace: bool) -> None:
        bar, cursor = self.verticalScrollBar(), QTextCursor(self.document())
        following = replace or bar.value() == bar.maximum()
        self._writing = True
        if replace:
            cursor.beginEditBlock()
            cursor.select(QTextCursor.SelectionType.Document)
            cursor.removeSelectedText()
            spaced = QTextBlockFormat()
            spaced.setLineHeight(LEADING, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value)
            cursor.setBlockFormat(spaced)
        else:
            cursor.joinPreviousEditBlock()
            cursor.movePosition(QTextCursor.MoveOperation.End)
        cursor.insertText(text)
        cursor.endEditBlock()
        self._writing = False
        if following:
            bar.setValue(bar.maximum())

    def _changed(self) -> None:
        """An edit leaves the tokens before it as they were, and forgets the rest."""
        if self._writing:
            return
        known = self.lead + "".join(token.text for token in self.tokens).replace("\r", "")
        same = _length(known[: shared_length([known, self.toPlainText()])])
        if same < self.edges[-1]:
            kept = bisect_right(self.edges, same)
            self.lead = self.lead if kept else ""
            self.tokens, self.edges = self.tokens[: max(0, kept - 1)], self.edges[:kept] or [0]
            self.card.hide()
            self.recolour()
        self.edited.emit()


class _Colours(QSyntaxHighlighter):
    def __init__(self, editor: TokenEditor) -> None:
        super().__init__(editor.document())
        self._editor = editor

    def highlightBlock(self, text: str) -> None:
        editor, block = self._editor, self.currentBlock()
        start, edges = block.position(), editor.edges
        look = QTextCharFormat()
        if editor.isReadOnly() and start < edges[0] and text in SPEAKERS:
            look.setForeground(theme.colour("accent" if text == SPEAKERS[1] else "muted"))
            look.setFont(theme.font(12))
            look.setFontWeight(600)
            self.setFormat(0, len(text), look)
        elif editor.coloured:
            last = min(bisect_right(edges, start + block.length()), len(editor.tokens))
            for index in range(max(0, bisect_right(edges, start) - 1), last):
                if (probability := editor.tokens[index].probability) is not None:
                    look.setBackground(shade(probability, index < editor.typed))
                    left = max(edges[index], start)
                    self.setFormat(left - start, edges[index + 1] - left, look)


class _Alternatives(Card):
    def __init__(self, editor: TokenEditor) -> None:
        self._editor, self._index = editor, -1
        self.token, self.chance = Label("", "mono", elide=True), Label("", "strong")
        self.choices = Bars("Alternatives", height=22, mono=True)
        self.attention = button("Show attention", self._inspect, icon="eye", kind="quiet")
        heading = row((self.token, 1), self.chance, margins=(8, 2, 8, 0))
        foot = row((Label("Click to branch", "caption"), 1), self.attention, margins=(8, 0, 0, 0))
        super().__init__(heading, self.choices, foot, margins=6)
        self.setParent(editor)
        self.setFont(theme.font(13))
        self.setFixedWidth(272)
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.choices.clicked.connect(lambda index: self._branch(index.row()))
        self.choices.activated.connect(lambda index: self._branch(index.row()))
        self.hide()

    def present(self, index: int, token: Token) -> None:
        self._index = index
        self.token.setText(visible(token.piece))
        self.chance.setText(percent(token.probability or 0))
        self.choices.set_bars(
            [Bar(visible(c.piece), c.probability, marked=c.id == token.id) for c in token.top]
        )
        self.adjustSize()

    def hideEvent(self, event: QHideEvent) -> None:
        self._editor.setExtraSelections([])
        if self.choices.hasFocus():
            self._editor.setFocus()

    def _branch(self, place: int) -> None:
        if not self.isHidden():
            self.hide()
            self._editor.branched.emit(self._index, self._editor.tokens[self._index].top[place].id)

    def _inspect(self) -> None:
        self.hide()
        self._editor.inspected.emit(self._index)
