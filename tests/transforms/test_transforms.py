from decimal import Decimal as D

import pytest

from deltadesk.core.errors import DeltaDeskError, SettingError
from deltadesk.core.results import Counters
from support.steps import rule

ROWS = "id,customer,sku,qty\nA,Ash,x,1\nB,Birch,x,2\nA,Ash,y,10\nB,Birch,z,9\n"
GROUP = {
    "kind": "hierarchy", "by": ["id"], "parent_fields": ["customer"],
    "parent_type": "Order", "child_type": "Line", "child_field": "lines",
}  # fmt: skip
DEEP = [
    {"id": 1, "lines": [{"n": 1, "taxes": [{"t": 1}, {"t": 2}]}, {"n": 2, "taxes": [{"t": 0}]}], "notes": [{"s": "a"}]},
    {"id": 2, "lines": [{"n": 3, "taxes": [{"t": 4}]}]},
    {"id": 3},
]
TYPES = {"transaction_type": "Order", "children": {"lines": "Line", "lines.taxes": "Tax", "notes": "Note"}}


def test_a_map_sets_fields_in_order_then_renames_and_drops(bench):
    step = {
        "kind": "map",
        "fields": {"A": "a || '!'", "c": "a || b"},
        "rename": {"a": "b", "B": "a"},
        "drop": ["gone"],
    }
    assert list(bench("a,b,gone\n1,2,3\n", step).records()[0].items()) == [("b", "1!"), ("a", "2"), ("c", "1!2")]


def test_a_map_counts_only_the_records_that_it_changed(bench):
    shaped = bench("id,v\n1,A\n2,b\n3,c\n", {"kind": "map", "fields": {"v": "upper(v)", "x": "if(id = 3, 1 / 0)"}})
    assert shaped.last.counters == {"Record": Counters(processed=3, updated=1, errors=1)}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"kind": "map", "rename": {"sku": "QTY"}}, "two fields named"),
        ({"kind": "map", "drop": ["skew"]}, 'drop: There is no field "skew"'),
        ({"kind": "map", "fields": {"SYS.ERROR": "'x'"}}, "expression is null"),
        ({"kind": "filter", "keep": "true", "transaction_type": "Line"}, 'no transaction type "Line"'),
        ({"kind": "flatten"}, "no child records"),
        ({**GROUP, "child_type": "order"}, "different names"),
        ({"kind": "aggregate", "totals": [{"name": "total"}]}, "needed"),
    ],
)
def test_wrong_settings_are_explained(bench, step, words):
    with pytest.raises(DeltaDeskError, match=words):
        bench(ROWS, step)


def test_a_filter_drops_null_and_false_but_rejects_errors(bench):
    shaped = bench("id,v\n1,5\n2,0\n3,\n4,x\n", {"kind": "filter", "keep": "v > 1"})
    assert shaped.records() == [{"id": "1", "v": "5"}]
    assert (shaped.last.filtered, shaped.last.rejected, shaped.last.counters["Record"].deleted) == (2, 1, 2)


def test_a_filter_on_children_takes_their_descendants_and_sees_their_parents(bench):
    shaped = bench(DEEP, {"kind": "filter", "transaction_type": "line", "keep": "n > Order.id"}, source=TYPES)
    assert [record["lines"] for record in shaped.records()] == [DEEP[0]["lines"][1:], DEEP[1]["lines"], []]
    assert {name: counts.deleted for name, counts in shaped.last.counters.items()} == {
        "Order": 0, "Line": 1, "Tax": 2, "Note": 0,
    }  # fmt: skip


def test_an_error_deep_down_rejects_the_whole_record(bench):
    shaped = bench(DEEP, {"kind": "map", "transaction_type": "Tax", "fields": {"r": "Order.id / t"}}, source=TYPES)
    assert [record["id"] for record in shaped.records()] == [2, 3]
    assert shaped.records()[0]["lines"] == [{"n": 3, "taxes": [{"r": D("0.5"), "t": 4}]}]
    assert shaped.records("rejected") == DEEP[:1]
    assert "(id 1)" in shaped.problems()[0]


def test_every_rule_is_checked_and_null_fails(bench):
    rules = [{"check": "v > 1", "message": "Small"}, {"check": "v < 9"}, {"check": "v <> 5", "level": "warning"}]
    shaped = bench("id,v\n1,5\n2,\n3,x\n", {"kind": "validate", "rules": rules})
    assert shaped.problems("_row, level, cause") == [
        (1, "warning", "The check v <> 5 fails"),
        (2, "error", "Small"),
        (2, "error", "The check v < 9 fails"),
        (2, "warning", "The check v <> 5 fails"),
        (3, "error", "The value is not a number"),
    ]
    assert shaped.last.counters["Record"] == Counters(processed=3, errors=2, warnings=2)


