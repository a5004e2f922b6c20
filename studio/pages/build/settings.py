"""The panel of settings for whatever is selected."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from engine.recipe import Recipe
from engine.recipe.costs import keys_read
from engine.recipe.families import with_head
from engine.recipe.fields import Table
from engine.recipe.layers import BaseAttention, Group, SelfAttention
from engine.recipe.places import NAMES, table_at
from engine.recipe.problems import Problem
from studio.pages.build.design import Design
from studio.pages.build.painting import paint_mask
from studio.widgets.controls import Segmented, icon_button
from studio.widgets.form import Form
from studio.widgets.layout import STRETCH, boxed, column, row
from studio.widgets.numbers import counted
from studio.widgets.panels import Panel
from studio.widgets.text import Label

TITLES = {
    "model": "Model",
    "model.stem": "Stem",
    "model.positions": "Positions",
    "model.head": "Head",
}


class Mask(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.layer: BaseAttention = SelfAttention()
        self.length = 1
        self.setFixedSize(80, 80)
        self.setAccessibleName("Attention mask")

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_mask(painter, QRectF(self.rect()), self.layer, self.length, 16)


class Settings(Panel):
    def __init__(self, design: Design) -> None:
        self._design = design
        self._back = icon_button("x", "Back to the whole model", lambda: design.select([]))
        self.about = Label("", "muted", wrap=True)
        self.thumbnail, self._reads = Mask(), Label("", "caption", wrap=True)
        words = column(Label("Mask", "strong"), self._reads, STRETCH, spacing=2)
        self._masked = boxed(row(self.thumbnail, (words, 1), spacing=12))
        self.head = Segmented({"tokens": "Predict tokens", "classes": "Classify"}, "Kind of head")
        self.form = Form(live=True)
        super().__init__(
            "Model", self.about, self._masked, self.head, self.form, buttons=(self._back,)
        )
        self.setMinimumWidth(280)
        self.form.edited.connect(design.change)
        self.head.changed.connect(self._change_head)
        design.leaving.connect(self.form.finish)

    def present(self, problems: Sequence[Problem]) -> None:
        recipe, keys = self._design.recipe, self._design.keys
        tables = [t for key in keys if isinstance(t := table_at(recipe, key), Table)]
        first = tables[0] if tables else Group()
        self.title.setText(self._title(keys, tables))
        self.about.setText(self._about(recipe, tables))
        self._back.setVisible(keys != ["model"])
        self.head.setVisible(
            keys == ["model.head"] and recipe.model.family in ("encoder", "decoder")
        )
        self.head.setValue(recipe.model.head.kind)
        self._masked.setVisible(len(tables) == 1 and isinstance(first, BaseAttention))
        if isinstance(first, BaseAttention):
            length = self.thumbnail.length = max(1, recipe.model.length)
            self.thumbnail.layer = first
            self.thumbnail.update()
            self._reads.setText(
                "Each row is a token, and its filled cells are those it may read: "
                f"{keys_read(first, length):,.0f} of {length:,} on average."
            )
        self.form.show_tables(tables)
        self.form.set_hidden(
            ["context"] if recipe.model.family == "vit" and keys == ["model"] else []
        )
        own = [
            (p, key) for p in problems for key in keys if p.fatal and p.key.startswith(f"{key}.")
        ]
        self.form.set_problems({p.key.removeprefix(f"{key}."): p.message for p, key in own})

    def enter(self) -> None:
        """Move the keyboard to the first setting."""
        for setting in list(self.form.settings.values())[:1]:
            setting.control.setFocus()
            getattr(setting.editor, "selectAll", lambda: None)()

    def _title(self, keys: Sequence[str], tables: Sequence[Table]) -> str:
        if keys[0] in TITLES:
            return TITLES[keys[0]]
        grouped = not tables or isinstance(tables[0], Group)
        if len(tables) > 1:
            return counted(len(tables), "group" if grouped else "layer")
        return "Group" if grouped else NAMES[str(table_at(tables[0], "kind"))]

    def _about(self, recipe: Recipe, tables: Sequence[Table]) -> str:
        if self._design.keys == ["model"]:
            return "What all layers share. Select a part of the diagram for its own settings."
        if self._design.keys == ["model.positions"]:
            return "Attention alone reads its input as a set. Positions tell it the order."
        about = "The settings that they have in common." if len(tables) > 1 else ""
        about = about or (tables[0].__doc__ or "" if tables else "")
        layers = [place for place in self._design.places if place.layer is not None]
        if len(layers) != 1:
            return about
        if layers[0].block is not None:
            return f"{about} Changes apply to block {layers[0].block + 1} alone."
        repeat = table_at(recipe, f"{layers[0].whole.key}.repeat")
        return (
            about
            if repeat == 1
            else f"{about} Changes apply to every block of the group. Unfold it to change one."
        )

    def _change_head(self, kind: str) -> None:
        recipe = self._design.recipe
        if kind != recipe.model.head.kind:
            self._design.session.draft.edit(with_head(recipe, kind), "Change the head")
