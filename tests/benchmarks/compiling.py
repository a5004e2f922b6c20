"""What `torch.compile` costs and gains, and so the length of run that repays it.

One model takes the same batches plain and compiled by turns, so that a machine whose speed drifts
treats both alike. The wait is that of the first compiled steps, with an empty cache.
"""

import os
import statistics
import sys
import tempfile
import time

import torch
from commands import ROOT
from tables import Table, parser_for

sys.path.insert(0, str(ROOT))
from engine.cli.memory import tune_memory
from engine.recipe import load_recipe
from engine.training.assemble import assemble
from engine.training.fast.compiler import FIRST_STEP
from engine.training.learner import Learner

PRESETS = ("gpt-tiny", "vit-tiny", "translator-tiny")
STEPS, ROUNDS = range(FIRST_STEP, FIRST_STEP + 10), 7


def measure(name):
    model, dataset = assemble(load_recipe(name))
    learner = Learner(model, torch.device("cpu"), lambda notice: print(notice, file=sys.stderr))

    def seconds(compiled, first=False):
        learner.compiler.wanted, learner.compiler.on = compiled, compiled and not first
        began = time.perf_counter()
        for step in STEPS:
            learner.step(dataset.batch(step), step)
        return time.perf_counter() - began

    seconds(False)
    wait = seconds(True, first=True)
    assert learner.compiler.on
    rounds = [(seconds(False), seconds(True)) for _ in range(ROUNDS)]
    plain, quick = (statistics.median(times) / len(STEPS) for times in zip(*rounds, strict=True))
    repaid = f"{round(wait / (plain - quick), -2):,.0f}" if quick < plain else "never"
    return f"{1e3 * plain:.1f}", f"{1e3 * quick:.1f}", f"{wait:.0f}", repaid


if __name__ == "__main__":
    options = parser_for(__doc__, PRESETS, seeds=None).parse_args()
    tune_memory()
    header = "Compiling", "Plain step, ms", "Compiled, ms", "Wait, s", "Repaid after, steps"
    table = Table(options.write, *header)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        for name in options.names:
            table.add(f"`{name}`", *measure(name))
