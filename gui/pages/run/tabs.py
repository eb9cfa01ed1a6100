"""The tabs beneath a run's figures. Each is built when it is first opened."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QTabWidget

from deltadesk.core.results import RunResult, Status
from deltadesk.gui.console import Console
from deltadesk.gui.pages.base import RunPanel
from deltadesk.gui.pages.gates import GatePanel
from deltadesk.gui.pages.logs.view import LogView
from deltadesk.gui.pages.reports.document_view import DocumentView
from deltadesk.gui.pages.run.changes_tab import ChangesPanel
from deltadesk.gui.pages.run.details_tab import DetailsPanel
from deltadesk.gui.pages.run.outputs_tab import OutputsPanel
from deltadesk.gui.pages.run.rejects_tab import RejectsPanel
from deltadesk.gui.widgets.layout import boxed, column


class LogPanel(RunPanel):
    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self.view = LogView(console, one_run=True)
        self._run: int | None = None
        for widget in (self.view.count, self.view.follow, self.view.export):
            self.view.filters.controls.addWidget(widget)
        self.setLayout(column(self.view))

    def show_run(self, result: RunResult) -> None:
        if result.run == self._run:
            self.view.refresh()
        else:
            self._run = result.run
            self.view.table.show_rows([], [])
            self.view.filters.show_only(result.pipeline, result.run)


class ReportPanel(RunPanel):
    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self._view, self._run = DocumentView(), 0
        self.setLayout(column(self._view))

    @staticmethod
    def applies_to(result: RunResult) -> bool:
        return result.run is not None and result.status != Status.RUNNING

    def show_run(self, result: RunResult) -> None:
        workspace = self.console.workspace
        if result.run != self._run:
            self._run = result.run or 0
            self._view.empty()
        self.console.tasks.run(
            self, lambda: workspace.reports.audit(result.run or 0), self._view.show_document, key="run"
        )


_PANELS: dict[str, tuple[str, type[RunPanel]]] = {
    "changes": ("Changes", ChangesPanel),
    "rejects": ("Rejects", RejectsPanel),
    "outputs": ("Outputs", OutputsPanel),
    "gate": ("Gate", GatePanel),
    "report": ("Audit report", ReportPanel),
    "details": ("Details", DetailsPanel),
    "log": ("Log", LogPanel),
}


class RunTabs(QTabWidget):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._result: RunResult | None = None
        self._asked = ""
        self.changes = ChangesPanel(console)
        self._panels: dict[str, RunPanel] = {"changes": self.changes}
        self._holders = {name: column() for name in _PANELS}
        self._holders["changes"].addWidget(self.changes)
        for name, (caption, _) in _PANELS.items():
            self.addTab(boxed(self._holders[name]), caption)
        self.tabBar().setAccessibleName("Parts of the run")
        self.currentChanged.connect(self._on_chosen)

    def open(self, name: str) -> None:
        """With no name, the tab that tells the most about the run."""
        self._asked = name

    def show_run(self, result: RunResult) -> None:
        self._result = result
        names = [name for name, (_, panel) in _PANELS.items() if panel.applies_to(result)]
        with QSignalBlocker(self):
            for at, name in enumerate(_PANELS):
                self.setTabVisible(at, name in names)
            shown = next(name for name in (self._asked, _most_telling(result), *names) if name in names)
            self.setCurrentIndex(list(_PANELS).index(shown))
        self._fill()

    def _on_chosen(self, at: int) -> None:
        self._asked = list(_PANELS)[at]
        self._fill()

    def _fill(self) -> None:
        name = list(_PANELS)[self.currentIndex()]
        if name not in self._panels:
            self._panels[name] = _PANELS[name][1](self._console)
            self._holders[name].addWidget(self._panels[name])
        if self._result:
            self._panels[name].show_run(self._result)


def _most_telling(result: RunResult) -> str:
    if any(step.role == "output" and (step.failure or step.rejected) for step in result.steps):
        return "outputs"
    if result.status == Status.HALTED:
        return "gate"
    if result.status in (Status.FAILED, Status.INTERRUPTED):
        return "log"
    return "changes" if result.object is not None else "log" if result.status == Status.RUNNING else "report"
