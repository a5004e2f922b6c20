"""What else a user waits for at the command line, at a usual size and at ten times it.

The small inputs are a tenth of the large: text, pairs, or the weights of a model.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from commands import ROOT, python, studio, trained
from splits import DATA
from tables import Table, parser_for

LOAD = "import engine, sys; engine.load(sys.argv[1]).logits('To be'); print('{}')"
WRITE = (
    "import engine, sys; "
    "engine.load(sys.argv[1]).generate('A', max_tokens=int(sys.argv[2])); print('{}')"
)


def help_seconds():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "studio", "--help"], cwd=ROOT, capture_output=True)
    return time.perf_counter() - began


def waits(home, times, translator):
    """Time and memory for each command, with inputs `times` the usual size."""
    play = (DATA / "shakespeare/input.txt").read_text(encoding="utf-8")
    pairs = (DATA / "tatoeba/spa.txt").read_text(encoding="utf-8").splitlines(keepends=True)
    files = {
        "corpus.txt": "".join(play.replace("e", "e" * (n + 1)) for n in range(times))[
            : times * 10**6
        ],
        "short.txt": play[:20_000],
        "held.txt": play[: times * 10**4],
        "pairs.tsv": "".join(["source\ttarget\n", *pairs[:: 250 // times]]),
    }
    for name, text in files.items():
        (home / name).write_text(text, encoding="utf-8")
    deep = {"model.width": 256, "model.layers.hidden": 1024, "model.decoder.0.repeat": times}
    start = trained(home, "gpt-tiny", 0, "--data", home / "short.txt", **deep, **{"train.steps": 1})
    run, bpe = start["run"], {"data.tokenizer.kind": "bpe"}
    small = trained(home, "gpt-tiny", 0, "--data", home / "held.txt", **{"train.steps": 1})["run"]
    results = {
        "`data`, training a BPE tokenizer: 1 MB": studio(
            home, "data", "gpt-tiny", "--data", home / "corpus.txt", **bpe
        ),
        "The same again, from the cache": studio(
            home, "data", "gpt-tiny", "--data", home / "corpus.txt", **bpe
        ),
        "`train` for one step, validating and saving: 1M weights": start,
        "`engine.load` and one pass: 1M weights": python(home, "-c", LOAD, run),
        "`export --format hf`: 1M weights": studio(
            home, "export", run, "--format", "hf", "--out", home / "hf"
        ),
        "`export --format onnx`: 1M weights": studio(
            home, "export", run, "--format", "onnx", "--out", home / "model.onnx"
        ),
        "`attention` as a PNG: 4 heads": studio(
            home, "attention", run, play[:60], "--out", home / "heads.png"
        ),
        "`generate`: 100 tokens": studio(home, "generate", small, "A", "--max-tokens", 100 * times),
        "`model.generate` in Python: 100 tokens": python(home, "-c", WRITE, small, 100 * times),
        "`fewshot`: 10 questions": studio(
            home, "fewshot", small, "present-past", "--shots", "0,1,2", "--limit", 10 * times
        ),
        "`eval`: 10 kB of text": studio(home, "eval", small, "--data", home / "held.txt"),
        "`eval` with beam search: 100 sentences": studio(
            home, "eval", translator, "--data", home / "pairs.tsv"
        ),
    }
    return {
        title: "{seconds:.1f} s, {megabytes:.0f} MB".format(**result)
        for title, result in results.items()
    }


if __name__ == "__main__":
    parser = parser_for(__doc__, seeds=None)
    parser.add_argument("translator", type=Path, help="a run of translator-tiny")
    options = parser.parse_args()
    table = Table(options.write, "Whole command", "Time and peak memory", "At ten times the size")
    table.add("`--help`", f"{sorted(help_seconds() for _ in range(5))[2]:.2f} s", "")
    sizes = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as home:
            sizes.append(waits(Path(home), times, options.translator))
    for title in sizes[0]:
        table.add(title, *(size[title] for size in sizes))
