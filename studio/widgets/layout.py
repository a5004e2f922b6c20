"""Rows, columns and splitters, written as expressions. Spacing goes in steps of 4 pixels."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QLayout,
    QScrollArea,
    QSplitter,
    QWidget,
)

STRETCH = None
Item = QWidget | QLayout | tuple[QWidget | QLayout, int] | int | None
"""A widget or layout; one with its stretch factor; a gap in pixels; or STRETCH."""
Margins = int | tuple[int, int, int, int]


def row(*items: Item, spacing: int = 8, margins: Margins = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, items, spacing, margins)


def column(*items: Item, spacing: int = 8, margins: Margins = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, items, spacing, margins)


def spread(*widgets: QWidget) -> QBoxLayout:
    """A row with equal gaps, which grow as there is room."""
    return row(*(item for widget in widgets for item in (widget, STRETCH)), spacing=12)


def add(layout: QBoxLayout, *items: Item) -> None:
    for item in items:
        content, stretch = item if isinstance(item, tuple) else (item, 0)
        if content is None:
            layout.addStretch(1)
        elif isinstance(content, int):
            layout.addSpacing(content)
        elif isinstance(content, QLayout):
            layout.addLayout(content, stretch)
        else:
            layout.addWidget(content, stretch)


def clear(layout: QLayout) -> None:
    """Remove and delete everything in a layout."""
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)


def boxed(layout: QLayout, surface: str = "") -> QFrame:
    """A layout as a widget. Surfaces: window, panel, canvas, card, toolbar, footer."""
    frame = QFrame()
    frame.setProperty("surface", surface)
    frame.setLayout(layout)
    return frame


def scrolled(content: QWidget | QLayout) -> QScrollArea:
    """Scrolls up and down, on the background of whatever holds it."""
    widget = boxed(content) if isinstance(content, QLayout) else content
    widget.setObjectName(widget.objectName() or "scrolled")
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(widget)
    widget.setAutoFillBackground(False)
    return area


def split(*parts: tuple[QWidget, int], vertical: bool = False) -> QSplitter:
    """Parts with a hairline between them. Each has its size in pixels, or 0 to take the rest."""
    splitter = QSplitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
    splitter.setHandleWidth(1)
    splitter.setChildrenCollapsible(False)
    for index, (widget, size) in enumerate(parts):
        splitter.addWidget(widget)
        splitter.setStretchFactor(index, 0 if size else 1)
    splitter.setSizes([size or 300 for _, size in parts])
    return splitter


def divider(vertical: bool = False) -> QFrame:
    line = QFrame()
    line.setProperty("surface", "divider")
    if vertical:
        line.setFixedSize(1, 18)
    else:
        line.setFixedHeight(1)
    return line


def _box(
    direction: QBoxLayout.Direction, items: tuple[Item, ...], spacing: int, margins: Margins
) -> QBoxLayout:
    layout = QBoxLayout(direction)
    layout.setSpacing(spacing)
    layout.setContentsMargins(*((margins,) * 4 if isinstance(margins, int) else margins))
    add(layout, *items)
    return layout
