"""Every run, as a short list and as a sortable table. The two share one selection."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QRectF,
    QSize,
    Qt,
)
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from engine.jobs import clock
from engine.runs import Summary
from studio import theme
from studio.pages.train import wording
from studio.widgets.numbers import moment
from studio.widgets.runs import SCORES, TONES, headline, state, written
from studio.widgets.table import LEFT, RIGHT, ROOT, Index, Table
from studio.widgets.text import plain

Role = Qt.ItemDataRole
CHANGES = "Differs in"


def _score(summary: Summary) -> float | None:
    return next((summary.validation[k] for k in SCORES if k in summary.validation), None)


# A column's width, what it sorts by, and what it shows.
COLUMNS: dict[str, tuple[int, Callable[[Summary], Any], Callable[[Summary], str]]] = {
    "Name": (170, lambda s: s.name.casefold(), lambda s: s.name),
    "State": (80, lambda s: s.state, state),
    "Step": (64, lambda s: s.step, lambda s: f"{s.step:,}"),
    "Val. loss": (
        84,
        lambda s: s.validation.get("val_loss"),
        lambda s: written("val_loss", s.validation.get("val_loss")),
    ),
    "Score": (150, _score, headline),
    "Time": (64, lambda s: s.wall_seconds, lambda s: clock(s.wall_seconds)),
    "Started": (
        108,
        lambda s: s.created,
        lambda s: moment(s.created),
    ),
    CHANGES: (170, lambda s: "", lambda s: ""),
    "Notes": (70, lambda s: s.notes.casefold(), lambda s: " ".join(s.notes.split())),
}
NAMES = list(COLUMNS)
NUMERIC = ("Step", "Val. loss", "Time")


class RunModel(QAbstractTableModel):
    """Sorts by itself: a proxy would call Python for every comparison."""

    def __init__(self) -> None:
        super().__init__()
        self.folders: list[Path] = []
        self.summaries: dict[Path, Summary] = {}
        self.changes: Mapping[Path, str] = {}
        self.colours: Mapping[Path, int] = {}  # of the runs that are being compared
        self._order, self._search = ("Started", True), ""

    def show(self, summaries: Mapping[Path, Summary]) -> None:
        self.summaries = dict(summaries)
        self._arrange()

    def search(self, text: str) -> None:
        self._search = text.casefold()
        self._arrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = NAMES[column], order == Qt.SortOrder.DescendingOrder
        self._arrange()

    def repaint(self) -> None:
        if self.folders:
            self.dataChanged.emit(
                self.index(0, 0), self.index(len(self.folders) - 1, len(NAMES) - 1)
            )

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.folders)

    def columnCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(NAMES)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        alignment = RIGHT if NAMES[section] in NUMERIC else LEFT
        return {0: NAMES[section], Role.TextAlignmentRole: alignment}.get(role)

    def data(self, index: Index, role: int = 0) -> Any:
        folder, name = self.folders[index.row()], NAMES[index.column()]
        if role == Role.TextAlignmentRole:
            return RIGHT if name in NUMERIC else LEFT
        if role not in (Role.DisplayRole, Role.ToolTipRole) or folder not in self.summaries:
            return None
        summary = self.summaries[folder]
        text = self.changes.get(folder, "") if name == CHANGES else COLUMNS[name][2](summary)
        return text if role == Role.DisplayRole else plain(text)

    def _arrange(self) -> None:
        name, descending = self._order
        keys = {
            folder: self.changes.get(folder, "") if name == CHANGES else COLUMNS[name][1](summary)
            for folder, summary in self.summaries.items()
            if self._search
            in f"{summary.name} {summary.notes} {self.changes.get(folder, '')}".casefold()
        }
        folders = sorted((f for f in keys if keys[f] is not None), key=keys.__getitem__)
        folders = folders[:: -1 if descending else 1] + [f for f in keys if keys[f] is None]
        if folders == self.folders:
            self.repaint()
        else:
            self.beginResetModel()
            self.folders = folders
            self.endResetModel()


class RunList(QListView):
    """Ctrl or Shift with a click, or with the arrow keys, chooses several."""

    def __init__(self, runs: RunModel) -> None:
        super().__init__()
        self.runs = runs
        self.setModel(runs)
        self.setAccessibleName("Runs")
        self.setProperty("bare", True)
        self.setItemDelegate(_Entry(runs))
        self.setUniformItemSizes(True)
        self.setMouseTracking(True)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setSelectionBehavior(QListView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def chosen(self) -> list[Path]:
        rows = (index.row() for index in self.selectionModel().selectedIndexes())
        return [self.runs.folders[row] for row in dict.fromkeys(rows)]

    def choose(self, folders: list[Path]) -> None:
        selection, flags = QItemSelection(), QItemSelectionModel.SelectionFlag
        rows = [self.runs.folders.index(f) for f in folders if f in self.runs.folders]
        for row in rows:
            selection.select(self.runs.index(row, 0), self.runs.index(row, len(NAMES) - 1))
        if rows:
            self.selectionModel().setCurrentIndex(self.runs.index(rows[0], 0), flags.NoUpdate)
        self.selectionModel().select(selection, flags.ClearAndSelect)


def run_table(runs: RunList) -> Table:
    table = Table("All runs")
    table.setModel(runs.runs)
    table.setSelectionModel(runs.selectionModel())
    table.setSelectionMode(Table.SelectionMode.ExtendedSelection)
    table.setProperty("bare", True)
    table.horizontalHeader().setStretchLastSection(True)
    table.horizontalHeader().setSortIndicator(NAMES.index("Started"), Qt.SortOrder.DescendingOrder)
    table.setSortingEnabled(True)
    for index, (width, _, _) in enumerate(COLUMNS.values()):
        table.setColumnWidth(index, width)
    return table


class _Entry(QStyledItemDelegate):
    def __init__(self, runs: RunModel) -> None:
        super().__init__(runs)
        self.runs = runs

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(90, 48)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        folder = self.runs.folders[index.row()]
        summary, box = self.runs.summaries[folder], QRectF(option.rect).adjusted(0, 1, 0, -1)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        chosen = option.state & QStyle.StateFlag.State_Selected
        if chosen or option.state & QStyle.StateFlag.State_MouseOver:
            painter.setBrush(theme.colour("accent_soft" if chosen else "hover"))
            painter.drawRoundedRect(box, 6, 6)
        if folder in self.runs.colours:
            painter.setBrush(theme.series(self.runs.colours[folder]))
            painter.drawRoundedRect(QRectF(box.right() - 12, box.top() + 10, 4, 26), 2, 2)
        tone = TONES.get(summary.state, "muted")
        lines = (
            (summary.name, theme.font(13, 500), "text"),
            (wording.standing(summary), theme.font(12), "muted" if tone == "success" else tone),
        )
        for row, (text, font, ink) in enumerate(lines):
            line = QRectF(box.left() + 8, box.top() + 5 + 18 * row, box.width() - 26, 18)
            painter.setFont(font)
            painter.setPen(theme.colour(ink))
            middle = Qt.TextElideMode.ElideMiddle
            painter.drawText(
                line, LEFT, painter.fontMetrics().elidedText(text, middle, int(line.width()))
            )
        painter.restore()
