"""A run's state, figures and data, in words."""

from collections.abc import Mapping
from pathlib import Path

from engine.recipe.files import GENERATED
from engine.runs import Summary
from studio.widgets.numbers import MISSING, short

TONES = {
    "preparing": "accent",
    "running": "accent",
    "paused": "warning",
    "finished": "success",
    "failed": "danger",
    "crashed": "danger",
}
FAMILIES = {
    "decoder": "Decoder",
    "encoder": "Encoder",
    "encoder-decoder": "Encoder-decoder",
    "vit": "Vision",
}
SCORES = {  # the first that a run has is its headline
    "val_bleu": "BLEU",
    "val_chrf": "chrF",
    "val_bits_per_byte": "Bits per byte",
    "val_accuracy": "Accuracy",
    "val_macro_f1": "Macro F1",
    "val_perplexity": "Perplexity",
}
PERCENT = ("val_accuracy", "val_macro_f1", "utilisation")


def written(key: str, value: float | None) -> str:
    if value is None:
        return MISSING
    if key in PERCENT:
        return f"{value:.1%}"
    return f"{value:.3f}" if key.endswith("loss") and 0.01 <= value < 100 else short(value, 3)


def scores(found: Mapping[str, float]) -> list[tuple[str, str]]:
    """The names and values of the scores among a validation's figures."""
    return [(name, written(key, found[key])) for key, name in SCORES.items() if key in found]


def headline(summary: Summary) -> str:
    """The validation figure that says most about a run, such as `BLEU 31.3`."""
    return " ".join(next(iter(scores(summary.validation)), ()))


def state(summary: Summary) -> str:
    return "Training" if summary.state == "running" else summary.state.capitalize()


def data_name(source: str | None) -> str:
    """`shakespeare` for sample:shakespeare, and a file's name for its path."""
    if not source:
        return "no data"
    return source.partition(":")[2] if source.startswith(GENERATED) else Path(source).name


def run_name(source: str | None) -> str:
    """After the data: its file or, for one such as train.csv, that file's folder."""
    name = Path(data_name(source)).stem
    return (Path(source or "").parent.name or name) if name == "train" else name
