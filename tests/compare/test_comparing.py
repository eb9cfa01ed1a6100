import json
import random
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pytest

from deltadesk.core.api.compare import Options
from deltadesk.core.cli import main
from support.scratch import OBJECT
from support.workbooks import xlsx


def compared(ws, left, right, **options):
    """Bytes are a workbook."""
    names = (f"{name}.{'xlsx' if isinstance(one, bytes) else 'csv'}" for name, one in (("CRM", left), ("ERP", right)))
    sides = (ws.workspace.sources.for_file(ws.write(name, one)) for name, one in zip(names, (left, right), strict=True))
    return ws.workspace.compare.read(*sides).compare(Options(**options))


def counts(comparison):
    summary = comparison.summary
    return summary.only_left, summary.only_right, summary.different, summary.same


def column(*values):
    return "id;v\n" + "".join(f"K{n};{value}\n" for n, value in enumerate(values))


@pytest.mark.parametrize(
    ("left", "right", "different"),
    [
        (["1.50", "2", "n/a", "3.10"], ["1.5", "2.00", "n/a", "3.11"], 1),
        (["1.234,50", "-0,5", "(3,00)", "12%"], ["1234.5", "-0.50", "-3", "0.12"], 0),
        (["007", "+44", "1E3", "1E-05"], ["7", "44", "1000", "0.00001"], 3),
        (["$5.00", "$6"], ["€5.00", "$6"], 1),
        (["12345678901234567890.1"], ["12345678901234567890.2"], 1),
        (["31.01.2024", "01.02.2024", "01.03.2024"], ["2024-01-31", "2024-02-01 00:00:00", "2024-01-03"], 1),
        (["03/04/2024", "05/06/2024"], ["2024-03-04", "2024-05-06"], 0),
        (["03/04/2024"], ["04/03/2024"], 1),
        (["2024-01-31 10:00", "Lyon", "a b", "x"], ["2024-01-31", "LYON", "ab", ""], 4),
    ],
)
def test_numbers_and_dates_compare_by_value_and_codes_as_written(ws, left, right, different):
    assert counts(compared(ws, column(*left), column(*right))) == (0, 0, different, len(left) - different)


def test_a_code_is_not_a_number_as_a_key_or_by_its_name(ws):
    assert counts(compared(ws, "id,version\n007,1\n8,1.10\n", "id,version\n7,1\n8,1.1\n")) == (1, 1, 1, 0)


def test_the_csv_and_the_workbook_of_one_table_agree(ws):
    text = "id;day;price;at;open\n1;03.04.24;1.500;31.01.2024 10:05;TRUE\n2;05.06.24;2.250;01.02.2024 00:00;FALSE\n"
    rows = [
        ["id", "day", "price", "at", "open"],
        [1, date(2024, 4, 3), 1500, datetime(2024, 1, 31, 10, 5), True],
        [2, date(2024, 6, 5), 2250, datetime(2024, 2, 1), False],
    ]
    assert compared(ws, text, xlsx(rows)).summary.agree
    assert counts(compared(ws, xlsx(rows), text, key=("day", "price"))) == (0, 0, 0, 2)


def test_capitals_spaces_and_small_differences_can_be_ignored(ws):
    left, right = column("Lyon", "a b", "1.00", "2.00", "007"), column("LYON", "ab", "1.01", "2.02", "7")
    options = ({}, {"ignore_case": True}, {"ignore_spaces": True}, {"tolerance": Decimal("0.01")}, {"ignore": ("v",)})
    assert [compared(ws, left, right, **one).summary.different for one in options] == [5, 4, 4, 4, 0]


def test_keys_that_lost_their_zeros_can_be_matched(ws):
    left, right = "id,v\n007,a\n000,0.5\n0A,c\n010,d\n", "id,v\n7,a\n0,0.5\nA,c\n10,x\n"
    assert counts(compared(ws, left, right, key=("id",))) == (4, 4, 0, 0)
    assert counts(compared(ws, left, right, key=("id",), ignore_zeros=True)) == (1, 1, 1, 2)


def test_columns_and_the_key_are_matched_by_their_values(ws):
    crm = "No,Name,Open,Paid,Fax\n" + "".join(f"{n},Firm {n},{n % 2},{n // 20},f{n}\n" for n in range(100, 140))
    erp = "PAID1,OPEN1,NAME1,KUNNR\n" + "".join(f"{n // 20},{n % 2},Firm {n},{n}\n" for n in range(141, 101, -1))
    comparison = compared(ws, crm, erp)
    pairs = {one.left: one.right for one in comparison.summary.columns}
    assert pairs == {"No": "KUNNR", "Name": "NAME1", "Open": "OPEN1", "Paid": "PAID1", "Fax": None}
    assert (comparison.summary.key, counts(comparison)) == (("No",), (2, 2, 0, 38))
    assert comparison.summary.notes == ("Not compared, since only CRM has it: Fax.",)
    assert compared(ws, crm, erp, key=("KUNNR",), match={"Fax": "NAME1"}).summary.different == 38


def test_a_column_that_one_table_lacks_is_a_difference_unless_ignored(ws):
    left, right = "id,fax\n1,2\n", "id\n1\n"
    assert [compared(ws, left, right, ignore=names).summary.agree for names in ((), ("fax",))] == [False, True]


def test_a_key_that_only_the_first_rows_bear_out_is_dropped(ws):
    rows = [f"S{shop},D{day},1\n" for day in range(3) for shop in range(1100)]
    comparison = compared(ws, "shop,day,v\n" + "".join(rows), "shop,day,v\n" + "".join(rows[:-1]))
    assert (comparison.summary.key, counts(comparison)) == (("shop", "day"), (1, 0, 0, 3299))


