"""The corrections in the store: one memo each, under their pipeline."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from deltadesk.core.audit.repairs import Correction
from deltadesk.core.store import memos, tables

_TOPIC = "corrections/"


def stored_corrections(connection: sa.Connection, pipeline: str | None = None) -> list[Correction]:
    """Oldest first."""
    topic = tables.memos.c.topic
    wanted = topic.startswith(_TOPIC) if pipeline is None else topic == _TOPIC + pipeline
    found = connection.scalars(sa.select(tables.memos.c.value).where(wanted))
    return sorted(map(_correction, found), key=lambda correction: correction.id)


def in_force(correction: Correction, parameters: Mapping[str, str]) -> bool:
    return not correction.waits and all(parameters.get(name) == value for name, value in correction.parameters.items())


def put_correction(connection: sa.Connection, correction: Correction) -> None:
    value = asdict(correction) | {"time": correction.time.isoformat()}
    memos.put(connection, _TOPIC + correction.pipeline, str(correction.id), value)


def drop_correction(connection: sa.Connection, correction: Correction) -> None:
    memos.put(connection, _TOPIC + correction.pipeline, str(correction.id), None)


def _correction(value: dict[str, Any]) -> Correction:
    return replace(Correction(**value), time=datetime.fromisoformat(value["time"]), holders=tuple(value["holders"]))
