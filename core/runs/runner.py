"""The way of a run: source, transforms, detector, plan, guard, cache write, outputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from deltadesk.core.cache.accepted import as_written
from deltadesk.core.cache.admission import rejected_keys
from deltadesk.core.cache.comparison import Mode
from deltadesk.core.cache.keeping_out import KeepOut
from deltadesk.core.cache.objects import find_object
from deltadesk.core.cache.plan import REAL
from deltadesk.core.cache.planning import Planned, note_corrections, plan_write
from deltadesk.core.cache.sifting import Sifted, Sifting, sift
from deltadesk.core.cache.watched import require_fields
from deltadesk.core.cache.withheld import NOTHING, Decider, count_records
from deltadesk.core.cache.writer import move_checkpoint, one_writer
from deltadesk.core.config.cache import GuardSettings
from deltadesk.core.engine.dataset import Dataset
from deltadesk.core.engine.sql import listed
from deltadesk.core.environment import Environment
from deltadesk.core.errors import DeltaDeskError, SettingError, counted
from deltadesk.core.findings import guard
from deltadesk.core.findings.past import save_activity
from deltadesk.core.pipelines.checking import check_parameters, check_pipeline
from deltadesk.core.pipelines.checkpoints import next_checkpoint, stored_checkpoint
from deltadesk.core.pipelines.files import load_pipeline
from deltadesk.core.pipelines.model import Pipeline
from deltadesk.core.pipelines.renamed_columns import lost_key_columns, lost_key_error
from deltadesk.core.pipelines.shaping import Shaper
from deltadesk.core.policy.approval import needs_colleague, rules_of_run
from deltadesk.core.rejects.corrections import corrections_applied, with_corrections
from deltadesk.core.rejects.filing import rejects_to_store
from deltadesk.core.rejects.logged import logged_errors
from deltadesk.core.requests import RunRequest
from deltadesk.core.results import LostKey, Objection, Phase, RunResult, Status
from deltadesk.core.runs.holding import drop_superseded, hold, plan_keeps_records, sends_records
from deltadesk.core.runs.leaving_out import named_refusals
from deltadesk.core.runs.lifecycle import ActiveRun, new_result
from deltadesk.core.runs.plans import Proposal
from deltadesk.core.runs.seen_rows import SeenRows, with_seen_rows
from deltadesk.core.runs.surroundings import check_outputs
from deltadesk.core.runs.writing import DETECT, cache_step, commit, commit_nothing, deliver, retry_set_aside, stages_of
from deltadesk.core.sources.files.source import FileSource
from deltadesk.core.sources.reading import Read
from deltadesk.core.steps.context import Halted
from deltadesk.core.steps.monitor import Monitor
from deltadesk.core.steps.step import Step
from deltadesk.core.store import runs


def run_pipeline(request: RunRequest, environment: Environment, monitor: Monitor) -> RunResult:
    pipeline = load_pipeline(environment.folder, request.pipeline)
    if request.file and not isinstance(pipeline.settings.source, FileSource):
        raise SettingError(f"{pipeline.name} does not read a file, so it cannot run with {request.file.name}.")
    check_parameters(pipeline, environment, request.parameters)
    check_pipeline(pipeline, environment, request.parameters)
    check_outputs(pipeline, environment, request.parameters)
    monitor.update(stages=stages_of(pipeline.settings))
    result = new_result(environment, pipeline, pipeline.parameters(request.parameters), trigger=request.trigger)
    return ActiveRun(environment, monitor, pipeline, result).carry_out(partial(_run_minding_the_key, request))


def _run_minding_the_key(request: RunRequest, active: ActiveRun) -> None:
    """Whichever step first misses a renamed key column, the steward is asked what it is now."""
    try:
        with_seen_rows(active, partial(_run, request, active))
    except DeltaDeskError as error:
        if not (active.result.object and (lost := lost_key_columns(active.run, active.result.object, error))):
            raise
        active.report(lost_key=LostKey(tuple(lost), str(request.file or ""), request.dry_run))
        raise lost_key_error(lost, active.run.number) from error


def _run(request: RunRequest, active: ActiveRun, seen: SeenRows) -> None:
    shaper, source = _read(request, active)
    seen.through_the_steps = partial(shaper.without_a_trace, active.pipeline)
    try:
        records = shaper.transform(active.pipeline, source.records)
    except Halted as halt:
        _end_at_gate(request, active, source, halt)
        raise

    with _cache_write(active) as step:
        planned = _detect(request, active, step, shaper, source, records, seen) if step else None
        sifting = _sift(request, active, planned) if planned else None
        waits = _decide(request, active, _objections(active, planned, sifting))
        if waits and planned and sifting and sifting.need_approval:
            _include_what_needs_approval(active, planned, sifting)
        sifted = (sifting.reviewed if waits else sifting.unattended) if sifting else None
        proposal = _proposal(active, source, records, planned, sifted)
        if planned:
            _keep_rejects(active, seen.for_rejects(source, planned), planned, planned.accepted)
        else:
            _keep_rejects(active, source, None, records)
        if waits and proposal.accepted and plan_keeps_records(active.pipeline.settings):
            proposal = replace(proposal, accepted=seen.whole(proposal.accepted))
        seen.settle()
        if waits:
            if planned and not request.dry_run:
                active.write_later(*seen.remember(source, records, planned, active.run.engine))
            hold(active, proposal)
            return
        drop_superseded(active)
        if step and proposal.plan and planned:
            remember = partial(seen.remember, source, records, planned)
            commit(active, step, proposal.plan, planned.memory, withheld=proposal.withheld, meanwhile=remember)
        else:
            commit_nothing(active)

    deliver(active, proposal.accepted, proposal.checkpoint)


def _read(request: RunRequest, active: ActiveRun) -> tuple[Shaper, Read]:
    pipeline = active.pipeline
    checkpoint = None if request.reconcile and pipeline.settings.cache else stored_checkpoint(pipeline, active.run)
    logged = logged_errors(active.run, active.result)
    run = active.go_on_with(
        file_override=request.file, chain=request.chain, checkpoint=checkpoint, logged_errors=logged
    )
    shaper = Shaper(run, with_corrections)
    if name := active.result.object:
        with run.environment.store.reading() as connection:
            shaper.keep_out = KeepOut(run.engine, connection, find_object(connection, name))
    source = shaper.read(pipeline)
    origin = source.records.origin
    if origin.chain is not None:
        active.go_on_with(chain=origin.chain)
    if source.corrected:
        active.report(corrected=run.engine.value(f"SELECT count(DISTINCT _root) FROM {source.corrected}"))
    if origin.file:
        with run.environment.store.reading() as connection:
            loaded_before = runs.last_load(connection, pipeline.name, origin.file)
        run.ledger.file = replace(origin.file, loaded_before=loaded_before)
    return shaper, source


def _end_at_gate(request: RunRequest, active: ActiveRun, source: Read, halt: Halted) -> None:
    """A gate found nothing to pass on, but the steps before it did their work."""
    if request.dry_run:
        return
    _keep_rejects(active, source, None, None)
    drop_superseded(active)
    if checkpoint := next_checkpoint(active.pipeline, active.run, source.records.origin):
        active.write_later(lambda connection: move_checkpoint(connection, checkpoint))
    retry_set_aside(active, halt)


@contextmanager
def _cache_write(active: ActiveRun) -> Iterator[Step | None]:
    """The step, as the object's one writer, if the pipeline has a cache write."""
    if not active.result.object:
        yield None
        return
    with one_writer(active.environment.store, active.result.object, active.monitor), cache_step(active, DETECT) as step:
        yield step


