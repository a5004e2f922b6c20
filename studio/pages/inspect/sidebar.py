"""The selected head and token: the head's scores, what the token reads, and what is predicted."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QLineF, QRectF
from PySide6.QtGui import QPainter, QPen
from PySide6.QtWidgets import QMenu

from engine.inspection.parts import Part, attention_sites, sites, titles, visible
from studio import theme
from studio.pages.inspect.feed import Feed
from studio.pages.inspect.focus import Focus
from studio.pages.inspect.views.grid import HeadGrid
from studio.pages.inspect.views.picture import Photo
from studio.pages.inspect.views.scores import SCORES
from studio.pages.inspect.views.text import Text
from studio.pages.inspect.views.view import TOKENS, View
from studio.widgets.canvas import LEFT, RIGHT, fill, ranked_bar, width_of, write
from studio.widgets.controls import button, icon_button
from studio.widgets.layout import STRETCH, boxed, column, row
from studio.widgets.numbers import percent
from studio.widgets.panels import Panel
from studio.widgets.text import Label

if TYPE_CHECKING:
    from studio.pages.inspect.subject import Subject

ROW = 22


class Badges(View):
    title = "The head's scores"

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.setFixedHeight(2 * ROW + 2)

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.scores()

    def refresh(self) -> None:
        self.setFixedHeight(max((int(box.bottom()) for box, _, _ in self._chips()), default=ROW))

    def paint(self, painter: QPainter) -> None:
        for box, text, marked in self._chips():
            fill(painter, box, "accent_soft" if marked else "hover")
            write(painter, box, text, "accent" if marked else "muted")

    def _chips(self) -> Iterator[tuple[QRectF, str, bool]]:
        """Each score's place and words, and whether it is high enough to mark."""
        if not self.answer:
            return
        x, y = 0.0, 0
        site, head = self.scene.head(self.focus.question)
        for name, (short, form, _) in SCORES.items():
            if site.name in self.answer.get(name, {}):
                figure = float(self.answer[name][site.name][head])
                text = f"{short} {form.format(figure)}"
                width = width_of(text, theme.font(11)) + 12
                x, y = (0, y + ROW + 2) if x + width > self.width() else (x, y)
                yield QRectF(x, y, width, ROW - 2), text, form == "{:.2f}" and figure >= 0.3
                x += width + 4


class Predictions(View):
    """With parts switched off, a tick on each bar marks where it stood before."""

    title = "Predictions"
    needs = TOKENS

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.setFixedHeight(7 * ROW + 8)

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.outcome()

    def paint(self, painter: QPainter) -> None:
        outcome, scene, width = self.answer, self.scene, self.width()
        token = scene.labels[scene.last][outcome.position]
        heading = f"After “{token}”" if scene.last == "decoder" else f"In place of “{token}”"
        heading = "Prediction" if scene.spec.head.kind == "classes" else heading
        write(painter, QRectF(0, 0, width, ROW - 4), heading, "muted", theme.font(12, 600), LEFT)
        classes = scene.spec.head.kind == "classes"
        for index, (label, now, before) in enumerate(outcome.likeliest, 1):
            track = ranked_bar(
                painter,
                QRectF(0, index * ROW + 2, width, ROW - 3),
                label if classes else visible(label),
                now,
                f"{percent(before)} → {percent(now)}" if scene.off else percent(now),
                theme.font(12) if classes else theme.mono(12),
                figure_width=112 if scene.off else 48,
                marked=index == 1,
            )
            if scene.off:
                x = 1 + before * (track.width() - 2)
                painter.setPen(QPen(theme.colour("warning"), 2))
                painter.drawLine(QLineF(x, track.bottom() - 3, x, track.bottom()))
        if outcome.loss is not None:
            box = QRectF(0, (len(outcome.likeliest) + 1) * ROW + 6, width, ROW - 2)
            name = "Loss on this text" if scene.last == "decoder" else "Loss on its own answer"
            name = "Loss on the answer" if outcome.first else name
            figure = f"{outcome.intact_loss:.3f} → " * bool(scene.off) + f"{outcome.loss:.3f}"
            write(painter, box, name, font=theme.font(12), align=LEFT)
            write(
                painter, box, figure, "warning" if scene.off else "text", theme.font(12, 600), RIGHT
            )


class Sidebar(Panel):
    def __init__(self, focus: Focus) -> None:
        switch = icon_button(
            "power",
            "Switch this head off",
            lambda: focus.toggled.emit(focus.selected),
            checkable=True,
        )
        layers = icon_button("stack", "Switch layers off")
        super().__init__("", buttons=(switch, layers), scroll=False)
        self.focus, self.switch, self.menu = focus, switch, QMenu(layers)
        layers.setMenu(self.menu)
        self.menu.aboutToShow.connect(self._list_layers)
        self.grid, self.badges = HeadGrid(focus, compact=True), Badges(focus)
        self.text = Text(focus, compact=True)
        self.photo = Photo(focus)
        self.predictions = Predictions(focus)
        self.off = Label("", "warning", elide=True)
        self.restore = button(
            "Switch all on", partial(focus.session.current.switch_off, ()), kind="quiet"
        )
        self._off_row = boxed(row((self.off, 1), self.restore, spacing=0))
        # In the order that they are computed: the quick ones first.
        self.feeds = {
            view: Feed(focus.session, self)
            for view in (self.text, self.photo, self.grid, self.predictions, self.badges)
        }
        for view, feed in self.feeds.items():
            feed.answered.connect(view.present)
            feed.started.connect(lambda job, view=view: job.failed.connect(view.blank))
        parts = column(
            self.grid,
            self.badges,
            (self.text, 100),
            (self.photo, 100),
            self.predictions,
            self._off_row,
            STRETCH,
            spacing=12,
            margins=(8, 0, 8, 0),
        )
        self.add(parts)
        self.setMinimumWidth(284)

    def refresh(self, source: str, navigator: bool, text: bool) -> None:
        """The grid of heads and the text are left out where the main view shows them."""
        recipe, question = self.focus.session.current.recipe, self.focus.question
        assert recipe
        layers = attention_sites(recipe.model)
        self.title.setText("".join(titles(recipe.model, [question.part])) or "No attention")
        self.switch.setVisible(bool(layers))
        self.switch.setChecked(question.part in question.off)
        self.off.setText("Off: " + ", ".join(titles(recipe.model, question.off)))
        self._off_row.setVisible(bool(question.off))
        self.grid.setFixedHeight(min(36 * len(layers), 144))
        self.grid.setVisible(navigator and bool(layers))
        self.badges.setVisible(bool(layers))
        self.text.setVisible(text and recipe.model.family != "vit")
        self.photo.setVisible(recipe.model.family == "vit")
        for view, feed in self.feeds.items():
            if question.input and not view.isHidden():
                feed.fetch(view.compute, view.needs, question, source)
            else:
                feed.forget()
                view.blank()

    def stop(self) -> None:
        for feed in self.feeds.values():
            feed.forget()

    def _list_layers(self) -> None:
        self.menu.clear()
        recipe = self.focus.session.current.recipe
        for site in sites(recipe.model) if recipe else ():
            action = self.menu.addAction(
                site.title(), partial(self.focus.toggled.emit, Part(site.name))
            )
            action.setCheckable(True)
            action.setChecked(Part(site.name) not in self.focus.question.off)
