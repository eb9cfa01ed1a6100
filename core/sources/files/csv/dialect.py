"""The grammar of a CSV file: its separator, its header, and where each record ends."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from operator import methodcaller
from statistics import mode

from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.sources.files.looks import is_rule
from deltadesk.core.sources.files.readable import ReadableFile, open_text
from deltadesk.core.sources.files.shape import HEAD_ROWS, Header, TabularSource, names_found, read_header
from deltadesk.core.sources.limits import MAX_RECORD_CHARACTERS, record_too_long
from deltadesk.core.steps.monitor import Monitor

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_RARE_DELIMITERS = "~^¦│\x01\x1f"
LINE_END = re.compile(r"\r\n|\n|\r")
# As DuckDB reads it, so that a cell does not change with the way its file was read: spaces may stand between quotes.
QUOTED_CELL = r' ?"(?:[^"]|" *")*" *'
INNER_QUOTES, INNER_TEXT = r'"( +)"|"(")', r"\1\2"
_ANY_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\n|\r)")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)
_CHUNK_CHARACTERS = 4_000_000
_BLOCK_BYTES = 256 * 1024
_UNFILLED_BYTES = 64
_QUOTINGS = ('"', '="', '\\"')
# Unicode keeps this code for a program's own use. It stands for an escaped quotation mark until the cells are cut.
ESCAPED_QUOTE = "\ufdd0"
_ESCAPE, _ESCAPED = re.compile(r'\\[\\"]'), {'\\"': ESCAPED_QUOTE, "\\\\": "\\"}
_without_line_end = methodcaller("rstrip", "\r\n")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quotes: bool = True

    @cached_property
    def record(self) -> re.Pattern[str]:
        """A whole record with its line end. It does not match where a quote is never closed."""
        if not self.quotes:
            return _ANY_LINE
        delimiter = re.escape(self.delimiter)
        bare = rf'[^"{delimiter}\r\n]*+'
        quoted = rf' ?"(?:[^"]++|" *+")*+" *+(?=[{delimiter}\r\n])'
        unquoted = rf'(?! ?")[^{delimiter}\r\n]*+'
        starts_with_quotation = rf'(?:{bare}"{bare}")++{bare}'  # as in: "Big" Joe
        cell = f"(?>{quoted}|{unquoted}|{starts_with_quotation})"
        return re.compile(rf'(?:[^"\r\n]*+|{cell}(?:{delimiter}{cell})*+)(?:\r\n|\n|\r)')

    @property
    def cell(self) -> str:
        """A cell and the delimiter after it, for both Python and DuckDB."""
        delimiter = rf"\x{ord(self.delimiter):02x}" if self.delimiter.isascii() else self.delimiter
        return f"({QUOTED_CELL + '|' if self.quotes else ''}[^{delimiter}]*){delimiter}"

    def cells(self, record: str) -> list[str]:
        cells: list[str] = re.findall(self.cell, record.rstrip("\r\n") + self.delimiter)
        return [
            re.sub(INNER_QUOTES, INNER_TEXT, cell.strip(" ")[1:-1])
            if self.quotes and re.fullmatch(QUOTED_CELL, cell)
            else cell
            for cell in cells
        ]


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header: Header
    rows: list[list[str]]  # the first ones, with the header
    offsets: list[int]  # where each of them starts, and the last ends, in characters
    lines: list[int]  # the same in lines
    fit: tuple[int, ...]  # how well the dialect explains the file; more is better

    @property
    def body_offset(self) -> int:
        return self.offsets[self.header.rows.stop]

    @property
    def body_line(self) -> int:
        return self.lines[self.header.rows.stop]

    @property
    def body_width(self) -> int:
        """How many cells most rows have. Some programs end every row but the header with a separator."""
        return max(mode([len(row) for row in self.rows[self.header.rows.stop :]] or [0]), len(self.header.cells))


def find_layout(
    head: str, source: str, table: TabularSource, *, delimiter: str | None, quotes: bool, expected: Collection[str]
) -> Layout | None:
    """`head` is the start of the file, in whole lines. None if it has no header."""
    announced = _SEPARATOR_LINE.match(head)
    delimiters = delimiter or (announced[1] if announced else [found for found in DELIMITERS if found in head] or ",")
    start = announced.end() if announced else 0
    given = None
    if header_row := table.header_row:
        above = list(islice(_ANY_LINE.finditer(head), header_row - 1))
        given = above[-1].end() if above else 0
    if not (delimiter or announced):
        _check_no_rare_delimiter(head, source)
    layouts = [
        layout
        for candidate in delimiters
        if (layout := _layout(head, start, Dialect(candidate, quotes), expected, table.header_rows, given))
    ]
    if len(layouts) < len(delimiters):  # With one of the delimiters, there is nothing but empty cells.
        return None
    best, *others = sorted(layouts, key=lambda layout: layout.fit, reverse=True)
    if others and others[0].fit == best.fit and len(best.header.cells) > 1:
        first, second = (DELIMITERS[layout.dialect.delimiter] for layout in (best, others[0]))
        raise DeltaDeskError(
            f"The cells of {source} could be separated by {first} or by {second}.",
            remedy="Set delimiter to the right one.",
            setting=("source", "delimiter"),
        )
    if len(best.header.cells) == 1 and not delimiter and not announced and not best.header.doubt:
        _check_not_wrapped(best, source)
        # A lone column's values may hold any of the rarer separators.
        header = best.header.rows
        return _layout(head, start, Dialect(",", quotes), (), len(header), best.offsets[header.start])
    return best


def _check_no_rare_delimiter(head: str, source: str) -> None:
    """These are too seldom separators to be guessed, but one that each line has equally often is likely one."""
    lines = list(islice((found[0] for found in _ANY_LINE.finditer(head) if any(map(str.isalnum, found[0]))), HEAD_ROWS))
    if len(lines) < 2 or any(usual in lines[0] for usual in DELIMITERS):
        return
    for sign in _RARE_DELIMITERS:
        if sign in lines[0] and len({line.count(sign) for line in lines}) == 1:
            written = sign if sign.isprintable() else f"\\u{ord(sign):04x}"
            raise DeltaDeskError(
                f"The cells of {source} seem to be separated by {written}.",
                remedy=f'Set delimiter to "{written}", or to "," if the file has one column.',
                setting=("source", "delimiter"),
            )


def _check_not_wrapped(layout: Layout, source: str) -> None:
    """A spreadsheet that opened a file with the wrong separator saves each of its rows as one cell."""
    texts = [row[0] for row in layout.rows[layout.header.rows.start :] if row[0]]
    for delimiter, name in DELIMITERS.items():
        if (
            len(texts) > 1
            and all(re.search(rf"{re.escape(delimiter)}(?! )", text) for text in texts)
            and layout.header.lines
        ):
            raise DeltaDeskError(
                f"Each row of {source} is a single cell with {name} in it, as if whole rows were put in quotes.",
                remedy="Use the export as it was before a spreadsheet saved it. If it has one column, set delimiter.",
                setting=("source", "delimiter"),
            )


def _layout(
    head: str, start: int, dialect: Dialect, expected: Collection[str], size: int | None, given: int | None
) -> Layout | None:
    """`given` is where the header starts, if that is known."""
    start = start if given is None else min(start, given)
    records = list(_ANY_LINE.finditer(head, start, given or 0))
    rows = [dialect.cells(record[0]) for record in records]
    filled, above = 0, len(rows)
    for record in _records(head, given or start, dialect):
        records.append(record)
        rows.append(dialect.cells(record[0]))
        filled += any(cell.strip() for cell in rows[-1])
        if filled == HEAD_ROWS:
            break
    header = read_header(rows, expected, size, None if given is None else above)
    if header is None:
        return None
    columns = len(header.cells)
    widths = [len(row) for row in rows[header.rows.start :] if any(row) and not is_rule(row)]
    fitting = sum(1 if 1 < width <= columns else -1 for width in widths)
    named = max(names_found(line, expected) for line in (*header.lines, header.cells if header.lines else []))
    fit = (named, columns > 1, fitting, widths.count(columns), columns)
    first_line = len(LINE_END.findall(head, 0, start)) + 1
    lines = accumulate((len(LINE_END.findall(record[0])) for record in records), initial=first_line)
    return Layout(dialect, header, rows, [start, *(record.end() for record in records)], list(lines), fit)


def _records(head: str, start: int, dialect: Dialect) -> Iterator[re.Match[str]]:
    """A line that the grammar refuses counts as it stands, since a title need not follow it."""
    while record := dialect.record.match(head, start) or _ANY_LINE.match(head, start):
        yield record
        start = record.end()


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _is_like_ascii(encoding: str) -> bool:
    return '="'.encode(encoding).endswith(b'="')


class CsvText:
    """The text beneath the header."""

    def __init__(self, file: ReadableFile, encoding: str, layout: Layout, monitor: Monitor) -> None:
        self.file = file
        self.encoding = encoding
        self.layout = layout
        self._monitor = monitor
        self.escapes = False  # Only then are the chunks read that show whether it is so.
        self.escapes = layout.dialect.quotes and self.holds('\\"') and self._has_escaped_quotes()

    def holds(self, text: str) -> bool:
        """Whether the file may have `text` anywhere."""
        if _is_like_ascii(self.encoding) and text in _QUOTINGS:
            return text in self._quotings
        return any(text in chunk for chunk in self.chunks())

    @cached_property
    def _quotings(self) -> set[str]:
        """One pass finds them all. Looking for one byte is many times quicker than for two."""
        lacking, block = {text.encode() for text in _QUOTINGS}, bytearray(_BLOCK_BYTES)
        with self.file.path.open("rb", buffering=0) as file:
            before = b""
            while size := file.readinto(block):
                lacking -= {
                    wanted
                    for wanted in lacking
                    if (block.find(wanted[:1], 0, size) >= 0 and block.find(wanted, 0, size) >= 0)
                    or wanted == before + block[:1]
                }
                before = bytes(block[size - 1 : size])
        return {text for text in _QUOTINGS if text.encode() not in lacking}

    def _has_escaped_quotes(self) -> bool:
        """Whether `\\"` stands for a quotation mark: some lines make sense only so, and none only otherwise."""
        delimiter = re.escape(self.layout.dialect.delimiter)
        doubled, escaped = (
            re.compile(rf'(?:(?: ?"(?:{inner})*+" *|[^"{delimiter}][^{delimiter}]*+|)(?:{delimiter}|$))++')
            for inner in (r'[^"]|""', r'[^"\\]|\\.')
        )
        lines = (line for chunk in self.chunks() for line in LINE_END.split(chunk) if '\\"' in line)
        fits = {(bool(doubled.fullmatch(line)), bool(escaped.fullmatch(line))) for line in islice(lines, 10_000)}
        return (False, True) in fits and (True, False) not in fits

    def check_filled_to_the_end(self) -> None:
        """Some programs give a file its full size first, and fill it afterwards."""
        if self.file.last_bytes(_UNFILLED_BYTES) == bytes(_UNFILLED_BYTES):
            raise DeltaDeskError(
                f"{self.file.name} ends in empty bytes, so it was not written to its end.",
                remedy="Copy or export it again.",
            )

    def count_lines(self) -> int:
        ends = sum(with_line_feeds(chunk).count("\n") for chunk in self.chunks())
        return ends + (not self.file.ends_with_line_end())

    def batches(self) -> Iterator[tuple[list[int], list[str]]]:
        """Whole records, and the line on which each starts."""
        record = self.layout.dialect.record
        record_or_rest = re.compile(f"{record.pattern}|(?s:.+)")
        line, rest = self.layout.body_line, ""
        for chunk in self.chunks():
            *records, rest = record_or_rest.findall(rest + chunk)
            *lines, line = accumulate(map(len, map(LINE_END.findall, records)), initial=line)
            if records and len(longest := max(records, key=len)) > MAX_RECORD_CHARACTERS:
                raise record_too_long(f"{self.file.name}, line {lines[records.index(longest)]}")
            if records:
                yield lines, list(map(_without_line_end, records))
            if len(rest) > MAX_RECORD_CHARACTERS:
                raise self._unreadable(line, rest)
        if rest:
            if not record.fullmatch(rest) and not record.fullmatch(rest + "\n"):
                raise self._unreadable(line, rest)
            yield [line], [_without_line_end(rest)]

    def _unreadable(self, line: int, rest: str) -> DeltaDeskError:
        place = f"{self.file.name}, line {line}"
        if self.layout.dialect.record.match(rest + "\n"):
            return record_too_long(place)
        overlong = f" within the limit of {MAX_RECORD_CHARACTERS:,} characters" * (len(rest) > MAX_RECORD_CHARACTERS)
        return DeltaDeskError(
            f"{place}: a cell opens a quotation mark that is not closed at its end{overlong}, "
            "so the rows after it cannot be told apart.",
            remedy="Check that the file is complete, and correct the cell. "
            "If this file never puts cells in quotes, set quotes to false.",
            setting=("source", "quotes"),
        )

    def chunks(self, most: int = _CHUNK_CHARACTERS) -> Iterator[str]:
        """The text in pieces, which are never cut between CR and LF."""
        size = self.file.size
        with open_text(self.file, self.encoding) as text:
            text.read(self.layout.body_offset)
            while chunk := text.read(min(most, _CHUNK_CHARACTERS)):
                self._monitor.check()
                chunk += text.readline(MAX_RECORD_CHARACTERS) if chunk.endswith(("\r", "\\")) else ""
                yield _ESCAPE.sub(lambda found: _ESCAPED[found[0]], chunk) if self.escapes else chunk
                self._monitor.update(fraction=min(text.buffer.tell() / size, 1))
        self._monitor.update(fraction=None)
