"""Which columns came, went or changed."""

from deltadesk.core.cache.encoding import split, without_slots
from deltadesk.core.cache.objects import CacheObject, ObjectState
from deltadesk.core.cache.plan import REAL, Plan
from deltadesk.core.config.names import fold
from deltadesk.core.engine.dataset import Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import listed
from deltadesk.core.results import ColumnChanges


def survey_columns(engine: Engine, table: Table, prefix: str = "") -> dict[str, int]:
    """How many records have a value in each column. A child's column is named like `lines.qty`."""
    columns = [column for column in table.columns if not column.holds_messages]
    counts = engine.row(f"SELECT {listed([*(f'count({c.sql})' for c in columns), 'count(*)'])} FROM {table.relation}")
    filled = {prefix + column.name: count for column, count in zip(columns, counts, strict=False)}
    for child in table.children:
        filled[prefix + child.field] = engine.value(f"SELECT count(DISTINCT _parent) FROM {child.relation}")
        filled |= survey_columns(engine, child, f"{prefix}{child.field}.")
    return filled


def column_changes(engine: Engine, before: CacheObject, plan: Plan, filled: dict[str, int]) -> ColumnChanges:
    if not before.state.columns:
        return ColumnChanges()
    had, has = set(map(fold, before.state.columns)), set(map(fold, filled))
    added = tuple(name for name in filled if fold(name) not in had)
    lost = tuple(name for name in before.state.columns if fold(name) not in has)
    if not (slots := plan.state.slots(added)):
        return ColumnChanges(added, lost)
    slots |= plan.state.slots(plan.state.ignore)
    otherwise_equal = f"{without_slots('before', slots)} = {without_slots('after', slots)}"
    return ColumnChanges(added, lost, engine.count(plan.changes, f"{REAL} AND {otherwise_equal}"))


def changed_per_field(engine: Engine, changes: str, state: ObjectState) -> dict[str, int]:
    """How many updates change each field, for the fields that any do."""
    counts = count_cells(engine, changes, "b IS DISTINCT FROM a")
    return {state.fields[slot].name: counts[slot] for slot in state.shown_slots if slot in counts}


def count_cells(engine: Engine, changes: str, condition: str) -> dict[int, int]:
    """For each slot, how many real updates meet the condition on `b` and `a`, its cell before and after."""
    cells = "unnest(b) AS b, unnest(a) AS a, unnest(range(greatest(len(b), len(a)))) AS slot"
    return dict(
        engine.rows(f"""
            SELECT slot, count(*) FROM (
                SELECT slot, nullif(b, '') AS b, nullif(a, '') AS a FROM (SELECT {cells} FROM {_updates(changes)}))
            WHERE {condition} GROUP BY slot
        """)
    )


def count_updates(engine: Engine, changes: str, conditions: list[str]) -> tuple[int, ...]:
    """How many real updates meet each condition on `b` and `a`, their lists of cells before and after."""
    return tuple(engine.aggregates([f"count(if({each}, 1, NULL))" for each in conditions], _updates(changes)))


def _updates(changes: str) -> str:
    return (
        f"(SELECT {split('before')} AS b, {split('after')} AS a FROM {changes} WHERE operation = 'update' AND {REAL})"
    )
