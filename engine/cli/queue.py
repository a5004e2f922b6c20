"""`queue` and `sweep`: runs that train one after another."""

from pathlib import Path
from typing import Annotated

import typer

from engine.cli.options import DataOption, RecipeArgument, RunArgument, SetOption, chosen_recipe
from engine.cli.output import Report, note, progress_bar
from engine.cli.runs import listed
from engine.cli.train import OutOption
from engine.errors import InputError
from engine.recipe.problems import check
from engine.runs import Run, is_run, list_runs, new_run_folder, queue
from engine.runs import sweep as sweeping

HoldOption = Annotated[
    bool, typer.Option("--hold", help="Do not start the queue; `queue run` does that.")
]


def add(
    source: Annotated[
        str, typer.Argument(metavar="RECIPE_OR_RUN", help="What to train, or a run to resume.")
    ],
    out: OutOption = None,
    data: DataOption = None,
    assignments: SetOption = None,
    hold: HoldOption = False,
) -> Report:
    """Put a run at the end of the queue, which trains in the background."""
    if is_run(source):
        if out or data or assignments:
            raise InputError("A run resumes as it is. To change it, use `fork RUN --queue`.")
        run = Run.open(source)
    else:
        recipe = chosen_recipe(source, data, assignments)
        if not recipe.model.pretrained:
            check(recipe)
        run = Run.create(out or new_run_folder(recipe.name or Path(source).stem), recipe)
    queue.enqueue([run])
    return _queued([run], hold)


def sweep(
    recipe: RecipeArgument,
    over: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,...", help="A setting, and the values to try for it."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each combination.")] = 1,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the runs' folders go.")
    ] = None,
    data: DataOption = None,
    assignments: SetOption = None,
    hold: HoldOption = False,
) -> Report:
    """Queue a run for every combination of some settings' values."""
    values = sweeping.parse_grid(over or [])
    chosen = chosen_recipe(recipe, data, assignments)
    return _queued(sweeping.sweep(chosen, values, seeds, out), hold)


def show() -> Report:
    """List the runs that are training, and those that wait."""
    waiting = queue.queued()
    if waiting and not queue.is_working():
        note("The queue is not being worked through. Start it: transformer-studio queue run")
    training = [(run, summary) for run, summary in list_runs() if summary.active]
    return listed(training + [(run, run.summary()) for run in waiting], "The queue is empty.")


def remove(folder: RunArgument) -> Report:
    """Take a run out of the queue. Its folder stays."""
    run = Run.open(folder)
    queue.dequeue(run)
    return listed([(run, run.summary())], "")


def work() -> Report:
    """Work through the queue here. After Ctrl+C, a run that has started goes on."""

    def devices() -> list[str]:
        from engine.device import available_devices

        return available_devices()

    with progress_bar() as progress:

        def watch(training: list[Run]) -> None:
            summaries = [run.summary() for run in training]
            names = ", ".join(summary.name for summary in summaries) or "A device is busy"
            fraction = summaries[0].fraction if len(summaries) == 1 else None
            progress(f"{names}; {len(queue.queued())} waiting", fraction)

        runs = queue.work(devices, watch)
    return listed([(run, run.summary()) for run in runs], "The queue is empty.")


def _queued(runs: list[Run], hold: bool) -> Report:
    if not hold:
        queue.start_queue()
    return listed([(run, run.summary()) for run in runs], "")