def _detect(
    request: RunRequest, active: ActiveRun, step: Step, shaper: Shaper, source: Read, records: Dataset, seen: SeenRows
) -> Planned:
    settings, name = active.pipeline.settings, active.result.object or ""
    assert settings.cache
    mode = _mode(request, settings)
    step.receive(records)
    if shaper.keep_out:
        records = shaper.keep_out.sift(records, step)
        active.report(kept_out=shaper.keep_out.count)
    with active.environment.store.reading() as connection:
        cached = find_object(connection, name)
        planned = plan_write(step, connection, cached, settings.cache, records, mode, seen.unskipped)
    plan = planned.plan
    if source.corrected:
        note_corrections(step.engine, plan.changes, records, source.corrected)
    active.report(detected=plan.detected, drift=plan.drift, restored=plan.restored, columns=planned.columns)
    active.monitor.turn_to("Checking the changes for accidents", Phase.CHECK)
    step.log_problems()
    if plan.detected:
        step.say("detection", plan.detected.sentence(name))
    return planned


def _mode(request: RunRequest, settings: Pipeline) -> Mode:
    assert settings.cache
    return Mode.of(settings.cache, incremental=settings.source.incremental, reconciles=request.reconcile)


def _sift(request: RunRequest, active: ActiveRun, planned: Planned) -> Sifting:
    engine, environment, settings = active.run.engine, active.environment, active.pipeline.settings
    if active.run.read:
        require_fields(settings.review.fields, planned.plan.state)
    watched, by = rules_of_run(environment, active.result).fields, Decider(environment.user, environment.clock())
    with environment.store.reading() as connection:
        sifting = sift(engine, connection, planned, _mode(request, settings), watched, by)
    if sifting.refused != NOTHING:
        named = named_refusals(engine, sifting.refused, planned.plan.state)
        active.report(refused=count_records(engine, sifting.refused), refusals=named)
    return sifting


