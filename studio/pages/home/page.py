"""The Home page: the families to train, and under them a list of sections."""

from PySide6.QtWidgets import QWidget

from studio.pages.home.experiments import Gallery
from studio.pages.home.families import Families
from studio.pages.home.recent import RecentRuns
from studio.pages.page import Page
from studio.pages.pretrained.suggestions import Suggestions
from studio.session import Session
from studio.widgets.layout import STRETCH, boxed, column, row, scrolled
from studio.widgets.text import Label

WIDTH = 1080
SECTIONS = (  # the title, a remark, and a widget that is made from the session
    ("Recent runs", "", RecentRuns),
    ("Experiments", "Famous claims, put to the test on this machine in a minute or two.", Gallery),
    (
        "Pretrained models",
        "Downloaded from the Hugging Face Hub, to inspect, prompt and fine-tune.",
        Suggestions,
    ),
)


class HomePage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.families = Families(session)
        self.sections: dict[str, QWidget] = {}
        welcome = (
            Label("Train a transformer", "title"),
            Label(
                "One click starts a real run on bundled data. Look inside while it learns.", "muted"
            ),
        )
        body = column(column(*welcome, 12, self.families, spacing=4), spacing=28)
        for title, remark, make in SECTIONS:
            self.sections[title] = make(session)
            words = Label(title, "heading"), (Label(remark, "muted", elide=True), 1)
            body.addLayout(column(row(*words, spacing=12), self.sections[title], spacing=12))
        content = boxed(body)
        content.setMaximumWidth(WIDTH)
        centred = row(STRETCH, (content, 1000), STRETCH, spacing=0)
        self.setLayout(column(scrolled(column(centred, STRETCH, margins=(32, 28, 32, 32)))))

    def run(self) -> None:
        self.families.cards["decoder"].click()
