"""Prepared data on disk, keyed by the content and the settings that it was made from."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from engine.data.files import names_in
from engine.errors import InputError
from engine.folders import cache_folder
from engine.jobs import Progress

VERSION = 3  # raise it when the same files and settings would be prepared differently
KEPT = 30 * 86_400  # seconds for which an entry that is not used is kept
SMALL = 2**24  # up to this many bytes are hashed every time


def key_of(*parts: Any) -> str:
    """A hash of arrays and of whatever JSON can hold."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(part.tobytes())
        else:
            digest.update(json.dumps(part, sort_keys=True, default=str).encode())
    return digest.hexdigest()[:32]


def cached(
    kind: str, key: Sequence[Any], build: Callable[[Path], Any], progress: Progress
) -> tuple[Path, Any]:
    """The folder that `build` fills and what it returns (as JSON), built only the first time.

    An entry appears whole or not at all, so a cancelled or killed build leaves nothing in use.
    """
    folder = cache_folder() / "data" / f"{kind}-{key_of(VERSION, *key)}"
    facts = folder / "facts.json"
    if not facts.is_file():
        folder.parent.mkdir(exist_ok=True)
        _drop_unused(folder.parent)
        lock, partial = FileLock(folder.with_suffix(".lock")), folder.with_suffix(".partial")
        while not lock.is_locked:
            with suppress(Timeout):
                lock.acquire(timeout=0.2)
                break
            progress("Waiting for another job to prepare the same data", None)
        try:
            if not facts.is_file():
                for stale in (partial, folder):
                    shutil.rmtree(stale, ignore_errors=True)
                partial.mkdir()
                (partial / facts.name).write_text(json.dumps(build(partial)), "utf-8")
                partial.rename(folder)
        except OSError as error:
            raise InputError(
                f"The data could not be prepared in {folder.parent}: {error}. Free some space, or "
                "set TRANSFORMER_STUDIO_HOME to another folder."
            ) from None
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            lock.release()
    with suppress(OSError):
        os.utime(folder)
    return folder, json.loads(facts.read_bytes())


def content_hash(source: Path, progress: Progress) -> str:
    """Of the names and the bytes of a file, or of a folder's files.

    A large source is read only once for as long as its files' sizes and times stay the same.
    """
    names, parent = names_in(source), os.fspath(source.parent)
    stats = (os.stat(f"{parent}/{name}") for name in names)  # noqa: PTH116
    stamps = np.array([(stat.st_size, stat.st_mtime, stat.st_ctime) for stat in stats])
    sizes = stamps[:, 0].astype(np.int64)
    total = int(sizes.sum())

    def read(_: Path | None = None) -> str:
        digest, done = hashlib.sha256(), 0
        for name in names:
            # A file that cannot be opened is named by its reader.
            with suppress(PermissionError), (source.parent / name).open("rb") as file:
                while block := file.read(2**22):
                    digest.update(block)
                    done += len(block)
                    progress("Checking the files", done / max(done, total))
        return key_of(names, sizes, digest.hexdigest())

    if total <= SMALL:
        return read()
    return cached("hash", [parent, names, stamps], read, progress)[1]


def mapped(path: Path, dtype: Any) -> np.ndarray:
    """A file as an array that is read only where it is used."""
    if not path.stat().st_size:
        return np.zeros(0, dtype)
    return np.memmap(path, dtype, mode="r").view(np.ndarray)


def _drop_unused(cache: Path) -> None:
    for entry in cache.iterdir():
        with suppress(OSError):  # another job may be dropping it too
            if entry.is_dir() and entry.stat().st_mtime < time.time() - KEPT:
                (entry / "facts.json").unlink(missing_ok=True)
                shutil.rmtree(entry)
                entry.with_suffix(".lock").unlink()
