"""A plan: exactly what a write would do. A run, an action and an undo all make one, for the same writer.

Its changes are a DuckDB table, sorted by key, which becomes the journal's entry:

    key, position             position gives the source's order, with deletes last
    detected                  new, updated or deleted; null if the detector did not send it
    operation                 insert, update or delete; null if only the memory or a drift mark changes
    outcome                   successful, no_change or failed
    before, after             the stored record
    old_fingerprint, fingerprint    the detector's memory before and after
    was_marked, marked        the drift mark before and after
    error                     why the store refused it
    note                      which of its values a steward corrected
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from deltadesk.core.cache.objects import ObjectState
from deltadesk.core.engine.engine import Engine
from deltadesk.core.results import Detected, Outcomes, Synced

CHANGE_COLUMNS = {
    "key": "VARCHAR",
    "position": "BIGINT",
    "detected": "ENUM('new', 'updated', 'deleted')",
    "operation": "ENUM('insert', 'update', 'delete')",
    "outcome": "ENUM('successful', 'no_change', 'failed')",
    "before": "VARCHAR",
    "after": "VARCHAR",
    "old_fingerprint": "UUID",
    "fingerprint": "UUID",
    "was_marked": "BOOLEAN",
    "marked": "BOOLEAN",
    "error": "VARCHAR",
    "note": "VARCHAR",
}
NO_CHANGES = f"(SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in CHANGE_COLUMNS.items())} WHERE false)"
LABEL = "concat(detected, '/', operation, '/', outcome)"
REAL = "outcome = 'successful'"
REMEMBERS = "fingerprint IS DISTINCT FROM old_fingerprint"  # the change moves the detector's memory
OPERATION = "CASE WHEN after IS NULL THEN 'delete' WHEN before IS NULL THEN 'insert' ELSE 'update' END"

Origin = Literal["run", "action", "undo"]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    value: Any


@dataclass(frozen=True)
class Plan:
    object: str
    base_version: int
    origin: Origin
    changes: str
    state: ObjectState  # of the object afterwards
    detected: Detected | None = None
    drift: int = 0
    restored: int = 0
    checkpoint: Checkpoint | None = None


def changes_table(engine: Engine, query: str, *, in_order: bool = False) -> str:
    """A plan's changes from a query that gives some of their columns. The others are null, or false."""
    given = engine.types(query)
    columns = ", ".join(
        f"{name if name in given else 'false' if kind == 'BOOLEAN' else 'NULL'}::{kind} AS {name}"
        for name, kind in CHANGE_COLUMNS.items()
    )
    return engine.table(f"SELECT {columns} FROM ({query}) {'' if in_order else 'ORDER BY key'}", "changes")


def tally(engine: Engine, changes: str) -> Counter[tuple[str, str]]:
    """How many changes there are of each (operation, outcome)."""
    rows = engine.rows(f"SELECT operation, outcome, count(*) FROM {changes} WHERE operation IS NOT NULL GROUP BY ALL")
    return Counter({(operation, outcome): count for operation, outcome, count in rows})


def as_synced(counts: Mapping[tuple[str, str], int]) -> Synced:
    def outcomes(operation: str) -> Outcomes:
        return Outcomes(*(counts.get((operation, outcome), 0) for outcome in ("successful", "no_change", "failed")))

    return Synced(outcomes("insert"), outcomes("update"), outcomes("delete"))
