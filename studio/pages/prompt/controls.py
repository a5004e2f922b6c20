"""Small controls that the views of this page share."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic

from pydantic import ValidationError
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QWidget

from engine.inference.settings import Settings
from studio.pages.prompt.models import ModelMenu
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.form import Form
from studio.widgets.layout import boxed, column
from studio.widgets.text import literal


class SavedForm(Form, Generic[Settings]):
    """A form for one table of settings. What the user changes survives a restart."""

    def __init__(
        self,
        session: Session,
        key: str,
        defaults: Settings,
        exclude: Sequence[str] = (),
        titles: Mapping[str, str] = {},
        unset: Mapping[str, str] = {},
        helped: bool = False,
    ) -> None:
        super().__init__(exclude=exclude, helped=helped)
        self._store, self._key = session.settings, f"PromptPage/{key}"
        self._unset = unset
        self._changes: dict[str, Any] = self._store.get(self._key, {})
        self.set_defaults(defaults)
        for name, title in titles.items():
            self.settings[name].title.setText(title)
            self.settings[name].title.setToolTip(self.settings[name].control.toolTip())
            self.settings[name].control.setAccessibleName(title)
        self.edited.connect(self.change)

    def set_defaults(self, defaults: Settings) -> None:
        try:
            self._table = defaults.replace(**self._changes)
        except (ValidationError, TypeError):  # what was saved is damaged
            self._table, self._changes = defaults, {}
        self.show_tables([self._table])
        for name, meaning in self._unset.items():
            self.settings[name].control.setProperty("placeholderText", meaning)

    def change(self, changes: Mapping[str, Any]) -> None:
        self._changes |= changes
        self._store.set(self._key, self._changes)
        self.set_defaults(self._table)

    def value(self) -> Settings:
        self.finish()
        return self._table


class SecondModel(QObject):
    """The switch for side by side, and the button that picks what is on the other side."""

    picked = Signal(str, str)

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self.source = ""
        self.switch = button("Side by side", icon="columns", kind="quiet")
        self.switch.setCheckable(True)
        self.menu = ModelMenu(session, parent)
        self.picker = button(
            "The current model", tip="Choose the model on this side", menu=self.menu
        )
        self.picker.setMaximumWidth(220)
        self.menu.picked.connect(self.pick)

    def pick(self, name: str, source: str) -> None:
        self.source = source
        self.picker.setText(literal(name) if source else "The current model")
        self.picked.emit(name, source)


def text_box(name: str, lines: int, placeholder: str = "") -> QPlainTextEdit:
    box = QPlainTextEdit(placeholderText=placeholder, tabChangesFocus=True)
    box.setAccessibleName(name)
    box.setFixedHeight(lines * box.fontMetrics().lineSpacing() + 20)
    return box


def hairline() -> QFrame:
    """An upright line, as tall as its row."""
    line = boxed(column(), "divider")
    line.setFixedWidth(1)
    return line
