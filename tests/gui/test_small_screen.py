"""Nothing that the console has to show may push it, or a dialog, past a small laptop's screen."""

import threading

import pytest
from PySide6.QtCore import QSize
from PySide6.QtWidgets import QDialog, QLabel, QScrollArea

from deltadesk.core.api.listings import Changes
from deltadesk.core.errors import DeltaDeskError
from deltadesk.gui.routes import Route
from deltadesk.gui.widgets.controls import Select
from deltadesk.gui.widgets.forms.editors import NameEditor
from support.driving import SMALL_LAPTOP
from support.scratch import table

LONG = DeltaDeskError("It went wrong.", "A line of the reason.\n" * 80, "wide" * 500)


def in_view(widget):
    return widget.visibleRegion().boundingRect().size() == widget.size()


@pytest.fixture
def ui(open_window, ws):
    ws.pipeline(top="[parameters]\n" + "".join(f'p{number} = "x"\n' for number in range(40)))
    ws.run(table(range(30), 1))
    ws.run(table(range(3), 2), status="held")
    driver = open_window(ws.workspace, "cache")
    driver.window.resize(SMALL_LAPTOP)
    return driver


def test_a_page_that_cannot_fit_scrolls_and_leaves_the_window_and_the_other_pages_as_they_are(ui):
    page = ui.go(Route("run", run=2))
    assert ui.overflow() == QSize(0, 0)

    page.banner.show_error(LONG)
    page.setStyleSheet("* { font-size: 40px }")
    assert ui.overflow().height() > SMALL_LAPTOP.height()
    assert ui.window.size() == ui.window.minimumSizeHint().expandedTo(SMALL_LAPTOP) == SMALL_LAPTOP
    ui.press("Search the changes", "Shift+Tab")
    assert in_view(ui.window.focusWidget())

    ui.go(Route("cache"))
    assert (ui.overflow(), ui.window.size()) == (QSize(0, 0), SMALL_LAPTOP)


def test_a_table_that_waits_for_its_rows_does_not_call_itself_empty_nor_ask_for_more_room(ui, monkeypatch):
    ui.go(Route("run", run=1))
    rows_may_come, page_of = threading.Event(), Changes.page
    monkeypatch.setattr(Changes, "page", lambda *arguments: rows_may_come.wait(20) and page_of(*arguments))
    ui.console.go(Route("run", run=2))
    ui.sees("30 changes")
    said = ui.text()
    rows_may_come.set()
    assert "No changes" not in said

    # What the ancestors believe in the very turn in which the rows replace the empty state.
    records = ui.find("Changes").parentWidget()
    records.show_rows([], [])
    ui.overflow()
    tabs = ui.find("Parts of the run").parentWidget()
    before = tabs.minimumSizeHint().height()
    records.show_rows(["id"], [(1,)])
    meanwhile = tabs.minimumSizeHint().height()
    ui.overflow()
    assert meanwhile <= max(before, tabs.minimumSizeHint().height())


def test_a_long_explanation_of_the_counts_is_shown_whole(ui):
    ui.go(Route("run", run=1))
    why = ui.find("Why they differ")
    why.setText("\n".join(["3 records were already in the cache, from an action, and stay as they are."] * 5))
    ui.overflow()
    assert why.height() >= why.heightForWidth(why.width())


def test_a_long_dialog_keeps_its_buttons_and_its_error_on_the_screen(ui):
    ui.go(Route("overview"))
    ui.menu("More for p", "Run with parameters…")
    dialog = ui.window.findChild(QDialog)
    dialog.banner.show_error(DeltaDeskError("It went wrong."))
    assert ui.overflow().height() > 0
    assert dialog.size().boundedTo(SMALL_LAPTOP) == dialog.size()
    assert in_view(ui.find("Run"))
    assert in_view(dialog.banner)


def test_a_long_error_enlarges_neither_the_welcome_page_nor_a_passing_message(open_window):
    ui = open_window()
    ui.window.resize(SMALL_LAPTOP)
    ui.window.centralWidget().widget().show_error(LONG)
    ui.window.show_fault(LONG)
    assert ui.overflow().height() > 0
    assert ui.window.size() == ui.window.minimumSizeHint().expandedTo(SMALL_LAPTOP) == SMALL_LAPTOP
    assert in_view(ui.find("Message"))


def test_a_long_passing_message_scrolls_to_its_end_and_a_shorter_one_is_shown_whole(open_window):
    ui = open_window()
    toast = ui.window.toast
    area = toast.findChild(QScrollArea)
    words = area.findChild(QLabel)
    toast.say(str(LONG), "danger", None)
    ui.overflow()
    assert area.verticalScrollBar().isVisible()
    assert area.verticalScrollBar().maximum() + area.height() >= words.heightForWidth(words.width())
    for length in range(1, 60, 4):
        toast.say("Some words. " * length, "danger", ("Open the run", lambda: None))
        ui.overflow()
        fills_its_half = toast.height() == ui.window.height() // 2  # The length that does depends on the font.
        assert in_view(words) or (fills_its_half and area.verticalScrollBar().isVisible())
        assert words.height() >= words.heightForWidth(words.width())


def test_a_narrow_box_lists_its_choices_whole_and_shows_the_start_of_a_long_name(ui):
    name = "The name of the country of the supplier's head office"
    box = Select("Choice", [(name, name)])
    box.setFixedWidth(120)
    ui.show(box).showPopup()
    assert box.view().viewport().width() >= box.fontMetrics().horizontalAdvance(name)
    box.hidePopup()
    editor = ui.show(NameEditor("Field", list))
    editor.set_value(name)
    assert ui.find("Field").lineEdit().cursorPosition() == 0


@pytest.mark.parametrize(("fields", "all_in_view"), [(8, True), (40, False)])
def test_a_record_is_edited_without_scrolling_while_the_screen_has_room(open_window, ws, fields, all_in_view):
    ws.pipeline()
    ws.run("id" + "".join(f",f{number}" for number in range(1, fields)) + "\n1" + ",x" * (fields - 1) + "\n")
    ui = open_window(ws.workspace, "cache")
    ui.click_row("Records", 0)
    ui.click("Edit…")
    ui.overflow()
    assert in_view(ui.find(f"f{fields - 1}")) == all_in_view
    assert in_view(ui.find("Note"))
    assert ui.window.findChild(QDialog).height() <= SMALL_LAPTOP.height()
