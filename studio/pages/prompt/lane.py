"""One text that one model writes: its editor, its job and its branches."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from engine.inference.prompts import Messages, Prompt, answers_prompts
from engine.inference.results import Generation, Token
from engine.inference.settings import Sampling
from studio.pages.prompt import work
from studio.pages.prompt.editor import SPEAKERS, TokenEditor
from studio.pages.prompt.history import History, Take
from studio.pages.prompt.models import current_name
from studio.session import Session
from studio.session.current import run_of
from studio.widgets.feedback import Banner, JobBar
from studio.widgets.layout import boxed, column, row
from studio.widgets.numbers import counted
from studio.widgets.text import Label

ENDINGS = {"end": "finished", "stop": "stop string", "length": "at the limit"}


class Lane(QWidget):
    changed = Signal()  # it began or ended writing, or shows another text

    def __init__(self, session: Session, history: History, name: str) -> None:
        super().__init__()
        self._session, self._history, self._kind = session, history, f"write {name}"
        self.source, self.model_name = "", ""  # empty for the current model
        self.take: Take | None = None
        self.chatting = False
        self.editor = TokenEditor(name)
        self.notes, self.jobs = Banner(), JobBar()
        self.summary = Label("", "caption", elide=True)
        line = boxed(row((self.summary, 1), margins=(16, 0, 8, 0)), "footer")
        line.setFixedHeight(32)
        messages = column(self.notes, self.jobs, spacing=4, margins=(16, 0, 16, 4))
        self.setLayout(column((self.editor, 1), messages, line, spacing=0))

    @property
    def messages(self) -> list[dict[str, str]]:
        """The conversation so far."""
        if not (self.take and self.take.messages):
            return []
        return [*self.take.messages, {"role": "assistant", "content": self.take.text}]

    def use(self, name: str, source: str) -> None:
        """Change to another model, whose tokens those on show are not."""
        self.stop()
        self.model_name, self.source = name, source
        self.editor.show_tokens([], 0, self.editor.toPlainText())
        self.summary.setText("")
        self.notes.clear()
        self.jobs.banner.clear()

    def chat(self, chatting: bool) -> None:
        self.chatting = chatting
        self.clear()

    def clear(self) -> None:
        self.show_take(None)

    def write(self, prompt: str, messages: list[dict[str, str]] | None, sampling: Sampling) -> None:
        name = self.model_name if self.source else current_name(self._session)
        take = Take(name, prompt, messages=messages, vocabulary=self._vocabulary())
        self.show_take(take)
        self._history.keep(take)
        self._start(take, self.asked(prompt, messages), sampling)

    def asked(self, prompt: str, messages: list[dict[str, str]] | None) -> str | Messages:
        """A model trained on prompts and answers is given the last message alone."""
        recipe = self._session.current.recipe
        return prompt if messages is None or (recipe and answers_prompts(recipe)) else messages

    def branch(self, index: int, token: int, sampling: Sampling) -> None:
        """Write on from another token in the place of token `index`. The old text is kept."""
        if (parent := self.take) is None:
            return
        kept = parent.tokens[:index]
        typed = min(index, parent.typed)
        take = replace(parent, tokens=kept, typed=typed, depth=parent.depth + 1, summary="")
        take.text = _text(kept[typed:])
        take.fork = len(take.text)
        if not take.hidden:
            take.prompt = _text(kept[:typed])
        self.show_take(take)
        self._history.keep(take, parent)
        self._start(take, Prompt(self.ids(index)), sampling, token)

    def ids(self, count: int) -> list[int]:
        """All that the model has read once it has read `count` of the tokens on show."""
        return [*self.take.hidden, *(t.id for t in self.take.tokens[:count])] if self.take else []

    def show_take(self, take: Take | None) -> None:
        self.stop()
        self.take = take
        self.notes.clear()
        self.summary.setText(take.summary if take else "")
        self.editor.setReadOnly(self.chatting)
        if take is None:
            self.editor.show_tokens([], 0)
        elif take.tokens and take.vocabulary == self._vocabulary():
            self.editor.show_tokens(take.tokens, take.typed, _lead(take))
        else:
            self.editor.show_tokens([], 0, (_transcript(take) or take.prompt) + take.text)
        self.changed.emit()

    def stop(self) -> None:
        self.jobs.cancel()

    def _vocabulary(self) -> str:
        run = run_of(self.source)
        return str(run.folder) if run else self.source or self._session.current.origin

    def _start(
        self,
        take: Take,
        prompt: str | Messages | Prompt,
        sampling: Sampling,
        first: int | None = None,
    ) -> None:
        job = self._session.ask(
            self._kind,
            partial(work.write, prompt=prompt, sampling=sampling, first=first),
            partial(self._finished, take),
            partial=partial(self._received, take),
            source=self.source or None,
        )
        self.jobs.follow(job, "Loading the model")
        take.summary = f"Stopped · seed {sampling.seed}"
        job.failed.connect(lambda _: setattr(take, "summary", ""))
        job.ended.connect(partial(self._ended, take))
        self.editor.setReadOnly(True)
        self.summary.setText("Writing… Esc stops.")
        self.changed.emit()

    def _received(self, take: Take, part: work.Opening | list[Token]) -> None:
        if isinstance(part, work.Opening):
            take.hidden, take.tokens, take.typed = part.hidden, part.tokens, len(part.tokens)
            take.prompt = _text(take.tokens) if take.tokens else take.prompt
            self.editor.show_tokens(take.tokens, take.typed, _lead(take))
            self.notes.say("\n".join(part.notes), "warning")
        else:
            take.tokens += part
            take.text += _text(part)
            self.editor.append_tokens(part)

    def _finished(self, take: Take, result: Generation) -> None:
        speed = f" · {result.tokens_per_second:,.0f}/s" * (result.tokens > 1)
        count = counted(result.tokens, "token")
        take.summary = f"{count}{speed} · seed {result.seed} · {ENDINGS[result.ending]}"

    def _ended(self, take: Take) -> None:
        if take is self.take:
            self._history.keep(take)
            self.summary.setText(take.summary)
            self.editor.setReadOnly(self.chatting)
        self.changed.emit()


def _text(tokens: list[Token]) -> str:
    return "".join(token.text for token in tokens)


def _lead(take: Take) -> str:
    """The text that stands for a take's hidden ids."""
    return _transcript(take) or (take.prompt if take.hidden else "")


def _transcript(take: Take) -> str:
    """The conversation up to the answer. A system message is a setting, and not shown."""
    if take.messages is None:
        return ""
    said = [message for message in take.messages if message["role"] != "system"]
    turns = [f"{SPEAKERS[turn['role'] != 'user']}\n{turn['content']}\n\n" for turn in said]
    return "".join(turns).replace("\r", "") + f"{SPEAKERS[1]}\n"
