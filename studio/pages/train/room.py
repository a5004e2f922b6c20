"""The view of the chosen runs: their header, their tabs, and the examples beside them."""

from collections.abc import Sequence

from PySide6.QtWidgets import QHeaderView, QTabWidget, QWidget

from engine.runs.compare import differences, flattened
from engine.runs.history import History
from studio.pages.train import wording
from studio.pages.train.charts import Charts
from studio.pages.train.commands import Commands
from studio.pages.train.confusion import Confusion
from studio.pages.train.examples import Examples
from studio.pages.train.header import Header
from studio.pages.train.layers import Layers
from studio.widgets.layout import boxed, column, split
from studio.widgets.numbers import moment
from studio.widgets.table import Table


class Room(QWidget):
    """Only the tab on show is brought up to date."""

    def __init__(self, commands: Commands, all_runs: QWidget) -> None:
        super().__init__()
        self.histories: Sequence[History] = ()
        self.header, self.charts, self.examples = Header(commands), Charts(), Examples()
        self.layers, self.confusion = Layers(), Confusion()
        self.log, self.settings, self.all_runs = Table("Events"), Table("Settings"), all_runs
        self.log.setWordWrap(True)
        self._listed: dict[Table, object] = {}
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Views of the run")
        views = {
            "Curves": self.charts.learning,
            "Vitals": self.charts.vitals,
            "Layers": self.layers,
            "Confusion": self.confusion,
            "Events": self.log,
            "Settings": self.settings,
            "All runs": all_runs,
        }
        for title, view in views.items():
            self.tabs.addTab(view, title)
        centre = boxed(column(self.header, (self.tabs, 1), self.charts, spacing=0))
        self.splitter = split((centre, 0), (self.examples, 300))
        self.setLayout(column(self.splitter))
        self.tabs.currentChanged.connect(self._show_tab)
        self.charts.picked.connect(self.examples.go_to)
        self.charts.asked.connect(commands.offer_step)
        self.examples.opened.connect(commands.inspect)
        self.examples.scrubbed.connect(self._show_confusion)

    def show_runs(self, histories: Sequence[History]) -> None:
        self.histories = histories
        one = histories[0] if len(histories) == 1 else None
        self.header.show_runs(histories)
        self.examples.show_run(one)
        classifies = one and one.recipe and one.recipe.objective == "classify"
        for view, shown in ((self.layers, one), (self.log, one), (self.confusion, classifies)):
            if not shown and self.tabs.currentWidget() is view:
                self.tabs.setCurrentIndex(0)
            if self.tabs.isTabVisible(self.tabs.indexOf(view)) != bool(shown):
                self.tabs.setTabVisible(self.tabs.indexOf(view), bool(shown))
        self.tabs.setTabText(self.tabs.indexOf(self.settings), "Settings" if one else "Differences")
        self._show_tab()

    def _show_tab(self, *_: object) -> None:
        view, histories = self.tabs.currentWidget(), self.histories
        self.examples.setVisible(len(histories) == 1 and view is not self.all_runs)
        self.charts.setVisible(view in (self.charts.learning, self.charts.vitals))
        self.charts.show_runs(histories)
        if view is self.settings:
            self._show_settings()
        elif view is self.layers and histories:
            self.layers.show_rows(histories[0].layers)
        elif view is self.log and histories and self._is_new(self.log, histories[0].events):
            events = reversed(histories[0].events)
            rows = [
                (f"{e['step']:,}", moment(e["time"], seconds=True), e["message"]) for e in events
            ]
            self.log.set_rows(("Step", "Time", "What happened"), rows, stretch=(2,), numeric=(0,))
            self.log.verticalHeader().setMinimumSectionSize(30)
            self.log.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self._show_confusion()

    def _show_confusion(self) -> None:
        history = self.examples.history
        if history and history.recipe and self.tabs.currentWidget() is self.confusion:
            counts = self.examples.shown.get("details", {}).get("confusion")
            classes = history.recipe.data.classes if counts else ()
            self.confusion.show_counts(counts or [], classes)

    def _show_settings(self) -> None:
        names = [history.summary.name for history in self.histories if history.recipe]
        recipes = [history.recipe for history in self.histories if history.recipe]
        if not self._is_new(self.settings, (names, recipes)):
            return
        table = differences(recipes)
        if len(recipes) == 1:
            table = {key: [value] for key, value in flattened(recipes[0]).items()}
        keys = sorted(table, key=lambda key: ("train", "data", "model").index(key.split(".")[0]))
        rows = [(key, *map(wording.setting, table[key])) for key in keys]
        cells = [("Setting", *names), *rows]
        if len(names) > len(rows) > 0:  # the way round that needs fewer columns
            cells = list(zip(("Run", *names), *rows, strict=True))
        self.settings.set_rows(cells[0], cells[1:], stretch=(len(cells[0]) - 1,))

    def _is_new(self, table: Table, content: object) -> bool:
        new = self._listed.get(table) != content
        self._listed[table] = content
        return new
