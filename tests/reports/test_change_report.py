from datetime import date, timedelta

import openpyxl

from deltadesk.core.api import reports
from support.documents import pdf_text
from support.scratch import OBJECT, table


def rows_of(ws, *options):
    ws.command("changes", OBJECT, "--format", "xlsx", "--output", ws.folder / "c.xlsx", *options)
    workbook = openpyxl.load_workbook(ws.folder / "c.xlsx")
    return (
        [tuple(cell or "" for cell in row[1:]) for row in workbook["Changes"].values][1:]
        if "Changes" in workbook
        else []
    )


def test_one_row_for_each_changed_field_with_actions_and_undos(any_store):
    ws = any_store
    ws.pipeline()
    ws.run("id,v,iban\n1,a,DE1\n")
    ws.undo(ws.apply(ws.run("id,v,iban\n1,=b,DE2\n", dry_run=True, status="planned"), note="Agreed"))
    ws.workspace.cache.put(OBJECT, {"id": "1", "iban": "DE1"}, "Asked for")
    ws.pipeline(top='sensitive = ["IBAN"]')
    first, applied = ("Run 1", "data.csv", "steward", "", ""), ("Run 2", "data.csv", "steward", "steward", "Agreed")
    undone = ("Undo of run 2, as run 3", "", "steward", "", "")
    assert rows_of(ws) == [
        ("1", "insert", "id", "", "1", *first),
        ("1", "insert", "v", "", "a", *first),
        ("1", "insert", "iban", "", "••••", *first),
        ("1", "update", "v", "a", "=b", *applied),
        ("1", "update", "iban", "••••", "••••", *applied),
        ("1", "update", "v", "=b", "a", *undone),
        ("1", "update", "iban", "••••", "••••", *undone),
        ("1", "update", "v", "a", "", "Action", "", "steward", "", "Asked for"),
    ]


def test_both_days_of_a_period_are_included(ws):
    ws.pipeline()
    today = ws.run(table([1])).started.astimezone().date()
    assert len(rows_of(ws, "--from", today, "--to", date.today())) == 2
    assert rows_of(ws, "--to", today - timedelta(1)) == rows_of(ws, "--from", date.today() + timedelta(1)) == []
    assert len(rows_of(ws, "--from", date.min, "--to", date.max)) == 2
    assert rows_of(ws, "--to", date.min) == rows_of(ws, "--from", date.max) == []


def test_a_pdf_holds_every_row_up_to_its_limit(ws, monkeypatch):
    ws.pipeline()
    ws.run(table(range(250), "x") + f"long,{'word ' * 3000}end\n")
    ws.command("changes", OBJECT, "--format", "pdf", "--output", ws.folder / "c.pdf")
    text = pdf_text((ws.folder / "c.pdf").read_bytes())
    assert (text.count("insert"), text.count("word"), ws.workspace.trail.head() in text) == (502, 3000, True)
    monkeypatch.setattr(reports, "MOST_ROWS_ON_PAGES", 501)
    assert "Choose Excel" in ws.command("changes", OBJECT, "--format", "pdf", "--output", ws.folder / "c.pdf", code=1)
