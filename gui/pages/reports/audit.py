"""Choosing a run, and reading its audit report."""

from itertools import count, takewhile

from PySide6.QtWidgets import QWidget

from deltadesk.core.api.listing import Paged
from deltadesk.core.api.runs import RunFilter
from deltadesk.core.reports.document import Document
from deltadesk.core.results import RunResult
from deltadesk.core.version_names import version_name
from deltadesk.gui.pages.base import Page
from deltadesk.gui.pages.reports.audit_exports import offer_audit_exports
from deltadesk.gui.pages.reports.document_view import DocumentView
from deltadesk.gui.routes import Route
from deltadesk.gui.theme import M
from deltadesk.gui.widgets.controls import Button, MenuButton, Select, TextView
from deltadesk.gui.widgets.dialogs import Dialog
from deltadesk.gui.widgets.layout import STRETCH, boxed, column, row
from deltadesk.gui.widgets.notices import EmptyState
from deltadesk.gui.widgets.table.cells import Badge, Plain
from deltadesk.gui.widgets.table.model import Rows
from deltadesk.gui.widgets.table.view import PagedTable
from deltadesk.gui.wording import moment, outcome


class AuditSection(QWidget):
    def __init__(self, page: Page) -> None:
        super().__init__()
        self._page, console = page, page.console
        self._workspace, self._tasks = console.workspace, console.tasks
        self._number = 0
        self._run: RunResult | None = None
        self._pipeline = Select("Pipeline", [(None, "All pipelines")])
        self._pipeline.chosen.connect(lambda: self.refresh(keep_place=False))
        self._runs = PagedTable(page.console, "Runs", stretch="Data", one_at_a_time=True)
        self._runs.identity = lambda run: run.run
        self._runs.selected.connect(lambda: self._choose(self._runs.current()))
        self._runs.loaded.connect(self._light)
        self._view = DocumentView()
        export = MenuButton("Export", icon="export", kind="primary")
        offer_audit_exports(export, console, lambda: self._run)
        version = Button("Show the pipeline as it ran", self._ask_for_version)
        open_run = Button("Open the run", lambda: console.go(Route("run", run=self._number)))
        choosing = boxed(column(self._pipeline, self._runs, grow=self._runs))
        choosing.setFixedWidth(520)
        reading = column(row(STRETCH, version, open_run, export), self._view, grow=self._view)
        self._content = boxed(row(choosing, reading, spacing=M, grow=reading))
        start = Button("Go to the Overview", lambda: console.go(Route("overview")))
        self._empty = EmptyState(
            "file-text", "No reports yet", "Every run has an audit report, failed ones too.", start
        )
        self.setLayout(column(self._content, self._empty))
        self._content.hide()
        self._empty.hide()

    def open(self, run: int) -> None:
        self._number = run
        self._runs.view.select_spans([])  # or the table would choose the earlier run again as it reloads

    def refresh(self, *, keep_place: bool = True) -> None:
        workspace, wanted = self._workspace, RunFilter(self._pipeline.value())

        def read() -> tuple[list[str], Paged[RunResult], list[RunResult]]:
            runs = workspace.runs.listed(wanted)
            return workspace.pipelines.names(), runs, runs.page(0, 1)

        def show(found: tuple[list[str], Paged[RunResult], list[RunResult]]) -> None:
            names, runs, newest = found
            self._pipeline.offer([(None, "All pipelines"), *((name, name) for name in names)])
            self._empty.setVisible(not newest and wanted.pipeline is None)
            self._content.setVisible(self._empty.isHidden())
            self._runs.show_pages(Rows(runs, ("Run", "Pipeline", "Data", "Outcome"), _row), keep_place=keep_place)
            if newest and not (keep_place and self._number):
                self._number = newest[0].run or 0
            self._read()

        self._page.load(read, show)

    def _choose(self, run: RunResult | None) -> None:
        if run and run.run != self._number:
            self._number = run.run or 0
            self._read()

    def _light(self) -> None:
        """Select the run whose report is shown, if it is among the latest."""
        for at, run in enumerate(takewhile(bool, map(self._runs.model.item, count()))):
            if run.run == self._number:
                self._runs.select_row(at)

    def _read(self) -> None:
        workspace, number = self._workspace, self._number

        def show(found: tuple[RunResult, Document]) -> None:
            self._run, document = found
            self._view.show_document(document)

        if self._run and self._run.run != number:
            self._run = None
            self._view.empty()
        if number:
            self._page.load(lambda: (workspace.runs.get(number), workspace.reports.audit(number)), show, "report")

    def _ask_for_version(self) -> None:
        number = self._number

        def show(text: str) -> None:
            view = TextView("Pipeline file", text)
            view.setMinimumHeight(380)
            Dialog(self, f"The pipeline as run {number} read it", "", view, width=760, cancel="Close").open()

        self._tasks.run(self, lambda: self._workspace.reports.pipeline_text(number), show, key="version")


def _row(run: RunResult) -> tuple[object, ...]:
    number = Plain(str(run.run), "muted", right=True)
    return number, Plain(run.pipeline), Plain(version_name(run) or moment(run.started)), Badge(*outcome(run.status))
