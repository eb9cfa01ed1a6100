"""Notices what other processes do to the workspace: their runs, their actions and their edits."""

from PySide6.QtCore import QObject

from deltadesk.core.errors import DeltaDeskError
from deltadesk.gui.console import Console
from deltadesk.gui.routes import Touched
from deltadesk.gui.widgets.controls import timer

POLL_MILLISECONDS = 1500


class Watcher(QObject):
    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self._console = console
        self._stamp: object = None
        self._timer = timer(self, POLL_MILLISECONDS, self.poll)

    def stop(self) -> None:
        self._timer.stop()
        self._console.tasks.drop(self, "stamp")

    def poll(self) -> None:
        workspace = self._console.workspace
        self._console.tasks.run(self, lambda: workspace.runs.stamp(), self._compare, self._compare, key="stamp")

    def _compare(self, found: object) -> None:
        # A store that goes away or comes back is a change too: the page then shows the error, or clears it.
        stamp = found.problem if isinstance(found, DeltaDeskError) else found
        if self._stamp is not None and stamp != self._stamp:
            self._console.touch(Touched())
        self._stamp = stamp
        self._timer.start()
