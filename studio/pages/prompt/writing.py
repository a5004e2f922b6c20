"""The playground for a decoder: continue a text or hold a conversation, alone or side by side."""

import secrets
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QTextEdit, QWidget

from engine.inference.prompts import answers_prompts
from engine.inference.settings import Sampling, sampling_for, unescaped
from studio.pages.page import Page
from studio.pages.prompt import work
from studio.pages.prompt.controls import SavedForm, SecondModel, hairline, text_box
from studio.pages.prompt.history import History, Take
from studio.pages.prompt.lane import Lane
from studio.pages.prompt.models import current_name
from studio.pages.prompt.shades import colour_key
from studio.pages.prompt.starter import Starter
from studio.widgets.controls import Segmented, button, icon_button, show_running
from studio.widgets.layout import STRETCH, boxed, column, row, split
from studio.widgets.panels import Panel, Section, Toolbar
from studio.widgets.text import Label

TITLES = {"top_k": "Top-k", "top_p": "Top-p", "min_p": "Min-p", "max_tokens": "Max tokens"}
PLACEHOLDERS = {
    "text": "Type the beginning of a text, and press Ctrl+Enter.",
    "chat": "The conversation appears here.",
}
COUNT_MS = 200


class WritingView(QWidget):
    def __init__(self, page: Page, history: History, inspect: Callable[..., None]) -> None:
        super().__init__()
        self._session, self._inspect = page.session, inspect
        self.lanes = [Lane(page.session, history, name) for name in ("Text", "Second text")]
        self.lane = self.lanes[0]
        self._answers = False
        self.lane.editor.setPlaceholderText(PLACEHOLDERS["text"])
        self.mode = Segmented({"text": "Continue", "chat": "Chat"}, "Mode")
        self.count = Label("", "caption")
        self.second = SecondModel(page.session, self)
        self.same = _ticked("Same prompt")
        self.go = button("Generate", self._toggle, icon="play", kind="primary", tip="Ctrl+Enter")
        self.go.setMinimumWidth(104)
        again = icon_button("arrow-clockwise", "Write it again", self.again)
        clear = icon_button("eraser", "Clear the text", self.clear)
        self.message = text_box("Message", 3, "Send a message with Ctrl+Enter.")
        self.form = SavedForm(
            page.session, "sampling", Sampling(), ("stop",), TITLES, {"seed": "Random"}
        )
        self.stops = page.remember(
            "stops", text_box("Stop strings", 2, "One a line; \\n ends a line")
        )
        self.system = page.remember("system", text_box("System message", 3, "The model's default"))
        self.colours = page.remember("colours", _ticked("Colour by probability"))

        self._name = Label("", "strong", elide=True)
        self._heading = Toolbar((self._name, 1))
        other = column(
            Toolbar(self.second.picker, STRETCH, self.same), (self.lanes[1], 1), spacing=0
        )
        self._other = boxed(row(hairline(), (other, 1), spacing=0))
        first = boxed(column(self._heading, (self.lane, 1), spacing=0))
        self._composer = boxed(column(self.message, margins=(16, 12, 16, 12)), "footer")
        self._system = Section("System message", self.system)
        bar = Toolbar(self.mode, self.second.switch, STRETCH, self.count, 4, clear, again, self.go)
        lanes = row((first, 1), (self._other, 1), spacing=0)
        centre = boxed(column(bar, (lanes, 1), self._composer, spacing=0), "canvas")
        stops = Section("Stop strings", self.stops)
        settings = Panel(
            "Sampling", self.form, stops, self._system, column(self.colours, colour_key())
        )
        self.setLayout(column(page.remember("writing", split((centre, 0), (settings, 296)))))

        self._typing = QTimer(self, singleShot=True, interval=COUNT_MS)
        self._typing.timeout.connect(self._measure)
        self._starter = Starter(page.session, self.set_input)
        for field in (self.lane.editor, self.message):
            field.textChanged.connect(self._starter.cancel)
        for lane in self.lanes:
            lane.changed.connect(self._refresh)
            lane.editor.branched.connect(partial(self._branch, lane))
            lane.editor.inspected.connect(partial(self.show_attention, lane))
            lane.editor.recolour(self.colours.isChecked())
            self.colours.toggled.connect(lane.editor.recolour)
        for signal in (self.lane.editor.edited, self.message.textChanged, self.lane.changed):
            signal.connect(self._typing.start)
        self.mode.changed.connect(self._switch)
        self.second.switch.toggled.connect(self._refresh)
        self.second.picked.connect(self.lanes[1].use)

    @property
    def busy(self) -> bool:
        return any(lane.jobs.busy for lane in self.lanes)

    def fit(self) -> None:
        """Suit the view to a new current model."""
        recipe = self._session.current.recipe
        assert recipe is not None
        self._answers = answers_prompts(recipe)
        self.mode.hide()
        self.mode.setValue("chat" if self._answers else "text")
        self.form.set_defaults(sampling_for(recipe))
        for lane in self.lanes:
            lane.use(lane.model_name, lane.source)
        self.clear()
        self._starter.begin()
        self._measure()

    def set_input(self, text: str) -> None:
        self._starter.cancel()
        if self.lane.chatting:
            self.message.setPlainText(text)
        else:
            self.lane.show_take(None)
            self.lane.editor.show_tokens([], 0, text)

    def run(self) -> None:
        sampling, lanes = self._sampling(), self._active()
        if self.lane.chatting:
            if not (text := self.message.toPlainText().strip()):
                return
            self.message.clear()
            for lane in lanes:
                lane.write(text, self._conversation(lane, text), sampling)
            return
        texts = [lane.editor.toPlainText() for lane in lanes]
        for lane, text in zip(lanes, texts, strict=True):
            lane.write(texts[0] if self.same.isChecked() else text, None, sampling)

    def again(self) -> None:
        """The last prompt once more, under the settings as they are now."""
        sampling, first = self._sampling(), self.lane.take
        if first is None:
            self.run()
            return
        for lane in self._active():
            take = first if self.same.isChecked() and not lane.chatting else lane.take or first
            lane.write(take.prompt, take.messages, sampling)

    def stop(self) -> None:
        for lane in self.lanes:
            lane.stop()
            lane.editor.card.hide()

    def clear(self) -> None:
        for lane in self.lanes:
            lane.clear()

    def restore(self, take: Take) -> None:
        chat = take.messages is not None
        if chat != self.lane.chatting and self.mode.isHidden():  # this model has only the one mode
            self.set_input(take.prompt)
            return
        self.mode.setValue("chat" if chat else "text")
        self.lane.show_take(take)

    def offer_alternatives(self) -> None:
        editor = self._focused().editor
        editor.offer(editor.token_at_cursor(), focus=True)

    def show_attention(self, lane: Lane | None = None, index: int | None = None) -> None:
        lane = lane or self._focused()
        index = lane.editor.token_at_cursor() if index is None else index
        if index < 0:
            self._inspect(lane.editor.toPlainText(), source=lane.source)
            return
        locate, source = partial(work.locate, ids=lane.ids(index + 1)), lane.source
        self._session.ask(
            "locate", locate, lambda found: self._inspect(*found, source), source=source or None
        )

    def _input(self) -> QPlainTextEdit | QTextEdit:
        return self.message if self.lane.chatting else self.lane.editor

    def _focused(self) -> Lane:
        return self.lanes[self.lanes[1].editor.hasFocus()]

    def _active(self) -> list[Lane]:
        return self.lanes[: 1 + self.second.switch.isChecked()]

    def _sampling(self) -> Sampling:
        """With a seed, so that two lanes share it and the history can name it."""
        sampling = self.form.value()
        stops = [unescaped(line) for line in self.stops.toPlainText().split("\n") if line]
        seed = secrets.randbelow(10**6) if sampling.seed is None else sampling.seed
        return sampling.replace(stop=stops, seed=seed)

    def _conversation(self, lane: Lane, text: str) -> list[dict[str, str]]:
        system = self.system.toPlainText().strip()
        said = [message for message in lane.messages if message["role"] != "system"]
        opening = [{"role": "system", "content": system}] if system else []
        return [*opening, *said, {"role": "user", "content": text}]

    def _branch(self, lane: Lane, index: int, token: int) -> None:
        lane.branch(index, token, self._sampling())

    def _toggle(self) -> None:
        (self.stop if self.busy else self.run)()

    def _switch(self, mode: str) -> None:
        for lane in self.lanes:
            lane.chat(mode == "chat")
        self.lane.editor.setPlaceholderText(PLACEHOLDERS[mode])
        if mode == "text":
            self._starter.restore()
        self._input().setFocus()

    def _refresh(self) -> None:
        both, chatting = self.second.switch.isChecked(), self.lane.chatting
        self._name.setText(current_name(self._session))
        self._heading.setVisible(both)
        self._other.setVisible(both)
        self.same.setVisible(not chatting)
        self._composer.setVisible(chatting)
        self.setFocusProxy(self._input())
        self._system.setVisible(chatting and not self._answers)
        show_running(self.go, self.busy, "Send" if chatting else "Generate")

    def _measure(self) -> None:
        text, lane = self._input().toPlainText(), self.lane
        if text and (self.mode.isHidden() or not lane.chatting):
            self._starter.save(text)
        recipe = self._session.current.recipe
        if recipe and recipe.objective == "next-token":
            asked = lane.asked(text, self._conversation(lane, text) if lane.chatting else None)
            counted = partial(self._counted, recipe.model.context)
            job = self._session.ask("count", partial(work.measure, prompt=asked), counted)
            job.failed.connect(lane.jobs.banner.fail)

    def _counted(self, context: int, found: tuple[int, list[str]]) -> None:
        count, modes = found
        whole = f"{count:,} / {context:,} tokens"
        self.count.setText(
            f"Reads the last {context:,} of {count:,} tokens" if count > context else whole
        )
        self.mode.setVisible(len(modes) > 1)
        if self.mode.value() not in modes:
            text = self._input().toPlainText()
            self.mode.setValue(modes[0])
            self.set_input(text)


def _ticked(text: str) -> QCheckBox:
    box = QCheckBox(text)
    box.setChecked(True)
    return box
