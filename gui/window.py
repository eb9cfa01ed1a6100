"""The window: the Welcome page, or an open workspace."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QIcon, QKeySequence, QShortcut
from PySide6.QtWidgets import QMainWindow

from deltadesk.core.workspace import Workspace
from deltadesk.gui.console import Console
from deltadesk.gui.faults import in_plain_words
from deltadesk.gui.help_topics import FIRST_TOPIC, PAGE_TOPICS, explain_terms, topic_at_pointer
from deltadesk.gui.pages.welcome import WelcomePage
from deltadesk.gui.preferences import Preferences
from deltadesk.gui.routes import Route, Touched
from deltadesk.gui.shell import Shell
from deltadesk.gui.tasks import TaskRunner
from deltadesk.gui.theme import APPLICATION_ICON, apply_theme, dress
from deltadesk.gui.tray import Tray
from deltadesk.gui.widgets.controls import Handler, timer
from deltadesk.gui.widgets.dialogs import Dialog, remember_folders
from deltadesk.gui.widgets.notices import Toast
from deltadesk.gui.widgets.overflow import Overflow
from deltadesk.gui.widgets.read_only import set_read_only

if TYPE_CHECKING:
    from deltadesk.core.api.agreement import Question

_OVERVIEW = Route("overview")
_SMALLEST = QSize(800, 480)


class MainWindow(QMainWindow):
    settled = Signal()  # a workspace's first page has been shown
    stopped = Signal()

    def __init__(
        self,
        preferences: Preferences,
        open_workspace: Callable[[Path], Workspace],
        *,
        serves_triggers: bool = True,
        prepares_pages: bool = False,
    ) -> None:
        """With `prepares_pages`, the other pages are built once the first is shown, so that each opens at once."""
        apply_theme(preferences.theme)
        super().__init__()
        self._preferences, self._open_workspace = preferences, open_workspace
        self._serves_triggers, self._prepares_pages = serves_triggers, prepares_pages
        self.tasks = TaskRunner(self)
        self.shell: Shell | None = None
        self._closing = self._asking = False
        self.toast = Toast(self)
        dress(self.toast)
        self.tasks.unhandled.connect(self.show_fault)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_theme)
        QShortcut(QKeySequence.StandardKey.Quit, self, self.quit)
        QShortcut(QKeySequence("F1"), self, self.show_help)
        explain_terms(self)
        remember_folders(self, preferences)
        self.setWindowIcon(QIcon(str(APPLICATION_ICON)))
        self.tray = Tray(self, preferences, self.quit)
        self.setMinimumSize(_SMALLEST)
        self.setAcceptDrops(True)
        if not self.restoreGeometry(preferences.geometry):
            self.resize(QSize(1366, 800).boundedTo(self.screen().availableSize() - QSize(0, 32)))
        self._show_welcome()

    def open(self, folder: Path, route: Route = _OVERVIEW, prepare: Callable[[Path], object] | None = None) -> None:
        """`prepare` is called with the folder first, in the background."""

        def work() -> tuple[Workspace, "Question | None"]:
            if prepare:
                prepare(folder)
            workspace = self._open_workspace(folder)
            workspace.agreement.enforce()
            return workspace, workspace.agreement.question()

        welcome = self._show_welcome() if self.shell or self._asking else self._welcome
        welcome.show_opening(folder)
        self.tasks.run(self, work, lambda opened: self._ask_first(*opened, route), welcome.show_error, key="open")

    def _ask_first(self, workspace: Workspace, question: "Question | None", route: Route) -> None:
        if not question:
            self.show_workspace(workspace, route)
            return
        from deltadesk.gui.pages.agreement import AgreementPage

        def show(_: object = None) -> None:
            self.show_workspace(workspace, route)

        page = AgreementPage(workspace.folder, question)
        page.agreed.connect(
            lambda: self.tasks.run(page, lambda: workspace.agreement.give(question), show, self.show_fault, key="agree")
        )
        page.put_off.connect(show)
        page.declined.connect(self._show_welcome)
        self._asking = True
        self.setCentralWidget(area := Overflow(page))
        dress(area)
        page.setFocus()

    def show_workspace(self, workspace: Workspace, route: Route | None) -> None:
        self._asking = False
        if self._serves_triggers:
            workspace.access.agreed_only = True
        console = Console(workspace, self.tasks, self._preferences)
        console.toast_asked.connect(self.toast.say)
        console.reopen_asked.connect(lambda then: self._after_runs(lambda: self.open(workspace.folder, then)))
        console.open_asked.connect(lambda folder: self._after_leaving(lambda: self.open(folder)))
        self.shell = Shell(console)
        self.shell.sidebar.switch_asked.connect(lambda: self._after_leaving(self._show_welcome))
        self.shell.sidebar.help_asked.connect(self.show_help)
        self.setCentralWidget(self.shell)
        self.tasks.run(
            self.shell,
            lambda: workspace.store.is_read_only(),
            partial(self._note_read_only, self.shell),
            lambda _error: None,  # A store that cannot be opened is for the pages to report.
        )
        dress(self.shell.sidebar)
        self.setWindowTitle(f"{workspace.folder.name} – DeltaDesk")
        self._preferences.remember(workspace.folder)
        if route:
            console.go(route)
        self.tasks.when_quiet(self.shell, partial(self._settle_in, self.shell))

    def show_help(self) -> None:
        from deltadesk.gui.help import open_help

        topic = topic_at_pointer() or PAGE_TOPICS.get(self.shell.page_name if self.shell else "", FIRST_TOPIC)
        open_help(self, self.tasks, topic)

    def show_fault(self, error: BaseException) -> None:
        self.toast.say(str(in_plain_words(error)), "danger", None)

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._closing:
            self._preferences.set_geometry(self.saveGeometry())
        else:
            event.ignore()
            if self.shell and self.tray.keeps_window:
                self.shell.leave(self.tray.take_window)
            else:
                self.quit()

    def quit(self) -> None:
        """Also if closing the window would only put it in the tray."""
        self._after_leaving(self._close_for_good)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        """Two files are compared, wherever they are dropped."""
        urls = event.mimeData().urls()
        if len(urls) == 2 and all(url.isLocalFile() for url in urls):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)  # After a move, the file manager would delete the files.
        event.accept()
        self._compare(*sorted(Path(url.toLocalFile()) for url in event.mimeData().urls()))

    def _compare(self, file: Path | None = None, other: Path | None = None) -> None:
        route = Route("compare", file=file, other_file=other)
        if self.shell:
            self.shell.go(route)
        else:
            self.open(self._preferences.home / "My workspace", route, _make_folder)

    def shut_down(self) -> None:
        self.tray.follow(None)
        if self.shell:
            self.shell.stop()
        self.tasks.close()
        if self.shell:
            self.shell.console.workspace.close()
        self.stopped.emit()

    def _close_for_good(self) -> None:
        self._closing = True
        QTimer.singleShot(0, self, self.close)  # Qt ignores a close from inside a close event

    def _after_leaving(self, proceed: Handler) -> None:
        if self.shell:
            self.shell.ask_to_close(lambda: self._after_runs(proceed))
        else:
            proceed()

    def _after_runs(self, proceed: Handler) -> None:
        if not (shell := self.shell) or not shell.running:
            proceed()
            return
        names = ", ".join(shell.running)
        dialog = Dialog(
            self,
            f"{names} {'is' if len(shell.running) == 1 else 'are'} still running",
            "The workspace closes as soon as the run has ended. If you cancel the run before its cache write is "
            "complete, the cache stays as it was.",
            cancel="Stay here",
        )

        def cancel_runs() -> None:
            shell.cancel_runs()
            cancel.unavailable("It is being cancelled.")
            dialog.rejected.connect(lambda: self._serve(shell))

        cancel = dialog.add_button("Cancel the run", cancel_runs, "danger", closes=False)
        dialog.accepted.connect(proceed)
        check = timer(dialog, 50, lambda: None if shell.running else dialog.accept(), repeat=True)
        dialog.finished.connect(check.stop)
        check.start()
        dialog.open()

    def _show_welcome(self) -> WelcomePage:
        if self.shell:
            self.shell.stop()
            self.tray.follow(None)
            self.tasks.run(self, self.shell.console.workspace.close)
            self.shell = None
        self._asking = False
        set_read_only(self, False)
        home = self._preferences.home
        self._welcome = WelcomePage(self._preferences)
        self._welcome.folder_chosen.connect(self.open)
        self._welcome.demo_asked.connect(lambda: self.open(home / "Demo", prepare=self._make_demo))
        self._welcome.help_asked.connect(self.show_help)
        self._welcome.compare_asked.connect(self._compare)
        self._welcome.file_given.connect(
            lambda file: self.open(home / "My workspace", Route("new_pipeline", file=file), _make_folder)
        )
        self.setCentralWidget(area := Overflow(self._welcome))
        dress(area)
        self.setWindowTitle("DeltaDesk")
        return self._welcome

    def _note_read_only(self, shell: Shell, read_only: bool) -> None:
        if read_only and shell is self.shell:
            set_read_only(self, True)
            shell.console.touch(Touched())

    def _serve(self, shell: Shell) -> None:
        if self._serves_triggers:
            shell.serve_triggers()

    def _settle_in(self, shell: Shell) -> None:
        """What the first page should not wait for."""
        if shell is self.shell:
            shell.watcher.poll()
            self.tray.follow(shell.console)
            self._serve(shell)
            shell.count_reviews()
            self.settled.emit()
            if self._prepares_pages:
                shell.prepare_pages()

    def _make_demo(self, folder: Path) -> None:
        """A demo that was there already may have been changed by anyone."""
        from deltadesk.core.demo import Demo

        if not Demo.is_demo(folder):
            Demo.create(folder)
            agreement = self._open_workspace(folder).agreement
            agreement.give(agreement.question())

    def _follow_theme(self) -> None:
        apply_theme(self._preferences.theme)


def _make_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
