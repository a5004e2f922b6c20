"""Labelled pictures, decoded once into a file that need not fit in memory."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from engine.data.base import Arrays, Dataset, Record, Report
from engine.data.cache import cached, content_hash, key_of, mapped
from engine.data.files import counted, files_in, listed, suffix
from engine.data.images import PICTURES, fitted, idx_labels_file, is_idx, read_idx, read_pixels
from engine.data.labels import sides, with_classes
from engine.data.order import Epochs, kept_for_training
from engine.data.samples import class_names
from engine.data.sources import sources_of
from engine.errors import InputError
from engine.jobs import Progress
from engine.recipe import Recipe
from engine.recipe.model import PatchStem

Picture = tuple[str, str, np.ndarray]  # its name, its label and its pixels


class Pictures(Dataset):
    def __init__(self, recipe: Recipe, progress: Progress, validation_only: bool) -> None:
        data, stem = recipe.data, recipe.model.stem
        assert isinstance(stem, PatchStem) and data.path
        if recipe.objective != "classify":
            raise InputError("A model of pictures needs a class head: set model.head.kind.")
        found = sources_of(data, validation_only)
        folder, facts = _decoded([_pictures_in(path) for path in found.paths], stem, progress)
        shape = (-1, stem.channels, stem.image_size, stem.image_size)
        self.pixels = mapped(folder / "pixels", np.uint8).reshape(shape)
        self.names: list[str] = facts["names"]
        keys = mapped(folder / "keys", np.int64)
        names, labels = np.unique(facts["labels"], return_inverse=True)

        report = self.report = Report("pictures", len(keys) if found.inside else facts["own"], {})
        report.notes += found.notes + facts["notes"]
        self.train, self.held = sides(
            keys, facts["own"], data, validation_only, report.notes, labels
        )
        self.train = kept_for_training(self.train, data)
        recipe = recipe.replace(data=data.replace(classes=data.classes or class_names(data.path)))
        self.recipe, self.labels = with_classes(recipe, names.tolist(), labels, self.train, report)
        report.first = {"image": self.names[0], "label": self.recipe.data.classes[self.labels[0]]}
        report.train, report.validation = len(self.train), len(self.held)
        report.tokens = len(self.train) * recipe.model.length
        self.fingerprint = key_of(facts["digest"], self.labels, self.held)
        self.order = Epochs(len(self.train), recipe.train.batch_size, recipe.train.seed)

    def arrays(self, step: int) -> Arrays:
        chosen = self.train[self.order.batch(step)[0]]
        return {"inputs": self.pixels[chosen], "targets": self.labels[chosen]}

    def held_out(self, records: np.ndarray) -> Arrays:
        chosen = self.held[records]
        return {"inputs": self.pixels[chosen], "targets": self.labels[chosen]}

    def record(self, index: int) -> Record:
        chosen = self.held[index]
        label = self.recipe.data.classes[self.labels[chosen]]
        return Record(self.names[chosen], label, pixels=self.pixels[chosen].copy())


def _pictures_in(path: Path) -> Path:
    """A folder of classes, or an IDX file: of a folder that holds several, the training one."""
    # torchvision keeps them in `raw`.
    entries = sorted([*path.iterdir(), *path.glob("raw/*-ubyte*")]) if path.is_dir() else [path]
    images = [
        entry for entry in entries if is_idx(entry) and (entry == path or "images" in entry.name)
    ]
    if images:
        return next((file for file in images if "train" in file.name), images[0])
    if not path.is_dir():
        raise InputError(
            f"This model reads pictures, and {path.name} is neither a folder with a folder of "
            "pictures for each class, nor an IDX images file."
        )
    return path


def _decoded(sources: list[Path], stem: PatchStem, progress: Progress) -> tuple[Path, Any]:
    def build(folder: Path) -> dict[str, Any]:
        facts: dict[str, Any] = {"names": [], "labels": [], "notes": []}
        keys = bytearray()
        with (folder / "pixels").open("wb") as file:
            for source in sources:
                before = len(keys)
                read = _from_folder if source.is_dir() else _from_idx
                for name, label, pixels in read(source, stem, progress, facts["notes"]):
                    file.write(raw := pixels.tobytes())
                    keys += hashlib.sha256(raw).digest()[:8]
                    facts["names"].append(name)
                    facts["labels"].append(label)
                if len(keys) == before:
                    advice = f"{source} has no pictures in folders, one folder for each class."
                    raise InputError(" ".join([advice, *facts["notes"]]))
                facts.setdefault("own", len(facts["names"]))
        (folder / "keys").write_bytes(keys)
        return facts | {"digest": hashlib.sha256(keys).hexdigest()}

    key: list[Any] = [stem.channels, stem.image_size, stem.resample]
    for source in sources:
        paths = [source] if source.is_dir() else [source, idx_labels_file(source)]
        key.append([content_hash(path, progress) for path in paths])
    return cached("pictures", key, build, progress)


def _from_folder(
    folder: Path, stem: PatchStem, progress: Progress, notes: list[str]
) -> Iterator[Picture]:
    def decode(file: Path) -> np.ndarray | None:
        try:
            return read_pixels(file, stem)
        except InputError:
            return None

    files = files_in(folder)
    names = {file: "/".join(file.parts[len(folder.parts) :]) for file in files}
    pictures = [file for file in files if suffix(file) in PICTURES and "/" in names[file]]
    broken = []
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        for start in range(0, len(pictures), 64):
            progress("Decoding pictures", start / len(pictures))
            some = pictures[start : start + 64]
            for file, pixels in zip(some, threads.map(decode, some), strict=True):
                if pixels is None:
                    broken.append(names[file])
                else:
                    yield names[file], names[file].partition("/")[0], pixels
    others = [names[file] for file in sorted({*files} - {*pictures})]
    for left, why in (
        (broken, "damaged or too large"),
        (others, "not a picture in a class's folder"),
    ):
        if left:
            notes.append(f"Left out {counted(len(left), 'file')} ({why}): {listed(left, 10)}.")


def _from_idx(
    path: Path, stem: PatchStem, progress: Progress, notes: list[str]
) -> Iterator[Picture]:
    labels_file = idx_labels_file(path)
    labels = np.concatenate(list(read_idx(labels_file, (1,))))
    count = 0
    for block in read_idx(path, (3, 4)):
        progress("Reading pictures", min(1, count / len(labels)))
        for number, pixels in enumerate(block[: max(0, len(labels) - count)], count):
            if stem.channels == 1 and pixels.shape == (stem.image_size,) * 2:
                pixels = pixels[None]
            else:
                from PIL import Image

                pixels = fitted(Image.fromarray(pixels), stem)
            yield f"Picture {number + 1}", str(labels[number]), pixels
        count += len(block)
    if count != len(labels):
        raise InputError(
            f"{path.name} has {count:,} pictures and {labels_file.name} {len(labels):,} labels."
        )
