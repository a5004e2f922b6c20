"""The dialog that starts a run from the current model."""

from collections.abc import Callable

from PySide6.QtWidgets import QFileDialog, QLineEdit, QSpinBox, QWidget

from engine.recipe import Recipe, with_values
from studio.pages.pretrained.sheet import Sheet
from studio.session import Session
from studio.widgets.controls import Segmented, button
from studio.widgets.dialog import field
from studio.widgets.layout import STRETCH, boxed, row
from studio.widgets.text import Label
from studio.workers.job import Job

CLASSIFY = "Classify"
TASKS = {  # for each family, what it can be taught and from what data
    "decoder": {
        "Write or answer": "Plain text, a table of prompts and answers, or chat messages.",
        CLASSIFY: "A table of texts and labels. The model gets a new head for your classes.",
    },
    "encoder": {
        CLASSIFY: "A table of texts and labels. The model gets a new head for your classes.",
        "Fill in words": "Plain text of the kind that the model should get used to.",
    },
    "encoder-decoder": {"Translate": "A table of inputs and the texts to write for them."},
    "vit": {CLASSIFY: "A folder of pictures for each class. The model gets a new head for them."},
}
METHODS = {
    "Every weight": "Learns the most, and needs the most memory and disk.",
    "Last blocks": "Leaves the embeddings and first blocks alone: faster, and it forgets less.",
    "LoRA": "Trains thin adapters beside the weights. Checkpoints are small, and need this model.",
}


class FineTuneDialog(Sheet):
    def __init__(self, session: Session, parent: QWidget) -> None:
        current = session.current
        assert current.recipe
        super().__init__(session, parent, f"Fine-tune {current.name.split('/')[-1]}", "Fine-tune")
        spec, self._source = current.recipe.model, current.weights
        self._tasks = TASKS[spec.family]
        blocks = max(sum(group.repeat for group in stack) for stack in (spec.encoder, spec.decoder))

        self.task = Segmented(list(self._tasks), "Task")
        self.task.setValue(CLASSIFY if spec.head.kind == "classes" else "")
        self.data = QLineEdit(placeholderText="A file or a folder")
        self.data.setAccessibleName("Data")
        self.method = Segmented(list(METHODS), "What to train")
        self.method.setValue("LoRA" if spec.family == "decoder" and spec.width > 512 else "")
        self.frozen = _number("Frozen blocks", max(1, blocks // 2), blocks)
        self.rank = _number("LoRA rank", 8, 1024)
        self.steps = _number("Steps", 500, 10**7)
        self.batch = _number("Batch size", 16 if spec.encoder else 8, 4096)
        self._extras = {
            "Last blocks": boxed(row(Label("Frozen blocks", "muted"), self.frozen)),
            "LoRA": boxed(row(Label("Rank", "muted"), self.rank)),
        }
        self._task_help, self._method_help = (Label("", "caption", wrap=True) for _ in range(2))
        self.edit = button("Edit in Build first", lambda: self._make(self._show))
        browse = button("File…", self._browse_file), button("Folder…", self._browse_folder)
        self.lay_out(
            "A new run starts from this model's weights, at a learning rate that suits it.",
            field("Task", row(self.task, STRETCH)),
            field("Data", row(self.data, *browse), self._task_help),
            field("Train", row(self.method, STRETCH, *self._extras.values()), self._method_help),
            row(field("Steps", self.steps), field("Batch size", self.batch), STRETCH, spacing=16),
            others=(self.edit,),
        )
        self.task.changed.connect(self._explain)
        self.method.changed.connect(self._explain)
        self._explain()
        self.data.setFocus()

    def submit(self) -> None:
        if self.data.text().strip():
            self._make(self._train, read_data=True)
        else:
            self.bar.banner.say("Choose the data to fine-tune on.")

    def _make(self, then: Callable[[Recipe], None], read_data: bool = False) -> None:
        source, data, method = self._source, self.data.text().strip(), self.method.value()
        classify = self.task.value() == CLASSIFY
        frozen = self.frozen.value() if method == "Last blocks" else 0
        rank = self.rank.value() if method == "LoRA" else 0
        budget = {"train.steps": self.steps.value(), "train.batch_size": self.batch.value()}

        def make(job: Job) -> Recipe:
            from engine.data.dataset import prepare
            from engine.interop.finetune import finetune_recipe, resolve

            recipe = finetune_recipe(
                source,
                data,
                classify=classify,
                frozen_blocks=frozen,
                lora_rank=rank,
                progress=job.progress,
            )
            recipe = with_values(recipe, budget)
            if read_data:  # here, a mistake can be mended in place; the run reuses what is read
                prepare(*resolve(recipe, job.progress), job.progress)
            return recipe

        self.start("fine-tune", "Reading the model", make, then)

    def _show(self, recipe: Recipe) -> None:
        self.session.draft.edit(recipe, f"Start {recipe.name}")
        self.session.go("build")
        self.accept()

    def _train(self, recipe: Recipe) -> None:
        self.session.draft.edit(recipe, f"Start {recipe.name}")
        self.accept()
        self.session.train()

    def _explain(self) -> None:
        self._task_help.setText(self._tasks[self.task.value()])
        self._method_help.setText(METHODS[self.method.value()])
        for method, extra in self._extras.items():
            extra.setVisible(method == self.method.value())

    def _browse_file(self) -> None:
        self.data.setText(QFileDialog.getOpenFileName(self, "Choose data")[0] or self.data.text())

    def _browse_folder(self) -> None:
        self.data.setText(QFileDialog.getExistingDirectory(self, "Choose data") or self.data.text())


def _number(name: str, value: int, most: int) -> QSpinBox:
    box = QSpinBox(minimum=1, maximum=most)
    box.setAccessibleName(name)
    box.setValue(value)
    box.setFixedWidth(96)
    return box
