"""Buttons. They take focus from the keyboard only, so a click leaves no ring behind."""

from collections.abc import Callable, Iterable, Mapping

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QButtonGroup,
    QComboBox,
    QFrame,
    QLineEdit,
    QMenu,
    QPushButton,
    QSizePolicy,
    QToolButton,
)

from studio import theme
from studio.widgets.layout import row
from studio.widgets.text import literal, plain

INKS = {"primary": "on_accent", "danger": "danger"}


def finish_typing() -> None:
    """Have the field that is being typed in enter its value, as if the focus had left it."""
    field = QApplication.focusWidget()
    if isinstance(field, QLineEdit | QAbstractSpinBox | QComboBox):
        field.clearFocus()
        field.setFocus()


def button(
    text: str,
    clicked: Callable[[], object] | None = None,
    *,
    icon: str = "",
    kind: str = "",
    tip: str = "",
    menu: QMenu | None = None,
) -> QPushButton:
    """Kinds: primary (one to a view), quiet, danger."""
    result = QPushButton(f" {literal(text)}" if icon else literal(text))
    result.setProperty("kind", kind)
    result.setAccessibleName(text)
    result.setToolTip(plain(tip))
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    result.setAutoDefault(False)
    result.pressed.connect(finish_typing)
    if icon:
        result.setIcon(theme.icon(icon, INKS.get(kind, "muted")))
        result.setIconSize(QSize(14, 14))
    if menu:
        result.setMenu(menu)
        result.setProperty("drops", True)
    if clicked:
        result.clicked.connect(lambda: clicked())
    return result


def show_running(go: QPushButton, running: bool, verb: str) -> None:
    """A view's primary button becomes Stop while its work runs."""
    go.setText(f" {'Stop' if running else verb}")
    go.setAccessibleName(go.text().strip())
    go.setIcon(theme.icon("stop-fill" if running else "play-fill", "on_accent"))


def icon_button(
    icon: str, tip: str, clicked: Callable[[], object] | None = None, *, checkable: bool = False
) -> QToolButton:
    result = QToolButton()
    result.setIcon(theme.icon(icon))
    result.setIconSize(QSize(16, 16))
    result.setFixedSize(28, 28)
    result.setToolTip(plain(tip))
    result.setAccessibleName(tip)
    result.setCheckable(checkable)
    result.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    if clicked:
        result.clicked.connect(lambda: clicked())
    return result


class Segmented(QFrame):
    """A choice among a few options, all on show. Options are names, or values with their names."""

    changed = Signal(str)

    def __init__(self, options: Iterable[str] | Mapping[str, str], name: str = "") -> None:
        super().__init__()
        self.setObjectName("segmented")
        self.setAccessibleName(name)
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        names = options if isinstance(options, Mapping) else {text: text for text in options}
        self.buttons = {value: button(text) for value, text in names.items()}
        self._group = QButtonGroup(self)
        for index, option in enumerate(self.buttons.values()):
            option.setCheckable(True)
            option.setChecked(index == 0)
            self._group.addButton(option, index)
        self._group.idToggled.connect(self._toggled)
        self.setLayout(row(*self.buttons.values(), spacing=0, margins=2))

    def value(self) -> str:
        return list(self.buttons)[self._group.checkedId()]

    def setValue(self, value: str) -> None:
        if value in self.buttons:
            self.buttons[value].setChecked(True)

    def _toggled(self, index: int, checked: bool) -> None:
        if checked:
            self.changed.emit(list(self.buttons)[index])
