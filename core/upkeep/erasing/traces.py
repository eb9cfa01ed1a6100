"""Finding all that the store has of one record, under each key that it has had."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from deltadesk.core.cache import journal, links, reading
from deltadesk.core.cache.decisions import decisions_parquet
from deltadesk.core.cache.encoding import split, without_slots
from deltadesk.core.cache.keys import in_key_order, key_values, same_key
from deltadesk.core.cache.objects import CacheObject, ObjectState
from deltadesk.core.cache.plan import REAL
from deltadesk.core.cache.withheld import State
from deltadesk.core.config.names import fold
from deltadesk.core.engine import cells
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.rejects.corrections import Correction, stored_corrections
from deltadesk.core.rejects.inbox import rejects_parquet, unfiled_parquets
from deltadesk.core.runs.plans import changes_parquet
from deltadesk.core.steps.problems import MASK
from deltadesk.core.store import parquet_tables, pipelines, tables
from deltadesk.core.upkeep.belongings import Belongings
from deltadesk.core.upkeep.erasing.users import User
from deltadesk.core.upkeep.erasing.words import Words, is_telling, texts_in

_JSON_VALUE = r'"(?:[^"\\]|\\.)*"|-?[0-9.]+'


@dataclass
class Traces:
    keys: dict[str, tuple[str, ...]]  # each with the fields that it was made of
    words: Words = field(default_factory=lambda: Words((), ()))
    changes: str = ""  # a table of its rows in the journal, with `commit_id`
    last: dict[str, str] = field(default_factory=dict)  # for each key, the record as it last was in the cache
    is_cached: bool = False
    is_planned: bool = False  # whether a plan or a decision has it
    rejects: dict[str, list[str]] = field(default_factory=dict)  # their ids, by Parquet table
    keyless: list[dict[str, str | None]] = field(default_factory=list)  # its rejected source rows without a key
    attachments: set[str] = field(default_factory=set)
    corrections: list[Correction] = field(default_factory=list)
    pipelines: list[str] = field(default_factory=list)  # the ids of those that have written the object
    users: Sequence[User] = ()
    others_with_values: set[str] = field(default_factory=set)  # pipelines whose own source gave a reject one
    has_shared_past: bool = False  # under an earlier key, which another record has taken over

    @property
    def has_key(self) -> str:
        """SQL over a column `key`."""
        return among("key", self.keys)

    @property
    def readers(self) -> list[str]:
        """The ids of the other pipelines whose messages name the record as its own do."""
        return sorted({user.id for user in self.users if user.keeps_key})

    @property
    def reject_ids(self) -> set[str]:
        return {one for ids in self.rejects.values() for one in ids}

    def add_reject(self, parquet: str, reject: str, files: str | None) -> None:
        self.rejects.setdefault(parquet, []).append(reject)
        self.attachments.update(file["copy"] for file in json.loads(files or "[]") if "copy" in file)


def among(column: str, texts: Iterable[str]) -> str:
    return f"coalesce({column} IN ({listed(map(literal, texts)) or 'NULL'}), false)"


def has_key(record: Mapping[str, Any], keys: Mapping[str, tuple[str, ...]]) -> bool | None:
    """Whether the record has one of the keys. None if it has no key at all."""
    texts = {fold(name): None if value is None else cells.display(value) for name, value in record.items()}
    wanted = (_folded_parts(key, fields) for key, fields in keys.items())
    told = [key.items() <= texts.items() for key in wanted if key.keys() <= texts.keys() and any(map(texts.get, key))]
    return any(told) if told else None


def _folded_parts(key: str, fields: tuple[str, ...]) -> dict[str, str | None]:
    return {fold(name): text for name, text in key_values(key, fields).items()}


def find_traces(
    engine: Engine,
    connection: sa.Connection,
    cached: CacheObject,
    key: str,
    own: Belongings,
    users: Sequence[User],
    attached: Sequence[Mapping[str, str]],
) -> Traces:
    linked = links.linked_keys(engine, connection, cached, key)
    traces = Traces(dict.fromkeys([key, *linked], cached.state.key), users=users)
    _add_earlier_keys(engine, connection, cached, own.commits, traces)
    uses = tables.version_uses.c
    traces.pipelines = list(connection.scalars(sa.select(uses.pipeline).where(uses.object == cached.name).distinct()))
    traces.changes = _journal_rows(engine, connection, own.commits, traces.keys)
    names, values = _names_and_parts(traces.keys)
    for one, fields in traces.keys.items():
        parts = _folded_parts(one, fields)
        same = (link for link in attached if link.keys() == parts.keys())
        names.update(", ".join(f"{name} {parts[by]}" for by, name in link.items() if parts[by]) for link in same)
    for data in _versions(engine, connection, cached, own, traces):
        values.update(text for cell in data.split("\t") for text in texts_in(cells.decode(cell)))
    others = _other_records(engine, connection, cached, traces)
    traces.words = Words(names, _unshared(engine, others, values))
    values |= _find_rejects(engine, connection, own, traces, names)
    _find_rejects_of_others(engine, connection, cached, own, traces)
    traces.corrections = [one for one in stored_corrections(connection) if _is_for(connection, one, cached, traces)]
    values.update(texts_in([[made.wrong, made.right, made.record, made.child] for made in traces.corrections]))
    traces.words = Words(names, _unshared(engine, others, values))
    return traces


def traces_of_keys(
    engine: Engine,
    connection: sa.Connection,
    cached: CacheObject,
    keys: Iterable[str],
    own: Belongings,
    users: Sequence[User],
) -> Traces:
    """What an erasure's own delete, which holds nothing else, may have left."""
    traces = Traces(dict.fromkeys(keys, cached.state.key), users=users)
    names, values = _names_and_parts(traces.keys)
    others = _other_records(engine, connection, cached, traces)
    traces.words = Words(names, _unshared(engine, others, values))
    _find_rejects_of_others(engine, connection, cached, own, traces)
    return traces


