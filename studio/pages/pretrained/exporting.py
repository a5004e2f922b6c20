"""The dialog that exports the current model. It says at once whether a format can hold it."""

import re
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QWidget

from engine.interop.export import FORMATS, Exported, check, export, export_apart
from studio.pages.pretrained.sheet import Sheet
from studio.session import Session
from studio.widgets.controls import Segmented, button
from studio.widgets.desktop import reveal
from studio.widgets.dialog import field
from studio.widgets.feedback import Banner
from studio.widgets.layout import STRETCH, row
from studio.widgets.text import Label
from studio.workers.job import Job


class ExportDialog(Sheet):
    def __init__(self, session: Session, parent: QWidget) -> None:
        current = session.current
        step = f", step {current.saved.step:,}" if current.saved else ""
        name = current.name.split("/")[-1]
        super().__init__(session, parent, f"Export {name}{step}", "Export")
        self._source = current.weights
        self._stem = re.sub(r"[^\w.-]+", "-", name).strip(".-") or "model"
        self._folder = Path(session.settings.get("export folder", str(Path.home())))

        self.format = Segmented({kind: one.title for kind, one in FORMATS.items()}, "Format")
        self.verdict = Banner(closable=False)
        self.path = QLineEdit()
        self.path.setAccessibleName("Where to write it")
        self.replace = QCheckBox("Replace a model that is already there")
        self.reveal = button("Show in folder", lambda: reveal(self._folder), icon="folder-open")
        self._purpose = Label("", "caption", wrap=True)
        self.lay_out(
            "The export is read back and compared with the model before it is kept."
            + " Heads and layers that are switched off are exported too."
            * bool(current.switched_off),
            field("Format", row(self.format, STRETCH), self._purpose, self.verdict),
            field(
                "Save as", row(self.path, button("Choose a folder…", self._browse)), self.replace
            ),
            others=(self.reveal,),
        )
        self.reveal.hide()
        self.format.changed.connect(self._choose)
        self._choose()
        self.path.setFocus()

    def submit(self) -> None:
        source, kind, out = self._source, self.format.value(), self.path.text().strip()
        if not Path(out).expanduser().is_absolute():
            self.bar.banner.say("Give the whole path, or choose a folder.")
            return
        write, replace = export_apart if kind == "onnx" else export, self.replace.isChecked()

        def work(job: Job) -> Exported:
            return write(source, kind, out, job.progress, replace)

        self.verdict.clear()
        self.start("export", "Exporting", work, self._exported)

    def _choose(self) -> None:
        source, kind = self._source, self.format.value()
        self._purpose.setText(FORMATS[kind].purpose)
        if self.path.text():
            typed = Path(self.path.text())
            self._folder, self._stem = typed.parent, re.sub(r"\.(gguf|onnx)$", "", typed.name)
        self.path.setText(str(self._folder / (self._stem + FORMATS[kind].suffix)))
        self.verdict.clear()
        self.bar.banner.clear()
        job = self.session.background("export", lambda job: check(source, kind, job.progress))
        job.done.connect(self._fits)
        job.failed.connect(self.verdict.fail)
        self.finished.connect(job.cancel)

    def _fits(self, architecture: str) -> None:
        if self.format.value() != "onnx":
            self.verdict.say(f"It is written as {architecture}.", "accent")

    def _exported(self, result: Exported) -> None:
        self._folder = Path(result.path).parent
        self.session.settings.set("export folder", str(self._folder))
        self.bar.banner.say(str(result), "success")
        self.reveal.show()

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Save in", str(self._folder)):
            self.path.setText(str(Path(folder) / Path(self.path.text()).name))