@pytest.mark.parametrize(
    ("values", "settings", "winner"),
    [
        (["9", "10", "2"], {}, "9"),
        (["9", "10", "2"], {"keep": "last"}, "2"),
        (["9", "10", "2"], {"order_by": ["v"], "keep": "last"}, "10"),
        (["9", "10", "2"], {"order_by": ["v desc"]}, "10"),
        (["9", "", "10", "n/a", "3"], {"order_by": ["v"], "keep": "last"}, "10"),
        (["31.01.2024", "01.02.2024"], {"order_by": ["v"], "keep": "last"}, "01.02.2024"),
        (["b", "", "a"], {"order_by": ["v"]}, "a"),
    ],
)
def test_deduplicate_keeps_one_in_the_order_that_the_values_mean(bench, values, settings, winner):
    data = "id,v\n" + "".join(f"1,{value}\n" for value in values) + ",7\n,7\n"
    shaped = bench(data.replace(",7", f",{winner}"), {"kind": "deduplicate", "by": ["id"], **settings})
    assert shaped.records() == [{"id": "1", "v": winner}, {"v": winner}, {"v": winner}]
    assert shaped.last.merged == len(values) - 1


def test_children_are_deduplicated_within_their_parent(bench):
    shaped = bench(ROWS + "A,Ash,x,5\n", GROUP, {"kind": "deduplicate", "transaction_type": "Line", "by": ["sku"]})
    assert [[line["qty"] for line in order["lines"]] for order in shaped.records()] == [["1", "10"], ["2", "9"]]


def test_hierarchies_nest_to_any_depth_and_flatten_back(bench):
    inner = {**GROUP, "transaction_type": "Line", "by": ["sku"], "parent_fields": []}
    inner |= {"parent_type": "Item", "child_type": "Part", "child_field": "parts"}
    outer = {**inner, "transaction_type": "Order", "by": ["customer"], "parent_type": "Customer", "child_type": "Order"}
    outer["child_field"] = "orders"
    data = "id,customer,sku,qty\nA,Ash,x,1\nA,Ash,x,2\nB,Ash,y,3\nC,Elm,y,4\n"
    assert bench(data, GROUP, inner, outer, rule("qty < 4", transaction_type="Part")).records() == [
        {
            "customer": "Ash",
            "orders": [
                {"id": "A", "lines": [{"sku": "x", "parts": [{"qty": "1"}, {"qty": "2"}]}]},
                {"id": "B", "lines": [{"sku": "y", "parts": [{"qty": "3"}]}]},
            ],
        }
    ]
    flatten = {"kind": "flatten"}
    back = bench(data, GROUP, inner, outer, {**flatten, "transaction_type": "Item"}, flatten, flatten)
    assert back.records() == bench(data).records()


def test_rows_that_disagree_or_have_no_group_are_errors(bench):
    shaped = bench(ROWS + "B,,q,1\n,Elm,q,1\n", GROUP)
    assert [order["id"] for order in shaped.records()] == ["A"]
    assert shaped.problems("_row, value") == [(2, "Birch"), (4, "Birch"), (5, None), (6, None), (None, None)]
    assert shaped.problems("cause")[-1].startswith("1 rejected row could belong to any Order")
    assert (shaped.last.rejected, shaped.last.regrouped, shaped.last.records_out) == (4, 1, 1)


def test_a_row_rejected_earlier_rejects_its_group_even_under_abort(bench):
    shaped = bench(ROWS, rule("qty <> 9"), {**GROUP, "audit": {}})
    assert [order["id"] for order in shaped.records()] == ["A"]
    assert shaped.problems("_row, cause") == [(4, "qty <> 9"), (2, "Another row of this Order was rejected")]


def test_flatten_keeps_childless_parents_other_children_and_grandchildren(bench):
    step = {"kind": "flatten", "child_type": "Line", "prefix": "line_"}
    assert bench(DEEP, step, source=TYPES).records() == [
        {"id": 1, "notes": [{"s": "a"}], "line_n": 1, "line_taxes": [{"t": 1}, {"t": 2}]},
        {"id": 1, "notes": [{"s": "a"}], "line_n": 2, "line_taxes": [{"t": 0}]},
        {"id": 2, "notes": [], "line_n": 3, "line_taxes": [{"t": 4}]},
        {"id": 3, "notes": [], "line_taxes": []},
    ]
    last = bench(DEEP, {**step, "keep_childless": False}, source=TYPES).last
    assert (last.records_in, last.filtered, last.regrouped, last.records_out) == (3, 1, -1, 3)
    with pytest.raises(DeltaDeskError, match="Line, Note"):
        bench(DEEP, {"kind": "flatten"}, source=TYPES)
    with pytest.raises(DeltaDeskError, match='both have a field "id"'):
        bench([{"id": 1, "lines": [{"id": 2}]}], {"kind": "flatten"}, source={"children": {"lines": "Line"}})


