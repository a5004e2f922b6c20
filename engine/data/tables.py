"""The one table reader: CSV, TSV, JSON, JSON Lines and Parquet. Cells stay text."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from engine.data.columns import first_row_is_header, is_name, simplified
from engine.data.files import counted, fraction_read, listed, open_bytes, open_text, suffix
from engine.data.layout import (
    cells_of,
    commonest,
    delimiter_of,
    filled,
    quotes_its_cells,
    title_rows,
)
from engine.errors import InputError
from engine.jobs import Progress, quietly

DELIMITED = (".csv", ".tsv", ".tab")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq", ".parq")
TABLES = DELIMITED + JSON + PARQUET
LONGEST_LINE = 2**26  # characters in a line or a cell
LARGEST_JSON = 2**28  # characters in a JSON file that is not JSON Lines
HEAD = 1000  # rows that a table's layout is worked out from

Row = tuple[int, list[str]]  # the line that it starts on, or its number, and its cells


@dataclass
class Table:
    """Iterate over it for its rows of cells. Lists and objects in cells are given as JSON."""

    path: Path
    names: list[str]  # "1", "2", ... without a header
    header: bool | None  # None if it cannot be told, which makes reading the rows an error
    read: Callable[[Progress], Iterator[Row]]
    notes: list[str] = field(default_factory=list)
    unit: str = "line"

    def rows(self, progress: Progress = quietly) -> Iterator[Row]:
        if self.header is None:
            raise InputError(
                f"It is not clear whether the first row of {self.path.name} "
                f"({', '.join(self.head()[0])[:80]}) names its columns. Set data.header to true "
                "or false."
            )
        return self.read(progress)

    def head(self, count: int = HEAD) -> list[list[str]]:
        return [cells for _, cells in islice(self.read(quietly), count)]

    def __iter__(self) -> Iterator[list[str]]:
        return (cells for _, cells in self.rows())


def read_table(
    path: Path | str, encoding: str = "utf-8", header: bool | None = None, names: Iterable[str] = ()
) -> Table:
    """`names` are columns that the caller expects, which help to find the header."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    if suffix(path) in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path.name} is a spreadsheet. Save its sheet as CSV (UTF-8).")
    if suffix(path) in PARQUET:
        table = _parquet(path)
    elif suffix(path) in JSON:
        table = _json(path, encoding)
    else:
        table = _delimited(path, encoding, header, {simplified(name) for name in names})
    if not table.head(1):
        raise InputError(f"{path} is empty: it has no rows of data.")
    return table


def lines_of(text: TextIO, path: Path, progress: Progress = quietly) -> Iterator[str]:
    """Lines end at newlines only, not at U+2028 and its like."""
    unreported = 0
    for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
        if len(line) > LONGEST_LINE:
            raise InputError(
                f"Line {number:,} of {path.name} is over the limit of {LONGEST_LINE:,} characters. "
                "Put one record on each line."
            )
        if (unreported := unreported + len(line)) > 2**18:
            progress(f"Reading {path.name}", fraction_read(text))
            unreported = 0
        yield line


def _delimited(path: Path, encoding: str, header: bool | None, expected: set[str]) -> Table:
    csv.field_size_limit(LONGEST_LINE)
    sample, size = [], 0
    with open_text(path, encoding) as text:
        for line in lines_of(text, path):
            sample.append(line)
            if (size := size + len(line)) > 2**21 and len(sample) > 20:
                break
    declared = bool(sample) and len(sample[0].strip("\n")) == 5 and sample[0].startswith("sep=")
    delimiter = sample[0][4] if declared else delimiter_of(sample[:HEAD], suffix(path))
    quoted = delimiter != "\t" or quotes_its_cells(sample)

    def parsed(progress: Progress) -> Iterator[Row]:
        with open_text(path, encoding) as text:
            reader, line = cells_of(lines_of(text, path, progress), delimiter, quoted, True), 1
            try:
                for cells in reader:
                    cells = [cell.strip() for cell in cells]
                    if any(cells) and line > declared:
                        yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"The row on line {line:,} of {path.name} cannot be read ({error}). Put quote "
                    'marks round the whole cell, and write "" for one inside it.'
                ) from None

    top = [cells for _, cells in islice(parsed(quietly), HEAD)]
    if not top:
        raise InputError(f"{path} is empty: it has no rows of data.")
    titles = title_rows(top, expected if header is not False else None)
    top, notes = top[titles:], []
    if titles:
        notes.append(f"Skipped {counted(titles, 'title row')} in {path.name}.")
    used = max(map(filled, top))
    width = min(used, max(len(top[0]), commonest(map(len, top))))
    first, *rest = ((cells + [""] * width)[:width] for cells in top)
    if header is None:
        header = first_row_is_header([first, *rest], expected)
        if header and not any(is_name(cell) or simplified(cell) in expected for cell in first):
            notes.append(
                f"Took the first row of {path.name} ({listed(first)}) for the columns' names. If "
                "it is data, set data.header to false."
            )
    if header:
        width = min(used, len(top[0]))

    def read(progress: Progress) -> Iterator[Row]:
        for line, cells in islice(parsed(progress), titles + bool(header), None):
            if any(cells[width:]):
                raise InputError(
                    f"Line {line:,} of {path.name} has {filled(cells)} cells, and the table has "
                    f"{counted(width, 'column')}. Put quote marks round a cell that holds "
                    f"{'a tab' if delimiter.isspace() else repr(delimiter)}."
                )
            cells = (cells + [""] * width)[:width]
            if header and width > 1 and cells == first:  # as when files were joined
                if (again := f"Skipped repeats of the header in {path.name}.") not in notes:
                    notes.append(again)
            else:
                yield line, cells

    names = [(header and first[index]) or str(index + 1) for index in range(width)]
    return Table(path, names, header, read, notes)


