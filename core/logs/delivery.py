"""Moving events from spool files into the log database, each exactly once."""

import codecs
import json
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from deltadesk.core.logs import tables
from deltadesk.core.logs.database import LogDatabase
from deltadesk.core.logs.spool import Parcel, Spool

# Servers limit the size of a statement, so a longer message goes on in further events.
_MESSAGE_LENGTH = 500_000
_LONG_SERIES = 100
_Rows = tuple[dict[str, Any], list[str]]  # the columns that its events share, and their messages
# From a JSON array to a table of its texts, in order.
_UNPACKERS: dict[str, Callable[[str], Any]] = {
    "sqlite": sa.func.json_each,
    "postgresql": lambda array: sa.func.json_array_elements_text(sa.cast(sa.literal(array), sa.JSON)),
}


class Delivery:
    def __init__(self, database: LogDatabase, on_progress: Callable[[], None] = lambda: None) -> None:
        self._database = database
        self._on_progress = on_progress
        self._noted_steps: dict[str, set[tuple[str, str]]] = {}

    def send_left_behind(self, state_folder: Path) -> None:
        for spool in Spool.left_behind(state_folder):
            with closing(spool):
                self.send(spool)

    def send(self, spool: Spool) -> None:
        while not spool.has_arrived:
            parcel = spool.next_parcel()
            if parcel.series and (position := self._send_parcel(parcel)) != parcel.end:
                parcel = spool.next_parcel(up_to=position)
            spool.mark_arrived(parcel)
            self._on_progress()

    def _send_parcel(self, parcel: Parcel) -> int:
        """Write the parcel unless its start has arrived before. Return the position that has now arrived."""

        def write(connection: sa.Connection) -> int:
            if (position := _claim(connection, parcel)) is not None:
                return position
            rows = _rows(parcel, _encoding(connection))
            steps = {(row["pipeline"], row["step"]) for row, _ in rows}
            if not steps <= self._noted_steps.get(parcel.origin, set()):
                self._note_steps(connection, parcel.origin, steps)
            _insert(connection, rows)
            return parcel.end

        return self._database.transact(write)

    def _note_steps(self, connection: sa.Connection, origin: str, steps: set[tuple[str, str]]) -> None:
        table = tables.steps
        found = connection.execute(sa.select(table.c.pipeline, table.c.step).where(table.c.origin == origin))
        # Only what was read counts as noted, because this transaction may yet fail.
        noted = self._noted_steps[origin] = {(pipeline, step) for pipeline, step in found}
        if new := [{"origin": origin, "pipeline": pipeline, "step": step} for pipeline, step in sorted(steps - noted)]:
            connection.execute(table.insert(), new)


def _claim(connection: sa.Connection, parcel: Parcel) -> int | None:
    """Move the spool's position past the parcel, or return the position if it is past its start already.

    It is past the start when a commit went through but its answer was lost.
    """
    spools = tables.spools
    own = spools.c.name == parcel.spool
    values = {"position": parcel.end, "time": datetime.now(UTC)}
    if connection.execute(spools.update().where(own, spools.c.position <= parcel.start).values(values)).rowcount:
        return None
    position: int | None = connection.scalar(sa.select(spools.c.position).where(own))
    if position is None:
        connection.execute(spools.insert().values(name=parcel.spool, **values))
    return position


def _encoding(connection: sa.Connection) -> str:
    """A PostgreSQL database has one encoding for all its tables, and refuses any other character."""
    if connection.dialect.driver != "psycopg":
        return "utf-8"
    driver: Any = connection.connection.driver_connection
    try:
        return codecs.lookup(driver.info.parameter_status("server_encoding").replace("WIN", "cp")).name
    except LookupError:
        return "ascii"


def _rows(parcel: Parcel, encoding: str) -> list[_Rows]:
    """Values that no database refuses, since one refused event would hold up all that follow it."""
    return [
        (
            {
                "origin": parcel.origin,
                "time": event.time,
                "run": event.run,
                "pipeline": tables.storable(event.pipeline, encoding)[: tables.NAME_LENGTH],
                "step": tables.storable(event.step, encoding)[: tables.NAME_LENGTH],
                "log": event.log,
                "level": event.level,
                "event": event.event,
                "service": event.service,
            },
            [
                tables.storable(message[start : start + _MESSAGE_LENGTH], encoding)
                for message in messages
                for start in range(0, len(message) or 1, _MESSAGE_LENGTH)
            ],
        )
        for event, messages in parcel.series
    ]


def _insert(connection: sa.Connection, rows: list[_Rows]) -> None:
    events = tables.events
    unpack = _UNPACKERS.get(connection.dialect.name)
    if unpack is None or sum(len(messages) for _, messages in rows) < _LONG_SERIES * len(rows):
        connection.execute(events.insert(), [row | {"message": text} for row, messages in rows for text in messages])
        return
    for row, messages in rows:  # Binding each event's ten values would take most of a run with many rejects.
        each = unpack(json.dumps(messages, ensure_ascii=False)).table_valued("value")
        shared = (sa.literal(value, events.c[name].type) for name, value in row.items())
        connection.execute(events.insert().from_select([*row, "message"], sa.select(*shared, each.c.value)))
