"""The layers that a stack is built from. Each is one residual step around one mixer."""

from typing import Annotated, Literal

from pydantic import Field

from engine.recipe.fields import Table, setting

MOST_REPEATS = 1000

Norm = Literal["layer", "rms", "none"]
Activation = Literal["relu", "gelu", "gelu-tanh", "relu-squared", "silu"]


class BaseLayer(Table):
    norm: Norm = setting(
        "rms", "Keeps the numbers at a steady size. RMS is LayerNorm without centring, and cheaper."
    )
    placement: Literal["before", "after"] = setting(
        "before",
        "Where the norm sits. After the addition is the 2017 design; before the mixer trains "
        "more steadily in deep stacks.",
    )
    residual: bool = setting(
        True, "Add the layer's result to its input. Switch it off to see why deep stacks need it."
    )
    dropout: float = setting(
        0.0,
        "The share of the layer's output zeroed in training. Raise it if the model overfits.",
        ge=0,
        lt=1,
    )
    frozen: bool = setting(
        False,
        "Leave this layer's weights as they are, to fine-tune faster and forget less.",
        advanced=True,
    )


class BaseAttention(BaseLayer):
    heads: int = setting(
        4,
        "How many ways of looking run side by side. More heads see more relations, each in "
        "fewer dimensions.",
        ge=1,
        le=1024,
    )
    key_value_heads: int | None = setting(
        None,
        "Heads can share keys and values, which shrinks the generation cache. Unset, each head "
        "has its own.",
        ge=1,
        le=1024,
    )
    head_size: int | None = setting(
        None,
        "The size of each head's vectors. Unset, the heads split the width between them.",
        ge=1,
        le=4096,
    )
    scaled: bool = setting(
        True,
        "Divide scores by the square root of the head size. Without it, softmax saturates in "
        "wide heads.",
    )
    query_key_norm: bool = setting(
        False, "Normalise queries and keys, which bounds the scores and allows higher rates."
    )
    bias: bool = setting(
        False,
        "Add a learned offset to queries, keys and values, as GPT-2 and BERT do.",
        advanced=True,
    )
    output_bias: bool = setting(
        False, "Add a learned offset to the layer's output, as GPT-2 and BERT do.", advanced=True
    )
    attention_dropout: float = setting(
        0.0,
        "The share of attention weights zeroed in training, so that no one link is relied on.",
        ge=0,
        lt=1,
        advanced=True,
    )

    @property
    def shared_heads(self) -> int:
        return self.key_value_heads or self.heads

    def size_of_head(self, width: int) -> int:
        return self.head_size or width // self.heads


class SelfAttention(BaseAttention):
    """Each token gathers from the other tokens of its own sequence."""

    kind: Literal["attention"] = "attention"
    causal: bool = setting(
        True, "Read only earlier tokens, as a decoder must. Off, it reads both ways, like BERT."
    )
    window: int | None = setting(
        None,
        "Read only tokens nearer than this, so that cost grows with length and not with its "
        "square. Unset, it reads everything.",
        unit="tokens",
        ge=1,
    )


class CrossAttention(BaseAttention):
    """Each decoder token gathers from the encoder's output."""

    kind: Literal["cross-attention"] = "cross-attention"


class BaseFeedForward(BaseLayer):
    hidden: int = setting(
        512,
        "How many neurons. Most of a model's knowledge lives here; four times the width is usual.",
        ge=1,
        le=2**20,
    )
    activation: Activation = setting(
        "gelu", "The bend in each neuron. The paper used ReLU, BERT GELU, and Llama a gated SiLU."
    )
    gated: bool = setting(
        False, "Multiply each neuron by a second projection. It learns more for its parameters."
    )
    bias: bool = setting(
        False, "Add learned offsets to the projections, as GPT-2 and BERT do.", advanced=True
    )


class FeedForward(BaseFeedForward):
    """A small network applied to each token alone."""

    kind: Literal["feed-forward"] = "feed-forward"


class Experts(BaseFeedForward):
    """Several feed-forward networks, of which a router picks a few for each token."""

    kind: Literal["experts"] = "experts"
    experts: int = setting(
        4, "How many networks to pick from. More adds parameters but little work.", ge=2, le=512
    )
    top_k: int = setting(
        2, "How many experts each token visits. Work grows with this number.", ge=1, le=512
    )
    balance: float = setting(
        0.01,
        "The weight of a loss that spreads tokens over the experts. Raise it if some sit idle.",
        ge=0,
    )


class Recurrent(BaseLayer):
    """An LSTM: it reads one token at a time and carries a state of fixed size."""

    kind: Literal["lstm"] = "lstm"
    hidden: int = setting(
        128, "The size of the state. All that is remembered must fit in it.", ge=1, le=2**16
    )
    causal: bool = setting(
        True, "Read left to right only, as a decoder must. Off, a second LSTM reads backwards."
    )


class Convolution(BaseLayer):
    """Each token mixes with its neighbours, along the text or over the grid of patches."""

    kind: Literal["convolution"] = "convolution"
    kernel: int = setting(
        3, "How many neighbours, along each axis. Wider sees further per layer.", ge=1, le=255
    )
    causal: bool = setting(
        True, "Read only earlier tokens, as a decoder must. Off, the kernel is centred."
    )
    depthwise: bool = setting(
        False, "Filter each channel alone, which makes wide kernels far cheaper."
    )
    activation: Activation = setting("gelu", "The bend between the filter and the projection.")


Layer = Annotated[
    SelfAttention | CrossAttention | FeedForward | Experts | Recurrent | Convolution,
    Field(discriminator="kind"),
]


class Group(Table):
    """Layers that repeat together. One repeat is a block, and each block has its own weights."""

    repeat: int = setting(
        1,
        "How many times these layers are stacked. Depth allows longer reasoning.",
        ge=1,
        le=MOST_REPEATS,
    )
    source_block: int | None = setting(
        None,
        "The block of the pretrained model, from 0, whose weights the first repeat starts from. "
        "Unset, the group starts afresh.",
        ge=0,
        advanced=True,
    )
    layers: tuple[Layer, ...] = ()


def unrolled(stack: tuple[Group, ...]) -> list[Layer]:
    """Every layer of a stack, in the order it runs."""
    return [layer for group in stack for layer in group.layers * group.repeat]
