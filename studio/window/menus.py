"""The menus, which hold every action."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QFileDialog, QMenu, QMenuBar

from engine.folders import runs_folder
from studio import theme
from studio.pages import PAGES
from studio.widgets.controls import finish_typing
from studio.widgets.desktop import reveal
from studio.window.dialogs import About

if TYPE_CHECKING:
    from studio.window.main import Window

Key = QKeySequence.StandardKey


class Menus(QMenuBar):
    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.setAccessibleName("Menus")
        self._window, session = window, window.session
        self.commands: dict[str, QAction] = {}

        file = self.addMenu("File")
        self._add(file, "open-model", "Open a model…", self._dialog("opening:OpenDialog"), "Ctrl+O")
        self._add(file, "open-run", "Open a run…", partial(self._choose, window.open_path, True))
        file.addSeparator()
        self._add(file, "train-file", "Train on a file…", partial(self._choose, window.take, False))
        self._add(
            file, "train-folder", "Train on a folder…", partial(self._choose, window.take, True)
        )
        file.addSeparator()
        self._add(file, "fine-tune", "Fine-tune the model…", self._dialog("tuning:FineTuneDialog"))
        self._add(file, "export-model", "Export the model…", self._dialog("exporting:ExportDialog"))
        file.addSeparator()
        self._add(file, "runs-folder", "Show the runs folder", lambda: reveal(runs_folder()))
        leave = self._add(file, "quit", "Quit", window.close, "Ctrl+Q")
        leave.setMenuRole(QAction.MenuRole.QuitRole)

        edit, stack = self.addMenu("Edit"), session.draft.undo
        for action, key in (
            (stack.createUndoAction(self), Key.Undo),
            (stack.createRedoAction(self), Key.Redo),
        ):
            action.setShortcuts(key)
            edit.addAction(action)

        view = self.addMenu("View")
        for number, (name, entry) in enumerate(PAGES.items(), 1):
            self._add(view, name, entry.title, partial(session.go, name), f"Ctrl+{number}")
        view.addSeparator()
        themes, group = view.addMenu("Theme"), QActionGroup(self)
        for mode in theme.MODES:
            action = group.addAction(
                self._add(themes, mode, mode.title(), partial(self._theme, mode))
            )
            action.setCheckable(True)
            action.setChecked(mode == session.settings.get("theme", "system"))

        run = self.addMenu("Run")
        self._add(run, "run", "Run this page", window.run_page, "Ctrl+Return", "Ctrl+Enter")
        self._add(run, "stop", "Stop", window.stop_page, "Esc")
        run.addSeparator()
        self._add(run, "train", "Train the draft recipe", session.train, "Ctrl+T")

        self._page = self.addMenu("")
        about = self._add(
            self.addMenu("Help"), "about", "About", lambda: About(session, window).open()
        )
        about.setMenuRole(QAction.MenuRole.AboutRole)

        session.commanded.connect(self._trigger)
        session.current.changed.connect(self._enable)
        self._enable()
        self.show_page("", [])

    def show_page(self, title: str, actions: list[QAction]) -> None:
        for action in self._page.actions():
            self._page.removeAction(action)
        self._page.addActions(actions)
        self._page.setTitle(title)
        self._page.menuAction().setVisible(bool(actions))

    def _add(
        self, menu: QMenu, name: str, text: str, triggered: Callable[[], object], *keys: str
    ) -> QAction:
        action = self.commands[name] = menu.addAction(text)
        action.setShortcuts([QKeySequence(key) for key in keys])
        action.triggered.connect(finish_typing)
        action.triggered.connect(lambda: triggered())
        return action

    def _trigger(self, name: str) -> None:
        self.commands[name].trigger()

    def _enable(self) -> None:
        for name in ("fine-tune", "export-model"):
            self.commands[name].setEnabled(self._window.session.current.ready)

    def _dialog(self, location: str) -> Callable[[], object]:
        """Its module is imported when it is first opened."""
        window, name = self._window, f"studio.pages.pretrained.{location}"
        return lambda: resolve_name(name)(window.session, window).open()

    def _choose(self, chosen: Callable[[Path], object], folder: bool) -> None:
        if folder:
            name = QFileDialog.getExistingDirectory(self._window, "Choose a folder")
        else:
            name, _ = QFileDialog.getOpenFileName(self._window, "Choose a file")
        if name:
            chosen(Path(name))

    def _theme(self, mode: str) -> None:
        self._window.session.settings.set("theme", mode)
        theme.set_mode(mode)
