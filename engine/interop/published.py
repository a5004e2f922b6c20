"""A model in Hugging Face's format: its recipe, its tokenizer, and its tensors by our names."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from engine.data.tokenizer import Tokenizer
from engine.errors import InputError
from engine.interop.families import interpret
from engine.interop.files import (
    CONFIG,
    NO_WEIGHTS,
    WEIGHTS,
    read_config,
    read_json,
    weight_files,
)
from engine.interop.hub import download, hub_name
from engine.interop.naming import Naming
from engine.interop.vocabularies import read_tokenizer
from engine.jobs import Progress, quietly
from engine.recipe import DataSpec, ModelSpec, Recipe
from engine.recipe.layers import Group
from engine.recipe.model import ClassHead, TokenHead, TokenStem
from engine.recipe.problems import check

HEADLESS = " It has no head, so its predictions mean nothing until it is fine-tuned."
TOKEN_KEYS = ("bos_token", "eos_token", "pad_token", "decoder_start_token")


@dataclass(frozen=True)
class Stored:
    """Where a tensor is. It is read, and not mapped, so that no second copy stays in memory."""

    file: Path
    name: str
    shape: tuple[int, ...]
    dtype: str

    def read(self) -> Tensor:
        with _opened(self.file) as file:
            return file.get_tensor(self.name)


class Published:
    """Opening one checks its config and every tensor's name and shape, and loads no weights."""

    def __init__(self, source: str | Path, progress: Progress = quietly) -> None:
        self.source = str(source)
        with self._named():
            self.folder, name = _find(self.source, progress)
            self.family, self.config, spec = interpret(read_config(self.folder))
            self.stored = self._index()
            self.headless = self._is_headless(spec)
            spec = spec.replace(head=self._head(spec))
            classes = self.config.labels if isinstance(spec.head, ClassHead) else ()
            self.recipe = Recipe(
                name=name.replace("\\", "/").rpartition("/")[2],
                description=f"{name}, a {self.family.title} model.{HEADLESS * self.headless}",
                model=as_source(spec, name),
                data=DataSpec(classes=classes),
            )
            check(self.recipe)
            self.naming = Naming(self.family, spec)
            self._check_tensors()

    def tensors(self, progress: Progress = quietly) -> Iterator[tuple[str, Tensor]]:
        """One at a time, in the number format they were published in."""
        with self._named():
            for done, theirs in enumerate(self.naming.parts):
                progress(f"Loading {self.recipe.name}", done / len(self.naming.parts))
                stored = self.stored.get(self._short(theirs))
                tensor = stored.read() if stored else torch.zeros(self.naming.shape(theirs))
                yield from self.naming.split(theirs, tensor).items()

    def pooler(self) -> dict[str, Tensor]:
        """BERT's pretrained pooler, which a masked-token head leaves unused."""
        names = {f"head.pooler.{leaf}": f"pooler.dense.{leaf}" for leaf in ("weight", "bias")}
        known = self.family.name == "bert"
        return {
            ours: self.stored[n].read() for ours, n in names.items() if known and n in self.stored
        }

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        """Special tokens that only the model's config names are added to the tokenizer's own."""
        stem = self.recipe.model.stem
        if not isinstance(stem, TokenStem):
            return None
        with self._named():
            tokenizer = read_tokenizer(self.folder, self.family.name)
            if tokenizer.config.get("auto_map"):
                raise InputError(
                    "Its tokenizer needs code of its own (auto_map), which is never run."
                )
            if tokenizer.size > (stem.vocabulary or 0):
                raise InputError(
                    f"Its tokenizer has {tokenizer.size:,} tokens, and its model only "
                    f"{stem.vocabulary:,}. They do not belong together."
                )
            settings = self.config | read_json(self.folder / "generation_config.json")
        config = dict(tokenizer.config)
        for key in TOKEN_KEYS:
            index = settings.get(f"{key}_id")
            if isinstance(index, int) and 0 <= index < tokenizer.size and not config.get(key):
                config[key] = tokenizer.backend.id_to_token(index)
        return Tokenizer(tokenizer.backend, config)

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"Cannot open {self.source}. {error}") from None

    def _short(self, name: str) -> str:
        """A name that is the same in old and new files, and in those of the body alone."""
        name = re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", name))
        return name.removeprefix(self.family.prefix)

    def _index(self) -> dict[str, Stored]:
        index = {}
        for shard in weight_files(self.folder):
            path = self.folder / shard
            if not path.is_file():
                raise InputError(NO_WEIGHTS if shard == WEIGHTS else f"Its {shard} is missing.")
            with _opened(path) as file:
                for name in file.offset_keys():
                    view = file.get_slice(name)
                    stored = Stored(path, name, tuple(view.get_shape()), view.get_dtype())
                    index[self._short(name)] = stored
        for alias, name in self.family.aliases.items():
            if alias in index:
                index[name] = index.pop(alias)
        return index

    def _is_headless(self, spec: ModelSpec) -> bool:
        """Whether it was saved as an encoder's body alone."""
        bare = self.config["architecture"].endswith("Model") or not self.config.get("architectures")
        parts = self.family.heads[spec.head.kind].values()
        found = any(name.startswith(tuple(parts)) for name in self.stored)
        return bare and not spec.decoder and not found

    def _head(self, spec: ModelSpec) -> TokenHead | ClassHead:
        """Whether the head is tied is decided by the tensors: configs are often wrong about it."""
        if isinstance(spec.head, ClassHead):
            return spec.head
        if self.headless:
            return TokenHead(tied=True)
        table, scores = (
            self._short(self.family.their_name(spec, f"{module}.weight"))
            for module in ("stem.tokens", "head.output")
        )
        if table in self.stored and scores in self.stored:
            tied = torch.equal(self.stored[table].read(), self.stored[scores].read())
        else:
            tied = spec.head.tied
        if tied and scores in self.stored:
            self.stored.setdefault(table, self.stored.pop(scores))
        return spec.head.replace(tied=tied)

    def _check_tensors(self) -> None:
        wanted = {
            self._short(theirs): self.naming.shape(theirs)
            for theirs, parts in self.naming.parts.items()
            if not (self.headless and parts[0].startswith("head."))
        }
        if missing := [name for name in wanted if name not in self.stored]:
            raise InputError(f"Its weights are missing {_listed(missing)}. Get a whole copy.")
        spare = re.compile(self.family.spare)
        if unused := [n for n in self.stored if n not in wanted and not spare.search(n)]:
            names = _listed(self.stored[name].name for name in unused)
            raise InputError(f"Its weights hold {names}, which its {CONFIG} leaves unused.")
        for name, shape in wanted.items():
            stored = self.stored[name]
            if stored.dtype not in ("F64", "F32", "F16", "BF16"):
                raise InputError(f"{stored.name} is quantised ({stored.dtype}). Open the original.")
            if stored.shape != shape:
                raise InputError(
                    f"{stored.name} has the shape {list(stored.shape)}, but its {CONFIG} calls "
                    f"for {list(shape)}."
                )


