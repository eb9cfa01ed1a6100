"""A table's shape, in a CSV file or a sheet: its settings, its header and the names of its columns.

A row that could be a record after all is never left out unasked, since that would delete it from the cache.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile, zip_longest
from statistics import median_high, median_low
from typing import Literal

from pydantic import Field

from deltadesk.core.config.names import fold
from deltadesk.core.config.settings import Text
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.errors import DeltaDeskError, counted
from deltadesk.core.sources.base import Source, hides_values
from deltadesk.core.sources.files.looks import Row, filled, form_of, is_rule, is_value, is_word
from deltadesk.core.sources.files.sketch import SketchRow, sketch_of
from deltadesk.core.sources.limits import check_columns
from deltadesk.core.steps.context import RunContext
from deltadesk.core.steps.naming import masked_fields
from deltadesk.core.steps.step import Step

# The header is looked for in this many rows that are not empty.
HEAD_ROWS = 60
CELL_JOINT = " | "
ANY_NUMBER = r"-?[0-9]+(?:[.,:/'-][0-9]+)*-?"
_WILDCARDS = {"*": ".*", "#": ANY_NUMBER, "[*]": r"\*", "[#]": "#"}
_BY_POSITION = re.compile(r"column_([1-9]\d*)")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d?)?|\d\d?[./](?:19|20)\d\d")
# Tabs, line and page breaks, the NULs that pad fixed-width exports, and the end-of-file mark of old programs.
_CONTROLS = "\t\n\r\f\0\x1a"
# Marks without width, such as the byte order mark of a file that was appended.
_MARKS = "\u200b\u200e\u200f\u202a\u202c\u202d\u2060\ufeff"
SPACES = _CONTROLS + _MARKS + " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
# In Hebrew or Arabic text, a mark of direction decides where its neighbours are shown, so it stays.
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")
_WITHOUT_DIRECTION = re.sub("[\u200e\u200f\u202a-\u202e]", "", SPACES)
_MAY_COMPOSE = r"[^\x00-\x{2ff}]"  # Text with only lower codes is in NFC already.
_NO_PLAIN_SPACE = "[" + "".join(rf"\x{{{ord(sign):x}}}" for sign in _CONTROLS + _MARKS) + "]"
_AS_SEEN = dict.fromkeys(map(ord, _MARKS))


@dataclass(frozen=True)
class Header:
    rows: range  # its indices among the first rows. Without a header it is empty, and stands at the first record.
    lines: tuple[list[str], ...]  # those rows
    cells: list[str]  # each column's name, or "" if it has none
    doubt: Literal["", "records above", "a record", "missing"] = ""

    @property
    def repeated(self) -> tuple[str, ...]:
        firsts: dict[str, int] = {}
        again = (fold(name) for place, name in enumerate(self.cells) if firsts.setdefault(fold(name), place) != place)
        return tuple(dict.fromkeys(filter(None, again)))


class TabularSource(Source):
    """A source whose records are the rows beneath a header."""

    header_row: int | None = Field(
        None, ge=1, title="Header row", description="The row with the column names, counting from 1. Default: as found."
    )
    header_rows: int | None = Field(
        None,
        ge=0,
        le=5,
        title="Rows in the header",
        description="With 0 the columns are column_1, column_2 and so on. With 2, a group's name comes before each "
        "name beneath it. Default: as found.",
    )
    footer_rows: int | None = Field(
        None,
        ge=0,
        le=1000,
        title="Footer rows",
        description="How many rows at the end are not records. Empty ones do not count. Default: as found.",
    )
    skip_rows: list[Text] = Field(
        [],
        title="Rows to leave out",
        description='Rows that are no records, each as its filled cells with " | " between them. '
        "# is any number or date, and * any text.",
    )
    keep_rows: list[Text] = Field(
        [], title="Rows to keep", description="Rows that are records, whatever they look like. Written the same way."
    )
    end_row: Text | None = Field(
        None, title="End row", description="The first row after the table, written the same way. Default: as found."
    )
    repeated_header: Literal["skip", "keep"] | None = Field(
        None,
        title="Repeated header",
        description="What to do with a row that holds the column names again. "
        "Default: skip it if it cannot be a record, and otherwise stop the run.",
    )
    trim: bool = Field(
        True, title="Trim text", description="Remove spaces around text, and spell each accented letter one way."
    )

    def expected_names(self, run: RunContext) -> list[str]:
        """Names that the header probably holds, which tell it from a title."""
        return [*run.key, *self.types, *self.renamed, *self.renamed.values()]

    def check_header(
        self, step: Step, header: Header, rows: Sequence[Row], number: Callable[[int], int], place: str
    ) -> None:
        """Stop if the header is in doubt. `number` turns an index in `rows` into what follows `place` in a message."""
        if sketch := sketch_of(step):
            for index, row in enumerate(rows):
                role = "title" if index < header.rows.start else "header" if index in header.rows else "record"
                if filled(row):
                    is_doubt = header.doubt and index == header.rows.start
                    sketch.add(SketchRow(number(index), tuple(row), "header in doubt" if is_doubt else role))
        if header.doubt and not (header.doubt != "records above" and self.may_be_a_record(step.run, header.cells)):
            raise _doubtful(header, place, number(header.rows.start))
        if titles := sum(bool(filled(row)) for row in rows[: header.rows.start]):
            start = f"{place} {number(header.rows.start)}"
            step.say("shape", f"{start}: the table starts here. Left out {counted(titles, 'title row')}.", log="detail")

    def names_in(self, run: RunContext, header: Header, source: str) -> list[str]:
        """The columns' names. A record that was taken for the header would show its values wherever names do."""
        # A lookup need not have any of the fields that its user calls sensitive.
        if self.may_be_a_record(run, header.cells) and not run.frame.logged_as:
            wanted = listed(f'"{name}"' for name in {fold(name): name for name in self._known_names(run)}.values())
            raise DeltaDeskError(
                f"{source} seems to lack its header: it has none of the columns {wanted}. "
                "What stands there is not shown, since it may be sensitive.",
                remedy="Export it with its header. If it has one, check the source's settings in the editor's preview, "
                "and name one of its columns in types.",
                setting=("source", "header_row"),
            )
        check_columns(len(header.cells), source)
        names = _numbered([name or f"column_{place}" for place, name in enumerate(header.cells, 1)])
        masked = masked_fields(run.sensitive)
        for written, name in zip(header.cells, names, strict=True):
            if fold(written) in masked and fold(name) not in masked:
                raise DeltaDeskError(
                    f'{source} has the sensitive column "{written}" more than once, and "{name}" would not be masked.',
                    remedy=f'Add "{name}" to the sensitive fields.',
                    setting=("sensitive",),
                )
        return names

    def _known_names(self, run: RunContext) -> list[str]:
        return [*self.expected_names(run), *run.sensitive]

    def may_be_a_record(self, run: RunContext, header: Row) -> bool:
        return hides_values(run) and not names_found(header, self._known_names(run))

    def no_header(self, source: str) -> DeltaDeskError:
        if self.header_row:
            return DeltaDeskError(
                f"{source} has no column names in row {self.header_row}.",
                remedy="Correct header_row, or clear it to have the header found.",
                setting=("source", "header_row"),
            )
        return DeltaDeskError(f"{source} is empty.", remedy="Check that the export finished, and make it again.")


