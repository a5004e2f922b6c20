"""The plots of the chosen runs' metrics, and the controls that they share."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QFrame, QGridLayout, QSlider, QWidget

from engine.runs.curves import nearest, smoothed, spread
from engine.runs.history import History, seed_groups
from studio.pages.train.wording import legend
from studio.widgets.controls import Segmented
from studio.widgets.layout import STRETCH, row
from studio.widgets.numbers import short
from studio.widgets.plot import Line, Mark, Plot, link
from studio.widgets.runs import PERCENT, SCORES
from studio.widgets.text import Label

VITALS = {
    "rate": "Learning rate",
    "gradient_norm": "Gradient norm",
    "tokens_per_second": "Tokens a second",
    "utilisation": "Utilisation",
    "memory": "Memory (MB)",
}
SMOOTHED = ("loss", "gradient_norm")
LOGARITHMIC = ("loss", "gradient_norm", "val_perplexity")  # what the Log y switch applies to
SCALES = {"memory": 1e-6} | dict.fromkeys(PERCENT, 100)
TIME_UNITS = ((36000, 3600, "Hours"), (600, 60, "Minutes"), (0, 1, "Seconds"))
MARKED = {"pause": "paused", "stop": "stopped", "save": "saved", "fork": "forked"}
WIDEST = 0.05  # of a run's points, to either side: the most that smoothing averages


class Charts(QFrame):
    """The controls. `learning` and `vitals` are the grids of plots, for the page to place."""

    picked = Signal(float)  # the step that was clicked
    asked = Signal(float, QPoint)  # the step that was right-clicked, and where on the screen
    regrouped = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("surface", "footer")
        self.histories: Sequence[History] = ()
        self.colours: dict[Path, int] = {}
        self._lines: dict[object, Line] = {}
        self._x = 1, "Step"
        self.plots: dict[str, Plot] = {}  # each is made when it is first shown
        self.learning, self.vitals = _Grid(), _Grid()

        self.smoothing = QSlider(Qt.Orientation.Horizontal)
        self.smoothing.setRange(0, 100)
        self.smoothing.setValue(55)
        self.smoothing.setAccessibleName("Smoothing")
        self.smoothing.setFixedWidth(90)
        self.axis = Segmented({"step": "Steps", "tokens": "Tokens", "seconds": "Time"}, "x axis")
        self.log_x, self.log_y = QCheckBox("Log x"), QCheckBox("Log y")
        self.group = QCheckBox("Group seeds")
        self.group.setChecked(True)
        self.group.setToolTip("Draw runs that differ only in their seed as a mean and a band")
        smoothing = Label("Smoothing", "caption"), self.smoothing
        switches = self.group, self.log_x, self.log_y
        right = row(*switches, self.axis, spacing=16)
        self.setLayout(row(*smoothing, STRETCH, right, margins=(16, 6, 12, 6)))
        self.smoothing.valueChanged.connect(self.redraw)
        self.axis.changed.connect(self.redraw)
        for switch in switches:
            switch.toggled.connect(self.redraw)

    def show_runs(self, histories: Sequence[History]) -> None:
        if {h.folder for h in histories}.isdisjoint(h.folder for h in self.histories):
            self._fit()
        self.histories = histories
        self.redraw()

    def redraw(self, *_: object) -> None:
        """Only the grid on show is drawn; call it again when the other one is."""
        groups = seed_groups(self.histories)
        self.group.setVisible(len(groups) < len(self.histories))
        if not self.group.isChecked():
            groups = [[history] for history in self.histories]
        colours = {h.folder: i for i, group in enumerate(groups) for h in group}
        if colours != self.colours:
            self.colours = colours
            self.regrouped.emit()
        if self._x != (x := self._x_unit()):
            self._x = x
            self._fit()
        scored = [key for key in SCORES if any(h.metrics.has(key) for h in self.histories)]
        scores = [self.plot_of(key) for key in scored[: 3 if self.learning.width() > 900 else 2]]
        self.learning.arrange([[self.plot_of("loss")], scores], 5, 3)
        if self.vitals.isVisible():
            vitals = [self.plot_of(key) for key in VITALS]
            self.vitals.arrange([vitals[:2], vitals[2:]], 1, 1)
        before, self._lines = self._lines, {}
        for key, plot in self.plots.items():
            plot.set_log(self.log_x.isChecked(), self.log_y.isChecked() and key in LOGARITHMIC)
            if plot.isVisible():
                plot.set_labels(plot.title, self._x[1])
                plot.reach = self._reach()
                plot.set_lines(self._plotted(key, groups, before))
                plot.set_marks(self._marks(key))

    def _fit(self) -> None:
        for plot in self.plots.values():
            if plot.zoom or plot.view.free_y:
                plot.fit()

    def plot_of(self, key: str) -> Plot:
        if key not in self.plots:
            title = {"loss": "Loss", **SCORES, **VITALS}[key]
            plot = Plot(f"{title} (%)" if key in PERCENT else title, log_x=self.log_x.isChecked())
            plot.setParent(self.vitals if key in VITALS else self.learning)
            plot.placeholder, plot.from_zero = "Waiting for the first steps", key in VITALS
            plot.clicked.connect(self._clicked)
            plot.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
            plot.canvas.customContextMenuRequested.connect(partial(self._right_clicked, plot))
            for other in self.plots.values():
                plot.zoom = other.zoom
                link([plot, other])
            self.plots[key] = plot
        return self.plots[key]

    def _plotted(
        self, key: str, groups: list[list[History]], made: dict[object, Line]
    ) -> list[Line]:
        lines, alone = [], len(groups) == 1
        names = legend([[history.summary.name for history in group] for group in groups])
        for index, (group, name) in enumerate(zip(groups, names, strict=True)):
            if key != "loss":
                side = "Validation" if key in SCORES else "Training"
                plans = [(key, side if alone else name, index, False)]
            elif alone:
                plans = [("loss", "Training", 0, False), ("val_loss", "Validation", 1, False)]
            else:
                plans = [
                    ("loss", name, index, False),
                    ("val_loss", f"{name}, validation", index, True),
                ]
            for figure, label, colour, dashed in plans:
                colour = 1 if alone and figure.startswith("val_") else colour
                settings = self._x, self.smoothing.value()
                identity = (figure, label, colour, dashed, settings, *(h.metrics for h in group))
                line = made.get(identity) or self._line(group, figure, label, colour, dashed)
                self._lines[identity] = line
                lines.append(line)
        return lines

    def _line(
        self, group: list[History], figure: str, name: str, colour: int, dashed: bool
    ) -> Line:
        strength = WIDEST * (self.smoothing.value() / 100) ** 2 * (figure in SMOOTHED)
        curves, raw, band = [], None, None
        for history in group:
            x, y = history.metrics.curve(figure, self.axis.value())
            x = x if self._x[0] == 1 else x / self._x[0]
            if strength:
                raw, y = y, smoothed(y, round(strength * max(len(y), 200)))
            curves.append((x, y * SCALES[figure] if figure in SCALES else y))
        x, y = curves[0]
        if len(group) > 1:
            x, y, low, high = spread(curves)
            raw, band = None, (low, high)
        dots, in_legend = figure.startswith("val_"), figure not in SCORES and not dashed
        return Line(name, x, y, colour, dots, dashed, band, raw, in_legend=in_legend)

    def _x_unit(self) -> tuple[int, str]:
        if self.axis.value() != "seconds":
            return 1, "Step" if self.axis.value() == "step" else "Tokens"
        longest = max((h.summary.wall_seconds for h in self.histories), default=0)
        return next((unit, name) for least, unit, name in TIME_UNITS if longest >= least)

    def _place(self, history: History, step: float) -> float:
        return history.metrics.convert(step, "step", self.axis.value()) / self._x[0]

    def _reach(self) -> tuple[float, ...]:
        """Every plot spans the same x, so that their crosshairs line up."""
        ends = [(h, h.metrics.axes[0, end]) for h in self.histories if h.metrics for end in (0, -1)]
        return tuple(self._place(history, step) for history, step in ends)

    def _marks(self, key: str) -> list[Mark]:
        if len(self.histories) != 1 or key not in ("loss", "rate"):
            return []
        history, marks = self.histories[0], []
        steps, losses = history.metrics.curve("val_loss")
        best = history.summary.best_step
        if key == "loss" and best is not None and len(steps):
            marks.append(Mark(self._place(history, best), "best", losses[nearest(steps, best)]))
        for event in history.events:
            value = short(event.get("value") or 0)
            texts = MARKED | {"rate": f"rate {value}", "longer": f"to {value} steps"}
            if event["kind"] in texts and event["step"]:
                marks.append(Mark(self._place(history, event["step"]), texts[event["kind"]]))
        return marks

    def _clicked(self, x: float) -> None:
        if self.histories:
            self.picked.emit(self._step(x))

    def _right_clicked(self, plot: Plot, point: QPoint) -> None:
        if len(self.histories) == 1:
            x = plot.view.mapSceneToView(point.toPointF()).x()
            step = self._step(10 ** min(x, 300) if plot.log_x else x)
            self.asked.emit(step, plot.canvas.mapToGlobal(point))

    def _step(self, x: float) -> float:
        return self.histories[0].metrics.convert(x * self._x[0], self.axis.value(), "step")


class _Grid(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[list[Plot]] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(4, 4, 4, 4)
        self._grid.setSpacing(0)

    def arrange(self, rows: list[list[Plot]], *heights: int) -> None:
        if rows == self._rows:
            return
        self._rows = rows
        for plot in self.findChildren(Plot):
            self._grid.removeWidget(plot)
            plot.setVisible(any(plot in plots for plots in rows))
        for index, plots in enumerate(rows):
            self._grid.setRowStretch(index, heights[index] * bool(plots))
            for place, plot in enumerate(plots):
                span = 6 // len(plots)
                self._grid.addWidget(plot, index, place * span, 1, span)
        for place in range(6):
            self._grid.setColumnStretch(place, 1)
