"""A model's twin: the published architecture that computes exactly the same.

A config is written for each family and read back. Whatever it did not carry is an obstacle, unless
the weights can make up for it: a bias or a feed-forward that the model lacks becomes zeros, and the
scaling of scores moves into the queries.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from engine.errors import InputError
from engine.interop.families import FAMILIES, Config, Family
from engine.interop.naming import shapes_of
from engine.recipe import ModelSpec
from engine.recipe.fields import Table
from engine.recipe.layers import BaseAttention, Layer, unrolled
from engine.recipe.model import ClassHead, PatchStem, Positions
from engine.recipe.places import NAMES, Side, sides, stack_of

TRAINING_ONLY = {"dropout", "attention_dropout", "frozen"}
MADE_UP_FOR = {  # a setting, our value and the twin's
    ("bias", False, True),
    ("output_bias", False, True),
    ("segments", 0, 1),
    ("tied", True, False),
}
POSITION_SETTINGS = {
    "rotary": {"base", "stretch"},
    "learned": {"offset"},
    "relative": {"buckets", "max_distance"},
}


@dataclass
class Twin:
    family: Family
    config: dict[str, Any]
    spec: ModelSpec
    obstacles: list[str] = field(default_factory=list)
    additions: int = 0
    layers: dict[str, str] = field(default_factory=dict)  # each of our layers, and the twin's
    query_scales: dict[str, float] = field(default_factory=dict)

    def tensors(self, ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The weights of `spec`. They share memory with `ours` where they are the same."""
        tensors = {}
        for name, tensor in ours.items():
            if ".layers." in name:
                *path, rest = name.split(".", 3)
                layer = ".".join(path)
                if rest.startswith("mixer.query.") and layer in self.query_scales:
                    tensor = tensor * self.query_scales[layer]
                name = f"{self.layers[layer]}.{rest}"
            tensors[name] = tensor
        shapes = shapes_of(self.spec)
        if "head.output.weight" in shapes and "head.output.weight" not in tensors:
            tensors["head.output.weight"] = tensors["stem.tokens.weight"].clone()
        return {n: tensors[n] if n in tensors else torch.zeros(s) for n, s in shapes.items()}

    def compare(self, part: str, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
        for key in ["kind"] if ours.get("kind") != theirs.get("kind") else ours:
            if (key, ours[key], theirs[key]) in MADE_UP_FOR:
                self.additions += 1
            elif ours[key] != theirs[key]:
                self.obstacles.append(
                    f"{part} has {key} = {_shown(ours[key])}, where {self.family.title} needs "
                    f"{_shown(theirs[key])}"
                )


def find_twin(spec: ModelSpec, target: str = "transformers", last_resort: str = "") -> Twin:
    """The closest family. If even that differs, the error names the layers that prevent it."""
    twins = [_twin(spec, family) for family in FAMILIES[spec.family]]
    twin = min(twins, key=lambda t: (len(t.obstacles), t.family.name == last_resort, t.additions))
    refuse(twin.obstacles, f"{target} has no architecture like this model's")
    return twin


def refuse(obstacles: Sequence[str], verdict: str) -> None:
    if obstacles:
        named = list(dict.fromkeys(obstacles))
        more = f"\n… and {len(named) - 4} more." if len(named) > 4 else ""
        lines = "".join(f"\n• {obstacle}." for obstacle in named[:4])
        raise InputError(f"{verdict}:{lines}{more}\nONNX can hold it as it is.")


def titled_layers(spec: ModelSpec, side: Side) -> Iterator[tuple[str, Layer]]:
    """Each layer as it runs, titled by its place in the recipe."""
    for g, group in enumerate(stack_of(spec, side)):
        for _ in range(group.repeat):
            for index, layer in enumerate(group.layers):
                place = f"{side.capitalize()} group {g + 1}, layer {index + 1}"
                yield f"{place} ({NAMES[layer.kind].lower()})", layer


def _twin(spec: ModelSpec, family: Family) -> Twin:
    architecture = family.architectures.get(spec.head.kind, "")
    config: dict[str, Any] = {"model_type": family.name, "architectures": [architecture]}
    if not isinstance(spec.stem, PatchStem):
        config["vocab_size"] = spec.stem.vocabulary
    if isinstance(spec.head, ClassHead):
        config["num_labels"] = spec.head.classes or 2
    else:
        config["tie_word_embeddings"] = spec.head.tied
    config |= family.write(spec)
    other = family.read(Config({**family.defaults, **config, "architecture": architecture}))

    twin = Twin(family, config, other)
    for side in sides(spec):
        _pair_layers(twin, spec, side)
    twin.compare("The position encoding", _positions(spec.positions), _positions(other.positions))
    twin.compare("The stem", _settings(spec.stem, spec), _settings(other.stem, spec))
    twin.compare("The head", _settings(spec.head, spec), _settings(other.head, spec))
    ours, theirs = (one.model_dump(include={"final_norm", "norm_epsilon"}) for one in (spec, other))
    twin.compare("The model", ours, theirs)
    if family.name == "llama" and spec.width % config["num_attention_heads"]:
        twin.obstacles.append("The width is no multiple of the heads, as Llama's must be")
    return twin


def _pair_layers(twin: Twin, spec: ModelSpec, side: Side) -> None:
    waiting = list(enumerate(titled_layers(spec, side)))
    for index, theirs in enumerate(unrolled(stack_of(twin.spec, side))):
        skipped = not waiting or waiting[0][1][1].kind == "attention"
        if skipped and theirs.kind == "feed-forward" and theirs.placement == "before":
            twin.additions += 1
            continue
        if not waiting:
            missing = NAMES[theirs.kind].lower()
            twin.obstacles.append(f"The {side} ends without {twin.family.title}'s {missing} layer")
            return
        position, (title, layer) = waiting.pop(0)
        name = f"{side}.layers.{position}"
        twin.layers[name] = f"{side}.layers.{index}"
        ours, other = _settings(layer, spec), _settings(theirs, spec)
        rescaled = {ours.get("scaled"), other.get("scaled")} == {True, False}
        if rescaled and not ours["query_key_norm"]:  # a norm would undo a scale in the queries
            twin.query_scales[name] = ours["head_size"] ** (-0.5 if ours["scaled"] else 0.5)
            ours["scaled"] = other["scaled"]
        twin.compare(title, ours, other)
        if layer.kind != theirs.kind:
            return  # all that follows is out of step
    twin.obstacles += [f"{title} has no place in {twin.family.title}" for _, (title, _) in waiting]


def _settings(table: Table, spec: ModelSpec) -> dict[str, Any]:
    """Those that change what is computed, with two ways to say the same made one."""
    settings = table.model_dump(exclude=TRAINING_ONLY)
    if isinstance(table, BaseAttention):
        settings["key_value_heads"] = table.shared_heads
        settings["head_size"] = table.size_of_head(spec.width)
    if isinstance(table, PatchStem):
        settings |= {key: (settings[key] * 3)[: table.channels] for key in ("mean", "deviation")}
    settings.pop("classes", None)
    return settings


def _positions(positions: Positions) -> dict[str, Any]:
    used = {"kind", *POSITION_SETTINGS.get(positions.kind, ())}
    return {key: value for key, value in positions if key in used}


def _shown(value: Any) -> str:
    return str(value).lower()
