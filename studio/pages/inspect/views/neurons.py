"""A token's most active feed-forward neurons, and what each promotes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QComboBox

from engine.inspection.parts import Part, visible
from studio import theme
from studio.pages.inspect.focus import Focus
from studio.pages.inspect.views.view import TOKENS, View
from studio.widgets.canvas import LEFT, RIGHT, fill, width_of, write
from studio.widgets.controls import button
from studio.widgets.layout import STRETCH, column, row
from studio.widgets.text import Label

if TYPE_CHECKING:
    from studio.pages.inspect.subject import Subject

TOP = 66


class Neurons(View):
    title = "Neurons"
    hint = (
        "The neurons that the chosen token excites most, and the predictions whose scores each "
        "one raises directly."
    )
    needs = ("neurons", *TOKENS)

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.layers = QComboBox()
        self.layers.setAccessibleName("Layer")
        self.layers.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.layers.activated.connect(lambda: focus.ask(neurons=self.layers.currentData()))
        self.caption = Label("", "muted", elide=True)
        self.switch = button("Switch off", self._toggle, icon="power", kind="quiet")
        self.setLayout(column(row(self.layers, (self.caption, 1), self.switch), STRETCH))

    @staticmethod
    def compute(subject: Subject) -> Any:
        return subject.neurons()

    def arrays(self) -> dict[str, Any]:
        neurons = self.answer[3]
        return {
            "neurons": [neuron.index for neuron in neurons],
            "activations": [neuron.activation for neuron in neurons],
            "promoted": [[label for label, _ in neuron.promotes] for neuron in neurons],
            "gains": [[gain for _, gain in neuron.promotes] for neuron in neurons],
        }

    def refresh(self) -> None:
        layers, site, token, _ = self.answer
        if [self.layers.itemData(i) for i in range(self.layers.count())] != [
            s.name for s in layers
        ]:
            self.layers.clear()
            for layer in layers:
                self.layers.addItem(layer.title(), layer.name)
        self.layers.setCurrentIndex(layers.index(site))
        self.caption.setText(f"at “{self.scene.labels[self.scene.last][token]}”")
        self.switch.setText(" Switch on" if self.scene.is_off(site, None) else " Switch off")

    def paint(self, painter: QPainter) -> None:
        neurons, font = self.answer[3], theme.mono(12)
        pitch = min((self.height() - TOP) / len(neurons), 34)
        bar_left, chips_left = 140, 150 + self.width() * 0.18
        for left, heading in ((0, "Neuron"), (90, "Activation"), (chips_left, "Promotes")):
            write(
                painter,
                QRectF(left, TOP - 24, 200, 16),
                heading,
                "muted",
                theme.font(12, 500),
                LEFT,
            )
        strongest = abs(neurons[0].activation) or 1
        most = max(gain for neuron in neurons for _, gain in neuron.promotes) or 1
        for index, neuron in enumerate(neurons):
            y, height = TOP + index * pitch, pitch - 6
            name = (
                f"{neuron.index}" if neuron.expert is None else f"e{neuron.expert} {neuron.index}"
            )
            write(painter, QRectF(0, y, 80, height), name, "text", font, LEFT)
            write(
                painter,
                QRectF(70, y, 62, height),
                f"{neuron.activation:.2f}".replace("-", "−"),
                "muted",
                font,
                RIGHT,
            )
            length = (chips_left - bar_left - 24) * abs(neuron.activation) / strongest
            fill(
                painter,
                QRectF(bar_left, y + height / 2 - 4, length, 8),
                theme.series(int(neuron.activation < 0)),
                2,
            )
            x = chips_left
            for label, gain in neuron.promotes:
                text, amount = visible(label), f"{gain:+.2f}"
                box = QRectF(x, y, min(width_of(text, font), 200) + 50, height)
                if box.right() > self.width():
                    break
                fill(painter, box, theme.series(0, 0.08 + 0.4 * gain / most), 5)
                write(painter, box.adjusted(7, 0, -40, 0), text, "text", font, LEFT)
                write(painter, box.adjusted(0, 0, -6, 0), amount, "text", theme.font(10), RIGHT)
                x = box.right() + 5

    def _toggle(self) -> None:
        if self.answer is not None:
            self.focus.toggled.emit(Part(self.answer[1].name))
