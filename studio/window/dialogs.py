"""About, and the dialog for a fault in the program."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFormLayout, QLabel, QPlainTextEdit, QWidget

from engine.folders import window_log
from engine.machine import attention_kernel, versions
from studio.session import Session
from studio.widgets.controls import button
from studio.widgets.desktop import copy_text
from studio.widgets.dialog import Dialog
from studio.widgets.layout import column
from studio.widgets.panels import Glyph
from studio.widgets.text import Label
from studio.workers.job import Failure

CREDITS = (
    "MIT licence. Built on PyTorch, Qt for Python (LGPL), pyqtgraph and Phosphor icons. "
    "The sample data's licences and credits are in assets/data."
)


class FailureDialog(Dialog):
    """Further faults join the one on show, so that they cannot bury the window."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Something went wrong")
        self._shown: list[Failure] = []
        self.message = Label("", "strong", wrap=True)
        self.details = QPlainTextEdit(readOnly=True)
        self.details.setProperty("role", "mono")
        self.details.setAccessibleName("Details")
        self.copy = button(
            "Copy details", lambda: copy_text(self.details.toPlainText()), icon="copy"
        )
        self.details.setFixedHeight(260)
        self.arrange(
            "Your draft and prompts are saved, and training goes on.",
            column(self.message, self.details),
            buttons=(button("Close", self.accept, kind="primary"),),
            others=(self.copy,),
            emblem=Glyph("warning-circle", "danger", 32),
            width=640,
        )

    def report(self, failure: Failure) -> None:
        if not self.isVisible():
            self._shown.clear()
        self._shown.append(failure)
        self.message.setText(self._shown[0].message)
        tracebacks = [failure.details for failure in self._shown]
        self.details.setPlainText("\n".join([*tracebacks, _lines(versions())]))
        self.open()  # modal, or a dialog that is open already would block it


class About(Dialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, f"About {parent.windowTitle()}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session = session
        logo = QLabel()
        logo.setPixmap(QApplication.windowIcon().pixmap(44, 44))
        facts = versions() | {"Device": "…", "Attention": "…", "Log": str(window_log())}
        self.facts = {name: Label(value, elide=True) for name, value in facts.items()}
        table = QFormLayout(horizontalSpacing=16, verticalSpacing=6)
        for title, value in self.facts.items():
            table.addRow(Label(title, "muted"), value)
        self.copy = button("Copy details", self._copy, icon="copy")
        self.arrange(
            "Build, train, inspect and prompt transformers.",
            table,
            Label(CREDITS, "caption", wrap=True),
            buttons=(close := button("Close", self.accept, kind="primary"),),
            others=(self.copy,),
            emblem=logo,
            width=480,
        )
        close.setFocus()
        if session.devices:
            self._name_device()
        else:
            session.devices_found.connect(self._name_device)

    def _name_device(self) -> None:
        device, name = next(iter(self._session.devices.items()))
        self.facts["Device"].setText(name)
        self._session.background("about", lambda job: attention_kernel(device), self._name_kernel)

    def _name_kernel(self, kernel: str) -> None:
        self.facts["Attention"].setText(kernel)

    def _copy(self) -> None:
        copy_text(_lines({name: label.text() for name, label in self.facts.items()}))


def _lines(facts: dict[str, str]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in facts.items())
