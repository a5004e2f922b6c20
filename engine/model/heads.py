"""Heads turn the last vectors of the residual stream into scores (logits)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.model.feed_forward import ACTIVATIONS
from engine.recipe import ModelSpec
from engine.recipe import model as specs


class TokenHead(nn.Module):
    """A token's score is the dot product of the vector with that token's row of a table."""

    def __init__(self, spec: specs.TokenHead, model: ModelSpec, vocabulary: int) -> None:
        super().__init__()
        self.spec = spec
        self.transform = nn.Linear(model.width, model.width) if spec.transform else None
        self.norm = (
            nn.LayerNorm(model.width, model.norm_epsilon) if spec.transform else nn.Identity()
        )
        self.output = None if spec.tied else nn.Linear(model.width, vocabulary, bias=False)
        self.bias = nn.Parameter(torch.zeros(vocabulary)) if spec.bias else None

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        """[..., width] -> [..., vocabulary]. A tied head's table is the stem's `embeddings`."""
        if self.transform is not None and self.spec.transform:
            x = self.norm(ACTIVATIONS[self.spec.transform](self.transform(x)))
        if self.spec.scaled:
            x = x * x.shape[-1] ** -0.5
        return self.scores(x, self.table(embeddings))

    def table(self, embeddings: Tensor) -> Tensor:
        return embeddings if self.output is None else self.output.weight

    def scores(self, x: Tensor, table: Tensor) -> Tensor:
        return F.linear(x, table, self.bias)


class ClassHead(nn.Module):
    def __init__(self, spec: specs.ClassHead, model: ModelSpec) -> None:
        super().__init__()
        assert spec.classes is not None, "the data fills in the classes"
        self.spec = spec
        self.pooler = None if spec.pooler == "none" else nn.Linear(model.width, model.width)
        self.dropout = nn.Dropout(spec.dropout)
        self.output = nn.Linear(model.width, spec.classes)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """[batch, tokens, width] -> [batch, classes]"""
        summary = self.pool(x, mask)
        if self.pooler is not None:
            summary = self.pooler(summary)
            summary = summary.tanh() if self.spec.pooler == "tanh" else summary.relu()
        return self.output(self.dropout(summary))

    def pool(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """[batch, tokens, width] -> [batch, width]: the mean, or one real token's vector."""
        real = torch.ones_like(x[..., 0], dtype=torch.bool) if mask is None else mask
        count = real.sum(dim=1, keepdim=True)
        if self.spec.pooling == "mean":
            weights = real / count.clamp(min=1)
        else:
            weights = real & (real.cumsum(dim=1) == (1 if self.spec.pooling == "first" else count))
        return (x * weights[..., None].to(x.dtype)).sum(dim=1)
