"""What survives a restart."""

import json
from typing import Any

from PySide6.QtCore import QObject, QSettings
from PySide6.QtWidgets import (
    QAbstractButton,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QSplitter,
    QTabWidget,
    QWidget,
)

from engine.folders import state_folder
from studio.widgets.controls import Segmented

ACCESSORS = {  # kind of widget: its getter, setter and signal
    QLineEdit: ("text", "setText", "textChanged"),
    QPlainTextEdit: ("toPlainText", "setPlainText", "textChanged"),
    QComboBox: ("currentText", "setCurrentText", "currentTextChanged"),
    QAbstractButton: ("isChecked", "setChecked", "toggled"),
    QSplitter: ("sizes", "setSizes", "splitterMoved"),
    QTabWidget: ("currentIndex", "setCurrentIndex", "currentChanged"),
    Segmented: ("value", "setValue", "changed"),
    QWidget: ("value", "setValue", "valueChanged"),  # spin boxes and sliders
}


class Settings(QObject):
    """Values that JSON can hold, by key. They reach the disk as soon as the window is idle."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        file = state_folder() / "window.ini"
        self._store = QSettings(str(file), QSettings.Format.IniFormat, self)

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return json.loads(str(self._store.value(key)))
        except ValueError:  # never set, or damaged
            return default

    def set(self, key: str, value: Any) -> None:
        self._store.setValue(key, json.dumps(value))

    def put_first(self, key: str, item: str, most: int) -> None:
        """In a list of recent things."""
        self.set(key, list(dict.fromkeys([item, *self.get(key, [])]))[:most])

    def set_entry(self, key: str, name: str, value: Any, most: int) -> None:
        """In a table that forgets its oldest entries."""
        others = [entry for entry in self.get(key, {}).items() if entry[0] != name]
        self.set(key, dict([*others, (name, value)][-most:]))

    def bind(self, key: str, widget: QWidget) -> None:
        """Give a widget its stored value, and store each change."""
        names = next(names for kind, names in ACCESSORS.items() if isinstance(widget, kind))
        read, write, changed = (getattr(widget, name) for name in names)
        stored = self.get(key)
        if type(stored) is type(read()):
            write(stored)
        changed.connect(lambda *_: self.set(key, read()))

    def save(self) -> None:
        self._store.sync()
