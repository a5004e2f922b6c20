"""The frame that every dialog has: a title, a sentence, its content, and a strip of buttons."""

from collections.abc import Sequence

from PySide6.QtWidgets import QDialog, QLayout, QWidget

from studio.widgets.layout import STRETCH, Item, boxed, column, row
from studio.widgets.text import Label


class Dialog(QDialog):
    """It is as tall as its content, and grows when a message appears in it."""

    def __init__(self, parent: QWidget | None, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)

    def arrange(
        self,
        text: str,
        *items: Item,
        buttons: Sequence[QWidget],
        others: Sequence[QWidget] = (),
        emblem: QWidget | None = None,
        width: int = 420,
    ) -> None:
        """`buttons` end the dialog and stand on the right, and `others` on the left."""
        title = Label(self.windowTitle(), "figure", elide=True)
        heading = row((column(title, Label(text, "muted", wrap=True), spacing=4), 1), spacing=16)
        if emblem:
            heading.insertWidget(0, emblem)
        body = boxed(column(heading, *items, spacing=16))
        body.setFixedWidth(width)
        footer = boxed(row(*others, STRETCH, *buttons, margins=(24, 12, 24, 12)), "footer")
        layout = column(column(body, margins=(24, 20, 24, 20)), footer, spacing=0)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.setLayout(layout)


def field(name: str, *items: Item) -> QLayout:
    return column(Label(name, "strong"), *items, spacing=6)
