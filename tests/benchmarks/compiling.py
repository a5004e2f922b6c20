"""What `torch.compile` costs and gains, and so the length of run that repays it.

Each preset trains plain, compiled with an empty cache, and compiled again. The wait is the time
in steps beyond what the last half's pace accounts for.
"""

import tempfile
from pathlib import Path

from commands import step_seconds, trained
from tables import Table, parser_for

STEPS = {"gpt-tiny": 200, "vit-tiny": 300, "classifier-tiny": 200, "translator-tiny": 120}


def pace(home, name, mode):
    """Seconds a step, and the wait."""
    result = trained(home, name, 0, **{"train.steps": STEPS[name], "train.compile": mode})
    step = step_seconds(result)
    return step, result["train_seconds"] - step * result["steps"]


if __name__ == "__main__":
    options = parser_for(__doc__, STEPS, seeds=None).parse_args()
    header = "Compiling", "Plain step, ms", "Compiled, ms", "Wait, s: first, cached"
    table = Table(options.write, *header, "Repaid after, steps")
    for name in options.names:
        with tempfile.TemporaryDirectory() as home:
            (plain, _), (_, cold), (quick, warm) = (
                pace(Path(home), name, mode) for mode in ("never", "always", "always")
            )
        repaid = f"{round(cold / (plain - quick), -2):,.0f}" if quick < plain else "never"
        steps = f"{1e3 * plain:.1f}", f"{1e3 * quick:.1f}"
        table.add(f"`{name}`", *steps, f"{cold:.0f}, {warm:.0f}", repaid)
