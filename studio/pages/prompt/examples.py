"""The bench's examples: a table to type in, filled from a built-in task or a file."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt, Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QComboBox, QFileDialog, QHeaderView, QTableView

from engine.errors import InputError
from engine.inference.fewshot.tasks import Example, load_task, task_names
from studio.pages.data.settings import ENCODINGS
from studio.session import Session
from studio.widgets.controls import icon_button
from studio.widgets.feedback import JobBar
from studio.widgets.layout import boxed, column, row
from studio.widgets.numbers import counted
from studio.widgets.panels import Panel
from studio.widgets.table import LEFT, ROOT, Index, Table
from studio.widgets.text import Label

KEY, OWN, EDITED = "PromptPage/examples", "Your own", " (edited)"
UNDO_STEPS = 50
MOST_SAVED = 2000  # rows; a longer file is read again instead


class Rows(QAbstractTableModel):
    """There is always a blank row at the end to type in."""

    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.rows: list[Example] = []

    def fill(self, rows: list[Example]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.rows) + 1

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(Example._fields)

    def flags(self, index: Index) -> Qt.ItemFlag:
        return super().flags(index) | Qt.ItemFlag.ItemIsEditable

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return Example._fields[section].capitalize()
        return LEFT if role == Qt.ItemDataRole.TextAlignmentRole else None

    def data(self, index: Index, role: int = 0) -> Any:
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.EditRole):
            return self.rows[index.row()][index.column()] if index.row() < len(self.rows) else ""
        return None

    def setData(self, index: Index, value: Any, role: int = 0) -> bool:
        if value == self.data(index):
            return False
        if index.row() == len(self.rows):
            self.beginInsertRows(ROOT, index.row() + 1, index.row() + 1)
            self.rows.append(Example("", ""))
            self.endInsertRows()
        name = Example._fields[index.column()]
        self.rows[index.row()] = self.rows[index.row()]._replace(**{name: value})
        self.dataChanged.emit(index, index)
        return True


class Examples(Panel):
    changed = Signal()

    def __init__(self, session: Session) -> None:
        self._session = session
        self._versions: list[list[Example]] = []  # for Undo; the last is on show
        self.task, self.table, self.jobs = QComboBox(), Table("Examples"), JobBar()
        self._count = Label("", "caption", wrap=True)
        self.encoding, self._file = QComboBox(), ""
        self.encoding.setAccessibleName("Encoding")
        self.encoding.addItems(ENCODINGS)
        self.encoding.activated.connect(self._read_again)
        self._encoding = boxed(row((Label("Encoding", "muted"), 1), self.encoding))
        reasoning = icon_button("lightbulb", "Show the column of worked reasoning", checkable=True)
        buttons = (
            reasoning,
            icon_button("arrow-counter-clockwise", "Undo the last edit", self.undo),
            icon_button("minus", "Remove the selected rows", self.remove),
            icon_button("folder-open", "Open a file of examples", self.choose),
        )
        top = column(self.task, self._encoding, self.jobs, spacing=4, margins=(8, 0, 8, 0))
        foot = column(self._count, margins=(8, 0, 8, 0))
        super().__init__("Examples", top, (self.table, 1), foot, buttons=buttons, scroll=False)
        self._reasoning, self.model = reasoning, Rows(self.table)
        self.table.setModel(self.model)
        self.table.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        edit = QTableView.EditTrigger
        self.table.setEditTriggers(edit.DoubleClicked | edit.AnyKeyPressed | edit.EditKeyPressed)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        delete = QShortcut(QKeySequence.StandardKey.Delete, self.table, self.remove)
        delete.setContext(Qt.ShortcutContext.WidgetShortcut)
        self.task.setAccessibleName("Task")
        self.task.addItems(list(dict.fromkeys([*task_names(), OWN, *self._typed()])))
        self.task.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.task.activated.connect(
            lambda _: self.load(self.task.currentData() or self.task.currentText())
        )
        self.model.dataChanged.connect(self._edited)
        reasoning.toggled.connect(lambda shown: self.table.setColumnHidden(2, not shown))
        self.load(session.settings.get(f"{KEY}/source", task_names()[0]))

    @property
    def rows(self) -> list[Example]:
        return [example for example in self.model.rows if any(example)]

    def choose(self) -> None:
        kinds = "Examples (*.json *.jsonl *.csv *.tsv *.parquet *.gz);;All files (*)"
        if path := QFileDialog.getOpenFileName(self, "Open examples", filter=kinds)[0]:
            self.load(path)

    def load(self, source: str) -> None:
        """A built-in task, a file, or rows that were typed or edited here."""
        encoding = self._encodings().get(source, ENCODINGS[0])
        self._file = source
        self._encoding.setVisible(Path(source).is_file())
        self.encoding.setCurrentText(encoding)
        if source == OWN or source in self._typed():
            self.jobs.cancel()
            self._show(source, [Example(*cells) for cells in self._typed().get(source, [])])
            return
        job = self._session.background(
            "examples", lambda job: _read(source, encoding), lambda rows: self._show(source, rows)
        )
        self.jobs.follow(job, "Reading")

    def remove(self) -> None:
        if gone := {index.row() for index in self.table.selectionModel().selectedRows()}:
            self.model.fill([one for i, one in enumerate(self.model.rows) if i not in gone])
            self._edited()

    def undo(self) -> None:
        if len(self._versions) > 1:
            self._versions.pop()
            self.model.fill(self._versions.pop())
            self._edited()

    def _encodings(self) -> dict[str, str]:
        return self._session.settings.get(f"{KEY}/encodings", {})

    def _read_again(self) -> None:
        chosen = {self._file: self.encoding.currentText()}
        self._session.settings.set(f"{KEY}/encodings", self._encodings() | chosen)
        self.load(self._file)

    def _typed(self) -> dict[str, list[list[str]]]:
        return self._session.settings.get(f"{KEY}/typed", {})

    def _show(self, source: str, rows: list[Example]) -> None:
        if Path(source).name != source and self.task.findData(source) < 0:
            self.task.addItem(Path(source).name, source)
        self.task.setCurrentIndex(max(self.task.findData(source), self.task.findText(source)))
        self._session.settings.set(f"{KEY}/source", source)
        self.model.fill(rows)
        self._versions = [list(rows)]
        self._reasoning.setChecked(any(example.reasoning for example in rows))
        self.table.setColumnHidden(2, not self._reasoning.isChecked())
        self._announce()

    def _edited(self) -> None:
        """An edited task is saved beside the original."""
        self._versions = [*self._versions[-UNDO_STEPS:], list(self.model.rows)]
        if len(self.model.rows) <= MOST_SAVED:
            name = self.task.currentText()
            name = name if name == OWN else name.removesuffix(EDITED) + EDITED
            if self.task.findText(name) < 0:
                self.task.addItem(name)
            self.task.setCurrentText(name)
            self._session.settings.set(f"{KEY}/source", name)
            self._session.settings.set(f"{KEY}/typed", self._typed() | {name: self.rows})
        self._announce()

    def _announce(self) -> None:
        self._count.setText(f"{counted(len(self.rows), 'row')} · type in the last to add one")
        self.changed.emit()


def _read(source: str, encoding: str) -> list[Example]:
    try:
        return load_task(source, encoding)
    except InputError as error:
        raise InputError(str(error).replace("fewshot's --encoding", "its encoding")) from None
