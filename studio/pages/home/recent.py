"""The newest runs. A click shows one and makes it the current model."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton, QSizePolicy, QWidget

from engine.runs import Summary
from studio.session import Session
from studio.widgets.layout import STRETCH, boxed, row
from studio.widgets.numbers import compact, moment
from studio.widgets.panels import Card
from studio.widgets.runs import FAMILIES, TONES, headline, state
from studio.widgets.text import Badge, Label

SHOWN = 5


class RecentRuns(Card):
    def __init__(self, session: Session) -> None:
        super().__init__(margins=4)
        self._session = session
        self._empty = boxed(
            row(Label("Runs appear here, from this window or a terminal.", "muted"), margins=10)
        )
        self.rows = [RunRow() for _ in range(SHOWN)]
        self.body.setSpacing(0)
        self.body.addWidget(self._empty)
        for line in self.rows:
            self.body.addWidget(line)
            line.clicked.connect(partial(self._open, line))
        session.training.listed.connect(self._list)
        session.training.progressed.connect(self._list)
        self._list()

    def _list(self) -> None:
        runs = list(self._session.training.newest(SHOWN).items())
        self._empty.setVisible(not runs)
        for index, line in enumerate(self.rows):
            line.setVisible(index < len(runs))
            if index < len(runs):
                line.describe(*runs[index])

    def _open(self, line: "RunRow") -> None:
        self._session.open_run(line.folder)


class RunRow(QPushButton):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path()
        self.setProperty("kind", "quiet")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.name, self.state = Label(role="strong", elide=True), Badge()
        self._facts = [Label(role="muted", elide=True) for _ in range(4)]
        self._facts[-1].setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        cells: list[QWidget] = [self.name, boxed(row(self.state, STRETCH)), *self._facts]
        for cell in cells:
            cell.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setLayout(row(*zip(cells, (5, 2, 4, 3, 3, 3), strict=True), margins=(10, 0, 10, 0)))
        self.setObjectName("listRow")

    def describe(self, folder: Path, run: Summary) -> None:
        self.folder = folder
        self.name.setText(run.name)
        self.state.set(state(run), TONES.get(run.state, "neutral"))
        self.setAccessibleName(f"{run.name}, {run.state}")
        facts = (
            FAMILIES.get(run.family, "") + f", {compact(run.parameters)}" * bool(run.parameters),
            f"Step {run.step:,}" + f" of {run.steps:,}" * (run.step < run.steps),
            headline(run),
            moment(run.created),
        )
        for label, text in zip(self._facts, facts, strict=True):
            label.setText(text)
