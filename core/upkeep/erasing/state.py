"""Taking a record out of the store's present state: the cache, plans, decisions, rejects and what outputs hold."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import sqlalchemy as sa

from deltadesk.core.cache import erased, journal, keeping_out, landmarks
from deltadesk.core.cache.decisions import decisions_parquet
from deltadesk.core.cache.objects import CacheObject
from deltadesk.core.cache.withheld import Decider, State, load_withheld
from deltadesk.core.engine.engine import Engine
from deltadesk.core.environment import Environment
from deltadesk.core.findings.past import forget_records
from deltadesk.core.policy.sensitive import Sensitivity
from deltadesk.core.policy.versions import Subject, pipeline_today
from deltadesk.core.rejects.corrections import drop_correction, put_correction, stored_corrections
from deltadesk.core.rejects.inbox import count_causes, unfiled_parquets
from deltadesk.core.results import Kind, RunResult
from deltadesk.core.runs.holding import drop_plan
from deltadesk.core.runs.plans import saved_plan
from deltadesk.core.runs.waiting import Keeper
from deltadesk.core.store import parquet_tables, pipelines, records, runs, tables
from deltadesk.core.upkeep.belongings import Belongings
from deltadesk.core.upkeep.erasing.backlogs import Backlogs
from deltadesk.core.upkeep.erasing.rows import Row, Rows
from deltadesk.core.upkeep.erasing.traces import Traces, among

# Messages that are kept until the next of their kind.
_LAST_WORDS = (
    tables.delivery_cursors.c.failure,
    tables.alerts.c.problem,
    tables.schedules.c.notice,
    tables.pauses.c.reason,
)


def waiting_plans(environment: Environment, name: str, traces: Traces) -> list[RunResult]:
    """Those that an erasure discards. It puts every plan out of date, and any may hold the source's row."""
    held = runs.find(environment.store, tables.runs.c.object == name, runs.waits_for_review())
    with environment.store.reading() as connection:

        def asks_the_same(run: RunResult) -> bool:
            saved = saved_plan(connection, run.run or 0)
            return bool(saved and run.kind == Kind.ERASURE and saved.deed["details"].get("erase") in traces.keys)

        return [run for run in held if not run.kind.is_upkeep or asks_the_same(run)]


