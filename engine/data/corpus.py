"""A recipe's text, read once into the cache as UTF-8."""

import hashlib
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from engine.data.cache import cached, content_hash, key_of, mapped
from engine.data.columns import USUAL, Form
from engine.data.records import Reader, Row
from engine.data.samples import locate
from engine.data.sources import sources_of
from engine.errors import InputError
from engine.jobs import Progress
from engine.recipe import Recipe

BLOCK = 2**15  # bytes that are tokenised as one piece


@dataclass(frozen=True)
class Corpus:
    """Record i's two texts lie between `bounds[2i]`, `bounds[2i + 1]` and `bounds[2i + 2]`."""

    folder: Path
    form: Form
    own: int  # records that are not a validation file's, and come first
    records: int  # in data.path
    columns: dict[str, int | str]
    label_names: list[str]
    letters: str  # every character that occurs
    notes: list[str]
    digest: str
    bounds: np.ndarray
    labels: np.ndarray  # indices into `label_names`
    keys: np.ndarray  # equal where the first texts are, but for case and spacing

    def __len__(self) -> int:
        return len(self.keys)

    def spans(self, records: np.ndarray, second: bool = False) -> np.ndarray:
        """Where each record's first or second text starts and stops: [records, 2]."""
        return np.stack([self.bounds[2 * records + second + n] for n in (0, 1)], axis=1)

    def text(self, record: int, second: bool = False, most: int = 2**26) -> str:
        start, stop = self.bounds[2 * record + second :][:2]
        return self.between(start, min(stop, start + most))

    def between(self, start: int, stop: int) -> str:
        with (self.folder / "text").open("rb") as file:
            file.seek(start)
            return file.read(stop - start).decode(errors="ignore")

    def character_at(self, position: int) -> int:
        """The start of the character that the byte at `position` belongs to."""
        text = mapped(self.folder / "text", np.uint8)
        while position < len(text) and text[position] & 0xC0 == 0x80:
            position -= 1
        return position

    def pieces(self, spans: np.ndarray, size: int = BLOCK) -> Iterator[tuple[str, bool]]:
        """Each span's text, cut where no token would lie across, and whether a piece ends its span.

        The file is read, not mapped, so that its pages do not count as this process's memory.
        """
        with (self.folder / "text").open("rb") as file:
            for start, stop in zip(*(map(int, edge) for edge in spans.T), strict=True):
                while True:
                    file.seek(start)
                    block = file.read(min(size, stop - start))
                    last = start + len(block) == stop
                    block = block if last else block[: _safe_cut(block)]
                    yield block.decode(), last
                    start += len(block)
                    if last:
                        break


def read_corpus(recipe: Recipe, progress: Progress, validation_only: bool = False) -> Corpus:
    data = recipe.data
    found = sources_of(data, validation_only)
    targets = [locate(p) if p else None for p in (data.target_path, data.validation_target_path)]
    sources = list(zip(found.paths, targets, strict=False))
    if data.target_path and None in targets[: len(sources)]:
        raise InputError("Set data.validation_target_path to the validation file's translation.")

    def build(folder: Path) -> dict[str, Any]:
        reader = Reader(data, recipe.objective, progress)
        with (folder / "text").open("wb") as file:
            writer = _Writer(file)
            counts: list[int] = []
            for source, translation in sources:
                for row in reader.rows(source, translation):
                    writer.add(row)
                if len(writer.keys) == sum(counts):
                    raise InputError(
                        " ".join([f"{source} is empty: it has no text.", *reader.notes])
                    )
                counts.append(len(writer.keys) - sum(counts))
            facts = {"form": reader.form, "columns": reader.columns, "notes": reader.notes}
            return facts | {"own": counts[0]} | writer.finish(folder)

    key: list[Any] = [recipe.objective, data.encoding, data.header, len(sources)]
    key += [getattr(data, setting) for setting in USUAL]
    key += [content_hash(path, progress) for pair in sources for path in pair if path]
    folder, facts = cached("text", key, build, progress)
    facts |= {name: mapped(folder / name, np.int64) for name in ("bounds", "labels", "keys")}
    facts["notes"][:0] = found.notes
    facts["records"] = len(facts["keys"]) if found.inside else facts["own"]
    return Corpus(folder, **facts)


class _Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.digest = file, hashlib.sha256()
        self.bounds, self.labels, self.keys = array("q", [0]), array("q"), array("q")
        self.label_names: dict[str, int] = {}
        self.seen = np.zeros(0x110000, bool)
        self.waiting: list[bytes] = []
        self.size = self.written = 0

    def add(self, row: Row) -> None:
        text, second, label = row
        key, blank = hashlib.blake2b(digest_size=8), True
        for index, block in enumerate([text] if isinstance(text, str) else text):
            self._write(block)
            blank = blank and not block.strip()
            plain = block if index else " ".join(block.casefold().split())
            key.update(plain.encode(errors="replace"))
        if blank:  # an empty file, which is an error
            return
        self.bounds.append(self.size)
        self._write(second)
        self.bounds.append(self.size)
        self.keys.append(int.from_bytes(key.digest(), "little", signed=True))
        self.labels.append(self.label_names.setdefault(label, len(self.label_names)))

    def finish(self, folder: Path) -> dict[str, Any]:
        for name in ("bounds", "labels", "keys"):
            (folder / name).write_bytes(getattr(self, name))
        self._flush()
        names = [name.encode(errors="replace").decode() for name in self.label_names]
        return {
            "label_names": names,
            "letters": "".join(map(chr, np.flatnonzero(self.seen))),
            "digest": key_of(
                self.digest.hexdigest(), names, *map(np.array, (self.bounds, self.labels))
            ),
        }

    def _write(self, text: str) -> None:
        self.waiting.append(text.encode(errors="replace"))  # JSON can hold half a surrogate pair
        self.size += len(self.waiting[-1])
        if self.size - self.written >= 2**20:
            self._flush()

    def _flush(self) -> None:
        block = b"".join(self.waiting)
        self.file.write(block)
        self.digest.update(block)
        self.seen[code_points(block.decode())] = True
        self.waiting, self.written = [], self.size


def code_points(text: str) -> np.ndarray:
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def _safe_cut(block: bytes) -> int:
    """Before a lone space or newline, where every usual tokenizer splits; else between letters."""
    for mark in b" \n":
        cut = len(block) - 1
        while (cut := block.rfind(mark, len(block) // 2, cut)) > 0:
            if block[cut - 1] > 32 and block[cut + 1] > 32:
                return cut + (mark == 10)
    cut = len(block) - 1
    while block[cut] & 0xC0 == 0x80:
        cut -= 1
    return cut
