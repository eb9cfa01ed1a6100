"""Where the table is: its header, and the rows that are no records."""

import csv
import io
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.scratch import REJECT
from support.workbooks import xlsx

HEAD = "id,name,amount\n"
BODY = "1,Alder,10\n2,Birch,20\n3,Cedar,5\n"
LETTERS = "a,Alder,10\nb,Birch,20\nc,Cedar,5\n"


@pytest.fixture(params=["csv", "excel"])
def table(request, read):
    """Reads comma-separated text, or a workbook with the same cells, and gives each record as such a line."""

    def saved(text):
        return (
            text
            if request.param == "csv"
            else xlsx([[c or None for c in row] for row in csv.reader(io.StringIO(text))])
        )

    def lines(text, **given):
        found = read(saved(text), request.param, **given)
        return "".join(",".join(record.get(name, "") for name in found.types) + "\n" for record in found.records)

    lines.names = lambda text, **given: list(read(saved(text), request.param, **given).types)
    lines.error = lambda text, **given: read.error(saved(text), request.param, **given)
    return lines


ENDINGS = [
    "\nOpen accounts\nRun by Pat Doe on 1/12/2026 9:02 AM\nExample Ltd\n",
    "*** End of report ***\n",
    "\n(3 rows affected)\n\nCompletion time: 2026-01-05T09:00:00\n",
    "Rows:,3\n",
    "Totals,,35\n\nFigures are unaudited\n",
    "Total,,35\nAll amounts are without tax\n",
    "Total (3 items),,35\n",
    "Gesamtergebnis,,36\n",
    ",Summe,35\n",
    ",,35\n",
    "---,-----,---\nGrand Total,,35\n===,=====,===\n",
    "\nCurrency,Rate\nUSD,1.08\nGBP,0.85\n",
    "\nExchange rates\nCurrency,Rate\nUSD,1.08\n\nSource: the bank\n",
]


