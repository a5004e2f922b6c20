"""The dialog that opens a model by its hub name or its folder."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from engine.interop.suggested import suggestions
from engine.recipe import Recipe
from studio.pages.pretrained.sheet import Sheet
from studio.session import Session
from studio.session.current import run_of
from studio.widgets.controls import Segmented, button
from studio.widgets.dialog import field
from studio.widgets.layout import STRETCH, row
from studio.widgets.table import Table
from studio.widgets.text import Label
from studio.workers.job import Job

PAGES = {"prompt": "Prompt", "inspect": "Inspect", "build": "Build"}


class OpenDialog(Sheet):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Open a model", "Open")
        self.source = QLineEdit(placeholderText="owner/name on the Hugging Face Hub, or a folder")
        self.source.setAccessibleName("Hub name or folder")
        self.page = Segmented(PAGES, "Page to show it on")
        self._suggested = suggestions()
        self.table = Table("Suggested models")
        rows = [(one.title, one.text, one.size) for one in self._suggested]
        self.table.set_rows(("Suggested", "", "Download"), rows, stretch=(1,), numeric=(2,))
        self.table.setSizeAdjustPolicy(Table.SizeAdjustPolicy.AdjustToContents)
        self.table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.table.selectionModel().selectionChanged.connect(self._suggest)
        self.table.doubleClicked.connect(self.confirm.click)
        self.lay_out(
            "GPT-2, Llama, SmolLM2, Mistral, Qwen, BERT, RoBERTa, DistilBERT, T5 or ViT, or a run "
            "trained here. A model is downloaded once, and then opens offline.",
            field("Model", row(self.source, button("Choose a folder…", self._browse))),
            self.table,
            row(Label("Show it in", "strong"), 4, self.page, STRETCH),
            width=680,
        )
        self.source.setFocus()

    def submit(self) -> None:
        source = self.source.text().strip()
        if not source:
            self.bar.banner.say("Type a model's name, choose a folder, or pick a suggestion.")
            return
        as_draft = self.page.value() == "build"

        def read(job: Job) -> tuple[str, Recipe, Recipe | None]:
            from engine.interop.finetune import finetune_recipe
            from engine.interop.opening import find

            found = find(source, job.progress)
            path = Path(source).expanduser()
            name = str(path.absolute()) if path.exists() else str(found.recipe.model.pretrained)
            return name, found.recipe, finetune_recipe(name) if as_draft else None

        self.start("open", f"Opening {source}", read, lambda result: self._opened(*result))

    def _opened(self, name: str, recipe: Recipe, draft: Recipe | None) -> None:
        self.session.current.select(name, recipe=None if run_of(name) else recipe)
        if draft:
            self.session.draft.edit(draft, f"Start from {recipe.name}")
        self.session.say(recipe.description)
        self.session.go(self.page.value())
        self.accept()

    def _suggest(self) -> None:
        for index in self.table.selectionModel().selectedRows():
            self.source.setText(self._suggested[index.row()].name)

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model's folder"):
            self.source.setText(folder)
