"""Actions: writes to the cache that go past the detector, and leave drift until a run sees the two agree."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from deltadesk.core.cache import reading
from deltadesk.core.cache.encoding import encoded
from deltadesk.core.cache.keeping_out import KeepOut
from deltadesk.core.cache.keys import key_of
from deltadesk.core.cache.objects import CacheObject, Field, ObjectState, extended
from deltadesk.core.cache.plan import OPERATION, Plan, changes_table
from deltadesk.core.config.names import fold
from deltadesk.core.engine import cells
from deltadesk.core.engine.column_types import CellColumn, typed_columns
from deltadesk.core.engine.dataset import Column, Table, top_table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.errors import SettingError
from deltadesk.core.steps.naming import with_sensitive


def plan_actions(
    engine: Engine, connection: sa.Connection, cached: CacheObject, key: Sequence[str], table: Table, deletes: str
) -> Plan:
    """Put each record of `table`, or delete it where the SQL condition `deletes` holds. A key's last one counts.

    `key` is used only if the object is new.
    """
    state = replace(cached.state, key=cached.state.key or tuple(key))
    for name in state.key:
        if not table.find(name):
            raise SettingError(f'The record has no "{name}", which is part of the key of {cached.name}.')
    all_fields = extended(state.fields, table, retype=False)
    records = encoded(engine, table, replace(state, fields=all_fields), ())
    if engine.count(table.relation, f"NOT ({deletes})"):
        state = replace(state, fields=all_fields)
    wanted = engine.table(f"""
        SELECT key, _row AS position, if(is_delete, NULL, data) AS after
        FROM {records} JOIN (SELECT _row, {deletes} AS is_delete FROM {table.relation}) USING (_row)
        WHERE is_delete OR _row NOT IN ({KeepOut(engine, connection, cached).rows_in(table)})
        QUALIFY _row = max(_row) OVER (PARTITION BY key)
    """)
    if engine.count(wanted, "key IS NULL"):
        raise SettingError(f"The record's key ({listed(state.key)}) is blank.")
    changes = changes_table(
        engine,
        f"""
        SELECT *, {OPERATION} AS operation, if(differs, 'successful', 'no_change') AS outcome,
               was_marked OR differs AS marked
        FROM (
            SELECT wanted.*, stored.data AS before, stored.data IS DISTINCT FROM wanted.after AS differs,
                   wanted.key IN (FROM {reading.marked_keys(engine, connection, cached)}) AS was_marked
            FROM {wanted} wanted
            LEFT JOIN {reading.records_with_keys(engine, connection, cached, wanted)} stored USING (key))
        """,
    )
    return Plan(cached.name, cached.version, "action", changes, state)


def one_record(engine: Engine, record: Mapping[str, Any], state: ObjectState, sensitive: Sequence[str]) -> Table:
    if not all(name.strip() and "\0" not in name for name in record):
        raise SettingError("The record has a field without a usable name.")
    if len(set(map(fold, record))) < len(record):
        raise SettingError("The record names one field twice.")
    known = {fold(field.name): field for field in state.fields}
    columns = []
    for name, value in record.items():
        field = known.get(fold(name), Field(name, "mixed"))
        if value is not None and fold(name) in map(fold, state.key):
            value = _as_key_part(value, field)
        columns.append(CellColumn(name.strip(), literal(None if value is None else cells.encode(_tidy(value, field)))))
    typed: list[tuple[Column, str]] = typed_columns(engine, "(SELECT 1)", columns)
    table = engine.table(f"SELECT {listed(f'{value} AS {column.sql}' for column, value in typed) or 'NULL'}")
    return with_sensitive(top_table(engine, state.transaction_type, table, [c for c, _ in typed]), tuple(sensitive))


def key_of_record(engine: Engine, record: Mapping[str, Any], state: ObjectState) -> str:
    table = one_record(engine, record, state, ())
    key = key_of([table.column(name) for name in state.key])
    return str(engine.value(f"SELECT {key} FROM {table.relation}") or "")


def _as_key_part(value: Any, field: Field) -> Any:
    """Keys compare as text, so 1 and "1" name one record, which keeps the type that its source gives it."""
    text = cells.display(value)
    if field.kind == "number" and re.fullmatch(r"0|-?[1-9][0-9]{0,37}", text):
        return int(text)
    return text if field.kind == "text" else value


def _tidy(value: Any, field: Field) -> Any:
    """Child records as a run stores them: spelled as the cache knows them, without their null fields."""
    if not field.children or not isinstance(value, list) or not all(isinstance(child, dict) for child in value):
        return value
    known = {fold(inner.name): inner for inner in field.children}
    return [
        {
            (inner := known.get(fold(name), Field(name))).name: _tidy(item, inner)
            for name, item in child.items()
            if item is not None
        }
        for child in value
    ]
