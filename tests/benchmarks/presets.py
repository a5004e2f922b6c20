"""What the tiny presets reach with their default settings, and how soon.

Times are of whole commands. Each benchmark's first seed starts with no cache.
"""

import json
import tempfile
from pathlib import Path

from commands import tested, trained
from splits import DATA, tatoeba, ten_a_class
from tables import Table, median, parser_for, spread

STEPS_TO_1_88 = 205


def race(home, seed):
    result = trained(home, "gpt-tiny", seed, **{"train.steps": STEPS_TO_1_88})
    return result | {"score": result["val_loss"]}


def gpt(home, seed):
    result = trained(home, "gpt-tiny", seed)
    return result | {"score": result["val_loss"]}


def induction(home, seed):
    result = trained(home, "induction", seed)
    return result | {"score": result["val_accuracy"]}


def classifier(home, seed):
    result = trained(home, "classifier-tiny", seed)
    return tested(home, result, DATA / "banking77/test.csv", "accuracy")


def vit(home, seed):
    result = trained(home, "vit-tiny", seed)
    return tested(home, result, DATA / "fashion-mnist/t10k-images-idx3-ubyte.gz", "accuracy")


def translator(home, seed):
    train, test = tatoeba(home)
    return tested(home, trained(home, "translator-tiny", seed, "--data", train), test, "bleu")


def bert(home, seed):
    """Ten examples a class, after pre-training and from scratch, with the same model and budget."""
    result, data = trained(home, "bert-tiny", seed), ten_a_class(home, seed)
    few = {"train.steps": 300, "train.batch_size": 32, "train.label_smoothing": 0.1}
    few["train.eval_every"] = 300  # so the last weights count: 77 examples cannot pick the best
    few["model.head"] = '{ kind = "classes", pooling = "mean" }'
    starts = {
        "score": {"model.pretrained": result["run"]},
        "from_scratch": {"data.tokenizer.path": f"{result['run']}/tokenizer.json"},
    }
    for name, start in starts.items():
        run = trained(home, "bert-tiny", seed, "--data", data, **few, **start)
        result[name] = tested(home, run, DATA / "banking77/test.csv", "accuracy")["score"]
    return result


def beside_steps(result):
    """The share of a run, from its first step, spent on validation, samples and saving."""
    lines = (Path(result["run"]) / "events.jsonl").read_text(encoding="utf-8").splitlines()
    times = {event["kind"]: event["time"] for event in map(json.loads, lines)}
    return {"beside": 1 - result["train_seconds"] / (times["finish"] - times["start"])}


BENCHMARKS = {  # the function, its row, the target, and the form of its score
    "race": (race, f"`gpt-tiny`, {STEPS_TO_1_88} steps: validation loss", "1.88", ".3f"),
    "gpt": (gpt, "`gpt-tiny`: validation loss", "about 40 s", ".3f"),
    "induction": (induction, "`induction`: accuracy on the repeated part", "95% in 15 s", ".1%"),
    "classifier": (classifier, "`classifier-tiny`: test accuracy", "89% in 45 s", ".1%"),
    "vit": (vit, "`vit-tiny`: test accuracy", "84% in 45 s", ".1%"),
    "translator": (translator, "`translator-tiny`: BLEU on unseen sources", "30 in 120 s", ".1f"),
    "bert": (bert, "`bert-tiny`, fine-tuned on 10 a class: test accuracy", "", ".1%"),
}

if __name__ == "__main__":
    options = parser_for(__doc__, BENCHMARKS).parse_args()
    header = "Preset", "Target", "Score", "In steps, s", "Beside steps", "Whole command, s"
    table = Table(options.write, *header)
    for name in options.names:
        benchmark, title, target, form = BENCHMARKS[name]
        with tempfile.TemporaryDirectory() as home:
            rows = [benchmark(Path(home), seed) for seed in range(options.seeds)]
            rows = [row | beside_steps(row) for row in rows]
        target = target or f"above scratch: {spread(rows, 'from_scratch', form)}"
        steps = f"{median(rows, 'train_seconds'):.1f}", f"{median(rows, 'beside'):.0%}"
        table.add(
            title, target, spread(rows, "score", form), *steps, spread(rows, "seconds", ".1f")
        )
