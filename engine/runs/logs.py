"""Logs with one JSON object a line, which one process writes while others read."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from engine.runs.files import to_json

Row = dict[str, Any]


class Log:
    """Every row has a `step`. A number that was not finite reads as None."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset, self._last = 0, b""

    def rows(self) -> list[Row]:
        """The whole log."""
        return Log(self.path).read()[0]

    def read(self, limit: int = -1) -> tuple[list[Row], bool]:
        """The rows added since the last call, and whether to forget all earlier ones.

        They are to be forgotten when a resumed run has gone back to a checkpoint. The rows then
        start again from the first. `limit` is about how many bytes to read.
        """
        try:
            with self.path.open("rb") as file:
                file.seek(self._offset - len(self._last))
                rewound = file.read(len(self._last)) != self._last
                if rewound:
                    self._offset, self._last = file.seek(0), b""
                data = file.read(limit) + file.readline()
        except OSError:
            return [], False
        data = data[: data.rfind(b"\n") + 1]  # the rest is still being written
        if data:
            self._offset += len(data)
            self._last = data[data.rfind(b"\n", 0, -1) + 1 :]
        return _parse(data), rewound

    def append(self, rows: Iterable[Row]) -> None:
        """All the rows or, if the disk is full, none."""
        data = memoryview("".join(to_json(row) + "\n" for row in rows).encode())
        with self.path.open("ab", buffering=0) as file:
            size = file.tell()
            try:
                while data:
                    data = data[file.write(data) :]
            except OSError:
                file.truncate(size)
                raise

    def rewind(self, step: float) -> None:
        """Drop the rows after a step, and a line that a crash tore."""
        with self.path.open("ab+") as file:
            file.seek(0)
            data = file.read()
            end = data.rfind(b"\n") + 1
            while end:
                start = data.rfind(b"\n", 0, end - 1) + 1
                if any(row["step"] <= step for row in _parse(data[start:end])):
                    break
                end = start
            file.truncate(end)


def _parse(data: bytes) -> list[Row]:
    with suppress(ValueError):  # pydantic's parser takes a third of the time
        return from_json(b"[" + data[:-1].replace(b"\n", b",") + b"]", cache_strings="keys")
    rows = []
    for line in data.split(b"\n"):  # a damaged line costs only itself
        with suppress(ValueError):
            rows.append(json.loads(line))
    return rows
