"""Quality in a minute on a GPU. It needs neither Qt nor a network.

--fashion-mnist is a folder with the four IDX files; --multi30k has train, val and
test_2016_flickr, each as .de and .en. --steps shortens every run, to try the script.
"""

import sys
import tempfile
from pathlib import Path

from commands import ROOT, tested, trained
from tables import Table, parser_for, spread

sys.path.insert(0, str(ROOT))
from engine.runs import Run

RECIPES = Path(__file__).parent / "recipes"


def shakespeare(home, seed, _, **settings):
    result = trained(home, "gpt-small", seed, **settings)
    rows = Run(result["run"]).metrics().rows()
    half, last = rows[len(rows) // 2 - 1], rows[-1]  # by then compiling and recording are done
    step = (last["seconds"] - half["seconds"]) / (last["step"] - half["step"])
    there = [row["seconds"] for row in rows if row.get("val_loss", 9) <= 1.47]
    when = f"after {there[0]:.1f} s in steps" if there else "never"
    print(f"At 1.47 {when}; {1e3 * step:.1f} ms a step.", file=sys.stderr)
    return result | {"score": result["val_loss"]}


def fashion_mnist(home, seed, folder, **settings):
    data = folder / "train-images-idx3-ubyte.gz"
    result = trained(home, RECIPES / "fashion-mnist.toml", seed, "--data", data, **settings)
    return tested(home, result, folder / "t10k-images-idx3-ubyte.gz", "accuracy")


def multi30k(home, seed, folder, **settings):
    settings |= {
        "data.target_path": folder / "train.en",
        "data.validation_path": folder / "val.de",
        "data.validation_target_path": folder / "val.en",
    }
    data = folder / "train.de"
    result = trained(home, RECIPES / "multi30k.toml", seed, "--data", data, **settings)
    source, target = (folder / f"test_2016_flickr.{language}" for language in ("de", "en"))
    return tested(home, result, source, "bleu", **{"data.target_path": target})


BENCHMARKS = {  # the function, its row and the target
    "shakespeare": (shakespeare, "`gpt-small`: validation loss", "1.47"),
    "fashion-mnist": (fashion_mnist, "Fashion-MNIST: test accuracy", "0.93 in 60 s"),
    "multi30k": (multi30k, "Multi30k: lower-cased sacreBLEU", "38 in 60 s"),
}

if __name__ == "__main__":
    parser = parser_for(__doc__, BENCHMARKS, seeds=1)
    parser.add_argument("--fashion-mnist", type=Path)
    parser.add_argument("--multi30k", type=Path)
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    shorter = {"train.steps": options.steps} if options.steps else {}
    table = Table(options.write, "On a GPU", "Target", "Score", "In steps, s", "Whole command, s")
    for name in options.names:
        benchmark, *row = BENCHMARKS[name]
        if folder := getattr(options, name.replace("-", "_"), "bundled"):
            with tempfile.TemporaryDirectory() as home:
                rows = [benchmark(Path(home), s, folder, **shorter) for s in range(options.seeds)]
            table.add(
                *row, *(spread(rows, k, ".4g") for k in ("score", "train_seconds", "seconds"))
            )
