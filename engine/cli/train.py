"""`train` and `resume`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from engine.cli.options import (
    DataOption,
    DeviceOption,
    RecipeArgument,
    RunArgument,
    SetOption,
    chosen_recipe,
)
from engine.cli.output import Report, note, progress_bar
from engine.errors import InputError
from engine.runs import Run, new_run_folder, remember
from engine.runs.compare import command_line
from engine.runs.fork import relocated
from engine.runs.process import device_names, rank

STOPPED = 130  # the status of a command that Ctrl+C ended
ROUTINE = ("start", "finish", "stop", "fail")  # events that the result tells of anyway
OutOption = Annotated[
    Path | None,
    typer.Option(metavar="RUN", help="A new folder for the run. By default, in the runs folder."),
]


def train(
    recipe: RecipeArgument,
    out: OutOption = None,
    data: DataOption = None,
    assignments: SetOption = None,
) -> Report | None:
    """Train a model. Ctrl+C saves it, for `resume` to go on with."""
    if rank():  # under torchrun, only rank 0 has the folder
        return carry_out(Run(out or "."))
    chosen = chosen_recipe(recipe, data, assignments)
    was_there = out is not None and out.exists()
    run = Run.create(out or new_run_folder(chosen.name or Path(recipe).stem), chosen)
    try:
        remember(run)
        return carry_out(run)
    except BaseException:
        run.discard_if_unstarted(keep_folder=was_there)
        raise


def resume(
    folder: RunArgument,
    steps: Annotated[int | None, typer.Option(help="Train on to this total of steps.")] = None,
    device: DeviceOption = None,
    data: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where the run's data is, if it has moved.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", hidden=True)] = False,
) -> Report | None:
    """Continue a run to its end, exactly as if it had never stopped."""
    if rank():
        return carry_out(Run(folder))
    run = Run.open(folder)
    before, summary = run.recipe, run.summary()
    recipe = relocated(before, data) if data else before
    recipe = recipe.replace(train=recipe.train.replace(device=device or recipe.train.device))
    if recipe != before:
        with run.locked():
            run.write_recipe(recipe)
    remember(run)
    try:
        if steps not in (None, summary.steps):
            run.request("longer", steps)
        return carry_out(run, quiet)
    except InputError:
        if recipe != before and run.stored_summary().step <= summary.step:
            run.write_recipe(before)  # a mistyped option changes nothing
        if quiet:  # a rank, whose launcher tells the user
            raise typer.Exit(1) from None
        raise


def carry_out(run: Run, quiet: bool = False) -> Report | None:
    """Train in this process or, where the recipe names several devices, in one for each."""
    if rank() is None and run.is_complete():
        return _report(run)
    if rank() is None and len(devices := device_names(run.recipe.train.device)) > 1:
        from engine.training.launch import launch

        launch(run, len(devices))
        return _report(run)
    began, events = time.perf_counter(), run.events()
    events.read()

    def tell() -> None:
        for event in events.read()[0]:
            if event["kind"] not in ROUTINE:
                note(event["message"])

    with progress_bar() as bar:

        def progress(activity: str, fraction: float | None) -> None:
            bar(activity, fraction)
            tell()

        bar("Starting", None)
        from engine.training import loop

        if not loop.train(run, progress, began):
            return None
        tell()
    return None if quiet else _report(run)


def _report(run: Run) -> Report:
    summary = run.stored_summary()
    stopped = summary.state == "stopped"
    if summary.message:
        note(summary.message)
    if stopped:
        note(f"Stopped at step {summary.step:,}. To go on: {command_line('resume', run.folder)}")
    status = STOPPED if stopped and rank() is None else 0  # torchrun takes any other for a crash
    return Report(summary.result() | {"run": str(run.folder)}, status=status)
