"""Numbers and times, as the window writes them."""

import math

from PySide6.QtCore import QDateTime

MISSING = "–"
SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


def short(value: float, digits: int = 4) -> str:
    """A measurement in as few characters as say it: 1.234, 1,250, 12.5k, 3e-4."""
    if not math.isfinite(value):
        return MISSING
    for size, suffix in SUFFIXES:
        if max(size, 1e4) <= abs(value) < 1e15:
            return f"{value / size:.{digits}g}{suffix}"
    if 0 < abs(value) < 1e-3 or abs(value) >= 1e15:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        return f"{float(mantissa):g}e{int(exponent)}"
    return f"{value:,.{max(digits, 4 if abs(value) >= 1000 else 0)}g}"


def compact(count: float) -> str:
    """A count to three figures: 812k, 1.5M."""
    for size, suffix in SUFFIXES:
        if count >= 0.9995 * size:
            return f"{float(f'{count / size:.3g}'):,g}{suffix}"
    return f"{count:.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    if math.isnan(share):
        return MISSING
    return f"{share:.1%}" if share >= 0.0005 else "<0.1%"


def moment(unix_time: float, seconds: bool = False) -> str:
    form = "d MMM, HH:mm:ss" if seconds else "d MMM, HH:mm"
    return QDateTime.fromSecsSinceEpoch(int(unix_time)).toString(form)