def test_aggregate_totals_children_exactly(bench):
    functions = ["sum", "count", "count_distinct", "average", "min", "max", "first", "last", "join"]
    totals = [{"name": function, "function": function, "of": "qty"} for function in functions]
    totals += [{"name": "rows", "function": "count"}, {"name": "cost", "of": "qty * 0.1"}]
    data = "id,customer,qty\nA,a,10\nA,a,9\nA,a,\nA,a,10\nB,b,\nC,c,lots\n"
    shaped = bench(data, GROUP, {"kind": "aggregate", "totals": totals, "keep_children": False})
    assert shaped.records() == [
        {"id": "A", "customer": "a", "sum": 29, "count": 3, "count_distinct": 2, "average": D("9.66666666666667"),
         "min": "9", "max": "10", "first": "10", "last": "10", "join": "10, 9, 10", "rows": 4, "cost": D("2.9")},
        {"id": "B", "customer": "b", "sum": 0, "count": 0, "count_distinct": 0, "rows": 1, "cost": 0},
    ]  # fmt: skip
    assert shaped.last.rejected == 1


def test_a_sum_of_floats_does_not_depend_on_the_order_of_rows(bench):
    step = {"kind": "aggregate", "totals": [{"name": "sum", "of": "qty::DOUBLE"}], "keep_children": False}
    rows = ["A,a,0.1\n", "A,a,0.2\n", "A,a,0.3\n"]
    forwards, backwards = (
        bench("id,customer,qty\n" + "".join(order), GROUP, step).records() for order in (rows, rows[::-1])
    )
    assert forwards == backwards == [{"id": "A", "customer": "a", "sum": D(repr(0.1 + 0.2 + 0.3))}]


def test_a_child_pipeline_runs_its_steps_in_the_parents_run(bench):
    bench.save("inner", None, {"kind": "filter", "keep": "sku <> $skip"}, parameters={"skip": "none"})
    strict = {**rule("qty < 10"), "audit": {"summary": "%Record.ERRORS too large"}}
    bench.save("clean", None, strict, {"kind": "pipeline", "pipeline": "inner"}, source={"types": {"qty": "number"}})
    step = {"kind": "pipeline", "name": "Clean", "pipeline": "${child}"}
    shaped = bench(ROWS, step, parameters={"skip": "z", "child": "clean"})
    assert [record["qty"] for record in shaped.records()] == [1, 2]
    assert [(s.name, s.depth, s.rejected, s.filtered, s.summary) for s in shaped.run.steps[1:]] == [
        ("Clean", 0, 1, 1, ()),
        ("Clean > Input", 1, 0, 0, ()),
        ("Clean > Validate", 1, 1, 0, ("1 too large",)),
        ("Clean > Child pipeline", 1, 0, 1, ()),
        ("Clean > Child pipeline > Input", 2, 0, 0, ()),
        ("Clean > Child pipeline > Filter", 2, 0, 1, ()),
    ]
    with pytest.raises(DeltaDeskError, match=r"Clean > Validate: data\.csv, line 4"):
        bench(ROWS, {**step, "audit": {}}, parameters={"child": "clean"})


def test_a_child_pipeline_must_be_one(bench):
    bench.save("reader", ROWS)
    bench.save("writer", None, cache={"object": "a/b/c", "key": ["id"]})
    bench.save("loop", None, {"kind": "pipeline", "pipeline": "loop"})
    for name, words in {
        "reader": '"input"',
        "writer": "no cache write",
        "loop": "loop > loop",
        "nope": "no pipeline",
    }.items():
        with pytest.raises(SettingError, match=words) as refusal:
            bench(ROWS, {"kind": "pipeline", "pipeline": name})
        assert refusal.value.setting == ("transforms", 0, "pipeline")
    with pytest.raises(SettingError, match="is a child pipeline"):
        bench(None)


def test_steps_check_themselves_before_a_row_is_read(bench):
    bench.ws.write("workspace.toml", '[connections.erp]\nkind = "database"\nurl = "sqlite:///erp.db"\n')
    database = {"kind": "database", "connection": "erp", "table": "t"}
    for source, steps, setting in (
        ({**database, "cursor": "updated"}, [GROUP], ("transforms", 0, "kind")),
        ({**database, "connection": "epr"}, [], ("source", "connection")),
        ({"kind": "csv", "path": "${nope}.csv"}, [], ("source", "path")),
    ):
        assert (
            bench.ws.workspace.pipelines.check_values("p", {"source": source, "transforms": steps}).setting == setting
        )


def test_a_field_renamed_to_a_dropped_name_takes_its_place(bench):
    step = {"kind": "map", "rename": {"new": "price"}, "drop": ["price"]}
    assert bench("new,price\n2,1\n", step).records() == [{"price": "2"}]


def test_a_dotted_field_name_without_quotes_is_explained(bench):
    with pytest.raises(DeltaDeskError, match=r'needs quotes: "SYS\.ERROR"'):
        bench("id\n", {"kind": "map", "fields": {"SYS": {"ERROR": "null"}}})
