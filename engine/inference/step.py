"""The fast way to read one more token: a `Program`, which a CUDA card records and replays."""

from collections.abc import Mapping
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from engine.device import Action, Recorder
from engine.inference.products import Product
from engine.inference.program import Program
from engine.interop.lora import Adapted
from engine.model import Cache, Transformer
from engine.model.attention import Attention
from engine.model.feed_forward import FeedForward

RECORDED_SLOTS = 256  # the fewest that a graph reads; each further graph reads twice as many
TOLERANCE = {torch.float32: 0.01, torch.float16: 0.05, torch.bfloat16: 0.2}  # of a vector's length


class Step:
    """Writes a token's keys and values into `cache`, and its last vector into a row of `hidden`.

    The cache must be new. Taking a step twice changes nothing, which is how it is checked.
    """

    def __init__(
        self,
        network: Transformer,
        products: Mapping[nn.Module, Product],
        cache: Cache,
        hidden: Tensor,
        record: Recorder | None = None,
    ) -> None:
        assert network.decoder is not None
        self._network, self._products = network, products
        self._cache, self._hidden, self._record = cache, hidden, record
        self._inputs = torch.zeros(2, 1, 1, dtype=torch.long, device=hidden.device)
        self._graphs: dict[int, Action] = {}  # by the slots that each reads
        self._stores: dict[nn.Module, Tensor] = {}  # keys over values, so that one write does both
        for mixer in network.decoder.modules():
            if isinstance(mixer, Attention) and not mixer.kernel.cross:
                pairs = mixer.key.out_features // mixer.size
                self._stores[mixer] = hidden.new_empty(2 * pairs, cache.capacity, mixer.size)
                cache.history[mixer] = self._stores[mixer][None].chunk(2, dim=1)

    @staticmethod
    def suits(network: Transformer) -> bool:
        """Experts choose their path by the data, and a carried state cannot repeat a step.

        Hooks and LoRA's adapters are on the modules that a step goes round.
        """
        assert network.decoder is not None
        layers, parts = network.decoder.layers, list(network.modules())
        return (
            all(isinstance(layer.mixer, Attention | FeedForward) for layer in layers)
            and not any(part._forward_hooks or part._forward_pre_hooks for part in parts)
            and not any(isinstance(part, Adapted) for part in parts)
        )

    def __call__(self, token: int, position: int) -> None:
        self._inputs.copy_(torch.tensor([[[token]], [[position]]]))
        if self._record is None:
            self._program(position + 1)
            return
        slots = min(max(RECORDED_SLOTS, 1 << position.bit_length()), self._cache.capacity)
        if slots not in self._graphs:
            self._graphs[slots] = self._recorded(self._record, slots, position)
        self._graphs[slots]()

    def check(self, token: int, position: int) -> None:
        """Repeat a step that the plain model took. Raises RuntimeError if the result differs."""
        self._compare(partial(self, token, position), position)

    def _compare(self, action: Action, position: int) -> None:
        row = self._hidden[position]
        expected = row.float().clone()
        row.zero_()
        action()
        close = (row - expected).norm() <= TOLERANCE[row.dtype] * expected.norm()
        if expected.isfinite().all() and not close:
            raise RuntimeError("its result differed from the plain model's.")

    def _recorded(self, record: Recorder, slots: int, position: int) -> Action:
        for store in self._stores.values():
            store[:, self._cache.length : slots] = 0  # a mask would not hide a NaN left there
        eager = partial(self._program, slots)
        eager()  # libraries set up on their first call, which cannot be recorded
        with torch.inference_mode(False):  # a graph's generator state outlives it
            replay = record(eager)
        self._compare(replay, position)
        return replay

    @cached_property
    def _program(self) -> Program:
        """Made at the first step, when the plain model has put the source's keys in the cache."""
        buffers = self._inputs.unbind(), self._hidden, self._stores, self._cache.source
        return Program(self._network, self._products, *buffers, masked=self._record is not None)
