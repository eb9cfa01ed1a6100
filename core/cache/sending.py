"""Sending a plan's real changes to the store's table of records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from deltadesk.core.audit.monitor import Monitor
from deltadesk.core.cache.plan import REAL, as_synced, tally
from deltadesk.core.engine.engine import Engine
from deltadesk.core.results import Synced
from deltadesk.core.store import records, tables

MAX_KEY_CHARACTERS = 2_000
MAX_RECORD_BYTES = 30_000_000

_BATCH = 10_000
# Checked here, in bulk: as constraints of the table they took an eighth of the time of its inserts.
_PAST_A_LIMIT = f"""
    CASE WHEN length(key) > {MAX_KEY_CHARACTERS} THEN 'its key is longer than {MAX_KEY_CHARACTERS:,} characters'
         WHEN strlen(after) > {MAX_RECORD_BYTES} THEN 'it is larger than {MAX_RECORD_BYTES // 10**6} MB' END"""

Sender = Callable[[records.Rows], None]


@dataclass(frozen=True)
class Written:
    synced: Synced
    refusals: dict[str, str]  # key to reason


def send(engine: Engine, connection: sa.Connection, object_id: int, changes: str, monitor: Monitor) -> Written:
    counts = tally(engine, changes)
    total = counts.total()
    senders: dict[str, Sender] = {
        "delete": partial(records.delete_rows, connection, tables.records, object_id),
        "update": partial(records.update_rows, connection, object_id),
        "insert": partial(records.insert_rows, connection, tables.records, object_id),
    }
    pending = [operation for operation in senders if counts.pop((operation, "successful"), 0)]
    too_large = engine.rows(f"""
        SELECT operation, key, {_PAST_A_LIMIT} AS reason FROM {changes} WHERE reason IS NOT NULL AND {REAL}
    """)
    counts.update((operation, "failed") for operation, _, _ in too_large)
    refusals = {key: reason for _, key, reason in too_large}
    fits = f"{_PAST_A_LIMIT} IS NULL" if too_large else "true"
    monitor.update(synced=as_synced(counts))
    for operation in pending:
        query = f"SELECT key, after FROM {changes} WHERE operation = '{operation}' AND {REAL} AND {fits}"
        for batch in engine.batches(query, _BATCH):
            refused = dict(_refused(connection, senders[operation], batch, monitor))
            refusals |= refused
            counts[operation, "failed"] += len(refused)
            counts[operation, "successful"] += len(batch) - len(refused)
            monitor.update(synced=as_synced(counts))
            monitor.advance(counts.total(), total)
    return Written(as_synced(counts), refusals)


def _refused(
    connection: sa.Connection, sender: Sender, rows: records.Rows, monitor: Monitor
) -> Iterator[tuple[str, str]]:
    """Send the rows, halving a refused batch until the records at fault are found."""
    monitor.check()
    try:
        with connection.begin_nested():
            sender(rows)
        return
    except Exception as error:
        if (reason := records.refusal(error)) is None:
            raise
    if len(rows) == 1:
        yield rows[0][0], reason
    else:
        yield from _refused(connection, sender, rows[: len(rows) // 2], monitor)
        yield from _refused(connection, sender, rows[len(rows) // 2 :], monitor)
