"""The guard: what a plan's changes amount to, and the reasons to hold it for review."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import sqlalchemy as sa

from deltadesk.core.cache import reading
from deltadesk.core.cache.columns import count_updates
from deltadesk.core.cache.encoding import cell_at, split
from deltadesk.core.cache.keys import same_key
from deltadesk.core.cache.objects import Field
from deltadesk.core.cache.plan import REAL
from deltadesk.core.cache.planning import Planned
from deltadesk.core.config.cache import GuardSettings
from deltadesk.core.config.names import fold
from deltadesk.core.engine import cells
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.errors import counted
from deltadesk.core.findings import past
from deltadesk.core.findings.attached import CLOSE_IT, lookups_left_open, second_tables
from deltadesk.core.findings.detecting import Detection, detect
from deltadesk.core.findings.files import broken_off, older_file
from deltadesk.core.findings.garbling import another_code_page, garbled_files
from deltadesk.core.findings.normal import normal_findings, subject_of, unless_normal
from deltadesk.core.findings.reshaping import changes_of_shape
from deltadesk.core.results import Finding, Objection, RunResult, SourceFile
from deltadesk.core.store import runs, tables

_MOST_FINDINGS = 100
_MOST_SPELT_OUT = 3
MAX_EMPTIED = 10
MAX_EMPTIED_PERCENT = 20

HasValue = Callable[[str], str]  # from SQL for a list of cells to a condition


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...] = ()
    objections: tuple[Objection, ...] = ()
    activity: past.Activity | None = None  # to be remembered with the run


def judge(
    engine: Engine,
    connection: sa.Connection,
    result: RunResult,
    planned: Planned | None,
    limits: GuardSettings,
    progress: Callable[[float], None] = lambda share: None,
) -> Judgement:
    """`planned` is None for a run without a cache write."""
    objections = list(garbled_files(engine, result, planned)) if limits.accidents else []
    if planned and not planned.before.version:
        return Judgement(objections=tuple(objections))
    changes = engine.count(planned.plan.changes, REAL) if planned else result.read
    last = runs.last_file(connection, result) if result.file and changes else None
    findings = list(older_file(result.file, last, changes)) if result.file and last else []
    objections += another_code_page(engine, result.file, last, planned) if result.file and limits.accidents else ()
    findings += second_tables(connection, result, limits, engine, planned)
    objections += lookups_left_open(connection, result) if changes else ()
    now, earlier = None, []
    if planned:
        objections += [
            *_shape(engine, planned),
            *_deletes(engine, planned, limits),
            *_left_open(engine, planned, result.file),
            *_incomplete_parents(engine, planned),
        ]
    if planned and changes and same_key(planned.before.state.key, planned.plan.state.key):
        detection = detect(engine, planned.plan.changes, planned.plan.state, planned.with_skipped, progress)
        findings += _with_emptied(engine, connection, planned, detection)
        findings += broken_off(planned, detection.source, result.file, last) if result.file else ()
        earlier, now = past.load_past(connection, planned.plan.object), past.measures(detection)
        unusual = list(past.unusual_counts(planned, detection, now, earlier, limits))
        groups = list(past.groups_gone(engine, planned, detection, earlier, limits))
        findings += groups + [one for one in unusual if not _repeats(one, findings + groups, objections)]
        findings += past.old_export(engine, planned, detection, earlier, _loaded_in(connection, result, last))
    normal = normal_findings(connection, subject_of(result)) if any(finding.holds for finding in findings) else []
    findings = [unless_normal(finding, normal) for finding in findings]
    if not limits.accidents:
        findings = [replace(finding, holds=finding.holds and finding.kind == "emptied") for finding in findings]
    findings.sort(key=lambda finding: (-finding.records, finding.id))
    holding = [finding for finding in findings if finding.holds]
    activity = None
    if planned and now is not None:
        activity = past.activity_of(engine, planned, now, holding, objections, earlier)
    listed_ones = {*holding[:_MOST_FINDINGS], *findings[:_MOST_FINDINGS]}
    return Judgement(tuple(f for f in findings if f in listed_ones), (*objections, *_objections_of(holding)), activity)


def _loaded_in(connection: sa.Connection, result: RunResult, last: SourceFile | None) -> int | None:
    """The run that loaded the same bytes, if it still stands and another file has been loaded since."""
    if not (result.file and result.file.loaded_before and last) or result.file.sha256 == last.sha256:
        return None
    same = runs.last_written(connection, result, tables.runs.c.id == result.file.loaded_before)
    return same.run if same else None


def _objections_of(holding: list[Finding]) -> Iterator[Objection]:
    """They quote no value, since they go into logs. The advice is given once for each kind."""
    for kind in dict.fromkeys(finding.kind for finding in holding):
        own = [finding for finding in holding if finding.kind == kind]
        others = [finding.field for finding in own[_MOST_SPELT_OUT:] if finding.field]
        likewise = [f"Likewise in {listed(dict.fromkeys(others))}."] if others else []
        yield Objection(
            kind, " ".join([*(finding.brief for finding in own[:_MOST_SPELT_OUT]), *likewise, own[0].advice])
        )


def _repeats(unusual: Finding, findings: list[Finding], objections: list[Objection]) -> bool:
    """Whether a more exact finding or a limit already says what a count would."""
    holding = [finding for finding in findings if finding.holds]
    if unusual.kind == "many_deleted":
        return "deletes" in (one.rule for one in objections) or "group_gone" in (one.kind for one in holding)
    own = (one for one in holding if unusual.field in one.fields)
    if unusual.kind == "many_emptied":
        return any(one.kind == "emptied" for one in own)
    return any(one.kind != "emptied" and 0.8 <= one.records / unusual.records <= 1.25 for one in own)


def _shape(engine: Engine, planned: Planned) -> Iterator[Objection]:
    old, new = planned.before.state, planned.plan.state
    if old.workspace and new.workspace and old.workspace != new.workspace:
        yield Objection(
            "workspace",
            f"{planned.plan.object} is written by another workspace. Applying this run makes this one its writer.",
        )
    if not same_key(old.key, new.key):
        unsure = " A delete may be a rejected record." if engine.count(planned.rejected_keys) else ""
        yield Objection(
            "key",
            f"The key was {listed(old.key)} and is now {listed(new.key)}. "
            f"Every record would be filed again under its new key.{unsure}",
        )
    if new.shape:
        deletes = engine.count(planned.plan.changes, f"operation = 'delete' AND {REAL}")
        yield from (Objection("shape", reason) for reason in changes_of_shape(old.shape, new.shape, deletes))
    if lost := _lost(planned):
        which = f"the column {lost[0]}. Its" if len(lost) == 1 else f"the columns {listed(lost)}. Their"
        yield Objection("lost_column", f"The source no longer has {which} values would be removed from the cache.")


def _incomplete_parents(engine: Engine, planned: Planned) -> Iterator[Objection]:
    ungrouped = planned.accepted.ungrouped
    if ungrouped and (updates := engine.count(planned.plan.changes, f"operation = 'update' AND {REAL}")):
        yield Objection(
            "unknown_key",
            f"It would update {counted(updates, 'record')}, and it is unknown where "
            f"{counted(ungrouped, 'rejected row')} would belong. An update may only be the loss of such a row.",
        )


def _left_open(engine: Engine, planned: Planned, file: SourceFile | None) -> Iterator[Objection]:
    """Nothing tells an export that has stalled from a text file that is open in a spreadsheet."""
    if file and file.left_open and (deletes := engine.count(planned.plan.changes, f"operation = 'delete' AND {REAL}")):
        yield Objection(
            "left_open",
            f"It would delete {counted(deletes, 'record')}, and another program still has {file.name} open. {CLOSE_IT}",
        )


def _lost(planned: Planned) -> list[str]:
    filled = set(map(fold, planned.before.state.filled))
    return [name for name in planned.columns.lost if fold(name) in filled]


def _deletes(engine: Engine, planned: Planned, limits: GuardSettings) -> Iterator[Objection]:
    plan, before = planned.plan, planned.before
    if not (deletes := engine.count(plan.changes, f"operation = 'delete' AND {REAL}")):
        return
    # Records that only an action wrote do not make an empty export look less empty.
    gone = plan.detected.deleted if plan.detected and not plan.detected.unchanged else 0
    if deletes == before.records or (gone and gone == engine.count(planned.memory.relation)):
        yield Objection(
            "deletes", f"It would delete every record ({deletes:,}). The export may be empty or the wrong one."
        )
    elif deletes > limits.max_deletes and deletes * 100 > limits.max_delete_percent * before.records:
        yield Objection(
            "deletes",
            f"It would delete {deletes:,} of {counted(before.records, 'record')} ({deletes / before.records:.0%}), "
            f"more than the {limits.max_delete_percent:g}% allowed. The export may be cut off.",
        )
    if before.state.pipeline and before.state.parameters != plan.state.parameters:
        yield Objection(
            "parameters",
            f"It would delete {counted(deletes, 'record')}, and its parameters ({_spelled(plan.state.parameters)}) "
            f"are not those of the last run ({_spelled(before.state.parameters)}).",
        )
    if unknown := engine.value(f"SELECT count(DISTINCT (step, _root)) FROM {planned.rejected_keys} WHERE key IS NULL"):
        yield Objection(
            "unknown_key",
            f"It would delete {counted(deletes, 'record')}, and the key of {counted(unknown, 'rejected record')} "
            "is unknown. A delete may be a rejected record that the source still has.",
        )


def _spelled(parameters: Mapping[str, str]) -> str:
    return listed(f"{name} = {value}" for name, value in parameters.items()) or "none"


def _with_emptied(engine: Engine, connection: sa.Connection, planned: Planned, detection: Detection) -> list[Finding]:
    """The detectors' findings. A field that loses much of its values holds the run, whatever the table's past."""
    findings = {(one.finding.kind, one.finding.id): one.finding for one in detection.found}
    for name, count, said in _emptied(engine, connection, planned, detection):
        own = next((one for one in findings.values() if (one.kind, one.field) == ("emptied", name)), None)
        own = own or Finding(f"emptied/{name}/0", "emptied", name, count, said, fields=(name,))
        advice = "The export or a lookup may be incomplete."
        findings["emptied", own.id] = replace(own, sentence=said, brief=said, holds=True, advice=advice)
    return list(findings.values())


def _emptied(
    engine: Engine, connection: sa.Connection, planned: Planned, detection: Detection
) -> Iterator[tuple[str, int, str]]:
    changes = planned.plan.changes
    if detection.operations.get("update", 0) <= MAX_EMPTIED:
        return
    lost = set(map(fold, _lost(planned)))
    in_source = {fold(name): count for name, count in planned.filled.items()}
    cached = cache(lambda: reading.all_records(engine, connection, planned.before))
    for name, has, count in _emptied_fields(engine, changes, planned.plan.state.fields, detection.pairs.emptied):
        if count <= MAX_EMPTIED or fold(name) in lost:
            continue
        # Counting the whole cache is slow, and the unchanged records of the source usually settle it.
        untouched = in_source.get(fold(name), 0) - engine.count(changes, has(split("after"))) - planned.plan.drift
        is_top_level = planned.plan.state.slot(name) is not None
        if planned.whole and is_top_level and count * 100 <= MAX_EMPTIED_PERCENT * (untouched + count):
            continue
        had_value = engine.count(cached(), has(split("data")))
        if count * 100 > MAX_EMPTIED_PERCENT * had_value:
            yield (
                name,
                count,
                f"It would empty {name} in {count:,} of the {had_value:,} records that have a value there "
                f"({count / had_value:.0%}).",
            )


def _emptied_fields(
    engine: Engine, changes: str, fields: Sequence[Field], emptied: Mapping[int, int]
) -> Iterator[tuple[str, HasValue, int]]:
    """Each field and each field of a child, with the number of updates that take its value away."""
    for slot, field in enumerate(fields):
        yield field.name, partial(_has_value, slot), emptied.get(slot, 0)
        members = {name: partial(_has_member, slot, member) for name, member in _members(field.children, field.name)}
        counts = count_updates(engine, changes, [f"{has('b')} AND NOT {has('a')}" for has in members.values()])
        yield from zip(members, members.values(), counts, strict=True)


def _is_filled(cell: str) -> str:
    return f"""(coalesce({cell}, '') NOT IN ('', '""', '[]'))"""


def _has_value(slot: int, cell_list: str) -> str:
    return _is_filled(cell_at(cell_list, slot))


def _has_member(slot: int, member: str, cell_list: str) -> str:
    return f"contains(coalesce({cell_at(cell_list, slot)}, ''), {member})"


def _members(fields: Sequence[Field], parent: str) -> Iterator[tuple[str, str]]:
    """A child record leaves out its null fields, so a field has a value wherever its name appears."""
    for field in fields:
        yield f"{parent}.{field.name}", literal(cells.encode(field.name) + ":")
        yield from _members(field.children, f"{parent}.{field.name}")
