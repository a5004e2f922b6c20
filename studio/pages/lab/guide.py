"""Beside an experiment: what to look at on the other pages, and why it turns out as it does."""

from functools import partial

from PySide6.QtWidgets import QLayout, QPushButton

from engine.experiments.findings import Findings
from engine.experiments.format import Experiment, Look
from engine.experiments.study import Study
from studio.pages import PAGES
from studio.pages.page import visit
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.layout import STRETCH, clear, column, row
from studio.widgets.panels import Panel, Section
from studio.widgets.text import Label


class Guide(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("Guide")
        self._session = session
        self._study: Study | None = None
        self.buttons: dict[Look, QPushButton] = {}

    def describe(self, experiment: Experiment, study: Study | None) -> None:
        clear(self.body)
        self._study, self.buttons = study, {}
        paragraphs = [text for text in experiment.explanation.split("\n\n") if text.strip()]
        if experiment.look:
            looks = column(*map(self._offer, experiment.look), spacing=14)
            self.add(Section("What to look at", looks))
        if paragraphs:
            words = (Label(text.strip(), "muted", wrap=True) for text in paragraphs)
            self.add(Section("Why", *words))

    def enable(self, found: Findings) -> None:
        """A run can be looked at once it has begun."""
        assert self._study is not None
        begun = {result.name for result in found.results if result.step}
        for look, go in self.buttons.items():
            go.setEnabled(any(trial.name in begun for trial in self._study.trials_of(look)))

    def _offer(self, look: Look) -> QLayout:
        page = PAGES[look.page]
        name = f"{page.title}: {look.of or 'all runs'}"
        go = self.buttons[look] = button(name, partial(self._go, look), icon=page.icon, tip=name)
        go.setEnabled(False)
        go.setMinimumWidth(80)
        return column(Label(look.text, wrap=True), row(go, STRETCH), spacing=6)

    def _go(self, look: Look) -> None:
        assert self._study is not None
        session, folders = self._session, [t.run.folder for t in self._study.trials_of(look)]
        if look.of:
            session.open_model(folders[0], live=True)
        for folder in folders:
            session.training.watch(folder)
        page = visit(self, look.page)
        if look.page == "train":
            page.choose(folders)
        elif look.input:
            (page.inputs.set if look.page == "inspect" else page.set_input)(look.input)
