"""Time to the final score of the `transformers` Trainer, on the same data and the same test.

The Trainer takes its steps; we take fewer, with default settings. A ratio counts only where our
score is at least the Trainer's. Whole commands include scoring the test file.
"""

import tempfile
from pathlib import Path

from commands import python, studio, trained
from splits import DATA, tatoeba
from tables import Table, median, parser_for, spread

PEER = Path(__file__).with_name("trainer.py")


def sst2(home, options):
    """Our run validates on a few sentences: its final validation is not the peer's work."""
    train, name = options.sst2 / "train.tsv", "distilbert/distilbert-base-uncased"
    lines = (options.sst2 / "dev.tsv").read_text(encoding="utf-8").splitlines(keepends=True)
    (home / "dev.tsv").write_text("".join(lines[:65]), encoding="utf-8")
    recipe = home / "tune.toml"
    studio(home, "finetune", name, "--data", train, "--classify", "--out", recipe)
    ours = [recipe, "--set", f"data.validation_path={home / 'dev.tsv'}"]
    return ours, train, options.sst2 / "test.tsv"


def vit(home, _):
    files = (DATA / f"fashion-mnist/{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    return ["vit-tiny"], *files


def translator(home, _):
    train, test = tatoeba(home)
    return ["translator-tiny", "--data", train], train, test


WORK = {  # the files, the row, the score, the Trainer's steps and ours
    "sst2": (sst2, "DistilBERT on SST-2", "accuracy", 100, 50),
    "vit": (vit, "ViT on Fashion-MNIST", "accuracy", 1800, 500),
    "translator": (translator, "Translator on Tatoeba", "bleu", 800, 320),
}


def race(name, home, options):
    files, _, key, their_steps, our_steps = WORK[name]
    (recipe, *arguments), train, test = files(home, options)
    for seed in range(options.seeds):
        theirs = python(home, PEER, name, train, test, "--steps", their_steps, "--seed", seed)
        ours = trained(home, recipe, seed, *arguments, **{"train.steps": our_steps})
        scored = studio(home, "eval", ours["run"], "--data", test)
        yield theirs, ours | {"score": scored[key], "seconds": ours["seconds"] + scored["seconds"]}


if __name__ == "__main__":
    parser = parser_for(__doc__, WORK)
    parser.add_argument("--sst2", type=Path, help="a folder with train.tsv, dev.tsv and test.tsv")
    options = parser.parse_args()
    header = "Work", "Steps: Trainer, ours", "Trainer's score", "Our score"
    table = Table(options.write, *header, "In steps, s", "Whole commands, s")
    for name in options.names:
        if name == "sst2" and not options.sst2:
            continue
        _, title, key, *steps = WORK[name]
        with tempfile.TemporaryDirectory() as home:
            sides = list(zip(*race(name, Path(home), options), strict=True))
        scores = [spread(rows, "score", ".1f" if key == "bleu" else ".1%") for rows in sides]
        times = [[median(rows, time) for rows in sides] for time in ("train_seconds", "seconds")]
        ratios = [f"{theirs:.1f} / {ours:.1f} = **{theirs / ours:.1f}x**" for theirs, ours in times]
        table.add(title, ", ".join(map(str, steps)), *scores, *ratios)
