"""Reading rejects out of the store, with sensitive values masked."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from deltadesk.core.cache.record_names import likely_names
from deltadesk.core.engine import cells
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.paging import PagedQuery
from deltadesk.core.engine.searching import holds
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.environment import Environment
from deltadesk.core.errors import SettingError
from deltadesk.core.policy.sensitive import Masked, Sensitivity
from deltadesk.core.policy.versions import Subject
from deltadesk.core.rejects import attachments, inbox
from deltadesk.core.rejects.entries import MaskedThen
from deltadesk.core.rejects.values import (
    MOST_AT_ONCE,
    AttachedFile,
    CauseGroup,
    Reason,
    Reject,
    RejectDetail,
    RejectFilter,
    SourceRow,
)
from deltadesk.core.steps.problems import MASK
from deltadesk.core.store import runs

ORDER = "pipeline, last_run DESC, line, id"
SOURCE_ROWS = json.dumps(
    [
        {
            "order": ["BIGINT"],
            "type": "VARCHAR",
            "place": "VARCHAR",
            "values": "MAP(VARCHAR, VARCHAR)",
            "ignored": ["VARCHAR"],
        }
    ]
)


class _Brief(NamedTuple):
    """The inbox's columns that a list shows."""

    pipeline: str
    id: str
    step: str
    name: str | None
    place: str
    reasons: str
    first_run: int
    first_seen: str
    last_run: int
    absent: bool
    hidden: str


BRIEF = listed(_Brief._fields)


@dataclass(frozen=True)
class StoredReject:
    """One reject, with what a correction needs beside what is shown."""

    detail: RejectDetail
    stored_rows: list[dict[str, Any]]
    object: str | None
    masks: MaskedThen

    @property
    def subject(self) -> Subject:
        return Subject(self.detail.reject.pipeline, self.object, self.detail.parameters)


