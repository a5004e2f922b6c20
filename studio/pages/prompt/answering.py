"""The playground for models that give one answer: a class, a filled mask or a translation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QImageReader, QPixmap
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from engine.inference.settings import Search
from studio.pages.page import Page
from studio.pages.prompt import work
from studio.pages.prompt.bars import Bars
from studio.pages.prompt.controls import SavedForm, SecondModel, hairline, text_box
from studio.pages.prompt.history import History, Take
from studio.pages.prompt.models import current_name
from studio.pages.prompt.starter import Starter
from studio.widgets.controls import button, show_running
from studio.widgets.feedback import Banner, EmptyState, JobBar
from studio.widgets.layout import STRETCH, add, boxed, clear, column, row, scrolled
from studio.widgets.panels import Panel, Section, Toolbar
from studio.widgets.text import Label

TYPING_MS = 300
PICTURE = QSize(280, 160)
WORDING = {  # the button, and the input's placeholder
    "classify": ("Classify", "Type a text to classify."),
    "masked-tokens": ("Fill", "Type a text with [MASK] where a word is missing."),
    "translate": ("Translate", "Type a text to translate."),
    "span-corruption": ("Fill", "Type a text with <extra_id_0> where words are missing."),
}


class Result(QWidget):
    """One model's answer."""

    def __init__(self, *heading: QWidget) -> None:
        super().__init__()
        self.answer: work.Answer | None = None
        self.jobs, self.notes = JobBar(), Banner()
        self.heading = boxed(row(*heading, STRETCH))
        self.heading.setFixedHeight(32)
        self.headline = Label("", "figure", wrap=True)
        self.headline.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.headline.setMinimumWidth(40)
        self._rankings = column(spacing=16)
        self.setLayout(
            column(self.heading, self.jobs, self.notes, self.headline, 4, self._rankings, STRETCH)
        )

    def show_answer(self, answer: work.Answer | None) -> None:
        self.answer = answer
        clear(self._rankings)
        self.headline.setText(answer.headline if answer else "")
        self.notes.say("\n".join(answer.notes if answer else ()), "warning")
        sections = []
        for title, (best, *rest) in answer.rankings.items() if answer else ():
            bars = Bars(title, height=28)
            bars.set_bars([best._replace(marked=True), *rest])
            sections.append((Section(title, bars), 1))
        for first in range(0, len(sections), 2):  # masks, two abreast
            add(self._rankings, row(*sections[first : first + 2], spacing=24))


