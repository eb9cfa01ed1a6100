"""An erasure from the request to the receipt, and letting an erased record in again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from deltadesk.core.cache import erased, journal, keeping_out, writer
from deltadesk.core.cache.encoding import decode_values
from deltadesk.core.cache.keys import same_key
from deltadesk.core.cache.objects import CacheObject, existing_object, record_name
from deltadesk.core.cache.plan import REAL, changes_table
from deltadesk.core.cache.record_names import name_fields
from deltadesk.core.engine import cells
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.environment import Environment
from deltadesk.core.errors import DeltaDeskError, SettingError, counted
from deltadesk.core.logs.moving import earlier_logs
from deltadesk.core.outputs.delivery.cursors import delivery_lock
from deltadesk.core.pipelines.files import load_pipeline
from deltadesk.core.policy.sensitive import Sensitivity
from deltadesk.core.policy.versions import Subject
from deltadesk.core.reports.document import local_time
from deltadesk.core.requests import DeliverRequest
from deltadesk.core.results import Kind, RunResult, Status
from deltadesk.core.runs.surroundings import surroundings_of
from deltadesk.core.store import parquet_tables, runs, tables, trail
from deltadesk.core.upkeep.approving import Details, Mandate, Outcome, ask, needs_approval
from deltadesk.core.upkeep.belongings import Belongings, belongings, output_places
from deltadesk.core.upkeep.erasing import history
from deltadesk.core.upkeep.erasing.finishing import finish_erasures, left_outside, store_copies
from deltadesk.core.upkeep.erasing.state import Eraser, waiting_plans
from deltadesk.core.upkeep.erasing.traces import Traces, find_traces, found_elsewhere, only
from deltadesk.core.upkeep.erasing.users import links_of, plans_of_users, users_of, users_standing_still
from deltadesk.core.upkeep.standstill import UNCHANGED, standstill


@dataclass(frozen=True)
class Extent:
    """What an erasure would do."""

    record: str  # such as `id 42`
    erased: tuple[str, ...]
    effects: tuple[str, ...]
    out_of_reach: tuple[str, ...]
    needs_colleague: bool
    known_as: str = ""  # its name, which helps to make sure of it but is written nowhere

    @property
    def title(self) -> str:
        return f"{self.record} ({self.known_as})" if self.known_as else self.record


@dataclass(frozen=True)
class _Found:
    cached: CacheObject
    own: Belongings
    traces: Traces
    plans: list[RunResult]
    extent: Extent


def extent_of(environment: Environment, name: str, key: str) -> Extent:
    with Engine() as engine:
        return _find(environment, engine, name, key).extent


def erase(environment: Environment, name: str, key: str, note: str) -> Outcome:
    """The message is the receipt, unless it waits."""
    return _request(environment, name, key, note, "erase")


def readmit(environment: Environment, name: str, key: str, note: str) -> Outcome:
    return _request(environment, name, key, note, "readmit")


def carry_out(environment: Environment, details: Details, mandate: Mandate) -> str:
    name = details["object"]
    with ExitStack() as held:
        held.enter_context(standstill(environment, None, [name]))
        engine = held.enter_context(Engine())
        with environment.store.reading() as connection:
            cached = existing_object(connection, name)
        if not same_key(cached.state.key, details["fields"]):
            raise DeltaDeskError(f"The key of {name} has changed since this was asked for.", UNCHANGED, "Ask again.")
        if "readmit" in details:
            return _readmit(environment, engine, cached, details["readmit"], mandate)
        users = users_of(environment, cached)
        held.enter_context(users_standing_still(environment, users, name))
        found = _find(environment, engine, name, details["erase"])
        for cursor in sorted({*found.own.cursors, *(cursor for user in users for cursor in user.cursors)}):
            held.enter_context(environment.store.lock(delivery_lock(cursor)))
        receipt = _erase(environment, engine, found, mandate)
    finish_erasures(environment, wipes_anyway=True)
    return "\n".join(receipt)


def delivered(environment: Environment, name: str, receipt: str, deliver: Callable[[DeliverRequest], RunResult]) -> str:
    """Have the outputs get the delete, and add to the receipt what is still to do then."""
    subject, left = Subject.of_object(environment, name), []
    with environment.store.reading() as connection:
        is_owed = connection.scalar(sa.select(sa.func.max(tables.erasures.c.deletion)))
    with suppress(DeltaDeskError):
        pipeline = load_pipeline(environment.folder, subject.pipeline)
        if is_owed and pipeline.settings.outputs and pipeline.object_name(subject.parameters) == name:
            result = deliver(DeliverRequest(subject.pipeline, dict(subject.parameters)))
            left += [result.message] * (result.status != Status.SUCCEEDED)
    left += dict.fromkeys(finish_erasures(environment))
    return "\n".join([receipt, *(_section("Still to do, which every run takes up", left) if left else ())])


def _request(environment: Environment, name: str, key: str, note: str, verb: str) -> Outcome:
    environment.store.require_writable()
    if not note.strip():
        raise SettingError("The trail must say why.", UNCHANGED, "Give a reason, such as the request's number.")
    state, subject = Sensitivity(environment).state_of(name), Subject.of_object(environment, name)
    details = {"object": name, "fields": state.key, verb: key}
    if not needs_approval(environment, subject):
        return Outcome(carry_out(environment, details, Mandate(environment.user, note)))
    record = record_name(key, state)
    if verb == "erase":
        extent = extent_of(environment, name, key)
        what = f"Erase the record {record} from {name} for good: {'; '.join(extent.erased)}. {' '.join(extent.effects)}"
    else:
        with environment.store.reading() as connection, Engine() as engine:
            _without_key(engine, connection, existing_object(connection, name), key)
        what = f"Stop keeping the erased record {record} from {name}."
    return ask(environment, subject, Kind.ERASURE, details, what, note)


def _find(environment: Environment, engine: Engine, name: str, key: str) -> _Found:
    subject = Subject.of_object(environment, name)
    shown = Sensitivity(environment).state_of(name)
    places, record = output_places(environment, [subject]), record_name(key, shown)
    with environment.store.reading() as connection:
        cached = existing_object(connection, name)
    users, attached = users_of(environment, cached), links_of(environment, subject)
    with environment.store.reading() as connection:
        own = belongings(environment, connection, [name], None, places)
        traces = find_traces(engine, connection, cached, key, own, users, attached)
        beyond = tuple(_out_of_reach(environment, connection, cached, traces))
        is_kept_out = engine.count(erased.erased_keys(engine, connection, cached.id), _is_key(connection, cached, key))
    waiting = (*waiting_plans(environment, name, traces), *plans_of_users(environment, engine, users, traces.words))
    plans = list({plan.run: plan for plan in waiting}.values())
    counts = (
        (engine.count(traces.changes, f"{REAL} AND note IS DISTINCT FROM {literal(journal.ERASED)}"), "past change"),
        (len(traces.keys) - 1, "other key"),
        (len(traces.reject_ids), "reject"),
        (len(traces.corrections), "correction"),
        (len(traces.attachments), "attachment"),
    )
    gone = ["the record in the cache"] * traces.is_cached + [counted(*count) for count in counts if count[0]]
    gone += ["its changes that wait or were left out"] * traces.is_planned
    if not (gone or traces.last or is_kept_out or _is_named_by_a_failure(environment, name, traces)):
        raise SettingError(f"{name} has nothing of the record {record}.", UNCHANGED, "Check the key.")
    gone.append("its values in the log, and in the messages and notes of runs")
    if using := sorted({user.subject.pipeline for user in users}):
        gone.append(f"its values in the rejects and backlogs of {listed(using)}")
    effects = ["Outputs get a delete."] * bool(traces.last and own.cursors)
    effects.append("If the source still has the record, it is kept out.")
    if discarded := [plan for plan in plans if plan.kind != Kind.APPROVAL and not plan.kind.is_upkeep]:
        effects.append(f"Plans that wait are discarded: {listed(f'run {plan.run}' for plan in discarded)}.")
    if copies := [path.name for path in store_copies(environment) if path.suffix == ".db"]:
        effects.append(f"The workspace's old copies of the store are deleted: {listed(copies)}.")
    slots = [slot for field in name_fields(shown) if (slot := shown.slot(field)) is not None]
    named = decode_values(traces.last.get(key, ""), [slot for slot in slots if not shown.fields[slot].sensitive])
    known_as = " ".join(map(cells.display, named)).strip()
    extent = Extent(record, tuple(gone), tuple(effects), beyond, needs_approval(environment, subject), known_as)
    return _Found(cached, own, traces, plans, extent)


def _is_named_by_a_failure(environment: Environment, name: str, traces: Traces) -> bool:
    """A record that only ever aborted runs is in their messages and the log."""
    failed = runs.find(environment.store, tables.runs.c.object == name, runs.has_status([Status.FAILED]))
    return any(traces.words.are_in(run.message, own=True) for run in failed)


def _out_of_reach(
    environment: Environment, connection: sa.Connection, cached: CacheObject, traces: Traces
) -> Iterator[str]:
    yield "The source itself, and backups, exports and reports that were made earlier."
    yield "Files and messages that outputs have already written or sent, and what receivers did with them."
    if others := found_elsewhere(connection, cached, traces.words):
        yield f"Other objects have some of the same values, and each needs its own erasure: {listed(others)}."
    if having := sorted(traces.others_with_values):
        yield f"Rejects of these pipelines have some of the same values from their own sources: {listed(having)}."
    if any(map(traces.words.are_in, connection.scalars(sa.select(tables.pipeline_versions.c.text)))):
        yield "A pipeline's settings, as they ran, hold one of the record's values."
    if traces.has_shared_past:
        yield "Its history from before the object's key was changed, as another record now has its old key."
    settings = environment.settings
    if environment.store.path is None or settings.logs.connection:
        yield "The database server's own backups, replicas and write-ahead log."
    for earlier in earlier_logs(environment.log_folder, settings, environment.connections):
        if earlier.database is None:
            yield f"An earlier log database, to which no connection leads: {earlier.place}."


def _erase(environment: Environment, engine: Engine, found: _Found, mandate: Mandate) -> list[str]:
    cached, traces, extent, now = found.cached, found.traces, found.extent, environment.clock()
    note, fields = traces.words.erased(mandate.note, own=False), _fields_of_a_delete(environment, cached)
    copies = [path.name for path in store_copies(environment)]
    sections = _section("Erased", extent.erased) + _section("Also", extent.effects)
    sections += _section("Out of DeltaDesk's reach", extent.out_of_reach)
    with environment.store.writing() as connection:
        mandate.finish(connection, "\n".join([f"A record was erased from {cached.name}.", *sections]))
        plans = [plan for plan in found.plans if plan.run != mandate.run]
        Eraser(environment, engine, connection, cached, found.own, traces).erase(plans)
        rewrote = history.remove_changes(engine, connection, cached, traces.changes, traces.keys)
        rewrote |= history.reword_rows(connection, cached, traces)
        entries, notes = history.reword_trail(connection, cached, traces)
        deletion = _tell_outputs(
            engine, connection, cached, traces, fields, writer.Author(mandate.user, now, note=note)
        )
        facts = {"changes": engine.count(traces.changes, REAL), "rewrote": rewrote | entries, "notes_removed": notes}
        number = trail.append(connection, "erasure", now, object=cached.name, **facts, **mandate.facts | {"note": note})
        values = {"traces": left_outside(traces, copies), "deletion": deletion}
        connection.execute(tables.erasures.insert().values(id=number, object_id=cached.id, **values))
        head = trail.head(connection)
    approval = f", approved by {mandate.approver}" if mandate.approver else ""
    return [
        f"The record {extent.record} was erased from {cached.name}.",
        f"{local_time(now)}, by {mandate.user}{approval}. Reason: {note}",
        f"Entry {number} of the trail, with the head {head}",
        *sections,
    ]


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", f"{title}:", *(f"  {line[0].upper()}{line[1:]}" for line in lines)]


def _fields_of_a_delete(environment: Environment, cached: CacheObject) -> set[str]:
    """The key, and any other by which an output knows the record."""
    subject, fields = Subject.of_object(environment, cached.name), set(cached.state.key)
    with suppress(DeltaDeskError):
        pipeline = load_pipeline(environment.folder, subject.pipeline)
        surroundings = surroundings_of(pipeline, environment, subject.parameters)
        fields.update(name for output in surroundings.outputs for name in output.key_fields(surroundings))
    return fields


def _tell_outputs(
    engine: Engine, connection: sa.Connection, cached: CacheObject, traces: Traces, fields: set[str], by: writer.Author
) -> int | None:
    """A delete, also for a record that is gone: its own delete may not have been delivered."""
    last = {key: data for key, data in traces.last.items() if traces.keys[key] == cached.state.key}
    if not last:
        return None
    rows = listed(f"({literal(key)}, {literal(data)}, {at})" for at, (key, data) in enumerate(last.items(), 1))
    changes = changes_table(
        engine,
        f"""SELECT key, position, 'delete' AS operation, 'successful' AS outcome, {literal(journal.ERASED)} AS note,
                   {only(cached.state, fields, "data")} AS before FROM (VALUES {rows}) last(key, data, position)""",
    )
    connection.execute(tables.objects.update().filter_by(id=cached.id).values(changed=by.time))
    row = {"object_id": cached.id, "origin": "action", "changes": len(last), "indexed": True}
    digest = erased.digest_of_changes(engine, changes, erased.salt_of(connection))
    return writer.add_commit(
        connection, by, row, journal.pack(engine, changes), list(last), object=cached.name, rows=digest
    )


def _readmit(environment: Environment, engine: Engine, cached: CacheObject, key: str, mandate: Mandate) -> str:
    said = f"The record is no longer kept out of {cached.name}. It comes back when a run reads it."
    with environment.store.writing() as connection:
        kept = _without_key(engine, connection, cached, key)
        parquet_tables.put(connection, erased.keys_parquet(cached.id), parquet_tables.pack(engine, kept))
        parquet_tables.clear(connection, parquet_tables.derived_parquet(cached.id))
        trail.append(connection, "readmission", environment.clock(), object=cached.name, **mandate.facts)
        mandate.finish(connection, said)
    return said


def _without_key(engine: Engine, connection: sa.Connection, cached: CacheObject, key: str) -> str:
    keys, is_key = erased.erased_keys(engine, connection, cached.id), _is_key(connection, cached, key)
    if not engine.count(keys, is_key):
        raise SettingError(f"No record with this key is kept out of {cached.name}.", UNCHANGED)
    return engine.table(f"FROM {keys} WHERE NOT ({is_key})")


def _is_key(connection: sa.Connection, cached: CacheObject, key: str) -> str:
    return keeping_out.is_entry_of(key, cached.state.key, erased.salt_of(connection))