def read_header(rows: Sequence[Row], expected: Collection[str], size: int | None, given: int | None) -> Header | None:
    """The header among the first rows. `size` is `header_rows`, and `given` the index that `header_row` names."""
    is_first = given is not None
    rows = [[] if at < (given or 0) or is_rule(row) else list(map(_name, row)) for at, row in enumerate(rows)]
    index = find_header(rows if given is None else rows[: given + 1], expected)
    if index is None:
        return None
    if size is None and not names_found(rows[index], expected):
        if _is_known_by_position(rows[index], expected) and _height(rows, index) == range(index, index + 1):
            size = 0
        elif not is_first and (likeness := _likeness_to_records(rows, index)):
            header = _without_header(rows, is_first)
            return replace(header, doubt="a record" if likeness == "some" else "missing" if expected else "")
    if size == 0:
        return _without_header(rows, is_first)
    span = _height(rows, index)
    if size and size != len(span):
        # The names that the pipeline knows are in the header's last row, unless a gap or a title is above it.
        start = index - size + 1
        start = start if start >= 0 and all(any(row[1:]) for row in rows[start:index]) else index
        span = range(start, min(start + size, len(rows)))
    lines = tuple(list(rows[at]) for at in span)
    is_doubtful = not is_first and len(span) == 1 and _may_follow_records(rows, index)
    return Header(span, lines, _joined(lines), "records above" if is_doubtful else "")


