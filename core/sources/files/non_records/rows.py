"""The rows of a table that were fetched to be judged, and where each stands."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from deltadesk.core.config.names import fold
from deltadesk.core.engine.cell_sql import text_of
from deltadesk.core.engine.dataset import Origin, Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import listed
from deltadesk.core.sources.files.looks import filled, is_rule, is_value
from deltadesk.core.sources.files.non_records.wording import COLUMN_NAMES, SUM_WORD
from deltadesk.core.sources.files.shape import Header
from deltadesk.core.sources.files.workbooks.sheet import column_number
from deltadesk.core.steps.skipping import Skipping

_FIRST_ROWS = 100
_LAST_ROWS = 40
ROWS_AT_THE_ENDS = max(_FIRST_ROWS, _LAST_ROWS)  # are always looked at, and a footer's
_REFERENCE = re.compile(r"\b([A-Z]{1,3})\$?\d+\b")
_NO_RECORDS = "Some rows may be no records, such as totals, and had to be compared with the others."


@dataclass(frozen=True)
class TextFacts:
    """What only delimited text can say about its rows. The first two are SQL over `_row`."""

    short: str = "false"  # It lacks separators, so it may be a piece of a record.
    broken: str = "false"  # It is a record that a quotation mark has spoilt.
    is_joined: Callable[[], bool] = lambda: False  # Several files were put together.


@dataclass(eq=False)
class JudgedRow:
    row: int
    line: int
    cells: list[str]
    short: bool
    broken: bool
    verdict: str = ""  # why it is no record
    doubt: str = ""  # what it could be, if not a record
    in_tail: bool = False  # Neither it nor any row beneath it is like a whole record.
    at_end: bool = False  # It is in the tail, or the last row above it.
    places: list[int] = field(init=False)
    texts: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.places = [place for place, cell in enumerate(self.cells) if cell]
        self.texts = [self.cells[place] for place in self.places]

    def take_for(self, kind: str, *, is_sure: bool) -> None:
        self.verdict, self.doubt = (kind, "") if is_sure else ("", kind)

    @property
    def has_only_words(self) -> bool:
        return not any(map(is_value, self.texts))

    @cached_property
    def label(self) -> str:
        """The cell that has a word for a sum."""
        return next((text for text in self.texts[:4] if len(text) < 100 and SUM_WORD.search(text)), "")

    @cached_property
    def formulas(self) -> dict[int, int]:
        """The places of texts such as `=SUM(C2:C9)`, each with the one column that it works on."""
        found = {}
        for place in (place for place in self.places if self.cells[place].startswith("=")):
            letters = _REFERENCE.findall(self.cells[place].upper())
            if len(letters) > 1 and len(set(letters)) == 1:
                found[place] = column_number(letters[0]) - 1
        return found


@dataclass
class Rows:
    engine: Engine
    table: Table
    header: Header
    origin: Origin
    facts: TextFacts
    skipping: Skipping
    fetched: dict[int, JudgedRow] = field(default_factory=dict)  # by `_row`
    first: list[JudgedRow] = field(default_factory=list)
    last: list[JudgedRow] = field(default_factory=list)
    left_out: list[JudgedRow] = field(default_factory=list)  # so far, with those in doubt
    _numbers: dict[int, int] = field(default_factory=dict)

    def __iter__(self) -> Iterator[JudgedRow]:
        return (row for _, row in sorted(self.fetched.items()))

    @cached_property
    def texts(self) -> list[str]:
        """SQL for each column's text."""
        return [text_of(column.sql, column.type) for column in self.table.columns]

    def fetch_ends(self, footer_rows: int, *, whole: bool) -> None:
        """The last rows only if the table is `whole`."""
        least, most, count = self.engine.row(
            f"SELECT coalesce(min(_row), 0), coalesce(max(_row), 0), count(*) FROM {self.table.relation}"
        )
        missing, last = most - least + 1 - count, _LAST_ROWS + footer_rows
        ends = f"_row < {least + _FIRST_ROWS} OR _row > {most - last * whole}"
        if missing:  # Without gaps, the numbers alone tell which rows are the ends, and that is quicker to plan.
            numbers = f"SELECT _row FROM {self.table.relation} ORDER BY _row"
            ends = f"_row IN (({numbers} LIMIT {_FIRST_ROWS}) UNION ({numbers} DESC LIMIT {last * whole}))"
        self._fetch(ends)
        self.first, self.last = list(self)[:_FIRST_ROWS], list(self)[-last:] if whole else []

    def fetch_around(self, condition: str) -> None:
        suspects = self.engine.name("t")
        if self.engine.value(f"CREATE TABLE {suspects} AS SELECT _row FROM {self.table.relation} WHERE {condition}"):
            around = f"(SELECT _row + step AS _row FROM {suspects}, range(-1, 3) around(step))"
            self.skipping.needs_rows(around, _NO_RECORDS)
            self._fetch(f"_row IN {around}")

    def _fetch(self, condition: str) -> None:
        found = self.engine.rows(f"""
            SELECT _row, _line, {self.facts.short}, {self.facts.broken}, {listed(self.texts)}
            FROM {self.table.relation} WHERE {condition}
        """)
        for row, line, short, broken, *cells in found:
            self.fetched.setdefault(row, JudgedRow(row, line, [(cell or "").strip() for cell in cells], short, broken))

    def need_all(self) -> None:
        """A verdict rests on rows that a run could otherwise skip."""
        self.skipping.needs_every_row(_NO_RECORDS)

    def count(self, condition: str) -> int:
        self.need_all()
        return self.engine.count(self.table.relation, condition)

    def number(self, row: JudgedRow) -> int:
        """Its line or row in the source, which can take a second look at a file."""
        if not self.origin.numbers:
            return row.line
        if row.line not in self._numbers:
            lines = self.engine.load_lines((f"{other.line}\n" for other in self), {"_line": "BIGINT"})
            self._numbers = dict(self.engine.rows(f"FROM {self.origin.numbers()} SEMI JOIN {lines} USING (_line)"))
        return self._numbers.get(row.line, row.line)

    def above(self, row: JudgedRow) -> JudgedRow | None:
        return self.fetched.get(row.row - 1)

    def beneath(self, row: JudgedRow) -> JudgedRow | None:
        return self.fetched.get(row.row + 1)

    def record_above(self, row: JudgedRow) -> JudgedRow | None:
        """The last of those that were fetched."""
        return self._records_above.get(row.row)

    @cached_property
    def _records_above(self) -> dict[int, JudgedRow]:
        found, above = {}, None
        for row in self:
            if above:
                found[row.row] = above
            if len(row.texts) > 1 and not (is_rule(row.cells) or self.is_header(row)):
                above = above if above and row.label else row
        return found

    def is_header(self, row: JudgedRow) -> bool:
        """After a byte order mark, the first name keeps its quotation marks."""
        names = self._header_lines
        is_alike = any(fold(text.strip('"')) == line[0] for text in row.texts[:1] for line in names)
        return is_alike and [fold(text.strip('"')) for text in row.texts] in names

    @cached_property
    def _header_lines(self) -> list[list[str]]:
        return [list(map(fold, filled(line))) for line in self.header.lines if sum(map(bool, line)) > 1]

    @cached_property
    def names(self) -> list[str]:
        return filled(self.header.cells)

    @cached_property
    def _folded_names(self) -> set[str]:
        return set(map(fold, self.names))

    @cached_property
    def any_name(self) -> re.Pattern[str]:
        """One of the header's, or a usual name of a column. DuckDB can use its pattern too."""
        return re.compile("|".join([f"(?i){COLUMN_NAMES}", *map(re.escape, self.names)]))

    def has_names(self, row: JudgedRow) -> bool:
        """Whether it has most of the header's names, in any order."""
        found = len(self._folded_names.intersection(map(fold, row.texts)))
        return self.is_header(row) or (found > 1 and found * 2 > max(len(row.texts), len(self.names)))

    @cached_property
    def is_joined(self) -> bool:
        return self.facts.is_joined()

    def is_set_apart(self, row: JudgedRow) -> bool:
        """Whether a gap or a ruled line stands above it, or above its title."""
        above = self.above(row)
        if self.follows_gap(row) or (above and is_rule(above.cells)):
            return True
        return bool(above and len(row.texts) > 1 and len(above.texts) == 1 and self.follows_gap(above))

    def follows_gap(self, row: JudgedRow) -> bool:
        gap = self._gap_above(row)
        return gap > 0 and gap > self._usual_gap

    @cached_property
    def _usual_gap(self) -> int:
        """Blank lines say nothing where every row has one."""
        gaps = list(map(self._gap_above, list(self)[1:_LAST_ROWS]))
        return min(gaps) if len(gaps) > 1 else 0

    def _gap_above(self, row: JudgedRow) -> int:
        """In empty rows, roughly."""
        if (above := self.above(row)) is None:
            return int(row.row > 1)
        breaks = len(re.findall(r"\r\n?|\n", "".join(above.cells))) if self.origin.unit == "line" else 0
        return self.number(row) - self.number(above) - 1 - breaks
