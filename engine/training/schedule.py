"""How fast to learn: the peak rates that suit a recipe, and their course over a run."""

import math
from dataclasses import dataclass

from engine.recipe import Recipe, TrainSpec
from engine.recipe.layers import unrolled

DECLINE = 0.7  # the share of a run over which the plateau schedule falls
HEAD_RATE = 2e-3


@dataclass(frozen=True)
class Rates:
    adamw: float
    muon: float | None  # None where AdamW trains everything
    momentum: float  # Muon's
    head: float  # how many times faster than the rest a class head learns


def peak_rates(recipe: Recipe) -> Rates:
    """The recipe's rates, with those it leaves unset chosen for its size and its kind of run."""
    model, train = recipe.model, recipe.train
    narrowness = 128 / model.width
    muon = recipe.uses_muon
    if train.lora_rank:
        adamw, muon_rate = 1e-3, 2e-3
    elif muon:  # a table of tokens is updated a few rows at a time, and bears more than patches do
        pace = _pace(recipe) * (min(1, narrowness**2) if model.pretrained else 1)
        adamw = (1.5e-3 if model.family == "vit" else 1e-2) * narrowness * pace
        muon_rate = 0.02 * pace
    elif model.pretrained:  # 5e-5 at BERT's width
        adamw, muon_rate = min(2e-3, 1.8e-3 * narrowness**2), 0.0
    else:
        adamw, muon_rate = min(6e-3, 3e-3 * narrowness) * _pace(recipe), 0.0
    # A short run changes too quickly to remember its gradients for long.
    momentum = min(0.95, max(0.75, 1 - 0.12 * (1000 / train.steps) ** 0.35))
    # A class head on a pretrained model starts from nothing, and needs a rate for that.
    head = max(1, HEAD_RATE / adamw) if model.pretrained and model.head.kind == "classes" else 1
    muon_rate = train.muon_rate or muon_rate
    return Rates(train.learning_rate or adamw, muon_rate if muon else None, momentum, head)


def _pace(recipe: Recipe) -> float:
    """Long runs, deep stacks and small batches take smaller steps, and large batches larger."""
    model, train = recipe.model, recipe.train
    layers = max(len(unrolled(model.encoder)), len(unrolled(model.decoder)), 1)
    batch = train.batch_size / min(64, max(16, train.batch_size))
    return min(1.5, (min(1, 2000 / train.steps) * min(1, 12 / layers) * batch) ** 0.25)


def course(train: TrainSpec, step: int) -> float:
    """The share of the peak rate at a step, counted from 0."""
    warmup = train.warmup
    if step < warmup:
        return (step + 1) / warmup
    done = (step - warmup) / max(1, train.steps - warmup)
    return {
        "plateau": min(1.0, (1 - done) / DECLINE),
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "inverse-sqrt": math.sqrt(max(1, warmup) / (step + 1)),
        "constant": 1.0,
    }[train.schedule]