def _name(cell: str) -> str:
    """Excel's way to keep text as text is a formula: `="007"`."""
    seen = cell if cell.isascii() else cell.translate(_AS_SEEN)
    text = unicodedata.normalize("NFC", seen.strip(SPACES).strip())
    return text[2:-1] if len(text) > 2 and text.startswith('="') and text.endswith('"') else text


def _is_known_by_position(row: Row, expected: Collection[str]) -> bool:
    """Whether the pipeline relies on `column_2` where this row, as a header, would give that column a name."""
    places = (int(found[1]) - 1 for name in expected if (found := _BY_POSITION.fullmatch(fold(name))))
    return any(place < len(row) and row[place] for place in places)


def _likeness_to_records(rows: Sequence[Row], index: int) -> Literal["", "some", "full"]:
    """Whether a row has a number or a date wherever those beneath it do. Years and counts may be names."""
    row, body = rows[index], [other for other in rows[index + 1 :] if len(filled(other)) * 2 > len(filled(rows[index]))]
    body = [other for other in body if len(filled(other)) >= len(filled(row))] or body
    places = [place for place in _value_places(row, body) if row[place]]
    values = [row[place] for place in places]
    if not values or any(map(is_word, values)) or not any(map(is_value, values)):
        return ""
    alike = [any(form_of(row[at]) == form_of(other[at]) for other in body if at < len(other)) for at in places]
    counts = len(values) > 2 and values in ([str(n) for n in range(at, at + len(values))] for at in (0, 1))
    periods = all(map(_PERIOD.fullmatch, values)) and not any(_PERIOD.fullmatch(cell) for cell in body[0])
    if counts or periods or not any(alike):
        return ""
    start = next(place for place, cell in enumerate(row) if cell)
    is_code = any(map(str.isdigit, row[start])) and all(
        form_of(o[start]) == form_of(row[start]) for o in body[:2] if o[start:]
    )
    return "full" if start in places or is_code else "some"


def _without_header(rows: Sequence[Row], is_first: bool) -> Header:
    indices = [index for index, row in enumerate(rows) if filled(row)]
    width = median_high(len(rows[index]) for index in indices)

    def is_title(index: int) -> bool:
        cells, is_apart = filled(rows[index]), index + 1 not in indices
        is_lone = len(cells) == 1 < width and is_word(cells[0]) and (is_apart or " " in cells[0] or is_title(index + 1))
        return is_lone or (len(cells) < width and _has_label(cells))

    start = next((index for index in indices if is_first or not is_title(index)), indices[0])
    return Header(range(start, start), (), [f"column_{place}" for place in range(1, width + 1)])


def _height(rows: Sequence[Row], index: int) -> range:
    """A header takes in the row above or beneath it if that gives each column a name of its own."""
    row = rows[index]
    named = [place for place, cell in enumerate(row) if cell]
    for start in (index - 1, index):
        if start < 0 or start + 1 >= len(rows) or not (filled(rows[start]) and filled(rows[start + 1])):
            continue
        upper, lower = rows[start], rows[start + 1]
        pairs = list(zip_longest(upper, lower, fillvalue=""))
        used = [place for place, pair in enumerate(pairs) if any(pair)]
        names = filled(_joined([upper, lower]))
        has_twins = len(set(map(fold, filled(row)))) < len(named)
        if start < index:
            lacks_names = has_twins or used[0] not in named
            is_part = any(upper[used[0] + 1 :]) and not any(cell.endswith(":") for cell in upper)
        else:
            lacks_names = has_twins or any(place not in named for place in used if place > named[0])
            first, beneath = pairs[used[0]]
            spans = any(all(pairs[place]) and place + 1 in used for place in used)
            has_values = any(is_value(cell) and not _PERIOD.fullmatch(cell) for cell in lower)
            later = [other[used[0]] for other in rows[start + 2 :] if filled(other) and len(other) > used[0]]
            is_part = spans and not has_values and (first == beneath or not beneath or (not first and all(later)))
        if lacks_names and is_part and len(set(map(fold, names))) == len(names) == len(used):
            return range(start, start + 2)
    return range(index, index + 1)