def as_source(spec: ModelSpec, source: str) -> ModelSpec:
    """The model as the start of a new run: each group points at the blocks it has in `source`."""
    stacks: dict[str, list[Group]] = {"encoder": [], "decoder": []}
    for stack, groups in stacks.items():
        for group in getattr(spec, stack):
            layers = tuple(layer.replace(frozen=False) for layer in group.layers)
            groups.append(group.replace(source_block=sum(g.repeat for g in groups), layers=layers))
    return spec.replace(pretrained=source, stem=spec.stem.replace(frozen=False), **stacks)


def _find(source: str, progress: Progress) -> tuple[Path, str]:
    """The folder, and the name by which a recipe can find it again."""
    path = Path(source).expanduser()
    if path.is_file():
        if path.suffix in (".bin", ".pt", ".pth", ".pkl", ".ckpt"):
            raise InputError(NO_WEIGHTS)
        if path.name != CONFIG and path.suffix != ".safetensors":
            raise InputError(f"Choose a run, or a folder with {CONFIG} and {WEIGHTS}.")
        path = path.parent
    if source and path.is_dir():
        if not (path / CONFIG).is_file():
            raise InputError(f"It has no {CONFIG} or recipe.toml, so it holds no model or run.")
        return path, str(path.absolute())
    name = hub_name(source)
    if name is None:
        raise InputError("There is no such folder, and it is not a hub name (owner/name).")
    return download(name, progress), name


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt", backend="pread") as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{path.resolve()} is cut off or damaged ({error}). Delete it and get it again."
        ) from None


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:4]) + (f" and {len(ordered) - 4} more" if len(ordered) > 4 else "")
