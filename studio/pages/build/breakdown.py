"""The Costs view: every part's share, what fills the memory, and cost against length."""

from PySide6.QtWidgets import QWidget

from engine.recipe import Recipe
from engine.recipe.costs import Costs, by_length
from engine.recipe.memory import Memory, in_bytes
from engine.recipe.places import Place
from studio.pages.build.facts import Facts
from studio.pages.build.totals import SHARES
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.layout import column, row
from studio.widgets.numbers import compact
from studio.widgets.plot import Line, Mark, Plot
from studio.widgets.table import Table
from studio.widgets.text import Label

HEADER = ("Part", "Group", "Each", "Repeats", "Parameters", "FLOPs a token")


def cost_rows(costs: Costs) -> list[tuple[str, str, int, int, int, int]]:
    return [
        (
            part.name,
            f"{place.side} {place.group + 1}" if (place := Place.of(part.key)) else "",
            part.parameters,
            part.count,
            part.parameters * part.count,
            round(part.flops * part.count),
        )
        for part in costs.parts
    ]


class Breakdown(QWidget):
    def __init__(self, session: Session, facts: Facts) -> None:
        super().__init__()
        self.table = Table("Cost of each part")
        self.note = Label("", "caption", wrap=True)
        self.read = button("Read the data", lambda: session.working.emit(facts.read_data()))
        self.curve = Plot("FLOPs a token", "Context length (tokens)", log_x=True, log_y=True)
        lines = (
            (self.table, 1),
            row((self.note, 1), self.read, margins=(8, 0, 0, 0)),
            (self.curve, 1),
        )
        self.setLayout(column(*lines, margins=(8, 4, 8, 8)))

    def present(self, recipe: Recipe, costs: Costs, memory: Memory) -> None:
        total = ("In all", "", "", "", f"{costs.parameters:,}", compact(costs.flops_per_token))
        rows = [
            (name, where, f"{each:,}", f"× {count}" * (count > 1), f"{every:,}", compact(flops))
            for name, where, each, count, every, flops in cost_rows(costs)
        ]
        self.table.set_rows(HEADER, [total, *rows], stretch=(1,), numeric=(2, 3, 4, 5))
        notes = [
            *costs.assumptions,
            f"Training on batches of {recipe.train.batch_size:,} holds {in_bytes(memory.weights)} "
            f"of weights, {in_bytes(memory.gradients)} of gradients, {in_bytes(memory.optimizer)} "
            f"of optimizer state and {in_bytes(memory.activations)} of activations.",
        ]
        if costs.active_parameters < costs.parameters:
            notes.append(f"Each token uses {compact(costs.active_parameters)} of the parameters.")
        self.note.setText(" ".join(notes))
        self.read.setVisible(bool(costs.assumptions and recipe.data.path))

        lengths, each = zip(*by_length(recipe), strict=True)
        lines = [Line("In all", lengths, [cost.flops_per_token for cost in each], 0)]
        for name in ("attention", "feed-forward"):
            flops = [
                sum(p.flops * p.count for p in cost.parts if p.category == name) for cost in each
            ]
            if any(flops):
                lines.append(Line(name.capitalize(), lengths, flops, SHARES[name], dashed=True))
        self.curve.set_lines(lines)
        self.curve.set_marks([Mark(recipe.model.length, "this design")])
