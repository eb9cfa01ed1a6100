"""Removing the copies of attached files, some time after their rejects have closed."""

import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from deltadesk.core.audit.context import RunContext
from deltadesk.core.runs.inbox import open_inboxes, unfiled_shelves
from deltadesk.core.runs.set_aside import FOLDER
from deltadesk.core.store import shelves

# A reject also closes when its record just leaves the source, and the copy may then be the only one.
KEPT_AFTER_CLOSING = timedelta(days=90)


def purge_copies(run: RunContext, found: str | None) -> None:
    """`found` has the run's own rejects. A copy's time of change says when a reject last needed it."""
    folder, now = run.environment.state_folder / FOLDER, run.environment.clock()
    if not (copies := list(folder.glob("*/*"))):
        return
    with run.environment.store.reading() as connection:
        needed = {folder / name for name in _named_copies(run, connection, found)}
    for copy in copies:
        with suppress(OSError):  # It may be open in another program. A later run tries again.
            if copy in needed:
                os.utime(copy, (now.timestamp(),) * 2)
            elif copy.stat().st_mtime < (now - KEPT_AFTER_CLOSING).timestamp():
                _remove(copy)


def _named_copies(run: RunContext, connection: sa.Connection, found: str | None) -> set[str]:
    """Pipelines share the copies, so the rejects of all of them count."""
    names = [*(box.open_shelf for box in open_inboxes(connection)), *unfiled_shelves(connection)]
    relations = filter(None, [found, *(shelves.load(run.engine, connection, name) for name in names)])
    query = "SELECT DISTINCT unnest(json_extract_string(files, '$[*].copy')) FROM"
    return {name for relation in relations for (name,) in run.engine.rows(f"{query} {relation}")}


def _remove(copy: Path) -> None:
    copy.unlink()
    if not any(copy.parent.iterdir()):
        copy.parent.rmdir()
