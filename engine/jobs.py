"""How long work reports its progress and is cancelled."""

from collections.abc import Callable

Progress = Callable[[str, float | None], None]
"""Called with what is happening and the fraction done, if known. It may raise `Cancelled`."""


class Cancelled(Exception):
    """Raised by a progress callback to end the work that called it."""


def quietly(activity: str, fraction: float | None) -> None:
    """The progress callback of a caller that does not watch."""


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
