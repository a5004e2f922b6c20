"""Recipes as TOML, and the presets, which are recipe files too."""

import os
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import tomli_w
from pydantic import ValidationError

from engine.errors import InputError
from engine.folders import ASSETS
from engine.recipe.fields import Table
from engine.recipe.recipe import Recipe

FORMAT = 1
PRESETS = ASSETS / "presets"
TEMPLATES = ASSETS / "templates"
GENERATED = ("sample:", "task:")
DATA_PATHS = ("path", "target_path", "validation_path", "validation_target_path")

T = TypeVar("T", bound=Table)


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def template_names() -> list[str]:
    """Published designs to study and start from. Most are too large for one machine."""
    return sorted(path.stem for path in TEMPLATES.glob("*.toml"))


def load_recipe(source: str | Path) -> Recipe:
    """A recipe file, or a preset by its name. Paths in a file are relative to that file."""
    path = Path(source).expanduser()
    if not path.is_file() and str(source) in preset_names():
        path = PRESETS / f"{source}.toml"
    if not path.is_file() and str(source) in template_names():
        path = TEMPLATES / f"{source}.toml"
    if not path.is_file():
        raise InputError(
            f"{source} is neither a recipe file nor a preset ({', '.join(preset_names())})."
        )
    return anchored(read_file(path, from_toml), path.parent)


def read_file(path: Path, parse: Callable[[str], T]) -> T:
    """What a file's text describes. A fault is reported with the file's name."""
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def save_recipe(recipe: Recipe, path: Path) -> None:
    """A file that is already there survives a failure."""
    aside = path.with_name(f".{path.name}.new")
    try:
        aside.write_text(to_toml(recipe), encoding="utf-8")
        aside.replace(path)
    except OSError as error:
        with suppress(OSError):
            aside.unlink()
        raise InputError(f"{path} could not be written: {error.strerror}.") from None


def from_toml(text: str) -> Recipe:
    tables = tables_of(text)
    version = tables.pop("format", FORMAT)
    if str(version) != str(FORMAT):
        raise InputError(
            f"This recipe has format version {version}, and this release reads version {FORMAT}. "
            "Upgrade Transformer Studio."
        )
    return from_tables(tables)


def to_toml(recipe: Recipe) -> str:
    """Every setting is written, so that a later change of a default cannot alter a stored run."""
    return tomli_w.dumps({"format": FORMAT, **_kind_first(recipe.model_dump(exclude_none=True))})


def from_tables(tables: dict[str, Any]) -> Recipe:
    return validated(Recipe, tables)


def tables_of(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"This is not valid TOML: {error}.") from None


def validated(kind: type[T], tables: dict[str, Any]) -> T:
    try:
        return kind.model_validate(tables)
    except ValidationError as error:
        raise InputError(" ".join(_explain(fault) for fault in error.errors()[:3])) from None


def anchored(recipe: Recipe, folder: Path) -> Recipe:
    """The recipe with its relative paths made absolute, as seen from `folder`."""

    def absolute(path: str | None) -> str | None:
        if not path or path.startswith(GENERATED):
            return path
        return str((folder / Path(path).expanduser()).resolve())

    model, data = recipe.model, recipe.data
    # Else it is a hub name. Unlike Path's, this `exists` takes a name that is too long for a file.
    if model.pretrained and os.path.exists(absolute(model.pretrained) or ""):  # noqa: PTH110
        model = model.replace(pretrained=absolute(model.pretrained))
    data = data.replace(
        tokenizer=data.tokenizer.replace(path=absolute(data.tokenizer.path)),
        **{key: absolute(getattr(data, key)) for key in DATA_PATHS},
    )
    return recipe.replace(model=model, data=data)


def _kind_first(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _kind_first(value[key]) for key in sorted(value, key=lambda k: k != "kind")}
    return [_kind_first(item) for item in value] if isinstance(value, tuple) else value


def _explain(fault: Any) -> str:
    key = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "extra_forbidden":
        return f"{key} is not a setting."
    if fault["type"] == "union_tag_not_found":
        return f"{key} needs a `kind`."
    if fault["type"] == "missing":
        return f"{key} is needed."
    if fault["type"] == "value_error":  # a table's own check
        return ": ".join(filter(None, [key, f"{fault['ctx']['error']}."]))
    return f"{key}: {fault['msg']} (got {str(fault['input'])[:60]})."