def _joined(lines: Sequence[Row]) -> list[str]:
    """A group's name reaches over the names to its right, up to the next group or a column without a name."""
    names: list[str] = []
    groups: list[str] = []
    for *upper, name in zip_longest(*lines, fillvalue=""):
        fresh = next((level for level, group in enumerate(upper) if group), len(upper))
        groups = [*(groups or upper)[:fresh], *upper[fresh:]] if name else upper
        names.append(" ".join(dict.fromkeys(filter(None, [*groups, name]))))
        if not name or name in groups:
            groups = []
    return names


def _numbered(names: Sequence[str]) -> list[str]:
    """The second column of a name is `Sprint 2`."""
    taken, seen, numbered = set(map(fold, names)), set(), []
    for name in names:
        free = (other for number in count(2) if fold(other := f"{name} {number}") not in taken)
        numbered.append(next(free) if fold(name) in seen else name)
        taken.add(fold(numbered[-1]))
        seen.add(fold(name))
    return numbered


def find_header(rows: Sequence[Row], expected: Collection[str] = ()) -> int | None:
    """The header's index in `rows`, or None if all are empty. `expected` are names that the pipeline relies on."""
    used = [index for index, row in enumerate(rows) if filled(row)][:HEAD_ROWS]
    if not used:
        return None
    by_shape = next(index for place, index in enumerate(used) if not _is_title(rows, index, used[place + 1 :]))
    return max([by_shape, *used], key=lambda index: names_found(rows[index], expected))


def _may_follow_records(rows: Sequence[Row], index: int) -> bool:
    """Whether rows above the header could be records.

    That happens after sorting a sheet together with its header, or appending an export that has more columns.
    """
    header, body = rows[index], [row for row in rows[index + 1 :] if filled(row)]
    if any(1 < len(filled(row)) == names_found(filled(row), header) for row in rows[: max(index - 1, 0)]):
        return True
    usual = max(median_low(len(filled(row)) for row in body or [header]), min(len(filled(header)), 2))
    value_places = _value_places(header, body)
    return any(
        len(cells := filled(row)) >= usual
        and not cells[0].endswith(":")
        and all(map(is_value, filled([row[place] for place in value_places if place < len(row)])))
        for row in takewhile(filled, reversed(rows[:index]))
    )


def _doubtful(header: Header, place: str, number: int) -> DeltaDeskError:
    if header.doubt == "records above":
        return DeltaDeskError(
            f"{place} {number} seems to be the header, but the rows above it could be records.",
            remedy=f"If they are, move the header to the top. If they are titles, set header_row to {number}.",
            setting=("source", "header_row"),
        )
    finding = (
        "could be the header or a record" if header.doubt == "a record" else "is a record, so the header is missing"
    )
    return DeltaDeskError(
        f"{place} {number} {finding}.",
        remedy="Set header_rows to 0 to read a table without a header, or to 1 if this row names the columns.",
        setting=("source", "header_rows"),
    )


def names_found(row: Row, expected: Collection[str]) -> int:
    return len(set(map(fold, expected)).intersection(map(fold, row)))


def column_names(header: Row, source: str) -> list[str]:
    """A name for each cell of `header`. An empty cell's column is named by its position."""
    check_columns(len(header), source)
    names = [unicodedata.normalize("NFC", cell).strip() or f"column_{place}" for place, cell in enumerate(header, 1)]
    places: dict[str, int] = {}
    for place, name in enumerate(names, 1):
        if (first := places.setdefault(fold(name), place)) != place:
            raise DeltaDeskError(
                f'{source} has two columns named "{name}": columns {first} and {place}.',
                remedy="Rename one of them. Letter case and surrounding spaces do not tell names apart.",
            )
    return names


