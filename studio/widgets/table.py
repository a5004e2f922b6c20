"""A read-only table of text."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QHeaderView, QTableView

from studio.widgets.text import plain

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
CELL_CHARACTERS = 400
ROOT = QModelIndex()
Index = QModelIndex | QPersistentModelIndex


class Table(QTableView):
    """Columns in `stretch` share the spare width; those in `numeric` are set flush right."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.cells = QStandardItemModel(self)
        self.setModel(self.cells)
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(30)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setResizeContentsPrecision(30)

    def set_rows(
        self,
        header: Sequence[str],
        rows: Sequence[Sequence[Any]],
        *,
        stretch: Sequence[int] = (0,),
        numeric: Sequence[int] = (),
    ) -> None:
        self.cells.clear()
        for index, name in enumerate(header):
            self.cells.setHorizontalHeaderItem(index, _cell(name, index in numeric))
        for values in rows:
            self.cells.appendRow([_cell(value, i in numeric) for i, value in enumerate(values)])
        columns = self.horizontalHeader()
        for index in range(len(header)):
            columns.setSectionResizeMode(index, QHeaderView.ResizeMode.Interactive)
            if index in stretch:
                columns.setSectionResizeMode(index, QHeaderView.ResizeMode.Stretch)
            else:
                fitting = max(self.sizeHintForColumn(index), columns.sectionSizeHint(index))
                columns.resizeSection(index, min(fitting + 8, 360))


def _cell(value: Any, numeric: bool) -> QStandardItem:
    text = str(value)[:CELL_CHARACTERS]
    item = QStandardItem(text.replace("\n", " ↵ "))
    item.setTextAlignment(RIGHT if numeric else LEFT)
    if len(text) > 30:
        item.setToolTip(plain(text))
    return item