@pytest.mark.parametrize("body", [BODY, LETTERS], ids=["numbers", "letters"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_what_stands_beneath_the_table_is_left_out(table, body, ending):
    assert table(HEAD + body + ending) == body


@pytest.mark.parametrize(
    "text",
    [
        "1,Alder,10\n2,Birch,20\nSubtotal,,30\n3,Cedar,5\nSubtotal,,5\nTotal,,35\n",
        "1,Alder,10\n2,Birch,20\nNorth Total,,30\n3,Cedar,5\nSouth Total,,5\n",
        "1,Alder,10\n2,Birch,20\n*,,30\n3,Cedar,5\n*,,5\n**,,35\n",
        "1,Alder,10\n\nPage 1 of 2\n\nVendor list\nid,name,amount\n2,Birch,20\n3,Cedar,5\n",
        ",,EUR\n" + BODY,
        "Customer ID,Full name of the customer,Open amount\n" + BODY,
        BODY + "Yhteensä,,35\n",
        BODY + "TRAILER,3\n",
        "Total,,35\n" + BODY,
        BODY + "Total,3,35\nAverage,,11.7\nMax,,20\n",
        "North,,\n1,Alder,10\n2,Birch,20\nSubtotal North,,30\nSouth,,\n3,Cedar,5\nSubtotal South,,5\n",
        BODY + "\nCode,Currency,Rate,Since\nUSD,Dollar,1.08,2024\n",
    ],
)
def test_what_stands_among_the_records_is_left_out(table, text):
    assert table(HEAD + text) == BODY


@pytest.mark.parametrize(
    "text",
    [
        BODY + "4,Total,35\n",
        BODY + "4,,35\n",
        BODY + "4,,\n",
        BODY + "\n4,,\n",
        BODY + "A17,,\n",
        BODY + "\n4,Dogwood,n/a\n5,Elm,1\n",
        LETTERS + "d,,\n",
        LETTERS + "Total Quality Ltd,,7\n",
        LETTERS + "Total,Paris,35\n",
        LETTERS + "Subtotal Records Ltd,,9\n",
        LETTERS + "The Royal Bank of Scotland,,\n",
        LETTERS + "Max,,20\n",
        LETTERS + "END,Endo,3\n",
        "z,Zoe,unknown\n" + LETTERS,
        "z,Zoe,oops\n" + LETTERS,
        "0,-,-\n" + BODY,
    ],
)
def test_a_record_that_stands_out_is_read(table, text):
    assert table(HEAD + text) == text.replace("\n\n", "\n")


@pytest.mark.parametrize(
    ("before", "row", "after", "looks"),
    [
        (LETTERS, "Total,Cedar,35", "", "a total"),
        (LETTERS, "Total,,99", "", "a total"),
        (LETTERS + "\n", "Dogwood Ltd,,", "", "a note"),
        ("", "Nr,Kunde,Betrag", BODY, "labels or units"),
    ],
)
def test_a_row_in_doubt_stops_the_run_until_the_steward_says(table, before, row, after, looks):
    text, spelled = f"{HEAD}{before}{row}\n{after}", " | ".join(filter(None, row.split(",")))
    assert f"looks like {looks}, but could be a record" in table.error(text)
    assert table(text, skip_rows=[spelled[:-1] + "*"]) == (before + after).replace("\n\n", "\n")
    assert table(text, keep_rows=[spelled]) == f"{before}{row}\n{after}".replace("\n\n", "\n")


def test_a_second_table_that_is_like_the_first_is_a_doubt(table):
    text = HEAD + LETTERS + "\ncode,currency,rate\nusd,Dollar,1\n"
    assert "looks like the header of another table" in table.error(text)
    assert table(text, end_row="code | *") == LETTERS


@pytest.mark.parametrize(
    "text",
    [
        HEAD + BODY + "name,id,amount\nDogwood,4,5\n",
        "id,name\n1,Alder\n2,Birch\nCode,Meaning\nA,Active\nB,Blocked\n",
        "id,name,town\na,Alder,Lyon\nb,Birch,Graz\n\nCode,Meaning,\nA,Active,\nB,Blocked,\n",
    ],
    ids=["other order", "no gap", "only words"],
)
def test_what_may_be_a_second_table_is_not_read_unasked(table, text):
    assert "looks like the header of another table" in table.error(text)


def test_blank_lines_say_nothing_where_every_row_has_one(table):
    text = LETTERS + "d,Dogwood,oops\ne,Elm,4\nFir Ltd,,\n"
    assert table((HEAD + text).replace("\n", "\n\n")) == text


def test_the_run_says_what_it_left_out(read):
    found = read(HEAD + "---\n" + BODY + "Total,,35\n\nRun by Pat\nPage 1 of 1\n")
    assert found.warnings == [
        "data.csv: left out 4 rows: line 2 (a ruled line); line 6 (a total); lines 8, 9 (a note)."
    ]


def test_a_total_far_from_both_ends_is_found(read):
    rows = [f"{n},Item {n},2\n" for n in range(400)]
    text = HEAD + "".join(rows[:200]) + ",,400\n\nNorth and East\n" + "".join(rows[200:]) + ",,400\n,,800\n"
    assert [record["id"] for record in read(text).records] == [str(n) for n in range(400)]


def test_a_list_with_bars_is_read_over_its_pages(read):
    def page(number, *rows):
        lines = [f"05.01.2026   Vendor list   {number}", "-" * 20, "|id  |name  |amount|", f"|{'-' * 18}|", *rows]
        return "\r\n".join([*lines, "-" * 20, ""])

    text = page(1, "|1   |Alder | 1,50 |", "|2   |Birch | 2,00-|") + page(
        2, "|3   |Cedar | 4,00 |", "|*   |      | 3,50 |"
    )
    assert read(text, types={"amount": "number"}).records == [
        {"id": "1", "name": "Alder", "amount": Decimal("1.5")},
        {"id": "2", "name": "Birch", "amount": -2},
        {"id": "3", "name": "Cedar", "amount": 4},
    ]


def test_files_that_were_joined_have_their_header_once(read):
    part = '\ufeff"id","name"\n{}\n'
    assert read(part.format("a,Ann") + part.format("b,Bo")).records == [
        {"id": "a", "name": "Ann"},
        {"id": "b", "name": "Bo"},
    ]


def test_a_total_leaves_the_types_of_a_sheet_alone(read):
    rows = [["id", "name", "amount"], [1, "Alder", 10], [2, "Birch", 20.5]]
    assert read(xlsx([*rows, ["Total", None, 30.5]]), "excel").kinds == read(xlsx(rows), "excel").kinds


@pytest.mark.parametrize(
    "header",
    [
        ",Billing,,Shipping,\nid,City,Zip,City,Zip\n",
        "id,Billing,,Shipping,\n,City,Zip,City,Zip\n",
        "id,Billing,,Shipping,\nid,City,Zip,City,Zip\n",
        "Addresses\n\n,Billing,Billing,Shipping,Shipping\nid,City,Zip,City,Zip\n",
    ],
)
@pytest.mark.parametrize("key", [(), ("id",)])
def test_a_header_of_two_rows_gives_each_name_its_group(table, header, key):
    body = "a,Lyon,69001,Graz,8010\n"
    assert table.names(header + body, key=key) == ["id", "Billing City", "Billing Zip", "Shipping City", "Shipping Zip"]
    assert table(header + body, key=key) == body


def test_the_rows_in_the_header_can_be_set(table):
    text = ",Home,\nid,City,Zip\na,Lyon,69001\n"
    assert table.names(text, key=("id",)) == ["id", "City", "Zip"]
    assert table.names(text, key=("id",), header_rows=2) == ["id", "Home City", "Home Zip"]
    assert table.names(text, header_row=1, header_rows=2) == ["id", "Home City", "Home Zip"]


def test_a_repeated_name_is_numbered(table):
    assert table.names("id,Sprint,sprint,Sprint 2\nP-1,a,b,c\n") == ["id", "Sprint", "sprint 3", "Sprint 2"]


def test_a_sensitive_name_that_comes_twice_is_not_left_unmasked(ws):
    ws.pipeline(top='sensitive = ["iban"]')
    assert 'Add "iban 2"' in ws.run("id,iban,iban\n1,DE11,DE22\n", status="failed").message
    ws.pipeline(top='sensitive = ["iban", "iban 2"]')
    ws.run()


def test_a_table_without_a_header_is_read_or_named(table):
    assert table(BODY) == table("Open accounts\n\n" + BODY) == BODY
    assert table("Statement\nAccount:,123\n\n" + BODY + "Total,,35\n") == BODY
    assert table.names(BODY) == ["column_1", "column_2", "column_3"]
    assert "the header is missing" in table.error(BODY, key=("id",))
    assert "could be the header or a record" in table.error(LETTERS)
    assert table(LETTERS, header_rows=0) == table(LETTERS, key=("column_1",)) == LETTERS
    assert table.names(LETTERS, header_rows=1) == ["a", "Alder", "10"]


@pytest.mark.parametrize("header", ["country,2023,2024", "0,1,2", ",a,b"])
def test_years_and_counts_may_be_names(table, header):
    assert table(f"{header}\n7,10,20\n8,30,40\n") == "7,10,20\n8,30,40\n"


def test_footer_rows_deletes_no_record_when_the_footer_is_gone(ws):
    ws.pipeline(source="footer_rows = 1")
    for footer in ("Total,,35\n", "z,All of them,3\n"):
        ws.run(HEAD + LETTERS + footer, accept=True)
        assert ws.run(HEAD + LETTERS + footer.replace("3", "4")).detected.unchanged == 3
        assert "looks like a record" in ws.run(HEAD + LETTERS, status="held").message
        assert len(ws.cached()) == 3


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (HEAD + BODY + "\nCurrency,Rate\nUSD,1.08\n", "A second table"),
        (HEAD + BODY.replace("3,Cedar,5", "Total,,30"), "rows of a kind that the last export did not have"),
        ("id,name,name,amount\n1,x,Alder,10\n2,y,Birch,20\n3,z,Cedar,5\n", "name more than once"),
    ],
)
def test_another_shape_waits_for_a_person_once(ws, text, reason):
    ws.pipeline()
    ws.run(HEAD + BODY)
    assert reason in ws.run(text, status="held").message
    ws.run(accept=True)
    assert ws.run().detected.deleted == 0


