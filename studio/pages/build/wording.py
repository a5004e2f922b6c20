"""The few words that the diagram has room for."""

from engine.recipe import layers
from engine.recipe.model import ClassHead, Family, ModelSpec, TokenStem
from studio.widgets.editors import WORDS
from studio.widgets.numbers import counted

FAMILIES: dict[Family, str] = {
    "decoder": "Decoder (GPT)",
    "encoder": "Encoder (BERT)",
    "encoder-decoder": "Encoder-decoder (T5)",
    "vit": "Vision (ViT)",
}
GATED = {"silu": "SwiGLU", "gelu": "GEGLU", "gelu-tanh": "GEGLU", "relu": "ReGLU"}
POSITIONS = {
    "learned": ("Learned positions", "a vector for each place"),
    "sinusoidal": ("Sinusoidal positions", "fixed waves"),
    "rotary": ("Rotary positions", "turn queries and keys"),
    "relative": ("Relative positions", "a learned shift of the scores"),
    "alibi": ("ALiBi positions", "scores fall with distance"),
    "none": ("No positions", "order is not given"),
}
INPUTS = {
    "next-token": "Text so far",
    "masked-tokens": "Text with gaps",
    "span-corruption": "Text with gaps",
    "translate": "Source text",
    "classify": "Text",
}
OUTPUTS = {
    "next-token": "Next token",
    "masked-tokens": "Hidden tokens",
    "span-corruption": "Next token of the gaps",
    "translate": "Next target token",
    "classify": "Class",
}


def layer_detail(layer: layers.Layer, model: ModelSpec) -> str:
    width = model.width
    if isinstance(layer, layers.BaseAttention):
        words = [f"{counted(layer.heads, 'head')} of {layer.size_of_head(width)}"]
        if isinstance(layer, layers.SelfAttention):
            way = "causal" if layer.causal else "both ways"
            words.append(f"window {layer.window}" if layer.window else way)
        if layer.shared_heads != layer.heads:
            words.append(f"{layer.shared_heads} KV")
    elif isinstance(layer, layers.BaseFeedForward):
        bend = WORDS[layer.activation].removesuffix(" (tanh)")
        words = [f"{width} → {layer.hidden} → {width}"]
        if isinstance(layer, layers.Experts):
            words = [f"top {layer.top_k} of {layer.experts}", f"{layer.hidden} wide"]
        words.append(GATED.get(layer.activation, f"gated {bend}") if layer.gated else bend)
    elif isinstance(layer, layers.Recurrent):
        words = [f"state of {layer.hidden}", "left to right" if layer.causal else "both ways"]
    elif model.family == "vit":
        words = [f"{layer.kernel} × {layer.kernel} patches", *["depthwise"] * layer.depthwise]
    else:
        words = [counted(layer.kernel, "token"), "causal" if layer.causal else "centred"]
        words += ["depthwise"] * layer.depthwise
    return " · ".join(["frozen"] * layer.frozen + words)


def stem_detail(model: ModelSpec, vocabulary: int | None) -> str:
    if isinstance(stem := model.stem, TokenStem):
        rows = f"{vocabulary:,} tokens" if vocabulary else "V tokens, set by the data"
        return rows + f" · {stem.segments} segments" * bool(stem.segments)
    return f"{stem.grid} × {stem.grid} patches" + " + class token" * stem.class_token


def head_detail(model: ModelSpec) -> str:
    if isinstance(head := model.head, ClassHead):
        vision = getattr(model.stem, "class_token", False)
        first = "the class token" if vision else "the first token"
        read = {"first": first, "mean": "the mean of all", "last": "the last token"}
        return f"reads {read[head.pooling]}"
    if head.tied:
        return "dense, then tied scores" if head.transform else "tied to the embedding"
    return "dense, then scores" if head.transform else "a score for each token"


def duration(seconds: float) -> str:
    units = (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60), ("s", 1))
    unit, size = next((entry for entry in units if seconds >= 2 * entry[1]), ("ms", 1e-3))
    return f"{seconds / size:,.{1 if seconds < 10 * size else 0}f} {unit}"
