import random

import pytest

from deltadesk.core import DeltaDeskError
from deltadesk.core.api.cache import FieldChange
from deltadesk.core.api.runs import ChangeFilter
from deltadesk.core.cache import landmarks, reading, writer
from deltadesk.core.store import parquet_tables
from support.scratch import OBJECT, table


def values(listing, offset=0, limit=1000):
    return [row.values for row in listing.page(offset, limit)]


def test_any_page_is_right_however_the_object_grew_and_shrank(any_store, monkeypatch):
    monkeypatch.setattr(landmarks, "SPACING", 3)
    any_store.pipeline()
    chance = random.Random(1)
    for size in (40, 55, 8, 1, 30):
        ids = sorted(chance.sample(range(80), size))
        any_store.run(table(ids), accept=True)
        listing = any_store.workspace.cache.browse(OBJECT)
        assert listing.total == size
        for offset in range(size + 1):
            assert values(listing, offset, 4) == [(str(number), "a") for number in ids[offset : offset + 4]]


def test_each_count_of_a_run_opens_its_records(ws, monkeypatch):
    monkeypatch.setattr(parquet_tables, "_MOST_ROWS", 2)
    ws.pipeline()
    ws.run(table(range(8)))
    ws.workspace.cache.put(OBJECT, {"id": "8", "v": "a"})
    run = ws.run("id,v\n0,a\n1,b\n2,a\n3,c\n4,a\n5,d\n6,a\n8,a\n9,a\n")
    ws.run(table([0, 1, 2, 3, 5, 6, 20], "later"))

    def listed(**wanted):
        return ws.workspace.runs.changes(run.run, ChangeFilter(**wanted))

    assert values(listed(detected="new")) == [("8", "a"), ("9", "a")]
    assert values(listed(detected="deleted")) == [("7", "a")]
    assert values(listed(detected="unchanged")) == [(i, "a") for i in "0246"]
    assert values(listed(operation="update", outcome="no_change")) == [("8", "a")]
    assert values(listed(field="v", search="C")) == [("3", "c")]
    updates = listed(detected="updated")
    assert (updates.total, [(row.before, row.values) for row in updates.page(1, 5)]) == (
        3,
        [(("3", "a"), ("3", "c")), (("5", "a"), ("5", "d"))],
    )
    assert ws.workspace.runs.changed_fields(run.run) == {"v": 3}


def test_search_finds_text_as_it_was_typed_in_any_letter_case(any_store, monkeypatch):
    monkeypatch.setattr(reading, "MOST_SEARCHED_WITHOUT_ACCENTS", 0)

    def found(text, as_of=None):
        return [row[0] for row in values(any_store.workspace.cache.browse(OBJECT, text, as_of))]

    any_store.pipeline()
    first = any_store.run('id,v\n1,MÜLLER\n2,"5"" 100%"\n3,İzmir\n4,a/b_c\\d\n5,東京 ДОМ\n6,5 100 maller\n')
    wanted = {"müller": "1", '" 100%': "2", "100%": "2", "izmir": "3", "A/B_C\\": "4", "東京 дом": "5", "MALL": "6"}
    assert {text: found(text) for text in wanted} == {text: [key] for text, key in wanted.items()}
    any_store.run("id,v\n1,x\n2,Müller\n", accept=True)
    assert (found("müller"), found("müller", first.run)) == (["2"], ["1"])


def test_search_ignores_accents_unless_one_is_typed(ws):
    ws.pipeline()
    run = ws.run("id,v\n1,MÜLLER\n2,Muller (a.)\n3,Mullér\n4,Šťastný\n5,Miller (ab)\n")
    wanted = {"muller": "123", "müller": "1", "STASTNY": "4", "r (a.)": "2"}
    for search in (
        lambda text: ws.workspace.cache.browse(OBJECT, text),
        lambda text: ws.workspace.runs.changes(run.run, ChangeFilter(search=text)),
    ):
        assert {text: "".join(row[0] for row in values(search(text))) for text in wanted} == wanted


@pytest.mark.parametrize("largest_indexed", [0, 100])
def test_a_timeline_names_who_changed_what(any_store, monkeypatch, largest_indexed):
    monkeypatch.setattr(writer, "_LARGEST_INDEXED_COMMIT", largest_indexed)
    ws, cache = any_store, any_store.workspace.cache
    ws.pipeline()
    ws.run(table([1, 2]))
    ws.run("id,v\n1,a\n2,b\n")
    cache.put(OBJECT, {"id": 1, "v": "edited"}, "Asked by billing")
    ws.undo(ws.apply(ws.run(table([2], "b"), dry_run=True, status="planned")))
    history = cache.history(OBJECT, cache.key_of(OBJECT, {"id": 1}))
    assert [(e.operation, e.origin, e.run, e.approver, e.file, e.note, e.fields[-1]) for e in history] == [
        ("insert", "undo", 4, "", "", "", FieldChange("v", None, "edited")),
        ("delete", "run", 3, "steward", "data.csv", "", FieldChange("v", "edited", None)),
        ("update", "action", None, "", "", "Asked by billing", FieldChange("v", "a", "edited")),
        ("insert", "run", 1, "", "data.csv", "", FieldChange("v", None, "a")),
    ]


@pytest.mark.parametrize(
    ("name", "record", "words"),
    [
        (OBJECT, {"v": "x"}, 'no "id"'),
        (OBJECT, {"id": None}, "blank"),
        (OBJECT, {"id": "1", " ID": "2"}, "twice"),
        (OBJECT, {"id": "k" * 2001}, "longer than"),
        ("crm/sales/custmers", {"id": "1"}, f'Did you mean "{OBJECT}"'),
    ],
    ids=["no key", "blank key", "repeated field", "refused", "unknown object"],
)
def test_a_bad_action_changes_nothing(ws, name, record, words):
    ws.pipeline()
    ws.run(table([1]))
    with pytest.raises(DeltaDeskError, match=words):
        ws.workspace.cache.put(name, record)
    assert ws.cached() == [{"id": "1", "v": "a"}]


def test_a_refused_undo_names_the_records_and_who_touched_them(ws):
    ws.pipeline()
    ws.run(table([1, 2, 3]))
    mistake = ws.run(table([1, 2, 3], "b"))
    ws.run("id,v\n1,c\n2,b\n3,b\n")
    ws.workspace.cache.delete(OBJECT, {"id": "2"})
    assert "id 1 (run 3); id 2 (an action by steward)." in ws.undo(mistake, status="failed").message
