"""How the page writes a run's standing, its name in a legend, and its settings."""

import re
from collections.abc import Sequence
from itertools import takewhile

from engine.runs import Summary
from studio.widgets.runs import state, written


def standing(summary: Summary) -> str:
    """Such as `Training · 40%`, or `Finished · loss 1.62`."""
    loss = summary.validation.get("val_loss")
    if summary.state == "finished" and loss is not None:
        return f"Finished · loss {written('val_loss', loss)}"
    if summary.step and summary.steps:
        return f"{state(summary)} · {100 * summary.step // summary.steps}%"
    return state(summary)


def legend(groups: Sequence[Sequence[str]]) -> list[str]:
    """A name for each group of seeds, without the words that all of them start with."""
    names = [re.sub(r" seed=\d+", "", group[0]) if group[1:] else group[0] for group in groups]
    words = [name.split() for name in names]
    shared = len(list(takewhile(lambda alike: len({*alike}) == 1, zip(*words, strict=False))))
    own = [" ".join(name[shared:]) for name in words]
    return [
        (brief or name) + f" ({len(group)} seeds)" * (len(group) > 1)
        for brief, name, group in zip(own, names, groups, strict=True)
    ]


def setting(value: object) -> str:
    """Much as a recipe file has it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(setting, value)) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(value)
