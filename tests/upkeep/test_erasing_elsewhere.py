"""An erasure reaches what other pipelines have of the record, and rows that are rejected before they have its key."""

import json

import pytest

from deltadesk.core.rejects.values import Edit
from support.outputs import TargetDatabase, database_output
from support.scratch import OBJECT, REJECT
from support.traces import erase, misfits, traces

PEOPLE = "id,v\n1,Quillfeather\n2,Birch\n"
CLOSED = "create table t (id text primary key, other text not null)"
REFUSING = "create table t (id text primary key, v text, check (id = 'none'))"


def reader(ws, name, kind, source="", **settings):
    ws.pipeline(name, kind=kind, path=None, source=f'object = "{OBJECT}"\n{source}', **{"key": None} | settings)


def step(kind, settings, rejects=False):
    return f'[[transforms]]\nkind = "{kind}"\n{settings}\n' + f"{REJECT}\n" * rejects


GROUPING = step(
    "hierarchy", "by = ['no']\nparent_type = 'Person'\nchild_type = 'Visit'\nchild_field = 'visits'", rejects=True
)
CHILDREN = {
    "renaming": {"rest": step("map", "rename = { no = 'id' }")},
    "typing": {"source": "types = { id = 'number' }"},
    "nesting": {"rest": step("pipeline", "pipeline = 'renaming'") + step("pipeline", "pipeline = 'typing'")},
    "groups": {"rest": GROUPING},
}


def open_rejects(ws):
    return len(ws.workspace.rejects.find().page(0, 9))


def reject_on_line(ws, line):
    return next(reject for reject in ws.workspace.rejects.find().page(0, 9) if reject.place.endswith(f"line {line}"))


@pytest.fixture
def people(ws):
    ws.pipeline()
    ws.run(PEOPLE)
    return ws


@pytest.mark.parametrize("kind", ["cache", "cache_events"])
def test_the_rejects_and_corrections_of_a_reader_go(people, kind):
    ws = people
    reader(ws, "copy", kind, f'types = {{ v = "number" }}\n{REJECT}', key=["id"])
    ws.run(name="copy", status=None, accept=True)
    rejects = ws.workspace.rejects
    own = next(reject for reject in rejects.find().page(0, 9) if "id 1" in reject.name)
    rejects.correct(own.id, [Edit(0, "v", "7")])

    receipt = erase(ws, "1").message

    assert (traces(ws, "Quillfeather"), open_rejects(ws), misfits(ws)) == (set(), 1, [])
    assert "rejects and backlogs of copy" in receipt and "1 correction" in receipt
    ws.run(name="copy", status=None, accept=True)
    assert traces(ws, "Quillfeather") == set()


@pytest.mark.parametrize(
    ("table", "new_key"), [(CLOSED, ""), (REFUSING, "fields = { id = \"if(id = '1', '2', '1')\" }")]
)
def test_the_backlog_of_a_reader_loses_only_that_record(people, table, new_key):
    ws = people
    TargetDatabase(ws).sql(table)
    reader(ws, "copy", "cache", rest=step("map", new_key) + database_output(f"key = ['id']\n{REJECT}"))
    ws.run(name="copy", status=None)
    assert any(name.startswith(("waiting/", "held/")) for name in traces(ws, "Quillfeather"))
    erase(ws, "1")
    [backlog] = ws.workspace.outputs.backlog("copy")
    assert (traces(ws, "Quillfeather"), backlog.waiting + backlog.set_aside, misfits(ws)) == (set(), 1, [])
    assert any(name.startswith(("waiting/", "held/")) for name in traces(ws, "Birch"))


def test_a_pipeline_that_looks_it_up_keeps_its_own_records_without_the_values(people):
    ws, target = people, TargetDatabase(people)
    target.sql(CLOSED)
    reader(ws, "people", "cache")
    steps = step("map", "fields = { v = \"retrieve('people', {id: who}).v\" }")
    steps += step("map", "fields = { n = \"if(id = '3', v, '0')::INTEGER\" }\ndrop = ['n', 'who']", rejects=True)
    lookup = "[[lookups]]\nalias = 'people'\npipeline = 'people'\n"
    ws.pipeline("orders", path="orders.csv", key=None, rest=lookup + steps + database_output("key = ['id']"))
    ws.run("id,who\n1,2\n2,1\n3,1\n", name="orders", status=None)
    planned = ws.run(name="orders", dry_run=True, status="planned")
    assert {"waiting", "inbox", "plan"} <= {name.partition("/")[0] for name in traces(ws, "Quillfeather")}

    assert f"run {planned.run}" in erase(ws, "1").message

    assert (traces(ws, "Quillfeather"), open_rejects(ws), misfits(ws)) == (set(), 1, [])
    target.sql("drop table t")
    ws.run("id,who\n", name="orders", status=None, accept=True)
    assert target.rows() == [("1", "Birch"), ("2", None)]


