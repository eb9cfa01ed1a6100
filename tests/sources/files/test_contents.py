"""A file is what it holds, whatever it is called and whatever kind the pipeline names."""

import gzip
import io
import quopri
import tarfile

import pytest
from lxml import etree

from support.workbooks import html, lined_up, ods, xls, xlsx, xml_spreadsheet, zipped

TABLE = [["id", "full name"], ["001", "Alder & Co"], ["002", "Björk Müller"]]
RECORDS = [dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]
CSV = "".join(",".join(row) + "\n" for row in TABLE)
FORMS = {
    "csv": CSV,
    "Unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "xlsx": xlsx(TABLE),
    "xls": xls(TABLE),
    "ods": ods(TABLE),
    "XML Spreadsheet": xml_spreadsheet(TABLE),
    "web page": html(TABLE),
    "web page in UTF-16": html(TABLE).encode("utf-16"),
    "bare table": html(TABLE).removeprefix("<html><body>"),
    "single file web page": b'MIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n--b\n'
    b"Content-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n\n"
    + quopri.encodestring(html(TABLE).encode())
    + b"\n--b--\n",
    "fixed width": lined_up(TABLE),
    "gz": gzip.compress(CSV.encode()),
    "zip": zipped({"out/": "", "out/a.csv": CSV, "README.txt": "Hello", "__MACOSX/out/._a.csv": "x"}),
    "workbook in a zip": zipped({"a.xlsx": xlsx(TABLE)}),
}


@pytest.mark.parametrize("kind", ["csv", "excel"])
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_a_table_gives_the_same_records(read, form, kind):
    assert read(FORMS[form], kind, path="report.xls", key=("id",)).records == RECORDS


@pytest.mark.parametrize("form", FORMS)
def test_a_new_pipeline_gets_settings_that_read_any_form(read, form):
    sources = read.scratch.workspace.sources
    settings = sources.for_file(read.scratch.write("dropped", FORMS[form]))
    assert sources.preview(settings).rows == tuple(map(tuple, TABLE[1:]))


def test_shared_settings_hold_for_the_other_kind(read):
    rows = [["no", "n"], ["a", "b"], ["1", "2"]]
    assert read(xlsx(rows), "csv", header_row=2, delimiter=";").records == [{"a": "1", "b": "2"}]
    assert read("no,n\na,b\n1,2\n", "excel", header_row=2, sheet="Data").records == [{"a": "1", "b": "2"}]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("<id>,<v>\n1,<b>x</b>\n", [{"<id>": "1", "<v>": "<b>x</b>"}]),
        ("id  ,v  \n1   ,a  \n", [{"id": "1", "v": "a"}]),
        ("Stock   today\nid;v\n1  ;a\n2  ;b\n", [{"id": "1", "v": "a"}, {"id": "2", "v": "b"}]),
        ("full name\nAnn  Lee\nBo   Day\n", [{"full name": "Ann  Lee"}, {"full name": "Bo   Day"}]),
    ],
    ids=["angle brackets", "padded", "spaced title", "one column"],
)
def test_a_csv_file_is_not_taken_for_another_form(read, content, expected):
    assert read(content).records == expected


def test_json_and_xml_may_be_packed_too(read):
    assert read(gzip.compress(b'[{"id": 1}]'), "json").records == [{"id": 1}]
    assert read(zipped({"a.xml": '<a><r id="1"/></a>'}), "xml").records == [{"id": "1"}]


def test_one_of_several_packed_files_is_chosen_by_name(read):
    content = zipped({"2026/orders-01.csv": CSV, "2026/lines-01.csv": "id\n9\n"})
    assert "2 files that could be the table. It holds: 2026/orders-01.csv, 2026/lines-01.csv" in read.error(content)
    assert read(content, member="Orders-*.csv").records == RECORDS
    assert 'no files named "a.csv"' in read.error(content, member="a.csv")


def test_a_message_names_the_line_of_a_packed_file(read):
    content = zipped({"a.csv": "id,n\n\n1,2\n2,many\n"})
    assert "in.zip/a.csv, line 4" in read.error(content, path="in.zip", types={"n": "number"})


def tarred():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return file.getvalue()


REFUSED = {
    "cut gz": (FORMS["gz"][:-6], "damaged or incomplete"),
    "cut zip": (FORMS["zip"][:-30], "damaged or incomplete"),
    "empty zip": (zipped({}), "It holds: nothing"),
    "tar": (tarred(), "packed in a way that cannot be read"),
    "cut page": (html(TABLE).partition("</table>")[0], "table breaks off"),
    "sign-in page": ("<!DOCTYPE html>\n<p>Sign in</p>\n", "web page without a table"),
    "cut XML Spreadsheet": (xml_spreadsheet(TABLE)[:-40], "the XML breaks off"),
    "XML": ("<a><r><id>1</id></r></a>", 'Set kind to "xml"'),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_holds_no_whole_table_is_refused(read, case):
    content, cause = REFUSED[case]
    assert cause in read.error(content)


def test_a_deeply_nested_page_loses_no_row(read):
    deep = html(TABLE).replace("Alder", "<b>" * 3000 + "Alder")
    if etree.LIBXML_VERSION >= (2, 13):
        assert "table breaks off" in read.error(deep)
    else:  # lxml for Windows has an older parser, which has no such limit.
        assert read(deep).records == read(html(TABLE)).records


def test_a_web_page_is_read_as_a_browser_shows_it(read):
    page = """<meta charset="windows-1250"><style>td {}</style><table><tr><td>Report<td>
        <table><thead><tr><th>id<th>town<th>note</thead>
        <tr><td>="007"<td> Łódź
              <b>Nord</b><script>x</script><td>one<br> two&nbsp;
        <tr><td colspan=2>8<td><!-- none -->three</table></table>"""
    assert read(page.encode("cp1250"), "excel", key=("id",)).records == [
        {"id": "007", "town": "Łódź Nord", "note": "one\ntwo"},
        {"id": "8", "note": "three"},
    ]
