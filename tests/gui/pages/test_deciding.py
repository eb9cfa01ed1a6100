"""Deciding by finding and by field, and what becomes of a decision."""

import tomllib

from deltadesk.gui.pages.review.plans_tab import PlansTab
from deltadesk.gui.routes import Route
from support.scratch import OBJECT, Scratch

ACCOUNTS = [f"DE{n * 7919 % 1000:020}" for n in range(1, 41)]


def suppliers(accounts=ACCOUNTS, town="Oldham", first="S0"):
    lines = (
        f"{f'S{n}' if n else first},Firm {n},{town if n % 4 == 1 else 'Leeds'},{a}\n" for n, a in enumerate(accounts)
    )
    return "id,name,town,iban\n" + "".join(lines)


def test_a_finding_is_left_out_listed_and_taken_back(ws, open_window):
    ws.pipeline()
    ws.run(suppliers())
    held = ws.run(suppliers(sorted(ACCOUNTS), "Newport"), status="held")
    slipped, renamed = held.findings
    ui = open_window(ws.workspace, "review")
    write = ui.find(f"Write {held.planned.overall.successful} changes")
    assert (write.isEnabled(), ui.text("Still to decide")) == (False, "Decide on 1 suspect finding first.")
    ui.select(f"Decision on: {slipped.sentence}", "Accept")
    assert write.isEnabled()
    ui.click(renamed.sentence)
    assert ui.column("Planned changes", "town") == ["Oldham → Newport"] * 10
    ui.select(f"Decision on: {slipped.sentence}", "Leave out")
    assert set(ui.column("Planned changes", "Change")) == {"In part", "Updated"}  # One account stayed in place.
    ui.fits()
    ui.click("Write 10 changes")
    assert ui.text("Findings").startswith("Left out\n")
    assert ui.window.findChild(PlansTab).draft == ""  # or closing the console would ask about it
    assert [record["iban"] for record in sorted(ws.cached(), key=lambda r: int(r["id"][1:]))] == ACCOUNTS

    ui.go(Route("run", run=ws.run().run))
    ui.click("Show what is left out")
    assert len(ui.rows("Changes left out")) == slipped.records
    ui.click_row("Changes left out", 0)
    ui.click("Take back…")
    ui.click("Take back")
    assert len(ui.rows("Changes left out")) == slipped.records - 1
    ui.click("Take all back…")
    ui.click("Take back")
    ui.sees("No change is left out")


def test_one_objects_rows_cannot_be_taken_back_in_anothers_name(ws, open_window):
    for name in ("p", "q"):
        ws.pipeline(name)
        ws.run("id,v\n1,a\n", name=name)
        ws.apply(ws.run("id,v\n1,b\n", name=name, status="planned", dry_run=True), leave_out_fields=frozenset("v"))
    ui = open_window(ws.workspace, Route("review", tab="left out"))
    ui.click_row("Changes left out", 0)
    take_back, choice = ui.find("Take back…"), ui.find("Object with changes left out")
    assert take_back.isEnabled()
    choice.setCurrentIndex(1)
    choice.activated.emit(1)
    assert not take_back.isEnabled()
    assert len(ui.rows("Changes left out")) == 1


def test_a_field_is_left_out_and_a_finding_called_normal(ws, open_window):
    ws.pipeline()
    ws.run(suppliers())
    held = ws.run(suppliers(sorted(ACCOUNTS), "Newport"), status="held")
    ui = open_window(ws.workspace, "review")
    ui.menu("Leave out a field", "Leave out town")
    assert "1 change is left out, 9 in part" in ui.text("Left out")
    ui.select(f"Decision on: {held.findings[0].sentence}", "Normal here")
    ui.click(f"Write {held.planned.overall.successful - 1} changes")
    assert {record["town"] for record in ws.cached()} == {"Oldham", "Leeds"}

    ui.go(Route("review", tab="normal here"))
    assert ui.column("Normal findings", "Finding") == [held.findings[0].brief]
    ui.click_row("Normal findings", 0)
    ui.click("Take back")
    assert ws.workspace.review.normal() == []


def test_only_a_colleague_is_offered_to_write_what_waits(ws, open_window):
    ws.pipeline()
    ws.run(suppliers())
    ws.pipeline(rest='[review]\nfields = ["iban"]\nsecond_person = true')
    run = ws.run(suppliers(["GB29", *ACCOUNTS[1:]], "Newport"), status="partial")
    ui = open_window(ws.workspace, Route("run", run=run.waiting.run))
    assert ui.all("Write 1 change") == []
    ui.go(Route("run", run=run.run))
    ui.click("Review what waits")
    assert (ui.all("Write 1 change"), "colleague" in ui.text("Why it waits")) == ([], True)
    with Scratch(ws.folder, "colleague") as colleague:
        open_window(colleague.workspace, "review").click("Write 1 change")
    assert ws.cached()[0]["iban"] == "GB29"


def test_two_keys_get_one_history_and_are_parted_again(ws, open_window):
    def entries():
        return len(ws.workspace.cache.history(OBJECT, ws.workspace.cache.key_of(OBJECT, {"id": "A1"})))

    ws.pipeline()
    ws.run(suppliers())
    ui = open_window(ws.workspace, Route("run", run=ws.run(suppliers(first="A1")).run))
    ui.click("The same record")
    assert entries() == 3
    ui.go(Route("cache", object=OBJECT))
    ui.click_row("Records", 0)
    ui.sees("As id S0")
    ui.click("Not the same record")
    assert entries() == 1
    ui.click("The same record as…")
    ui.type("Its other id", "S0")
    ui.click("Join the histories")
    assert entries() == 3


def test_the_review_settings_are_one_choice(ws, open_window):
    def saved():
        ui.click("Save")
        return tomllib.loads((ws.folder / "pipelines/p.toml").read_text()).get("review")

    choice = "When a run waits, and who may approve"
    ws.write("data.csv", suppliers())
    ws.pipeline(rest='[review]\nfields = ["iban"]')
    ui = open_window(ws.workspace, Route("pipelines", "p", setting=("review", "fields")))
    assert ui.find(choice).currentText() == "Changes to chosen fields wait too; anyone may approve"
    ui.select(choice, "Changes to chosen fields wait too; a second person approves")
    assert saved() == {"fields": ["iban"], "second_person": True}
    ui.select(choice, "Only what looks like an accident waits; a second person approves")
    assert (saved(), "no one approves" in ui.text("What this choice means")) == ({"second_person": True}, True)


def test_many_findings_leave_room_for_the_records(ws, open_window):
    def towns(name):
        return "id,town\n" + "".join(f"{n},{name} {chr(65 + n % 20) * 3}\n" for n in range(100))

    ws.pipeline()
    ws.run(towns("Old"))
    plan = ws.run(towns("New"), dry_run=True, status="planned")
    ui = open_window(ws.workspace, "review")
    ui.click(f"Show {len(plan.findings) - 2} more findings")
    assert (ui.window.height(), ui.find("Planned changes").height() > 150) == (768, True)
    ui.find("Why it waits").say("Held for review.", "It would change most records.\nA colleague must approve it.")
    assert ui.fits()