def test_a_total_that_comes_with_no_delete_is_routine(ws):
    ws.pipeline()
    ws.run(HEAD + BODY)
    assert ws.run("Accounts\n\n" + HEAD + BODY + "Total,,35\n").detected.unchanged == 3
    assert ws.run(HEAD + "1,Alder,10\n2,Birch,20\nTotal,,30\n").detected.deleted == 1


ADDRESSES = "id|name|street|town\n"
ADDRESSES += '1|Alder|4 Mill Road|Lyon\n2|Birch|9 Elm Street|\n3|Cedar|Ring 12"|Gent\n4|Dogwood|Quay 1|Graz\n'


@pytest.mark.parametrize(
    ("old", "new", "cause", "sound"),
    [
        ("4 Mill", '"4 Mill', "A stray quotation mark", "4"),
        ("Alder", '"Alder', "A stray quotation mark", "4"),
        ("Mill Road", "Mill\nRoad", "more or fewer cells", "234"),
        ("Mill Road", "Mill\n\nRoad and more words", "more or fewer cells", "234"),
        ("Lyon", "Lyon\nCedex", "seems to go on in the next line", "234"),
        ("Birch", "Birch|Inc", "more or fewer cells", "134"),
        ("1|Alder|4 Mill Road|Lyon", '"1|Alder|4 Mill Road|Lyon"', "The whole row is in quotation marks", "234"),
        ("4|Dogwood|Quay 1|Graz", '"4|Dogwood|Quay 1|Graz"|||', "The whole row is in quotation marks", "123"),
    ],
)
def test_a_broken_row_is_a_record_error(read, old, new, cause, sound):
    found = read(ADDRESSES.replace(old, new), reject=True)
    assert cause in found.problems[0]
    assert "".join(record["id"] for record in found.records) == sound


