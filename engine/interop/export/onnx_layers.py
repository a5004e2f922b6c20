"""Stand-ins for the modules whose fast paths depend on the data, which a fixed graph cannot."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.model import Transformer, restored
from engine.model.convolution import Convolution
from engine.model.experts import Experts
from engine.model.kernel import Kernel
from engine.model.layout import Layout
from engine.model.recurrent import Recurrent


class StandIn(nn.Module):
    def __init__(self, original: nn.Module) -> None:
        super().__init__()
        self.original = original


class WholeTable(StandIn):
    """Attention as the formula has it, with a window as a mask."""

    original: Kernel

    @property
    def cross(self) -> bool:
        return self.original.cross

    def forward(self, query: Tensor, key: Tensor, value: Tensor, layout: Layout) -> Tensor:
        kernel = self.original
        if key.shape[1] != kernel.heads:
            shared = torch.arange(kernel.heads) // (kernel.heads // key.shape[1])
            key, value = key.index_select(1, shared), value.index_select(1, shared)
        name = ("table", kernel.cross, kernel.causal, kernel.window, kernel.heads)
        if name not in layout.shared:
            layout.shared[name] = kernel.bias(layout, slice(None), slice(None), query.dtype)
        scores, bias = query @ key.transpose(-2, -1) * kernel.scale, layout.shared[name]
        return (scores if bias is None else scores + bias).softmax(dim=-1) @ value


class EveryExpert(StandIn):
    """All experts run, and those not chosen count for nothing."""

    original: Experts

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        layer = self.original
        weights, chosen = layer.router(x).softmax(dim=-1).topk(layer.top_k, dim=-1)
        if layer.top_k > 1:
            weights = weights / weights.sum(dim=-1, keepdim=True)
        result = torch.zeros_like(x)
        for index, expert in enumerate(layer.experts):
            share = (weights * (chosen == index)).sum(dim=-1, keepdim=True)
            result = result + expert(x, layout) * share
        return result


class ZeroedPadding(StandIn):
    """To a filter, padding at either end is the zeros beyond the edge."""

    original: Convolution

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        layer = self.original
        if layout.mask is None:  # a picture
            return layer(x, layout)
        text = F.pad((x * layout.mask[..., None]).transpose(1, 2), (layer.before, layer.after))
        return layer.output(layer.activation(layer.filter(text).transpose(1, 2)))


class NativeLstm(StandIn):
    """ONNX's own LSTM, which needs padding to be on the right."""

    original: Recurrent

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        lstm, directions = self.original.lstm, self.original.directions

        def gates(name: str) -> Tensor:
            """From input, forget, cell, output to ONNX's input, output, forget, cell."""
            weights = [getattr(lstm, name + end) for end in ("_l0", "_l0_reverse")[:directions]]
            return torch.stack([torch.cat([w.chunk(4)[i] for i in (0, 3, 1, 2)]) for w in weights])

        biases = torch.cat([gates("bias_ih"), gates("bias_hh")], dim=1)
        lengths = None if layout.mask is None else layout.mask.sum(dim=1).int()
        states = torch.onnx.ops.symbolic(
            "::LSTM",
            [x.transpose(0, 1), gates("weight_ih"), gates("weight_hh"), biases, lengths],
            {
                "hidden_size": lstm.hidden_size,
                "direction": "forward" if directions == 1 else "bidirectional",
            },
            dtype=x.dtype,
            shape=(x.shape[1], directions, x.shape[0], lstm.hidden_size),
        )
        return self.original.output(states.permute(2, 0, 1, 3).flatten(2))


STAND_INS = {
    Kernel: WholeTable,
    Experts: EveryExpert,
    Convolution: ZeroedPadding,
    Recurrent: NativeLstm,
}


class Traceable(nn.Module):
    """The network, on the same weights, taking its inputs in a fixed order and as integers."""

    def __init__(self, network: Transformer, names: list[str]) -> None:
        super().__init__()
        self.names = names
        self.network = restored(network.spec, network.state_dict())
        for name, module in list(self.network.named_modules()):
            if type(module) in STAND_INS:
                self.network.set_submodule(name, STAND_INS[type(module)](module))

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs = dict(zip(self.names, tensors, strict=True))
        if "mask" in inputs:
            inputs["mask"] = inputs["mask"] != 0
        return self.network(**inputs)
