"""The Data page."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTabWidget

from engine.recipe import Recipe, with_data
from studio.pages.data.reading import Glance, Reading, read
from studio.pages.data.settings import DataSettings, as_titled
from studio.pages.data.sources import Sources
from studio.pages.data.tokenizer import TokenizerView
from studio.pages.data.views import FirstBatch, Records, Statistics
from studio.pages.page import Page
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.feedback import Banner, EmptyState, JobBar
from studio.widgets.layout import boxed, column, split
from studio.widgets.runs import data_name

PURPOSES = {
    "next-token": "continue text",
    "masked-tokens": "fill in masked words",
    "span-corruption": "fill in gaps",
    "translate": "translate",
    "classify": "classify text",
}


class DataPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.glance: Glance | None = None
        self.reading: Reading | None = None
        self._shown: dict[int, Reading] = {}  # by tab: a tab is filled when it is looked at
        self.sources, self.settings = Sources(session), DataSettings(session)
        self.records, self.statistics, self.batch = Records(), Statistics(), FirstBatch()
        self.tokenizer = TokenizerView(session)
        self._views = (self.records, self.statistics, self.batch, self.tokenizer)
        self.tabs = QTabWidget()
        titles = ("Preview", "Statistics", "First batch", "Tokenizer")
        for view, title in zip(self._views, titles, strict=True):
            self.tabs.addTab(view, title)
        self.jobs = JobBar(flush=True)
        self.notes = Banner(flush=True)
        self.advice = Banner(flush=True)
        self.use_better = button("", self._use_better)
        self.advice.body.insertWidget(2, self.use_better)
        choose = button("Choose a file…", self.sources.choose_file, kind="primary")
        self.empty = EmptyState(
            "database", "No data yet", "Drop a file or folder here, or choose a sample.", choose
        )
        messages = column(self.jobs, self.notes, self.advice, spacing=0)
        centre = boxed(column((self.tabs, 1), (self.empty, 1), messages, spacing=0))
        parts = split((self.sources, 220), (centre, 0), (self.settings, 300))
        self.setLayout(column(self.remember("split", parts)))

        self.add_action("Choose a file…", self.sources.choose_file)
        self.add_action("Choose a folder…", self.sources.choose_folder)
        self.add_action("Read the data again", self.run, "F5")
        self.remember("typed", self.tokenizer.text)
        self.sources.chosen.connect(self.choose, Qt.ConnectionType.QueuedConnection)
        self.tabs.currentChanged.connect(self._fill_tab)
        self.follow(session.draft.changed, self._read)

    def choose(self, source: str) -> None:
        draft = self.session.draft
        if source == draft.recipe.data.path:
            self._read()
        else:
            draft.edit(with_data(draft.recipe, source), f"Use {data_name(source)}")

    def drop(self, paths: list[Path]) -> bool:
        if len(paths) == 1:
            self.choose(str(paths[0]))
        return len(paths) == 1

    def run(self) -> None:
        self._read()

    def stop(self) -> None:
        self.jobs.cancel()

    def _read(self) -> None:
        recipe = self.session.draft.recipe
        self.reading = None
        self.sources.refresh()
        self.settings.refresh(None)
        self.tabs.setVisible(bool(recipe.data.path))
        self.empty.setVisible(not recipe.data.path)
        self.settings.setEnabled(bool(recipe.data.path))
        self.notes.clear()
        if not recipe.data.path:
            self.jobs.cancel()
            self.advice.clear()
            return
        work = partial(read, recipe, self.session.has_gpu)
        job = self.session.background("data", work, self._show, partial=self._show_glance)
        self.jobs.follow(job, "Reading the data").ended.connect(self._enable_tabs)

    def _show_glance(self, glance: Glance) -> None:
        self.glance = glance
        self.records.show_preview(glance.preview)
        self.settings.refresh(glance.preview)
        self.advice.clear()
        if glance.better:
            draft = self.session.draft.recipe
            self.use_better.setText(f"Use {glance.better.name}")
            self.advice.say(
                f"The draft learns to {_purpose(draft)}. This data also suits a model that learns "
                f"to {_purpose(glance.better)}.",
                "accent",
            )

    def _show(self, reading: Reading) -> None:
        self.reading = reading
        self.notes.say(as_titled("\n".join(reading.report.notes)), "warning")
        self._fill_tab()

    def _enable_tabs(self) -> None:
        """Figures of data that could not be read would be those of other data."""
        if self.jobs.busy:
            return
        if not (self.reading or self.jobs.banner.text()) and self.session.draft.recipe.data.path:
            self.notes.say("Reading was cancelled. Press F5 to read the data.", "accent")
        usable = [True, *[bool(self.reading)] * 2, bool(self.reading and self.reading.tokenizer)]
        if not usable[self.tabs.currentIndex()]:
            self.tabs.setCurrentIndex(0)
        for index, enabled in enumerate(usable):
            self.tabs.setTabEnabled(index, enabled)

    def _fill_tab(self) -> None:
        index = self.tabs.currentIndex()
        if self.reading and self._shown.get(index) is not self.reading:
            self._shown[index] = self.reading
            self._views[index].show_reading(self.reading)

    def _use_better(self) -> None:
        assert self.glance and self.glance.better
        better, data = self.glance.better, self.session.draft.recipe.data
        kept = better.data.replace(
            encoding=data.encoding, header=data.header, validation_path=data.validation_path
        )
        self.session.draft.edit(better.replace(data=kept), f"Use {better.name}")


def _purpose(recipe: Recipe) -> str:
    return "classify pictures" if recipe.model.family == "vit" else PURPOSES[recipe.objective]
