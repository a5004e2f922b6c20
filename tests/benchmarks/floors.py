"""Each tiny preset's step, and DistilBERT's, beside its floor, and where the rest of its time goes.

The floor is the step's matrix products, Muon's included, at this machine's best measured rate,
plus one pass over what the optimizer reads and writes at its measured bandwidth.
"""

import sys
import time
from collections import Counter

import torch
from commands import ROOT
from tables import Table, parser_for
from torch.profiler import ProfilerActivity, profile

sys.path.insert(0, str(ROOT))
from engine.cli.memory import tune_memory
from engine.interop.finetune import finetune_recipe
from engine.recipe import load_recipe
from engine.training.assemble import assemble
from engine.training.learner import Learner

PRESETS = ("gpt-tiny", "induction", "classifier-tiny", "bert-tiny", "vit-tiny", "translator-tiny")
STEPS = range(10, 40)
PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm")


def best(action):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return min(times)


def measure(recipe, flops_rate, bandwidth):
    model, dataset = assemble(recipe)
    learner = Learner(model, torch.device("cpu"))

    def steps(numbers):
        began = time.perf_counter()
        for step in numbers:
            learner.step(dataset.batch(step), step)
        return (time.perf_counter() - began) / len(numbers)

    steps(range(STEPS.start))
    seconds = steps(STEPS)
    with profile(activities=[ProfilerActivity.CPU], with_flops=True) as profiler:
        steps(STEPS)
    shares, flops = Counter(), 0
    for event in profiler.key_averages():
        kind = "attention" if "attention" in event.key else "other"
        shares["products" if event.key in PRODUCTS else kind] += event.self_cpu_time_total
        flops += event.flops * (event.key in PRODUCTS) / len(STEPS)
    moved = 3 * sum(w.nbytes for w in learner.weights)
    moved += 2 * sum(t.nbytes for t in learner.state().values())
    floor = flops / flops_rate + moved / bandwidth
    parts = [f"{shares[kind] / shares.total():.0%}" for kind in ("products", "attention", "other")]
    return f"{1e3 * seconds:.1f}", f"{1e3 * floor:.1f}", f"{seconds / floor:.1f}x", ", ".join(parts)


if __name__ == "__main__":
    parser = parser_for(__doc__, PRESETS, seeds=None)
    parser.add_argument("--sst2", help="its train.tsv, to measure fine-tuning too")
    options = parser.parse_args()
    tune_memory()
    matrix, source, copy = torch.randn(2048, 2048), torch.ones(2**26), torch.ones(2**26)
    flops_rate = 2 * 2048**3 / best(lambda: matrix @ matrix)
    bandwidth = 2 * source.nbytes / best(lambda: copy.copy_(source))
    print(f"{flops_rate / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s")
    header = "Step of", "ms", "Floor, ms", "Above it", "Time in products, attention, the rest"
    table = Table(options.write, *header)
    for name in options.names:
        table.add(f"`{name}`", *measure(load_recipe(name), flops_rate, bandwidth))
    if options.sst2:
        tuning = finetune_recipe("distilbert/distilbert-base-uncased", options.sst2, classify=True)
        table.add("DistilBERT on SST-2", *measure(tuning, flops_rate, bandwidth))