def test_the_key_goes_from_a_reader_that_had_rejected_the_delete(ws):
    ws.pipeline()
    ws.run("id,v\nquill@example.org,Quillfeather\n2,Birch\n")
    check = step("validate", "rules = [{ check = \"_change <> 'delete'\", message = 'No deletes' }]", rejects=True)
    reader(ws, "copy", "cache_events", key=["id"], rest=check)
    ws.run(name="copy")
    erase(ws, "quill@example.org")
    ws.run(name="copy", status=None, accept=True)
    assert any(name.startswith("inbox/") for name in traces(ws, "quill@"))
    reader(ws, "copy", "cache_events", key=["id"], rest=step("filter", "keep = \"_change <> 'delete'\""))
    ws.run(name="copy")
    assert {name for name in traces(ws, "quill@") if name.startswith(("inbox/", "logs", "deltadesk_runs"))} == set()
    assert misfits(ws) == []


def test_the_receipt_names_a_pipeline_whose_own_source_has_the_values(people):
    ws = people
    ws.pipeline("other", path="other.csv", source=f'types = {{ v = "number" }}\n{REJECT}')
    ws.run("id,v\n1,x\n7,Quillfeather\n8,1\n", name="other", status="partial")
    assert "from their own sources: other" in erase(ws, "1").message
    assert open_rejects(ws) == 2


@pytest.mark.parametrize(
    ("header", "key", "types", "steps"),
    [
        ("no", "1", "", step("map", "rename = { no = 'id' }")),
        ("id", "01", ", id = 'number'", ""),
        (
            "no",
            "0",
            ", no = 'number'",
            step("map", "fields = { m = 'n', k = 'no + 1' }") + step("map", "fields = { id = 'k' }\ndrop = ['m']"),
        ),
        ("no", "1", "", step("pipeline", "pipeline = 'renaming'")),
        ("id", "01", "", step("pipeline", "pipeline = 'typing'")),
        ("no", "01", "", step("pipeline", "pipeline = 'nesting'")),
        ("no", "1", "", GROUPING + step("map", "transaction_type = 'Person'\nfields = { id = 'no' }")),
        (
            "no",
            "1",
            "",
            step("pipeline", "pipeline = 'groups'") + step("map", "rename = { no = 'id', visits = 'x' }"),
        ),
    ],
    ids=["renamed", "typed", "computed", "by a child", "typed by a child", "by a grandchild", "grouped", "by both"],
)
def test_a_row_is_kept_out_before_a_step_can_reject_it(ws, header, key, types, steps):
    for name, settings in CHILDREN.items():
        ws.pipeline(name, kind="input", path=None, key=None, **settings)
    ws.pipeline(source=f"types = {{ n = 'number'{types} }}", rest=steps)
    ws.run(f"{header},v,n\n{key},Quillfeather,1\n5,Birch,2\n")
    erase(ws, "1")
    again = ws.run(f"{header},v,n\n{key},Quillfeather,Inkwell\n5,Birch,2\n")
    assert (again.kept_out, len(ws.cached()), traces(ws, "Quillfeather", "Inkwell")) == (1, 1, set())


@pytest.mark.parametrize("by", ["id", "v"])
def test_the_attached_rows_of_an_erased_record_are_no_orphans(ws, by):
    ws.pipeline("phones", path="phones.csv", key=None, source="types = { n = 'number' }")
    attach = f"lookup = 'phones'\nby = ['{by}']\nchild_by = ['of_{by}']\nchild_type = 'Phone'\nchild_field = 'phones'"
    ws.pipeline(rest="[[lookups]]\nalias = 'phones'\npipeline = 'phones'\n" + step("attach", attach))
    phones = "of_id,of_v,n\n1,Quillfeather,5550001234\n2,Birch,5550009999\n"
    ws.write("phones.csv", phones)
    ws.run(PEOPLE)
    if by == "id":
        ws.write("phones.csv", f"{phones}1,Quillfeather,Inkwell\n")
        assert "Inkwell" in ws.run(status="failed").message
    erase(ws, "1")
    assert ws.run().kept_out == 1
    if by == "id":  # Then the second table names the record by itself.
        ws.run("id,v\n2,Birch\n")
    assert (traces(ws, "Quillfeather", "5550001234", "Inkwell"), len(ws.cached())) == (set(), 1)


