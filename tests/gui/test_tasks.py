import sys
import threading
import time
from functools import partial

import pytest
from PySide6.QtCore import QObject

from deltadesk.core.errors import DeltaDeskError
from support.driving import pump


@pytest.fixture
def ui(open_window):
    return open_window()


def test_of_reads_with_one_key_only_the_latest_is_answered_and_those_between_never_start(ui):
    gate, started, answers = threading.Event(), [], []

    def read(number):
        started.append(number)
        gate.wait()
        return number

    for number in range(5):
        ui.window.tasks.run(ui.window, lambda number=number: read(number), answers.append, key="rows")
    gate.set()
    ui.settle()
    assert (started, answers) == ([0, 4], [4])


def test_writes_are_all_done_and_answered_on_the_windows_thread(ui):
    answers = []
    for number in range(5):
        ui.window.tasks.run(
            ui.window, lambda number=number: number, lambda n: answers.append((n, threading.current_thread()))
        )
    ui.settle()
    assert sorted(answers) == [(number, threading.main_thread()) for number in range(5)]


def test_a_failed_write_is_told_even_if_its_page_is_gone(ui):
    owner, gate, answers = QObject(ui.window), threading.Event(), []

    def write():
        gate.wait()
        raise DeltaDeskError("The disk is full.", "Nothing was saved.")

    ui.window.tasks.run(owner, write, answers.append, answers.append)
    owner.deleteLater()
    pump()
    gate.set()
    ui.sees("The disk is full. Nothing was saved.")
    assert answers == []


def test_an_unexpected_error_is_logged_and_shown_without_its_raw_text(ui, caplog):
    ui.window.tasks.run(ui.window, lambda: {}["password=hunter2"])
    ui.sees("DeltaDesk met a fault of its own (KeyError).")
    assert "hunter2" not in ui.text()
    assert [record.exc_info[0] for record in caplog.records] == [KeyError]
    caplog.clear()


def test_two_tasks_can_enter_one_package_by_different_modules(ui, tmp_path, monkeypatch):
    (package := tmp_path / "two_doors").mkdir()
    (package / "__init__.py").write_text("from . import front\n")
    (package / "front.py").write_text("import time\ntime.sleep(0.2)\nA = 1\nfrom .back import B\n")
    (package / "back.py").write_text("from .front import A\nB = 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    answers = []

    def enter(delay, name):
        time.sleep(delay)
        __import__(name)  # as an import statement does
        return sys.modules[name].__name__

    for door in ((0, "two_doors"), (0.05, "two_doors.back")):
        ui.window.tasks.run(ui.window, partial(enter, *door), answers.append, answers.append)
    ui.settle()
    assert set(answers) == {"two_doors", "two_doors.back"}
