"""Browsing, exporting and editing the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from deltadesk.core.api.base import ApiPart
from deltadesk.core.api.listing import Paged, Row
from deltadesk.core.api.listings import SelectedRecords, StoredRecords
from deltadesk.core.cache import journal, links, reading
from deltadesk.core.cache.actions import key_of_record
from deltadesk.core.cache.deleted import deleted_records
from deltadesk.core.cache.encoding import containing, decode_record
from deltadesk.core.cache.objects import CacheObject, all_objects, existing_object, find_object, record_name
from deltadesk.core.config.names import fold
from deltadesk.core.engine.arranging import Arranged
from deltadesk.core.engine.dataset import Column
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.progress import OnProgress, no_progress
from deltadesk.core.engine.sql import literal
from deltadesk.core.errors import DeltaDeskError, SettingError
from deltadesk.core.formats.datasets import write_dataset, write_sheets
from deltadesk.core.pipelines.ownership import writer_of
from deltadesk.core.policy.sensitive import Sensitivity
from deltadesk.core.results import ActionResult
from deltadesk.core.runs.edit import Action, act
from deltadesk.core.sources.cache import unfolded_outside_a_run
from deltadesk.core.steps.monitor import Monitor
from deltadesk.core.store import runs, tables
from deltadesk.core.version_names import version_name

Records = StoredRecords | SelectedRecords


@dataclass(frozen=True)
class ObjectInfo:
    name: str
    records: int
    key: tuple[str, ...]
    pipeline: str
    changed: datetime | None
    edited: int  # records that an action wrote, and that no run has yet found to agree with the source

    @property
    def search_needs_accents(self) -> bool:
        return self.records > reading.MOST_SEARCHED_WITHOUT_ACCENTS


@dataclass(frozen=True)
class FieldChange:
    field: str
    old: Any
    new: Any


@dataclass(frozen=True)
class HistoryEntry:
    time: datetime
    operation: str  # insert, update or delete
    origin: str  # run, action or undo
    run: int | None
    user: str
    approver: str
    file: str
    note: str
    fields: tuple[FieldChange, ...]
    under: str = ""  # such as `id 7`, if the record then had another key
    version: str = ""  # the file and the date of its data


class Cache(ApiPart):
    def objects(self) -> list[ObjectInfo]:
        marks = tables.drift_marks.c.object_id
        with self._environment.store.reading() as connection:
            edited = dict(connection.execute(sa.select(marks, sa.func.count()).group_by(marks)).all())
            found = all_objects(connection)
        named = self._environment.pipeline_name
        return [
            ObjectInfo(o.name, o.records, o.state.key, named(o.state.pipeline), o.changed, edited.get(o.id, 0))
            for o in found
        ]

    def browse(self, name: str, search: str = "", as_of: int | None = None, *, only_edited: bool = False) -> Records:
        """An object's records in key order, now or as they were after the run `as_of`.

        A search also finds the deleted ones, as they last were. They come last, and their `operation` is `delete`.
        """
        store, commit = self._environment.store, self._commit_at(as_of)
        with store.reading() as connection:
            cached = existing_object(connection, name)
            if not search and as_of is None and not only_edited:
                return StoredRecords(store, cached)

            def select(engine: Engine) -> str:
                if only_edited:
                    marks = reading.marked_keys(engine, connection, cached)
                    stored = (
                        f"{marks} LEFT JOIN {reading.records_with_keys(engine, connection, cached, marks)} USING (key)"
                    )
                else:
                    stored = reading.all_records(engine, connection, cached, commit, sought=search)
                wanted = containing("data", search) if search else "true"
                found = f"SELECT key, data, '' AS operation FROM {stored} WHERE {wanted}"
                if search and not only_edited:
                    gone = deleted_records(engine, connection, cached, search, commit)
                    found += f" UNION ALL SELECT key, data, 'delete' FROM {gone}"
                return f"FROM ({found}) ORDER BY operation, key"

            return SelectedRecords(cached.state, select)

    def key_of(self, name: str, record: Mapping[str, Any]) -> str:
        """The key, as listings give it, of the record with these key fields."""
        with self._environment.store.reading() as connection, Engine() as engine:
            return key_of_record(engine, record, existing_object(connection, name).state)

    def history(self, name: str, key: str, limit: int | None = None) -> list[HistoryEntry]:
        """One record's timeline, newest first, also under the keys that are linked to this one."""
        with self._environment.store.reading() as connection, Engine() as engine:
            others = links.linked_keys(engine, connection, existing_object(connection, name), key)
        return self._timeline(name, key, others, limit)

    def link(self, name: str, old_key: str, new_key: str) -> str:
        """Say that two keys are the same record. Outputs are not told. Returns what was done."""
        with self._environment.store.reading() as connection:
            cached = existing_object(connection, name)
        state = Sensitivity(self._environment).state_of(name)
        if old_key == new_key:
            raise SettingError("The two keys are the same.", "Nothing was linked.")
        for key in (old_key, new_key):
            if not self._latest_change(name, key):
                raise SettingError(
                    f"{name} has never held the record {record_name(key, state)}.", "Nothing was linked."
                )
        with Engine() as engine:
            pair = f"(SELECT {literal(old_key)} AS old_key, {literal(new_key)} AS new_key)"
            links.declare(self._environment, engine, cached, pair, same=True)
        return f"{record_name(old_key, state)} and {record_name(new_key, state)} now have one history."

    def unlink(self, name: str, key: str) -> str:
        """Part this key from all that it was linked to. Returns what was done."""
        with Engine() as engine:
            with self._environment.store.reading() as connection:
                cached = existing_object(connection, name)
                pairs = links.links_of(engine, connection, cached, key)
            record = record_name(key, Sensitivity(self._environment).state_of(name))
            if not links.declare(self._environment, engine, cached, pairs, same=False):
                raise SettingError(f"The record {record} is not linked to another key.")
        return f"{record} has a history of its own again."

    def _timeline(
        self, name: str, own: str, others: Sequence[str] = (), limit: int | None = None
    ) -> list[HistoryEntry]:
        store, found, commits = self._environment.store, [], dict[int, journal.Commit]()
        with store.reading() as connection, Engine() as engine:
            cached = existing_object(connection, name)
            for key in (own, *others):
                holding = journal.commits_that_may_hold(connection, cached.id, key, limit)
                commits |= {commit.id: commit for commit in holding}
                events = journal.events(engine, connection, holding, key)
                found += engine.rows(f"SELECT commit_id, operation, before, after, note, key FROM {events}")
        # Within one write, the record leaves its old key before it comes under its new one.
        found.sort(key=lambda event: (event[0], event[1] != "delete"), reverse=True)
        named = Sensitivity(self._environment).state_of(name) if others else cached.state
        entries, made_by = [], runs.by_number(store, (commits[event[0]].run for event in found[:limit]))
        for commit_id, operation, before, after, corrections, key in found[:limit]:
            commit = commits[commit_id]
            run = made_by.get(commit.run)
            old, new = (decode_record(data or "", cached.state) for data in (before, after))
            fields = tuple(FieldChange(f, old[f], new[f]) for f in new if repr(old[f]) != repr(new[f]))
            approver, file = run.review.user if run and run.review else "", run.file.name if run and run.file else ""
            note = f"{commit.note_on_records(run)} {corrections or ''}".strip()
            who, under = (commit.author, approver), "" if key == own else record_name(key, named)
            version = version_name(run) if run and file else ""
            entries.append(
                HistoryEntry(
                    commit.time, operation, commit.origin, commit.run, *who, file, note, fields, under, version
                )
            )
        return entries

    def export(
        self,
        name: str,
        path: Path,
        format: str,
        as_of: int | None = None,
        progress: OnProgress = no_progress,
    ) -> int:
        """Write the records, and return how many."""
        commit = self._commit_at(as_of)
        with Engine() as engine:
            with self._environment.store.reading() as connection:
                cached = self._exportable(connection, name)
                stored = reading.all_records(engine, connection, cached, commit, lambda: progress(0, cached.records))
            dataset = reading.as_dataset(engine, stored, cached.state, name)
            return write_dataset(engine, dataset.top, path, format, progress=progress)

    def export_shown(
        self, listing: Records, rows: Paged[Row], fields: Sequence[str], path: Path, format: str, progress: OnProgress
    ) -> int:
        """As `export`, for these fields of `rows`, which are the listing or an arrangement of it.

        If the listing has deleted records, a last column tells them from the others. In a workbook, child records get a
        sheet of their own.
        """
        with Engine() as engine:
            table = rows.copy_to(engine) if isinstance(rows, Arranged) else listing.copy_to(engine, progress).table
            taken, mark = {fold(field.name) for field in listing.state.fields}, "Deleted"
            while fold(mark) in taken:
                mark += " record"
            extra = [Column(mark, "deleted", "BOOLEAN")] if listing.deleted else []
            marked = f"(SELECT data, operation = 'delete' AS deleted FROM {table})" if extra else table
            dataset = reading.as_dataset(engine, marked, listing.state, path.name, extra)
            columns = {column.name: column for column in dataset.top.columns}
            shown = (*(columns[name] for name in fields if name in columns), *extra)
            dataset = replace(dataset, top=replace(dataset.top, columns=shown))
            if format != "xlsx":
                return write_dataset(engine, dataset.top, path, format, progress=progress)
            top = unfolded_outside_a_run(engine, dataset, listing.state)
            write_sheets(engine, top, path, listing.state.key, progress)
            return engine.count(top.relation)

    def put(self, name: str, record: Mapping[str, Any], note: str = "", monitor: Monitor | None = None) -> ActionResult:
        """An action: replace one record, or add it. It waits while a run writes the object."""
        return act(self._environment, Action(name, record, False, note), monitor or Monitor())

    def add(self, name: str, record: Mapping[str, Any], note: str, monitor: Monitor) -> ActionResult:
        """As `put`, but it never replaces a record."""
        latest = self._latest_change(name, self.key_of(name, record))
        if latest and latest.operation != "delete":
            raise DeltaDeskError("There is already a record with this key.", "Nothing was written.", "Edit that one.")
        return self.put(name, record, note, monitor)

    def edit(self, seen: ObjectInfo, key: str, record: Mapping[str, Any], note: str, monitor: Monitor) -> ActionResult:
        """As `put`, but refused if the record with this key has changed since the object was `seen`."""
        latest = self._latest_change(seen.name, key)
        if latest and seen.changed and latest.time > seen.changed:
            raise DeltaDeskError(
                "This record was changed after you opened it.", "Your edit was not written.", "Open it again."
            )
        return self.put(seen.name, record, note, monitor)

    def delete(self, name: str, key: Mapping[str, Any], note: str = "", monitor: Monitor | None = None) -> ActionResult:
        """An action: delete the record with these key fields."""
        return act(self._environment, Action(name, key, True, note), monitor or Monitor())

    def _latest_change(self, name: str, key: str) -> HistoryEntry | None:
        return next(iter(self._timeline(name, key, limit=1)), None)

    def _exportable(self, connection: sa.Connection, name: str) -> CacheObject:
        """An object that a pipeline declares is empty until its first write, not unknown."""
        if not (cached := find_object(connection, name)).version:
            writer_of(self._environment, name)
        return cached

    def _commit_at(self, run: int | None) -> int | None:
        if run is None:
            return None
        runs.get(self._environment.store, run)
        with self._environment.store.reading() as connection:
            return runs.as_of(connection, run)
