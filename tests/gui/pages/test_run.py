import pytest

from deltadesk.core.cache.writer import one_writer
from deltadesk.core.requests import RunRequest
from deltadesk.core.steps.monitor import Monitor
from deltadesk.core.store.tables import records
from deltadesk.gui.pages.run.tabs import ReportPanel
from deltadesk.gui.routes import Route
from support.counters import detection, sync
from support.scratch import OBJECT, REJECT, table


@pytest.fixture
def show(open_window, ws):
    return lambda result: open_window(ws.workspace, Route("run", run=result.run))


@pytest.fixture
def loaded(ws):
    ws.pipeline()
    return ws.run(table(range(1, 4)))


def test_each_count_opens_its_records_with_old_and_new_values(ws, loaded, show):
    ui = show(ws.run("id,v\n1,a\n2,<b>b</b>\n4,d\n"))
    assert detection(ui) == (1, 1, 1, 1)
    for count, rows in {
        "Updated": [{"Change": "Updated", "id": "2", "v": "a → <b>b</b>"}],
        "Unchanged": [{"id": "1", "v": "a"}],
        "Deletes, successful": [{"Change": "Deleted", "id": "3", "v": "a"}],
    }.items():
        ui.click(count)
        assert ui.rows("Changes") == rows
    ui.click("Show every change")
    assert [row["id"] for row in ui.rows("Changes")] == ["2", "3", "4"]
    ui.select("Changed field", "v (1)")
    ui.click_row("Changes", 0, double=True)
    assert ui.text("History").startswith("id = 2\nUpdated")


def test_a_record_that_the_store_refuses_is_failed_and_says_why(ws, show):
    ws.pipeline(cache=REJECT)
    ws.run(table([1]))
    with ws.environment.store.writing() as connection:
        connection.exec_driver_sql(
            f"CREATE TRIGGER picky BEFORE INSERT ON {records.name} WHEN NEW.data LIKE '%bad%' "
            "BEGIN SELECT RAISE(ABORT, 'not on my watch'); END"
        )
    ui = show(ws.run("id,v\n1,a\n2,bad\n3,c\n", status="partial"))
    assert (sync(ui, "successful"), sync(ui, "failed")) == ((1, 0, 0), (1, 0, 0))
    assert "The store refused 1 record" in ui.text("Why they differ")
    ui.click("Inserts, failed")
    (row,) = ui.rows("Changes")
    assert (row["id"], row["In the cache"]) == ("2", "Insert failed")
    assert "not on my watch" in row["Reason"]


def test_a_held_run_says_why_and_is_applied_with_a_note(ws, loaded, show):
    held = ws.run("id,v\n", status="held")
    ui = show(held)
    assert held.objections[0].reason in ui.text("Outcome")
    ui.click("Write 3 changes")
    ui.type("Note", "They all left.")
    ui.click("Write 3 changes")
    assert (ui.text("Outcome of the run"), sync(ui, "successful"), ws.cached()) == ("Succeeded", (0, 0, 3), [])
    ui.tab("Details")
    assert ui.text("Note") == "They all left."


def test_a_preview_warns_only_if_it_looks_unsafe_and_never_offers_to_write_nothing(ws, loaded, show):
    ui = show(ws.run(status="planned", dry_run=True))
    assert ui.find("Outcome").property("tone") == "accent"
    assert ui.find("Approve with no changes").isEnabled()
    ui.go(Route("run", run=ws.run("id,v\n", status="planned", dry_run=True).run))
    assert ui.find("Outcome").property("tone") == "warning"


def test_a_plan_that_is_out_of_date_can_only_be_discarded(ws, loaded, show):
    held = ws.run("id,v\n", status="held")
    ws.run(table(range(1, 5)))
    ui = show(held)
    assert "The cache has changed since" in ui.find("Write 3 changes").accessibleDescription()
    ui.click("Discard…")
    ui.click("Discard the plan")
    assert (ui.text("Outcome of the run"), len(ws.cached())) == ("Discarded", 4)


def test_undo_reverses_a_run_and_a_refused_undo_says_why(ws, loaded, show):
    second = ws.run(table(range(1, 4), "b"))
    ui = show(loaded)
    ui.click("Undo…")
    ui.click("Undo 3 changes")
    assert ui.text("Outcome of the run") == "Failed"
    assert f"run {second.run}" in ui.text("Outcome")
    assert {record["v"] for record in ws.cached()} == {"b"}
    assert ui.all("Open the setting") == []
    ui.click(f"Open run {loaded.run}")
    assert detection(ui) == (3, 0, 0, 0)

    ui.go(Route("run", run=second.run))
    ui.click("Undo…")
    ui.click("Undo 3 changes")
    assert {record["v"] for record in ws.cached()} == {"a"}
    ui.go(Route("run", run=second.run))
    assert "has already undone it" in ui.find("Undo…").accessibleDescription()


