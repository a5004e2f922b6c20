"""`describe`: a model's layers, and what they cost."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group

from engine.cli.options import DataOption, SetOption, changed
from engine.cli.output import Report, figures_table, progress_bar, table
from engine.errors import InputError
from engine.jobs import Progress
from engine.recipe import Recipe, load_recipe, preset_names
from engine.recipe.costs import costs
from engine.recipe.files import template_names
from engine.recipe.problems import check, unresolved
from engine.runs import Run, is_run


def describe(
    source: Annotated[
        str,
        typer.Argument(metavar="RECIPE_OR_MODEL", help="A recipe, preset, template or MODEL."),
    ],
    data: DataOption = None,
    assignments: SetOption = None,
) -> Report:
    """Show a model's layers, parameters and arithmetic."""
    with progress_bar() as progress:
        recipe = _completed(changed(_read(source, progress), data, assignments), progress)
    cost, model = costs(recipe), recipe.model
    figures = {
        "name": recipe.name or None,
        "family": model.family,
        "width": model.width,
        "context": model.length,
        "parameters": cost.parameters,
        "active_parameters": cost.active_parameters,
        "flops_per_token": round(cost.flops_per_token),
        "cache_bytes": cost.cache_bytes,
    }
    layers = table(
        ("Part", "Count", "Parameters each", "FLOPs a token each", "Key"),
        [(p.name, p.count, p.parameters, round(p.flops), p.key) for p in cost.parts],
    )
    more = {"parts": [asdict(part) for part in cost.parts], "assumptions": cost.assumptions}
    return Report(figures | more, Group(figures_table(figures), "", layers, *cost.assumptions))


def _read(source: str, progress: Progress) -> Recipe:
    if is_run(source):
        return Run(source).recipe
    bundled = source in (*preset_names(), *template_names())
    if source.endswith(".toml") or (bundled and not Path(source).is_dir()):
        return load_recipe(source)
    from engine.interop.opening import read_recipe

    return read_recipe(source, progress)


def _completed(recipe: Recipe, progress: Progress) -> Recipe:
    """With the sizes that a pretrained model and the data decide, if the data is at hand."""
    tokenizer = None
    if recipe.model.pretrained and (unresolved(recipe) or costs(recipe).assumptions):
        from engine.interop.finetune import resolve

        recipe, tokenizer = resolve(recipe, progress)
    check(recipe)
    if costs(recipe).assumptions and recipe.data.path:
        from engine.data.dataset import prepare

        with suppress(InputError):
            return prepare(recipe, tokenizer, progress).recipe
    return recipe
