"""Where designs come from and go: an empty canvas, a template, a file."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QMenu, QWidget

from engine.errors import InputError
from engine.recipe import Recipe, load_recipe, preset_names
from engine.recipe.costs import costs
from engine.recipe.families import blank
from engine.recipe.files import save_recipe, template_names
from engine.recipe.model import Family
from studio.pages.build.design import Design
from studio.pages.build.wording import FAMILIES
from studio.widgets.numbers import compact
from studio.widgets.text import literal, plain
from studio.workers.job import Failure

RECENT, MOST_RECENT = "recent recipes", 8
FILTER = "Recipes (*.toml)"


class Library:
    def __init__(self, design: Design, parent: QWidget) -> None:
        self._design, self._session, self._parent = design, design.session, parent
        self.empty, self.templates = QMenu("New", parent), QMenu("Templates", parent)
        self.recent = QMenu("Open recent", parent)
        for family, name in FAMILIES.items():
            self.empty.addAction(name, partial(self._start, family))
        self.templates.setToolTipsVisible(True)
        self.templates.aboutToShow.connect(self._list_templates)
        self.recent.aboutToShow.connect(self._list_recent)

    def open(self, path: str = "") -> None:
        if not path:
            path, _ = QFileDialog.getOpenFileName(
                self._parent, "Open a recipe", self._last(), FILTER
            )
        if not path:
            return
        try:
            self._design.replace(load_recipe(path), "Open a recipe")
        except InputError as error:
            self._session.failed.emit(Failure.of(error))
        else:
            self._note(path)

    def save(self, path: str = "") -> None:
        """The name is always asked for, since the draft is shared and may have become another."""
        self._design.leaving.emit()
        recipe = self._design.recipe
        stem = "".join(c if c.isalnum() or c in "._" else "-" for c in recipe.name or "recipe")
        if not path:
            dialog = QFileDialog(self._parent, "Save the recipe", self._last(), FILTER)
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setDefaultSuffix("toml")
            dialog.selectFile(f"{stem}.toml")
            path = dialog.selectedFiles()[0] if dialog.exec() else ""
            dialog.deleteLater()
        if not path:
            return
        try:
            save_recipe(recipe, Path(path))
        except InputError as error:
            self._session.failed.emit(Failure.of(error))
        else:
            self._note(path)
            self._session.say(f"Saved {path}")

    def _start(self, family: Family) -> None:
        self._design.replace(blank(family), "New design")

    def _paths(self) -> list[str]:
        return self._session.settings.get(RECENT, [])

    def _last(self) -> str:
        return str(Path(self._paths()[0]).parent) if self._paths() else ""

    def _note(self, path: str) -> None:
        self._session.settings.put_first(RECENT, str(Path(path).absolute()), MOST_RECENT)

    def _list_recent(self) -> None:
        self.recent.clear()
        for path in self._paths():
            self.recent.addAction(literal(path), partial(self.open, path))
        if self.recent.isEmpty():
            self.recent.addAction("No recent files").setEnabled(False)

    def _list_templates(self) -> None:
        if not self.templates.isEmpty():
            return
        recipes = [load_recipe(name) for name in (*preset_names(), *template_names())]
        recipes.sort(key=lambda recipe: costs(recipe).parameters)
        bundled = [recipe for recipe in recipes if recipe.data.path]
        gpt3 = [recipe for recipe in recipes if recipe.name.startswith("gpt3")]
        published = [recipe for recipe in recipes if recipe not in (*bundled, *gpt3)]
        for shelf in (bundled, published):
            self._offer(self.templates, shelf)
            self.templates.addSeparator()
        self._offer(self.templates.addMenu("GPT-3"), gpt3)

    def _offer(self, menu: QMenu, recipes: list[Recipe]) -> None:
        for recipe in recipes:
            cost = costs(recipe)
            text = f"{recipe.name}\t{'≈ ' * bool(cost.assumptions)}{compact(cost.parameters)}"
            take_up = partial(self._design.replace, recipe, f"Open {recipe.name}")
            menu.addAction(text, take_up).setToolTip(plain(recipe.description))
