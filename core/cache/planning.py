"""From a run's records to its plan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import sqlalchemy as sa

from deltadesk.core.cache import detector, reading
from deltadesk.core.cache.admission import admit, rejected_keys
from deltadesk.core.cache.columns import column_changes, survey_columns
from deltadesk.core.cache.comparison import Comparison, Mode, first_changes
from deltadesk.core.cache.detector import Memory, load_memory
from deltadesk.core.cache.encoding import encoded
from deltadesk.core.cache.lookalikes import know_rejected_keys, with_known_keys
from deltadesk.core.cache.objects import CacheObject, ObjectState, extended
from deltadesk.core.cache.plan import Plan
from deltadesk.core.config.cache import CacheSettings
from deltadesk.core.config.names import did_you_mean
from deltadesk.core.engine.dataset import Dataset, Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.errors import counted
from deltadesk.core.results import ColumnChanges, Detected, Phase
from deltadesk.core.steps.step import Step


@dataclass(frozen=True)
class Planned:
    """A plan, and what the guard needs to judge it."""

    plan: Plan
    before: CacheObject
    memory: Memory
    accepted: Dataset
    rejected_keys: str
    filled: dict[str, int]  # accepted records with a value, for each of the source's columns
    columns: ColumnChanges
    whole: bool  # the records are all that the source has
    fingerprints: str  # a relation (_row, key, fingerprint), before any key took the cache's spelling
    with_skipped: Callable[[], Table]  # the accepted records, and those of the rows that were skipped


@dataclass(frozen=True)
class Unskipped:
    """For a run that skipped rows: the detector's memory, and the `rest` of it without their records."""

    memory: Memory
    rest: str
    version: int  # of the object when the rows were chosen


def plan_write(
    step: Step,
    connection: sa.Connection,
    cached: CacheObject,
    settings: CacheSettings,
    dataset: Dataset,
    mode: Mode,
    unskipped: Unskipped | None = None,
) -> Planned:
    run, engine = step.run, step.engine
    records_in = counted(step.result.records_in, "record")
    run.monitor.turn_to(f"Looking for changes in {records_in}", Phase.DETECT, one_statement=True)
    key = [dataset.top.column(name, ("cache", "key")) for name in settings.key]
    state = replace(
        cached.state,
        fields=extended(cached.state.fields, dataset.top),
        key=tuple(settings.key),
        ignore=tuple(settings.ignore),
        transaction_type=dataset.top.type,
        parameters=run.parameters,
        pipeline=run.environment.pipeline_id(run.pipeline),
        workspace=run.environment.workspace_id,
        shape=dataset.origin.shape,
        log_keys=tuple(settings.audit.log_keys),
    )
    _check_ignored(step, settings, state)
    records = encoded(engine, dataset.top, state, state.ignore)
    columns_in = [column for column in dataset.top.columns if not column.holds_messages]
    run.skipping.assume("The fields have changed.", lambda: [(state.slot(c.name), c.type) for c in columns_in])
    if run.skipping.remembers and cached.version:
        records = engine.table(f"SELECT _row, key, fingerprint FROM {records}")
    fingerprints, memory = records, unskipped.memory if unskipped else load_memory(engine, connection, cached.id)
    remembered = unskipped.rest if unskipped else memory.relation
    marks = reading.marked_keys(engine, connection, cached)
    with _minding_skipped_rows(step, cached, records, unskipped):
        sides = _sides(step, cached, state, mode, records, remembered, marks)
        is_comparable = cached.version and mode.deletes and state.same_form(cached.state)
        if is_comparable and (known := with_known_keys(engine, dataset, key, sides)):
            dataset, records = known, encoded(engine, known.top, state, state.ignore)
            sides = _sides(step, cached, state, mode, records, remembered, marks)
        accepted = step.finish(admit(step, dataset, key, sides.seen))
        rejected = rejected_keys(run, key)
        if is_comparable:
            know_rejected_keys(engine, rejected, dataset, sides)
        if cached.version:
            comparison = Comparison(run, connection, cached, state, mode, dataset, sides, marks, rejected)
            changes, detected, drift = comparison.changes()
        else:  # What a first load has seen is its changes.
            changes, detected, drift = sides.seen, Detected(new=step.result.records_out) if mode.detects else None, 0
            fingerprints = f"(SELECT position AS _row, key, fingerprint FROM {changes})"
    run.monitor.update(detected=detected)
    filled = survey_columns(engine, accepted.top)
    skipped = run.skipping.tally(accepted.top.relation, [f"{column.sql} IS NOT NULL" for column in columns_in])
    filled |= {column.name: filled[column.name] + count for column, count in zip(columns_in, skipped, strict=True)}
    if step.result.records_out or not state.columns:
        state = _with_columns(state, filled, whole=mode.deletes and not run.rejected_count)
    restored = engine.count(changes, "detected IS NULL AND operation IS NOT NULL") if mode.detects else 0
    plan = Plan(cached.name, cached.version, "run", changes, state, detected, drift, restored)
    columns = column_changes(engine, cached, plan, filled) if run.read else ColumnChanges()

    def with_skipped() -> Table:
        return run.skipping.whole(accepted).top

    return Planned(plan, cached, memory, accepted, rejected, filled, columns, mode.detects, fingerprints, with_skipped)


