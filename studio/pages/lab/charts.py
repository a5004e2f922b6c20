"""An experiment's charts: side by side where there is room, and otherwise one at a time."""

import numpy as np
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from engine.experiments.figures import FIGURES
from engine.experiments.findings import Series
from engine.experiments.format import Chart, Experiment
from studio.widgets.controls import Segmented
from studio.widgets.layout import STRETCH, column, row
from studio.widgets.numbers import short
from studio.widgets.panels import Card
from studio.widgets.plot import Line, Plot
from studio.widgets.plot_parts import placed
from studio.widgets.text import Label

NARROWEST = 520  # pixels, for a title and a legend


class Charts(QWidget):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__()
        self.cards = [ChartCard(experiment, chart) for chart in experiment.chart]
        names = {str(index): card.name for index, card in enumerate(self.cards)}
        self.choice = Segmented(names, "Chart")
        self.choice.changed.connect(self._arrange)
        cards = row(*((card, 1) for card in self.cards), spacing=12)
        self.setLayout(column(row(self.choice, STRETCH), (cards, 1)))

    def show_lines(self, charts: list[list[Series]]) -> None:
        for card, lines in zip(self.cards, charts, strict=True):
            card.show_lines(lines)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self, *_: object) -> None:
        together = len(self.cards) == 1 or self.width() >= NARROWEST * len(self.cards)
        self.choice.setVisible(not together)
        for index, card in enumerate(self.cards):
            card.setVisible(together or str(index) == self.choice.value())


class ChartCard(Card):
    def __init__(self, experiment: Experiment, chart: Chart) -> None:
        figure, over = FIGURES[chart.y], experiment.over
        places = {"step": "Step", "over": over.name if over else ""}
        across = places.get(chart.x) or FIGURES[chart.x].title
        self.name = chart.title or f"{figure.title} by {across[0].lower()}{across[1:]}"
        self.plot = Plot(figure.heading, across, log_x=chart.log_x, log_y=chart.log_y)
        self.plot.placeholder = "Run the experiment to draw this"
        self.plot.setMinimumHeight(200)
        self.plot.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        if over and chart.x == "over":
            at = placed(over.values, chart.log_x)
            ends = at[[0, -1]] + np.array([-0.03, 0.03]) * (at[-1] - at[0])  # room for their labels
            self.plot.reach = tuple(10**ends if chart.log_x else ends)
            self.plot.set_ticks([(x, short(v)) for x, v in zip(at, over.values, strict=True)])
        self.laws = Label("", "caption", wrap=True)
        self.laws.setContentsMargins(12, 0, 12, 8)
        super().__init__((self.plot, 1), self.laws, margins=4)
        self.setProperty("surface", "outlined")
        self.laws.hide()
        self._colours = {variant.name: index for index, variant in enumerate(experiment.variant)}
        self._scale = figure.scale

    def show_lines(self, series: list[Series]) -> None:
        lines, laws, scale = [], [], self._scale
        for one in series:
            colour = self._colours[one.name]
            band = one.band and (scale * one.band[0], scale * one.band[1])
            lines.append(Line(one.name, one.x, scale * one.y, colour, dots=True, band=band))
            if law := one.law:
                fitted = scale * law.factor * one.x**law.exponent
                name = f"{one.name}, fitted"
                lines.append(Line(name, one.x, fitted, colour, dashed=True, in_legend=False))
                laws.append(f"{one.name} {law.exponent:.3f} (R² {law.r_squared:.3f})")
        self.plot.set_lines(lines if any(len(one.x) for one in series) else [])
        self.laws.setText(f"Exponents of the dashed power laws:  {',  '.join(laws)}")
        self.laws.setVisible(bool(laws))
