"""Sorting and filtering a long list by its columns, as a spreadsheet does. It all happens in DuckDB, on a copy."""

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from deltadesk.core.engine import cells
from deltadesk.core.engine.cell_sql import cell_text
from deltadesk.core.engine.engine import FIELD_SEPARATOR, Engine
from deltadesk.core.engine.ordering import Scale, find_scale
from deltadesk.core.engine.paging import Paged, WithOwnEngine, items_at
from deltadesk.core.engine.progress import OnProgress
from deltadesk.core.engine.searching import holds
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.errors import Cancelled

T = TypeVar("T")
R = TypeVar("R")

MOST_VALUES = 1000
_READ_AT_ONCE = 2000
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class ValueFilter:
    """What a column lets through. A value is named by its text, and no value by None. An empty part lets all pass."""

    only: frozenset[str | None] | None = None
    without: frozenset[str | None] = frozenset()
    containing: str = ""
    least: str = ""  # a number or a date, as the steward wrote it
    most: str = ""
    blank: bool = False  # only no value, or text of nothing but spaces


@dataclass(frozen=True)
class Arrangement:
    order: tuple[tuple[str, bool], ...] = ()  # each column, and whether it descends
    filters: Mapping[str, ValueFilter] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.order or self.filters)


@dataclass(frozen=True)
class Values:
    """The different values of a column, in their order. Of too many, the commonest."""

    counts: list[tuple[str | None, int]]
    different: int
    kind: str  # text, number or date
    assumption: str  # how the values were read, where that was in doubt


@dataclass(frozen=True)
class Copy(Generic[T]):
    """A list in DuckDB."""

    table: str  # with a row for each item, in their order
    shown: Mapping[str, str]  # for each column, SQL for its cell, which must be masked where the list masks it
    items: Callable[[list[tuple[Any, ...]]], list[T]]  # from rows of the table
    sorted_by: Mapping[str, str] = field(default_factory=dict)  # SQL for a cell that stands for the one shown


Copier = Callable[[Engine, OnProgress], Copy[T]]


def cells_line(values: Sequence[object]) -> str:
    return "\t".join("" if value is None else cells.encode(value) for value in values)


def cell_in(line: str, place: int) -> str:
    """SQL for one cell of a `cells_line`, or of a stored record."""
    return f"nullif(split_part({line}, chr(9), {place + 1}), '')"


def copy_by_reading(
    paged: Paged[T],
    columns: Sequence[str],
    describe: Callable[[T], Sequence[tuple[str | None, object]]],
    engine: Engine,
    report: OnProgress,
) -> Copy[T]:
    """For any list. `describe` gives for each column the text shown, and what it sorts by if not by that text."""

    def lines() -> Iterator[str]:
        for offset in range(0, paged.total, _READ_AT_ONCE):
            report(offset, paged.total)
            for place, item in enumerate(paged.page(offset, _READ_AT_ONCE), offset):
                shown, sorted_by = zip(*describe(item), strict=True)
                yield FIELD_SEPARATOR.join((str(place), cells_line(shown), cells_line(sorted_by))) + "\n"

    table = engine.load_lines(lines(), {"place": "BIGINT", "shown": "VARCHAR", "sorted_by": "VARCHAR"})
    shown = {name: cell_in("shown", at) for at, name in enumerate(columns)}
    sorted_by = {name: f"coalesce({cell_in('sorted_by', at)}, {shown[name]})" for at, name in enumerate(columns)}
    return Copy(table, shown, lambda rows: items_at(paged, [row[0] for row in rows]), sorted_by)


