"""Reading an object's records into DuckDB."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import sqlalchemy as sa

from deltadesk.core.cache import journal
from deltadesk.core.cache.encoding import as_stored, cell_at, split
from deltadesk.core.cache.objects import CacheObject, ObjectState
from deltadesk.core.config.names import fold
from deltadesk.core.engine.column_types import CellColumn, typed_columns
from deltadesk.core.engine.dataset import Column, Dataset, Origin, top_table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.store import records

Check = Callable[[], None]

# The store cannot ignore accents, and reading every record makes a search eight times slower.
MOST_SEARCHED_WITHOUT_ACCENTS = 200_000
_STORED = {"key": "VARCHAR", "data": "VARCHAR"}


def _unchecked() -> None:
    pass


def all_records(
    engine: Engine,
    connection: sa.Connection,
    cached: CacheObject,
    as_of: int | None = None,
    check: Check = _unchecked,
    sought: str = "",
) -> str:
    """A table (key, data) in key order: the records now, or as they were after the commit `as_of`.

    It may lack those that `containing` would not find for `sought`, and in a large object those with other accents.
    """
    if cached.records <= MOST_SEARCHED_WITHOUT_ACCENTS and sought.isascii():
        sought = ""
    if as_of is not None and as_of < cached.expired:
        raise DeltaDeskError(
            f"The history of {cached.name} no longer goes back that far.", remedy="Choose a later run."
        )
    now = engine.load_lines(_checked(records.all_lines(connection, cached.id, as_stored(sought)), check), _STORED)
    later = [] if as_of is None else journal.first_to_change(connection, cached.id, as_of)
    if not later:
        return now
    events = journal.events(engine, connection, later)
    before = f"if(note = {literal(journal.ERASED)}, NULL, before)"
    earlier = engine.table(f"SELECT key, arg_min_null({before}, commit_id) AS data FROM {events} GROUP BY key")
    return engine.table(f"""
        FROM {now} ANTI JOIN {earlier} USING (key) UNION ALL FROM {earlier} WHERE data IS NOT NULL ORDER BY key
    """)


def records_with_keys(
    engine: Engine, connection: sa.Connection, cached: CacheObject, keys: str, check: Check = _unchecked
) -> str:
    """A table (key, data) with at least the records whose key is in the relation `keys`."""
    if not cached.records:
        return engine.load_lines((), _STORED)
    if engine.count(keys) > cached.records / 3:  # Then one scan is quicker than finding each.
        return all_records(engine, connection, cached, check=check)
    chunks = (
        records.lines_of(connection, cached.id, [key for (key,) in batch])
        for batch in engine.batches(f"SELECT key FROM {keys} ORDER BY key")
    )
    return engine.load_lines(_checked(chunks, check), _STORED)


def marked_keys(engine: Engine, connection: sa.Connection, cached: CacheObject) -> str:
    return engine.load_lines(records.marked_lines(connection, cached.id), {"key": "VARCHAR"})


def as_dataset(engine: Engine, stored: str, state: ObjectState, name: str, extra: Sequence[Column] = ()) -> Dataset:
    """Stored records, in the order of the relation `stored`, as typed fields. Child records stay nested, as JSON.

    `stored` has the column `data`, and the `extra` columns, which come last. A field that has left the source
    and holds no value is left out.
    """
    slots = state.shown_slots
    carried = "".join(f", {column.sql}" for column in extra)
    cells = listed(f"{cell_at('cells', slot)} AS cell_{slot}" for slot in slots) or "NULL"
    apart = engine.view(f"SELECT {cells} {carried} FROM (SELECT {split('data')} AS cells {carried} FROM {stored})")
    current = {fold(column) for column in state.columns}
    slots = [
        slot
        for slot in slots
        if fold(state.fields[slot].name) in current or engine.count(apart, f"cell_{slot} IS NOT NULL")
    ]
    fields = [state.fields[slot] for slot in slots]
    typed = typed_columns(
        engine, apart, [CellColumn(state.fields[s].name, f"cell_{s}", state.fields[s].kind) for s in slots]
    )
    table = engine.table(
        f"SELECT {listed(f'{value} AS {c.sql}' for c, value in typed) or 'NULL'} {carried} FROM {apart}"
    )
    columns = [Column(c.name, c.sql, c.type, field.sensitive) for (c, _), field in zip(typed, fields, strict=True)]
    return Dataset(top_table(engine, state.transaction_type, table, [*columns, *extra]), Origin(name))


def _checked(chunks: Iterable[str], check: Check) -> Iterator[str]:
    for chunk in chunks:
        check()
        yield chunk
