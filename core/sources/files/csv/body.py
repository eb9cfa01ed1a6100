"""Loading the records beneath a CSV header.

DuckDB reads a regular file in one strict pass, and one with mixed line ends or with short or long rows in a later one.
What it still refuses is cut into records by our own grammar, which is slower but can name every fault.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress, product
from json.encoder import encode_basestring
from pathlib import Path
from uuid import uuid4

from deltadesk.core.engine.cell_sql import cell_text
from deltadesk.core.engine.dataset import Column, Origin, top_table
from deltadesk.core.engine.engine import FIELD_SEPARATOR
from deltadesk.core.engine.spellings.terms import matches
from deltadesk.core.engine.sql import file_literal, listed, literal
from deltadesk.core.files import discard
from deltadesk.core.sources.files.csv.dialect import (
    ESCAPED_QUOTE,
    INNER_QUOTES,
    INNER_TEXT,
    LINE_END,
    QUOTED_CELL,
    CsvText,
    with_line_feeds,
)
from deltadesk.core.sources.files.csv.survey import LONGEST_LINE_BYTES, has_long_line, survey, trimmed_if_tidy
from deltadesk.core.sources.files.readable import UTF_8
from deltadesk.core.sources.files.records import rows_to_read
from deltadesk.core.sources.files.shape import SPACES, trimmed
from deltadesk.core.steps.context import RunContext

UNEVEN = "The file has uneven rows, stray quotation marks or line breaks in cells."
_SPARE_COLUMNS = 8
_FIRST_BLOCKS = 4
_COPIED_CHARACTERS = 100_000  # at a time. So few stay in the processor's cache.
# DuckDB reads several buffers ahead, and fresh memory for its usual 32 MB ones takes a tenth of the time.
_BUFFERS = f"buffer_size = {2 * LONGEST_LINE_BYTES}, max_line_size = {LONGEST_LINE_BYTES}"
_TEXT_FORMULA = ' *="(?:[^"]|"")*" *'


@dataclass(frozen=True)
class Body:
    table: str  # the columns; unless regular, also each row's `width` in cells, and its text as `overflow` if too long
    line: str  # SQL over `table` for `_line`
    origin: Origin
    is_regular: bool = False  # every row has as many cells as the header
    row: str = "rowid + 1"  # SQL over `table` for `_row`
    by_lines: bool = False  # It is known that no cell holds a line break.


class BodyReader:
    def __init__(self, run: RunContext, text: CsvText, columns: Sequence[Column], *, trim: bool, ends: int) -> None:
        """The first and the last `ends` rows are never skipped."""
        self._ends = ends
        self._run = run
        self._engine = run.engine
        self._text = text
        self._file = text.file
        self._layout = text.layout
        self._version = text.file.version()
        self._columns = columns
        self._trim = trim
        self._has_formulas = text.layout.dialect.quotes and text.holds('="')

    def read(self) -> Body:
        body = (self._run.limit is None and self._read_quickly()) or self._read_irregular()
        if not body.is_regular:
            self._run.skipping.needs_every_row(UNEVEN)
        return body

    def _read_quickly(self) -> Body | None:
        # DuckDB refuses mixed line ends. Making them alike is safe only if that changed no cell.
        for read, alike in product((self._read_regular, self._read_ragged), (False, True)):
            if body := read(alike):
                texts = listed(column.sql for column in self._columns)
                if not alike or not self._engine.count(body.table, f"contains(concat({texts}), chr(10))"):
                    return body
                self._engine.execute(f"DROP TABLE {body.table}")
                break
        return None

    def _read_regular(self, alike: bool) -> Body | None:
        layout, text = self._layout, self._text
        spare = layout.body_width - len(self._columns)
        is_plain = text.encoding == UTF_8 and layout.body_line == 2 and not text.escapes
        if is_plain and not alike and '"' not in "".join(layout.rows[0]):
            return self._read_unseen(self._file.path, spare, skip=1)
        with self._copied(alike) as copy:
            return self._read_unseen(copy, spare, skip=0, alike=alike)

    def _read_unseen(self, path: Path, spare: int, *, skip: int, alike: bool = False) -> Body | None:
        """Where each line is a whole row, lines can be compared before they are cut into cells."""
        if has_long_line(path):  # DuckDB refuses such a line, but drops it without a word if it is the last.
            return None
        skipping, lines = self._run.skipping, None
        if skipping.wants_digests(self._file.size) and not (spare or alike) and len(self._columns) > 1:
            facts = self._layout.dialect, [c.name for c in self._columns], self._has_formulas, self._text.escapes
            skipping.assume("The file's columns or its way of writing them have changed.", lambda: facts)
            lines = self._lines(path, skip, with_text=skipping.may_skip)
        if lines:
            rows = skipping.unseen(f"(SELECT rowid + 1 AS _row, digest FROM {lines})", self._ends)
            if rows and (body := self._some(lines, rows)):
                skipping.skip(lambda others: self._more(lines, others))
                return body
            self._engine.execute(f"ALTER TABLE {lines} DROP IF EXISTS line")
        body = self._read_all(path, spare, skip)
        is_digested = body and lines and self._engine.count(body.table) == self._engine.count(lines)
        if not is_digested and skipping.wants_digests(self._file.size):
            skipping.needs_every_row(UNEVEN)
        return body

    def _read_all(self, path: Path, spare: int, skip: int) -> Body | None:
        """Trimming the ends of cells takes a third of the time, and the bytes mostly show that it is in vain."""
        engine, text, delimiter = self._engine, self._text, self._layout.dialect.delimiter
        has_quotes = self._layout.dialect.quotes and text.holds('"')
        surveyed = partial(survey, path, delimiter, self._run.monitor)
        tidy = self._trim and not (self._has_formulas or text.escapes)
        tidy = surveyed(tidy=tidy, lines=False, blocks=_FIRST_BLOCKS).is_tidy
        with engine.meanwhile(lambda _: surveyed(tidy=tidy, lines=has_quotes, blocks=None)) as whole:
            if not (table := self._attempt(path, spare, skip=skip, tidy=tidy)):
                return None
            found = whole.result()
        by_lines = not has_quotes or found.lines == engine.count(table) + skip
        # Between quotes, a cell can also end in what otherwise parts cells.
        endings = "\r\n" * (not by_lines) + delimiter * (has_quotes and delimiter in SPACES)
        cells = [column.sql for column in self._columns]
        untidy = [f"suffix({cell}, chr({ord(ending)}))" for cell in cells for ending in endings]
        if not found.is_tidy:
            untidy = [f"{cell} IS DISTINCT FROM {trimmed(cell)}" for cell in cells]
        if tidy and untidy:
            values = listed(f"{cell} = {trimmed(cell)}" for cell in cells)
            engine.execute(f"UPDATE {table} SET {values} WHERE {' OR '.join(untidy)}")
        return replace(self._body(table), is_regular=not spare, by_lines=by_lines)

    def _lines(self, path: Path, skip: int, *, with_text: bool) -> str | None:
        """A table (line, digest), without the blank lines, which are no rows."""
        import duckdb

        try:
            return self._engine.table(f"""
                SELECT {"line," * with_text} md5_number(line)::UUID AS digest FROM read_csv(
                    {file_literal(path)}, auto_detect = false, strict_mode = true, header = false, skip = {skip},
                    delim = chr(1), quote = '', escape = '', comment = '', nullstr = chr(10), compression = 'none',
                    hive_partitioning = false, {_BUFFERS}, columns = {{line: 'VARCHAR'}})
                WHERE line <> ''
            """)
        except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.NotImplementedException):
            self._run.monitor.check()
            return None

    def _some(self, lines: str, rows: str) -> Body | None:
        """The rows in a relation (_row). None unless each of their lines is a whole, regular row."""
        engine, path = self._engine, self._engine.scratch_file()
        chosen = engine.table(f"""
            SELECT rowid + 1 AS number, line FROM {lines} WHERE rowid IN (SELECT _row - 1 FROM {rows}) ORDER BY number
        """)
        engine.execute(f"""
            COPY (SELECT line FROM {chosen}) TO {literal(str(path))}
            (FORMAT csv, HEADER true, DELIMITER {literal(chr(1))}, QUOTE '', ESCAPE '')
        """)
        cells = self._read_all(path, 0, skip=1)
        discard(path)
        if not cells or engine.count(cells.table) != engine.count(chosen):
            return None
        table = engine.table(f"FROM (SELECT number FROM {chosen}) POSITIONAL JOIN {cells.table}")
        line = f"number + {self._layout.body_line - 1}"
        return replace(self._body(lines), table=table, line=line, row="number", is_regular=True, by_lines=True)

    def _more(self, lines: str, rows: str) -> str:
        body = self._some(lines, rows)
        assert body  # An earlier run has read the same lines.
        return top_table(self._engine, "", body.table, self._columns, body.line, body.row).relation

    def _read_ragged(self, alike: bool) -> Body | None:
        # When it pads rows, DuckDB drops all that follows an unclosed quote. Only a last row of our own shows that.
        mark = uuid4().hex
        with self._copied(alike, self._last_line_end(alike) + mark) as copy:
            table = self._attempt(copy, _SPARE_COLUMNS, ragged=True)
        if not table or not self._engine.value(f"DELETE FROM {table} WHERE {self._columns[0].sql} = '{mark}'"):
            return None
        return self._body(table)

    def _last_line_end(self, alike: bool) -> str:
        """The one that the file lacks, of the kind that it uses."""
        if self._file.ends_with_line_end():
            return ""
        found = None if alike else LINE_END.search(next(self._text.chunks(), ""))
        return found[0] if found else "\n"

    @contextmanager
    def _copied(self, alike: bool, ending: str = "") -> Iterator[Path]:
        """The body alone, in UTF-8, and with its line ends made `alike` if asked."""
        copy = self._engine.scratch_file()
        chunks = self._text.chunks(_COPIED_CHARACTERS)
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.writelines(map(with_line_feeds, chunks) if alike else chunks)
            file.write(ending)
        yield copy
        discard(copy)

    def _body(self, table: str) -> Body:
        numbers = cache(lambda: self._line_numbers(table))
        return Body(table, f"rowid + {self._layout.body_line}", Origin(self._file.name, "line", numbers))

    def _attempt(
        self, path: Path, spares: int, *, skip: int = 0, ragged: bool = False, tidy: bool = False
    ) -> str | None:
        """DuckDB pads short rows reliably only on one thread. Spare columns then catch the extra cells of long ones."""
        import duckdb

        dialect = self._layout.dialect
        delimiter, quote = literal(dialect.delimiter), literal('"' if dialect.quotes else "")
        spare = [f"spare_{number}" for number in range(spares)]
        cells = [*(column.sql for column in self._columns), *spare]
        cleaned = trimmed_if_tidy if tidy else self._cleaned
        values = [f"{cleaned(column.sql)} AS {column.sql}" for column in self._columns]
        width = f"list_count([{listed(cells)}])" if ragged else len(cells)
        if spare:
            row = f"rtrim(concat_ws({delimiter}, {listed(f'concat({cell})' for cell in cells)}), {delimiter})"
            overflows = f"concat({listed(spare)}) <> '' AND {_any_filled(f'[{listed(spare)}]')}"
            values += [f"{width} AS width", f"CASE WHEN {overflows} THEN {row} END AS overflow"]
        # No cell is null by `nullstr`. DuckDB would drop a row's extra nulls without a word, and it pads with nulls.
        try:
            return self._engine.table(f"""
                SELECT {listed(values)} FROM read_csv(
                    {file_literal(path)}, auto_detect = false, strict_mode = true, header = false, skip = {skip},
                    null_padding = {ragged}, parallel = {not ragged}, nullstr = chr(10), allow_quoted_nulls = false,
                    delim = {delimiter}, quote = {quote}, escape = {quote}, comment = '',
                    compression = 'none', hive_partitioning = false, {_BUFFERS},
                    columns = {{{listed(f"{cell}: 'VARCHAR'" for cell in cells)}}})
            """)
        except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.NotImplementedException):
            self._run.monitor.check()
            return None

    def _line_numbers(self, table: str) -> str:
        """DuckDB counts records, not lines. The two differ after a blank line or a cell with a line break."""
        first = self._layout.body_line
        if self._file.version() == self._version and self._text.count_lines() != self._engine.count(table):
            starts = (compress(lines, records) for lines, records in self._text.batches())
            numbers = self._engine.load_lines(("".join(map("{}\n".format, lines)) for lines in starts), {"n": "BIGINT"})
            return self._engine.view(f"SELECT rowid + {first} AS _line, n AS number FROM {numbers}")
        return self._engine.view(f"SELECT rowid + {first} AS _line, _line AS number FROM {table}")

    def _read_irregular(self) -> Body:
        engine, width, limit = self._engine, len(self._columns), rows_to_read(self._run)
        table = engine.name("t")
        engine.execute(f"""
            CREATE TABLE {table} (
                line BIGINT, width INTEGER, overflow VARCHAR,
                {listed(f"{column.sql} VARCHAR" for column in self._columns)})
        """)
        cells = listed(f"cells[{place}] AS {column.sql}" for place, column in enumerate(self._columns, 1))
        rows = 0
        for lines, records in self._text.batches():
            numbered = map(f"{{}}{FIELD_SEPARATOR}{{}}\n".format, lines, map(encode_basestring, records))
            batch = engine.load_lines(["".join(numbered)], {"line": "BIGINT", "json": "VARCHAR"})
            wanted = f"AND {_any_filled('cells')} LIMIT {limit - rows}" if limit is not None else ""
            rows += engine.value(f"""
                INSERT INTO {table}
                SELECT line, width, if(overflows, record, NULL),
                       {listed(self._cleaned(column.sql) for column in self._columns)}
                FROM (
                    SELECT line, record, cells, len(cells) AS width, {cells},
                           if(width > {width}, {_any_filled(f"cells[{width + 1}:]")}, false) AS overflows
                    FROM (SELECT line, record, {self._split("record")} AS cells
                          FROM (SELECT line, {cell_text("json")} AS record FROM {batch})))
                WHERE record <> '' {wanted}
            """)
            engine.execute(f"DROP TABLE {batch}")
            self._run.monitor.update(rows=rows)
            if rows == limit:
                break
        return Body(table, "line", Origin(self._file.name, "line"))

    def _split(self, record: str) -> str:
        dialect = self._layout.dialect
        delimiter = literal(dialect.delimiter)
        if not dialect.quotes:
            return f"string_split({record}, {delimiter})"
        return f"""
            CASE WHEN contains({record}, '"') THEN list_transform(
                regexp_extract_all({record} || {delimiter}, {literal(dialect.cell)}, 1),
                lambda cell: CASE WHEN regexp_full_match(cell, {literal(QUOTED_CELL)})
                                  THEN regexp_replace(trim(cell, ' ')[2:-2], '{INNER_QUOTES}', '{INNER_TEXT}', 'g')
                                  ELSE cell END)
            ELSE string_split({record}, {delimiter}) END"""

    def _cleaned(self, text: str) -> str:
        if self._text.escapes:
            text = f"""replace({text}, '{ESCAPED_QUOTE}', '"')"""
        if self._has_formulas:  # Excel's way to keep the zeros of 00123.
            text = f"""if({matches(text, _TEXT_FORMULA)}, replace(trim({text})[3:-2], '""', '"'), {text})"""
        return trimmed(text) if self._trim else f"nullif({text}, '')"


def _any_filled(cells: str) -> str:
    return f"regexp_matches(array_to_string({cells}, ''), '[^\\s\\pZ]')"
