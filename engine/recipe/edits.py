"""Rearranging a model's layers. Each edit gives a new recipe and the places that it touched.

A place with a `block` edits that one repeat of its group alone. A group's `source_block` follows
its blocks through every edit, so that what is kept of a pretrained model keeps its weights.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.errors import InputError
from engine.recipe.changes import with_values
from engine.recipe.draft import Draft, Edit, Row, Slot
from engine.recipe.layers import MOST_REPEATS, FeedForward, Layer
from engine.recipe.places import Place, stack_of
from engine.recipe.recipe import Recipe


def insert(recipe: Recipe, at: Place, layers: Sequence[Layer]) -> Edit:
    """Put layers before the layer at `at`, or in a group of their own before the group at `at`.

    One past the last layer or group means the end.
    """
    draft, slots = Draft(recipe, [at]), list(map(Slot, layers))
    row = draft.put(at, slots)
    return draft.done([row] if at.layer is None and len(slots) > 1 else slots)


def remove(recipe: Recipe, places: Sequence[Place]) -> Edit:
    draft = Draft(recipe, places)
    draft.take(draft.find(places))
    return draft.done([])


def single_out(recipe: Recipe, places: Sequence[Place]) -> Edit:
    """Give each of the blocks a group of its own. The model stays the same."""
    draft = Draft(recipe, places)
    return draft.done(draft.find(places))


def change(recipe: Recipe, places: Sequence[Place], values: Mapping[str, Any]) -> Edit:
    """Give several layers, or several groups, the same settings."""
    if any(place.block is not None for place in places):
        recipe, places = single_out(recipe, places)
    keyed = {f"{place.key}.{name}": value for place in places for name, value in values.items()}
    return Edit(with_values(recipe, keyed), tuple(places))


def duplicate(recipe: Recipe, places: Sequence[Place]) -> Edit:
    """Copies follow their originals. A copied group starts from the same pretrained blocks."""
    draft = Draft(recipe, places)
    chosen, copies = draft.find(places), list[Slot | Row]()
    for rows in draft.stacks.values():
        if groups := [row for row in rows if row in chosen]:
            after, twins = rows.index(groups[-1]) + 1, [row.part(0, row.repeat) for row in groups]
            rows[after:after] = twins
            copies += twins
        for row in rows:
            if own := [slot for slot in row.slots if slot in chosen]:
                after, new = row.slots.index(own[-1]) + 1, [Slot(slot.layer) for slot in own]
                row.slots[after:after] = new
                copies += new
    return draft.done(copies)


def move(recipe: Recipe, places: Sequence[Place], to: Place) -> Edit:
    """Move layers or groups to where `insert` would put them. Groups go between groups."""
    draft = Draft(recipe, [*places, to])
    chosen = draft.find(places)
    slots = [item for item in chosen if isinstance(item, Slot)]
    to = to if slots == chosen else to._replace(layer=None)
    origins = {slot: row for row in draft.rows() for slot in row.slots}
    landing = draft.put(to, [marker := Slot(FeedForward())])
    draft.take(chosen)
    if to.layer is not None:
        index = landing.slots.index(marker)
        landing.slots[index : index + 1] = slots
        return draft.done(chosen)

    arriving: dict[Row, Row] = {}  # layers that leave a group keep its repeat and its source
    for item in chosen:
        if isinstance(item, Row):
            arriving[item] = item
        else:
            old = origins[item]
            arriving.setdefault(old, Row(old.side, [], old.repeat, old.source)).slots.append(item)
    for row in arriving.values():
        row.source = row.source if row.side == to.side else None
    rows = draft.stacks[to.side]
    rows[rows.index(landing) : rows.index(landing) + 1] = arriving.values()
    return draft.done(chosen)


def shift(recipe: Recipe, places: Sequence[Place], later: bool) -> Edit:
    """Move layers or groups one step along their stack, into the next group at a group's end."""
    first, step = places[0], 1 if later else -1
    if first.layer is None and first.block is not None:  # a block passes one block, not a group
        repeat = stack_of(recipe.model, first.side)[first.group].repeat
        if len(places) == 1 and 0 <= first.block + step + later < repeat:
            return move(recipe, places, first._replace(block=first.block + step + later))
    recipe, places = single_out(recipe, places)
    side, g, index, _ = places[-1] if later else places[0]
    stack = stack_of(recipe.model, side)
    if index is not None and 0 <= index + step < len(stack[g].layers):
        return move(recipe, places, Place(side, g, index + step + later))
    if not 0 <= g + step < len(stack):
        return Edit(recipe, tuple(places))
    if index is None:
        return move(recipe, places, Place(side, g + step + later))
    return move(recipe, places, Place(side, g + step, 0 if later else len(stack[g - 1].layers)))


def group(recipe: Recipe, places: Sequence[Place]) -> Edit:
    """Make one group of the chosen layers. Groups that are alike fold into one that repeats."""
    draft = Draft(recipe, places)
    chosen = set(draft.find(places))
    parts = [
        (row, own)
        for row in draft.rows()
        if (own := [slot for slot in row.slots if row in chosen or slot in chosen])
    ]
    if not parts:
        raise InputError("Select the layers to group.")
    first, leading = parts[0]
    if any(row.side != first.side for row, _ in parts):
        raise InputError("A group lies in one stack. Select layers of the encoder or the decoder.")

    if all(own == row.slots and row.layers == first.layers for row, own in parts):
        new, follows = first.part(0, 0), True
        for row, _ in parts:
            follows &= row.source == first.part(new.repeat, 1).source
            new.repeat += row.repeat
    else:
        slots = [slot for _, own in parts for slot in own]
        new = Row(first.side, slots, min(row.repeat for row, _ in parts), first.source)
        follows = all(row.source == first.source for row, _ in parts)
    if not follows:
        raise InputError(
            "One group starts from consecutive blocks of the pretrained model, and these layers "
            "do not. Leave them apart, or unset their source blocks."
        )
    if new.repeat > MOST_REPEATS:
        raise InputError(f"A group repeats at most {MOST_REPEATS:,} times.")

    before = Row(
        first.side, first.slots[: first.slots.index(leading[0])], first.repeat, first.source
    )
    draft.take([*before.slots, *(slot for _, own in parts for slot in own)])
    rows = draft.stacks[first.side]
    rows[rows.index(first) : rows.index(first)] = [before, new]
    return draft.done([new])


def ungroup(recipe: Recipe, places: Sequence[Place]) -> Edit:
    """Give every repeat of these groups a group of its own. The model stays the same."""
    blocks = [
        whole._replace(block=block)
        for whole in {place.whole for place in places}
        for block in range(stack_of(recipe.model, whole.side)[whole.group].repeat)
    ]
    return single_out(recipe, blocks)
