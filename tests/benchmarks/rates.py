"""The default optimizer and rates beside AdamW at three rates, on designs and data not tuned on.

Each figure is the validation loss after the same steps, so lower is better.
"""

import tempfile
from pathlib import Path

from commands import trained
from tables import Table, parser_for, spread

RATES = (1e-3, 3e-3, 1e-2)


def designs(options):
    """Each one's preset, data, and changes."""
    english, german = (options.multi30k / f"val.{language}" for language in ("en", "de"))
    text = options.multi30k / "train.de"
    return {
        "Decoder, width 32, 8 blocks, batch 8, 400 steps, German text": (
            "gpt-tiny",
            text,
            {"model.width": 32, "model.decoder.0.repeat": 8, "model.layers.hidden": 64}
            | {"train.batch_size": 8, "train.steps": 400, "data.validation_fraction": 0.01},
        ),
        "Decoder, width 256, 1 block, batch 16, 120 steps, German text": (
            "gpt-tiny",
            text,
            {"model.width": 256, "model.decoder.0.repeat": 1, "train.steps": 120}
            | {"data.validation_fraction": 0.01},
        ),
        "Decoder, width 48, 2 blocks, batch 8, 4,000 steps, German text": (
            "gpt-tiny",
            text,
            {"model.width": 48, "model.decoder.0.repeat": 2, "model.layers.hidden": 96}
            | {"train.batch_size": 8, "train.steps": 4000, "data.validation_fraction": 0.03},
        ),
        "Post-norm translator, width 64, batch 32, 250 steps, Multi30k": (
            "translator-tiny",
            text,
            {"model.width": 64, "model.layers.hidden": 128, "model.layers.placement": "after"}
            | {"train.batch_size": 32, "train.steps": 250, "data.tokenizer.vocabulary": 1000}
            | {"data.target_path": options.multi30k / "train.en"}
            | {"data.validation_path": german, "data.validation_target_path": english},
        ),
        "ViT, width 48, batch 32, 400 steps, EuroSAT": (
            "vit-tiny",
            options.eurosat,
            {"model.width": 48, "model.stem.image_size": 32, "model.stem.patch_size": 8}
            | {"model.stem.channels": 3, "train.batch_size": 32, "train.steps": 400}
            | {"data.validation_fraction": 0.3},
        ),
    }


if __name__ == "__main__":
    parser = parser_for(__doc__, seeds=1)
    parser.add_argument("--multi30k", type=Path, required=True)
    parser.add_argument("--eurosat", type=Path, required=True)
    options = parser.parse_args()
    table = Table(options.write, "Design", "Default", *(f"AdamW {rate:g}" for rate in RATES))
    unset = {"train.learning_rate": "", "train.muon_rate": ""}
    adamw = [{"train.optimizer": "adamw", "train.learning_rate": rate} for rate in RATES]
    with tempfile.TemporaryDirectory() as home:
        for title, (preset, data, changes) in designs(options).items():
            runs = [
                [
                    trained(Path(home), preset, seed, "--data", data, **changes, **optimizer)
                    for seed in range(options.seeds)
                ]
                for optimizer in (unset, *adamw)
            ]
            table.add(title, *(spread(rows, "val_loss", ".3f") for rows in runs))
