"""How much memory a training step needs, and what to do when that is more than there is.

The estimate counts the tensors alive at the fullest moment of a step, for sequences that fill the
context. It follows what PyTorch keeps for the backward pass of each layer in `engine.model`.
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from functools import partial

import psutil

from engine.recipe import layers
from engine.recipe.changes import with_values
from engine.recipe.costs import completed, costs, outputs
from engine.recipe.model import ClassHead, ModelSpec, PatchStem
from engine.recipe.places import placed_layers, sides
from engine.recipe.problems import Fix, Problem
from engine.recipe.recipe import Recipe

LOGITS_AT_ONCE = {"cuda": 2**28, "cpu": 2**23, "mps": 2**23}
HEADROOM = 0.85  # a batch that is offered leaves room for the estimate's error


@dataclass(frozen=True)
class Machine:
    """Where a recipe would train."""

    kind: str  # cpu, cuda or mps
    free: int  # bytes, on the fullest device
    half: bool = False  # whether it computes in 16 bits
    devices: int = 1

    @classmethod
    def processor(cls) -> "Machine":
        return cls("cpu", psutil.virtual_memory().available)


@dataclass(frozen=True)
class Memory:
    """Bytes on each device. Not all peak at once, so `peak` is less than their sum."""

    weights: int
    gradients: int
    optimizer: int
    activations: int
    peak: int


def training_memory(recipe: Recipe, machine: Machine) -> Memory:
    model, train = completed(recipe)[0], recipe.train
    cost = costs(recipe)
    parts = {part.key: part for part in cost.parts}
    weights = 4 * cost.parameters
    rows = -(-train.batch_size // (machine.devices * train.accumulation))
    tokens, width = rows * model.length, model.width
    muon = recipe.uses_muon

    learning = not (model.stem.frozen or train.lora_rank)
    in_layers = trained = kept = busiest = 0.0
    batches = Counter[tuple[int, int]]()  # Muon updates all matrices of one shape together
    for place, layer, count in placed_layers(model):
        size, shapes = 4 * parts[place.key].parameters, _matrices(layer, model)
        in_layers += count * size
        learning |= not layer.frozen
        if train.lora_rank and not layer.frozen:
            trained += count * 4 * train.lora_rank * sum(map(sum, shapes))
        elif not layer.frozen:
            trained += count * size
            batches.update({shape: count * shapes.count(shape) for shape in shapes})
        saved, passing = (tokens * each for each in _per_token(layer, model, machine))
        saved += machine.half * size / 2  # the weights, cast
        if train.activation_checkpointing:
            saved, passing = 4 * tokens * width, saved + passing
        kept += count * saved * learning  # nothing is kept below the first layer that learns
        busiest = max(busiest, passing)
    stem = 4 * parts["model.stem"].parameters
    others = weights - in_layers - stem * model.stem.frozen
    if train.lora_rank:
        others = 4 * parts["model.head"].parameters * isinstance(model.head, ClassHead)
    gradients, optimizer = trained + others, trained * (1 if muon else 2) + 2 * others

    kept += tokens * _around_layers(model, machine)
    logits, tables = _scoring(recipe, model, tokens, machine)
    earlier = gradients * ((train.accumulation > 1) + (machine.devices > 1))
    update = max(
        (4 * n * a * b * (3 + 2 * min(a, b) / max(a, b)) for (a, b), n in batches.items()),
        default=0,
    )
    tied = 2 * stem * getattr(model.head, "tied", False) * bool(others)
    moments = (
        earlier + kept + logits + tables,  # the loss
        earlier + kept + busiest + tables / 3,  # the start of the backward pass
        gradients + busiest + tied,  # its end
        gradients + update * muon,  # the optimizer's step
    )
    peak = weights + optimizer + max(moments)
    return Memory(weights, int(gradients), int(optimizer), int(kept + logits), int(peak))


def memory_problem(recipe: Recipe, machine: Machine) -> Problem | None:
    """A step that does not fit, with the accumulation that makes the same batch fit, if any."""
    memory = training_memory(recipe, machine)
    if (needed := memory.peak) <= machine.free:
        return None
    where = "this computer" if machine.kind == "cpu" else "the GPU"
    message = (
        f"Training needs about {in_bytes(needed)}, and {where} has {in_bytes(machine.free)} free."
    )
    batch = recipe.train.batch_size
    hopeless = memory.weights + memory.gradients + memory.optimizer > machine.free
    for recompute in sorted({recipe.train.activation_checkpointing, True}):
        if not hopeless and (passes := _passes(recipe, recompute, machine)):
            values = {"train.accumulation": passes, "train.activation_checkpointing": recompute}
            label = (
                f"Split the batch of {batch:,} into {passes:,} passes of {-(-batch // passes):,}"
            )
            if recompute != recipe.train.activation_checkpointing:
                label += " and recompute activations"
            fix = Fix(label, partial(with_values, values=values))
            return Problem("train.accumulation", message, fix)
    advice = "Even one example at a time is too much: make it narrower, shallower or shorter."
    return Problem("model", f"{message} {advice}")


def in_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{count / size:,.{1 if count < 100 * size else 0}f} {unit}"
    return f"{count / 1e3:.0f} kB"


def _passes(recipe: Recipe, recompute: bool, machine: Machine) -> int | None:
    """The fewest passes, among powers of two, in which a batch fits. The most take one row each."""

    def peak(passes: int) -> int:
        train = recipe.train.replace(accumulation=passes, activation_checkpointing=recompute)
        return training_memory(recipe.replace(train=train), machine).peak

    most = max(1, recipe.train.batch_size // machine.devices)
    if peak(most) > machine.free:
        return None
    fewer = [2**power for power in range((most - 1).bit_length())]
    first = bisect_left(fewer, True, key=lambda passes: peak(passes) <= HEADROOM * machine.free)
    return [*fewer, most][first]


def _matrices(layer: layers.Layer, model: ModelSpec) -> list[tuple[int, int]]:
    """The shapes of a layer's matrices, as outputs by inputs."""
    width = model.width
    if isinstance(layer, layers.BaseAttention):
        own, shared = (n * layer.size_of_head(width) for n in (layer.heads, layer.shared_heads))
        return [(own, width), (shared, width), (shared, width), (width, own)]
    if isinstance(layer, layers.BaseFeedForward):
        one = [(layer.hidden, width)] * (1 + layer.gated) + [(width, layer.hidden)]
        return one * getattr(layer, "experts", 1)
    if isinstance(layer, layers.Recurrent):
        gates = [(4 * layer.hidden, width), (4 * layer.hidden, layer.hidden)]
        return gates * (1 if layer.causal else 2) + [(width, layer.hidden)]
    taps = layer.kernel**2 if isinstance(model.stem, PatchStem) else layer.kernel
    return [(width, width), (width, taps * (1 if layer.depthwise else width))]


