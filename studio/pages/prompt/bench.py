"""The in-context learning bench: accuracy against the number of examples, and every answer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QLineEdit, QWidget

from engine.errors import InputError
from engine.inference.fewshot.plan import Bench, Plan, Point
from engine.inference.settings import unescaped
from studio.pages.page import Page
from studio.pages.prompt.controls import SavedForm, text_box
from studio.pages.prompt.examples import Examples
from studio.pages.prompt.items import Items
from studio.pages.prompt.models import ModelMenu, current_name
from studio.widgets.controls import button, show_running
from studio.widgets.feedback import Banner, JobBar
from studio.widgets.layout import STRETCH, add, boxed, clear, column, row, split
from studio.widgets.panels import Panel, Section, Toolbar
from studio.widgets.plot import Line, Plot
from studio.widgets.text import Label

if TYPE_CHECKING:
    from engine.loaded import LoadedModel
    from studio.workers.job import Job

TEXTS = ("template", "instruction", "separator")
TITLES = {"limit": "Queries", "draws": "Draws"}
QUERIES = 40  # enough for a curve, and under a minute for a small model on a CPU
TINY = "A tiny model cannot learn a language task from its prompt."


class BenchView(QWidget):
    def __init__(self, page: Page, try_smollm: Callable[[], None]) -> None:
        super().__init__()
        session = self._session = page.session
        self.others: dict[str, str] = {}  # the sources of more models, by name
        self.points: dict[str, list[Point]] = {}
        self._waiting: list[tuple[str, str]] = []
        self.examples, self.items = Examples(session), Items(session)
        self.form = SavedForm(
            session, "bench", Bench(limit=QUERIES), TEXTS, TITLES, {"limit": "All"}
        )
        self.template = text_box("Template", 2)
        self.instruction = text_box("Instruction", 2, "None")
        self.template.setPlainText(Bench().template)
        self.template.setProperty("role", "mono")
        self.separator = QLineEdit("\\n\\n")
        self.separator.setAccessibleName("Separator")
        self.separator.setFixedWidth(124)
        for name in TEXTS:
            page.remember(name, getattr(self, name)).textChanged.connect(self._preview)
        self.plot = Plot("Accuracy (%)", "Examples in the prompt")
        self.plot.from_zero = True
        self.plot.placeholder = "Run the bench to see whether examples help"
        self.jobs, self.notes, self._hint = JobBar(), Banner(), Banner(closable=False)
        self._hint.body.addWidget(button("Try SmolLM2", try_smollm, kind="quiet"))
        self.go = button("Run", self._toggle, icon="play-fill", kind="primary", tip="Ctrl+Enter")
        self.go.setMinimumWidth(84)
        self._name, self._chips = Label("", "strong", elide=True), row(spacing=4)
        self.menu = ModelMenu(session, self, current=False)
        more = button("Add a model", icon="plus", kind="quiet", menu=self.menu)
        bar = Toolbar(self._name, self._chips, more, STRETCH, self.go)
        messages = column(self._hint, self.notes, self.jobs, spacing=4, margins=(16, 8, 16, 0))
        above = boxed(column(messages, (self.plot, 1), spacing=0, margins=(0, 0, 0, 4)))
        parts = page.remember("bench rows", split((above, 0), (self.items, 250), vertical=True))
        centre = boxed(column(bar, (parts, 1), spacing=0), "canvas")
        separator = row((Label("Separator", "strong"), 1), self.separator)
        texts = (
            Section("Template", self.template, separator),
            Section("Instruction", self.instruction),
        )
        settings = Panel("Settings", self.form, *texts)
        columns = split((self.examples, 280), (centre, 0), (settings, 280))
        self.setLayout(column(page.remember("bench columns", columns)))

        self.menu.picked.connect(self.add_model)
        self.examples.changed.connect(self._preview)
        self.form.edited.connect(self._preview)
        self.plot.clicked.connect(self.items.show_near)
        session.current.updated.connect(self._show_models)
        self._show_models()

    def add_model(self, name: str, source: str) -> None:
        if name == current_name(self._session):
            name += " (added)"
        self.others[name] = source
        self._show_models()

    def run(self) -> None:
        self.stop()
        try:
            plan = self._plan()
        except InputError as error:
            self.notes.say(str(error))
            return
        current = self._session.current
        self._waiting = [(current_name(self._session), "")] * current.ready + list(
            self.others.items()
        )
        self.notes.say(
            "" if self._waiting else "Open a model or add one, and run again.", "warning"
        )
        self.points = {}
        self.items.clear()
        self.plot.reach = (0, plan.shots[-1])
        self.plot.set_ticks([(shots, str(shots)) for shots in plan.shots])
        self.plot.set_lines([])
        self._next(plan)

    def stop(self) -> None:
        self._waiting = []
        self.jobs.cancel()

    def _toggle(self) -> None:
        (self.stop if self.jobs.busy else self.run)()

    def _plan(self) -> Plan:
        bench = self.form.value().replace(
            template=self.template.toPlainText(),
            instruction=self.instruction.toPlainText(),
            separator=unescaped(self.separator.text()),
        )
        return Plan(self.examples.rows, bench)

    def _preview(self) -> None:
        try:
            plan = self._plan()
        except InputError as error:
            self.items.preview("", str(error))
            return
        question = plan.questions(plan.shots[-1], draw=0)[0]
        self.items.preview(plan.template.prompt(question.examples, question.query.input))

    def _next(self, plan: Plan) -> None:
        """One model at a time, so that the playground's jobs can go between them."""
        if self._waiting:
            name, source = self._waiting.pop(0)
            job = self._session.ask(
                "bench",
                partial(_measure, plan=plan),
                lambda _: self._next(plan),
                partial=partial(self._add_point, name, source or self._session.current.weights),
                source=source or None,
            )
            self.jobs.follow(job, "Loading the model")
            job.ended.connect(self._show_state)
        self._show_state()

    def _show_state(self) -> None:
        show_running(self.go, self.jobs.busy, "Run")

    def _add_point(self, name: str, source: str, point: Point) -> None:
        self.points.setdefault(name, []).append(point)
        self.plot.set_lines([_line(name, points) for name, points in self.points.items()])
        self.items.add(name, source, point)
        if point.notes:
            self.notes.say("\n".join(f"{name}: {note}" for note in point.notes), "warning")

    def _show_models(self) -> None:
        current = self._session.current
        self._name.setText(current_name(self._session) or "No model")
        scratch = current.run and current.recipe and not current.recipe.model.pretrained
        self._hint.say(TINY if (scratch or not current.ready) and not self.others else "", "accent")
        clear(self._chips)
        for name in self.others:
            short = name if len(name) < 20 else f"{name[:7]}…{name[-11:]}"
            remove = partial(self._remove_model, name)
            add(self._chips, button(short, remove, icon="x", tip=f"Remove {name}"))

    def _remove_model(self, name: str) -> None:
        del self.others[name]
        self._show_models()


def _measure(model: LoadedModel, job: Job, plan: Plan) -> None:
    from engine.inference.fewshot.bench import run_bench

    for point in run_bench(model, plan, job.progress):
        job.send(point)


def _line(name: str, points: list[Point]) -> Line:
    low = [100 * max(0.0, point.accuracy - point.deviation) for point in points]
    high = [100 * min(1.0, point.accuracy + point.deviation) for point in points]
    accuracy = [100 * point.accuracy for point in points]
    return Line(name, [point.shots for point in points], accuracy, dots=True, band=(low, high))
