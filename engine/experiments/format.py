"""An experiment as its file describes it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from engine.errors import InputError
from engine.experiments.figures import FIGURES
from engine.folders import ASSETS
from engine.recipe.fields import Table
from engine.recipe.files import read_file, tables_of, validated

FOLDER = ASSETS / "experiments"


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML nests `train.steps = 5`; this undoes that. A table with a `kind` stays one value."""
    settings: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and "kind" not in value:
            settings |= {f"{key}.{inner}": item for inner, item in _dotted(value).items()}
        else:
            settings[key] = value
    return settings


Settings = Annotated[dict[str, Any], AfterValidator(_dotted)]
Seeds = Annotated[int, Field(ge=1, le=20)]


class Variant(Table):
    name: str = Field(min_length=1)
    set: Settings = Field(default_factory=dict)
    gpu: Settings = Field(default_factory=dict)
    after: str | None = None  # an earlier variant, whose trained weights this one starts from
    plain_attention: bool = False  # whether a timed pass writes attention's table down


class Over(Table):
    """Settings that go through lists of values together. The first list names the places."""

    name: str
    set: Settings = Field(min_length=1)

    @property
    def values(self) -> list[float]:
        return next(iter(self.set.values()))

    @model_validator(mode="after")
    def _in_step(self) -> Self:
        lists = list(self.set.values())
        if not all(isinstance(one, list) and one and len(one) == len(lists[0]) for one in lists):
            raise ValueError("each setting needs a list of values, and all of one length")
        numbers = all(isinstance(value, int | float) for value in lists[0])
        if not numbers or lists[0] != sorted({*lists[0]}):
            raise ValueError("the first setting's values must be numbers that rise")
        return self


class Larger(Table):
    """What a GPU changes."""

    set: Settings = Field(default_factory=dict)
    over: Over | None = None
    seeds: Seeds | None = None


class Chart(Table):
    y: str
    x: str = "step"  # or "over", or a figure
    of: tuple[str, ...] = ()  # variants; by default, all
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    fit: bool = False  # a power law through each line


class Claim(Table):
    """That a variant's figure is above, below or near a number or another variant's."""

    says: str
    figure: str
    of: str
    above: str | float | None = None
    below: str | float | None = None
    near: str | float | None = None
    by: float = Field(0, ge=0)  # the least difference that counts
    take: Literal["last", "first", "change", "exponent", "fit"] = "last"  # along `over`
    against: str = "over"  # the x of a power law

    @property
    def other(self) -> str | float:
        return next(one for one in (self.above, self.below, self.near) if one is not None)

    @model_validator(mode="after")
    def _one_comparison(self) -> Self:
        if [self.above, self.below, self.near].count(None) != 2:
            raise ValueError("give exactly one of above, below and near")
        return self


class Look(Table):
    """Something to see on one of the window's pages. Train shows all runs unless `of` is given."""

    page: Literal["train", "inspect", "prompt"]
    text: str
    of: str | None = None
    input: str = ""

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if self.page != "train" and not self.of:
            raise ValueError(f"{self.page} shows one model: name its variant with `of`")
        return self


class Experiment(Table):
    title: str
    question: str
    explanation: str = ""
    order: int = 0  # in the gallery
    recipe: str | None = None  # a preset or a recipe file; without one, `set` describes it all
    train: bool = True  # off, only figures of the recipe can be measured
    seeds: Seeds = 1
    inputs: tuple[str, ...] = ()  # the two whose answers `contrast` compares
    table: tuple[str, ...] = ()  # figures to show besides those that charts and claims use
    set: Settings = Field(default_factory=dict)
    over: Over | None = None
    gpu: Larger = Larger()
    variant: tuple[Variant, ...] = Field(min_length=1)
    chart: tuple[Chart, ...] = (Chart(y="val_loss"),)
    claim: tuple[Claim, ...] = ()
    look: tuple[Look, ...] = ()

    @property
    def figures(self) -> list[str]:
        """The columns of the table of results."""
        return [
            name for name in dict.fromkeys(self._mentioned()) if FIGURES[name].source != "curve"
        ]

    @property
    def probes(self) -> list[str]:
        """The figures that a run does not record by itself."""
        return [name for name in self.figures if FIGURES[name].source != "run"]

    def for_gpu(self) -> Self:
        gpu = self.gpu
        return self.replace(
            set=self.set | gpu.set,
            over=gpu.over or self.over,
            seeds=gpu.seeds or self.seeds,
            variant=[variant.replace(set=variant.set | variant.gpu) for variant in self.variant],
        )

    def _mentioned(self) -> list[str]:
        names = [*self.table, *(claim.figure for claim in self.claim)]
        names += [chart.y for chart in self.chart]
        axes = [*(claim.against for claim in self.claim), *(chart.x for chart in self.chart)]
        return names + [axis for axis in axes if axis not in ("step", "over")]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if fault := next(self._faults(), None):
            raise ValueError(fault)
        return self

    def _faults(self) -> Iterator[str]:
        names = [variant.name for variant in self.variant]
        for index, variant in enumerate(self.variant):
            if variant.name in names[:index]:
                yield f"two variants are named {variant.name}"
            if variant.after and not (self.train and variant.after in names[:index]):
                yield f"{variant.name} comes after {variant.after}, which is not trained before it"
        named = [name for claim in self.claim for name in (claim.of, claim.other)]
        named += [name for chart in self.chart for name in chart.of]
        for name in (*named, *(look.of for look in self.look if look.of)):
            if isinstance(name, str) and name not in names:
                yield f"there is no variant {name}; the variants are {', '.join(names)}"
        for name in self._mentioned():
            if name not in FIGURES:
                yield f"there is no figure {name}; the figures are {', '.join(FIGURES)}"
            if not self.train and FIGURES[name].source != "recipe":
                yield f"{name} needs training, and train is false"
        if "contrast" in self._mentioned() and len(self.inputs) != 2:
            yield "contrast needs two inputs"
        along_steps = [chart.y for chart in self.chart if chart.x == "step"]
        for name in along_steps:
            if not FIGURES[name].curve:
                yield f"{name} is measured once, so it cannot be drawn against the step"
        for name in self._mentioned():
            once = self._mentioned().count(name) > along_steps.count(name)
            if once and FIGURES[name].source == "curve":
                yield f"{name} can only be drawn against the step"
        along = [chart for chart in self.chart if chart.x != "step"]
        if not self.over and (along or any(claim.take != "last" for claim in self.claim)):
            yield "a chart's x, or a claim's take, needs an [over] table"


def experiment_file(source: str | Path) -> Path:
    """A file, or a bundled experiment by its name."""
    for path in (Path(source).expanduser(), FOLDER / f"{source}.toml"):
        if path.is_file():
            return path.absolute()
    raise InputError(f"{source} is neither a file nor an experiment ({', '.join(bundled())}).")


def source_of(file: Path) -> str:
    """What names the file for good: a bundled experiment's path changes with each install."""
    return file.stem if file.parent == FOLDER else str(file)


def is_experiment(path: Path) -> bool:
    """Whether a TOML file is meant as an experiment, even a faulty one, and not as a recipe."""
    return path.suffix == ".toml" and path.is_file() and b"[[variant]]" in path.read_bytes()


def load_experiment(source: str | Path) -> Experiment:
    return read_file(experiment_file(source), lambda text: validated(Experiment, tables_of(text)))


def bundled() -> dict[str, Experiment]:
    found = {path.stem: load_experiment(path) for path in FOLDER.glob("*.toml")}
    return dict(sorted(found.items(), key=lambda pair: pair[1].order))
