"""The stages of a run that write: the cache, and then the outputs."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

import sqlalchemy as sa

from deltadesk.core.cache import writer
from deltadesk.core.cache.detector import Memory
from deltadesk.core.cache.keys import same_key
from deltadesk.core.cache.objects import find_object, record_name
from deltadesk.core.cache.plan import Checkpoint, Plan
from deltadesk.core.cache.withheld import NOTHING, Decider, after_undo, after_write, load_withheld, without_undone
from deltadesk.core.cache.writer import move_checkpoint
from deltadesk.core.config.cache import CacheSettings
from deltadesk.core.engine.dataset import Dataset
from deltadesk.core.engine.engine import Engine
from deltadesk.core.errors import counted
from deltadesk.core.outputs.base import delivery_order
from deltadesk.core.outputs.delivery.cursors import outputs_with_refused_records
from deltadesk.core.pipelines.model import Pipeline
from deltadesk.core.results import Kind, Phase, Waiting
from deltadesk.core.runs.lifecycle import ActiveRun
from deltadesk.core.runs.surroundings import surroundings_of
from deltadesk.core.runs.waiting import Keeper, approval_run
from deltadesk.core.steps.context import Halted
from deltadesk.core.steps.step import RecordError, Step, unique_names
from deltadesk.core.store import parquet_tables, runs
from deltadesk.core.store.store import Write

DETECT = "Detect"
WRITE = "Write"


def stages_of(pipeline: Pipeline, *, reads: bool = True, writes: bool = True) -> tuple[str, ...]:
    reading = [pipeline.source.title, *(step.title for step in pipeline.transforms)] if reads else []
    writing = ([DETECT, WRITE] if reads else [WRITE]) if pipeline.cache and writes else []
    order = delivery_order([output.records for output in pipeline.outputs])
    return tuple(unique_names([*reading, *writing, *(pipeline.outputs[index].title for index in order)]))


def cache_step(active: ActiveRun, stage: str) -> Step:
    # A run can still be undone after its pipeline has lost its cache write.
    settings = active.pipeline.settings.cache or CacheSettings.model_construct(object="", key=[])
    return Step(active.run, settings, "cache", ("cache",), stage)


def commit(
    active: ActiveRun,
    step: Step,
    plan: Plan,
    memory: Memory | None = None,
    note: str = "",
    withheld: str | None = None,
    meanwhile: Callable[[Engine], list[Write]] = lambda engine: [],
) -> None:
    """`withheld` is all that the object is to withhold, if the run has changed that.

    `meanwhile` has the cores while the store commits, and gives writes that the run can do without.
    """
    import duckdb

    run, environment = active.run, active.environment
    keep_withheld = _keeping_withheld(active, plan, withheld)
    run.monitor.begin(WRITE)
    run.monitor.turn_to("Writing the cache", Phase.WRITE)
    chain = (*run.chain, environment.pipeline_id(run.pipeline))
    author = writer.Author(active.result.user, environment.clock(), run.number, note, chain)
    refused: list[tuple[str, str]] = []

    def finish() -> None:
        if not active.committed:
            active.report(waiting=None)
        if refused:
            step.log_problems()

    with ExitStack() as held:
        held.callback(finish)
        with writer.write(run.engine, environment.store, plan, author, run.monitor, memory) as (connection, written):
            refused = [(record_name(key, plan.state), reason) for key, reason in written.refusals.items()]
            step.refuse(plan.state.transaction_type, [(name, f"The store refused it: {why}") for name, why in refused])
            if refused and step.audit.on_error == "abort":
                raise _aborted(step, refused)
            if refused:
                active.shortfalls.append(f"The store refused {counted(len(refused), 'record')}.")
            run.monitor.turn_to("Saving the history")
            synced = written.synced
            step.count(
                plan.state.transaction_type,
                inserted=synced.inserts.successful,
                updated=synced.updates.successful,
                deleted=synced.deletes.successful,
            )
            step.summarise()
            active.report(synced=synced, planned=None)
            waiting = keep_withheld(connection, bool(synced.overall.successful))
            if waiting and active.result.kind in (Kind.RUN, Kind.APPROVAL):
                active.report(waiting=waiting)
                records = counted(waiting.records, "record")
                active.shortfalls.append(f"Changes to {records} wait for approval, as run {waiting.run}.")
            active.record_commit(connection)
            later = held.enter_context(run.engine.meanwhile(meanwhile))
        active.mark_committed()
        with suppress(duckdb.Error, OSError, MemoryError):
            active.write_later(*later.result())
    step.say("sync", synced.summary(plan.object))


def _keeping_withheld(
    active: ActiveRun, plan: Plan, withheld: str | None
) -> Callable[[sa.Connection, bool], Waiting | None]:
    """Gives the work for the write's own transaction, once the changes have their outcomes."""
    environment, engine, result = active.environment, active.run.engine, active.result
    with environment.store.reading() as connection:
        before = find_object(connection, plan.object)
        stored = load_withheld(engine, connection, before)
    by = Decider(environment.user, environment.clock(), result.run)
    # If this is the approval run itself, it stops presenting the changes that wait.
    held = None if result.kind == Kind.APPROVAL or stored == NOTHING else approval_run(environment, plan.object)
    keeper = Keeper(
        environment, engine, active.pipeline, result.parameters, by, held, active.run.sensitive, active.run.chain
    )
    undone = runs.get(environment.store, result.undoes) if result.undoes else None

    def keep(connection: sa.Connection, written: bool) -> Waiting | None:
        left = withheld or stored
        if before.state.key and not same_key(before.state.key, plan.state.key):
            left = NOTHING  # All of it is filed under the old keys.
        if undone and undone.undoes:
            left = without_undone(left, undone.undoes)
        elif undone and undone.kind != Kind.EDIT:
            left = after_undo(engine, left, plan, replace(by, run=undone.run))
        elif plan.origin == "run":
            left = after_write(engine, left, plan, by)
        return keeper.keep(connection, plan.object, stored, left, written=written)

    return keep