def _json(path: Path, encoding: str) -> Table:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)

    def parse(text: str, line: int = 1) -> Any:
        try:
            return decoder.decode(text)
        except (json.JSONDecodeError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            reason = getattr(error, "msg", "nested too deeply")
            raise InputError(f"Line {line:,} of {path.name} is not valid JSON: {reason}.") from None

    with open_text(path, encoding) as text:
        lines = iter(partial(text.readline, LARGEST_JSON), "")
        start = list(islice(filter(str.strip, lines), 2))
        try:
            by_line = len(start) > 1 and isinstance(parse(start[0]), dict | list | str)
        except InputError:
            by_line = suffix(path) != ".json" and start[0].strip() not in ("[", "{")
        whole: list[Any] = []
        if start and not by_line:
            text.seek(0)
            if len(content := text.read(LARGEST_JSON + 1)) > LARGEST_JSON:
                raise InputError(
                    f"{path.name} is over the limit of {LARGEST_JSON:,} characters for one JSON "
                    "value. Save it as JSON Lines, which may be of any size."
                )
            whole = _records_in(parse(content))

    def records(progress: Progress) -> Iterator[tuple[int, Any]]:
        yield from enumerate(whole, 1)
        if by_line:
            with open_text(path, encoding) as text:
                lines = enumerate(lines_of(text, path, progress), 1)
                yield from ((n, parse(line.rstrip(), n)) for n, line in lines if line.strip())

    top = [_fields(record) for _, record in islice(records(quietly), HEAD)]
    names = list(dict.fromkeys(chain.from_iterable(top)))

    def read(progress: Progress) -> Iterator[Row]:
        for number, record in records(progress):
            fields = _fields(record)
            yield number, [_cell(fields.get(name)) for name in names]

    return Table(path, names, True, read, unit="line" if by_line else "record")


def _records_in(value: Any) -> list[Any]:
    """A list of records: bare, under a key such as `data`, or column by column."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if all(
        isinstance(item, dict) and item and "".join(item).isdecimal() for item in value.values()
    ):
        rows = dict.fromkeys(chain.from_iterable(value.values()))  # as pandas writes a table
        return [{name: column.get(row) for name, column in value.items()} for row in rows]
    lists = [item for item in value.values() if isinstance(item, list)]
    if len(lists) == len(value) > 1 and len(set(map(len, lists))) == 1:
        return [dict(zip(value, cells, strict=True)) for cells in zip(*lists, strict=True)]
    return lists[0] if len(lists) == 1 and not _is_conversation(lists[0]) else [value]


def _fields(record: Any) -> dict[str, Any]:
    """A record's values by name. Those of an object inside it are named as `translation.en`."""
    if _is_conversation(record):
        return {"messages": record}
    if isinstance(record, list):
        return {str(index): value for index, value in enumerate(record, 1)}
    if not isinstance(record, dict):
        return {"text": record}
    fields: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            fields |= {f"{name}.{inner}": item for inner, item in value.items()}
        else:
            fields[name] = value
    return fields


def _is_conversation(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and "role" in first


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None or value != value else str(value)  # NaN is a missing value


def _parquet(path: Path) -> Table:
    import pyarrow
    from pyarrow import parquet

    def batches(progress: Progress) -> Iterator[Any]:
        try:
            with open_bytes(path) as stream:
                file, done = parquet.ParquetFile(stream), 0
                for batch in file.iter_batches(HEAD):
                    progress(f"Reading {path.name}", done / file.metadata.num_rows)
                    done += len(batch)
                    yield pyarrow.Table.from_batches([batch]).flatten()
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"{path} is not a Parquet file that can be read: {error}") from None

    def cells(name: str, column: Any) -> Iterator[str]:
        try:
            if pyarrow.types.is_temporal(column.type):  # Python's times have no nanoseconds
                column = column.cast("string")
            elif pyarrow.types.is_floating(column.type):  # pandas makes 1.0 of 1 beside a gap
                numbers = map(str, column.to_numpy())
                return ("" if n == "nan" else n.removesuffix(".0") for n in numbers)
            return map(_cell, column.to_pylist())
        except (ValueError, OverflowError, pyarrow.ArrowException) as error:
            raise InputError(f"The column {name} of {path.name} cannot be read: {error}") from None

    def read(progress: Progress) -> Iterator[Row]:
        columns = (map(cells, batch.column_names, batch.columns) for batch in batches(progress))
        rows = chain.from_iterable(zip(*batch, strict=True) for batch in columns)
        return enumerate(map(list, rows), 1)

    names: list[str] = next((batch.column_names for batch in batches(quietly)), [])
    return Table(path, names, True, read, unit="row")
