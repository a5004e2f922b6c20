"""Llama and its relatives: rotary positions, RMSNorm and a gated feed-forward."""

from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from engine.interop.families.family import (
    ACTIVATION_NAMES,
    Config,
    Family,
    all_of,
    first_block,
    mixer,
    repeated,
)
from engine.recipe import ModelSpec
from engine.recipe.layers import FeedForward, Group, SelfAttention
from engine.recipe.model import Positions, RotaryStretch, TokenHead, TokenStem

STRETCH = {
    "factor": "factor",
    "low": "low_freq_factor",
    "high": "high_freq_factor",
    "context": "original_max_position_embeddings",
}


def read(kind: str, config: Config) -> ModelSpec:
    config.only("is_causal", True)
    bias = kind in ("llama", "qwen3") and bool(config.get("attention_bias"))
    attention = SelfAttention(
        heads=config["num_attention_heads"],
        key_value_heads=config.get("num_key_value_heads"),
        head_size=config.get("head_dim"),
        query_key_norm=kind == "qwen3",
        bias=bias or kind == "qwen2",
        output_bias=bias,
        attention_dropout=config.get("attention_dropout") or 0.0,
    )
    feed_forward = FeedForward(
        hidden=config["intermediate_size"],
        activation=config.activation("hidden_act"),
        gated=True,
        bias=kind == "llama" and bool(config.get("mlp_bias")),
    )
    blocks = Group(repeat=config["num_hidden_layers"]).repeat  # checked before it sizes a list
    decoder: tuple[Group, ...] = ()
    for window, alike in groupby(_windows(kind, config, blocks)):
        decoder += repeated(len(list(alike)), attention.replace(window=window), feed_forward)
    return ModelSpec(
        width=config["hidden_size"],
        context=config["max_position_embeddings"],
        norm_epsilon=config["rms_norm_eps"],
        stem=TokenStem(vocabulary=config["vocab_size"]),
        positions=_positions(config),
        decoder=decoder,
        head=TokenHead(tied=config["tie_word_embeddings"]),
    )


def write(kind: str, spec: ModelSpec) -> dict[str, Any]:
    attention, feed_forward, blocks = first_block(spec.decoder)
    config = {
        "hidden_size": spec.width,
        "max_position_embeddings": spec.context,
        "num_hidden_layers": blocks,
        "num_attention_heads": attention.heads,
        "num_key_value_heads": attention.shared_heads,
        "head_dim": attention.size_of_head(spec.width),
        "attention_dropout": attention.attention_dropout,
        "intermediate_size": feed_forward.hidden,
        "hidden_act": ACTIVATION_NAMES[feed_forward.activation][0],
        "rms_norm_eps": spec.norm_epsilon,
        "rope_theta": spec.positions.base,  # the spelling that every version reads
    }
    if stretch := spec.positions.stretch:
        scaling = {theirs: getattr(stretch, ours) for ours, theirs in STRETCH.items()}
        config["rope_scaling"] = {"rope_type": "llama3", **scaling}
    if kind in ("llama", "qwen3"):
        config["attention_bias"] = attention.bias or attention.output_bias
    windows = [layer.window for layer in all_of(SelfAttention, spec.decoder)]
    window = next(filter(None, windows), None)
    if kind == "llama":
        config["mlp_bias"] = feed_forward.bias
    else:
        config["sliding_window"] = window
    if kind.startswith("qwen") and window:
        config["use_sliding_window"] = True
        config["layer_types"] = ["sliding_attention" if w else "full_attention" for w in windows]
    return config


def _positions(config: Config) -> Positions:
    """Older configs keep the base at the top, and newer ones inside `rope_parameters`."""
    rope = Config(config.get("rope_scaling") or config.get("rope_parameters") or {})
    rope.setdefault("rope_type", rope.get("type"))
    rope.setdefault("original_max_position_embeddings", config["max_position_embeddings"])
    rope.only("rope_type", "default", "llama3")
    for table in (config, rope):
        table.only("partial_rotary_factor", 1)
        table.only("rope_interleaved", False)
    stretch = None
    if rope["rope_type"] == "llama3":
        stretch = RotaryStretch(**{ours: rope[theirs] for ours, theirs in STRETCH.items()})
    base = rope.get("rope_theta") or config.get("rope_theta") or 10_000.0
    return Positions(kind="rotary", base=base, stretch=stretch)


def _windows(kind: str, config: Config, blocks: int) -> list[int | None]:
    if kind == "mistral":
        config.only("layer_types")
        return [config["sliding_window"]] * blocks
    if kind == "llama" or not config.get("use_sliding_window"):
        return [None] * blocks
    sliding = [block >= config["max_window_layers"] for block in range(blocks)]
    if types := config.get("layer_types"):
        sliding = [name == "sliding_attention" for name in types]
    return [config["sliding_window"] if slides else None for slides in sliding]


LLAMA = Family(
    name="llama",
    title="Llama",
    prefix="model.",
    architectures={"tokens": "LlamaForCausalLM"},
    other_architectures=("LLaMAForCausalLM",),
    defaults={
        "hidden_act": "silu",
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": False,
    },
    read=partial(read, "llama"),
    write=partial(write, "llama"),
    names={"stem.tokens": "model.embed_tokens", "decoder.norm": "model.norm"},
    blocks={
        "decoder": (
            "model.layers.{}.",
            (
                mixer(
                    "input_layernorm",
                    "self_attn.",
                    query="q_proj",
                    key="k_proj",
                    value="v_proj",
                    output="o_proj",
                    query_norm="q_norm",
                    key_norm="k_norm",
                ),
                mixer(
                    "post_attention_layernorm",
                    "mlp.",
                    gate="gate_proj",
                    up="up_proj",
                    output="down_proj",
                ),
            ),
        )
    },
    heads={"tokens": {"head.output": "lm_head"}},
    spare=r"rotary_emb\.inv_freq$",
)


def _variant(title: str, **defaults: Any) -> Family:
    kind = title.lower()
    return replace(
        LLAMA,
        name=kind,
        title=title,
        architectures={"tokens": f"{title}ForCausalLM"},
        defaults={**LLAMA.defaults, "sliding_window": 4096, **defaults},
        read=partial(read, kind),
        write=partial(write, kind),
    )


MISTRAL = _variant("Mistral", max_position_embeddings=131072, num_key_value_heads=8)
QWEN2 = _variant("Qwen2", max_position_embeddings=32768, max_window_layers=28)
QWEN3 = _variant("Qwen3", max_position_embeddings=32768, max_window_layers=28, head_dim=128)
