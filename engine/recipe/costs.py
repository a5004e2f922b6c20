"""What a model costs, worked out from its recipe alone: parameters, arithmetic and cache."""

from collections import Counter
from dataclasses import dataclass

from engine.recipe import layers
from engine.recipe.model import ClassHead, ModelSpec, PatchStem, TokenStem
from engine.recipe.places import NAMES, placed_layers, sides
from engine.recipe.recipe import Recipe

ASSUMED_CHARACTERS = 100
ASSUMED_CLASSES = 10
NORM_VECTORS = {"layer": 2, "rms": 1, "none": 0}
CATEGORIES = {
    "attention": "attention",
    "cross-attention": "attention",
    "feed-forward": "feed-forward",
    "experts": "feed-forward",
    "lstm": "other",
    "convolution": "other",
}


@dataclass(frozen=True)
class Part:
    """A stem, a head or a layer as the recipe writes it. Its figures are for one of `count`."""

    key: str
    name: str
    category: str  # embeddings, attention, feed-forward or other
    parameters: int
    flops: float = 0  # forward, for each token of a full context; a multiply-add is two
    cached: int = 0  # numbers that generation keeps for one full context
    count: int = 1
    idle: int = 0  # parameters of the experts that a token does not visit


@dataclass(frozen=True)
class Costs:
    parts: tuple[Part, ...]
    assumptions: tuple[str, ...]  # sizes that only the data can tell; empty, the count is exact

    @property
    def parameters(self) -> int:
        return sum(part.parameters * part.count for part in self.parts)

    @property
    def active_parameters(self) -> int:
        return self.parameters - sum(part.idle * part.count for part in self.parts)

    @property
    def split(self) -> dict[str, int]:
        """Parameters by category. A layer's norm counts with it, and a token head as embeddings."""
        split = Counter({"embeddings": 0, "attention": 0, "feed-forward": 0, "other": 0})
        for part in self.parts:
            split[part.category] += part.parameters * part.count
        return dict(split)

    @property
    def flops_per_token(self) -> float:
        """Matrix products of a forward pass. Training takes three times as many.

        In an encoder-decoder, this is for one token of the source and one of the target.
        """
        return sum(part.flops * part.count for part in self.parts)

    @property
    def cache_bytes(self) -> int:
        """Generation's keys, values and states for one full context, at 16 bits."""
        return 2 * sum(part.cached * part.count for part in self.parts)


def costs(recipe: Recipe) -> Costs:
    model, assumptions = completed(recipe)
    parts = [_stem(model)]
    if model.positions.kind == "learned":
        table = (model.length + model.positions.offset) * model.width
        parts.append(Part("model.positions", "Learned positions", "embeddings", table))
    placed = list(placed_layers(model))
    for side in sides(model):
        own = [entry for entry in placed if entry[0].side == side]
        heads = [layer.heads for _, layer, _ in own if isinstance(layer, layers.SelfAttention)]
        if heads and model.positions.kind == "relative":
            table = model.positions.buckets * max(heads)
            parts.append(Part("model.positions", "Relative positions", "embeddings", table))
        generates = side == "decoder" and not isinstance(model.head, ClassHead)
        for place, layer, count in own:
            parameters, flops, cached, idle = _mixer(layer, model)
            parameters += NORM_VECTORS[layer.norm] * model.width
            names = place.key, NAMES[layer.kind], CATEGORIES[layer.kind]
            parts.append(Part(*names, parameters, flops, cached * generates, count, idle))
        if model.final_norm != "none":
            gains = NORM_VECTORS[model.final_norm] * model.width
            parts.append(Part("model.final_norm", f"Final {side} norm", "other", gains))
    return Costs((*parts, _head(model)), assumptions)


def completed(recipe: Recipe) -> tuple[ModelSpec, tuple[str, ...]]:
    """The model with the sizes that the data has yet to fill in assumed, and what was assumed."""
    model, tokenizer, assumed = recipe.model, recipe.data.tokenizer, []
    if isinstance(model.stem, TokenStem) and model.stem.vocabulary is None:
        size = ASSUMED_CHARACTERS if tokenizer.kind == "characters" else tokenizer.vocabulary
        model = model.replace(stem=model.stem.replace(vocabulary=size))
        assumed.append(f"Assuming {size:,} tokens in the vocabulary until the data is read.")
    if isinstance(model.head, ClassHead) and model.head.classes is None:
        classes = len(recipe.data.classes) or ASSUMED_CLASSES
        model = model.replace(head=model.head.replace(classes=classes))
        if not recipe.data.classes:
            assumed.append(f"Assuming {ASSUMED_CLASSES} classes until the data is read.")
    return model, tuple(assumed)


