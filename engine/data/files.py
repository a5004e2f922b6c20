"""Finding a source's files, and opening them."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

from engine.errors import InputError

CONTROL = re.compile("[\x00-\x08\x0e-\x1a]")  # which text has next to none of
LITTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "lost+found"}
GZIP = b"\x1f\x8b"  # how such a file starts


def suffix(path: Path) -> str:
    """The ending that says what a file holds: `.csv` for `a.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix


def files_in(path: Path) -> list[Path]:
    """The file itself, or all that a folder holds but hidden files, in a fixed order."""
    return [path.parent / name for name in names_in(path)]


def names_in(path: Path) -> list[str]:
    """`files_in` as paths from the parent of `path`. Text is far quicker to make than a Path."""
    if not path.is_dir():
        return [path.name]
    seen = set()

    def walk(folder: Path, prefix: str) -> Iterator[str]:
        if (real := folder.resolve()) in seen:  # links can lead in a circle
            return
        seen.add(real)
        with os.scandir(folder) as found:
            entries = [entry for entry in found if visible(entry.name)]
        yield from sorted(prefix + entry.name for entry in entries if entry.is_file())
        for name in sorted(entry.name for entry in entries if entry.is_dir()):
            yield from walk(folder / name, f"{prefix}{name}/")

    try:
        names = list(walk(path, f"{path.name}/" if path.name else ""))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    if not names:
        raise InputError(f"The folder {path} holds no files.")
    return names


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Unpacked if it is gzipped, whatever its name: browsers unpack files and leave the `.gz`."""
    try:
        with path.open("rb") as file:
            packed = file.peek(len(GZIP)).startswith(GZIP)
            with gzip.open(file) if packed else file as stream:
                yield stream  # type: ignore[misc]
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is not a whole gzip file. Copy or download it again.") from None
    except PermissionError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Without its byte order mark, and with every kind of line end read as a newline."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "a".encode(codec)
    except (LookupError, ValueError):
        raise InputError(
            f"data.encoding: {encoding} is not an encoding. Try utf-8, cp1252 or utf-16."
        ) from None
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, codec) as text:
            start = text.read(4096)
            if len(CONTROL.findall(start)) > max(1, len(start) / 100):
                raise UnicodeError
            text.seek(0)
            yield text
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.upper()} text: it is binary, or has another encoding. If it "
            "is text, set data.encoding (Windows often saves cp1252 or utf-16)."
        ) from None


def fraction_read(text: TextIO) -> float:
    """How far through its file a reader is, be the file compressed or not."""
    descriptor = text.fileno()
    return os.lseek(descriptor, 0, os.SEEK_CUR) / max(1, os.fstat(descriptor).st_size)


def listed(items: Sequence[object], most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(str(item)[:60] for item in items[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.lower() not in LITTER
