"""A decoder's pass over one token, written out as a list of operations on fixed buffers.

It computes what `Transformer.decode` does. At one token, starting an operation takes longer than
its arithmetic, so every view is made beforehand and each result goes straight to its reader.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.inference.products import TILE, Product
from engine.model import Transformer
from engine.model.attention import Attention
from engine.model.feed_forward import FeedForward
from engine.model.kernel import Kernel
from engine.model.layout import Layout
from engine.model.norms import RMSNorm
from engine.model.positions import rotate, rotation
from engine.model.stack import Layer


class Program:
    """`inputs` are a token and its position, each [1, 1]. A call writes that row of `hidden`.

    `stores` has each self-attention's keys over its values [2 · shared heads, capacity, size], and
    `sources` has each cross-attention's. Only a `masked` program may read past the token's slot.
    """

    def __init__(
        self,
        network: Transformer,
        products: Mapping[nn.Module, Product],
        inputs: tuple[Tensor, ...],
        hidden: Tensor,
        stores: Mapping[nn.Module, Tensor],
        sources: Mapping[nn.Module, tuple[Tensor, ...]],
        masked: bool,
    ) -> None:
        assert network.decoder is not None
        self._spec, self._stack, self._products = network.spec, network.decoder, products
        self._hidden, self._slot, self._masked = hidden, inputs[1][0], masked
        self._positions = torch.arange(len(hidden), device=hidden.device)
        self._numpy = hidden.is_cpu and hidden.dtype == torch.float32  # it can share the buffers
        self._stores, self._offers = stores, dict(sources)  # the keys and values that a call reads
        self._wholes = {mixer: store[None].chunk(2, dim=1) for mixer, store in stores.items()}
        self._by_distance: dict[object, Tensor] = {}
        self._biases: dict[object, Tensor] = {}  # of the call's token, against each slot
        self._buffers: dict[object, Tensor] = {}
        self._operations: list[Callable[[], object]] = []
        self._add = self._operations.append
        self._x = x = self._buffer("stream", 1, network.spec.width)

        self._add(lambda: x.copy_(network.stem(*inputs)[0]))
        for layer in self._stack.modules():
            if isinstance(layer, Layer):
                self._layer(layer)
        self._normed(self._stack.norm, x)
        self._add(partial(hidden.index_copy_, 0, self._slot, x))

    @torch.inference_mode()
    @np.errstate(all="ignore")  # as PyTorch does, for a model that has diverged
    def __call__(self, slots: int) -> None:
        """Self-attention reads the first `slots` of its store."""
        for mixer, (keys, values) in self._wholes.items():
            self._offers[mixer] = keys.narrow(2, 0, slots), values.narrow(2, 0, slots)
        for name, table in self._by_distance.items():
            self._biases[name] = table[..., self._slot - self._positions[:slots]].contiguous()
        for operation in self._operations:
            operation()

    def _layer(self, layer: Layer) -> None:
        mixer, before = layer.mixer, layer.spec.placement == "before"
        assert isinstance(mixer, Attention | FeedForward)
        first = mixer.query if isinstance(mixer, Attention) else mixer.gate or mixer.up
        self._normed(layer.norm if before else nn.Identity(), self._inlet(first))
        projected = self._buffer("projected", self._products[first].outputs)
        self._multiply(first, projected)
        if isinstance(mixer, Attention):
            self._attend(mixer, projected, self._inlet(mixer.output))
        else:
            self._activate(mixer, projected, self._inlet(mixer.output))
        self._multiply(mixer.output, self._x, add=layer.spec.residual)
        if not before:
            self._normed(layer.norm, self._x)

    def _activate(self, mixer: FeedForward, projected: Tensor, out: Tensor) -> None:
        activation = mixer.activation
        if mixer.gate is None:
            self._add(lambda: out.copy_(activation(projected)))
        else:
            gate, value = projected.chunk(2)
            value = value.expand_as(out)
            self._add(lambda: torch.mul(activation(gate), value, out=out))

    def _attend(self, mixer: Attention, projected: Tensor, out: Tensor) -> None:
        """The heads that share a key stand as that key's queries, so that it is read only once."""
        kernel, size = mixer.kernel, mixer.size
        heads, shared = kernel.heads, mixer.key.out_features // size
        rows = projected.view(-1, 1, size)  # the queries, then any keys and values
        self._normed_heads(mixer.query_norm, rows[:heads])
        if not kernel.cross:
            self._normed_heads(mixer.key_norm, rows[heads : heads + shared])
            if kernel.positions == "rotary":
                rows = self._rotated(rows, heads + shared)
            self._add(partial(self._stores[mixer].index_copy_, 1, self._slot, rows[heads:]))
        queries, out = rows[:heads].view(1, shared, -1, size), out.view(len(out), shared, -1, size)
        offers, biases, bias = self._offers, self._biases, self._bias(kernel, shared)
        fused, scale = F.scaled_dot_product_attention, kernel.scale

        def attend() -> None:
            keys, values = offers[mixer]
            out.copy_(fused(queries, keys, values, biases.get(bias), scale=scale))

        self._add(attend)

    def _bias(self, kernel: Kernel, shared: int) -> object:
        """The name of the layer's bias, if it needs one. That depends only on a key's distance.

        Negative distances index the table's second half, whose keys are later, and so masked.
        """
        by_head = kernel.positions in ("relative", "alibi")
        if kernel.cross or not (by_head or kernel.window or self._masked):
            return None
        name, count = (kernel.heads, shared, kernel.window), len(self._positions)
        if name not in self._by_distance:
            keys = torch.cat([-self._positions, self._positions + 1])
            layout = Layout(keys[None], relative=self._stack.relative)
            table = kernel.bias(layout, slice(1), slice(None), self._hidden.dtype)
            assert table is not None
            self._by_distance[name] = table.view(1, shared if by_head else 1, -1, 2 * count)
        return name

    def _rotated(self, rows: Tensor, turned: int) -> Tensor:
        """Each half of a row times what rotation makes of it. Rows after `turned` are kept."""
        count, _, size = rows.shape
        name, spec, slot = ("turns", count, turned, size), self._spec.positions, self._slot
        if name not in self._buffers:
            halves = torch.eye(2, device=rows.device).repeat_interleave(size // 2, dim=1)[:, None]
            self._buffers[name] = halves.repeat(1, count, 1).to(rows.dtype)
            moving = self._buffers[name][:, :turned]
            cos, sin = (table[:, 0] for table in rotation(spec, self._positions, size))
            turns = rotate(halves, cos, sin)  # [2, capacity, size]
            self._add(lambda: moving.copy_(turns.index_select(1, slot)))
        of_first, of_second = self._buffers[name].view(2, count, 2, -1)
        (first, second), out = rows.chunk(2, dim=2), self._buffer("rotated", count, 2, size // 2)
        self._add(partial(torch.mul, first, of_first, out=out))
        self._add(partial(out.addcmul_, second, of_second))
        return out.view_as(rows)

    def _normed_heads(self, norm: nn.Module, rows: Tensor) -> None:
        if not isinstance(norm, RMSNorm):
            return
        if not self._numpy:
            self._add(lambda: rows.copy_(norm.forward(rows)))
            return
        numbers, size = rows[:, 0].numpy(), rows.shape[2]
        gain, epsilon = norm.weight.detach().numpy(), norm.eps or 0.0

        def scale() -> None:
            lengths = np.sqrt(np.vecdot(numbers, numbers) / size + epsilon)
            np.multiply(numbers, gain / lengths[:, None], out=numbers)

        self._add(scale)

    def _normed(self, norm: nn.Module, out: Tensor) -> None:
        """On a CPU, PyTorch's RMSNorm is six operations, where NumPy's sum of squares is one."""
        x, forward = self._x, norm.forward
        if not (isinstance(norm, RMSNorm) and self._numpy):
            self._add(lambda: out.copy_(forward(x)))
            return
        numbers, gain, zero = x[0].numpy(), norm.weight, x.new_zeros(())
        width, epsilon, copies = len(gain), norm.eps or 0.0, x.expand_as(out)

        def scale() -> None:
            inverse = (float(numbers.dot(numbers)) / width + epsilon) ** -0.5
            torch.addcmul(zero, copies, gain, value=inverse, out=out)

        self._add(scale)

    def _multiply(self, linear: nn.Module, out: Tensor, add: bool = False) -> None:
        product = self._products[linear]
        multiply = product.bound(self._inlet(linear))
        whole = out.as_strided(product.outlet, (product.outlet[1], 1))
        store = whole.add_ if add else whole.copy_
        self._add(lambda: store(multiply()))

    def _inlet(self, linear: nn.Module) -> Tensor:
        return self._buffer("inlet", *self._products[linear].inlet)

    def _buffer(self, name: str, *shape: int) -> Tensor:
        """All layers share it. There is room after it for the rest of a product's last tile."""
        if (name, shape) not in self._buffers:
            size = math.prod(shape)
            self._buffers[name, shape] = self._hidden.new_zeros(size + TILE)[:size].view(shape)
        return self._buffers[name, shape]
