"""The loss. Every objective is cross-entropy; they differ only in the targets the data gives."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.data.batch import IGNORED, Batch
from engine.model import Transformer
from engine.model.experts import Experts
from engine.model.stems import TokenStem
from engine.recipe import TrainSpec
from engine.training.augment import augment
from engine.training.fast.pooling import pooled

MOST_LOGITS = {"cuda": 2**28}  # held at once; on other devices, what stays near the cache
FEW_LOGITS = 2**23


def scored_only(batch: Batch, granule: int = 1) -> dict[str, Tensor]:
    """A batch's tensors, with its targets flat. Where many are ignored, `scored` lists the rest.

    The list is padded to a multiple of `granule`, so that few different shapes occur.
    """
    tensors = batch.tensors()
    tensors.pop("records", None)
    tensors["targets"] = targets = batch.targets.flatten()
    scored = (targets != IGNORED).nonzero()[:, 0]
    padding = (0, -len(scored) % granule)
    if batch.targets.ndim == 2 and len(scored) + padding[1] < 0.95 * len(targets):
        tensors["scored"] = F.pad(scored, padding)
        tensors["targets"] = F.pad(targets[scored], padding, value=IGNORED)
    return tensors


def head_inputs(network: Transformer, tensors: dict[str, Tensor]) -> Tensor:
    """One row for each target: [targets, width], or [batch, 1, width] for a class head."""
    names = ("inputs", "mask", "segments", "decoder_inputs")
    inputs = {name: tensors[name] for name in names if name in tensors}
    if network.spec.head.kind == "classes":
        return pooled(network, inputs)
    hidden = network.hidden(**inputs).flatten(0, 1)
    return hidden.index_select(0, tensors["scored"]) if "scored" in tensors else hidden


def rows_at_once(network: Transformer, device: torch.device) -> int:
    """How many targets' logits to hold at a time."""
    if network.spec.head.kind == "classes":
        return 2**31
    assert isinstance(network.stem, TokenStem)
    most = MOST_LOGITS.get(device.type, FEW_LOGITS)
    return max(256, most // network.stem.tokens.num_embeddings)


class Entropy(nn.Module):
    """Summed over targets. It is a module so that it can be compiled as the layers are."""

    def forward(self, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return F.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing)


class Loss(nn.Module):
    """One micro-batch's part of a step's loss. It is a module so that DDP can wrap it."""

    def __init__(self, network: Transformer, train: TrainSpec) -> None:
        super().__init__()
        self.network, self.settings, self.entropy = network, train, Entropy()
        self.experts = [module for module in network.modules() if isinstance(module, Experts)]

    def forward(self, tensors: dict[str, Tensor], weight: Tensor) -> tuple[Tensor, Tensor]:
        """What to minimise, and its cross-entropy alone: each summed over targets, by `weight`."""
        network, targets = self.network, tensors["targets"]
        if network.spec.family == "vit":
            tensors = tensors | {"inputs": augment(tensors["inputs"], self.settings)}
        hidden = head_inputs(network, tensors)

        def entropy(rows: Tensor, answers: Tensor) -> Tensor:
            logits = network.logits(rows)
            return self.entropy(logits, answers, self.settings.label_smoothing) * weight

        size = rows_at_once(network, hidden.device)
        if len(hidden) <= size:
            loss = entropy(hidden, targets)
        else:
            assert isinstance(network.stem, TokenStem)
            table = [network.stem.tokens.weight] if network.head.output is None else []
            weights = [w for w in (*network.head.parameters(), *table) if w.requires_grad]
            loss = InChunks.apply(entropy, size, targets, hidden, *weights)
        if not self.experts:
            return loss, loss.detach()
        share = weight * (targets != IGNORED).sum()
        return loss + share * sum(layer.balance_loss for layer in self.experts), loss.detach()


class InChunks(torch.autograd.Function):
    """Takes each chunk's gradients straight away, so that its logits can be dropped."""

    @staticmethod
    def forward(
        ctx: Any,
        entropy: Callable[[Tensor, Tensor], Tensor],
        size: int,
        targets: Tensor,
        hidden: Tensor,
        *weights: Tensor,
    ) -> Tensor:
        losses, of_hidden = [], []
        of_weights = [torch.zeros_like(weight) for weight in weights]
        for rows, answers in zip(hidden.detach().split(size), targets.split(size), strict=True):
            with torch.enable_grad():
                loss = entropy(rows.requires_grad_(), answers)
            of_rows, *parts = torch.autograd.grad(loss, [rows, *weights])
            losses.append(loss.detach())
            of_hidden.append(of_rows)
            for total, part in zip(of_weights, parts, strict=True):
                total += part
        ctx.save_for_backward(torch.cat(of_hidden), *of_weights)
        return torch.stack(losses).sum()

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, *(gradient * upstream[0] for gradient in ctx.saved_tensors)