def _other_records(engine: Engine, connection: sa.Connection, cached: CacheObject, traces: Traces) -> str:
    return f"(FROM {reading.all_records(engine, connection, cached)} WHERE NOT {traces.has_key})"


def _names_and_parts(keys: Mapping[str, tuple[str, ...]]) -> tuple[set[str], set[str]]:
    names, values = set[str](), set[str]()
    for one, fields in keys.items():
        parts = key_values(one, fields)
        values.update(filter(None, parts.values()))
        names.add(", ".join(f"{name} {text}" for name, text in parts.items() if text is not None))
        names.add(", ".join(f"{name} {text or '(empty)'}" for name, text in parts.items()))
    return names, values


def _journal_rows(engine: Engine, connection: sa.Connection, commits: Sequence[int], keys: Iterable[str]) -> str:
    """By the parts' key ranges, as the index lacks the rows that changed nothing."""
    keys = list(keys)
    may_hold = sa.or_(*(sa.literal(key).between(tables.parts.c.first_key, tables.parts.c.last_key) for key in keys))
    stored = journal.stored_parts(connection, commits, may_hold)
    read = journal.read_parts(engine, ((commit, row.position, parquet_tables.intact(row)) for commit, row in stored))
    return engine.table(f"FROM {read} WHERE {among('key', keys)}")


def _add_earlier_keys(
    engine: Engine, connection: sa.Connection, cached: CacheObject, commits: Sequence[int], traces: Traces
) -> None:
    """A change of key files each record again. The old and the new one agree in the fields of one of the keys."""
    column, later = tables.commits.c, cached.state.key
    reshaping = journal.commits_where(connection, column.object_id == cached.id, column.state_before.is_not(None))
    for commit in reversed(reshaping):
        earlier = ObjectState.from_json(commit.state_before or "{}").key or later
        if not same_key(earlier, later):
            changes = engine.table(f"FROM {journal.entries(engine, connection, [commit])} WHERE {REAL}")
            agree = " OR ".join(
                f"nullif({only(cached.state, key, 'old.before')}, '') = {only(cached.state, key, 'new.after')}"
                for key in (earlier, later)
            )
            pairs = f"{changes} old, (FROM {changes} WHERE {traces.has_key}) new"
            for key in engine.column(f"SELECT DISTINCT old.key FROM {pairs} WHERE {agree}"):
                since = _journal_rows(engine, connection, [one for one in commits if one >= commit.id], [key])
                if key not in traces.keys and engine.count(since, "after IS NOT NULL"):
                    traces.has_shared_past = True
                else:
                    traces.keys.setdefault(key, earlier)
        later = earlier