class Sheet(WithOwnEngine, Generic[T]):
    """It copies the list when it is first asked something. Any thread may ask, and rows can be read meanwhile."""

    def __init__(self, copy: Copier[T]) -> None:
        super().__init__()
        self._make_copy = copy
        self._copy: Copy[T] | None = None
        self._scales: dict[str, Scale] = {}
        self._working = threading.Lock()
        self._unused: list[str] = []

    def arranged(self, arrangement: Arrangement, report: OnProgress) -> "Arranged[T]":
        """Rows that sort alike keep their order, and those without a value come last."""

        def work(engine: Engine, copy: Copy[T]) -> tuple[str, int, Copy[T]]:
            order = [
                term
                for name, descending in arrangement.order
                for term in self._scale(engine, copy, name).order(descending)
            ]
            sorted_columns = [name for name, _ in arrangement.order]
            passing = self._passing(engine, copy, arrangement.filters, sorted_columns)
            own = listed(engine.types(f"FROM {copy.table}"))
            table = engine.table(f"SELECT {own} FROM {passing} ORDER BY {listed([*order, '_place'])}")
            return table, engine.count(table), copy

        table, total, copy = self._work(work, report)
        arranged = Arranged(self, table, total, copy)
        weakref.finalize(arranged, self._unused.append, table)
        return arranged

    def values(self, column: str, arrangement: Arrangement, search: str, report: OnProgress) -> Values:
        """Among the rows that the other columns' filters let through."""

        def work(engine: Engine, copy: Copy[T]) -> Values:
            scale, filters = self._scale(engine, copy, column), {**arrangement.filters}
            filters[column] = ValueFilter(containing=search)
            text, value = _names(copy, column)
            counts = engine.table(f"""
                SELECT {text}, min({value}) AS {value}, count(*) AS _count
                FROM {self._passing(engine, copy, filters)} GROUP BY {text}
            """)
            self._unused.append(counts)
            order = listed([*scale.order(descending=False), text])
            commonest = f"FROM {counts} ORDER BY _count DESC, {order} LIMIT {MOST_VALUES}"
            found = engine.rows(f"SELECT {text}, _count FROM ({commonest}) ORDER BY {order}")
            return Values(found, engine.count(counts), scale.kind, scale.assumption)

        return self._work(work, report)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._turn() as engine:
            return engine.rows(query)

    def _passing(
        self, engine: Engine, copy: Copy[T], filters: Mapping[str, ValueFilter], also: Sequence[str] = ()
    ) -> str:
        conditions = ["true"]
        for column, wanted in filters.items():
            text, _ = _names(copy, column)
            if wanted.only is not None:
                conditions.append(_among(text, wanted.only))
            if wanted.without:
                conditions.append(f"NOT {_among(text, wanted.without)}")
            if wanted.blank:
                conditions.append(f"coalesce(trim({text}), '') = ''")
            if wanted.containing:
                conditions.append(holds(text, wanted.containing))
            if wanted.least or wanted.most:
                conditions.append(self._scale(engine, copy, column).between(engine, wanted.least, wanted.most))
        return f"(FROM {_with_texts(copy, [*filters, *also])} WHERE {' AND '.join(conditions)})"

    def _scale(self, engine: Engine, copy: Copy[T], column: str) -> Scale:
        if column not in self._scales:
            self._scales[column] = find_scale(engine, _with_texts(copy, [column]), _names(copy, column)[1])
        return self._scales[column]

    def _work(self, work: Callable[[Engine, Copy[T]], R], report: OnProgress) -> R:
        """On a thread of its own, so that this one can report, and stop a statement when `report` raises."""
        stopped = threading.Event()
        progress: list[Callable[[], tuple[int, int]]] = [lambda: (0, 0)]

        def copied(done: int, total: int) -> None:
            if stopped.is_set():
                raise Cancelled
            progress[0] = lambda: (done, total)

        def run(engine: Engine) -> R:
            while self._unused:
                engine.execute(f"DROP TABLE IF EXISTS {self._unused.pop()}")
            self._copy = self._copy or self._make_copy(engine, copied)
            progress[0] = lambda: (0, 0)
            return work(engine, self._copy)

        with ExitStack() as stack:
            while not self._working.acquire(timeout=_POLL_SECONDS):
                report(0, 0)
            stack.callback(self._working.release)
            report(0, 0)
            with self._turn() as engine:
                future = stack.enter_context(engine.meanwhile(run))
            stack.callback(stopped.set)
            while not wait([future], _POLL_SECONDS).done:
                report(*progress[0]())
            return future.result()


class Arranged(Generic[T]):
    """A `Paged` list of the rows that passed, in their new order."""

    def __init__(self, sheet: Sheet[T], table: str, total: int, copy: Copy[T]) -> None:
        self._sheet, self._table, self._copy, self.total = sheet, table, copy, total

    def page(self, offset: int, limit: int) -> list[T]:
        return self._copy.items(
            self._sheet.rows(f"FROM {self._table} WHERE rowid >= {offset} AND rowid < {offset + limit}")
        )

    def copy_to(self, engine: Engine) -> str:
        """The rows of its `Copy` that it shows, as a table of another engine."""
        return self._sheet.copy_table(self._table, engine)


def _names(copy: Copy[Any], column: str) -> tuple[str, str]:
    """What `_with_texts` calls a column's text, and the text that it sorts by."""
    at = list(copy.shown).index(column)
    return f"_text_{at}", f"_value_{at}"


def _with_texts(copy: Copy[Any], columns: Sequence[str]) -> str:
    named = {
        name: cell
        for column in columns
        for name, cell in zip(
            _names(copy, column), (copy.shown[column], copy.sorted_by.get(column, copy.shown[column])), strict=True
        )
    }
    as_cells = listed(["*", "rowid AS _place", *(f"{cell} AS {name}_cell" for name, cell in named.items())])
    as_texts = listed(["*", *(f"{cell_text(f'{name}_cell')} AS {name}" for name in named)])
    return f"(SELECT {as_texts} FROM (SELECT {as_cells} FROM {copy.table}))"


def _among(text: str, values: frozenset[str | None]) -> str:
    texts = listed(literal(value) for value in values if value is not None)
    return f"coalesce({text} IN ({texts}), {None in values})" if texts else f"({text} IS NULL AND {None in values})"
