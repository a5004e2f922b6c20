"""The Build page. It edits the draft recipe and nothing else, so what it shows is what trains."""

from collections.abc import Callable, Iterator
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence, QShowEvent
from PySide6.QtWidgets import QMenu, QStackedWidget

from engine.recipe import Recipe, edits
from engine.recipe.costs import costs
from engine.recipe.draft import Edit
from engine.recipe.families import with_family
from engine.recipe.hints import hints
from engine.recipe.memory import memory_problem, training_memory
from engine.recipe.model import Family
from engine.recipe.places import Place
from engine.recipe.problems import problems, unresolved
from studio.pages.build.breakdown import HEADER, Breakdown, cost_rows
from studio.pages.build.checks import Checks
from studio.pages.build.design import Design
from studio.pages.build.diagram import Diagram
from studio.pages.build.facts import Facts
from studio.pages.build.figure import lay_out
from studio.pages.build.library import Library
from studio.pages.build.palette import KEYS, TITLES, Tile
from studio.pages.build.settings import Settings
from studio.pages.build.source import Source
from studio.pages.build.totals import Totals
from studio.pages.build.wording import FAMILIES
from studio.pages.page import Page
from studio.session import Session
from studio.widgets.controls import Segmented, button, icon_button
from studio.widgets.editors import Choice
from studio.widgets.export import ExportButton
from studio.widgets.feedback import EmptyState
from studio.widgets.layout import STRETCH, boxed, column, divider, row, split
from studio.widgets.panels import Panel, Section, Toolbar
from studio.widgets.text import plain
from studio.workers.job import Job

ZOOM_STEP = 1.25
NATIVE = QKeySequence.SequenceFormat.NativeText


class BuildPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.design, self.facts = Design(session, self), Facts(session, self)
        self.library = Library(self.design, self)
        self.diagram, self.source = Diagram(self.design), Source(session.draft)
        self.breakdown, self.totals = Breakdown(session, self.facts), Totals(session)
        self.checks, self.settings = Checks(self.design), Settings(self.design)
        self.load_button = button("Load its layers", self._resolve, kind="primary")
        self.pending = EmptyState("stack", "", "", self.load_button)
        self._views = {"diagram": self.diagram, "costs": self.breakdown, "source": self.source}
        self._stack = QStackedWidget()
        for view in (*self._views.values(), self.pending):
            self._stack.addWidget(view)
        self._selection_actions: list[QAction] = []

        self._add_file_actions()
        self._left = self._left_panel()
        centre = boxed(column(self._toolbar(), (self._stack, 1), self.totals, spacing=0), "canvas")
        parts = split((self._left, 224), (centre, 0), (self.settings, 296))
        self.setLayout(column(self.remember("split", parts)))
        self.setFocusProxy(self.diagram)

        self.diagram.opened.connect(self.settings.enter)
        self.design.leaving.connect(self.source.finish)
        for signal in (self.design.changed, self.facts.changed, self.view.changed):
            self.follow(signal, self.refresh)

    def build_ahead(self) -> Iterator[None]:
        if not self.settings.form.settings:
            self.settings.present([])
            yield
            self.settings.form.ensurePolished()
            yield

    def refresh(self) -> None:
        recipe, machine, view = self.facts.sized(), self.facts.machine, self.view.value()
        cost, memory, waiting = costs(recipe), training_memory(recipe, machine), unresolved(recipe)
        found = problems(recipe) or self.facts.problems
        if not found and not waiting and memory.peak > machine.free:
            found = list(filter(None, [memory_problem(recipe, machine)]))
        sound, found = not found, found + self.facts.hints + hints(recipe)

        self._left.title.setText(recipe.name or "Design")
        self.family.present(recipe.model.family)
        self.checks.present(found)
        self.settings.present(found)
        self.totals.present(cost, memory, machine, sound)
        self.totals.setVisible(not waiting)
        self.diagram.show_figure(lay_out(recipe, cost, self.design.unfolded), found)
        self.pending.set(
            "The layers are yet to be read", f"They will be those of {recipe.model.pretrained}."
        )
        self._stack.setCurrentWidget(
            self.pending if waiting and view != "source" else self._views[view]
        )
        self._tools.setVisible(self._stack.currentWidget() is self.diagram)
        for action in self._selection_actions:
            action.setEnabled(bool(self.design.places))
        if view == "costs":
            self.breakdown.present(recipe, cost, memory)
        elif view == "source":
            self.source.present()

    def run(self) -> None:
        self.design.leaving.emit()
        self.totals.test()

    def stop(self) -> None:
        if self.totals.jobs.busy:
            self.totals.jobs.cancel()
        elif self.diagram.hasFocus():
            self.design.select([])
        else:
            self.diagram.setFocus()

    def showEvent(self, event: QShowEvent) -> None:
        self.facts.forget()
        super().showEvent(event)

    def _left_panel(self) -> Panel:
        self.family = Choice(FAMILIES)
        self.family.setAccessibleName("Family")
        self.family.setToolTip(plain("Switching family keeps the layers and sizes that still fit."))
        self.family.entered.connect(self._switch)
        self.tiles = {kind: Tile(kind, self.diagram) for kind in KEYS}
        start = icon_button("folder-open", "Open a recipe")
        start.setMenu(menu := QMenu(self))
        menu.addActions(self.commands[2:4])
        save = icon_button("floppy-disk", "Save the recipe", self.library.save)
        new = button("New", menu=self.library.empty)
        templates = button("Templates", menu=self.library.templates)
        top = row(new, (templates, 1), spacing=6)
        layers = Section("Add a layer", column(*self.tiles.values(), spacing=3))
        return Panel(
            "",
            top,
            Section("Family", self.family),
            layers,
            Section("Checks", self.checks),
            buttons=(start, save),
        )

    def _toolbar(self) -> Toolbar:
        design, diagram = self.design, self.diagram
        self.view = Segmented({name: name.capitalize() for name in self._views}, "View")
        self.view.changed.connect(design.leaving)
        for kind, key in KEYS.items():
            self._action(f"Add {TITLES[kind]}", partial(design.add, kind), key)
        self._separator()

        def edit(
            text: str, keys: str, icon: str, function: Callable[..., Edit], *more: bool
        ) -> QAction:
            return self._action(
                text, partial(design.apply, text, function, *more), keys, icon, True
            )

        buttons = [
            edit("Move up", "Alt+Up", "arrow-up", edits.shift, True),
            edit("Move down", "Alt+Down", "arrow-down", edits.shift, False),
            edit("Duplicate", "Ctrl+D", "copy", edits.duplicate),
            edit("Group", "Ctrl+G", "bounding-box", edits.group),
            edit("Delete", "Del; Backspace", "trash", edits.remove),
        ]
        edit("Split into blocks", "Ctrl+Shift+G", "", edits.ungroup)
        self._action("Repeat more", partial(design.repeat, 1), "]", "", True)
        self._action("Repeat less", partial(design.repeat, -1), "[", "", True)
        self._action("Fold or unfold", lambda: design.toggle_fold(design.places), "U", "", True)
        self._action("Select all layers", self._select_all, "Ctrl+A")
        self._separator()
        buttons += [
            self._action(
                "Zoom out", partial(diagram.zoom_by, 1 / ZOOM_STEP), "-", "magnifying-glass-minus"
            ),
            self._action(
                "Zoom in", partial(diagram.zoom_by, ZOOM_STEP), "+; =", "magnifying-glass-plus"
            ),
            self._action("Fit", diagram.fit, "0", "corners-out"),
        ]
        self.export = ExportButton("diagram", diagram.sheet, rows=self._rows, paint=diagram.export)
        self.export.menu().setTitle("Export the diagram")
        self.commands.append(self.export.menu().menuAction())
        tools = [icon_button("x", action.text()) for action in buttons]
        for tool, action in zip(tools, buttons, strict=True):
            action.setToolTip(f"{action.text()} ({action.shortcut().toString(NATIVE)})")
            tool.setDefaultAction(action)
        self._tools = boxed(
            row(*tools[:5], 6, divider(True), 6, *tools[5:], self.export, spacing=2)
        )
        return Toolbar(self.view, STRETCH, self._tools)

    def _add_file_actions(self) -> None:
        library = self.library
        self.commands += [library.empty.menuAction(), library.templates.menuAction()]
        self.add_action("Open a recipe…", library.open, "Ctrl+Shift+O")
        self.commands.append(library.recent.menuAction())
        self.add_action("Save the recipe…", library.save, "Ctrl+S")
        self.add_action("Test run", self.run)
        self._separator()

    def _action(
        self,
        text: str,
        triggered: Callable[[], object],
        keys: str,
        icon: str = "",
        selective: bool = False,
    ) -> QAction:
        """An action whose keys work while the diagram has the keyboard."""
        action = self.add_action(text, triggered, icon=icon)
        action.setShortcuts(QKeySequence.listFromString(keys))
        action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.diagram.addAction(action)
        self._selection_actions += [action] * selective
        return action

    def _separator(self) -> None:
        line = self.add_action("", lambda: None)
        line.setSeparator(True)
        self.diagram.addAction(line)

    def _select_all(self) -> None:
        order = self.diagram.figure.order
        self.design.select(p for p in order if isinstance(p, Place) and p.layer is not None)

    def _switch(self, family: Family) -> None:
        if family != self.design.recipe.model.family:
            self.design.replace(with_family(self.design.recipe, family), "Switch family")

    def _rows(self) -> list[tuple[object, ...]]:
        return [HEADER, *cost_rows(costs(self.facts.sized()))]

    def _resolve(self) -> None:
        recipe = self.design.recipe

        def read(job: Job) -> Recipe:
            from engine.interop.finetune import resolve

            return resolve(recipe, job.progress)[0]

        def done(resolved: Recipe) -> None:
            if self.design.recipe.model == recipe.model:
                self.design.replace(self.design.recipe.replace(model=resolved.model), "Load layers")

        self.session.working.emit(self.session.background("layers", read, done))