def test_drift_is_shown_and_reconciled(ws, loaded, show):
    ws.workspace.cache.put(OBJECT, {"id": "2", "v": "by hand"})
    ui = show(ws.run())
    ui.click("Show them")
    assert ui.rows("Records") == [{"id": "2", "v": "by hand"}]
    ui.go(Route("run", run=2))
    ui.click("Restore from the source…")
    ui.click("Restore from the source")
    assert (ws.cached()[1], ui.all("Drift")) == ({"id": "2", "v": "a"}, [])
    assert "came back from the source" in ui.text("Why they differ")


def test_a_preview_with_parameters_writes_nothing(open_window, ws):
    ws.pipeline(path="${region}.csv", top='[parameters]\nregion = "eu"')
    ws.write("us.csv", table([7]))
    ui = open_window(ws.workspace, "overview")
    ui.menu("More for p", "Run with parameters…")
    ui.type("region", "us")
    ui.click("Preview")
    assert (ui.text("Outcome of the run"), ws.cached()) == ("Planned", [])
    assert "region = us" in ui.text("Page subtitle")
    assert ui.rows("Changes") == [{"Change": "New", "id": "7", "v": "a"}]


def test_a_failed_run_names_the_cause_and_leads_to_the_setting(ws, loaded, show):
    (ws.folder / "data.csv").unlink()
    ui = show(ws.run(status="failed"))
    assert "data.csv was not found" in ui.text("Outcome")
    routes = []
    ui.console.route_asked.disconnect()
    ui.console.route_asked.connect(routes.append)
    ui.click("Open the setting")
    assert routes == [Route("pipelines", "p", setting=("source", "path"))]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_waiting_run_says_so_and_can_be_cancelled_wherever_it_was_started(open_window, ws, loaded, elsewhere):
    ws.write("data.csv", table(range(1, 9)))
    ui = open_window(ws.workspace, "overview")
    with one_writer(ws.environment.store, OBJECT, Monitor()):
        if elsewhere:
            handle = ws.workspace.start(RunRequest("p"))
            ui.sees("Running")
            ui.click("Last run of p", wait=False)
        else:
            ui.click("Run p", wait=False)
        ui.until(lambda: ui.text("Outcome of the run") == "Waiting")
        ui.click("Cancel the run")
        ui.until(lambda: ui.text("Outcome of the run") == "Cancelled")
    assert not elsewhere or handle.finish().status == "cancelled"
    assert len(ws.cached()) == 3


def test_enter_presses_the_button_that_has_the_focus_and_not_the_dialogs_default(ws, loaded, show):
    ui = show(loaded)
    ui.press("Undo…", "Return")
    ui.press("Cancel", "Return")
    assert (ui.text("Page title"), len(ws.cached())) == ("p  ›  Run 1", 3)


def test_a_run_that_cannot_be_loaded_does_not_leave_the_last_one_on_the_page(loaded, show):
    ui = show(loaded)
    ui.go(Route("run", run=99))
    ui.until(lambda: not ui.all("Undo…"))
    assert (ui.text("Page title"), ui.text("Problem"), ui.all("New")) == ("Run 99", "There is no run 99.", [])


def test_findings_come_first_and_a_click_lists_their_records(ws, show):
    ws.pipeline()
    ws.run("id,v,town\n1,a,<b>Ayr\n2,b,<b>Ayr\n3,c,Rye\n4,d,Rye\n")
    ui = show(ws.run("id,v,town\n1,a,Ely\n2,b,Ely\n3,#N/A,Rye\n4,d,Rye\n", status="held"))
    suspect, harmless = (
        'v holds error text in 1 record: "c" became "#N/A".',
        'town: "<b>Ayr" became "Ely" in 2 records.',
    )
    said = ui.text("Findings")
    assert said.index(suspect) < said.index("Mend it there") < said.index(harmless)
    ui.click(harmless)
    assert ui.column("Changes", "id") == ["1", "2"]
    ui.click("Show every change")
    assert ui.column("Changes", "id") == ["1", "2", "3"]


def test_a_held_run_opens_with_its_findings_even_if_the_last_run_was_enlarged(ws, loaded, show):
    held = ws.run("id,v\n1,#N/A\n2,a\n3,a\n", status="held")
    ui = show(loaded)
    ui.click("Give the tabs the whole page")
    ui.go(Route("run", run=held.run))
    assert held.findings[0].sentence in ui.text("Findings")


def test_a_report_does_not_pass_for_the_next_runs_while_that_loads(ws, open_window):
    ws.pipeline()
    first, second = ws.run(table([1])), ws.run(table([1, 2]))
    ui = open_window(ws.workspace, Route("run", run=first.run, tab="report"))
    sheet = ui.find("Report")
    ui.window.findChild(ReportPanel).show_run(second)
    assert not sheet.isVisible()
    assert "run 2" in ui.text("Report").lower()