def outputs(model: ModelSpec) -> int:
    """How many things the head of a completed model scores."""
    if isinstance(model.head, ClassHead):
        return model.head.classes or 0
    return (model.stem.vocabulary or 0) if isinstance(model.stem, TokenStem) else 0


def keys_read(layer: layers.BaseAttention, length: int) -> float:
    """How many keys a query reads, averaged over a sequence."""
    if not isinstance(layer, layers.SelfAttention):
        return length
    reach = min(layer.window or length, length)
    backward = reach - reach * (reach - 1) / (2 * length)  # itself included
    return backward if layer.causal else 2 * backward - 1


def by_length(recipe: Recipe) -> list[tuple[int, Costs]]:
    """The costs of the same layers at other lengths: longer contexts, or larger pictures."""
    model = recipe.model
    if isinstance(stem := model.stem, PatchStem):
        sizes = {stem.patch_size * round(2 ** (step / 2)) for step in range(2, 15)}
        stems = [stem.replace(image_size=s) for s in sorted(sizes | {stem.image_size}) if s <= 4096]
        models = [model.replace(stem=stem) for stem in stems]
    else:
        lengths = {2**power for power in range(4, 18)} | {model.context}
        models = [model.replace(context=length) for length in sorted(lengths)]
    return [(model.length, costs(recipe.replace(model=model))) for model in models]


def _mixer(layer: layers.Layer, model: ModelSpec) -> tuple[int, float, int, int]:
    """Parameters, FLOPs a token, cached numbers and idle parameters."""
    width, length = model.width, max(1, model.length)
    if isinstance(layer, layers.BaseAttention):
        size = layer.size_of_head(width)
        own, shared = layer.heads * size, layer.shared_heads * size
        matrices = 2 * width * (own + shared)
        vectors = layer.bias * (own + 2 * shared) + layer.output_bias * width
        vectors += layer.query_key_norm * 2 * size
        flops = 2 * matrices + 4 * own * keys_read(layer, length)
        return matrices + vectors, flops, 2 * shared * length, 0
    if isinstance(layer, layers.BaseFeedForward):
        matrices = (2 + layer.gated) * width * layer.hidden
        one = matrices + layer.bias * ((1 + layer.gated) * layer.hidden + width)
        if not isinstance(layer, layers.Experts):
            return one, 2 * matrices, 0, 0
        router, idle = width * layer.experts, max(0, layer.experts - layer.top_k) * one
        return router + layer.experts * one, 2 * (router + layer.top_k * matrices), 0, idle
    if isinstance(layer, layers.Recurrent):
        states = layer.hidden * (1 if layer.causal else 2)
        matrices = 4 * states * (width + layer.hidden) + states * width
        return matrices + 8 * states, 2 * matrices, 2 * states, 0
    taps = layer.kernel**2 if isinstance(model.stem, PatchStem) else layer.kernel
    filters = taps * width * (1 if layer.depthwise else width)
    flops = 2 * (filters * _filled(model) + width**2)
    return filters + width + width**2, flops, (layer.kernel - 1) * width, 0


def _filled(model: ModelSpec) -> float:
    """The share of a sequence that comes from the input, which a class token does not."""
    return model.stem.grid**2 / max(1, model.length) if isinstance(model.stem, PatchStem) else 1


def _stem(model: ModelSpec) -> Part:
    stem, width = model.stem, model.width
    rows = NORM_VECTORS[stem.norm]
    if isinstance(stem, TokenStem):
        rows += (stem.vocabulary or 0) + stem.segments
        return Part("model.stem", "Token embedding", "embeddings", rows * width)
    pixels = stem.channels * stem.patch_size**2
    rows += pixels + 1 + stem.class_token
    flops = 2 * pixels * width * _filled(model)
    return Part("model.stem", "Patch embedding", "embeddings", rows * width, flops)


def _head(model: ModelSpec) -> Part:
    head, width, scored = model.head, model.width, outputs(model)
    if isinstance(head, ClassHead):
        rows = scored + (head.pooler != "none") * width
        flops = 2 * rows * width / max(1, model.length)
        return Part("model.head", "Class head", "other", rows * (width + 1), flops)
    transforms = head.transform is not None
    parameters = (not head.tied) * scored * width + head.bias * scored
    parameters += transforms * (width + 3) * width
    flops = 2 * width * (scored + transforms * width)
    return Part("model.head", "Token head", "embeddings", parameters, flops)