def test_a_line_break_is_found_where_it_spoils_most_rows(read):
    text = "id|name|street|town\n1|Alder|4 Mill Road\nUnit 2|Lyon\n2|Birch|9 Elm Street|Graz\n"
    assert [record["id"] for record in read(text, reject=True).records] == ["2"]


def test_a_broken_row_deletes_nothing(ws):
    ws.pipeline(source=REJECT)
    ws.run(ADDRESSES)
    ws.run(ADDRESSES.replace("4 Mill", '"4 Mill'), status="held")


def test_a_cell_of_several_lines_with_commas_is_no_broken_row(read):
    assert read('id,address\na,"4 Mill Road\nLyon, France"\n').records == [
        {"id": "a", "address": "4 Mill Road\nLyon, France"}
    ]


def test_a_file_whose_rows_are_all_in_quotes_is_named(read):
    assert "as if whole rows were put in quotes" in read.error('"id,name"\n"1,Ann"\n')


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (r'"The \"Oak\", Inn"', 'The "Oak", Inn'),
        (r'"12\" \\ 3"', '12" \\ 3'),
        (r'"C:\files\"', "C:\\files\\"),
        ('="00123"', "00123"),
        ('"=""0,1"""', "0,1"),
        ("\u200bx\ufeff", "x"),
        ("\u200e12\u200e", "12"),
        (" \u063a\u0632\u0629\u200e\u200b", "\u063a\u0632\u0629\u200e"),
    ],
)
def test_a_cell_is_what_its_author_sees(read, cell, text):
    assert read(f'id,v,w\n1,{cell},"x"\n').records == [{"id": "1", "v": text, "w": "x"}]


def test_what_only_looks_the_same_is_no_change(ws):
    plain = 'id,v\nA 1,"a b\nc"\nA 2,de\n'
    marked = 'id,v\nA\u00a01,"a\u00a0b\r\nc"\nA\u200b 2,d\u200be\n'
    ws.pipeline()
    ws.run(plain)
    before = ws.cached()
    assert [ws.run(text).detected.unchanged for text in (marked, marked, plain)] == [2, 2, 2]
    assert ws.cached() == before
    assert ws.run(marked.replace("d\u200be", "f")).detected.updated == 1
    assert ws.cached()[1] == {"id": "A 2", "v": "f"}
    ws.command("verify")


