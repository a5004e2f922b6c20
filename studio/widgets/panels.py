"""The containers that a page is made of."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QPushButton, QSizePolicy, QWidget

from studio import theme
from studio.widgets.layout import STRETCH, Item, add, boxed, column, row, scrolled
from studio.widgets.text import Label, literal

BAR_HEIGHT = 44


class Toolbar(QFrame):
    """The strip above a page's picture. It lines up with the titles of the panels beside it."""

    def __init__(self, *items: Item) -> None:
        super().__init__()
        self.setProperty("surface", "toolbar")
        self.setFixedHeight(BAR_HEIGHT)
        self.body = row(*items, margins=(16, 0, 12, 0))
        self.setLayout(self.body)


class Panel(QFrame):
    """A side panel: a title with its buttons, above content that scrolls.

    Turn `scroll` off for content that scrolls by itself, such as a list.
    """

    def __init__(
        self, title: str, *items: Item, buttons: tuple[QWidget, ...] = (), scroll: bool = True
    ) -> None:
        super().__init__()
        self.setProperty("surface", "panel")
        self.setAccessibleName(title)
        self.setMinimumWidth(200)
        self.title = Label(title, "heading", elide=True)
        header = boxed(row((self.title, 1), *buttons, spacing=2, margins=(16, 0, 8, 0)))
        header.setFixedHeight(BAR_HEIGHT)
        if scroll:
            self.body = column(*items, spacing=16)
            content: QWidget = scrolled(column(self.body, STRETCH, margins=(16, 4, 16, 16)))
        else:
            self.body = column(*items, margins=(8, 0, 8, 8))
            content = boxed(self.body)
        self.setLayout(column(header, (content, 1), spacing=0))

    def add(self, *items: Item) -> None:
        add(self.body, *items)


class Section(QWidget):
    """A small heading over related things. Given `folded`, a click on it hides or shows them."""

    def __init__(self, title: str, *items: Item, folded: bool | None = None) -> None:
        super().__init__()
        self.body = column(*items)
        content = boxed(self.body)
        self.header: QWidget = Label(title, "section") if folded is None else QPushButton()
        self.setLayout(column(self.header, content))
        if isinstance(self.header, QPushButton):
            self._content, self._switch = content, self.header
            self.header.setText(literal(title))
            self.header.setObjectName("disclosure")
            self.header.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            self.header.setIconSize(QSize(12, 12))
            self.header.setAutoDefault(False)
            self.header.setCheckable(True)
            self.header.setChecked(not folded)
            self.header.toggled.connect(self._unfold)
            self._unfold(not folded)

    def add(self, *items: Item) -> None:
        add(self.body, *items)

    def _unfold(self, shown: bool) -> None:
        self._content.setVisible(shown)
        name = "caret-down-bold" if shown else "caret-right-bold"
        self._switch.setIcon(theme.icon(name, "faint", "faint"))


class Card(QFrame):
    """Content on a raised, rounded surface."""

    def __init__(self, *items: Item, margins: int = 12) -> None:
        super().__init__()
        self.setProperty("surface", "card")
        self.body = column(*items, margins=margins)
        self.setLayout(self.body)


class ActionCard(QPushButton):
    """A card that is one big button: an icon, a title, a sentence and a line of small print."""

    def __init__(self, icon: str, title: str, text: str, footnote: str = "") -> None:
        super().__init__()
        self.setProperty("surface", "card")
        self.setAccessibleName(title)
        self.setAccessibleDescription(text)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.title = Label(title, "heading", wrap=True)
        self.summary = Label(text, "muted", wrap=True)
        self.footnote = Label(footnote, "caption", elide=True)
        heading = row(*[Glyph(icon, "accent", 18)] if icon else [], (self.title, 1))
        self.body = column(heading, self.summary, STRETCH, 4, self.footnote, spacing=6, margins=14)
        self.setLayout(self.body)

    def sizeHint(self) -> QSize:
        return self.body.sizeHint()

    def minimumSizeHint(self) -> QSize:
        return self.body.minimumSize()


class Stat(QWidget):
    """A figure under its name."""

    def __init__(self, name: str, value: str = "–") -> None:
        super().__init__()
        self.name, self.value = Label(name, "caption"), Label(value, "figure")
        self.setLayout(column(self.name, self.value, spacing=2))

    def set(self, value: str) -> None:
        self.value.setText(value)


class Glyph(QWidget):
    """An icon by itself."""

    def __init__(self, name: str, ink: str = "muted", size: int = 16) -> None:
        super().__init__()
        self.setFixedSize(size, size)
        self.set(name, ink)

    def set(self, name: str, ink: str = "muted") -> None:
        self._icon = theme.icon(name, ink)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._icon.paint(painter, self.rect())
