"""Taking a table of JSON objects apart into fields and child records.

Such a table has the system columns and `item`: an object, as `json_sql.marked` gives it.
"""

from collections.abc import Sequence

from deltadesk.core.engine.dataset import SYSTEM_COLUMNS
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.json_sql import MARK, pointer, unmarked
from deltadesk.core.engine.sql import listed


def member_cells(engine: Engine, items: str, members: Sequence[Sequence[str]]) -> tuple[str, list[str]]:
    """A table with a column of cells for each member, and their names. A member is given as all of its spellings."""
    spellings = list(dict.fromkeys(name for names in members for name in names))
    places = {name: place for place, name in enumerate(spellings, 1)}
    cell = f"""CASE WHEN starts_with(part, '[') OR starts_with(part, '{{') THEN {unmarked("json_normalize(part)")}
                    WHEN starts_with(part, '{MARK}') THEN part[{len(MARK) + 1}:-2] WHEN part <> 'null' THEN part END"""
    parts = f"json_extract(item, [{listed(map(pointer, spellings))}])::VARCHAR[]" if spellings else "[]::VARCHAR[]"
    columns = [engine.name("cell") for _ in members]
    values = (listed([*(f"cells[{places[name]}]" for name in names), "NULL::VARCHAR"]) for names in members)
    selected = listed([SYSTEM_COLUMNS, *(f"coalesce({v}) AS {name}" for v, name in zip(values, columns, strict=True))])
    table = engine.table(f"""
        SELECT {selected} FROM (SELECT *, list_transform({parts}, lambda part: {cell}) AS cells FROM {items})
    """)
    return table, columns


def child_items(engine: Engine, parents: str, held: str) -> tuple[str, str]:
    """A table of the objects in `held`, which is SQL for marked JSON: an array of them, one of them, or null.

    Also gives a table of the `_row`s of parents that hold anything else. Those have no children.
    """
    items = engine.table(f"""
        SELECT row_number() OVER () AS _row, * FROM (
            SELECT _row AS _parent, _root, _line,
                   unnest(if(starts_with(held, '['), json_extract(held, '$[*]')::VARCHAR[], [held])) AS item
            FROM (SELECT _row, _root, _line, ({held})::VARCHAR AS held FROM {parents}) WHERE held <> 'null')
    """)
    unsound = engine.table(f"SELECT DISTINCT _parent AS _row FROM {items} WHERE starts_with(item, '{{') IS NOT TRUE")
    engine.execute(f"DELETE FROM {items} WHERE _parent IN (FROM {unsound})")
    return items, unsound
