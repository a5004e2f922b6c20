"""The page: a playground that suits the current model, and the in-context learning bench."""

from collections.abc import Iterator
from pathlib import Path

from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QTabWidget

from engine.inference.fewshot.plan import Bench, Plan
from engine.inference.fewshot.tasks import load_task
from engine.inference.settings import Sampling
from engine.inspection.parts import titles
from studio.pages.page import NoModel, Page, visit
from studio.pages.prompt.answering import AnsweringView
from studio.pages.prompt.bench import BenchView
from studio.pages.prompt.history import History, Take
from studio.pages.prompt.models import SMOLLM
from studio.pages.prompt.writing import WritingView
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.feedback import Banner
from studio.widgets.layout import STRETCH, boxed, column, row, split
from studio.widgets.panels import ActionCard


class PromptPage(Page):
    """The view for decoders is built ahead, and the others when they are first needed."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.history = History(session.settings)
        self.history.chosen.connect(self._restore)
        self.view: WritingView | AnsweringView | None = None
        self.bench: BenchView | None = None
        self._views: dict[type, WritingView | AnsweringView] = {}
        self._stack = QStackedWidget()
        self.offer = ActionCard(
            "sparkle",
            "Try SmolLM2",
            "A tiny model cannot learn a task from its prompt, but this one can. It opens with a "
            "few-shot example ready to run.",
            "135M parameters · a 271 MB download",
        )
        self.offer.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
        self.offer.setFixedWidth(400)
        self.offer.clicked.connect(self.try_smollm)
        offer = row(STRETCH, self.offer, STRETCH)
        self._empty = boxed(
            column(STRETCH, NoModel(session, "chat-text"), offer, STRETCH), "canvas"
        )
        self._stack.addWidget(self._empty)

        self.switched_off = Banner(closable=False)
        self.revert = button("Switch all on", lambda: session.current.switch_off(()), kind="quiet")
        self.switched_off.body.addWidget(self.revert)
        self.tabs, self._bench_room = QTabWidget(), column()
        playground = self.remember("split", split((self.history, 220), (self._stack, 0)))
        self.tabs.addTab(playground, "Playground")
        self.tabs.addTab(boxed(self._bench_room), "In-context learning")
        self.tabs.currentChanged.connect(self._build_bench)
        self.setLayout(column(self.switched_off, (self.remember("tab", self.tabs), 1), spacing=0))

        self._for_writing = [
            self.add_action("Write it again", lambda: self._writing().again(), "Ctrl+R"),
            self.add_action("Clear the text", lambda: self._writing().clear(), "Ctrl+L"),
            self.add_action(
                "Show the token's alternatives",
                lambda: self._writing().offer_alternatives(),
                "Alt+Down",
            ),
        ]
        self._for_any = [
            self.add_action("Show attention", lambda: self._playground().show_attention()),
            self.add_action("Side by side", lambda: self._playground().second.switch.toggle()),
        ]
        self.add_action("Clear the history", self.history.clear)
        self.add_action("Open few-shot examples…", lambda: self.show_bench().examples.choose())
        self.add_action("Try SmolLM2", self.try_smollm)
        self.follow(session.current.changed, self._fit)
        self.follow(session.current.updated, self._update)

    def build_ahead(self) -> Iterator[None]:
        view = self._view_of(WritingView)
        yield
        view.ensurePolished()
        yield

    def run(self) -> None:
        if front := self._front():
            front.run()

    def stop(self) -> None:
        if front := self._front():
            front.stop()

    def drop(self, paths: list[Path]) -> bool:
        recipe, file = self.session.current.recipe, paths[0]
        if not file.is_file():
            return False
        if self.tabs.currentIndex():
            self.show_bench().examples.load(str(file))
            return True
        if isinstance(self.view, AnsweringView) and recipe and recipe.model.family == "vit":
            self.view.take_picture(file)
            return True
        return False

    def set_input(self, text: str) -> None:
        if self.view:  # a run may have no weights yet
            self._playground().set_input(text)

    def show_bench(self) -> BenchView:
        self.tabs.setCurrentIndex(1)
        assert self.bench is not None
        return self.bench

    def try_smollm(self) -> None:
        plan = Plan(load_task("country-capital"), Bench())
        question = next(q for q in plan.questions(4, draw=0) if q.query.input == "Japan")
        example = plan.template.prompt(question.examples, question.query.input)
        if job := self.session.open_model(SMOLLM):
            job.done.connect(lambda _: self._set_example(example))

    def _set_example(self, example: str) -> None:
        self._fit()
        if isinstance(self.view, WritingView):
            self.view.mode.setValue("text")
            self.view.set_input(example)
            self.view.form.set_defaults(Sampling(temperature=0, max_tokens=24))

    def _front(self) -> WritingView | AnsweringView | BenchView | None:
        return self.bench if self.tabs.currentIndex() else self.view

    def _playground(self) -> WritingView | AnsweringView:
        assert self.view is not None
        self.tabs.setCurrentIndex(0)
        return self.view

    def _writing(self) -> WritingView:
        view = self._playground()
        assert isinstance(view, WritingView)
        return view

    def _build_bench(self, tab: int) -> None:
        if tab and self.bench is None:
            self.bench = BenchView(self, self.try_smollm)
            self._bench_room.addWidget(self.bench)

    def _view_of(self, kind: type[WritingView | AnsweringView]) -> WritingView | AnsweringView:
        if kind not in self._views:
            self._views[kind] = kind(self, self.history, self._inspect)
            self._stack.addWidget(self._views[kind])
        return self._views[kind]

    def _fit(self) -> None:
        if self.view:
            self.view.stop()
        recipe, self.view = self.session.current.recipe, None
        if recipe:
            writes = recipe.objective == "next-token"
            self.view = self._view_of(WritingView if writes else AnsweringView)
            self.view.fit()
        self._stack.setCurrentWidget(self.view or self._empty)
        self.history.setVisible(self.view is not None)
        self.setFocusProxy(self.view or self.offer)
        if self.focusWidget():  # which may be in the view that has just been hidden
            self.setFocus()
        for action in self._for_writing:
            action.setEnabled(isinstance(self.view, WritingView))
        for action in self._for_any:
            action.setEnabled(self.view is not None)

    def _update(self) -> None:
        current = self.session.current
        names = titles(current.recipe.model, current.switched_off) if current.recipe else []
        more = f" and {len(names) - 8} more" if len(names) > 8 else ""
        message = f"Switched off in the inspector: {', '.join(names[:8])}{more}." if names else ""
        self.switched_off.say(message, "warning")
        if isinstance(self.view, AnsweringView):
            self.view.refresh()

    def _restore(self, take: Take) -> None:
        if self.view:
            self.view.restore(take)

    def _inspect(self, input: str, token: int | None = None, source: str = "") -> None:
        if source and (job := self.session.open_model(source)):
            job.done.connect(lambda _: self._inspect(input, token))
            return
        inspector = visit(self, "inspect")
        if input:
            inspector.inputs.set(input)
            inspector.focus.choose("decoder", token)
