import re
import tempfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltadesk.core.reports.audit import reconciliation
from support.documents import pdf_text
from support.scratch import REJECT, Scratch, table

STEPS = {
    "filter": 'kind = "filter"\nkeep = "v <> \'b\'"',
    "convert": 'kind = "map"\nfields = { checked = "number(n)" }',
    "rule": 'kind = "validate"\nrules = [{ check = "v <> \'c\'", message = "No c" }]',
    "deduplicate": 'kind = "deduplicate"\nby = ["id"]',
    "group": 'kind = "hierarchy"\nby = ["id"]\nparent_fields = ["v"]\n'
    'parent_type = "P"\nchild_type = "C"\nchild_field = "cs"',
    "flatten": 'kind = "flatten"',
}


def text_of(ws, run, format):
    path = ws.folder / f"report.{format}"
    ws.workspace.reports.export_audit(run.run, path, format)
    if format == "pdf":
        return pdf_text(path.read_bytes())
    if format == "xlsx":
        cells = [
            cell for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row if cell.value is not None
        ]
        assert all(cell.data_type != "f" for cell in cells)
        return " ".join(str(cell.value) for cell in cells)
    return path.read_text(encoding="utf-8")


@settings(max_examples=30)
@given(
    files=st.lists(
        st.lists(st.tuples(*map(st.sampled_from, (["1", "2", "3", ""], "abc", "12x"))), max_size=8),
        min_size=2,
        max_size=2,
    ),
    steps=st.lists(st.sampled_from(list(STEPS)[:4]), unique=True),
    ending=st.sampled_from([[], ["group"], ["group", "flatten"]]),
    aborting=st.sampled_from([None, None, 0, 1]),
    cache=st.sampled_from([None, REJECT, "", f"change_detection = false\n{REJECT}"]),
)
def test_the_reconciliation_always_adds_up(files, steps, ending, aborting, cache):
    rest = "".join(
        f"[[transforms]]\n{STEPS[name]}\n{REJECT * (i != aborting)}\n" for i, name in enumerate(steps + ending)
    )
    with tempfile.TemporaryDirectory() as folder, Scratch(folder) as ws:
        ws.pipeline(key=None if cache is None else ["id"], cache=cache, rest=rest)
        for rows in files:
            run = ws.run("id,v,n\n" + "".join(f"{','.join(row)}\n" for row in rows), status=None)
            assert run.status != "invalid", run.message
            lines = reconciliation(run)
            assert sum(count for _, count in lines) == run.read == len(rows)
            # A step that lost records would show as the one that stopped the run, and the sum could still be right.
            assert run.status == "failed" or not lines[-1][0].startswith("Stopped at")


@pytest.fixture
def eventful(ws):
    summary = "=HYPERLINK(1) <b>Kraków</b> & %Record.v, %Record.iban"
    ws.pipeline(
        top='sensitive = ["iban"]',
        source=f'types = {{ iban = "number" }}\naudit = {{ on_error = "reject", summary = "{summary}" }}',
        rest=f"[[transforms]]\n{STEPS['filter']}\n",
    )
    ws.run("id,v,iban\n1,a,1\n2,a,2\n3,a,3\n9,a,9\n")
    return ws.run("id,v,iban,added\n1,a,1,\n2,中,7654321,\n3,a,DE-SECRET,\n4,b,4,\n5,a,5,\n5,a,5,\n", status="partial")


def test_every_record_is_accounted_for(eventful):
    assert reconciliation(eventful) == [
        ("Filtered out", 1), ("Merged as duplicates", 1), ("Rejected", 1), ("New", 1), ("Updated", 1), ("Unchanged", 1)
    ]  # fmt: skip


@pytest.mark.parametrize("format", ["text", "html", "pdf", "xlsx"])
def test_each_format_holds_the_facts_as_text_and_no_secret(ws, eventful, format):
    text = text_of(ws, eventful, format)
    markup = "&lt;b&gt;Kraków&lt;/b&gt; &amp;" if format == "html" else "<b>Kraków</b> &"
    facts = [f"=HYPERLINK(1) {markup}", "steward", "added", "line 4", eventful.file.sha256, eventful.pipeline_version]
    assert [fact for fact in [*facts, ws.workspace.trail.head()] if fact not in text] == []
    assert "中" in text or "[U+4E2D]" in text
    assert text.index("Partial.") < text.index("What went wrong") < text.index("HYPERLINK") < text.index("Filtered out")
    assert "DE-SECRET" not in text and "7654321" not in text
    assert not re.search(r"src=|href=|url\(", text)


def test_a_failed_run_has_a_report_too(ws):
    ws.pipeline()
    text = ws.command("report", ws.run(status="failed").run)
    assert "Failed." in text and "data.csv" in text
    clash = ws.run("id,v\n1,a\n1,b\n2,a\n", status="failed")
    assert reconciliation(clash)[-1] == ("Stopped at Cache write", 3)


def test_a_report_names_the_approver_and_keeps_the_pipeline_as_it_ran(ws):
    ws.pipeline(top="# as it ran")
    run = ws.apply(ws.run(table([1]), dry_run=True, status="planned"), note="Looks\nright")
    ws.pipeline()
    assert re.search(r"Approved by: +steward.*\nReviewer's note: +Looks\\nright\r?\n", ws.command("report", run.run))
    assert ws.command("report", run.run, "--pipeline-file").startswith("# as it ran")
