"""The changes made to a run while it trained. With its recipe, they decide its weights."""

from dataclasses import dataclass

from engine.recipe import TrainSpec
from engine.runs.logs import Row
from engine.runs.run import STEERING, Run


@dataclass
class Steering:
    """A change holds from the step it was made at, also when a crash makes a run repeat steps."""

    train: TrainSpec
    changes: list[Row]  # events, in the order they were made

    @classmethod
    def of(cls, run: Run) -> "Steering":
        return cls(run.recipe.train, [e for e in run.events().rows() if e["kind"] in STEERING])

    def settings(self, step: float) -> TrainSpec:
        """What the schedule follows once `step` steps are done. Warm-up keeps its length."""
        steps, train = self._latest("longer", step), self.train
        if steps is None:
            return train
        return train.replace(steps=int(steps), warmup_steps=train.warmup)

    def peak_rate(self, step: float) -> float | None:
        return self._latest("rate", step)

    def steps_with_changes(self) -> list[int]:
        return [change["step"] for change in self.changes]

    def _latest(self, kind: str, step: float) -> float | None:
        made = [c["value"] for c in self.changes if c["kind"] == kind and c["step"] <= step]
        return made[-1] if made else None