def test_a_number_as_text_is_no_change_until_its_type_is_declared(ws):
    ws.pipeline(kind="excel")
    ws.run(xlsx([["id", "n"], ["101", "7"]]))
    assert ws.run(xlsx([["id", "n"], [101, 7]])).detected.unchanged == 1
    ws.run(xlsx([["id", "n"], ["101", "7"]]))
    ws.pipeline(kind="excel", source='types = { n = "number" }')
    assert (ws.run().detected.updated, ws.cached()) == (1, [{"id": "101", "n": 7}])


def test_a_total_in_unknown_words_above_a_second_table_is_left_out(read):
    body = "".join(f"{number},Alder,2026-01-0{number},1\n" for number in (1, 2, 3))
    found = read(f"id,name,opened,amount\n{body}Összesen,,,3\n\nCurrency,Rate\nUSD,1.08\nGBP,0.85\n")
    assert [record["id"] for record in found.records] == ["1", "2", "3"]


NAMES = [
    "Alder",
    "Birch & Co",
    "Total",
    "Summe",
    "End",
    "Page Industries",
    'The "Oak", Inn',
    "Müller\nGraz",
    "Source: AB",
]
DRESSES = ["title", "rule", "units", "again", "subtotals", "total", "notes", "mark", "table", "margin", "formulas"]


