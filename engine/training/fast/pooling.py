"""A class head that reads one token needs the last feed-forward layers' work on no other."""

from itertools import takewhile

from torch import Tensor

from engine.model import Transformer
from engine.model.heads import ClassHead


def pooled(network: Transformer, inputs: dict[str, Tensor]) -> Tensor:
    """What a class head reads, as a sequence of one token: [batch, 1, width]."""
    head = network.head
    assert isinstance(head, ClassHead)

    def pool(x: Tensor) -> Tensor:
        return head.pool(x, inputs.get("mask"))[:, None]

    backwards = reversed(network.named_layers().values())
    tail = list(takewhile(lambda layer: layer.spec.kind == "feed-forward", backwards))
    if head.spec.pooling == "mean" or not tail:
        return pool(network.hidden(**inputs))
    with tail[-1].register_forward_pre_hook(lambda _, given: (pool(given[0]), given[1])):
        return network.hidden(**inputs)
