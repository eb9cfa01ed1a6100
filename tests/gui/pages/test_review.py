import json

import pytest
from PySide6.QtCore import Qt

from deltadesk.core.api.listing import ValueFilter
from deltadesk.core.results import Status
from deltadesk.gui.routes import Route, Touched
from support.rejects import NUMBERS, correct, listed
from support.scratch import Scratch, table


def test_from_a_held_run_to_a_partial_approval(ws, open_window):
    ws.pipeline()
    ws.run(table(range(1, 21)))
    held = ws.run("id,v\n1,b\n2,c\n3,a\n21,new\n", status="held")
    ui = open_window(ws.workspace, Route("run", run=held.run))
    ui.click("Review…")
    assert "delete 17 of 20 records" in ui.text("Why it waits")
    assert (ui.text("Changes by field"), ui.text("Review count")) == ("Updates by field: v 2", "1")
    ui.click("Write 20 changes")
    ui.sees("Apply the plan of run 2?")
    ui.click("Cancel")
    ui.select("Kind of change", "Updated (2)")
    assert ui.column("Planned changes", "v") == ["a → b", "a → c"]
    ui.click_row("Planned changes", 1)
    ui.click("Leave out")
    assert ui.column("Planned changes", "Change") == ["Updated", "Left out"]
    ui.click("Leave out all deletes")
    ui.type("Note", "The export was cut off")
    ui.console.touch(Touched())  # Another process wrote, which must not cost the steward's choices.
    ui.click("Write 2 changes")
    result = ws.workspace.runs.get(held.run)
    assert (result.status, result.review.note, result.review.left_out) == ("succeeded", "The export was cut off", 18)
    assert [record["v"] for record in ws.cached()] == ["b", *"a" * 19, "new"]
    ui.click("Review")
    ui.sees("No plan waits for review")


def test_a_plan_that_is_out_of_date_or_ones_own_cannot_be_written(ws, open_window):
    ws.pipeline(rest="[review]\nsecond_person = true")
    old = ws.run(table([1]), dry_run=True, status="planned")
    ws.run(table([2]))
    own = ws.run(table([]), status="held")
    ui = open_window(ws.workspace, "review")
    assert (ui.all("Write 1 change"), "colleague" in ui.text("Why it waits")) == ([], True)
    ui.type("Note", "Wrong file")
    ui.click(f"Run {old.run} of p")
    assert "has changed since" in ui.text("Why it waits")
    ui.click("Discard")
    ui.click(f"Run {own.run} of p")
    ui.click("Discard…")
    ui.click("Discard the plan")
    result = ws.workspace.runs.get(own.run)
    assert (result.status, result.review.note, ws.workspace.review.count()) == (Status.DISCARDED, "Wrong file", 0)


def test_a_plan_that_a_schedule_replaces_is_not_swapped_under_the_write_button(ws, open_window):
    ws.pipeline(rest="[review]\nrequired = true")
    ws.run(table([1]), trigger="interval", status="held")
    ui = open_window(ws.workspace, "review")
    ws.run(table([1], "b"), trigger="interval", status="held")
    ui.console.touch(Touched())
    ui.sees("Run 1 no longer waits")
    assert ui.all("Write 1 change") == []
    ui.click("Run 2 of p")
    assert ui.column("Planned changes", "v") == ["b"]


def test_a_plan_without_a_cache_write_shows_the_records_that_it_would_send(ws, open_window):
    ws.pipeline(key=None, rest="[review]\nrequired = true")
    ws.run("id,v\n2,b\n1,\n", status="held")
    ui = open_window(ws.workspace, "review")
    assert ui.rows("Planned changes") == [{"id": "2", "v": "b"}, {"id": "1", "v": ""}]
    ui.type("Search the changes", "B\n")
    assert (ui.text("Records to send"), ui.find("Send to the outputs").isEnabled()) == ("1 matching record", True)
    assert '  send: id "2", v "b"' in ws.command("review", "show", 1)


def test_a_lost_column_can_be_given_its_new_name(ws, open_window):
    ws.pipeline()
    ws.run("id,name\n1,Ann\n2,Bo\n")
    ws.run("id,zone,client\n1,x,Ann\n2,y,Bo\n", status="held")
    ui = open_window(ws.workspace, "review")
    assert ui.find("name is now").currentText() == "client (100% of values match)"
    ui.click("Save and run again")
    assert ws.cached()[0] == {"id": "1", "name": "Ann", "zone": "x"}


def test_from_a_reject_to_its_repair(ws, open_window):
    ws.pipeline(source=NUMBERS)
    result = ws.run("id,v\n1,1\n2,<b>12O\n3,4,5\n", status="partial")
    ui = open_window(ws.workspace, Route("run", run=result.run))
    ui.tab("Rejects")
    assert ui.column("Rejects", "Source") == ["data.csv, line 3", "data.csv, line 4"]
    ui.click("Repair the rejects")
    cause = next(group for group in ws.workspace.rejects.causes() if group.field == "v")
    ui.click(f"{cause.cause}: v · Read")
    assert (ui.column("Rejects", "Record"), ui.column("Source rows", "v")) == (["id 2"], ["<b>12O"])
    ui.click("Correct…")
    ui.type("v", "12o")
    ui.click("Check the record")
    assert "still fails" in ui.text("Verdict")
    assert not ui.find("Save and replay").isEnabled()
    ui.type("v", "120")
    ui.click("Check the record")
    assert "passes every step" in ui.text("Verdict")
    ui.click("Save and replay")
    assert (ws.cached()[1], [reject.place for reject in listed(ws)]) == ({"id": "2", "v": 120}, ["data.csv, line 4"])
    ui.click("Review")
    ui.tab("Corrections")
    assert [(row["State"], row["Correction"]) for row in ui.rows("Corrections")] == [
        ("Applied in run 2", "<b>12O → 120")
    ]
    ui.click_row("Corrections", 0)
    ui.click("Remove…")
    ui.click("Remove the correction")
    assert ws.workspace.rejects.corrections() == []


