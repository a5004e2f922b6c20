"""Which examples are held out, and in what order the others come."""

from functools import cached_property

import numpy as np

from engine.errors import InputError
from engine.recipe import DataSpec

POOL = 100  # batches whose examples are sorted by length together
SHAPES = 32  # different shapes of batch, each of which a GPU records as a graph


def held_out(keys: np.ndarray, data: DataSpec, strata: np.ndarray | None = None) -> np.ndarray:
    """True at the validation records. Equal keys stay together, whatever the records' order."""
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) < 2:
        raise InputError(
            "The data is too short: it needs two different records, to train and to validate on."
        )
    rank = scrambled(keys[first], data.split_seed)
    strata = np.zeros(len(first), int) if strata is None else strata[first]
    order = np.lexsort((rank, strata))
    chosen = np.zeros(len(first), bool)
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        middles = sizes[members].cumsum() - sizes[members] / 2
        wanted = middles < data.validation_fraction * sizes[members].sum()
        chosen[members[:-1]] = wanted[:-1]
    if not chosen.any():
        chosen[rank.argmin()] = True
    return chosen[group]


def kept_for_training(examples: np.ndarray, data: DataSpec) -> np.ndarray:
    """`data.train_examples` of them, at random. A larger number keeps all that a smaller does."""
    if data.train_examples is None:
        return examples
    return np.sort(examples[scrambled(examples, data.split_seed).argsort()[: data.train_examples]])


def scrambled(keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """SplitMix64's finaliser: a hash of each key that is the same on every machine."""
    x = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def spread(count: int, limit: int | None) -> np.ndarray:
    """Up to `limit` indices, evenly spaced."""
    if limit is None or limit >= count:
        return np.arange(count)
    return np.arange(max(1, limit)) * count // max(1, limit)


class Epochs:
    """Endless shuffled passes over `count` examples, in which any step can be looked up."""

    def __init__(self, count: int, batch_size: int, seed: int) -> None:
        self.count, self.batch_size, self.seed = count, batch_size, seed
        self._last: tuple[int, np.ndarray] = (-1, np.zeros(0))

    def batch(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The step's examples, and the epoch that each belongs to."""
        epochs, places = np.divmod(step * self.batch_size + np.arange(self.batch_size), self.count)
        parts = [self._order(e)[places[epochs == e]] for e in range(epochs[0], epochs[-1] + 1)]
        return np.concatenate(parts), epochs

    def _order(self, epoch: int) -> np.ndarray:
        if (last := self._last)[0] != epoch:
            last = self._last = epoch, self._shuffled(np.random.default_rng([self.seed, 0, epoch]))
        return last[1]

    def _shuffled(self, random: np.random.Generator) -> np.ndarray:
        return random.permutation(self.count)


class ByLength(Epochs):
    """Epochs whose batches each hold examples of about one length.

    `lengths` is [examples, sides], with two sides for a source and its target. A few examples come
    twice in an epoch, to fill its last batch.
    """

    def __init__(self, lengths: np.ndarray, batch_size: int, seed: int) -> None:
        super().__init__(-(-len(lengths) // batch_size) * batch_size, batch_size, seed)
        self.lengths = lengths

    def shape(self, examples: np.ndarray) -> list[int]:
        """The smallest of a few fixed shapes that holds these examples."""
        fits = (self.shapes >= self.lengths[examples].max(axis=0)).all(axis=1)
        return self.shapes[fits.argmax()].tolist()

    @cached_property
    def needs(self) -> np.ndarray:
        """The longest example on each side of some typical batches: [batches, sides]."""
        random, batches = np.random.default_rng(0), self.count // self.batch_size
        epochs = [self._shuffled(random, 10) for _ in range(min(20, -(-10 * POOL // batches)))]
        return self.lengths[np.concatenate(epochs).reshape(-1, self.batch_size)].max(axis=1)

    @cached_property
    def shapes(self) -> np.ndarray:
        """Starting from the largest, add whichever shape saves the most padding."""
        needs, counts = np.unique(self.needs, axis=0, return_counts=True)
        shapes = [self.lengths.max(axis=0)]
        holds = (needs[:, None] >= needs[None]).all(axis=2)
        costs = np.where(holds, needs.sum(axis=1)[:, None], shapes[0].sum())  # [shape, batch]
        best = np.full(len(needs), shapes[0].sum())
        while len(shapes) < SHAPES and (saved := (best - costs).clip(0) @ counts).any():
            shapes.append(needs[saved.argmax()])
            best = np.minimum(best, costs[saved.argmax()])
        return np.array(sorted(shapes, key=np.sum))

    def padding(self) -> float:
        """The share of a typical batch that is padding."""
        fits = (self.shapes[None] >= self.needs[:, None]).all(axis=2)
        padded = self.shapes[fits.argmax(axis=1)].sum(axis=1).mean()
        return max(0.0, float(1 - self.lengths.sum(axis=1).mean() / padded))

    def _shuffled(self, random: np.random.Generator, most_pools: int | None = None) -> np.ndarray:
        examples = np.resize(random.permutation(len(self.lengths)), self.count)
        batches = examples.reshape(-1, self.batch_size)
        pools = np.array_split(batches, -(-len(batches) // POOL))[:most_pools]
        if self.lengths.shape[1] == 2:  # strips of similar targets, each then sorted by its sources
            sides = (self._sorted(pool, 1) for pool in pools)
            pools = [s for pool in sides for s in np.array_split(pool, round(len(pool) ** 0.5))]
        return random.permutation(np.concatenate([self._sorted(p, 0) for p in pools])).ravel()

    def _sorted(self, batches: np.ndarray, side: int) -> np.ndarray:
        examples = batches.ravel()
        return examples[self.lengths[examples, side].argsort(kind="stable")].reshape(batches.shape)