@settings(max_examples=120)
@given(
    people=st.lists(st.tuples(st.sampled_from(NAMES), st.integers(1, 9999)), min_size=3, max_size=8),
    key=st.sampled_from(["{}", "C-{:03}", "{:05}"]),
    dresses=st.sets(st.sampled_from(DRESSES)),
    label=st.sampled_from(
        ["Total", "Totals:", "Grand Total", "Gesamtergebnis", "Total (3 items)", "Summe", "Összesen", None]
    ),
    delimiter=st.sampled_from([",", ";", "\t", "|", None]),
    saved_as=st.tuples(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\r\n", "\n", "\r"])),
    padded=st.booleans(),
    known=st.sampled_from([(), ("id",)]),
)
def test_a_dressed_table_gives_the_clean_records(read, people, key, dresses, label, delimiter, saved_as, padded, known):
    """Without a delimiter it is a workbook."""
    header = ["id", "name", "opened", "amount"]
    clean = [[key.format(n), name, f"2026-01-{n:02}", amount] for n, (name, amount) in enumerate(people, 1)]
    rows = [["Open accounts"], ["As of:", "2026-01-31"], []] * ("title" in dresses) + [header]
    rows += [["-" * 5] * 4] * ("rule" in dresses) + [[None, None, None, "EUR"]] * ("units" in dresses)
    for part in (clean[:2], clean[2:]):
        rows += [[f'="{row[0]}"' if "formulas" in dresses and delimiter else row[0], *row[1:]] for row in part]
        rows += [["Subtotal", None, None, sum(row[3] for row in part)]] * ("subtotals" in dresses)
        rows += [[], header] * ("again" in dresses and part[0] is clean[0])
    rows += [[label, None, None, sum(row[3] for row in clean)]] * ("total" in dresses)
    rows += [[], ["Figures are unaudited"], ["Example Ltd"]] * ("notes" in dresses)
    rows += [[], ["Currency", "Rate"], ["USD", 1.08], ["GBP", 0.85]] * ("table" in dresses)
    rows += [[f"({len(clean)} rows affected)"]] * ("mark" in dresses)
    rows = [[None] * ("margin" in dresses) + row + [None] * (4 - len(row)) * padded for row in rows]
    text = io.StringIO()
    if delimiter:
        csv.writer(text, delimiter=delimiter).writerows(rows)
    saved = (
        (text.getvalue().replace("\r\n", saved_as[1]).encode(saved_as[0]), "csv")
        if delimiter
        else (xlsx(rows), "excel")
    )
    found = read(*saved, key=known)
    amount = str if delimiter else int
    assert found.records == [dict(zip(header, [*row[:3], amount(row[3])], strict=True)) for row in clean]


CODED = "id,name,city,amount\nC-1,Ann,Bonn,10.50\nC-2,Bob,Köln,20\nC-3,Cy,Ulm,30.25\n"


@pytest.mark.parametrize(
    "row", ["Összesen,,,60.75", "Balance,,,60.75", "Total,3 customers,,60.75", "\n31.01.2026", "\n2026-01-31,,,Page 1"]
)
def test_a_total_in_any_words_and_a_date_beneath_the_table_are_left_out(read, row):
    assert read(f"{CODED}{row}\n").records == read(CODED).records


def test_a_sum_in_any_words_is_left_out_far_down_a_table(read):
    rows = [f"C-{number},Ann,Bonn,2\n" for number in range(300)]
    assert len(read("".join(["id,name,city,amount\n", *rows[:150], "Übertrag,,,300\n", *rows[150:]])).records) == 300


@pytest.mark.parametrize("row", ["Closing balance,,,1060.75", "END,Enderby,Ulm,2"])
def test_a_last_row_with_one_sign_of_being_no_record_is_asked_about(read, row):
    assert "line 5 looks like a" in read.error(f"{CODED}{row}\n")


USERS = "user,name,team,role\nann,Ann Lee,Sales,Head\nbob,Bob Ray,Sales,Clerk\ncy,Cy Young,Audit,Clerk\n"
FRUIT = "product,spring,autumn\nApples,10,20\nPears,5,6\nPlums,7,1\n"
LEDGER = "account,date,text,amount\n40,2026-01-02,Rent,100\n41,2026-01-05,Power,50\n41,2026-01-09,Power,25\n"


@pytest.mark.parametrize(
    ("clean", "footer"),
    [
        (CODED, "3,,,60.75"),
        (CODED, ",,,60.75 EUR"),
        (CODED, "\n3,,,"),
        (HEAD + BODY, "3,,35"),
        (FRUIT, "Total,22,27"),
        (LEDGER, ",,Closing balance,175"),
        (USERS, "3 users,,,"),
        (USERS, "Total users,3,,"),
        (USERS, "Last updated: 2026-01-05,,,"),
        (USERS, "Prepared by: Pat Doe,,,Approved by: Sam Poe"),
    ],
)
def test_a_footer_that_counts_sums_up_or_is_worded_as_one_is_left_out(table, clean, footer):
    assert table(f"{clean}{footer}\n") == clean.partition("\n")[2]


@pytest.mark.parametrize(
    ("clean", "footer", "looks"),
    [
        (HEAD + BODY, "9999,,35", "a total"),
        (FRUIT, "All products,22,27", "a total"),
        (FRUIT + "Figs,-2,-3\n", "All products,20,24", "a total"),
        (LEDGER, "41,,Total 41,75", "a total"),
        ("sku,name,stock\nA1,Bolt,5\nA2,Nut,7\n", "MISC,,12", "a total"),
        (USERS, "Total active users,2,,", "a total"),
        (USERS, "Page 1,,,", "a note"),
        (USERS, "\nExample Ltd,,,Internal", "a note"),
        (USERS, "\nMaria de la Cruz y del Rio,,,", "a note"),
        (USERS, "\nSquad,Chief,Site,Floor\nSales,Ann Lee,Bonn,First", "the header of another table"),
        (USERS, "Team,Chief,Site,Floor\nSales,Ann Lee,Bonn,First", "the header of another table"),
        ("land,seat\nPeru,Lima\nMali,Bamako\nFiji,Suva\n", "\nCurrency,Symbol\nSol,PEN", "the header of another table"),
    ],
)
def test_a_footer_that_could_be_records_is_asked_about(table, clean, footer, looks):
    assert f"looks like {looks}" in table.error(f"{clean}{footer}\n")


def test_a_long_second_table_of_words_is_asked_about(read):
    users = "".join(f"{a}{b},Ann,Sales,Clerk\n" for a in "abcdefghijkl" for b in "mnopqrstuvwx")
    text = USERS + users + "\nLogin,Full name,Department,Reason\n" + users
    assert "line 150 looks like the header of another table" in read.error(text)


@pytest.mark.parametrize(
    "text",
    [
        CODED + "C-4,,,60.75\n",
        FRUIT + "Figs,22,3\n",
        LEDGER + "41,2026-01-10,Total Gas,175\n",
        USERS + "\ndi,Di Moss,Legal,Counsel\ned,Ed Fox,IT,Admin\n",
        USERS + "eof,End of file,Note: none,Source: HR\n",
        "field,label\nid,ID\ncity,City\nzip,Zip\n\nname,Name\nage,Age\n",
    ],
)
def test_records_that_resemble_such_footers_are_read(table, text):
    assert table(text) == text.partition("\n")[2].replace("\n\n", "\n")


def test_tags_beneath_the_header_are_labels_and_colours_are_not(read):
    assert read(CODED.replace("amount\n", "amount\n#org+code,#org,#loc,#value\n")).records == read(CODED).records
    assert len(read("ink,paper\n#fff,#abc\nred,blue\n").records) == 2


def test_a_rejected_record_whose_key_gains_an_invisible_mark_is_no_delete(ws):
    ws.pipeline(source='types = { n = "number" }\naudit = { on_error = "reject" }')
    rows = "id,n\n" + "".join(f"K-{number},1\n" for number in range(30))
    ws.run(rows)
    before = ws.cached()
    result = ws.run(rows.replace("K-7,1", "K-\u200b7,1x"), status=None)
    assert (result.status not in ("held", "failed"), ws.cached()) == (True, before)


def test_records_with_words_for_numbers_are_no_other_table(read):
    assert len(read("id,v\n1,a\n2,b\n3,a\n4,skip\nfive,a\nsix,a\n").records) == 6


REGIONS = "region,name,amount\nNorth,Ann,10\nNorth,Al,7\n{}East,Ed,3\n{}South,Bob,20\nSouth,Cy,5\n{}"


@pytest.mark.parametrize(
    "subtotals",
    [
        (",,17\n", ",,3\n", ",,25\n,,45\n"),
        ("", "", ",,25\n"),
        ("North,,17\n", "East,,3\n", "South,,25\nTotal,,45\n"),
        ("North,NULL,17\n", "East,NULL,3\n", "South,NULL,25\nNULL,NULL,45\n"),
        ("", "", "-,-,45\n"),
        ("North Average,,8.5\n", "East Average,,3\n", "South Average,,12.5\nGrand Average,,9\n"),
        (",Carried forward,17\n,Brought forward,17\n", "", ""),
    ],
)
def test_what_sums_up_a_group_is_left_out(table, subtotals):
    assert table(REGIONS.format(*subtotals)) == REGIONS.format("", "", "").partition("\n")[2]


@pytest.mark.parametrize("name", ["", "{}"])
def test_subtotals_of_long_groups_are_left_out(read, name):
    groups = {group: [f"{group},Name {number},{number}.5\n" for number in range(150)] for group in "ABC"}
    text = "".join("".join(rows) + f"{name.format(group)},,11250\n" * (group != "A") for group, rows in groups.items())
    assert len(read(f"region,name,amount\n{text}").records) == 450


@pytest.mark.parametrize(
    ("clean", "footer"),
    [
        (FRUIT, "Average,7.3,9"),
        (FRUIT, "Mittelwert,7,9"),
        (CODED, "Average,,,20.25"),
        (CODED, ",,Average,20.25"),
        (CODED, "Max,,,30.25"),
        (CODED, ",,,60.76"),
        (FRUIT, "Total,=SUM(B2:B4),=SUM(C2:C4)"),
        (FRUIT, ",=B2+B3+B4,"),
        (CODED, "=COUNT(A2:A4),,,=SUMME(D$2:D$4)"),
    ],
)
def test_averages_rounded_sums_and_formulas_beneath_the_table_are_left_out(read, clean, footer):
    assert read(f"{clean}{footer}\n").records == read(clean).records


@pytest.mark.parametrize(
    ("text", "looks"),
    [
        (REGIONS.format("", "", "South,,25\n"), "a total"),
        (REGIONS.format("", "", "South Average,,12.5\n"), "a total"),
        (REGIONS.format("North Count,2,\n", "", ""), "a total"),
        ("order,sku,qty\nA-1,4711,1\nA-2,4712,1\n,4713,2\nA-3,4711,5\n", "a total"),
        ("group,count\nA,2\nB,3\nNULL,5\n", "a total"),
        ("name,reach,spent\n,28,12.50\nBrand,10,5.50\nOther,20,7.00\n", "a total"),
        (FRUIT + "Median,7,6\n", "a total"),
        (FRUIT + "Min,5,1\nMax,10,20\n", "a total"),
        (FRUIT + "All,=SUM(B2:B4),=SUM(C2:C4)\n", "a total"),
        (CODED + ",,,40.75\n", "a total"),
        ("type,id,name,amount\nD,1,Ann,10\nD,2,Bob,20\nD,3,Cy,7\nT,3,,37\n", "a total"),
        (CODED + "Example Ltd,Finance,Monday,Internal\n", "a note"),
        (USERS + "Example Ltd,Staff list,Internal,Page 1 of 1\n", "a note"),
    ],
)
def test_a_row_that_may_only_happen_to_be_like_a_total_or_a_footer_is_asked_about(table, text, looks):
    assert f"looks like {looks}" in table.error(text)


@pytest.mark.parametrize(
    "text",
    [
        REGIONS.format("North,,18\n", "East,,3\n", "South,,25\n"),
        REGIONS.format("", "East,,3\n", ""),
        "order,sku,qty\nA-1,4711,1\n,4712,1\n,4713,2\nA-2,4711,5\n,4714,3\n",
        "grade,from,to\nExcellent,1,4\nGood,3,6\nAverage,2,5\nPoor,7,8\n",
        "statistic,value\ncount,4\nstd,1.2\nskew,3\nrange,3\nmin,1\nmax,4\n",
        "order,qty,running\nA-1,1,1\n,2,=SUM(B$2:B3)\nA-2,2,=SUM(B$2:B4)\n",
        FRUIT + "Max,10,20\n",
        CODED + "C-4,Di,Graz,=SUM(D2:D4)\n",
        CODED + "C-4,Average,,20.25\n",
        CODED + "X,Di,Graz,3\n",
        CODED + "new,Di,Graz,unknown\n",
    ],
)
def test_records_that_resemble_subtotals_averages_or_formulas_are_read(read, text):
    assert len(read(text).records) == text.count("\n") - 1


def test_a_pivot_table_has_its_years_as_names(table):
    text = "Sum of amount,Column Labels,,\nRow Labels,2025,2026,Grand Total\nNorth,1,2,3\nSouth,4,6,10\n"
    assert table.names(text) == ["Row Labels", "2025", "2026", "Grand Total"]


@pytest.mark.parametrize(
    "text",
    [
        "|id|name|amount|\n|:--|--|--:|\n|1|Alder|10|\n|2|Birch|20|\n|3|Cedar|5|\n",
        HEAD + BODY.replace("3,", f"\f{HEAD}\f3,"),
    ],
    ids=["markdown", "page breaks"],
)
def test_the_marks_of_a_layout_are_no_part_of_the_records(read, text):
    assert read(text).records == read(HEAD + BODY).records


def test_a_note_that_there_are_no_records_is_none(table):
    assert table(HEAD + "No data available in table,,\n") == ""


@pytest.mark.parametrize("sign", "~^\x01")
def test_a_rare_separator_is_named(read, sign):
    text = "id,name\n1,Lee; Ann\n2,Bob\n".replace(",", sign)
    assert "seem to be separated by" in read.error(text)
    assert read(text, delimiter=sign).records == [{"id": "1", "name": "Lee; Ann"}, {"id": "2", "name": "Bob"}]