def _norm(kind: layers.Norm, machine: Machine) -> int:
    """How many copies of its input a norm keeps. RMSNorm is fused on CUDA, and in a CPU's fp32."""
    fused = machine.kind == "cuda" or (machine.kind == "cpu" and not machine.half)
    return {"none": 0, "layer": 1, "rms": 1 if fused else 2}[kind]


def _dropout(share: float, machine: Machine) -> int:
    return 0 if not share else 1 if machine.kind == "cuda" else 2 if machine.half else 4


def _per_token(layer: layers.Layer, model: ModelSpec, machine: Machine) -> tuple[float, float]:
    """Bytes that a layer keeps until the backward pass, and bytes that it needs only meanwhile."""
    width, number = model.width, 2 if machine.half else 4
    readers, tables = 1, 0.0
    if isinstance(layer, layers.BaseAttention):
        own, shared = (n * layer.size_of_head(width) for n in (layer.heads, layer.shared_heads))
        window = getattr(layer, "window", None)
        readers, passing = 3, 3 * own
        kept = 2 * (own + shared) + (window is not None) * own
        kept += layer.query_key_norm * (own + shared) * _norm("rms", machine) * 4 // number
        learned_bias = model.positions.kind == "relative" and layer.kind == "attention"
        if machine.kind != "cuda" and (layer.attention_dropout or learned_bias):
            # No fused kernel takes these here, so the scores are written down, in fp32.
            keys = min(model.length, max(window, 128) + 2 * window) if window else model.length
            tables = 4 * layer.heads * keys
    elif isinstance(layer, layers.BaseFeedForward):
        readers, passing = 1 + layer.gated, (1 + layer.gated) * layer.hidden
        kept = (2 + 2 * layer.gated - (layer.activation == "relu")) * layer.hidden
        if isinstance(layer, layers.Experts):
            kept, passing = layer.top_k * (kept + 3 * width), 2 * width
    elif isinstance(layer, layers.Recurrent):
        kept = 16 * layer.hidden * (1 if layer.causal else 2)
        passing = 6 * layer.hidden
    else:
        kept, passing = 2 * width, 3 * width
    # The stream stays in fp32. In 16 bits, each projection keeps a cast copy of its input.
    stream = 4 * _norm(layer.norm, machine) + (2 * readers if machine.half else 4)
    stream += _dropout(layer.dropout, machine)
    dropped = bool(getattr(layer, "attention_dropout", 0))
    saved = stream * width + number * kept + tables * (1 + 2 * dropped)
    return saved, 8 * width + number * passing + 2 * tables


def _around_layers(model: ModelSpec, machine: Machine) -> float:
    """Bytes a token for the stem and the final norm of each stack."""
    stem = model.stem
    each = 4 * (_norm(stem.norm, machine) + _norm(model.final_norm, machine) + 1)
    pixels = 4 * stem.channels * stem.patch_size**2 if isinstance(stem, PatchStem) else 0
    return len(sides(model)) * model.width * (each + _dropout(stem.dropout, machine)) + pixels


def _scoring(
    recipe: Recipe, model: ModelSpec, tokens: int, machine: Machine
) -> tuple[float, float]:
    """Bytes of logits with their gradients, and of the gradients of the head's table."""
    scored = max(1, outputs(model))
    if isinstance(model.head, ClassHead):
        return 12 * scored * tokens / max(1, model.length), 0
    targets = tokens * (recipe.train.mask_fraction if recipe.objective == "masked-tokens" else 1)
    rows = min(targets, max(256, LOGITS_AT_ONCE[machine.kind] // scored))
    copies = 3 + bool(recipe.train.label_smoothing)
    tables = 0 if recipe.train.lora_rank else 3 if rows < targets else 1
    return 4 * copies * rows * scored, 4 * tables * scored * model.width
