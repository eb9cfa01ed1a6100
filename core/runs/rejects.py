"""What a run does to the reject inbox. Only a run that writes changes it; a plan's rejects wait with the plan."""

from dataclasses import replace

import sqlalchemy as sa

from deltadesk.core.cache.keys import key_of
from deltadesk.core.engine.dataset import Dataset
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.runs.attempt import Attempt
from deltadesk.core.runs.inbox import Inbox, filing, inbox_of, open_rejects, parameters_text, recurring, rejects_shelf
from deltadesk.core.runs.plans import later_reading, plan_shelf
from deltadesk.core.runs.reject_files import purge_copies
from deltadesk.core.runs.reject_members import digest_of, members_of
from deltadesk.core.runs.reject_rows import reject_rows
from deltadesk.core.runs.source_rows import SourceRows, source_rows
from deltadesk.core.sources.corrections import corrections_applied
from deltadesk.core.store import memos, shelves

CORRECTIONS_USED = "corrections used"  # a memo for each pipeline: the last run that each correction applied in
_IDENTITIES = ("handle", "row_hash")
_NOTHING = "(SELECT NULL::VARCHAR AS id, true AS was_read, true AS closes WHERE false)"


def keep_rejects(attempt: Attempt, keys: str, accepted: Dataset | None) -> None:
    """Call it once it is decided whether the run waits.

    `keys` is the table that `rejected_keys` gives. `accepted` is None if a gate halted the run.
    """
    run, engine, result, settings = attempt.run, attempt.run.engine, attempt.result, attempt.pipeline.settings
    if files_now := not result.status.waits_for_review:
        note_corrections(attempt, corrections_applied(run))
    with attempt.environment.store.reading() as connection:
        inbox = inbox_of(connection, result)
        before = open_rejects(engine, connection, inbox)
    if not (run.rejected_count or before or settings.source.attachments) or run.repairs.source is None:
        return
    rows = source_rows(settings, run.repairs.source, accepted, run.sensitive)
    members = members_of(run, rows, keys) if run.rejected_count else None
    digest = digest_of(run, members) if members and files_now and not settings.source.attachments else ""
    if digest and digest == inbox.digest:
        attempt.write_later(recurring(_as_of(attempt, inbox, digest)))
        return
    found = reject_rows(run, result, inbox, settings.source, members) if members else None
    if settings.source.attachments:
        purge_copies(run, found)
    if not (found or before):
        return
    settled = _settled(attempt, rows, accepted, before, found) if before else _NOTHING
    if files_now:
        attempt.write_later(filing(engine, _as_of(attempt, inbox, digest), result, before, found, settled))
        return
    number = result.run or 0
    attempt.shelve_later(plan_shelf(number, "settled"), shelves.pack(engine, engine.table(f"FROM {settled}")))
    if found:
        attempt.shelve_later(rejects_shelf(number), shelves.pack(engine, found))


def file_held_rejects(attempt: Attempt, *, whole: bool) -> None:
    """As the plan is applied. A steward who leaves part of it out does not trust it to be all that the source has."""
    engine, number = attempt.run.engine, attempt.result.run or 0
    with attempt.environment.store.reading() as connection:
        if later_reading(connection, attempt.result):
            return
        inbox = inbox_of(connection, attempt.result)
        before = open_rejects(engine, connection, inbox)
        found = shelves.load(engine, connection, rejects_shelf(number))
        settled = shelves.load(engine, connection, plan_shelf(number, "settled"))
    if before or found:
        settled = f"(SELECT id, closes AND (was_read OR {whole}) AS closes FROM {settled or _NOTHING})"
        found = found and engine.table(f"FROM {found}")
        attempt.write_later(filing(engine, _as_of(attempt, inbox), attempt.result, before, found, settled))
        attempt.write_later(lambda connection: shelves.clear(connection, rejects_shelf(number)))


def _as_of(attempt: Attempt, inbox: Inbox, digest: str = "") -> Inbox:
    file = attempt.run.file_override
    return replace(inbox, run=attempt.result.run or 0, file=str(file) if file else None, digest=digest)


def _settled(attempt: Attempt, rows: SourceRows, accepted: Dataset | None, before: str, found: str | None) -> str:
    """A relation (id, was_read, closes) of the open rejects that this run looked for and did not meet."""
    engine, cache = attempt.run.engine, attempt.pipeline.settings.cache
    others = f"ANTI JOIN {found} USING (id)" if found else ""
    unmet = engine.table(f"SELECT id, key, handle, row_hash, origin, parameters, step FROM {before} {others}")
    if not engine.count(unmet):
        return _NOTHING
    source = f"(SELECT _line, {rows.handle} AS handle, {rows.row_hash} AS row_hash FROM {rows.dataset.top.relation})"
    # Hashing every row of the source is slow, and only a reject without a handle needs it.
    names = _IDENTITIES if engine.count(unmet, "handle IS NULL") else ("handle",)
    looked_in = dict.fromkeys(names, source)
    if cache and accepted:
        key = key_of([accepted.top.column(name) for name in cache.key])
        looked_in["key"] = f"(SELECT {key} AS key FROM {accepted.top.relation})"
    read = [
        f"{name} IN (SELECT {name} FROM {relation} SEMI JOIN {unmet} USING ({name}))"
        for name, relation in looked_in.items()
    ]
    same_parameters = f"parameters = {literal(parameters_text(attempt.result.parameters))}"
    return engine.table(f"""
        SELECT id, was_read, was_read OR ({same_parameters} AND {_absence_is_final(attempt, rows)}) AS closes
        FROM (
            SELECT *, coalesce({" OR ".join(read)}, false) AS was_read
            FROM {unmet} WHERE NOT coalesce({_kept_back(attempt, source, accepted)}, false))
    """)


def _kept_back(attempt: Attempt, source: str, accepted: Dataset | None) -> str:
    """SQL: whether a gate kept the record from the step that rejected it, so that this run says nothing about it."""
    steps = attempt.run.steps
    if (gate := next((index for index, step in enumerate(steps) if step.kind == "delta_gate"), None)) is None:
        return "false"
    after_gate = f"step NOT IN ({listed(literal(step.name) for step in steps[:gate])})"
    if accepted is None:
        return after_gate
    if not any(getattr(step, "each", False) for step in attempt.pipeline.settings.transforms):
        return "false"
    passed = " UNION ALL ".join(f"SELECT _line FROM {table.relation}" for table in accepted.top.walk())
    stopped = (f"{name} IN (SELECT {name} FROM {source} WHERE _line NOT IN ({passed}))" for name in _IDENTITIES)
    return f"{after_gate} AND ({' OR '.join(stopped)})"


def _absence_is_final(attempt: Attempt, rows: SourceRows) -> str:
    """SQL: whether a reject that the source no longer shows has left it. Not so if each file brings only news."""
    settings = attempt.pipeline.settings
    if settings.source.incremental:  # No checkpoint moves past a reject, so it would have been read again.
        return "true"
    if settings.cache:
        return str(settings.cache.change_detection and settings.cache.deletes)
    return f"origin = {literal(rows.dataset.origin.name)}"


def note_corrections(attempt: Attempt, applied: tuple[int, ...]) -> None:
    pipeline, number = attempt.pipeline.name, attempt.result.run or 0

    def write(connection: sa.Connection) -> None:
        used = memos.get(connection, CORRECTIONS_USED, pipeline) or {}
        used |= {str(correction): max(number, used.get(str(correction), 0)) for correction in applied}
        memos.put(connection, CORRECTIONS_USED, pipeline, used)

    if applied:
        attempt.write_later(write)
