"""The Lab page: a list of experiments, the chosen one's report, and its guide."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QComboBox,
    QFileDialog,
    QListWidget,
    QListWidgetItem,
    QProgressBar,
    QWidget,
)

from engine.errors import InputError
from engine.experiments import conductor
from engine.experiments.findings import Findings, findings
from engine.experiments.format import (
    Experiment,
    bundled,
    experiment_file,
    load_experiment,
    source_of,
)
from engine.experiments.study import Study, is_study, list_studies
from studio.pages.lab.guide import Guide
from studio.pages.lab.report import Report
from studio.pages.page import Page
from studio.session import Session
from studio.widgets.controls import Segmented, button, icon_button, show_running
from studio.widgets.desktop import reveal
from studio.widgets.feedback import Banner
from studio.widgets.layout import boxed, column, scrolled, split
from studio.widgets.numbers import moment
from studio.widgets.panels import Panel, Toolbar
from studio.widgets.text import Label, plain
from studio.workers.job import Job

READ_MS = 700
SOURCE = Qt.ItemDataRole.UserRole
CHOSEN, OWN = "LabPage/chosen", "LabPage/own"


class LabPage(Page):
    """Like a run, a study is a folder: a process of its own conducts it, and this page reads it."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.source = ""  # a bundled experiment's name, or a file
        self.studies: list[Study] = []  # of that experiment, newest first
        self.study: Study | None = None
        self.found: Findings | None = None
        self.report: Report | None = None
        self._reading: Job | None = None

        self.list = QListWidget()
        self.list.setAccessibleName("Experiments")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for name, experiment in bundled().items():
            self._list(name, experiment.title)
        for file in session.settings.get(OWN, []):
            if Path(file).is_file():
                self._list(file, Path(file).stem)
        self.title = Label("", "heading", elide=True)
        self.earlier = QComboBox()
        self.earlier.setAccessibleName("Results on show")
        self.earlier.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.scale = Segmented({"cpu": "CPU size", "gpu": "GPU size"}, "Size of the next run")
        self.scale.setToolTip(plain("The GPU size is larger, and far slower without a card."))
        self.go_on = button("Continue", self._continue, tip="Finish what this run left undone")
        self.go = button("Run", self._toggle, icon="play-fill", kind="primary", tip="Ctrl+Enter")
        self.progress = QProgressBar(textVisible=False, maximum=1000)
        self.progress.setAccessibleName("Progress")
        self.notes, self.guide, self._room = Banner(flush=True), Guide(session), scrolled(QWidget())

        other = icon_button("folder-open", "Open an experiment…", self._choose_file)
        side = Panel("Experiments", self.list, buttons=(other,), scroll=False)
        bar = Toolbar((self.title, 1), self.earlier, self.scale, self.go_on, self.go)
        centre = boxed(column(bar, self.progress, self.notes, (self._room, 1), spacing=0), "canvas")
        parts = split((side, 224), (centre, 0), (self.guide, 280))
        self.setLayout(column(self.remember("split", parts)))

        self.add_action("Open an experiment…", self._choose_file, icon="folder-open")
        self.add_action("Show the experiment's file", self._show_file)
        self._results = self.add_action("Show the folder of results", self._show_results)
        self._clock = QTimer(self, singleShot=True, interval=READ_MS)
        self._clock.timeout.connect(self._read)
        self.list.currentItemChanged.connect(lambda item, _: self.open(item.data(SOURCE)))
        self.earlier.activated.connect(lambda index: self._show(self.studies[index]))
        session.experiment_opened.connect(self.open)
        self.follow(session.devices_found, self._suit_device)

    def open(self, source: str) -> None:
        """Show an experiment, by name or file, with its newest results; or a folder of results."""
        given = Study(source) if is_study(source) else None
        try:
            experiment = given.experiment if given else load_experiment(source)
        except InputError as error:
            self.notes.say(str(error))
        else:
            self.source = given.plan["source"] if given else source_of(experiment_file(source))
            self.studies = [s for s in list_studies() if s.plan["source"] == self.source]
            if given:
                self.studies = [given, *(s for s in self.studies if s.folder != given.folder)]
            self._show(self.studies[0] if self.studies else experiment)
        if self.source:
            self._select()

    def run(self) -> None:
        if self.study and self.study.active:
            return
        try:
            study = Study.create(self.source, gpu=self.scale.value() == "gpu")
        except InputError as error:
            self.notes.say(str(error))
            return
        conductor.start(study)
        self.open(str(study.folder))

    def stop(self) -> None:
        if self.study and self.study.active:
            conductor.stop(self.study)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self.source:
            self._read()
        else:
            last = self.session.settings.get(CHOSEN)
            self.open(last if self._item(last) else self.list.item(0).data(SOURCE))

    def _show(self, shown: Study | Experiment) -> None:
        study, experiment = (shown, shown.experiment) if isinstance(shown, Study) else (None, shown)
        if self._reading and self._reading.active:
            self._reading.cancel()
        self.study, self.found, self.report = study, None, Report(experiment)
        self.report.setObjectName("scrolled")
        self._room.setWidget(self.report)
        self.title.setText(experiment.title)
        self.guide.describe(experiment, study)
        self.earlier.clear()
        self.earlier.addItems([_when(one) for one in self.studies])
        self.earlier.setCurrentIndex(self.studies.index(study) if study else -1)
        self.earlier.setVisible(len(self.studies) > 1)
        self._results.setEnabled(study is not None)
        self.notes.clear()
        self._show_state()
        self._read()

    def _read(self) -> None:
        if (study := self.study) and self.isVisible():
            self._reading = self.session.background("lab", lambda _: findings(study), self._take)

    def _take(self, found: Findings) -> None:
        assert self.report is not None
        before, self.found = self.found, found
        self.report.show_findings(found)
        self.guide.enable(found)
        self._show_state()
        if before is None or before.problems != found.problems:
            self.notes.say("\n".join(found.problems[:3]), "warning")
        if found.active:
            self._clock.start()

    def _show_state(self) -> None:
        found = self.found
        active = bool(found and found.active)
        show_running(self.go, active, "Run again" if self.study else "Run")
        self.go_on.setVisible(bool(found and not active and not found.complete))
        self.progress.setVisible(active)
        self.progress.setValue(round(1000 * found.done) if found else 0)

    def _toggle(self) -> None:
        (self.stop if self.found and self.found.active else self.run)()

    def _continue(self) -> None:
        assert self.study is not None
        conductor.start(self.study)
        self._read()

    def _suit_device(self) -> None:
        self.scale.setValue("gpu" if self.session.has_gpu else "cpu")

    def _select(self) -> None:
        settings = self.session.settings
        settings.set(CHOSEN, self.source)
        if not (item := self._item(self.source)):
            item = self._list(self.source, Path(self.source).stem)
            settings.set(OWN, [*dict.fromkeys([*settings.get(OWN, []), self.source])])
        with QSignalBlocker(self.list):
            self.list.setCurrentItem(item)

    def _item(self, source: str) -> QListWidgetItem | None:
        items = map(self.list.item, range(self.list.count()))
        return next((item for item in items if item.data(SOURCE) == source), None)

    def _list(self, source: str, title: str) -> QListWidgetItem:
        item = QListWidgetItem(title, self.list)
        item.setData(SOURCE, source)
        item.setToolTip(plain(source))
        return item

    def _choose_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Open an experiment", "", "TOML (*.toml)")[0]:
            self.open(name)

    def _show_file(self) -> None:
        try:
            reveal(experiment_file(self.source).parent)
        except InputError as error:
            self.notes.say(str(error))

    def _show_results(self) -> None:
        assert self.study is not None
        reveal(self.study.folder)


def _when(study: Study) -> str:
    return moment(study.plan["created"]) + ", GPU size" * study.plan["gpu"]
