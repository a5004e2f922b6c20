"""Running commands as a user would, for the benchmarks that time them whole."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(home, *arguments):
    """The JSON on a command's last line, with its whole `seconds` and its peak `megabytes`.

    Caches are in `home`.
    """
    environment = os.environ | {"TRANSFORMER_STUDIO_HOME": str(home), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, *map(str, arguments)]
    began = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    costs = {"seconds": time.perf_counter() - began, "megabytes": usage.ru_maxrss / 1e3}
    return json.loads(output.splitlines()[-1]) | costs


def studio(home, *arguments, **settings):
    sets = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    return python(home, "-m", "engine", *arguments, *sets, "--json")


def trained(home, recipe, seed, *arguments, **settings):
    run = Path(tempfile.mkdtemp(dir=home)) / "run"
    return studio(
        home, "train", recipe, "--out", run, *arguments, **settings, **{"train.seed": seed}
    )


def tested(home, result, data, key, **settings):
    """The result, with the `score` of its run on other data."""
    return result | {"score": studio(home, "eval", result["run"], "--data", data, **settings)[key]}