class RejectReader:
    """Also masks the fields that a pipeline has marked as sensitive since its run."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._sensitivity = Sensitivity(environment)
        self._masked: dict[tuple[str, str], Masked] = {}

    def matching(self, engine: Engine, wanted: RejectFilter) -> str | None:
        """A relation of the inbox's columns and `pipeline`."""
        parts = [self._narrowed(engine, name, relation, wanted) for name, relation in self._relations(engine, wanted)]
        return f"({' UNION ALL '.join(parts)})" if parts else None

    def _narrowed(self, engine: Engine, pipeline: str, relation: str, wanted: RejectFilter) -> str:
        conditions = ["true"]
        if wanted.cause:
            own, _, cause = wanted.cause.partition("/")
            conditions.append(f"{own == pipeline} AND list_contains(causes, {literal(cause)})")
        if wanted.search:
            conditions.append(f"id IN ({self._containing(engine, pipeline, relation, wanted.search)})")
        if wanted.ids is not None:
            conditions.append(f"id IN (FROM {engine.load_texts(wanted.ids)})")
        return f"SELECT {literal(pipeline)} AS pipeline, * FROM {relation} WHERE {' AND '.join(conditions)}"

    def listed(self, wanted: RejectFilter) -> PagedQuery[Reject]:
        def select(engine: Engine) -> str | None:
            matching = self.matching(engine, wanted)
            return matching and f"SELECT {BRIEF}, source FROM {matching} ORDER BY {ORDER}"

        return PagedQuery(select, self.from_row)

    def causes(self, wanted: RejectFilter) -> list[CauseGroup]:
        """The commonest first, within each pipeline. A record with several causes counts under each."""
        if wanted.run is None:
            with self._environment.store.reading() as connection:
                counted = [(box.pipeline, box.causes) for box in inbox.open_inboxes(connection, wanted.pipeline)]
        else:
            with Engine() as engine:
                counted = [(name, inbox.count_causes(engine, found)) for name, found in self._relations(engine, wanted)]
        totals = Counter[tuple[str, str]]()
        for pipeline, causes in counted:
            totals.update({(pipeline, cause): records for cause, records in causes.items()})
        groups = []
        for (pipeline, text), records in totals.items():
            step, cause, field = json.loads(text)
            groups.append(CauseGroup(f"{pipeline}/{text}", pipeline, step, cause, field, records))
        return sorted(groups, key=lambda group: (group.pipeline, -group.records))

    def whole(self, wanted: RejectFilter, *, reveal: bool = False) -> list[StoredReject]:
        """With their source rows. It stops one past `MOST_AT_ONCE`."""
        found, run = list[StoredReject](), wanted.run
        with Engine() as engine:
            with self._environment.store.reading() as connection:
                boxes = list(self._boxes(engine, connection, wanted))
                planned = runs.planned_file(connection, run) if run else None
            for box, relation in boxes:
                for *columns, source, files, parameters in engine.rows(f"""
                    SELECT {BRIEF}, source, files, parameters
                    FROM ({self._narrowed(engine, box.pipeline, relation, wanted)})
                    ORDER BY {ORDER} LIMIT {MOST_AT_ONCE + 1 - len(found)}
                """):
                    stored, stored_rows = _Brief(*columns), _stored_rows(source)
                    filed = Path(box.file) if box.file and stored.last_run == box.run else None
                    detail = RejectDetail(
                        self._reject(stored, stored_rows),
                        self._source_rows(stored, stored_rows, reveal),
                        self.files(files),
                        json.loads(parameters),
                        planned or filed,
                        run,
                    )
                    found.append(StoredReject(detail, stored_rows, box.object, MaskedThen.from_json(stored.hidden)))
        return found

    def find(self, reject_id: str, run: int | None, *, reveal: bool) -> StoredReject:
        if found := self.whole(RejectFilter(run=run, ids=frozenset([reject_id])), reveal=reveal):
            return found[0]
        where = f"Run {run} has no reject" if run else "There is no open reject"
        raise SettingError(f'{where} "{reject_id}".', remedy="" if run else "A later run may have closed it.")

    def from_row(self, *row: Any) -> Reject:
        """From the columns of `BRIEF`, and then `source`."""
        return self._reject(_Brief(*row[:-1]), _stored_rows(row[-1]))

    def _reject(self, stored: _Brief, stored_rows: Sequence[dict[str, Any]]) -> Reject:
        errors = _errors(stored.reasons)
        sensitive = self.masked(stored.pipeline, stored.hidden)

        def reason(error: dict[str, Any]) -> Reason:
            field, value = error["field"], error["value"]
            if value is not None and sensitive and (field is None or field in sensitive):
                value = MASK
            return Reason(error["cause"], error["type"], error["place"], field, value, _row_of(error, stored_rows))

        values = stored_rows[0]["values"] if stored_rows and not any(error["garbled"] for error in errors) else {}
        title = " ".join(filter(None, map(values.get, likely_names(name for name in values if name not in sensitive))))
        return Reject(
            stored.id,
            stored.pipeline,
            stored.step,
            "" if _may_have_slipped(errors, sensitive) else sensitive.record_name(stored.name or ""),
            stored.place,
            tuple(map(reason, errors)),
            stored.first_run,
            datetime.fromisoformat(stored.first_seen),
            stored.last_run,
            stored.absent,
            "" if title in (stored.name or "") else title,
        )

    def _source_rows(self, stored: _Brief, stored_rows: list[dict[str, Any]], reveal: bool) -> tuple[SourceRow, ...]:
        sensitive = self.masked(stored.pipeline, stored.hidden)
        garbled = _may_have_slipped(_errors(stored.reasons), sensitive)
        rows = []
        for row in stored_rows:
            masked = frozenset(name for name in row["values"] if garbled or name in sensitive)
            values = {n: MASK if n in masked and v is not None and not reveal else v for n, v in row["values"].items()}
            rows.append(SourceRow(row["type"], row["place"], values, masked))
        return tuple(rows)

    def _relations(self, engine: Engine, wanted: RejectFilter) -> list[tuple[str, str]]:
        with self._environment.store.reading() as connection:
            return [(box.pipeline, relation) for box, relation in self._boxes(engine, connection, wanted)]

    def _boxes(
        self, engine: Engine, connection: sa.Connection, wanted: RejectFilter
    ) -> Iterator[tuple[inbox.Inbox, str]]:
        """Each inbox that has any of the wanted run's or pipeline's rejects, and a relation of those."""
        if wanted.run is None:
            for box in inbox.open_inboxes(connection, wanted.pipeline):
                if relation := inbox.open_rejects(engine, connection, box):
                    yield box, relation
            return
        result = runs.get(self._environment.store, wanted.run)
        if relation := inbox.rejects_of_run(engine, connection, result):
            yield inbox.inbox_of(connection, result), relation

    def files(self, stored: str | None) -> tuple[AttachedFile, ...]:
        return tuple(sorted(map(self._attached, json.loads(stored or "[]")), key=lambda found: found.name))

    def _attached(self, stored: dict[str, str]) -> AttachedFile:
        if "copy" not in stored:
            return AttachedFile(stored["name"], None, stored["problem"])
        folder = self._environment.state_folder / attachments.FOLDER
        if (copy := folder / stored["copy"]).resolve().is_relative_to(folder.resolve()) and copy.is_file():
            return AttachedFile(stored["name"], copy)
        return AttachedFile(stored["name"], None, f'The copy of "{stored["name"]}" is no longer in this workspace.')

    def masked(self, pipeline: str, hidden: str) -> Masked:
        """`hidden` is a reject's `MaskedThen`."""
        if (pipeline, hidden) not in self._masked:
            today = self._sensitivity.of_pipeline(pipeline)
            self._masked[pipeline, hidden] = today.and_also(MaskedThen.from_json(hidden).source_fields(today))
        return self._masked[pipeline, hidden]

    def _containing(self, engine: Engine, pipeline: str, relation: str, search: str) -> str:
        """A query for the ids of the rejects that show this text. A hit in a masked value would confirm a guess."""
        # This test is quick, but also finds masked values and the names in the stored JSON.
        likely = engine.table(f"""
            SELECT id, hidden, place, source, reasons FROM {relation}
            WHERE {holds("concat(id, place, source, reasons)", cells.encode(search)[1:-1])}
        """)
        hits = engine.table(f"""
            SELECT id, hidden, garbled, cell.key AS field FROM (
                SELECT *, unnest(map_entries(own.values)) AS cell FROM (
                    SELECT id, hidden, list_contains(json_extract_string(reasons, '$[*].garbled'), 'true') AS garbled,
                           unnest(from_json(source, '{SOURCE_ROWS}')) AS own FROM {likely}))
            WHERE {holds("cell.value", search)}
        """)
        shown = [
            f"(hidden = {literal(hidden)} AND field = {literal(field)} AND NOT (garbled AND {bool(masked)}))"
            for hidden, field in engine.rows(f"SELECT DISTINCT hidden, field FROM {hits}")
            if field not in (masked := self.masked(pipeline, hidden))
        ]
        about = "concat_ws(' ', id, place, array_to_string(json_extract_string(reasons, '$[*].cause'), ' '))"
        return f"""SELECT id FROM {likely} WHERE {holds(about, search)}
                   UNION ALL SELECT id FROM {hits} WHERE {" OR ".join(shown) or "false"}"""


def _errors(stored: str) -> list[dict[str, Any]]:
    return sorted(json.loads(stored), key=lambda error: error["position"])


def _may_have_slipped(errors: Sequence[dict[str, Any]], sensitive: Masked) -> bool:
    """A sensitive cell of a garbled row may stand in any column, also in the key's."""
    return bool(sensitive) and any(error["garbled"] for error in errors)


def _row_of(error: dict[str, Any], rows: Sequence[dict[str, Any]]) -> int:
    """The row that an error is most likely about. Several child records can share a line."""

    def likeness(number: int) -> tuple[bool, ...]:
        row = rows[number]
        has_field = error["field"] in row["values"]
        has_value = has_field and row["values"][error["field"]] == (error["whole"] or error["value"])
        return row["place"] == error["place"], has_value, row["type"] == error["type"], has_field

    return max(range(len(rows)), key=likeness, default=0)


def _stored_rows(source: str | None) -> list[dict[str, Any]]:
    """Each top-level row, followed by its children."""
    return sorted(json.loads(source or "[]"), key=lambda row: row["order"])
