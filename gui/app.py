"""The `deltadesk-console` command. It imports Qt late, so that `--version` needs no display and no time."""

import argparse
import html
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from deltadesk.core.entrance import prepare_process
from deltadesk.gui.faults import keep_fault_log, why_it_cannot_start

if TYPE_CHECKING:
    from deltadesk.gui.window import MainWindow


def main() -> int:
    prepare_process()
    parser = argparse.ArgumentParser(prog="deltadesk-console", description="Open the DeltaDesk console.")
    parser.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="a workspace (default: the last one)")
    parser.add_argument("--version", action="store_true", help="print the version and stop")
    parser.add_argument("--install-menu-entry", action="store_true", help="add DeltaDesk to the desktop's menu")
    arguments = parser.parse_args()
    if arguments.version:
        from importlib.metadata import version

        print(f"DeltaDesk {version('deltadesk')}")
        return 0
    if arguments.install_menu_entry:
        from deltadesk.gui.desktop_entry import install_menu_entry

        try:
            print(f"Added {install_menu_entry()}")
        except OSError as error:
            sys.exit(f"The menu entry could not be added: {error}.")
        return 0
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        sys.exit("There is no display to open the console on. The command deltadesk does the same work without one.")
    keep_fault_log()
    try:
        from deltadesk.gui.housekeeping import import_quickly

        import_quickly()
        from deltadesk.gui.tray import wake_hidden_console

        if not arguments.folder and wake_hidden_console():
            return 0
        window = start(arguments.folder)
    except Exception as error:
        _show_without_a_window(why_it_cannot_start(error))
        return 1
    return run(window)


def _show_without_a_window(text: str) -> None:
    """Whoever starts the console from a menu sees no terminal. Qt may be the very thing that failed to load."""
    print(text, file=sys.stderr)
    if sys.platform == "win32":
        from deltadesk.core.windows import show_error

        show_error(text)
    elif (widgets := sys.modules.get("PySide6.QtWidgets")) and widgets.QApplication.instance():
        widgets.QMessageBox.critical(None, "DeltaDesk", f"<p>{html.escape(text)}</p>")


def start(folder: Path | None, preferences_file: Path | None = None) -> "MainWindow":
    """Show the window. The workspace opens behind it."""
    from PySide6.QtWidgets import QApplication

    from deltadesk.gui.housekeeping import Housekeeper, import_quickly

    import_quickly()
    from deltadesk.core.workspace import Workspace
    from deltadesk.gui.preferences import Preferences
    from deltadesk.gui.window import MainWindow

    if sys.platform == "win32":
        from deltadesk.core.windows import set_taskbar_identity

        set_taskbar_identity("DeltaDesk.Console")  # The setup gives its shortcut the same.
    application = QApplication(sys.argv[:1])
    Housekeeper(application)
    application.setApplicationName("DeltaDesk")
    application.setDesktopFileName("deltadesk")
    preferences = Preferences(
        preferences_file or platformdirs.user_config_path("DeltaDesk", appauthor=False) / "console.ini",
        home=default_home(),
    )
    window = MainWindow(preferences, Workspace.open, prepares_pages=True)
    _keep_a_run_ready(window)
    sys.excepthook = lambda _kind, error, _trace: window.show_fault(error)
    for request in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request, lambda *_: application.exit())
    if folder := folder or next(iter(preferences.recent), None):
        window.open(folder)
    window.show()
    return window


def default_home() -> Path:
    """Not under Documents, which is often synchronised, unless the user's workspaces are there already."""
    earlier = platformdirs.user_documents_path() / "DeltaDesk"
    return earlier if (earlier / "My workspace").is_dir() else Path.home() / "DeltaDesk"


def run(window: "MainWindow") -> int:
    from PySide6.QtCore import Qt
    from PySide6.QtWidgets import QApplication

    def end() -> None:
        window.shut_down()
        QApplication.exit()

    # When the user logs off, Windows ends the process as soon as this signal has been answered.
    application = QApplication.instance()
    assert application
    application.aboutToQuit.connect(end, Qt.ConnectionType.SingleShotConnection)
    return QApplication.exec()


def _keep_a_run_ready(window: "MainWindow") -> None:
    """Each run then finds a process that has loaded its libraries. The first page does not wait for that."""
    from PySide6.QtCore import Qt

    from deltadesk.core.runs.process.launcher import head_start

    spare = ExitStack()

    def begin() -> None:  # If no process can be started, the first run says so.
        window.tasks.run(
            window, lambda: spare.enter_context(head_start(beside_a_window=True)), failed=lambda _error: None
        )

    window.settled.connect(begin, Qt.ConnectionType.SingleShotConnection)
    window.stopped.connect(lambda: spare.close())
