"""What the model reads: text that is typed, or a picture that is chosen."""

from pathlib import Path

from PySide6.QtCore import QRect, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFileDialog, QPlainTextEdit, QSizePolicy, QWidget

from studio import theme
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.layout import boxed, row
from studio.widgets.text import Label
from studio.workers.job import Job

TYPING_MS, MOST_LINES, REMEMBERED = 120, 3, 12
SETTING = "InspectPage/inputs"


class Field(QPlainTextEdit):
    """One line high, growing to a few."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setPlaceholderText(name)
        self.setTabChangesFocus(True)
        self.setFont(theme.font(13))
        self.document().setDocumentMargin(3)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.textChanged.connect(self.updateGeometry)

    def sizeHint(self) -> QSize:
        """Measured here, since the document counts its lines at the width it last drew them in."""
        metrics, edges = self.fontMetrics(), self.contentsMargins()
        room = QRect(0, 0, self.viewport().width() - 8, 0)
        text = metrics.boundingRect(room, Qt.TextFlag.TextWordWrap, self.toPlainText()[:1000])
        lines = min(max(round(text.height() / metrics.lineSpacing()), 1), MOST_LINES)
        return QSize(200, lines * metrics.lineSpacing() + edges.top() + edges.bottom() + 7)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.updateGeometry()

    def minimumSizeHint(self) -> QSize:
        return QSize(80, self.sizeHint().height())


class Inputs(QWidget):
    """Each model keeps its own input. One that has none yet starts with an example of its data."""

    entered = Signal(str, object)  # the input, and the target or None

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.text = Field("Text for the model to read")
        self.target = Field("Translation (empty: the model's own)")
        self.file = Label("", "muted", elide=True)
        self._picture = boxed(
            row(button("Choose a picture…", self._choose, icon="image"), (self.file, 1))
        )
        self.example_button = button(
            "Example",
            self.next_example,
            icon="shuffle",
            kind="quiet",
            tip="Another example from the held-out data",
        )
        self.setLayout(
            row((self.text, 3), (self.target, 2), (self._picture, 1), self.example_button)
        )
        self._examples, self._model = 0, ""
        self._job: Job | None = None
        self._typing = QTimer(self, singleShot=True, interval=TYPING_MS)
        self._typing.timeout.connect(self.enter)
        for field in (self.text, self.target):
            field.textChanged.connect(self._edited)

    @property
    def busy(self) -> bool:
        return self._typing.isActive() or bool(self._job and self._job.active)

    def take_up_model(self) -> None:
        current = self.session.current
        assert current.recipe
        family = current.recipe.model.family
        self.text.setVisible(family != "vit")
        self._picture.setVisible(family == "vit")
        self.target.setVisible(family == "encoder-decoder")
        self._model, self._examples = current.origin, 0
        stored = self.session.settings.get(SETTING, {}).get(self._model)
        self.set(*stored or ("", ""))
        if not (stored and stored[0]):
            self.next_example()

    def set(self, text: str, target: str = "") -> None:
        self.text.setPlainText(text)
        self.target.setPlainText(target)
        self.enter()

    def enter(self) -> None:
        self._typing.stop()
        text, target = self.text.toPlainText(), self.target.toPlainText()
        self.file.setText(Path(text).stem if self.text.isHidden() else "")
        self.session.settings.set_entry(SETTING, self._model, [text, target], REMEMBERED)
        self.entered.emit(text, target or None)

    def next_example(self) -> None:
        recipe, run, index = self.session.current.recipe, self.session.current.run, self._examples
        if recipe is None:
            return
        self._examples += 1

        def work(job: Job) -> str:
            from engine.inspection.examples import example

            return example(recipe, run.folder if run else None, index, job.progress)

        self._job = self.session.background("inspect-example", work, self.set)

    def show_held_out(self, record: int) -> None:
        """One of the pictures that the current run was validated on."""
        recipe = self.session.current.recipe
        assert recipe

        def work(job: Job) -> str:
            from engine.inspection.examples import held_out_picture

            return held_out_picture(recipe, record, job.progress)

        self._job = self.session.background("inspect-example", work, self.set)

    def _edited(self) -> None:
        if self._job and self._job.active:
            self._job.cancel()
        self._typing.start()

    def _choose(self) -> None:
        kinds = "Pictures (*.png *.jpg *.jpeg *.webp *.bmp *.gif *.tif *.tiff);;All files (*)"
        if path := QFileDialog.getOpenFileName(self, "Choose a picture", "", kinds)[0]:
            self.set(path)