class AnsweringView(QWidget):
    """It answers as the user types. Running it keeps the answer in the history."""

    def __init__(self, page: Page, history: History, inspect: Callable[..., None]) -> None:
        super().__init__()
        self._session, self._history, self._inspect = page.session, history, inspect
        self._kind = "classify"
        self.text = text_box("Input", 3)
        self.pair = QLineEdit(placeholderText="A second sentence, for a model of pairs")
        self.pair.setAccessibleName("Second sentence")
        self.second, self._name = SecondModel(page.session, self), Label("", "strong")
        self.results = [Result(self._name), Result(self.second.picker)]
        self.go = button("Classify", self.run, icon="play-fill", kind="primary", tip="Ctrl+Enter")
        self.form = SavedForm(page.session, "search", Search(), helped=True)
        self._mask = button(
            "Insert a mask", lambda: self.text.insertPlainText("[MASK]"), icon="plus", kind="quiet"
        )
        attention = button("Show attention", self.show_attention, icon="eye", kind="quiet")
        self._starter = Starter(page.session, self.set_input)
        self.text.textChanged.connect(self._starter.cancel)
        example = button("Example", self._starter.next, icon="shuffle", kind="quiet")
        self._picture, self._file = Label(), Label("", "strong", elide=True)
        about = column(
            STRETCH, self._file, row(button("Choose another…", self._choose), STRETCH), STRETCH
        )
        self._chosen = boxed(row(self._picture, (about, 1), spacing=16))
        choose = button("Choose a picture…", self._choose)
        self._empty = EmptyState("image", "Drop a picture here", "PNG, JPEG and the like.", choose)
        self._settings = boxed(row(hairline(), (Panel("Beam search", self.form), 1), spacing=0))
        self._settings.setFixedWidth(280)

        results = row(*((result, 1) for result in self.results), spacing=24)
        inputs = column(self.text, self.pair, self._chosen, self._empty)
        body = scrolled(column(inputs, (results, 1), spacing=12, margins=16))
        bar = Toolbar(self.second.switch, STRETCH, example, attention, self._mask, self.go)
        centre = boxed(column(bar, (body, 1), spacing=0), "canvas")
        self.setLayout(row((centre, 1), self._settings, spacing=0))

        self._typing = QTimer(self, singleShot=True, interval=TYPING_MS)
        self._typing.timeout.connect(self.refresh)
        for signal in (self.text.textChanged, self.pair.textChanged, self.form.edited):
            signal.connect(lambda *_: self._typing.start())
        self.second.switch.toggled.connect(lambda _: self.refresh())
        self.second.picked.connect(lambda *_: self.refresh())

    def fit(self) -> None:
        recipe = self._session.current.recipe
        assert recipe is not None
        self._kind = "picture" if recipe.model.family == "vit" else recipe.objective
        verb, placeholder = WORDING[recipe.objective]
        show_running(self.go, False, verb)
        self.text.setPlaceholderText(placeholder)
        self.text.setVisible(self._kind != "picture")
        self.setFocusProxy(self.go if self._kind == "picture" else self.text)
        published = recipe.data.path is None and self._kind == "classify"
        self.pair.setVisible(published or recipe.data.pair_column is not None)
        self._mask.setVisible(self._kind == "masked-tokens")
        self._settings.setVisible(recipe.model.family == "encoder-decoder")
        self._name.setText(current_name(self._session))
        for result in self.results:
            result.show_answer(None)
        self._starter.begin()

    def set_input(self, text: str) -> None:
        self.text.setPlainText(text)
        self._show_picture()

    def run(self) -> None:
        self.refresh(keep=True)

    def stop(self) -> None:
        for result in self.results:
            result.jobs.cancel()

    def refresh(self, keep: bool = False) -> None:
        search = self.form.value()
        text = self.text.toPlainText()
        both = self.second.switch.isChecked()
        self._typing.stop()
        self._starter.save(text)
        self.results[0].heading.setVisible(both)
        self.results[1].setVisible(both)
        paired = not self.pair.isHidden() and self.pair.text().strip()
        work_on = partial(
            work.answer, given=(text, self.pair.text()) if paired else text, search=search
        )
        for result, source in zip(self.results[: 1 + both], ("", self.second.source), strict=False):
            if not text.strip():
                result.jobs.cancel()
                result.jobs.banner.clear()
                result.show_answer(None)
                continue
            kind = f"answer {self.results.index(result)}"
            job = self._session.ask(kind, work_on, result.show_answer, source=source or None)
            result.jobs.follow(job, "Reading")
            job.failed.connect(lambda _, result=result: result.show_answer(None))
            if keep and result is self.results[0]:
                job.done.connect(partial(self._keep, text))

    def take_picture(self, path: Path | str) -> None:
        self.set_input(str(path))
        self.run()

    def restore(self, take: Take) -> None:
        self.set_input(take.prompt)

    def show_attention(self) -> None:
        self._inspect(self.text.toPlainText())

    def _keep(self, text: str, answer: work.Answer) -> None:
        self._history.keep(Take(current_name(self._session), text, answer.headline))

    def _choose(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a picture")[0]:
            self.take_picture(path)

    def _show_picture(self) -> None:
        pictures, path = self._kind == "picture", self.text.toPlainText()
        self._empty.setVisible(pictures and not path)
        self._chosen.setVisible(pictures and bool(path))
        if pictures and path:
            reader, ratio = QImageReader(path), self.devicePixelRatioF()
            reader.setAutoTransform(True)
            reader.setScaledSize(
                reader.size().scaled(PICTURE * ratio, Qt.AspectRatioMode.KeepAspectRatio)
            )
            picture = QPixmap.fromImage(reader.read())
            picture.setDevicePixelRatio(ratio)
            self._picture.setPixmap(picture)
            self._file.setText(Path(path).stem)
