"""Printing a benchmark's table and, with --write, putting it into docs/benchmarks.md."""

import argparse
import re
import statistics
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/benchmarks.md"


def parser_for(description, names=(), seeds=3):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if names:
        parser.add_argument("names", nargs="*", default=list(names), help=", ".join(names))
    if seeds:
        parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    return parser


def median(rows, key):
    return statistics.median(row[key] for row in rows)


def spread(rows, key, form):
    """The median, and every value if there are several."""
    each = ", ".join(format(row[key], form) for row in rows)
    return format(median(rows, key), form) + f" ({each})" * (len(rows) > 1)


class Table:
    """A row replaces the one in the docs that has the same first cell."""

    def __init__(self, write, *header):
        self.write, self.header = write, _line(header) + "|---" * len(header) + "|\n"
        print(self.header, end="", flush=True)

    def add(self, *cells):
        print(line := _line(cells), end="", flush=True)
        if not self.write:
            return
        page = PAGE.read_text(encoding="utf-8")
        if self.header not in page:
            page += "\n" + self.header
        before, _, after = page.partition(self.header)
        end = re.match(r"(\|.*\n)*", after).end()
        rows = {row.split("|")[1]: row for row in (*after[:end].splitlines(keepends=True), line)}
        PAGE.write_text(before + self.header + "".join(rows.values()) + after[end:], "utf-8")


def _line(cells):
    return f"| {' | '.join(map(str, cells))} |\n"