@pytest.mark.parametrize(
    ("rows", "action"),
    [("x,1,Quillfeather,Inkwell", ""), ("x,1,Quillfeather,Inkwell", REJECT), ("1,x,Quill,Inkwell", REJECT)],
)
def test_a_broken_row_is_named_by_its_place_alone(ws, rows, action):
    ws.pipeline(source=action)
    ws.run("id,v,w\n1,Quillfeather,Inkwell\n2,Birch,b\n3,Alder,c\n4,Elm,d\n")
    erase(ws, "1")
    again = ws.run(f"id,v,w\n2,Birch,b\n3,Alder,c\n{rows}\n4,Elm,d\n", status="partial" if action else "failed")
    assert "data.csv, line 4" in str(ws.events(again))
    assert (len(ws.cached()), traces(ws, "Quill", "Inkwell")) == (3, set())


@pytest.mark.parametrize(("key", "is_corrected"), [("", False), ("1x", True)])
def test_a_row_that_had_no_key_at_the_erasure_is_known_again(ws, key, is_corrected):
    ws.pipeline(source=f"types = {{ id = 'number' }}\n{REJECT}", cache=REJECT)
    ws.run(PEOPLE)
    source = f"id,v\n{key},Quillfeather\n2,Birch\n,Alder\n"
    ws.run(source, status=None, accept=True)
    if is_corrected:
        ws.workspace.rejects.correct(reject_on_line(ws, 2).id, [Edit(0, "id", "1")])
        ws.run(status="partial")
    erase(ws, "1")
    ws.run(status="partial")
    assert (traces(ws, "Quillfeather"), open_rejects(ws), bool(traces(ws, "Alder"))) == (set(), 2, True)
    ws.workspace.erasure.readmit(OBJECT, ws.workspace.cache.key_of(OBJECT, {"id": "1"}), "Withdrawn")
    ws.run(status="partial")
    assert traces(ws, "Quillfeather") and misfits(ws) == []


def test_a_correction_of_the_key_does_not_bring_it_back(ws):
    ws.pipeline(cache=REJECT)
    ws.run(PEOPLE)
    erase(ws, "1")
    ws.run("id,v\n,Quill\n2,Birch\n", status="partial")
    ws.workspace.rejects.correct(reject_on_line(ws, 2).id, [Edit(0, "id", "1")])
    assert (ws.run().kept_out, ws.cached()) == (1, [{"id": "2", "v": "Birch"}])


@pytest.mark.parametrize(("was", "now"), [("007", "7"), ("+4930123456", "4930123456.0")])
def test_a_key_that_a_spreadsheet_took_for_a_number_is_kept_out_too(ws, was, now):
    ws.pipeline()
    ws.run(f"id,v\n{was},Quillfeather\n70,Birch\n")
    erase(ws, was)
    again = ws.run(f"id,v\n{now},Quillfeather\n70,Birch\n")
    assert (again.kept_out, traces(ws, "Quillfeather")) == (1, set())
    ws.workspace.erasure.readmit(OBJECT, ws.workspace.cache.key_of(OBJECT, {"id": was}), "Withdrawn")
    assert (ws.run().kept_out, len(ws.cached())) == (0, 2)


def test_another_record_whose_key_differs_only_in_zeros_stays(ws):
    ws.pipeline(rest=step("map", "rename = { no = 'id' }"))
    ws.run("no,v\n007,Quillfeather\n7,Birch\n")
    erase(ws, "007")
    assert ws.run("no,v\n007,Quillfeather\n7,Birch\n07,Alder\n").kept_out == 1
    assert ws.run("no,v\n7,Birch\n07,Alder\n").kept_out == 0
    assert [record["v"] for record in ws.cached()] == ["Birch", "Alder"]


@pytest.mark.parametrize(("prefix", "is_alone"), [("", True), ("m_", False)])
def test_a_child_is_kept_out_before_a_flatten_makes_it_a_record(ws, prefix, is_alone):
    steps = step("map", "transaction_type = 'Member'\nfields = { id = 'no', m = 'n + 1' }", rejects=True)
    steps += step("flatten", f"prefix = '{prefix}'") + step("map", f"rename = {{ {prefix}id = 'id' }}")
    source = f"children = {{ members = 'Member' }}\ntypes = {{ n = 'number' }}\n{REJECT}"
    ws.pipeline(kind="json", path="data.json", source=source, rest=steps)

    def homes(n, birch=2):
        quill, other = {"no": "1", "v": "Quillfeather", "n": n}, {"no": "2", "v": "Birch", "n": birch}
        groups = [[quill], [other]] if is_alone else [[quill, other]]
        return json.dumps([{"home": at, "members": members} for at, members in enumerate(groups)])

    ws.run(homes(1))
    erase(ws, "1")
    assert ws.run(homes("Inkwell")).kept_out == 1
    assert ws.run(homes(1, "x"), status="partial", accept=True).kept_out == 1
    assert (open_rejects(ws), traces(ws, "Quillfeather", "Inkwell")) == (1, set())


