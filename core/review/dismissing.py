"""Closing by hand the rejects that no run will close, because the source no longer shows them."""

from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import literal
from deltadesk.core.environment import Environment
from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.pipelines.files import pipeline_names
from deltadesk.core.results import RunResult, Status
from deltadesk.core.runs.attempt import claim
from deltadesk.core.runs.inbox import Inbox, closing, open_inboxes, open_rejects
from deltadesk.core.runs.reject_files import note_need
from deltadesk.core.store import trail


def dismiss(environment: Environment, pipeline: str | None, reject_id: str | None, note: str) -> int:
    """One reject, or all that a run has passed without meeting. One that is met again comes back as new."""
    with environment.store.reading() as connection:
        boxes = open_inboxes(connection, pipeline)
    return sum(_dismiss_from(environment, box, reject_id, note) for box in boxes)


def _dismiss_from(environment: Environment, seen: Inbox, reject_id: str | None, note: str) -> int:
    store = environment.store
    try:
        release = claim(store, RunResult(None, seen.pipeline, Status.RUNNING, object=seen.object))
    except DeltaDeskError as busy:
        raise DeltaDeskError(busy.problem, "Its rejects were not dismissed.", busy.remedy) from None
    try:
        with Engine() as engine:
            with store.reading() as connection:
                box = next((box for box in open_inboxes(connection, seen.pipeline) if box.name == seen.name), seen)
                if not (before := open_rejects(engine, connection, box)):
                    return 0
            abandoned = box.pipeline not in pipeline_names(environment.folder)
            chosen = f"id = {literal(reject_id)}" if reject_id else f"{abandoned} OR absent"
            closed = engine.table(f"SELECT id FROM {before} WHERE {chosen}")
            if count := engine.count(closed):
                note_need(environment, engine, before)
                write = closing(engine, box, before, closed)
                facts = {"pipeline": box.pipeline, "reject": reject_id, "rejects": count, "note": note}
                with store.writing() as connection:
                    write(connection)
                    trail.append(connection, "dismissal", environment.clock(), user=environment.user, **facts)
            return count
    finally:
        release()