def only(state: ObjectState, fields: Iterable[str], data: str) -> str:
    """SQL for a stored record with nothing but these fields."""
    return without_slots(data, set(range(len(state.fields))) - state.slots(tuple(fields)))


def _versions(
    engine: Engine, connection: sa.Connection, cached: CacheObject, own: Belongings, traces: Traces
) -> Iterator[str]:
    """Each stored form of the record. It also notes the last, and where it was met."""
    is_history = f"note IS DISTINCT FROM {literal(journal.ERASED)}"
    history = f"SELECT key, before, after, outcome, commit_id FROM {traces.changes} WHERE {is_history}"
    if baseline := parquet_tables.load(engine, connection, journal.baseline_parquet(cached.id)):
        history += f" UNION ALL SELECT key, before, after, outcome, 0 FROM {baseline} WHERE {traces.has_key}"
    last = f"SELECT key, arg_max(coalesce(after, before), commit_id) FROM ({history}) WHERE {REAL} GROUP BY key"
    held = sa.select(tables.records.c.key, tables.records.c.data).filter_by(object_id=cached.id)
    now = dict(connection.execute(held.where(tables.records.c.key.in_(traces.keys))).all())
    traces.last, traces.is_cached = dict(engine.rows(last)) | now, bool(now)
    yield from now.values()
    has_plan = tables.runs.c.object == cached.name, tables.runs.c.plan.is_not(None)
    waiting = connection.scalars(sa.select(tables.runs.c.id).where(*has_plan))
    queries = [history]
    for parquet in (*map(changes_parquet, waiting), *(decisions_parquet(cached, state) for state in State)):
        if (table := parquet_tables.load(engine, connection, parquet)) and engine.count(table, traces.has_key):
            traces.is_planned = True
            queries.append(f"FROM {table} WHERE {traces.has_key}")
    for query in queries:
        yield from (data for data in engine.column(f"SELECT DISTINCT unnest([before, after]) FROM ({query})") if data)


def _find_rejects(
    engine: Engine, connection: sa.Connection, own: Belongings, traces: Traces, names: set[str]
) -> set[str]:
    """Returns their values. One whose key was never read is the record's if it has a telling value."""
    handles = [
        ",".join(cells.encode(key_values(key, fields)[name]) for name in in_key_order(fields))
        for key, fields in traces.keys.items()
    ]
    is_own = f"{traces.has_key} OR (key IS NULL AND {among('handle', handles)})"
    runs, values = {f"rejects/{run}" for run in own.runs}, set[str]()
    filed = (name for inbox in own.inboxes for name in parquet_tables.names_under(connection, f"inbox/{inbox}"))
    for parquet in (*filed, *runs.intersection(unfiled_parquets(connection))):
        table = parquet_tables.load(engine, connection, parquet)
        query = f"SELECT id, name, source, reasons, files, {is_own} AS is_own FROM {table} WHERE is_own OR key IS NULL"
        for reject, name, source, reasons, files, by_key in engine.each_row(query):
            found = [row["values"] for row in json.loads(source or "[]")]
            found += [[reason.get("value"), reason.get("whole")] for reason in json.loads(reasons or "[]")]
            if by_key or traces.words.are_within(found):
                traces.add_reject(parquet, reject, files)
                values.update(texts_in(found))
                for row in json.loads(source or "[]") if not by_key else ():
                    lasting = {field: text for field, text in row["values"].items() if field not in row["ignored"]}
                    if not row["order"][1] and lasting not in traces.keyless and traces.words.are_within(lasting):
                        traces.keyless.append(lasting)
                names.update([name] if name and MASK not in name else [])
    return values


