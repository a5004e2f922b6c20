"""Validating a run, choosing its best checkpoint, and showing what the model makes of examples."""

import math
import time
from dataclasses import dataclass

from engine.data.dataset import Dataset
from engine.errors import InputError
from engine.jobs import Progress
from engine.loaded import LoadedModel
from engine.runs import read_tensors
from engine.runs.files import to_json, write_whole
from engine.runs.notices import Point, notices
from engine.training.evaluation import Evaluation, evaluate
from engine.training.examples import examples
from engine.training.journal import Journal
from engine.training.keeper import Keeper
from engine.training.resuming import Position, load_weights

GENERATING, HEAD_START = 0.025, 0.1  # the share of a run's time for writing text, and seconds more


@dataclass
class Judge:
    journal: Journal
    model: LoadedModel
    dataset: Dataset
    position: Position
    limit: int  # examples in an interim validation

    def __post_init__(self) -> None:
        self._generating = GENERATING * self.position.seconds  # seconds spent on it so far
        self._noticed = {event["kind"] for event in self.journal.run.events().rows()}

    def interim(self) -> bool:
        """Score the same few examples as always. Returns whether the loss is finite.

        Samples and BLEU are computed only when there is time, so they never decide the best.
        """
        position, began = self.position, time.perf_counter()
        spare = self._generating <= GENERATING * position.seconds + HEAD_START
        evaluation = evaluate(self.model, self.dataset, self.limit, generate=spare)
        if not self._record(evaluation):
            return False
        if spare or self.model.recipe.objective != "next-token":
            self._show(evaluation)
        if spare:
            self._generating += time.perf_counter() - began
        position.since_best += 1
        if (score := self._score(evaluation)) > position.best_score:
            position.best_step, position.best_score, position.since_best = position.step, score, 0
        self._notice(evaluation.figures["loss"])
        return True

    def final(self, keeper: Keeper, progress: Progress) -> bool:
        """Score all the validation data. Returns whether the loss is finite."""
        position = self.position
        evaluation = evaluate(self.model, self.dataset, progress=progress)
        if not self._record(evaluation):
            return False
        few = evaluation
        if self.limit < self.dataset.report.validation:
            few = evaluate(self.model, self.dataset, self.limit, generate=False)
        score = self._score(few)
        if score >= position.best_score or not self._best_beats(evaluation, keeper, progress):
            position.best_step, position.best_score = position.step, score
        self.journal.write(self.journal.run.examples().rewind, position.step - 1)  # no step twice
        self._show(evaluation)
        text = to_json({"step": position.step, **vars(evaluation)})
        self.journal.write(write_whole, self.journal.run.folder / "evaluation.json", text)
        return True

    def _best_beats(self, last: Evaluation, keeper: Keeper, progress: Progress) -> bool:
        """A few examples favour an earlier checkpoint. All of them decide."""
        self.journal.wait()
        saved = {one.step: one for one in self.journal.run.checkpoints()}
        best = saved.get(self.position.best_step or 0)
        if best is None or not best.is_whole():
            return False
        own = keeper.weights()
        try:
            load_weights(self.model, read_tensors(best.weights))
            earlier = evaluate(self.model, self.dataset, progress=progress)
        finally:
            load_weights(self.model, own)
        return self._score(earlier, final=True) > self._score(last, final=True)

    def _score(self, evaluation: Evaluation, final: bool = False) -> list[float]:
        """Higher is better: the task's own figure, and then the loss."""
        own = {"classify": "accuracy", "translate": "bleu" if final else ""}
        figures = evaluation.figures
        return [figures.get(own.get(self.model.recipe.objective, ""), 0.0), -figures["loss"]]

    def _record(self, evaluation: Evaluation) -> bool:
        assert self.position.row is not None
        figures = {f"val_{name}": value for name, value in evaluation.figures.items()}
        self.position.row |= figures
        finite = math.isfinite(figures["val_loss"])
        if finite:
            self.position.validation = figures
        return finite

    def _show(self, evaluation: Evaluation) -> None:
        try:
            shown = examples(self.model, self.dataset)
        except InputError as error:  # such as a prompt that the model cannot read
            shown = []
            self._say("no-examples", f"There are no samples: {error}")
        row = {"step": self.position.step, "examples": shown, "details": evaluation.details}
        self.journal.write(self.journal.run.examples().append, [row])

    def _notice(self, val_loss: float) -> None:
        position = self.position
        total, count = position.recent_loss
        position.curve.append([position.step, total / max(1, count), val_loss])
        position.recent_loss = [0.0, 0]
        if len(position.curve) > 200:
            position.curve = position.curve[::2]
        curve = [Point(*point) for point in position.curve]
        for kind, message in notices(curve, self.journal.summary.steps).items():
            self._say(kind, message)

    def _say(self, kind: str, message: str) -> None:
        if kind not in self._noticed:
            self._noticed.add(kind)
            self.journal.event(kind, message)
