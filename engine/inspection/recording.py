"""What each attention layer was given in one pass, from which its tables can be had again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from engine.inspection.hooks import hooked
from engine.model import Transformer
from engine.model.attention import Attention
from engine.model.kernel import Kernel
from engine.model.layout import Layout


@dataclass(frozen=True, eq=False)
class Recording:
    """The inputs of one layer's kernel. They grow with the length; tables, with its square."""

    kernel: Kernel
    query: Tensor  # [batch, heads, queries, size]
    key: Tensor  # [batch, shared heads, keys, size]
    value: Tensor
    layout: Layout

    @torch.inference_mode()
    def probabilities(self) -> Tensor:
        """[batch, heads, queries, keys]"""
        return self.kernel.probabilities(self.query.float(), self.key.float(), self.layout)

    @torch.inference_mode()
    def bias(self, rows: slice = slice(None)) -> Tensor:
        """What positions and the mask add to the first example's scores: [heads, rows, keys]."""
        bias = self.kernel.bias(self.layout, rows, slice(None), torch.float32)
        if bias is None:
            bias = torch.zeros(1, 1, 1, self.key.shape[2], device=self.key.device)
        return bias[0].expand(self.kernel.heads, -1, -1)

    def vectors(self, head: int) -> tuple[Tensor, Tensor, Tensor]:
        """The first example's queries, keys and values for one head, each [tokens, size]."""
        shared = head * self.key.shape[1] // self.kernel.heads
        return (
            self.query[0, head].float(),
            self.key[0, shared].float(),
            self.value[0, shared].float(),
        )

    def table(self, head: int) -> Tensor:
        """One head of the first example's `probabilities`, without the cost of the others."""
        return self._scores(head, self.bias()).softmax(dim=-1)

    @torch.inference_mode()
    def tables(self) -> Iterator[Tensor]:
        """Each head's table in turn, written over the one before.

        New ones would leave holes between the small results that are kept: 200 MB for GPT-2.
        """
        bias = self.bias()
        scores, table = bias.new_empty(2, self.query.shape[2], self.key.shape[2])
        for head in range(self.kernel.heads):
            yield torch.softmax(self._scores(head, bias, scores), dim=-1, out=table)

    def _scores(self, head: int, bias: Tensor, out: Tensor | None = None) -> Tensor:
        query, key, _ = self.vectors(head)
        return torch.addmm(bias[head], query, key.T, alpha=self.kernel.scale, out=out)


@torch.inference_mode()
def record(
    network: Transformer, arguments: Mapping[str, Any]
) -> tuple[dict[str, Recording], Tensor]:
    """Run `network.hidden`. Gives each attention layer's recording, by name, and the result."""
    names: dict[nn.Module, str] = {
        layer.mixer.kernel: name
        for name, layer in network.named_layers().items()
        if isinstance(layer.mixer, Attention)
    }
    recordings = {}

    def keep(kernel: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        query, key, value, layout = inputs
        recordings[names[kernel]] = Recording(kernel, query, key, value, replace(layout, shared={}))

    with hooked(dict.fromkeys(names, keep)):
        return recordings, network.hidden(**arguments)