def _is_title(rows: Sequence[Row], index: int, later: Sequence[int]) -> bool:
    if not later:
        return False
    own = len(filled(rows[index]))
    widths = [len(filled(rows[other])) for other in later]
    # Totals and notes may outnumber the records, so a row of names with several as full beneath it counts too.
    named = (width for other, width in zip(later, widths, strict=True) if _looks_like_names(rows[other]))
    full = next((width for width in named if width > 2 and width == max(widths) and widths.count(width) > 2), 0)
    usual = max(median_high(widths), full if _has_values(rows, later, full) else 0)
    if own == 1 and usual > 2 and (rows[index][0].strip() or later[0] > index + 1):
        return True
    if own < usual and _has_label(rows[index]) and (later[0] > index + 1 or _has_label(rows[later[0]])):
        return True
    # Otherwise it takes a better header further down, with nothing but narrower rows on the way.
    wide = max(usual, 2)
    place = next((place for place, other in enumerate(later) if len(filled(rows[other])) >= wide), None)
    if place is None or usual == 1 or not _looks_like_names(rows[later[place]]):
        return False
    header, body = rows[later[place]], [rows[other] for other in later[place + 1 :]]
    set_apart = later[place] - index > place + 1
    if own < len(filled(header)):
        return set_apart or own * 2 <= len(filled(header)) or not _looks_like_names(rows[index])
    return set_apart and bool(_value_places(header, body)) and not _looks_like_names(rows[index])


def _has_values(rows: Sequence[Row], among: Sequence[int], width: int) -> bool:
    return any(len(cells := filled(rows[index])) == width and any(map(is_value, cells)) for index in among)


def _has_label(row: Row) -> bool:
    return filled(row)[0].endswith(":")


def _looks_like_names(row: Row) -> bool:
    """Several years may be names, as in a pivot table."""
    cells = filled(row)
    values = [cell for cell in cells if is_value(cell)]
    has_values = len(values) == 1 or values != sorted(set(filter(_PERIOD.fullmatch, values)))
    return len(set(cells)) * 2 > len(cells) and not has_values and not any(cell.endswith(":") for cell in cells)


def _value_places(header: Row, body: Sequence[Row]) -> list[int]:
    """The columns that hold only numbers or dates."""
    columns = (filled([row[place] for row in body if place < len(row)]) for place in range(len(header)))
    return [place for place, column in enumerate(columns) if column and all(map(is_value, column))]


def row_text(row: Row) -> str:
    """A row as `skip_rows`, `keep_rows` and `end_row` spell it."""
    return CELL_JOINT.join(filled(row))


def row_pattern(text: str) -> str:
    """A regular expression for both Python and DuckDB."""
    return "(?s)" + "".join(_WILDCARDS.get(part) or re.escape(part) for part in re.split(r"(\[[*#]\]|[*#])", text))


def is_among(row: Row, patterns: Collection[str]) -> bool:
    return any(re.fullmatch(row_pattern(pattern), row_text(row)) for pattern in patterns)


def _is_seen(code: str) -> str:
    """SQL that is true for the letters of most alphabets, and never for one of `SPACES`."""
    return f"({code} BETWEEN 33 AND 126 OR {code} BETWEEN 161 AND 5759)"


def trimmed(text: str) -> str:
    """SQL for `text` trimmed and in NFC, or null if nothing is left."""
    # From the cheapest case to the dearest. It is kept short, since planning it for each column takes time too.
    is_right_to_left = f"regexp_matches({text}, {literal(_RIGHT_TO_LEFT.pattern)})"
    spaces = f"if({is_right_to_left}, {literal(_WITHOUT_DIRECTION)}, {literal(SPACES)})"
    return f"""
        CASE WHEN {text} >= '!' AND strlen({text}) = length({text}) AND {text}[-1] >= '!' THEN {text}
             WHEN {text} = '' THEN NULL
             WHEN {_is_seen(f"unicode({text})")} AND {_is_seen(f"unicode({text}[-1])")}
             THEN CASE WHEN regexp_matches({text}, '{_MAY_COMPOSE}') THEN nfc_normalize({text}) ELSE {text} END
             WHEN regexp_matches({text}, '{_NO_PLAIN_SPACE}') THEN nullif(nfc_normalize(trim({text}, {spaces})), '')
             WHEN trim({text}) <> '' THEN nfc_normalize(trim({text})) END"""


def without_spaces(cell: str) -> str:
    return cell.strip(_WITHOUT_DIRECTION if _RIGHT_TO_LEFT.search(cell) else SPACES)
