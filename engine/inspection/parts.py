"""Names for a model's layers, heads and tokens, as people read them. This needs no torch."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from engine.recipe import ModelSpec
from engine.recipe.layers import BaseAttention
from engine.recipe.model import ClassHead, PatchStem

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

Table = TypeVar("Table", "np.ndarray", "Tensor")


class Part(NamedTuple):
    """One head of a layer or, without a head, the whole layer."""

    layer: str  # as in `Transformer.named_layers`: decoder.layers.3
    head: int | None = None


@dataclass(frozen=True)
class Site:
    """Where a layer sits. `number` counts the stack's layers of its kind, as papers do."""

    name: str
    stack: str
    kind: str
    number: int
    block: int
    heads: int  # 0 unless it is attention
    prefix: str  # what tells an encoder-decoder's layers apart

    @property
    def section(self) -> str:
        return "cross" if self.kind == "cross-attention" else self.stack

    @property
    def source(self) -> str:
        """The stack whose tokens it reads."""
        return "encoder" if self.kind == "cross-attention" else self.stack

    @property
    def noun(self) -> str:
        return "LSTM" if self.kind == "lstm" else self.kind

    def title(self, head: int | None = None) -> str:
        kind = "layer" if self.kind == "cross-attention" else self.noun
        words = f"{kind} {self.number}" if head is None else f"head {self.number}.{head}"
        return capitalised(self.prefix + words)


def capitalised(words: str) -> str:
    """Unlike `str.capitalize`, it leaves an abbreviation in capitals."""
    return words[0].upper() + words[1:]


def sites(spec: ModelSpec) -> list[Site]:
    """Every layer, in the order it runs."""
    found = []
    for stack in ("encoder", "decoder"):
        blocks = [group.layers for group in getattr(spec, stack) for _ in range(group.repeat)]
        layers = [(block, layer) for block, members in enumerate(blocks) for layer in members]
        seen: Counter[str] = Counter()
        for index, (block, layer) in enumerate(layers):
            heads = layer.heads if isinstance(layer, BaseAttention) else 0
            prefix = f"{stack} " if spec.family == "encoder-decoder" else ""
            prefix = "cross-attention " if layer.kind == "cross-attention" else prefix
            name = f"{stack}.layers.{index}"
            found.append(Site(name, stack, layer.kind, seen[layer.kind], block, heads, prefix))
            seen[layer.kind] += 1
    return found


def attention_sites(spec: ModelSpec) -> list[Site]:
    return [site for site in sites(spec) if site.heads]


def titles(spec: ModelSpec, parts: Iterable[tuple[str, int | None]]) -> list[str]:
    """What to call those of the parts that the model has, in the order they run."""
    wanted = set(parts)
    return [
        site.title(head)
        for site in sites(spec)
        for head in (None, *range(site.heads))
        if (site.name, head) in wanted
    ]


def summary_token(spec: ModelSpec) -> int | None:
    """The token of a picture that the head reads, or None if it reads the mean of all."""
    assert isinstance(spec.head, ClassHead)
    return {"first": 0, "last": spec.length - 1}.get(spec.head.pooling)


def on_patches(spec: ModelSpec, table: Table, token: int | None = None) -> Table:
    """A token's row of a table, as the grid of patches. By default, the row that the head reads."""
    stem = spec.stem
    assert isinstance(stem, PatchStem)
    token = summary_token(spec) if token is None else token
    row = table.mean(0) if token is None else table[min(token, len(table) - 1)]
    return row[int(stem.class_token) :].reshape(stem.grid, stem.grid)


def visible(token: str) -> str:
    """A token with a mark for each character that would otherwise show as nothing."""
    marks = {" ": "·", "\n": "↵", "\t": "→"}
    return "".join(
        marks.get(letter)
        or (ascii(letter)[1:-1] if unicodedata.category(letter)[0] in "CZ" else letter)
        for letter in token
    )
