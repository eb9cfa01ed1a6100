"""Removing the copies of attached files, some time after their rejects have closed."""

import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from deltadesk.core.audit.context import RunContext
from deltadesk.core.engine.engine import Engine
from deltadesk.core.environment import Environment
from deltadesk.core.runs.inbox import open_inboxes, unfiled_shelves
from deltadesk.core.runs.set_aside import FOLDER
from deltadesk.core.store import shelves

# A reject also closes when its record just leaves the source, and the copy may then be the only one.
KEPT_AFTER_CLOSING = timedelta(days=90)


def purge_copies(run: RunContext, found: str | None) -> None:
    """`found` has the run's own rejects. Pipelines share the copies, so the rejects of all of them count."""
    environment = run.environment
    if not (copies := list((environment.state_folder / FOLDER).glob("*/*"))):
        return
    with environment.store.reading() as connection:
        names = [*(box.open_shelf for box in open_inboxes(connection)), *unfiled_shelves(connection)]
        relations = filter(None, [found, *(shelves.load(run.engine, connection, name) for name in names)])
        needed = {copy for relation in relations for copy in note_need(environment, run.engine, relation)}
    for copy in set(copies) - needed:
        with suppress(OSError):  # It may be open in another program. A later run tries again.
            if copy.stat().st_mtime < (environment.clock() - KEPT_AFTER_CLOSING).timestamp():
                _remove(copy)


def note_need(environment: Environment, engine: Engine, rejects: str) -> list[Path]:
    """Gives the copies of these rejects. A copy's time of change says when a reject last needed it."""
    folder, now = environment.state_folder / FOLDER, environment.clock().timestamp()
    names = engine.rows(f"SELECT DISTINCT unnest(json_extract_string(files, '$[*].copy')) FROM {rejects}")
    copies = [folder / name for (name,) in names]
    for copy in copies:
        with suppress(OSError):  # Another workspace on the same store may have made it.
            os.utime(copy, (now, now))
    return copies


def _remove(copy: Path) -> None:
    copy.unlink()
    if not any(copy.parent.iterdir()):
        copy.parent.rmdir()
