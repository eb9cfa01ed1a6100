"""No database may cut, round or merge without a word."""

import json
from decimal import Decimal

import pytest

from deltadesk.core.engine import cells
from support.outputs import database_output, only_on
from support.scratch import REJECT

# For each type of column: values that it holds, and values that it would alter.
SERVERS = {
    "varchar(3)": (["ééé"], ["abcd", "abc "]),
    "char(3)": (["abc"], ["a "]),
    "integer": (["12", "12.0", -5], ["1.5", "007", "1e2", "x", "99999999999"]),
    "decimal(6,2)": (["12.50", "-0.05"], ["1.239", "12345", "1,5"]),
    "double precision": (["0.1"], ["9007199254740993"]),
    "date": (["2024-02-29"], ["2024-02-29T10:00:00", "03/04/2024", "2023-02-29"]),
    "time(0)": (["10:00:01"], ["10:00:01.5"]),
}
CASES = {
    "sqlite": {
        "integer": (["12", "9007199254740993", "1.5", "text"], ["007", "1e2", " 1", "99999999999999999999"]),
        "real": (["0.1"], ["9007199254740993", "0.12345678901234567891"]),
        "varchar(3)": (["longer", "007"], []),
    },
    "postgres": SERVERS
    | {
        "real": (["0.1"], ["16777217"]),
        "numeric(3,-2)": (["1200"], ["1250"]),
        "timestamp(3)": (["2024-01-01T10:00:00.123"], ["2024-01-01T10:00:00.1234", "2024-01-01T10:00:00+02:00"]),
        "timestamptz": (["2024-01-01T10:00:00Z"], ["2024-01-01T10:00:00"]),
        "text": ([""], ["a\0b"]),
    },
    "mariadb": SERVERS
    | {
        "float": (["0.5"], ["1234567"]),
        "datetime": (["2024-01-01T10:00:00"], ["2024-01-01T10:00:00.5", "2024-01-01T10:00:00Z"]),
        "enum('a','b')": (["a"], ["A", "1"]),
        "varchar(9) character set latin1": (["é"], ["😀"]),
        "tinytext": (["x" * 255], ["x" * 255 + " "]),
    },
}


def test_a_value_arrives_exactly_or_is_an_error(ws, target):
    cases = list(CASES[target.kind].items())
    target.sql(f"create table t (id varchar(9) primary key, {', '.join(f'c{n} {c[0]}' for n, c in enumerate(cases))})")
    held = [(n, value) for n, (_, (good, _)) in enumerate(cases) for value in good]
    altered = [(n, value) for n, (_, (_, bad)) in enumerate(cases) for value in bad]
    records = [{"id": str(row), f"c{n}": value} for row, (n, value) in enumerate(held + altered)]
    ws.pipeline(kind="json", path="data.json", rest=database_output(REJECT))
    result = ws.run(json.dumps(records), status="partial")
    assert result.steps[-1].counters["Record"].errors == len(altered)
    rows = {int(row[0]): row[1:] for row in target.sql("select * from t")}
    assert sorted(rows) == list(range(len(held)))
    for row, (n, value) in enumerate(held):
        found = rows[row][n]
        assert cells.display(found) == cells.display(value if cells.encode(found)[0] == '"' else Decimal(value))


def test_a_created_table_holds_later_values_exactly(ws, target):
    types = 'types = { n = "number", day = "date", at = "timestamp", ok = "boolean" }'
    ws.pipeline(source=f"{types}\ntrim = false", rest=database_output())
    ws.run("id,n,day,at,ok,text\na,1,2024-01-31,2024-01-31 10:00:00,true,x\n")
    later = ["12345678901234567890.123456789012", "0001-01-01", "2999-01-31T10:00:00.000001", "false", "😀" * 20_000]
    ws.run("id,n,day,at,ok,text\na,1,,,,\n" + "".join(f"{key},{','.join(later)}\n" for key in ("A", "a ", "á")))
    rows = target.rows("*")
    assert sorted(row[0] for row in rows) == ["A", "a", "a ", "á"]
    assert [cells.display(value) for value in rows[0][1:]] == [
        *later[:3],
        "false" if target.kind == "postgres" else "0",
        later[4],
    ]