def commit_nothing(active: ActiveRun) -> None:
    """A run without a cache write passes the same point of no return before its outputs start."""
    with active.environment.store.writing(active.monitor.wait_for) as connection:
        active.record_commit(connection)
    active.mark_committed()


def _aborted(step: Step, refused: list[tuple[str, str]]) -> RecordError:
    name, reason = refused[0]
    others = f" It refused {counted(len(refused) - 1, 'more record')}." if len(refused) > 1 else ""
    return RecordError(
        f"{step.name}: the store refused the record {name}: {reason}.{others}",
        remedy="Correct the data, or set this step's action on error to Reject Record.",
        setting=("cache", "audit", "on_error"),
    )


def deliver(active: ActiveRun, accepted: Dataset | None, checkpoint: Checkpoint | None = None) -> None:
    """`accepted` is None for a run that read no source, such as an undo."""
    run, buckets = active.run, accepted.buckets if accepted else {}
    if active.pipeline.settings.outputs:
        from deltadesk.core.outputs.delivery.steps import deliver_all

        surroundings = surroundings_of(active.pipeline, active.environment, active.result.parameters)
        _forget_until_delivered(active, buckets)
        delivered = deliver_all(run, surroundings, surroundings.in_order(), accepted, active.snapshot)
        active.shortfalls += delivered.shortfalls
        if not delivered.complete:
            return
    for parquet, relation in buckets.items():
        active.write_later(parquet_tables.storing(run.engine, parquet, run.engine.table(f"FROM {relation}")))
    if checkpoint:
        active.write_later(lambda connection: move_checkpoint(connection, checkpoint))


def retry_set_aside(active: ActiveRun, halt: Halted) -> None:
    """For a run that a gate halted. It stays halted, and says so if a destination still refuses."""
    surroundings = surroundings_of(active.pipeline, active.environment, active.result.parameters)
    if owed := outputs_with_refused_records(surroundings):
        from deltadesk.core.outputs.delivery.steps import deliver_all

        commit_nothing(active)
        shortfalls = deliver_all(active.run, surroundings, owed, None, active.snapshot).shortfalls
        raise Halted(" ".join([str(halt), *(shortfalls or ["The records that were set aside have been delivered."])]))


def _forget_until_delivered(active: ActiveRun, buckets: Mapping[str, str]) -> None:
    """Take the objects that this run let through out of their buckets, before any output receives them.

    Otherwise data that went back to its remembered state after a broken delivery would be halted, though some
    outputs hold the state between.
    """
    run = active.run
    if not buckets:
        return
    untouched = {
        parquet: parquet_tables.pack(run.engine, run.engine.table(f"FROM {bucket} WHERE run <> {run.number}"))
        for parquet, bucket in buckets.items()
    }
    with active.environment.store.writing(active.monitor.wait_for) as connection:
        for parquet, packed in untouched.items():
            parquet_tables.put(connection, parquet, packed)
