"""From the labels in the files to the classes of a head, and from records to the two sides."""

import numpy as np

from engine.data.base import Report
from engine.data.columns import NUMBER
from engine.data.files import counted, listed
from engine.data.order import held_out
from engine.errors import InputError
from engine.recipe import DataSpec, Recipe
from engine.recipe.model import MOST_CLASSES, ClassHead


def sides(
    keys: np.ndarray,
    own: int,
    data: DataSpec,
    validation_only: bool,
    notes: list[str],
    strata: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The training and the validation records. Those from `own` on are a validation file's."""
    records = np.arange(len(keys))
    if validation_only:
        return records[:0], records
    if own == len(keys):
        chosen = held_out(keys, data, strata)
        return records[~chosen], records[chosen]
    if shared := int(np.isin(keys[own:], keys[:own]).sum()):
        notes.append(
            f"The training data also holds {counted(shared, 'validation record')}, which flatters "
            "the validation figures."
        )
    return records[:own], records[own:]


def with_classes(
    recipe: Recipe, names: list[str], labels: np.ndarray, train: np.ndarray, report: Report
) -> tuple[Recipe, np.ndarray]:
    """The recipe with its classes, and each record's class. `labels` index `names`."""
    head, classes = recipe.model.head, recipe.data.classes or _found(names, len(labels))
    assert isinstance(head, ClassHead)
    if head.classes not in (None, len(classes)):
        raise InputError(
            f"model.head.classes is {head.classes:,}, and the data has "
            f"{counted(len(classes), 'class')}. Unset it."
        )
    labels = np.array(_positions(names, classes))[labels]
    counts = np.bincount(labels[: report.records], minlength=len(classes))
    report.classes = {
        name: int(count) for name, count in zip(classes, counts, strict=True) if count
    }
    if len(train):
        unseen = [classes[index] for index in np.setdiff1d(labels, labels[train])]
        if unseen:
            report.notes.append(f"There is no training example of {listed(unseen)}.")
        plain = {name: " ".join(name.casefold().split()) for name in classes}
        spellings = {spelling: name for name, spelling in plain.items()}
        if twins := [name for name in classes if spellings[plain[name]] != name]:
            report.notes.append(
                f"{twins[0]} and {spellings[plain[twins[0]]]} are separate classes, though they "
                "differ only in capitals or spacing."
            )
    model = recipe.model.replace(head=head.replace(classes=len(classes)))
    return recipe.replace(model=model, data=recipe.data.replace(classes=classes)), labels


def _found(names: list[str], records: int) -> tuple[str, ...]:
    if len(names) < 2:
        raise InputError(
            f"Every record has the label {names[0][:60]}, and a classifier needs two classes or "
            "more. Check data.label_column, or give each class a folder."
        )
    if len(names) > MOST_CLASSES or 100 < records < len(names) / 0.9:
        raise InputError(
            f"There are {len(names):,} different labels in {records:,} records. Labels must recur, "
            f"in at most {MOST_CLASSES:,} classes: check data.label_column."
        )
    if all(map(NUMBER.fullmatch, names)):
        return tuple(sorted(names, key=lambda name: (float(name.replace(",", ".")), name)))
    return tuple(sorted(names))


def _positions(names: list[str], classes: tuple[str, ...]) -> list[int]:
    """Labels match classes by name, or else by number from 0 if none of them is a class's name."""
    index = {name.casefold(): position for position, name in enumerate(classes)}
    if not any(name.casefold() in index for name in names):
        index = {str(position): position for position in range(len(classes))}
    else:
        index |= {name: position for position, name in enumerate(classes)}
    if unknown := [name for name in names if name not in index and name.casefold() not in index]:
        raise InputError(
            f"The data has labels that are not among the model's classes (data.classes): "
            f"{listed(unknown)}. The classes are {listed(classes)}."
        )
    return [index[name if name in index else name.casefold()] for name in names]