def case_blind_table(target, constraint):
    if target.kind == "postgres":
        target.sql("create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    collation = {"sqlite": "nocase", "postgres": "blind", "mariadb": "utf8mb4_general_ci"}[target.kind]
    target.sql(f"create table t (id varchar(9) collate {collation} {constraint}, v text)")


@pytest.mark.parametrize("constraint", ["primary key", ""])
def test_keys_that_the_collation_would_merge_are_an_error(ws, target, constraint):
    case_blind_table(target, constraint)
    ws.pipeline(rest=database_output(REJECT))
    assert "would merge its key" in ws.run("id,v\nab,1\nAB,2\nc,3\n", status="partial").steps[-1].causes[0].cause
    ws.run("id,v\nab,1\nC,4\n")
    assert target.rows() == [("C", "4"), ("ab", "1")]


@only_on("postgres")
def test_two_spellings_of_a_number_are_not_merged_into_one_key(ws, target):
    target.sql("create table t (id integer primary key, v text)")
    ws.pipeline(rest=database_output(REJECT))
    ws.run("id,v\n1,a\n01,b\n1.0,c\n", status="partial")
    ws.run("id,v\n1,a\n")
    assert target.rows() == [(1, "a")]


@only_on("sqlite")
def test_a_conflict_clause_cannot_drop_a_row(ws, target):
    target.sql("create table t (id text primary key, v text unique on conflict replace)")
    ws.pipeline(rest=database_output(REJECT))
    ws.run("id,v\n1,a\n2,a\n", status="partial")
    assert target.rows() == [("1", "a")]


@only_on("postgres")
def test_a_name_that_would_be_cut_is_refused(ws, target):
    ws.pipeline(rest=database_output())
    assert "would cut the name" in ws.run(f"id,{'x' * 64}\n1,a\n", status="partial").message


@only_on("postgres")
def test_two_spellings_of_a_day_are_not_merged_into_one_key(ws, target):
    target.sql("create table t (id date primary key, v text)")
    ws.pipeline(rest=database_output(REJECT))
    ws.run("id,v\n2024-01-31,a\n")
    ws.run("id,v\n2024-01-31,a\n2024-01-31 00:00,b\n", status="partial")
    assert target.rows("v") == [("a",)]


def test_child_records_and_zoned_times_arrive_whole(ws, target):
    ws.pipeline(
        kind="json",
        path="data.json",
        source='children = { lines = "Line" }\ntypes = { at = "timestamp" }',
        rest=database_output(),
    )
    ws.run('[{"id": 1, "at": "2024-01-31T12:00:00+02:00", "lines": [{"qty": 2}]}]')
    [(key, at, lines)] = target.rows("*")
    assert (cells.display(key), cells.display(at)) == ("1", "2024-01-31T10:00:00Z")
    assert (json.loads(lines) if isinstance(lines, str) else lines) == [{"qty": 2}]


@only_on("sqlite")
def test_the_error_names_the_line_the_field_and_the_value_unless_that_is_sensitive(ws, target):
    target.sql("create table t (id text primary key, n integer, pin integer)")
    ws.pipeline(top='sensitive = ["pin"]', rest=database_output())
    result = ws.run("id,n,pin\n1,007,\n2,,0042\n", status="partial")
    cut = 'The column "{0}" is of type INTEGER, which would cut its leading zeros. {0} is "{1}".'.format
    assert [cause.example for cause in result.steps[-1].causes] == [
        f"Target: data.csv, line 2 (id 1): {cut('n', '007')}",
        f"Target: data.csv, line 3 (id 2): {cut('pin', '••••')}",
    ]
    assert [one.cause for one in ws.workspace.outputs.refused("p", "Target")] == [cut("n", "007"), cut("pin", "••••")]
    assert cut("n", "007") in result.message
