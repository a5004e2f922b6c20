"""Putting a network on its device, in the number format that it will be used in."""

import logging
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.device import DTYPES, choose_precision
from engine.errors import InputError
from engine.inference.products import Fp16, Int8, Packer, Product, Slabs, works
from engine.model import Transformer
from engine.model.attention import Attention
from engine.model.feed_forward import FeedForward
from engine.model.heads import TokenHead

LARGE = 20_000_000  # parameters; below this, time goes to Python and not to reading weights


def place(
    network: Transformer, device: torch.device, precision: str | None = None
) -> dict[nn.Module, Product]:
    """Move a network to a device, in fp32, bf16, fp16, int8 or, by default, what suits it.

    Matrices that read the same input are joined. Each product is returned under its first matrix.
    """
    if precision not in (None, "auto", "int8", *DTYPES):
        known = ", ".join(DTYPES)
        raise InputError(f"The precision {precision} is unknown. Use {known}, int8 or auto.")
    network.eval().requires_grad_(False)
    automatic = precision in (None, "auto")
    large = _is_large(network)
    if precision == "int8":
        int8 = partial(Int8, Slabs())
        if device.type != "cpu" or not works(int8):
            raise InputError("int8 runs only on a CPU that PyTorch has int8 kernels for.")
        return _packed(network, int8)
    if device.type == "cpu" and (precision == "fp16" or (automatic and large and network.decoder)):
        if works(Fp16):
            return _packed(network, Fp16)
        logging.getLogger(__name__).warning("This CPU has no kernel for fp16 weights: using fp32.")
        precision = "fp32"
    if device.type == "cuda":  # cuDNN's attention plans anew for each length, so for each token
        torch.backends.cuda.enable_cudnn_sdp(False)
    dtype = choose_precision(device, precision, network.spec)
    dtype = torch.float32 if automatic and not large else dtype
    if dtype != torch.float32 and isinstance(network.head, TokenHead):
        _centre(network.head, _table(network), device, dtype)
    network.to(device, dtype)
    groups = _groups(network.decoder) if network.decoder else []
    return {group[0]: Product(*_joined(group)) for group in groups}


def copied_products(network: Transformer) -> dict[nn.Module, Product]:
    """For a small network on a CPU that is left as it is, such as one in training. Else none."""
    assert network.decoder is not None
    if _is_large(network) or not next(network.parameters()).is_cpu:
        return {}
    return {group[0]: Product(*_stacked(group)) for group in _groups(network.decoder)}


def _is_large(network: Transformer) -> bool:
    return sum(weight.numel() for weight in network.parameters()) >= LARGE


def _packed(network: Transformer, packer: Packer) -> dict[nn.Module, Product]:
    """On a CPU. The plain matrices stay for inspection: in fp16 if that is what is packed."""
    products: dict[nn.Module, Product] = {}
    for group in _groups(network):
        products[group[0]] = packer(*_joined(group))
        if packer is Fp16:
            _share(group, products[group[0]])
            for linear in group:
                linear.weight.data = linear.weight.half()
    if isinstance(network.head, TokenHead):
        _pack_head(network.head, _table(network), packer)
    return products


def _pack_head(head: TokenHead, table: Tensor, packer: Packer) -> None:
    """The table stays in fp32 as well, so an fp16 copy is made only once text is written."""
    packed = cache(partial(packer, table, head.bias))
    if packer is not Fp16:
        packed()

    def scores(x: Tensor, table: Tensor) -> Tensor:
        return packed()(x) if x.ndim == 2 else F.linear(x, table, head.bias)

    head.scores = scores  # type: ignore[method-assign]


def _groups(part: nn.Module) -> list[list[nn.Linear]]:
    """The matrices of attention and feed-forward layers, by the input that they read."""
    groups = []
    for mixer in part.modules():
        if isinstance(mixer, Attention):
            offers = [mixer.key, mixer.value]
            groups += [[mixer.query], offers] if mixer.kernel.cross else [[mixer.query, *offers]]
            groups.append([mixer.output])
        elif isinstance(mixer, FeedForward):
            groups += [[mixer.gate, mixer.up] if mixer.gate else [mixer.up], [mixer.output]]
    return groups


def _stacked(group: list[nn.Linear]) -> tuple[Tensor, Tensor | None]:
    """One weight and one bias that do the work of all the group."""

    def stack(parts: list[Tensor]) -> Tensor:
        return (torch.cat(parts) if parts[1:] else parts[0]).data

    weight = stack([linear.weight for linear in group])
    return weight, None if group[0].bias is None else stack([linear.bias for linear in group])


def _joined(group: list[nn.Linear]) -> tuple[Tensor, Tensor | None]:
    """The same, with each matrix's own made views of them, so that nothing is held twice."""
    weight, bias = _stacked(group)
    sizes = [linear.out_features for linear in group]
    for name, whole in (("weight", weight), ("bias", bias)):
        if whole is not None:
            for linear, view in zip(group, whole.split(sizes), strict=True):
                linear.get_parameter(name).data = view
    return weight, bias


def _share(group: list[nn.Linear], product: Product) -> None:
    """The first of the group to be given an input computes every member's result."""
    sizes = [linear.out_features for linear in group]
    waiting: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def forward(linear: nn.Linear, x: Tensor) -> Tensor:
        given, y = waiting.pop(linear, (None, x))
        if given is x:
            return y
        parts = dict(zip(group, product(x).split(sizes, dim=-1), strict=True))
        y = parts.pop(linear)
        waiting.update((other, (x, part)) for other, part in parts.items())
        return y

    for linear in group:
        linear.forward = partial(forward, linear) if group[1:] else product  # type: ignore[method-assign, assignment]


def _table(network: Transformer) -> Tensor:
    assert isinstance(network.head, TokenHead)
    return network.head.table(network.get_parameter("stem.tokens.weight")).data


def _centre(head: TokenHead, table: Tensor, device: torch.device, dtype: torch.dtype) -> None:
    """Score against the table less its mean row, and add the mean's score back in fp32.

    GPT-2's logits all sit near -116, where bf16 moves in steps of 0.5.
    """
    mean = table.mean(dim=0, keepdim=True)
    centred, mean = (table - mean).to(device, dtype), mean.to(device)

    def scores(x: Tensor, table: Tensor) -> Tensor:
        logits = F.linear(x, centred).float().add_(F.linear(x.float(), mean))
        return logits if head.bias is None else logits.add_(head.bias)

    head.scores = scores  # type: ignore[method-assign]