def test_an_attached_row_is_kept_out_before_a_flatten_makes_it_a_record(ws):
    ws.pipeline("members", path="members.csv", key=None)
    steps = step("attach", "lookup = 'm'\nby = ['home']\nchild_type = 'Member'\nchild_field = 'members'")
    steps += step("map", "transaction_type = 'Member'\nfields = { m = 'n::INTEGER' }") + step("flatten", "")
    ws.pipeline(rest=f"[[lookups]]\nalias = 'm'\npipeline = 'members'\n{steps}")
    ws.write("members.csv", "home,id,v,n\na,1,Quillfeather,1\na,2,Birch,1\n")
    ws.run("home,town\na,Leeds\n")
    erase(ws, "1")
    ws.write("members.csv", "home,id,v,n\na,1,Quillfeather,Inkwell\na,2,Birch,1\n")
    assert (ws.run().kept_out, len(ws.cached()), traces(ws, "Quillfeather", "Inkwell")) == (1, 1, set())


def test_all_rows_are_kept_out_whose_total_is_the_key(ws):
    steps = GROUPING + step("filter", "transaction_type = 'Visit'\nkeep = \"kind = 'main'\"")
    totals = "[{ name = 'id', function = 'first', of = 'card' }, { name = 'all', of = 'n' }]"
    steps += step("aggregate", f"totals = {totals}\nkeep_children = false")
    ws.pipeline(source=f"types = {{ n = 'number' }}\n{REJECT}", rest=steps)
    rows = "no,kind,card,v,n\na,old,2,Quillfeather,{0}\na,main,1,Quillfeather,{0}\nb,old,1,Birch,1\nb,main,2,Birch,1\n"
    ws.run(rows.format(1))
    erase(ws, "1")
    assert ws.run(rows.format("Inkwell")).kept_out == 1
    assert ([record["id"] for record in ws.cached()], traces(ws, "Quillfeather", "Inkwell")) == (["2"], set())


@pytest.mark.parametrize(("by", "own", "is_named"), [("v", "of_v", False), ("id", "holder", True)])
def test_an_attached_row_that_may_be_the_erased_records_is_named_by_its_place_alone(ws, by, own, is_named):
    renaming = step("map", "rename = { of_id = 'holder' }")
    ws.pipeline("phones", path="phones.csv", key=None, source=f"types = {{ n = 'number' }}\n{REJECT}", rest=renaming)
    attach = f"lookup = 'phones'\nby = ['{by}']\nchild_by = ['{own}']\nchild_type = 'Phone'\nchild_field = 'phones'"
    ws.pipeline(rest="[[lookups]]\nalias = 'phones'\npipeline = 'phones'\n" + step("attach", attach, rejects=True))
    phones = "of_id,of_v,n\n1,Quillfeather,5550001234\n2,Birch,5550009999\n"
    ws.write("phones.csv", phones)
    ws.run(PEOPLE)
    erase(ws, "1")
    ws.write("phones.csv", f"{phones}1,Quillfeather,Inkwell\n2,Birch,Twig\n")
    said = str(ws.events(ws.run(status=None)))
    ws.run("id,v\n2,Birch\n", status=None)
    assert ("phones.csv, line 5" in said, "Twig" in said) == (True, is_named)
    assert traces(ws, "Quillfeather", "5550001234", "Inkwell") == set()


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_log_on_a_server_loses_the_values(ws, kind, request, monkeypatch):
    server = request.getfixturevalue(kind)
    database = server.database()
    monkeypatch.setenv("DELTADESK_SECRET_LOGS", database.password)
    ws.write("workspace.toml", f'{database.toml("logs")}\n[logs]\nconnection = "logs"\n')
    ws.pipeline(source=f'types = {{ n = "number" }}\n{REJECT}')
    run = ws.run("id,n\n1,Quillfeather\n2,Birch\n3,3\n", status="partial")
    assert "Quillfeather" in str(ws.events(run))
    receipt = erase(ws, "1").message
    said = str(ws.events(run))
    assert ("Quillfeather" in said, "Birch" in said, "Still to do" in receipt) == (False, True, False)
    assert "server's own backups" in receipt
