"""What a study has measured so far: a table, the lines of its charts, and its verdicts."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from engine.experiments.format import Chart
from engine.experiments.study import Study, Trial
from engine.experiments.verdicts import PowerLaw, Values, Verdict, judge
from engine.recipe.costs import costs
from engine.runs import Run, Summary
from engine.runs.curves import Array, smoothed, spread
from engine.runs.history import Metrics, read_metrics


@dataclass(frozen=True)
class Result:
    """A variant at one place. Figures are means over the seeds that have them."""

    name: str
    state: str  # a run's state, or waiting
    message: str
    step: int  # of its first seed
    figures: dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    x: Array
    y: Array
    band: tuple[Array, Array] | None  # the least and the greatest of several seeds
    law: PowerLaw | None = None


@dataclass(frozen=True, eq=False)
class Findings:
    active: bool
    done: float  # the share of the work
    results: list[Result]
    verdicts: list[Verdict]
    charts: list[list[Series]]  # the lines of each of the experiment's charts
    problems: list[str]

    @property
    def complete(self) -> bool:
        return all(result.state == "finished" for result in self.results)


def findings(study: Study) -> Findings:
    experiment, active, probed = study.experiment, study.active, study.probed()
    places = experiment.over.values if experiment.over else [0]
    values: Values = {
        (variant.name, name): np.full((len(places), experiment.seeds), np.nan)
        for variant in experiment.variant
        for name in (*experiment.figures, "over")
    }
    states, steps, shares = {}, dict[str, int](), []
    for trial in study.trials:
        summary, found = trial.run.summary(), probed.get(trial.run.folder.name, {})
        if summary.state == "finished":
            found = found | _run_figures(trial.run)
        found = found | {"over": places[trial.place]}
        for name in (*experiment.figures, "over"):
            values[trial.variant.name, name][trial.place, trial.seed] = found.get(name)
        states[trial] = _state(study, summary, found, active)
        steps.setdefault(trial.name, summary.step)
        finished = states[trial][0] in ("finished", "failed")
        shares.append(1 if finished else 0.98 * summary.step / max(1, summary.steps))

    results = []
    for name in dict.fromkeys(trial.name for trial in study.trials):
        trials = [trial for trial in study.trials if trial.name == name]
        unfinished = (states[trial] for trial in trials if states[trial][0] != "finished")
        variant, place = trials[0].variant.name, trials[0].place
        means = {figure: _mean(values[variant, figure][place]) for figure in experiment.figures}
        results.append(Result(name, *next(unfinished, ("finished", "")), steps[name], means))
    messages = [f"{result.name}: {result.message}" for result in results if result.message]
    return Findings(
        active,
        float(np.mean(shares)),
        results,
        [judge(claim, experiment, values) for claim in experiment.claim],
        [_lines(study, chart, values) for chart in experiment.chart],
        [*filter(None, [study.fault]), *messages],
    )


def as_json(study: Study, found: Findings) -> dict[str, Any]:
    laws = [
        {"of": series.name, "y": chart.y, "x": chart.x, **asdict(series.law)}
        for chart, lines in zip(study.experiment.chart, found.charts, strict=True)
        for series in lines
        if series.law
    ]
    return {
        "title": study.experiment.title,
        "folder": str(study.folder),
        "complete": found.complete,
        "results": [asdict(result) for result in found.results],
        "verdicts": [asdict(verdict) for verdict in found.verdicts],
        "power_laws": laws,
    }


def _run_figures(run: Run) -> dict[str, float]:
    """Of a finished run, at its last step."""
    summary, cost = run.stored_summary(), costs(run.recipe)
    figures = summary.validation | {
        "parameters": summary.parameters,
        "layer_parameters": cost.parameters - cost.split["embeddings"],
    }
    if tokens := _metrics(run).curve("loss", "tokens")[0].max(initial=0):
        figures["compute"] = 3 * cost.flops_per_token * tokens / 1e9
        figures["tokens_per_second"] = tokens / summary.train_seconds
    return figures


def _metrics(run: Run) -> Metrics:
    """The window asks every second, so a log is read again only when it has changed."""
    log = run.metrics().path
    return _read(run, log.stat().st_mtime_ns, log.stat().st_size) if log.exists() else Metrics()


@lru_cache(maxsize=64)
def _read(run: Run, *stamp: int) -> Metrics:
    return read_metrics(run.metrics())


def _state(study: Study, summary: Summary, found: dict[str, Any], active: bool) -> tuple[str, str]:
    if "error" in found:
        return "failed", found["error"]
    if study.experiment.train and summary.state != "finished":
        waits = active and summary.state in ("stopped", "queued")
        return "waiting" if waits else summary.state, summary.message
    if all(name in found for name in study.experiment.probes):
        return "finished", ""
    return "waiting" if active else "stopped", ""


def _mean(numbers: Array) -> float | None:
    return float(np.nanmean(numbers)) if np.isfinite(numbers).any() else None


def _lines(study: Study, chart: Chart, values: Values) -> list[Series]:
    names = chart.of or [variant.name for variant in study.experiment.variant]
    if chart.x != "step":
        return [_along(name, values[name, chart.x], values[name, chart.y], chart) for name in names]
    last = study.trials[-1].place
    chosen = [trial for trial in study.trials if trial.place == last]
    return [_curve(name, [t for t in chosen if t.variant.name == name], chart.y) for name in names]


def _along(name: str, xs: Array, ys: Array, chart: Chart) -> Series:
    known = np.isfinite(xs + ys).any(axis=1)
    x, ys = np.nanmean(xs[known], axis=1), ys[known]
    x, ys = np.sort(x), ys[x.argsort()]
    y = np.nanmean(ys, axis=1)
    band = (np.nanmin(ys, axis=1), np.nanmax(ys, axis=1)) if ys.shape[1] > 1 else None
    return Series(name, x, y, band, PowerLaw.through(x, y) if chart.fit else None)


def _curve(name: str, trials: list[Trial], figure: str) -> Series:
    curves = [_metrics(trial.run).curve(figure) for trial in trials]
    x, y, low, high = spread([(x, smoothed(y, len(y) // 100)) for x, y in curves])
    return Series(name, x, y, (low, high) if len(trials) > 1 else None)
