"""Choosing the next token from a model's scores."""

import torch
from torch import Tensor

from engine.inference.settings import Sampling

NOT_FINITE = "The model's scores are not numbers: its training diverged. Use an earlier checkpoint."


def penalised(logits: Tensor, seen: Tensor, penalty: float) -> Tensor:
    """Lower the scores of the tokens that are True in `seen`, whichever their sign."""
    return torch.where(seen, torch.where(logits < 0, logits * penalty, logits / penalty), logits)


def distribution(logits: Tensor, sampling: Sampling) -> Tensor:
    """Weights to draw by [vocabulary], after temperature, top-k, top-p and min-p in that order."""
    weights = ((logits - logits.max()) / max(sampling.temperature, 1e-30)).exp()
    if 0 < sampling.top_k < len(weights):
        weights = weights * (logits >= logits.topk(sampling.top_k).values[-1])
    if sampling.top_p < 1:
        total = weights.sum()
        # Lighter tokens cannot add up to what is left out, so they need not be sorted.
        heavy = weights[weights >= total * (1 - sampling.top_p) / len(weights)]
        heavy = heavy.sort(descending=True).values
        inside = heavy.cumsum(dim=0) - heavy < total * sampling.top_p
        weights = weights * (weights >= heavy[inside.sum() - 1])
    return weights * (weights >= sampling.min_p) if sampling.min_p else weights


def choose(logits: Tensor, sampling: Sampling, generator: torch.Generator) -> int:
    """One number is drawn for each token, on the CPU, so a seed means the same on any device."""
    if sampling.temperature == 0:
        return int(logits.numpy(force=True).argmax())  # several times quicker than PyTorch's
    weights = distribution(logits, sampling)
    edges = weights.cumsum(dim=0)
    point = edges[-1] * (1 - torch.rand((), generator=generator).item())
    return int(((edges >= point) & (weights > 0)).byte().argmax())
