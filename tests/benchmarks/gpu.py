"""The GPU benchmarks in one go, within a time limit. They need neither Qt nor a network.

Parts run in the order given. Those that the limit leaves out are named, to be run next.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from tables import parser_for

LARGE = "gpt2-124m", "bert-base", "vit-b16", "transformer-base"
PARTS = {  # a script and its arguments
    "shakespeare": ("gpu_quality.py", "shakespeare"),
    "fashion-mnist": ("gpu_quality.py", "fashion-mnist"),
    "multi30k": ("gpu_quality.py", "multi30k"),
    "generation": ("generation.py",),
    **{name: ("gpu_steps.py", name) for name in LARGE},
}


def command(name, options):
    """None where the part's files were not given."""
    script, *arguments = PARTS[name]
    if name == "generation":
        return options.models and [script, *options.models]
    if name in ("fashion-mnist", "multi30k"):
        if not (folder := getattr(options, name.replace("-", "_"))):
            return None
        arguments += [f"--{name}", folder]
    return [script, *arguments, *["--write"] * options.write]


def ends_within(seconds, script, *arguments):
    child = psutil.Popen([sys.executable, Path(__file__).with_name(script), *arguments])
    try:
        return child.wait(seconds) == 0
    except psutil.TimeoutExpired:
        for process in [*child.children(recursive=True), child]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return False


if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, seeds=None)
    parser.add_argument("--fashion-mnist", help="a folder with the four IDX files")
    parser.add_argument("--multi30k", help="a folder with train, val and test_2016_flickr")
    parser.add_argument("--models", nargs="+", help="Hugging Face folders to generate with")
    parser.add_argument("--seconds", type=float, default=470)
    options = parser.parse_args()
    deadline, left = time.monotonic() + options.seconds, []
    for name in options.names:
        seconds, words = deadline - time.monotonic(), command(name, options)
        if not words:
            print(f"{name}: its files were not given.")
        elif seconds <= 0 or not ends_within(seconds, *words):
            left.append(name)
    sys.exit(f"Failed or out of time: {' '.join(left)}" if left else 0)
