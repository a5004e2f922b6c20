"""A first input for a model, so that the first click shows something good."""

from collections.abc import Callable

from engine.recipe import Recipe
from engine.runs import Run
from studio.session import Session
from studio.workers.job import Job

KEY, REMEMBERED = "PromptPage/inputs", 30
MOST_CHARACTERS = 100_000  # of a text that is saved


class Starter:
    """Each model's last input, or else an example from its own data."""

    def __init__(self, session: Session, fill: Callable[[str], object]) -> None:
        self._session, self._fill = session, fill
        self._model, self._count = "", 0
        self._job: Job | None = None

    def begin(self) -> None:
        self._model, self._count = self._session.current.origin, 0
        self.restore()

    def restore(self) -> None:
        saved = self._session.settings.get(KEY, {}).get(self._model, "")
        self._fill(saved)
        if not saved:
            self.next()

    def next(self) -> None:
        recipe, run, index = self._session.current.recipe, self._session.current.run, self._count
        if recipe:
            self._count += 1
            self._job = self._session.background(
                "starter", lambda job: _example(recipe, run, index, job), self._fill
            )

    def cancel(self) -> None:
        """The user's own text must not be replaced by an example that comes late."""
        if self._job and self._job.active:
            self._job.cancel()

    def save(self, text: str) -> None:
        if len(text) <= MOST_CHARACTERS:
            self._session.settings.set_entry(KEY, self._model, text, REMEMBERED)


def _example(recipe: Recipe, run: Run | None, index: int, job: Job) -> str:
    from engine.inspection.examples import example

    if run and recipe.objective == "next-token":
        shown = [sample for row in run.examples().rows()[-1:] for sample in row["examples"]]
        return shown[0]["input"] if shown else ""
    text = example(recipe, run.folder if run else None, index, job.progress)
    if recipe.objective == "masked-tokens" and text.split():
        return text.replace(max(text.split(), key=len).strip(".,?!"), "[MASK]", 1)
    return text
