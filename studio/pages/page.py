"""What the window expects of a page."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import SignalInstance
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QWidget

from studio import theme
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.feedback import EmptyState

AnyWidget = TypeVar("AnyWidget", bound=QWidget)


class Page(QWidget):
    """Built ahead of need, so it starts no work until shown. Its actions then fill a menu."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.commands: list[QAction] = []
        self._due: dict[Callable[[], object], None] = {}

    def build_ahead(self) -> Iterator[None]:
        """Make what is slow to make and likely to be needed, with a pause after each part."""
        yield from ()

    def run(self) -> None:
        """Ctrl+Enter."""

    def stop(self) -> None:
        """Esc."""

    def drop(self, paths: list[Path]) -> bool:
        """Take files dropped on the window. Return False to leave them to it."""
        return False

    def add_action(
        self, text: str, triggered: Callable[[], object], shortcut: str = "", icon: str = ""
    ) -> QAction:
        action = QAction(text, self)
        action.setShortcut(shortcut)
        if icon:
            action.setIcon(theme.icon(icon))
        action.triggered.connect(lambda: triggered())
        self.commands.append(action)
        return action

    def remember(self, key: str, widget: AnyWidget) -> AnyWidget:
        """Keep a field's value, a tab or a splitter's sizes across restarts."""
        self.session.settings.bind(f"{type(self).__name__}/{key}", widget)
        return widget

    def follow(self, signal: SignalInstance, refresh: Callable[[], object]) -> None:
        """Call `refresh` on first show and after each signal, but never while hidden."""

        def signalled(*_: object) -> None:
            if self.isVisible():
                refresh()
            else:
                self._due[refresh] = None

        signal.connect(signalled)
        self._due[refresh] = None

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        due, self._due = self._due, {}
        for refresh in due:
            refresh()


def visit(origin: QWidget, name: str) -> Any:
    """Show another page of the window that holds `origin`, and return it to be handed something."""
    window: Any = origin.window()
    return window.show_page(name)


class NoModel(EmptyState):
    """What a page that needs a model shows while `session.current.ready` is false."""

    def __init__(self, session: Session, icon: str) -> None:
        self._train = button("Train a model", lambda: session.go("home"), kind="primary")
        self._open = button("Open a model…", lambda: session.command("open-model"))
        super().__init__(icon, "", "", self._train, self._open)
        self._current = session.current
        session.current.changed.connect(self._explain)
        self._explain()

    def _explain(self) -> None:
        if self._current.run:
            self.set("No weights yet", "This page comes alive when the run first saves.")
        else:
            self.set("No model yet", "Train one in under a minute, or open a pretrained one.")
        self._train.setVisible(not self._current.run)
