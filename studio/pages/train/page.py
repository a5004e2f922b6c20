"""The Train page: the list of runs, beside either the chosen ones or the settings of a new one."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QLineEdit, QStackedWidget, QWidget

from engine.errors import InputError
from engine.recipe import Recipe
from engine.runs import Run, Summary
from engine.runs.compare import FILLED_BY_DATA, differences
from engine.runs.history import History
from studio.pages.page import Page
from studio.pages.train import wording
from studio.pages.train.commands import Commands
from studio.pages.train.room import Room
from studio.pages.train.runs import RunList, RunModel, run_table
from studio.pages.train.setup import Setup
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.layout import column, split
from studio.widgets.panels import Panel
from studio.widgets.text import Label
from studio.workers.job import Job

MOST_CHOSEN = 32  # whose logs are read and drawn; commands apply to all that are chosen
GATHER_MS = 120  # news of several runs is drawn at once
SEARCH_FROM = 8  # runs


class TrainPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.training = training = session.training
        self.chosen: list[Path] = []
        self.histories: dict[Path, History] = {}
        self._recipes: dict[Path, Recipe | None] = {}
        self._arranging = False
        training.watcher.resting = True
        self._gather = QTimer(self, singleShot=True, interval=GATHER_MS)
        self._gather.timeout.connect(self._refresh)

        self.add_action("New run", self.show_setup, "Ctrl+Shift+T", "plus")
        self.steering, self.model = Commands(self), RunModel()
        self.runs = RunList(self.model)
        self.table = run_table(self.runs)
        self.room, self.setup = Room(self.steering, self.table), Setup(session)
        self.views = QStackedWidget()
        self.views.addWidget(self.setup)
        self.views.addWidget(self.room)
        self.setLayout(column(self.remember("split", split((self._side(), 228), (self.views, 0)))))
        charts = self.room.charts
        for name in ("smoothing", "axis", "log_x", "log_y", "group"):
            self.remember(name, getattr(charts, name))
        self.remember("examples", self.room.splitter)

        self.runs.selectionModel().selectionChanged.connect(self._selected)
        self.model.modelAboutToBeReset.connect(self._before_arranging)
        self.model.modelReset.connect(self._after_arranging)
        for view in (self.runs, self.table):
            view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
            view.customContextMenuRequested.connect(self._pop_up)
        self.table.doubleClicked.connect(self._show_curves)
        self.room.tabs.currentChanged.connect(self._read_recipes)
        charts.regrouped.connect(self._recolour)
        self.setup.queued.connect(self._queued)
        training.watcher.read.connect(self._read)
        training.watcher.failed.connect(session.said)
        training.progressed.connect(self._progressed)
        training.watching.connect(self._watch)
        training.refused.connect(self.show_setup)
        self.follow(training.listed, self._listed)
        self.follow(session.draft.changed, self._refresh_setup)
        self.follow(session.devices_found, self._refresh_setup)
        self._untouched = not training.refusal
        if training.watched:
            self._watch(training.watched)

    def build_ahead(self) -> Iterator[None]:
        self.room.charts.plot_of("loss").ensurePolished()
        yield

    def run(self) -> None:
        if self.views.currentWidget() is self.setup:
            self.setup.start()
        else:
            for name in ("resume", "continue", "start-queue"):
                self.steering.named[name].trigger()

    def stop(self) -> None:
        self.steering.named["stop"].trigger()

    def choose(self, folders: list[Path]) -> None:
        """Show these runs or, given none, the settings of a new one."""
        self._untouched, self.chosen = False, folders
        self.histories = {f: self.histories[f] for f in folders if f in self.histories}
        self.training.watcher.follow(folders[:MOST_CHOSEN])
        if len(folders) > MOST_CHOSEN:
            self.session.say(f"The plots show the first {MOST_CHOSEN} of the chosen runs.")
        self.views.setCurrentWidget(self.room if folders else self.setup)
        if set(self.runs.chosen()) != set(folders):
            self._arranging = True
            self._after_arranging()
        self._refresh_setup()
        self._refresh()

    def show_setup(self, *_: object) -> None:
        self.choose([])

    def showEvent(self, event: QShowEvent) -> None:
        self.training.watcher.resting = False
        super().showEvent(event)
        self.training.reattach()
        self._gather.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self.training.watcher.resting = True

    def _side(self) -> QWidget:
        self.new_button = button("New run", self.show_setup, icon="plus", kind="quiet")
        self.search = QLineEdit(placeholderText="Search")
        self.search.setAccessibleName("Search the runs")
        self.search.setClearButtonEnabled(True)
        self.search.textChanged.connect(self.model.search)
        self.hint = Label("Ctrl+click to compare runs.", "caption", wrap=True)
        self.hint.setContentsMargins(8, 0, 8, 4)
        self._empty = Label("Your runs will be listed here.", "caption", wrap=True)
        self._empty.setContentsMargins(8, 0, 8, 0)
        items = self.search, self._empty, (self.runs, 1), self.hint
        return Panel("Runs", *items, buttons=(self.new_button,), scroll=False)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        runs = self.training.runs
        self.model.show(runs)
        histories = [
            replace(self.histories.get(folder) or History(folder), summary=runs[folder])
            for folder in self.chosen
            if folder in runs
        ]
        self.steering.show_runs(histories)
        if histories:
            self.room.show_runs(histories[:MOST_CHOSEN])

    def _refresh_setup(self) -> None:
        if self.views.currentWidget() is self.setup:
            self.setup.refresh()

    def _listed(self) -> None:
        runs = self.training.runs
        self.search.setVisible(len(runs) >= SEARCH_FROM or bool(self.search.text()))
        self._empty.setVisible(not runs)
        self.hint.setVisible(len(runs) > 1)
        kept = [folder for folder in self.chosen if folder in runs]
        if kept != self.chosen or (self._untouched and runs):
            newest = sorted(runs, key=lambda f: (runs[f].active, runs[f].created))[-1:]
            self.choose(kept or ([] if self.training.refusal else newest))
        self._refresh()
        self._read_recipes()

    def _read(self, history: History) -> None:
        if history.folder in self.chosen:
            first = history.folder not in self.histories
            self.histories[history.folder] = history
            if first and len(self.chosen) == 1:
                self._refresh()
            elif not self._gather.isActive():
                self._gather.start()

    def _progressed(self, folder: Path, summary: Summary) -> None:
        """A run on show is redrawn when its logs have been read, unless its state has changed."""
        old = self.model.summaries.get(folder)
        if not (old and old.state == summary.state) and not self._gather.isActive():
            self._gather.start()

    def _watch(self, folder: Path) -> None:
        self.search.clear()
        self.model.show(self.training.runs)
        self.choose([folder])
        if self.room.tabs.currentWidget() is self.table:
            self._show_curves()

    def _queued(self, runs: list[Run]) -> None:
        self.training.runs |= {run.folder: run.summary() for run in runs}
        self.training.watch(runs[0].folder)
        self.choose([run.folder for run in runs[:MOST_CHOSEN]])

    def _selected(self) -> None:
        if not self._arranging and self.runs.chosen():
            self.choose(self.runs.chosen())

    def _before_arranging(self) -> None:
        self._arranging = True

    def _after_arranging(self) -> None:
        self.runs.choose(self.chosen)
        self._arranging = False

    def _recolour(self) -> None:
        colours = self.room.charts.colours
        self.model.colours = colours if len(set(colours.values())) > 1 else {}
        self.model.repaint()

    def _show_curves(self, *_: object) -> None:
        self.room.tabs.setCurrentIndex(0)

    def _pop_up(self, place: QPoint) -> None:
        view = self.table if self.sender() is self.table else self.runs
        self.steering.menu.popup(view.viewport().mapToGlobal(place))

    def _read_recipes(self, *_: object) -> None:
        folders, known = list(self.training.runs), self._recipes
        if self.room.tabs.currentWidget() is self.table and set(folders) != set(known):
            self.session.background(
                "recipes", lambda job: _compare(folders, known, job), self._compared
            )

    def _compared(self, result: tuple[dict[Path, Recipe | None], dict[Path, str]]) -> None:
        self._recipes, self.model.changes = result
        self.model.show(self.training.runs)


def _compare(
    folders: list[Path], known: dict[Path, Recipe | None], job: Job
) -> tuple[dict[Path, Recipe | None], dict[Path, str]]:
    """Each run's recipe, and its values where the recipes of that name differ."""
    recipes = {folder: known.get(folder) for folder in folders}
    families: dict[str, dict[Path, Recipe]] = defaultdict(dict)
    for folder in folders:
        job.check()
        with suppress(InputError, OSError):
            recipes[folder] = recipe = recipes[folder] or Run(folder).recipe
            families[recipe.name][folder] = recipe
    changes = {}
    for family in families.values():
        table = differences(list(family.values()))
        for index, folder in enumerate(family):
            settings = (
                f"{key.rpartition('.')[2]}={wording.setting(values[index])}"
                for key, values in table.items()
                if key not in FILLED_BY_DATA
            )
            changes[folder] = ", ".join(dict.fromkeys(settings))
    return recipes, changes
