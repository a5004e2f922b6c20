"""Choosing where to compute, and in which number format."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from engine.errors import InputError
from engine.recipe import ModelSpec, Recipe

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
BF16_WIDTH = 256  # in a narrower model, converting costs a CPU what its bf16 products save
THREAD_SHARE = 2**14  # activations of one layer that keep a thread busy

Action = Callable[[], None]
Recorder = Callable[[Action], Action]


def available_devices() -> list[str]:
    """Every device of this machine, best first."""
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return cards + ["mps"] * torch.backends.mps.is_available() + ["cpu"]


def choose_device(name: str | None = None) -> torch.device:
    devices = available_devices()
    name = {None: devices[0], "auto": devices[0], "cuda": "cuda:0"}.get(name, name)
    if name not in devices:
        raise InputError(f"This machine has no device {name}. It has {', '.join(devices)}.")
    return torch.device(name)


def choose_precision(
    device: torch.device, name: str | None = None, model: ModelSpec | None = None
) -> torch.dtype:
    """The format to compute in.

    A card that only emulates bf16 is faster in fp16, but the activations of a pretrained T5, known
    by its relative positions, overflow that.
    """
    if name not in (None, "auto"):
        if name not in DTYPES:
            raise InputError(f"The precision {name} is unknown. Use {', '.join(DTYPES)} or auto.")
        return DTYPES[name]
    if device.type != "cuda":
        return torch.float32
    with torch.cuda.device(device):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    if native:
        return torch.bfloat16
    return torch.float32 if model and model.positions.kind == "relative" else torch.float16


def training_precision(device: torch.device, recipe: Recipe) -> torch.dtype:
    """As `choose_precision`, but a wide model takes bf16 on a CPU with instructions for it."""
    wide = recipe.model.width >= BF16_WIDTH
    if device.type == "cpu" and recipe.train.precision == "auto" and wide and _cpu_has_bf16():
        return torch.bfloat16
    return choose_precision(device, recipe.train.precision, recipe.model)


def _cpu_has_bf16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def threads_for(activations: int) -> Iterator[None]:
    """A small step shared among many cores spends its time waking them."""
    usual = torch.get_num_threads()
    torch.set_num_threads(min(usual, max(2, activations // THREAD_SHARE)))
    try:
        yield
    finally:
        torch.set_num_threads(usual)


@contextmanager
def changing_shapes() -> Iterator[None]:
    """Keep cuDNN's attention kernel out: it stops to make a plan for every shape that it meets."""
    usual = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(usual)


def precision_name(dtype: torch.dtype) -> str:
    return next(name for name, known in DTYPES.items() if known == dtype)


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    """Mixed precision around a forward pass. Its cache of cast weights would break a CUDA graph."""
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, mixed, cache_enabled=False)


def cuda_recorder(device: torch.device) -> Recorder:
    """Graphs share one pool of memory, since only one runs at a time and none keeps results."""
    pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def record(action: Action) -> Action:
        graph = torch.cuda.CUDAGraph()
        # Thread-local, so that one thread may record while another trains or generates.
        recording = torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local")
        # The outer stream block puts the usual stream back even if the recording fails.
        with torch.cuda.device(device), torch.cuda.stream(stream), recording:
            action()
        return graph.replay

    return record
