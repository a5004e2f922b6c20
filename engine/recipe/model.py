"""The `model` table: a stem, one or two stacks, and a head."""

from typing import Annotated, Literal

from pydantic import Field

from engine.recipe.fields import Table, setting
from engine.recipe.layers import Activation, Group, Norm

MOST_CLASSES = 100_000

Family = Literal["decoder", "encoder", "encoder-decoder", "vit"]


class BaseStem(Table):
    norm: Norm = setting(
        "none", "Normalise the embeddings before the first layer, as BERT does.", advanced=True
    )
    dropout: float = setting(
        0.0,
        "The share of the embeddings zeroed in training. Raise it if the model overfits.",
        ge=0,
        lt=1,
    )
    frozen: bool = setting(
        False, "Leave the embeddings as they are while fine-tuning.", advanced=True
    )


class TokenStem(BaseStem):
    """Looks up a learned vector for each token."""

    kind: Literal["tokens"] = "tokens"
    vocabulary: int | None = setting(
        None,
        "Rows in the embedding table. Unset, it has one for each of the tokenizer's tokens.",
        unit="tokens",
        ge=1,
        le=2**22,
    )
    scaled: bool = setting(
        False,
        "Multiply embeddings by the square root of the width, as the 2017 paper does, so that "
        "sinusoids do not drown them.",
        advanced=True,
    )
    segments: int = setting(
        0,
        "Learned vectors that tell the sentences of a pair apart. BERT has two.",
        ge=0,
        le=16,
        advanced=True,
    )


class PatchStem(BaseStem):
    """Cuts a picture into squares and projects each to a vector."""

    kind: Literal["patches"] = "patches"
    image_size: int = setting(
        32, "Pictures are resized to a square of this side.", unit="pixels", ge=1, le=4096
    )
    patch_size: int = setting(
        4,
        "The side of each patch. Halving it shows finer detail for four times the tokens.",
        unit="pixels",
        ge=1,
        le=4096,
    )
    channels: Literal[1, 3] = setting(3, "1 reads pictures as grey and 3 in colour.")
    class_token: bool = setting(
        True, "Put a learned token before the patches, to gather what the head will read."
    )
    mean: tuple[float, ...] = setting(
        (0.5,),
        "Subtracted from pixels in 0 to 1: one value, or one for each channel.",
        advanced=True,
    )
    deviation: tuple[Annotated[float, Field(gt=0)], ...] = setting(
        (0.5,), "Pixels are then divided by this: one value, or one a channel.", advanced=True
    )
    resample: Literal["bilinear", "bicubic"] = setting(
        "bilinear", "How pictures are resized. Match what the model was trained on.", advanced=True
    )

    @property
    def grid(self) -> int:
        """Patches along each side."""
        return self.image_size // self.patch_size


class TokenHead(Table):
    """Scores every token of the vocabulary at every position."""

    kind: Literal["tokens"] = "tokens"
    tied: bool = setting(
        False, "Score with the embedding table itself, which saves a table of parameters."
    )
    bias: bool = setting(False, "Add a learned offset to each token's score.", advanced=True)
    transform: Activation | None = setting(
        None,
        "A dense layer with this activation and a LayerNorm before scoring, as BERT has.",
        advanced=True,
    )
    scaled: bool = setting(
        False, "Divide by the square root of the width before scoring, as T5 does.", advanced=True
    )


class ClassHead(Table):
    """Scores each class from one summary of the whole input."""

    kind: Literal["classes"] = "classes"
    classes: int | None = setting(
        None, "How many classes. Unset, as many as the data has.", ge=1, le=MOST_CLASSES
    )
    pooling: Literal["first", "mean", "last"] = setting(
        "first",
        "What is read: the first token ([CLS]), the mean of all, which small models learn "
        "sooner, or the last, the only one that has seen everything in a decoder.",
    )
    pooler: Literal["none", "tanh", "relu"] = setting(
        "none", "A dense layer before scoring. BERT's ends in tanh.", advanced=True
    )
    dropout: float = setting(
        0.0,
        "The share of the summary zeroed in training. Raise it if the model overfits.",
        ge=0,
        lt=1,
    )


class RotaryStretch(Table):
    """Llama 3's way to a longer context: slow rotations are made slower still."""

    factor: float = setting(8.0, "How much the slowest rotations are slowed.", ge=1)
    low: float = setting(1.0, "Pairs that turn fewer times than this are fully slowed.", gt=0)
    high: float = setting(4.0, "Pairs that turn more times than this are left alone.", gt=0)
    context: int = setting(8192, "The length over which turns are counted.", unit="tokens", ge=1)


class Positions(Table):
    kind: Literal["rotary", "learned", "sinusoidal", "relative", "alibi", "none"] = setting(
        "rotary",
        "How the model learns word order. Learned and sinusoidal vectors are added to the "
        "embeddings; rotary turns queries and keys; relative (T5) and ALiBi shift the scores.",
    )
    base: float = setting(
        10_000.0,
        "The longest wavelength of rotary and sinusoidal positions. Raise it for long contexts.",
        gt=1,
        advanced=True,
    )
    offset: int = setting(
        0, "Unused rows before the first learned position. RoBERTa has two.", ge=0, advanced=True
    )
    buckets: int = setting(
        32, "How many ranges of distance relative positions tell apart.", ge=4, advanced=True
    )
    max_distance: int = setting(
        128,
        "Relative positions treat all that is further away than this alike.",
        unit="tokens",
        ge=4,
        advanced=True,
    )
    stretch: RotaryStretch | None = setting(
        None, "Llama 3's scaling of rotary positions.", advanced=True
    )


class ModelSpec(Table):
    pretrained: str | None = setting(
        None, "A hub name, a Hugging Face folder or a run whose weights training starts from."
    )
    width: int = setting(
        128,
        "The size of each token's vector in the residual stream. Cost grows with its square.",
        ge=1,
        le=2**16,
    )
    context: int = setting(
        64,
        "The most tokens read at once. Attention's cost grows with its square.",
        unit="tokens",
        ge=2,
        le=2**20,
    )
    final_norm: Norm = setting(
        "rms", "A norm at the end of each stack, which layers with the norm before them need."
    )
    norm_epsilon: float = setting(
        1e-6, "Added inside every norm so that it never divides by zero.", gt=0, advanced=True
    )
    stochastic_depth: float = setting(
        0.0,
        "How often the last layer is skipped in training; earlier ones are skipped less. It "
        "curbs overfitting in deep models.",
        ge=0,
        lt=1,
        advanced=True,
    )
    stem: Annotated[TokenStem | PatchStem, Field(discriminator="kind")] = TokenStem()
    positions: Positions = Positions()
    encoder: tuple[Group, ...] = ()
    decoder: tuple[Group, ...] = ()
    head: Annotated[TokenHead | ClassHead, Field(discriminator="kind")] = TokenHead()

    @property
    def family(self) -> Family:
        if isinstance(self.stem, PatchStem):
            return "vit"
        if self.encoder:
            return "encoder-decoder" if self.decoder else "encoder"
        return "decoder"

    @property
    def length(self) -> int:
        """The longest sequence that a stack sees."""
        if isinstance(self.stem, PatchStem):
            return self.stem.grid**2 + self.stem.class_token
        return self.context
