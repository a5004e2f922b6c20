"""A new run: the draft's training settings, to start now, to queue, or to sweep over."""

from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QMenu, QPlainTextEdit, QSpinBox, QWidget

from engine.errors import InputError
from engine.recipe import Recipe
from engine.recipe.costs import costs
from engine.recipe.problems import problems
from engine.runs import Run, queue, sweep
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.feedback import Banner, JobBar
from studio.widgets.form import Form
from studio.widgets.layout import STRETCH, boxed, column, row, scrolled, split
from studio.widgets.numbers import compact
from studio.widgets.panels import Panel, Section, Toolbar
from studio.widgets.runs import data_name
from studio.widgets.text import Label
from studio.workers.job import Job

WIDEST = 860  # pixels: any wider, and a field is far from its name
LENGTH = ("steps", "batch_size", "accumulation", "seed", "device", "precision", "patience")
LEARNING = (
    "optimizer",
    "learning_rate",
    "muon_rate",
    "schedule",
    "warmup_steps",
    "weight_decay",
    "clip",
)
ONLY_FOR = {  # settings that mean nothing to other recipes
    ("crop", "flip", "erase"): lambda recipe: recipe.model.family == "vit",
    ("mask_fraction",): lambda recipe: recipe.objective in ("masked-tokens", "span-corruption"),
    ("span_corruption",): lambda recipe: recipe.model.family == "encoder-decoder",
    ("lora_rank",): lambda recipe: recipe.model.pretrained,
    ("prompt",): lambda recipe: recipe.objective == "next-token",
}
USUAL_SWEEPS = {
    "Learning rate": "train.learning_rate = 1e-3, 3e-3, 1e-2",
    "Optimizer": "train.optimizer = muon, adamw",
    "Batch size": "train.batch_size = 16, 32, 64",
    "Weight decay": "train.weight_decay = 0, 0.1",
    "Width": "model.width = 64, 128",
    "Positions": "model.positions.kind = rotary, learned, sinusoidal",
    "Norm before or after": "model.layers.placement = before, after",
    "Dropout": "model.layers.dropout = 0, 0.1",
}


class Setup(QWidget):
    queued = Signal(object)  # the runs

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.about, self.banner, self.jobs = Label("", "caption", elide=True), Banner(), JobBar()
        self.start_button = button("Start training", self.start, icon="play")
        self.queue_button = button("Add to the queue", self.enqueue, icon="queue")
        self.forms = Form(LENGTH), Form(LEARNING), Form(exclude=LENGTH + LEARNING)
        for form in self.forms:
            form.edited.connect(self._edit)
        length, learning, rest = self.forms
        left = column(Section("Length and device", length), STRETCH)
        sections = Section("Learning", learning), Section("Validation, saving and more", rest)
        right = column(*sections, STRETCH, spacing=24)
        forms = boxed(row((left, 1), (right, 1), spacing=32, margins=(16, 12, 16, 16)))
        forms.setMaximumWidth(WIDEST)
        settings = scrolled(forms)
        bar = Toolbar(Label("New run", "heading"), (self.about, 1), self.start_button)
        notice = column(self.banner, margins=(16, 4, 16, 0))
        centre = boxed(column(bar, notice, (settings, 1), spacing=0))
        self.setLayout(column(split((centre, 0), (self._options(), 300))))

    def refresh(self) -> None:
        recipe = self.session.draft.recipe
        found = [] if recipe.model.pretrained else problems(recipe)
        ours = {
            p.key.removeprefix("train."): p.message for p in found if p.key.startswith("train.")
        }
        self.forms[0].set_choices("device", ["auto", *self.session.devices])
        for form in self.forms:
            form.show_tables([recipe.train])
            form.set_problems(ours)
        self.forms[2].set_hidden(inapplicable(recipe))
        self.about.setText(_described(recipe, not found))
        others = (p.message for p in found if not p.key.startswith("train."))
        self.banner.say(self.session.training.refusal or next(others, ""))

    def start(self) -> None:
        self._finish()
        if self.session.train(name=self.name.text().strip()):
            self.name.clear()

    def enqueue(self) -> None:
        self._finish()
        recipe, lines = self.session.draft.recipe, self.values.toPlainText().splitlines()
        name, seeds = self.name.text().strip(), self.seeds.value()

        def work(job: Job) -> list[Run]:
            runs = sweep.sweep(recipe, sweep.parse_grid(lines), seeds, name=name)
            queue.start_queue()
            return runs

        if not self.jobs.busy:
            self.jobs.follow(self.session.background("sweep", work, self.queued.emit), "Queueing")

    def _options(self) -> Panel:
        self.name = QLineEdit(placeholderText="Automatic")
        self.name.setAccessibleName("Name of the run")
        self.in_thread = QCheckBox("Train inside the window")
        self.in_thread.setChecked(self.session.training.in_thread)
        self.in_thread.toggled.connect(self._choose_thread)
        inside = "Starts sooner, but stops when the window closes, and uses one device."
        self.values = QPlainTextEdit(tabChangesFocus=True)
        self.values.setAccessibleName("Values to sweep")
        self.values.setProperty("role", "mono")
        self.values.setPlaceholderText("train.learning_rate=1e-3,3e-3\nmodel.width=64,128")
        self.values.setFixedHeight(76)
        menu = QMenu(self)
        self.usual = button("Add a setting", icon="plus", kind="quiet", menu=menu)
        for title, line in USUAL_SWEEPS.items():
            menu.addAction(title, partial(self.values.appendPlainText, line))
        self.seeds = QSpinBox(minimum=1, maximum=100)
        self.seeds.setAccessibleName("Seeds")
        how = (
            "A setting a line, with the values to try. Each combination is a run. Leave it empty "
            "to queue the draft as it is. The queue goes on when the window is closed."
        )
        seeds = row(Label("Seeds of each", "strong"), STRETCH, self.seeds)
        sweeping = (
            Label(how, "caption", wrap=True),
            self.values,
            row(self.usual, STRETCH),
            seeds,
            self.queue_button,
            self.jobs,
        )
        return Panel(
            "Options",
            Section("Name", self.name),
            column(self.in_thread, Label(inside, "caption", wrap=True), spacing=3),
            Section("Queue and sweep", *sweeping),
        )

    def _choose_thread(self, inside: bool) -> None:
        self.session.training.in_thread = inside
        self.session.settings.set("train_in_thread", inside)

    def _finish(self) -> None:
        for form in self.forms:
            form.finish()

    def _edit(self, changes: dict[str, Any]) -> None:
        self.session.training.refusal = ""
        try:
            self.session.draft.set({f"train.{name}": value for name, value in changes.items()})
        except InputError as error:
            self.banner.say(str(error))


def inapplicable(recipe: Recipe) -> list[str]:
    """The training settings that would do nothing to this recipe."""
    return [name for names, applies in ONLY_FOR.items() if not applies(recipe) for name in names]


def _described(recipe: Recipe, sound: bool) -> str:
    parts = [recipe.name or "Draft", data_name(recipe.data.path)]
    if recipe.model.pretrained:
        parts.insert(1, f"from {recipe.model.pretrained}")
    elif sound:
        cost = costs(recipe)
        parts.insert(1, f"{'about ' * bool(cost.assumptions)}{compact(cost.parameters)} parameters")
    return " · ".join(parts)
