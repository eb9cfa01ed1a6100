"""A stored record is its cells, in the object's order of fields, joined by tabs. A null is no text at all."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from deltadesk.core.cache.keys import key_of
from deltadesk.core.cache.objects import Field, ObjectState
from deltadesk.core.config.names import fold
from deltadesk.core.engine import cells
from deltadesk.core.engine.cell_sql import cell_of
from deltadesk.core.engine.dataset import Column, Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.nesting import nested
from deltadesk.core.engine.searching import holds
from deltadesk.core.engine.sql import listed

TAB = "chr(9)"


def encoded(engine: Engine, table: Table, state: ObjectState, ignore: Sequence[str]) -> str:
    """A view (_row, key, data, fingerprint) of top-level records."""
    table = _spelled_as(table, state.fields)
    key = key_of([table.column(name) for name in state.key])
    ignored = state.slots(tuple(ignore))
    flat = nested(engine, table)
    if table.children:  # Children that merely come in another order are no change.
        compared = _texts(nested(engine, table, in_source_order=False), state, key, ignored)
        return engine.view(f"""
            SELECT _row, stored.key, stored.data, {fingerprint_of("compared.compared")} AS fingerprint
            FROM {_texts(flat, state, key, ())} stored LEFT JOIN {compared} compared USING (_row)
        """)
    fingerprint = fingerprint_of("compared" if ignored else "data")
    return engine.view(f"SELECT _row, key, data, {fingerprint} AS fingerprint FROM {_texts(flat, state, key, ignored)}")


def fingerprint_of(data: str) -> str:
    return f"md5_number({data})::UUID"


def split(data: str) -> str:
    """SQL for a record's cells as a list. Read it with `cell_at`."""
    return f"string_split({data}, {TAB})"


def cell_at(cell_list: str, slot: int) -> str:
    return f"nullif({cell_list}[{slot + 1}], '')"


def without_slots(data: str, slots: Collection[int]) -> str:
    """SQL for a stored record with some fields made null."""
    if not slots:
        return data
    blanked = f"lambda cell, n: if(n - 1 IN ({listed(map(str, slots))}), '', cell)"
    return f"rtrim(array_to_string(list_transform({split(data)}, {blanked}), {TAB}), {TAB})"


def as_stored(text: str) -> str:
    """How the text reads inside a stored record."""
    return cells.encode(text)[1:-1]


def containing(data: str, text: str) -> str:
    """SQL that finds text in a stored record."""
    return holds(data, as_stored(text))


def decode_values(data: str, slots: Sequence[int]) -> tuple[Any, ...]:
    found = data.split("\t")
    return tuple(cells.decode(found[slot]) if slot < len(found) else None for slot in slots)


def decode_record(data: str, state: ObjectState) -> dict[str, Any]:
    slots = state.shown_slots
    return dict(zip((state.fields[slot].name for slot in slots), decode_values(data, slots), strict=True))


def _texts(flat: Table, state: ObjectState, key: str, ignored: Collection[int]) -> str:
    """A query (_row, key, data, compared), where `compared` lacks the ignored fields."""
    columns = {fold(column.name): column for column in flat.columns}
    present = {slot: column for slot, f in enumerate(state.fields) if (column := columns.get(fold(f.name)))}
    forms = {"data": present, "compared": {slot: c for slot, c in present.items() if slot not in ignored}}
    ends = listed(f"{_last_filled(form)} AS {name}_end" for name, form in forms.items())
    texts = listed(f"{_joined(form, f'{name}_end')} AS {name}" for name, form in forms.items())
    return f"(SELECT _row, {key} AS key, {texts} FROM (SELECT *, {ends} FROM {flat.relation}))"


def _last_filled(columns: Mapping[int, Column]) -> str:
    filled = {
        slot: cell_of(c.sql, c.type) if c.type == "JSON" else c.sql for slot, c in reversed(list(columns.items()))
    }
    return f"CASE {' '.join(f'WHEN {value} IS NOT NULL THEN {slot}' for slot, value in filled.items())} END"


def _joined(columns: Mapping[int, Column], end: str) -> str:
    """Nulls at the end leave no tabs. `concat_ws` skips them far more quickly than `rtrim` would."""
    cells_by_slot = (
        cell_of(column.sql, column.type) if (column := columns.get(slot)) else "NULL"
        for slot in range(max(columns) + 1)
    )
    padded = (f"coalesce({cell}, if({slot} < {end}, '', NULL))" for slot, cell in enumerate(cells_by_slot))
    return f"concat_ws({TAB}, {listed(padded)})"


def _spelled_as(table: Table, fields: Sequence[Field]) -> Table:
    """Child records carry their fields' names, so those must be spelled as the cache first saw them."""
    known = {fold(field.name): field for field in fields}
    return replace(
        table,
        columns=tuple(replace(c, name=known[fold(c.name)].name) for c in table.columns if not c.holds_messages),
        children=tuple(
            replace(_spelled_as(child, known[fold(child.field)].children), field=known[fold(child.field)].name)
            for child in table.children
        ),
    )
