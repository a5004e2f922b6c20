"""A ranked list, in which each row is a label on a bar, with its figure."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from studio import theme
from studio.widgets.canvas import fill, ranked_bar
from studio.widgets.numbers import percent
from studio.widgets.table import Index
from studio.widgets.text import plain


class Bar(NamedTuple):
    label: str
    share: float
    figure: str = ""  # unset, the share as a percentage
    marked: bool = False


class Bars(QListWidget):
    """As tall as its rows."""

    def __init__(self, name: str, height: int = 30, mono: bool = False) -> None:
        super().__init__()
        self.bars: list[Bar] = []
        self.row_height, self.label_font = height, theme.mono(12) if mono else theme.font()
        self.setAccessibleName(name)
        self.setItemDelegate(_Painter(self))
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def set_bars(self, bars: Sequence[Bar]) -> None:
        self.clear()
        self.bars = [bar._replace(figure=bar.figure or percent(bar.share)) for bar in bars]
        for bar in self.bars:
            item = QListWidgetItem(f"{bar.label}, {bar.figure}", self)
            item.setSizeHint(QSize(0, self.row_height))
            item.setToolTip(plain(bar.label) if len(bar.label) > 40 else "")
        self.setFixedHeight(len(bars) * self.row_height + 2 * self.frameWidth())


class _Painter(QStyledItemDelegate):
    def __init__(self, view: Bars) -> None:
        super().__init__(view)
        self._view = view

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        bar, box = self._view.bars[index.row()], QRectF(option.rect).adjusted(0, 1, 0, -1)
        lit = option.state & (QStyle.StateFlag.State_MouseOver | QStyle.StateFlag.State_HasFocus)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if lit:
            fill(painter, box, "hover")
        font, label = self._view.label_font, bar.label.replace("\n", " ↵ ")
        font.setBold(bar.marked)
        box.adjust(0, 0, -8, 0)
        ranked_bar(
            painter, box, label, bar.share, bar.figure, font, figure_width=56, marked=bar.marked
        )
        painter.restore()
