from datetime import date, datetime, time
from decimal import Decimal

import pytest

from support.workbooks import ods, xlsx

TABLE = [["id", "name"], [1, "Ann"], [2, "Bo"]]
RECORDS = [{"id": 1, "name": "Ann"}, {"id": 2, "name": "Bo"}]


@pytest.mark.parametrize("options", [{}, {"date_1904": True}])
def test_cells_keep_their_type(read, options):
    row = ["007", 1.25, True, date(2024, 1, 31), datetime(2024, 1, 31, 14, 5), time(9, 30), " u\u0308 ", " "]
    found = read(xlsx([list("abcdefgh"), row], options=options), "excel")
    assert found.records == [
        {"a": "007", "b": Decimal("1.25"), "c": True, "d": "2024-01-31", "e": "2024-01-31T14:05:00"}
        | {"f": "09:30:00", "g": "ü"}
    ]
    assert list(found.types.values())[:6] == ["VARCHAR", "DECIMAL(18,2)", "BOOLEAN", "DATE", "TIMESTAMP", "TIME"]


def test_a_column_may_mix_types(read):
    assert read(xlsx([["v"], [1], ["1"], ["x"]]), "excel").records == [{"v": 1}, {"v": "1"}, {"v": "x"}]


@pytest.mark.parametrize("workbook", [xlsx, ods])
def test_a_table_is_found_beneath_a_title_and_away_from_the_corner(read, workbook):
    rows = [[None], [None, "Customers"], [None], [None, "id", "name"], [None, 1, "Ann"], [None], [None, 2, "Bo", "x"]]
    assert read(workbook(rows), "excel").records == [RECORDS[0], RECORDS[1] | {"column_4": "x"}]
    assert read(workbook(rows), "excel", header_row=4).records[0] == RECORDS[0]
    assert "no column names in row 3" in read.error(workbook(rows), "excel", header_row=3)


def test_an_error_cell_is_a_record_error(read):
    def error(sheet, row, column):
        sheet.write_formula(row, column, "=NA()", None, "#N/A")

    found = read(xlsx([[], *TABLE, [3, error], [None, error]]), "excel", reject=True, key=("id",))
    assert found.records == RECORDS
    assert found.problems == [
        f'data.excel, sheet "Data", row {place}: The cell shows an error in place of a value. name is "#N/A".'
        for place in ("5 (id 3)", "6")
    ]


def test_a_formula_gives_its_result_and_one_without_is_refused(read):
    def formula(result):
        return lambda sheet, row, column: sheet.write_formula(row, column, "=A2", None, result)

    assert read(xlsx([["a", "b"], [1, formula(1)]]), "excel").records == [{"a": 1, "b": 1}]
    assert "cell B2 has never been calculated" in read.error(xlsx([["a", "b"], [1, formula("")]]), "excel")


def test_the_default_sheet_is_the_first_visible_one_with_the_table(read):
    book = xlsx(Old=[["id"], [9]], Empty=[], Cover=[["Exported today"]], Data=TABLE, hidden=["Old"])
    assert read(book, "excel", key=("id",)).records == RECORDS
    assert read(book, "excel", sheet="old").records == [{"id": 9}]
    assert 'Its sheets are: Old, Empty, Cover, Data. Did you mean "Data"?' in read.error(book, "excel", sheet="Dta")
    assert 'sheet "Empty" is empty' in read.error(book, "excel", sheet="Empty")


def test_a_header_alone_is_zero_records_even_before_a_fuller_sheet(read):
    assert read(xlsx(Data=TABLE[:1], Archive=TABLE), "excel", key=("id",)).records == []


@pytest.mark.parametrize(
    "content", [b"id,v\n1,a\n", xlsx(TABLE)[:-200], xlsx(TABLE)[:900]], ids=["text", "cut", "half"]
)
def test_what_is_not_a_whole_workbook_is_refused(read, content):
    assert "data.excel is not a workbook, or is damaged" in read.error(content, "excel")


def test_the_same_table_as_csv_and_as_a_workbook_is_no_change(ws):
    types = (
        'types = { id = "text", amount = "number", share = "number", day = "date", at = "timestamp", on = "boolean" }'
    )
    ws.pipeline(source=types)
    ws.run(
        "ID;Name;Amount;Share;Day;At;On\r\n"
        "1;Müller;1.234,50 €;12,5%;31.01.2024;31.01.2024 14:05;WAHR\r\n"
        "2;007;-0,10 €;;01.02.2024;01.02.2024 00:00;FALSCH\r\n".encode("cp1252")
    )
    rows = [
        ["id", "name", "amount", "share", "day", "at", "on"],
        [1, "Müller", 1234.5, 0.125, date(2024, 1, 31), datetime(2024, 1, 31, 14, 5), True],
        [2, "007", -0.1, None, date(2024, 2, 1), datetime(2024, 2, 1), False],
    ]
    for path, content in (("data.xlsx", xlsx(rows)), ("data.ods", ods(rows))):
        ws.pipeline(kind="excel", path=path, source=types)
        assert ws.run(content).detected.unchanged == 2