def _find_rejects_of_others(
    engine: Engine, connection: sa.Connection, cached: CacheObject, own: Belongings, traces: Traces
) -> None:
    """One that was read from the object, or from its events, is the record itself. Any other is its own source's."""
    inboxes = connection.execute(pipelines.with_names(tables.inboxes).where(tables.inboxes.c.name.not_in(own.inboxes)))
    places = {
        name: inbox.pipeline
        for inbox in inboxes.all()
        for name in parquet_tables.names_under(connection, f"inbox/{inbox.name}")
    }
    unfiled = [int(name.partition("/")[2]) for name in unfiled_parquets(connection)]
    theirs = tables.runs.c.id.in_(set(unfiled).difference(own.runs))
    for run, pipeline in connection.execute(sa.select(*tables.runs.c["id", "pipeline"]).where(theirs)).all():
        places[rejects_parquet(run)] = pipelines.name_of(connection, pipeline)
    for parquet, pipeline in places.items():
        query = f"""
            SELECT id, source, files, origin = {literal(cached.name)} AS is_read
            FROM {parquet_tables.load(engine, connection, parquet)}
            WHERE is_read OR {traces.words.may_be_in("source")}"""
        for reject, source, files, is_read in engine.each_row(query):
            rows = json.loads(source or "[]")
            tops = [has_key(row["values"], traces.keys) for row in rows if is_read and not row["order"][1]]
            if any(tops) or traces.words.are_within([row["values"] for row in rows]):
                if any(tops) or None in tops:
                    traces.add_reject(parquet, reject, files)
                else:
                    traces.others_with_values.add(pipeline)


def _is_for(connection: sa.Connection, one: Correction, cached: CacheObject, traces: Traces) -> bool:
    if pipelines.id_of(connection, one.pipeline) in {user.id for user in traces.users if user.reads}:
        is_its = one.reject in traces.reject_ids or has_key(one.record, traces.keys)
        return bool(one.record and is_its) or traces.words.are_within(one.wrong)
    if not one.parameters.items() <= cached.state.parameters.items():
        return False
    if pipelines.id_of(connection, one.pipeline) not in traces.pipelines:
        return False
    if not one.record:  # It is for every record, and so stays unless it tells of this one.
        return traces.words.are_within([one.wrong, one.right])
    own = {fold(name): text for name, text in one.record.items()}
    keys = (_folded_parts(key, fields) for key, fields in traces.keys.items())
    return one.reject in traces.reject_ids or any(key.items() <= own.items() for key in keys)


def _unshared(engine: Engine, others: str, values: set[str]) -> set[str]:
    """Those that none of the records `others` has. A town or a status tells nothing about one person."""
    spelt = {cells.encode(value)[1:-1]: value for value in values}
    wanted = engine.load_lines((f"{text}\n" for text in spelt), {"text": "VARCHAR"})
    found = engine.rows(f"""
        SELECT DISTINCT text FROM (
            SELECT trim(unnest(if(cell[1] IN ('[', '{{'), regexp_extract_all(cell, '{_JSON_VALUE}'), [cell])), '"')
                   AS text
            FROM (SELECT unnest({split("data")}) AS cell FROM {others}))
        SEMI JOIN {wanted} USING (text)
    """)
    return values - {spelt[text] for (text,) in found}


def found_elsewhere(connection: sa.Connection, cached: CacheObject, words: Words) -> list[str]:
    """The other objects that have one of the record's longest values."""
    longest = sorted(filter(is_telling, words.values), key=len)[-20:]
    column, known = tables.records.c, tables.objects.c
    holds = sa.or_(sa.false(), *(column.data.contains(cells.encode(value), autoescape=True) for value in longest))
    has_one = sa.exists().where(column.object_id == known.id, holds)
    return list(connection.scalars(sa.select(known.name).where(known.id != cached.id, has_one).order_by(known.name)))
