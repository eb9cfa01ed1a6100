"""Verifying the trail."""

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from deltadesk.core.api.trail import Verdict
from deltadesk.gui.pages.base import Page
from deltadesk.gui.theme import L, S
from deltadesk.gui.widgets.controls import Button, TextField
from deltadesk.gui.widgets.layout import STRETCH, Card, boxed, column, row, scrolling
from deltadesk.gui.widgets.notices import Banner
from deltadesk.gui.widgets.progress import ProgressStrip, Report
from deltadesk.gui.widgets.text import Label

_ABOUT = (
    "Every run, action, approval and undo is linked into one chain. Verifying checks each link, and checks every "
    "cached record against its history."
)
_LIMITS = (
    "The head is a code that stands for the whole history so far, and every report prints it. Keep one elsewhere: "
    "with it you can later prove that no one rewrote the history, not even someone who can write to the store."
)


class TrailSection(QWidget):
    def __init__(self, page: Page) -> None:
        super().__init__()
        self._page, console = page, page.console
        self._console, self._workspace = console, console.workspace
        self._head = Label(wrap=True, name="Current head")
        self._earlier = TextField("Earlier head", placeholder="Optional: the head from the foot of an earlier report")
        self._earlier.returnPressed.connect(self._verify)
        self._progress, self._verdict = ProgressStrip(console), Banner("Verdict")
        verify = Button("Verify", self._verify, icon="shield-check", kind="primary")
        asking = row(self._earlier, verify, grow=self._earlier)
        copy = Button("Copy", self._copy, icon="copy")
        cards = (
            Card("Verify the history", Label(_ABOUT, "muted", wrap=True), asking, self._progress, self._verdict),
            Card("Current head", Label(_LIMITS, "muted", wrap=True), row(self._head, copy, grow=self._head)),
        )
        content = boxed(column(*cards, STRETCH, spacing=L))
        content.setMaximumWidth(860)
        beside = row(content, grow=content)
        beside.addStretch(0)
        beside.setContentsMargins(0, S, 0, 0)
        self.setLayout(column(scrolling(beside)))

    def refresh(self) -> None:
        self._page.load(lambda: self._workspace.trail.head(), self._head.setText)

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self._head.text())
        self._console.toast("The head was copied.")

    def _verify(self) -> None:
        earlier = self._earlier.text().strip() or None

        def work(report: Report) -> Verdict:
            return self._workspace.trail.verify(earlier, lambda: report(0, 0))

        if not self._progress.busy:
            self._verdict.hide()
            self._progress.run("Verifying", work, self._show)

    def _show(self, verdict: Verdict) -> None:
        self._head.setText(verdict.head)
        if verdict.sound:
            self._verdict.say("The history is sound", verdict.message, "success")
        else:
            advice = "Keep a backup of the workspace as it is now, and compare it with an earlier one."
            self._verdict.say("Something was changed outside DeltaDesk", f"{verdict.message} {advice}", "danger")
