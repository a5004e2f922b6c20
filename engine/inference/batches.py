"""Sequences of different lengths, put side by side."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from engine.loaded import LoadedModel
from engine.model.attention import Attention

SMALL_BATCH = 2**27, 256  # the most cached numbers, and the most rows before their copies
LARGE_BATCH = 2**28, 2048
IDLE_SHARE = 0.2  # dropping finished rows copies the cache, so wait until this many have finished


def padded(
    rows: Sequence[Sequence[int]], device: torch.device, left: bool = False
) -> tuple[Tensor, Tensor]:
    """Tokens and their mask, each [rows, longest]. Masked tokens are never read, so they are 0."""
    longest = max(map(len, rows))
    gaps = [[-1] * (longest - len(row)) for row in rows]
    lists = [[*gap, *row] if left else [*row, *gap] for row, gap in zip(rows, gaps, strict=True)]
    tokens = torch.tensor(lists, device=device)
    return tokens.clamp(min=0), tokens >= 0


def by_length(model: LoadedModel, lengths: Sequence[int], copies: int = 1) -> Iterator[list[int]]:
    """Indices in batches of like length, whose caches fit in memory with `copies` of each row."""
    layers = [part for part in model.network.modules() if isinstance(part, Attention)]
    numbers = copies * max(1, sum(2 * layer.key.out_features for layer in layers))
    most_numbers, most_rows = LARGE_BATCH if model.device.type == "cuda" else SMALL_BATCH
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        rows = len(batch) + 1
        if batch and (rows * lengths[index] * numbers > most_numbers or rows > most_rows):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