def test_duplicate_and_blank_keys_are_shown(ws):
    comparison = compared(ws, "id,name\n1,A\n1,B\n2,C\n,D\n", "id,name\n1,B\n2,C\n")
    assert (comparison.summary.key, counts(comparison), comparison.summary.duplicates) == (("id",), (2, 0, 0, 2), 4)
    assert [(row.detected, *row.values) for row in comparison.records("duplicates").page(0, 9)] == [
        ("CRM, line 2", "1", "A"),
        ("CRM, line 3", "1", "B"),
        ("ERP, line 2", "1", "B"),
        ("CRM, line 5", None, "D"),
    ]


def test_a_column_that_happens_to_be_unique_hides_no_duplicate_id(ws):
    comparison = compared(ws, "id,name\n1,A\n1,B\n2,C\n3,D\n", "id,name\n1,A\n1,X\n2,C\n3,D\n")
    assert (comparison.summary.key, counts(comparison), comparison.summary.duplicates) == (("id",), (0, 0, 1, 3), 4)


def test_names_are_matched_though_most_are_spelt_otherwise(ws):
    left = "id,Name\n" + "".join(f"{n},Firm {n}\n" for n in range(30))
    right = "id,Security\n" + "".join(f"{n},Firm {n}{' Inc' * (n > 7)}\n" for n in range(30))
    assert counts(compared(ws, left, right)) == (0, 0, 22, 8)


@pytest.mark.parametrize("seed", range(4))
def test_every_row_is_counted_once(ws, seed):
    pick = random.Random(seed).choice
    left, right = ([(pick("abcdef"), pick(["x", "y", ""]), pick("pq")) for _ in range(25)] for _ in range(2))
    texts = ("k,l,v\n" + "".join(f"{','.join(row)}\n" for row in rows) for rows in (left, right))
    only_left, only_right, different, same = counts(compared(ws, *texts, key=("k", "l")))
    assert same == (Counter(left) & Counter(right)).total()
    assert (only_left + different + same, only_right + different + same) == (25, 25)


def test_differences_are_summed_up_by_column_and_by_cause(ws):
    left = "id,price,town\n" + "".join(f"{n},{n}00,Lyon\n" for n in range(1, 9))
    right = "id,price,town\n" + "".join(f"{n},{n * 104},{'Graz' if n == 2 else 'Lyon'}\n" for n in range(1, 9))
    comparison = compared(ws, left, right)
    (finding,) = comparison.summary.findings
    assert [one.different for one in comparison.summary.columns] == [None, 8, 1]
    assert finding.sentence == "price rose by 4% in 8 records."
    wanted = ({"finding": finding}, {"column": "town"}, {"search": "graz"}, {"part": "only_left"})
    assert [comparison.records(**one).total for one in wanted] == [8, 1, 1, 0]


def test_a_cache_objects_sensitive_field_is_masked_on_both_sides(ws):
    ws.pipeline()
    ws.run("id,iban\n1,GB11\n2,GB22\n3,GB22\n")
    ws.pipeline(top='sensitive = ["iban"]')
    file, book = ws.write("bank.csv", "id,iban\n1,GB11\n2,GB99\n3,GB99\n4,GB44\n"), ws.folder / "out.xlsx"
    said = ws.command("compare", OBJECT, file, "--output", book, code=1)
    sheets = openpyxl.load_workbook(book)
    assert sheets.sheetnames == ["Summary", "Only in bank", "Different"]
    assert "2 different" in said
    assert "GB" not in said + str([list(sheet.values) for sheet in sheets])


def test_a_comparison_becomes_a_pipeline_that_reads_either_file(ws):
    comparison = compared(ws, "No,Name\nC1,Alder\nC2,Birch\n", "KUNNR,NAME1\nC1,Alder\nC2,Beech\n")
    name = ws.workspace.compare.make_pipeline(comparison)
    ws.run(name=name, file=ws.folder / "CRM.csv")
    assert (name, ws.run(name=name).detected.updated) == ("ERP", 1)


@pytest.mark.parametrize(
    ("right", "words", "code", "said"),
    [
        ("id,v\n1,a\n2,b\n", (), 0, "a and b agree in 2 records."),
        ("id,v\n1,a\n2,c\n", (), 1, '2; v: "b" → "c"'),
        ("id,v\n", (), 1, "2 only in a"),
        ("x,y\n8,p\n9,q\n", (), 2, "No columns match in a and b."),
        ("id,v\n1,a\n", ("--key", "ide"), 2, 'Did you mean "id"?'),
        ("id,v\n1,a\n2,b,c\n3,d\n", (), 2, "line 3"),
        ("id,v\n1,a\n", ("--output", "out.doc"), 2, "must end in"),
        ("id,v\n1,a\n", ("--tolerance", "nan"), 2, "must be a number"),
        (None, (), 2, "b.csv"),
    ],
)
def test_the_command_says_whether_they_agree_and_stores_nothing(
    tmp_path, monkeypatch, capsys, right, words, code, said
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("id,v\n1,a\n2,b\n")
    if right:
        (tmp_path / "b.csv").write_text(right)
    assert main(["compare", "a.csv", "b.csv", *words]) == code
    assert said in "".join(capsys.readouterr())
    assert main(["compare", "a.csv", "b.csv", *words, "--json"]) == code
    assert ("same" in json.loads(capsys.readouterr().out)) == (code < 2)
    assert {path.name for path in tmp_path.iterdir()} <= {"a.csv", "b.csv"}


def test_the_workbook_never_replaces_a_table(ws):
    book = xlsx([["id", "v"], [1, "a"]])
    path = ws.write("a.xlsx", book)
    assert "one of the two tables" in ws.command("compare", path, path, "--output", path, code=2)
    assert path.read_bytes() == book