@dataclass(frozen=True)
class Eraser:
    environment: Environment
    engine: Engine
    connection: sa.Connection
    cached: CacheObject
    own: Belongings
    traces: Traces

    def erase(self, plans: list[RunResult]) -> None:
        self._from_cache()
        self._from_plans(plans)
        self.from_rejects()
        self._from_corrections()
        self._from_outputs()
        self._from_gates()
        self._keep_out()

    def _from_cache(self) -> None:
        connection, own, traces = self.connection, self.cached.id, self.traces
        for table in (tables.records, tables.drift_marks):
            records.delete_rows(connection, table, own, [(key,) for key in traces.keys])
        landmarks.start_afresh(connection, own)
        for parquet in (*parquet_tables.names_under(connection, f"memory/{own}"), journal.baseline_parquet(own)):
            self._rows.remove(parquet, traces.has_key)
        parquet_tables.clear(connection, parquet_tables.derived_parquet(own))
        forget_records(self.engine, connection, self.cached.name, traces.keys)

    def _from_plans(self, plans: list[RunResult]) -> None:
        engine, connection, cached, environment = self.engine, self.connection, self.cached, self.environment
        stored = load_withheld(engine, connection, cached)
        for plan in plans:
            if plan.kind != Kind.APPROVAL:
                drop_plan(connection, environment, plan, "Discarded, as a record was erased.")
            elif engine.count(State.WAITING.of(stored), self.traces.has_key):  # A new run presents the rest.
                by, pipeline = Decider(environment.user, environment.clock()), pipeline_today(environment, plan)
                sensitive = Sensitivity(environment).names_in(Subject.of_run(plan))
                keeper = Keeper(environment, engine, pipeline, plan.parameters, by, plan, sensitive)
                keeper.keep(connection, cached.name, stored, f"(FROM {stored} WHERE NOT {self.traces.has_key})")
        for state in State:
            self._rows.remove(decisions_parquet(cached, state), self.traces.has_key)
        self._rows.remove(decisions_parquet(cached, "links"), among("old_key", self.traces.keys))

    def from_rejects(self) -> None:
        connection, words = self.connection, self.traces.words
        for parquet, ids in self.traces.rejects.items():
            self._recount(parquet, self._rows.remove(parquet, among("id", ids)))
        users = tables.inboxes.c.pipeline.in_({user.id for user in self.traces.users})
        inboxes = connection.scalars(sa.select(tables.inboxes.c.name).where(users)).all()
        filed = [parquet for name in inboxes for parquet in parquet_tables.names_under(connection, f"inbox/{name}")]
        for parquet in (*filed, *unfiled_parquets(connection)):  # Their errors may quote what was looked up.
            where = words.may_be_in("concat(name, reasons)")
            self._recount(parquet, self._rows.revise(parquet, ["name", "reasons"], where, self._without_quotes))
        readers = sa.select(tables.runs.c.id).where(tables.runs.c.pipeline.in_(self.traces.readers))
        own_runs = set(map(str, [*self.own.runs, *connection.scalars(readers)]))
        for parquet in parquet_tables.names_under(connection, "errors"):
            own = parquet.split("/")[1] in own_runs
            said = """concat('(', record, '): ', cause, ' "', value, '"')"""
            self._remove_where(parquet, said, partial(words.are_in, own=own))

    def _without_quotes(self, reject: Row) -> Row:
        words, reasons = self.traces.words, json.loads(reject["reasons"] or "[]")
        if (new := words.erased_within(reasons, ("value", "whole"), own=False)) != reasons:
            reject = reject | {"reasons": json.dumps(new, ensure_ascii=False)}
        return reject | {"name": reject["name"] and words.erased(reject["name"], own=False)}

    def _recount(self, parquet: str, kept: str | None) -> None:
        _, inbox, *rest = parquet.split("/")
        if kept and rest == ["open"]:
            counts = {"total": self.engine.count(kept), "absent": self.engine.count(kept, "absent")}
            values = {**counts, "causes": count_causes(self.engine, kept), "digest": ""}
            self.connection.execute(tables.inboxes.update().filter_by(name=inbox).values(values))

    def _from_corrections(self) -> None:
        connection, traces = self.connection, self.traces
        for correction in traces.corrections:
            drop_correction(connection, correction)
        for other in stored_corrections(connection):
            own = pipelines.id_of(connection, other.pipeline) in traces.pipelines and not other.record
            name, note = (traces.words.erased(text, own=own) for text in (other.name, other.note))
            if (name, note) != (other.name, other.note):
                put_correction(connection, replace(other, name=name, note=note))

    def _from_outputs(self) -> None:
        connection, words, backlogs = self.connection, self.traces.words, Backlogs(self._rows, self.traces)
        for name in self.own.cursors:
            backlogs.erase(name)
        for user in self.traces.users:
            for name in user.cursors:
                backlogs.erase(name, user)
        for column in _LAST_WORDS:
            (key,) = column.table.primary_key
            for name, text in connection.execute(sa.select(key, column)).all():
                own = name in (*self.traces.pipelines, *self.traces.readers)
                if words.are_in(text, own=own):
                    values = {column: words.erased(text, own=own)}
                    connection.execute(column.table.update().where(key == name).values(values))

    def _from_gates(self) -> None:
        words = self.traces.words
        for pipeline in {*self.traces.pipelines, *(user.id for user in self.traces.users if user.reads)}:
            for parquet in parquet_tables.names_under(self.connection, f"gate/{pipeline}"):
                self._remove_where(parquet, """concat('"', object_id, '"')""", partial(words.are_in, own=True))

    def _keep_out(self) -> None:
        engine, connection = self.engine, self.connection
        salt, (own, *others) = erased.salt_of(connection), self.traces.keys.items()
        entries = [keeping_out.entries(*own, salt, self.traces.keyless)]
        entries += (keeping_out.entries(*other, salt) for other in others)
        table = engine.table(f"""
            FROM {erased.erased_keys(engine, connection, self.cached.id)}
            UNION FROM ({" UNION ALL ".join(entries)}) ORDER BY ALL
        """)
        parquet_tables.put(connection, erased.keys_parquet(self.cached.id), parquet_tables.pack(engine, table))

    def _remove_where(self, parquet: str, text: str, is_its: Callable[[str], bool]) -> None:
        if table := parquet_tables.load(self.engine, self.connection, parquet):
            texts = (found for (found,) in self.engine.each_row(f"SELECT DISTINCT {text} FROM {table}"))
            self._rows.remove(parquet, among(text, filter(is_its, texts)))

    @property
    def _rows(self) -> Rows:
        return Rows(self.engine, self.connection)
