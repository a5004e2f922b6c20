"""What the model predicts from a reading: in the end, and after each layer (the logit lens)."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.inspection.ablation import switched_off
from engine.inspection.hooks import Hook, hooked
from engine.inspection.parts import Site, capitalised, sites
from engine.inspection.reading import Reading
from engine.jobs import Progress, quietly
from engine.loaded import LoadedModel

ROWS_AT_ONCE = 64  # logits for 1,024 tokens of GPT-2 would take 200 MB
EVERY_LAYER = 12  # a deeper stack gets a row of the lens for each block


@dataclass(frozen=True)
class Lens:
    layers: list[str]
    positions: range
    labels: list[list[list[str]]]  # [layers][positions][best few]
    probabilities: np.ndarray  # [layers, positions, best few]


@dataclass(frozen=True)
class Outcome:
    """A model with parts switched off, beside the same model whole."""

    position: int
    likeliest: list[tuple[str, float, float]]
    loss: float | None
    intact_loss: float | None
    first: int  # the token from which the loss is counted


def names(model: LoadedModel, indices: list[int]) -> list[str]:
    """What the head's outputs stand for: classes, or tokens."""
    if model.recipe.objective == "classify":
        classes = model.recipe.data.classes
        return [classes[index] if classes else str(index) for index in indices]
    assert model.tokenizer is not None
    return model.tokenizer.pieces(indices)


def last_stack(model: LoadedModel) -> list[Site]:
    """The layers whose residual stream the head reads."""
    every = sites(model.recipe.model)
    return [site for site in every if site.stack == every[-1].stack]


def read_out(model: LoadedModel, stream: Tensor) -> Tensor:
    """Logits for vectors of the residual stream [rows, width], as if each had come out last."""
    network = model.network
    stack = network.encoder if network.decoder is None else network.decoder
    assert stack is not None
    return network.logits(stack.norm(stream)[:, None]).flatten(1).float()


@torch.inference_mode()
def chances(model: LoadedModel, reading: Reading, position: int) -> Tensor:
    """The probability of each token at a position, or of each class."""
    whole = model.recipe.objective == "classify"
    hidden = reading.hidden if whole else reading.hidden[:, position]
    return model.network.logits(hidden)[0].float().softmax(dim=-1)


def likeliest(
    model: LoadedModel, reading: Reading, intact: Reading, position: int, count: int = 5
) -> list[tuple[str, float, float]]:
    """What either reading finds likely, with its probability in `reading` and in `intact`."""
    now, before = (chances(model, each, position) for each in (reading, intact))
    best = torch.maximum(now, before).topk(min(count, len(now))).indices
    rows = zip(names(model, best.tolist()), now[best].tolist(), before[best].tolist(), strict=True)
    return sorted(rows, key=lambda row: -row[1])


def telling_tokens(model: LoadedModel, reading: Reading) -> dict[str, int]:
    """The token of each stack to look at first: a decoder's last, a mask, or what a head reads."""
    chosen = {stack: len(tokens) - 1 for stack, tokens in reading.tokens.items()}
    if len(chosen) == 2:  # the middle of a translation says more than its end
        return {stack: last // 2 for stack, last in chosen.items()}
    if "encoder" in chosen:
        masks = _masked(model, reading).nonzero().flatten().tolist() if model.tokenizer else []
        filling = model.recipe.objective == "masked-tokens"
        chosen["encoder"] = masks[0] if masks else chosen["encoder"] // 2 * filling
    return chosen


def answer_start(model: LoadedModel, reading: Reading) -> int:
    """The token that a task's question ends with: its `=`, or the first that repeats. Else 0."""
    source, tokens = model.recipe.data.path or "", reading.tokens.get("decoder", [])
    if not source.startswith("task:") or "encoder" in reading.tokens:
        return 0
    if source == "task:induction":
        return next((i for i, token in enumerate(tokens) if token in tokens[:i]), 0)
    return tokens.index("=") if "=" in tokens else 0


@torch.inference_mode()
def loss(
    model: LoadedModel, reading: Reading, intact: Reading, progress: Progress = quietly
) -> float | None:
    """The loss of the text or its translation, in nats. None for a single token.

    Of a generated task, only the answer counts, as in training. A classifier or a filler of masks
    is given no answer, and is held to its own in `intact`.
    """
    logits, hidden = model.network.logits, reading.hidden
    if model.recipe.objective == "classify":
        return F.cross_entropy(logits(hidden).float(), logits(intact.hidden).argmax(-1)).item()
    if reading.targets is not None:
        rows = torch.arange(len(reading.targets), device=hidden.device)
        rows = rows[answer_start(model, reading) :]
    else:
        masked = _masked(model, reading)
        rows = torch.where(masked | ~masked.any())[0]
    if not len(rows):
        return None
    total = 0.0
    for some in rows.split(ROWS_AT_ONCE):
        progress("Measuring the loss", None)
        known = reading.targets
        answers = logits(intact.hidden[0, some]).argmax(-1) if known is None else known[some]
        total += F.cross_entropy(logits(hidden[0, some]).float(), answers, reduction="sum").item()
    return total / len(rows)


@torch.inference_mode()
def logit_lens(
    model: LoadedModel,
    reading: Reading,
    positions: range,
    count: int = 5,
    progress: Progress = quietly,
) -> Lens:
    """What the head would predict at these positions if the stack ended at each layer."""
    stack, layers = last_stack(model), model.network.named_layers()
    shown = {f"{capitalised(site.noun)} {site.number}": site for site in stack}
    if len(stack) > EVERY_LAYER:
        shown = {f"Block {site.block}": site for site in stack}
    positions = range(reading.hidden.shape[1])[positions.start : positions.stop]
    # Made beforehand: small tensors kept between a pass's large ones stop their memory's reuse.
    rows = reading.hidden.new_empty(1 + len(shown), len(positions), reading.hidden.shape[2])
    ends: dict[nn.Module, Tensor] = {
        layers[site.name]: row for site, row in zip(shown.values(), rows[1:], strict=True)
    }
    window = slice(positions.start, positions.stop)

    def keep(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        progress("Reading each layer", None)
        if layer is layers[stack[0].name]:
            rows[0] = inputs[0][0, window]
        if layer in ends:
            ends[layer].copy_(output[0, window])

    watched: dict[nn.Module, Hook] = {layers[site.name]: keep for site in stack}
    with switched_off(model.network, reading.off), hooked(watched):
        model.network.hidden(**reading.arguments)
    labels, probabilities = [], []
    for index, row in enumerate(rows):
        progress("Reading each layer", index / len(rows))
        every = read_out(model, row).softmax(dim=-1)
        best = every.topk(min(count, every.shape[1]))
        labels.append([names(model, indices) for indices in best.indices.tolist()])
        probabilities.append(best.values.cpu().numpy())
    return Lens(["Embedding", *shown], positions, labels, np.stack(probabilities))


def _masked(model: LoadedModel, reading: Reading) -> Tensor:
    assert model.tokenizer is not None
    mask = model.tokenizer.mask
    return reading.arguments["inputs"][0] == (-1 if mask is None else mask)
