"""One run's private, in-memory DuckDB."""

import copy
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from deltadesk.core.engine.sql import file_literal, listed, literal
from deltadesk.core.files import Scratch, discard

T = TypeVar("T")

# Tables, joins and sorts past this spill to the scratch folder. Twice as much saves less than a tenth of the time.
MEMORY_MB = 640
# A statement that cannot work within it, as over thousands of columns or very long records, may double it up to this.
MOST_MEMORY_MB = 5120
_AGGREGATES_AT_ONCE = 25
_LONG_STATEMENT = 20_000
FIELD_SEPARATOR = "\x1f"
MAX_LINE_BYTES = 32 * 1024 * 1024


class Engine:
    def __init__(self) -> None:
        import duckdb  # The console's first page needs this class, but no engine.

        self._scratch = Scratch()
        self._memory_mb = [MEMORY_MB]  # shared with the copy that `meanwhile` makes
        self._numbers = itertools.count(1)
        self._seconds: list[Engine] = []  # the copies that are at work
        self.db = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "enable_external_file_cache": False,  # The system has our scratch files in memory already.
                "python_enable_replacements": False,
                "memory_limit": f"{MEMORY_MB}MB",
                "temp_directory": str(self._scratch.folder / "spill"),
            }
        )
        self.db.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
        self.db.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()
        self._scratch.remove()

    @contextmanager
    def meanwhile(self, work: Callable[["Engine"], T]) -> Iterator[Future[T]]:
        """Do `work` on the same tables in a second thread. Leaving the block stops it if it is not done."""
        second = copy.copy(self)
        second._seconds = []
        with self.db.cursor() as second.db, ThreadPoolExecutor(1) as thread:
            future = thread.submit(work, second)
            self._seconds.append(second)
            try:
                yield future
            finally:
                self._seconds.remove(second)
                while not future.done():
                    second.interrupt()
                    wait([future], 0.005)

    def skip_names(self, used: int) -> int:
        """Keep clear of the names that another engine gave out. Returns the count that this one has used."""
        self._numbers = itertools.count(max(next(self._numbers), used) + 1)
        return next(self._numbers)

    def name(self, stem: str) -> str:
        """A name for a relation or a column that this engine has not given out before."""
        return f"{stem}_{next(self._numbers)}"

    def scratch_file(self, suffix: str = "") -> Path:
        return self._scratch.folder / f"{self.name('file')}{suffix}"

    def execute(self, statement: str) -> None:
        """One statement only: it is repeated if it runs out of memory."""
        self.rows(statement)

    def table(self, query: str, stem: str = "t") -> str:
        name = self.name(stem)
        self.execute(f"CREATE TABLE {name} AS {query}")
        return name

    def view(self, query: str, stem: str = "v") -> str:
        name = self.name(stem)
        self.execute(f"CREATE VIEW {name} AS {query}")
        return name

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        if len(query) < _LONG_STATEMENT:
            return self._with_enough_memory(lambda: self.db.execute(query).fetchall())
        # The search for shared subexpressions takes time in the square of the columns: 11 s for 2,000.
        self.db.execute("SET disabled_optimizers = 'common_subexpressions'")
        try:
            return self._with_enough_memory(lambda: self.db.execute(query).fetchall())
        finally:
            self.db.execute("RESET disabled_optimizers")

    def row(self, query: str) -> tuple[Any, ...]:
        return self.rows(query)[0]

    def column(self, query: str) -> list[Any]:
        """The values of a query with one column."""
        return [value for (value,) in self.rows(query)]

    def aggregates(self, expressions: Sequence[str], relation: str) -> list[Any]:
        """Each aggregate over the relation. Planning one statement for thousands would take minutes."""
        groups = (expressions[at : at + _AGGREGATES_AT_ONCE] for at in range(0, len(expressions), _AGGREGATES_AT_ONCE))
        return [found for group in groups for found in self.row(f"SELECT {listed(group)} FROM {relation}")]

    def value(self, query: str) -> Any:
        """The first value of the first row, or None if there is no row."""
        rows = self.rows(query)
        return rows[0][0] if rows else None

    def count(self, relation: str, where: str = "true") -> int:
        return int(self.value(f"SELECT count(*) FROM {relation} WHERE {where}"))

    def types(self, query: str) -> dict[str, str]:
        return {name: type_name for name, type_name, *_ in self.rows(f"DESCRIBE {query}")}

    def batches(self, query: str, size: int = 10_000) -> Iterator[list[tuple[Any, ...]]]:
        """Stream a result. The engine stays free for other statements meanwhile.

        If memory runs out on the way, the query is repeated with more, so its rows must come in a fixed order.
        """
        given, under_way = 0, False
        batch: list[tuple[Any, ...]] = []

        def next_batch() -> list[tuple[Any, ...]]:
            nonlocal under_way
            if not under_way:
                cursor.execute(query)
                passed = []
                for _ in range(given):
                    passed = cursor.fetchmany(size)
                if repr(passed) != repr(batch):  # As texts, since NaN equals nothing.
                    raise MemoryError
            under_way = False  # A fetch that fails ends the stream.
            found, under_way = cursor.fetchmany(size), True
            return found

        with self.db.cursor() as cursor:
            while batch := self._with_enough_memory(next_batch):
                yield batch
                given += 1

    def each_row(self, query: str, size: int = 10_000) -> Iterator[tuple[Any, ...]]:
        """As `batches`, a row at a time."""
        return itertools.chain.from_iterable(self.batches(query, size))

    def load_numbers(self, numbers: Iterable[int], column: str) -> str:
        return self.load_lines((f"{number:d}\n" for number in numbers), {column: "BIGINT"})

    def load_texts(self, texts: Iterable[str]) -> str:
        """A relation (text). Unlike the values of `load_lines`, these may hold anything."""
        table = self.load_lines((f"{json.dumps(text)}\n" for text in texts), {"text": "VARCHAR"})
        return f"(SELECT json_extract_string(text, '$') AS text FROM {table})"

    def load_lines(self, chunks: Iterable[str], columns: Mapping[str, str]) -> str:
        """A table from lines of values joined by `FIELD_SEPARATOR`, where an empty value is null.

        This is the fast way in from Python. Each chunk is whole lines, and no value holds a line break
        or the separator, which is true of keys, cells and stored records.
        """
        path = self.scratch_file()
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(chunks)
        table = self.name("lines")
        self.execute(f"CREATE TABLE {table} ({listed(f'{name} {type_name}' for name, type_name in columns.items())})")
        if size := path.stat().st_size:
            longest = min(size + 1024, MAX_LINE_BYTES)
            self.execute(f"""
                INSERT INTO {table} FROM read_csv(
                    {file_literal(path)}, auto_detect = false, header = false, quote = '', escape = '',
                    delim = {literal(FIELD_SEPARATOR)}, new_line = '\\n',
                    max_line_size = {longest}, buffer_size = {longest},
                    columns = {{{listed(f"{name}: {literal(type_name)}" for name, type_name in columns.items())}}})
            """)
        discard(path)
        return table

    def make_room_for_copies(self, copies: int) -> None:
        """Doubles the memory if so many more copies of the tables then fit, for spilling them would take longer."""
        used = self.value("SELECT sum(memory_usage_bytes + temporary_storage_bytes) FROM duckdb_memory()") / 10**6
        if self._memory_mb[0] < used * (1 + copies) <= 2 * MEMORY_MB:
            self._double_the_memory()

    def interrupt(self) -> None:
        """Stop the statements under way. Safe from any thread."""
        import duckdb

        self.db.interrupt()
        for second in self._seconds.copy():
            with suppress(duckdb.Error):  # It has just ended.
                second.interrupt()

    def statement_progress(self) -> float | None:
        """How far the statement under way has come, from 0 to 1. Safe from any thread."""
        percent = self.db.query_progress()
        return percent / 100 if percent >= 0 else None

    def _with_enough_memory(self, statement: Callable[[], T]) -> T:
        import duckdb

        while True:
            try:
                return statement()
            except duckdb.OutOfMemoryException:
                if self._memory_mb[0] >= MOST_MEMORY_MB:
                    raise
                self._double_the_memory()

    def _double_the_memory(self) -> None:
        self._memory_mb[0] *= 2
        self.db.execute(f"SET memory_limit = '{self._memory_mb[0]}MB'")