@contextmanager
def _minding_skipped_rows(step: Step, cached: CacheObject, records: str, unskipped: Unskipped | None) -> Iterator[None]:
    """The run starts over if a skipped row has a part in the comparison after all."""
    if not unskipped:
        yield
        return
    if cached.version != unskipped.version:
        step.run.skipping.cannot_skip("The cache was written while the source was read.")
    new_keys = step.engine.table(f"SELECT key FROM {records} ANTI JOIN {unskipped.rest} USING (key)")
    taken = f"{unskipped.memory.relation} SEMI JOIN {new_keys} USING (key)"
    with step.engine.meanwhile(lambda second: second.count(taken)) as twins:
        yield
        if twins.result():
            step.run.skipping.cannot_skip("A row has the key of another.")


def _sides(
    step: Step, cached: CacheObject, state: ObjectState, mode: Mode, records: str, memory: str, marks: str
) -> detector.Sides:
    if not cached.version:
        return detector.Sides(first_changes(step.engine, records, mode), memory)
    if not (mode.detects and state.same_form(cached.state)):
        return detector.every_record(step.engine, records, memory)
    count = step.result.records_in - step.result.filtered - step.run.skipping.count
    sides = detector.without_unchanged(step.engine, records, count, memory, marks)
    sides = replace(sides, matched=sides.matched + step.run.skipping.count)
    step.run.monitor.update(compared=sides.matched)
    return sides


def _check_ignored(step: Step, settings: CacheSettings, state: ObjectState) -> None:
    """A source may well lack the field today, so this is no error."""
    for name in settings.ignore:
        if state.slot(name) is None and step.run.read:
            nearest = did_you_mean(name, (field.name for field in state.fields))
            step.warn(f'There is no field "{name}" to ignore. {nearest}'.strip(), always_log=True)


def note_corrections(engine: Engine, changes: str, dataset: Dataset, corrected: str) -> None:
    """`corrected` has (_line, note). Without it the history would say that a corrected value came from the source."""
    lines = " UNION ".join(f"SELECT _root, _line FROM {table.relation}" for table in dataset.top.walk())
    engine.execute(f"""
        UPDATE {changes} SET note = corrected.text FROM (
            SELECT _root, string_agg(DISTINCT text, ' ' ORDER BY text) AS text FROM ({lines})
            JOIN (SELECT _line, note AS text FROM {corrected}) USING (_line) GROUP BY _root
        ) corrected WHERE position = corrected._root
    """)


def _with_columns(state: ObjectState, filled: dict[str, int], *, whole: bool) -> ObjectState:
    """Part of a source says nothing about a column that it happens to leave empty."""
    still_filled = () if whole else tuple(name for name in state.filled if name in filled)
    now_filled = tuple(name for name, count in filled.items() if count or name in still_filled)
    return replace(state, columns=tuple(filled), filled=now_filled)
