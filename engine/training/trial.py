"""A test run: a few real steps, timed, to tell how long the whole run would take."""

import statistics
import time
from dataclasses import dataclass

from engine.device import choose_device
from engine.errors import InputError
from engine.interop.finetune import resolve
from engine.jobs import Progress, quietly
from engine.loaded import LoadedModel
from engine.model import fresh
from engine.recipe import Recipe
from engine.recipe.costs import completed
from engine.recipe.memory import memory_problem
from engine.recipe.problems import check, unresolved
from engine.training.assemble import assemble
from engine.training.capacity import machine_for, refuse_too_large
from engine.training.fast.compiler import repays
from engine.training.learner import Learner
from engine.training.legs import count_tokens
from engine.training.noise import random_batch

MOST_STEPS = 24
ENOUGH_SECONDS = 3.0


@dataclass(frozen=True)
class Trial:
    step_seconds: float
    run_seconds: float  # in steps only: validation and saving add to it
    tokens_per_second: float
    steps_timed: int
    description: str  # the device, the precision and the data


def trial(recipe: Recipe, progress: Progress = quietly) -> Trial:
    """Nothing is written. A recipe with no data is timed on random input that fills its context.

    Of a batch that is split over passes or devices, one part is timed.
    """
    if unresolved(recipe):
        recipe, _ = resolve(recipe, progress)
    check(recipe)
    refuse_too_large(recipe)
    machine, train = machine_for(recipe), recipe.train
    if problem := memory_problem(recipe, machine):
        raise InputError(str(problem))
    device = choose_device(train.device.split(",")[0].strip())
    if recipe.data.path:
        model, dataset = assemble(recipe, progress)
    else:
        progress("Building the model", None)
        recipe = recipe.replace(model=completed(recipe)[0])
        model, dataset = LoadedModel(recipe, fresh(recipe.model, train.seed), None), None
    learner = Learner(model, device, notify=lambda notice: None)
    rows = -(-train.batch_size // machine.devices)
    passes = min(train.accumulation, rows)

    def timed(step: int, count: int) -> tuple[float, float]:
        """Seconds and tokens for a step of `count` passes."""
        learner.accumulation, size = count, -(-rows * count // passes)
        start = time.perf_counter()
        batch = dataset.batch(step) if dataset else random_batch(recipe, size)
        batch = batch.map(lambda tensor: tensor[:size])
        learner.step(batch, step).tolist()  # reading the loss waits for the device
        tokens = count_tokens(batch, model.recipe.model)
        return time.perf_counter() - start, tokens / size * train.batch_size

    seconds, tokens, spent = list[float](), list[float](), 0.0
    while len(seconds) < 2 or (len(seconds) < MOST_STEPS and spent < ENOUGH_SECONDS):
        progress("Timing steps", min(1, max(len(seconds) / MOST_STEPS, spent / ENOUGH_SECONDS)))
        took, count = timed(len(seconds), 1)
        spent += took
        if passes > 1:  # a second pass shows what a pass costs apart from the update
            longer, _ = timed(len(seconds), 2)
            spent += longer
            took += (passes - 1) * max(longer - took, took / 10)
        seconds.append(took)
        tokens.append(count)
    settled = seconds[len(seconds) // 2 :]  # the first steps allocate, and record graphs
    step = statistics.median(settled)
    data = "its data" if dataset else "random input"
    description = f"{device.type.upper()}, {learner.description}, on {data}"
    if repays(model.recipe, device, len(model.network.named_layers()), int(tokens[0])):
        description += ". The run itself compiles, which makes its steps quicker"
    return Trial(
        step, step * train.steps, statistics.mean(tokens) / step, len(settled), description
    )
