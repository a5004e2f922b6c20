"""Rows of tokens of different lengths, and padding them into a batch."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ragged:
    """Rows of different lengths: row i is `values[starts[i]:][:lengths[i]]`."""

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def packed(cls, grid: np.ndarray, kept: np.ndarray) -> "Ragged":
        """What is `kept` of each row of a grid."""
        lengths = kept.reshape(len(kept), -1).sum(axis=1)
        return cls(grid[kept], lengths.cumsum() - lengths, lengths)

    def __getitem__(self, rows: np.ndarray | slice) -> "Ragged":
        return Ragged(self.values, self.starts[rows], self.lengths[rows])

    def cut(self, most: np.ndarray | int) -> "Ragged":
        return Ragged(self.values, self.starts, np.minimum(self.lengths, most))

    def row(self, index: int) -> list[int]:
        return self.values[self.starts[index] :][: self.lengths[index]].tolist()


def joined(parts: list[Ragged | list[int]], width: int, fill: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's parts end to end and padded, [rows, width], and the mask of what is not padding.

    A list is the same in every row.
    """
    count = next(len(part.starts) for part in parts if isinstance(part, Ragged))
    grid, place = np.full((count, width), fill, np.int64), np.arange(width)
    filled = np.zeros((count, 1), np.int64)
    for part in parts:
        if isinstance(part, list):
            part = Ragged(np.array(part, np.int64), np.zeros(1, int), np.array([len(part)]))
        inside = (place >= filled) & (place < filled + part.lengths[:, None])
        grid[inside] = part.values[(place - filled + part.starts[:, None])[inside]]
        filled = filled + part.lengths[:, None]
    return grid, place < filled