def _proposal(
    active: ActiveRun, source: Read, records: Dataset, planned: Planned | None, sifted: Sifted | None
) -> Proposal:
    """A checkpoint moves with the cache write, or without one, once the outputs have delivered."""
    checkpoint = next_checkpoint(active.pipeline, active.run, source.records.origin)
    corrections = corrections_applied(active.run.engine, source)
    if not (planned and sifted):
        return Proposal(None, records, checkpoint, corrections)
    plan, accepted = replace(sifted.plan, checkpoint=checkpoint), planned.accepted
    active.report(drift=plan.drift, restored=plan.restored)
    if sends_records(active.pipeline.settings):
        accepted = as_written(active.run.engine, accepted, plan.state, planned.plan.changes, plan.changes)
    return Proposal(plan, accepted, None, corrections, sifted.withheld)


def _judge(active: ActiveRun, planned: Planned | None) -> guard.Judgement:
    engine, cache, result = active.run.engine, active.pipeline.settings.cache, active.snapshot()
    with active.environment.store.reading() as connection:
        limits = cache.guard if cache else GuardSettings()
        judged = guard.judge(engine, connection, result, planned, limits, active.monitor.advance_to)
    active.report(findings=judged.findings)
    return judged


def _objections(active: ActiveRun, planned: Planned | None, sifting: Sifting | None) -> list[Objection]:
    """The guard sees only what the run would write by itself, or a withheld change would hold every run."""
    engine, result = active.run.engine, active.result
    if planned and sifting:
        planned = replace(planned, plan=sifting.unattended.plan)
    judged = _judge(active, planned)
    if judged.activity:
        active.write_later(partial(save_activity, result.run or 0, result.object or "", judged.activity))
    objections = list(judged.objections)
    if sifting and sifting.undone_runs:
        changes, undone = counted(sifting.undone_records, "change"), listed(f"run {n}" for n in sifting.undone_runs)
        advice = "Correct the source, leave them out, or approve them."
        objections.append(Objection("undone", f"It brings back {changes} that an undo reversed ({undone}). {advice}"))
    if rules_of_run(active.environment, result).required and (not planned or engine.count(planned.plan.changes, REAL)):
        objections.append(Objection("review", "This pipeline asks for a review of every run."))
    return objections


def _include_what_needs_approval(active: ActiveRun, planned: Planned, sifting: Sifting) -> None:
    """A plan is approved anyway, so those changes are in it, and its reviewer is told of them."""
    _judge(active, replace(planned, plan=sifting.reviewed.plan))
    result, records = active.result, counted(sifting.need_approval, "record")
    fields = listed(rules_of_run(active.environment, result).fields)
    reason = f"Writing it also approves the changes to {f'{fields} in ' if fields else ''}{records}."
    active.report(objections=(*result.objections, Objection("review", reason)), message=f"{result.message} {reason}")


def _decide(request: RunRequest, active: ActiveRun, objections: list[Objection]) -> bool:
    """Whether the run stops here with a plan. The result then says why."""
    active.report(objections=tuple(objections))
    reasons = " ".join(objection.reason for objection in objections)
    if request.dry_run:
        active.report(status=Status.PLANNED, message=f"This was a preview. Nothing was written. {reasons}".strip())
    elif objections and not request.accept:
        active.report(status=Status.HELD, message=f"{reasons} Nothing was written.")
    elif objections and needs_colleague(active.environment, active.result):
        active.report(status=Status.HELD, message=f"{reasons} Nothing was written: a second person must approve it.")
    elif objections:
        active.run.say("warning", f"{active.environment.user} accepted this beforehand: {reasons}")
    return active.result.status.waits_for_review


def _keep_rejects(active: ActiveRun, source: Read, planned: Planned | None, accepted: Dataset | None) -> None:
    keys = planned.rejected_keys if planned else rejected_keys(active.run, ())
    active.write_later(*rejects_to_store(active.run, active.result, active.pipeline.settings, source, keys, accepted))
