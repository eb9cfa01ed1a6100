"""Where the store is, and moving it to PostgreSQL."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import sqlalchemy as sa

from deltadesk.core.api.base import ApiPart
from deltadesk.core.cache.objects import all_objects
from deltadesk.core.config.workspace import WORKSPACE_FILE
from deltadesk.core.connections.database_folder import STORE_FILE
from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.store import runs, seals, tables
from deltadesk.core.store.copying import copy_store
from deltadesk.core.store.store import Store

_KEPT_OUTSIDE = (
    "It is kept on this computer, because a synchronised or network folder would damage it. "
    "A copy of the workspace's folder does not hold it, so make backups."
)


@dataclass(frozen=True)
class StoreInfo:
    kind: str  # SQLite or PostgreSQL
    location: str
    connection: str | None
    size: int | None  # in bytes
    read_only: bool
    warning: str
    note: str = ""  # why it is not in the workspace


class StoreApi(ApiPart):
    def is_read_only(self) -> bool:
        """Far cheaper than `describe`, which asks the system about its drives."""
        return self._environment.store.read_only

    def describe(self) -> StoreInfo:
        environment = self._environment
        store, name = environment.store, environment.settings.store.connection
        if store.path is None:
            return StoreInfo("PostgreSQL", str(environment.connections.url(name or "")), name, None, False, "")
        warning = note = ""
        if store.shared_place and not store.read_only:
            warning = f"{store.place_problem} {store.place_remedy}"
        elif not name and store.path != (inside := environment.state_folder / STORE_FILE):
            note = _KEPT_OUTSIDE
            if inside.exists():
                warning = f"An older DeltaDesk has written to {inside}. Its runs are not in this store. Upgrade it."
        return StoreInfo("SQLite", str(store.path), name, store.path.stat().st_size, store.read_only, warning, note)

    def move_to(self, connection: str, progress: Callable[[int], None] = lambda rows: None) -> None:
        """Copy the whole store to an empty one, and use that from now on. The old one stays as it is, unused."""
        from deltadesk.core.config.saving import open_document, save_document  # The first page needs no TOML writer.

        environment = self._environment
        path = environment.folder / WORKSPACE_FILE
        if environment.store.path is None:
            raise DeltaDeskError("The store is already on PostgreSQL.", remedy="Use backup and restore to move it.")
        new = Store.open(environment.state_folder, connection, environment.connections)
        # Holding SQLite's one writer keeps every run and action out until the settings point at the copy.
        with closing(new), closing(environment.open_store(anywhere=True)) as old, old.writing() as source:
            if running := [run for run in runs.unfinished(old) if runs.is_alive(old, run.run or 0)]:
                raise DeltaDeskError(f"Run {running[0].run} is still working.", "The store was not moved.")
            with new.writing() as target:
                in_use = target.scalar(sa.select(tables.trail.c.id).limit(1)) is not None
                if new.path == old.path or (in_use and not _is_unused_copy(source, target)):
                    raise DeltaDeskError(
                        f'"{connection}" already holds a DeltaDesk store.',
                        "Neither store was changed.",
                        "Choose an empty database.",
                    )
                copy_store(source, target, progress)
                _claim_objects(target, environment.make_workspace_id())
            opened = open_document(path)
            with self._access.own_change(path):
                save_document(path, opened.values | {"store": {"connection": connection}}, opened)
            source.execute(tables.identity.update().values(moved_to=connection))


def _is_unused_copy(source: sa.Connection, target: sa.Connection) -> bool:
    """Left by a move that stopped before it had changed the settings."""
    last = target.execute(sa.select(tables.trail).order_by(tables.trail.c.id.desc()).limit(2)).all()
    copied = last[-1] if json.loads(last[0].entry)["kind"] == seals.KIND else last[0]  # That move claimed the objects.
    return source.scalar(sa.select(tables.trail.c.id).where(tables.trail.c.hash == copied.hash)) is not None


def _claim_objects(target: sa.Connection, workspace: str) -> None:
    for cached in all_objects(target):
        state = replace(cached.state, workspace=cached.state.workspace or workspace)
        target.execute(tables.objects.update().where(tables.objects.c.id == cached.id).values(state=state.to_json()))