def test_a_colleague_approves_a_correction_of_a_sensitive_value(ws, open_window):
    ws.pipeline(top='sensitive = ["v"]', source=NUMBERS, rest="[review]\nsecond_person = true")
    ws.run("id,v\n1,x\n", status="partial")
    with Scratch(ws.folder, "colleague") as other:
        correct(other, v="5")
    ui = open_window(ws.workspace, "review")
    assert ui.column("Corrections", "Correction") == ["•••• → ••••"]
    ui.click("Show sensitive values")
    assert ui.column("Corrections", "Correction") == ["x → 5"]
    ui.find("Corrections").parent().arranger.filter("Correction", ValueFilter(frozenset("5")))
    ui.sees("Correction: 5")
    ui.click("Show sensitive values")
    assert "Correction: 5" not in ui.text()
    assert ui.column("Corrections", "Correction") == ["•••• → ••••"]
    ui.click_row("Corrections", 0)
    ui.click("Approve")
    assert ws.run().corrected == 1


def test_rejects_are_searched_exported_and_dismissed(ws, open_window, tmp_path):
    ws.pipeline(source=NUMBERS, cache="deletes = false")
    ws.run("id,v\n1,apple\n2,pear\n", status="partial")
    ws.run("id,v\n2,pear\n", status="partial")
    ui = open_window(ws.workspace, "review")
    ui.type("Search the rejects", "appl\n")
    ui.menu("Export rejects", "JSON Lines…")
    ui.choose_file(tmp_path / "owner.jsonl")
    exported = json.loads((tmp_path / "owner.jsonl").read_text())
    assert (exported["id"], exported["v"]) == ("1", "apple")
    ui.click("Dismiss 1 no longer seen…")
    ui.click("Dismiss the rejects")
    assert [reject.name for reject in listed(ws)] == ["id 2"]


def test_leaving_out_all_of_a_thousand_changes_and_putting_one_back_writes_one(ws, open_window):
    ws.pipeline()
    ws.run(table(range(1000)))
    plan = ws.run(table(range(10, 1000), "b"), dry_run=True, status="planned")
    ui = open_window(ws.workspace, Route("review", run=plan.run))
    ui.press("Planned changes", "Ctrl+A")
    ui.click("Leave out 1,000 records")
    ui.sees("1,000 changes are left out")
    assert ui.rows("Planned changes", start=999)[0]["Change"] == "Left out"
    ui.press("Planned changes", "Space")  # The selection has stayed.
    ui.find("Write 1,000 changes")
    ui.press("Planned changes", "Space")
    ui.click("Leave out all deletes")
    ui.press("Planned changes", "Ctrl+End")
    ui.click("Put back")
    ui.click("Write 1 change")
    assert ws.workspace.runs.get(plan.run).review.left_out == 999
    assert sorted(record["v"] for record in ws.cached()) == [*"a" * 999, "b"]


def test_all_selected_rejects_are_dismissed(ws, open_window):
    ws.pipeline(source=NUMBERS)
    ws.run("id,v\n" + "".join(f"{n},{'x' if n < 250 else 1}\n" for n in range(9000)), status=None)
    first = listed(ws)[0]
    ui = open_window(ws.workspace, Route("review", tab="rejects"))
    ui.press("Rejects", "Ctrl+A")
    ui.click_row("Rejects", 0, holding=Qt.KeyboardModifier.ControlModifier)
    ui.click("Dismiss 249 rejects…")
    ui.click("Dismiss 249 rejects")
    assert listed(ws) == [first]


def test_all_selected_corrections_are_removed(ws, open_window):
    ws.pipeline(source=NUMBERS)
    ws.run("id,v\n1,x\n2,y\n3,1\n", status=None)
    correct(ws, 0, v="1")
    correct(ws, 1, v="2")
    ui = open_window(ws.workspace, Route("review", tab="corrections"))
    ui.press("Corrections", "Ctrl+A")
    ui.click("Remove 2…")
    ui.click("Remove 2 corrections")
    assert ws.workspace.rejects.corrections() == []


@pytest.mark.parametrize(("page", "name"), [("review", "Planned changes"), ("run", "Changes")])
def test_sensitive_changes_are_masked_until_asked_for_and_cannot_be_searched(ws, open_window, page, name):
    ws.pipeline(top='sensitive = ["v"]')
    ws.run(table([1], "old"))
    plan = ws.run(table([1], "secret"), dry_run=True, status="planned")
    ui = open_window(ws.workspace, Route(page, run=plan.run))
    assert ui.column(name, "v") == ["•••• → ••••"]
    assert ui.fits()
    ui.click("Show sensitive values")
    assert ui.column(name, "v") == ["old → secret"]
    ui.type("Search the changes", "secret\n")
    assert ui.rows(name) == []
