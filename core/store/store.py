"""Opening the store, and its transactions and locks."""

import sqlite3
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from deltadesk.core.connections.database_folder import STORE_FILE, UPGRADE_BACKUPS
from deltadesk.core.connections.pools import require_own_sessions
from deltadesk.core.connections.registry import Connections
from deltadesk.core.connections.shared_folders import shared_place
from deltadesk.core.connections.sqlite_files import may_write, read_only_uri
from deltadesk.core.errors import DeltaDeskError, SettingError
from deltadesk.core.files import Scratch, full_temporary_folder, keep_private, make_folder
from deltadesk.core.store import free_pages, schema, seals, tables
from deltadesk.core.store.copying import copy_to_file
from deltadesk.core.store.locks import AdvisoryLocks, FileLocks, Lock, Locks, Release, take_turn

# Called while waiting, with what for, and then with no text. It may raise to give up.
Waiting = Callable[[str], None]

Write = Callable[[sa.Connection], object]  # made beforehand, so that it can join a short transaction

_POLL_SECONDS = 0.05
_READER_PATIENCE_MS = 10_000
_CLOSE_THE_OTHERS = (
    "It moves to this computer's own disk once no other program has it open. "
    "Let any run end, close every console and schedule that uses it, and open the workspace again."
)
_MOVE_IT = (
    "Move it to PostgreSQL under Settings, Store, "
    'or to a SQLite connection on this computer with "deltadesk store move".'
)


def _patiently(what: str) -> None:
    pass


class Store:
    def __init__(self, engine: sa.Engine, explain: Callable[[Exception], str], read_only: bool, anywhere: bool) -> None:
        self._explain = explain
        self.path = Path(engine.url.database or "") if engine.dialect.name == "sqlite" else None
        self.read_only = self.path is not None and (read_only or not may_write(self.path))
        self.shared_place = shared_place(self.path) if self.path and not anywhere else ""  # It is only read there.
        if self.path:
            engine = _sqlite_engine(self.path, self.read_only or bool(self.shared_place))
        self.engine = engine
        self._prepared = False
        self.place_remedy = _CLOSE_THE_OTHERS
        self._held: defaultdict[int, list[Lock]] = defaultdict(list)  # by thread
        self._locks: Locks = FileLocks(Path(f"{self.path}-locks")) if self.path else AdvisoryLocks(engine)

    @classmethod
    def open(
        cls,
        state_folder: Path,
        connection: str | None,
        connections: Connections,
        *,
        read_only: bool = False,
        anywhere: bool = False,
    ) -> "Store":
        """With `anywhere`, a SQLite file is written even in a shared folder, as it must be to move it out."""
        if connection:
            engine = connections.engine(connection)
            if engine.dialect.name not in ("sqlite", "postgresql"):
                raise SettingError(f'The store cannot be on "{connection}".', remedy="Use SQLite or PostgreSQL.")
            store = cls(engine, lambda error: connections.explain(connection, error), False, anywhere)
            store.place_remedy = _MOVE_IT
        else:
            url = sa.URL.create("sqlite", database=str(state_folder / STORE_FILE))
            store = cls(
                sa.create_engine(url),
                lambda error: f"{url.database}: {getattr(error, 'orig', error)}.",
                read_only,
                anywhere,
            )
        try:
            with store._translating():
                require_own_sessions(store.engine, connection or "")
            store._prepare(state_folder)
            store._prepared = True
        except BaseException:
            store.close()
            raise
        return store

    def close(self) -> None:
        self.engine.dispose()

    @property
    def writer_service(self) -> str:
        return "CacheWriterServiceSqlite" if self.path else "CacheWriterServicePostgresql"

    @cached_property
    def identity(self) -> str:
        """Stays the same when the store is backed up, restored or moved."""
        with self.reading() as connection:
            return str(connection.scalar(sa.select(tables.identity.c.id)))

    @cached_property
    def salt(self) -> str:
        """For hashes of sensitive values. Unlike the identity, which the log has too, it never leaves the store."""
        with self.reading() as connection:
            return str(connection.scalar(sa.select(tables.identity.c.salt)))

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One consistent snapshot. It never waits for a writer."""
        with self._translating(), self.engine.connect() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self, waiting: Waiting = _patiently, *, despite_lost_locks: bool = False) -> Iterator[sa.Connection]:
        """One transaction, committed if the block succeeds. Nothing may log from inside it."""
        self._require_a_safe_place()
        with self._translating(), self.engine.connect() as connection:
            if self.path:
                _begin_immediate(connection, waiting)
                self._require_not_moved(connection)
            with seals.sealing(connection):
                yield connection
            if not despite_lost_locks:
                self.require_locks()
            connection.commit()

    def wipe_free_pages(self) -> None:
        """So that no file of the store holds what was deleted."""
        self._require_a_safe_place()
        with self._translating(), self.engine.connect() as connection:
            free_pages.wipe(connection, tables.metadata.sorted_tables)

    def require_locks(self) -> None:
        """Whoever took a lost lock may have written newer data, which this thread must not write over."""
        if not all(lock.is_held() for lock in self._held.get(threading.get_ident(), ())):
            raise DeltaDeskError(
                "The connection to the store was lost meanwhile, so someone else may have written newer data.",
                remedy="Try again.",
            )

    def try_lock(self, name: str, *, once: bool = False) -> Release | None:
        lock = self._take(name, once)
        return lock.release if lock else None

    def _take(self, name: str, once: bool) -> Lock | None:
        self.require_writable()
        with self._translating():
            return self._locks.take(name, once=once)

    @contextmanager
    def lock(self, name: str, waiting: Waiting = _patiently, what: str = "", *, once: bool = False) -> Iterator[None]:
        """No transaction of this thread commits in the block once the lock is lost."""
        while (lock := self._take(name, once)) is None:
            waiting(what)
            time.sleep(_POLL_SECONDS)
        held = self._held[threading.get_ident()]
        held.append(lock)
        try:
            waiting("")
            yield
        finally:
            held.remove(lock)
            lock.release()

    def _prepare(self, state_folder: Path) -> None:
        if self.path and not self.path.exists():
            self._require_a_safe_place()
            with self._translating():
                make_folder(self.path.parent)
        with self.reading() as connection:
            if schema.is_current(connection):
                return
        if self.read_only or self.shared_place:
            self._read_upgraded_copy()
            return
        keep_private(state_folder)
        with self.lock("format"):
            if self.path:
                with self._translating(), self.engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.writing() as connection:
                schema.bring_up_to_date(connection, state_folder / UPGRADE_BACKUPS)

    def _read_upgraded_copy(self) -> None:
        """An earlier format that may not be written, such as an archive, is read from a private copy."""
        scratch = Scratch()
        weakref.finalize(self, scratch.remove)
        path = scratch.folder / STORE_FILE
        with self.reading() as connection:
            copy_to_file(connection, path)
        with self._translating(), _sqlite_engine(path, read_only=False).connect() as connection:
            schema.migrate(connection)
            connection.commit()
            connection.invalidate()
        self.engine.dispose()
        self.engine = _sqlite_engine(path, read_only=True)

    def _require_not_moved(self, connection: sa.Connection) -> None:
        """A process that read workspace.toml before a move must not write to the store that was left behind."""
        if self._prepared and (new := connection.scalar(sa.select(tables.identity.c.moved_to))):
            raise DeltaDeskError(
                f'This store was moved to the connection "{new}", and is kept only as a copy.',
                remedy="Set that connection as the store in workspace.toml, and try again.",
            )

    def require_writable(self) -> None:
        if self.read_only:
            raise DeltaDeskError(
                f"This workspace is read-only: you may not write to {self.path}.",
                "Nothing was changed.",
                "Ask for permission to write there, or work in a copy of the workspace.",
            )

    def _require_a_safe_place(self) -> None:
        self.require_writable()
        if self.shared_place:
            raise DeltaDeskError(self.place_problem, "Nothing was changed.", self.place_remedy)

    @property
    def place_problem(self) -> str:
        return f"The store {self.path} is {self.shared_place}, where writing could damage it."

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            # SQLite has one error for its own disk and for the temporary folder, where it sorts and keeps journals.
            is_full = getattr(getattr(error, "orig", error), "sqlite_errorname", "") == "SQLITE_FULL"
            if is_full and self.path and (no_room := full_temporary_folder(unless=self.path.parent)):
                raise no_room from error
            raise DeltaDeskError(
                f"The store could not be used. {self._explain(error)}",
                remedy="Check that it can be reached and that its disk is not full.",
            ) from error


def next_number(connection: sa.Connection, column: sa.Column[int]) -> int:
    """The next id, without gaps and in commit order. Call it late: others wait until this transaction ends."""
    take_turn(connection)
    retired = sa.select(tables.retired_numbers.c.last).filter_by(name=column.table.name).scalar_subquery()
    highest = connection.execute(sa.select(sa.select(sa.func.max(column)).scalar_subquery(), retired)).one()
    return max(number or 0 for number in highest) + 1


def retire_numbers(connection: sa.Connection, column: sa.Column[int]) -> None:
    """Before rows are removed, so that their ids are not given again."""
    tables.put_row(connection, tables.retired_numbers, name=column.table.name, last=next_number(connection, column) - 1)


@contextmanager
def without_page_cache(connection: sa.Connection) -> Iterator[None]:
    """For one pass over the whole store, which would only fill SQLite's cache with pages that it needs no more."""
    if connection.dialect.name != "sqlite":
        yield
        return
    usual = connection.exec_driver_sql("PRAGMA cache_size").scalar()
    connection.exec_driver_sql("PRAGMA cache_size = -2000")
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA cache_size = {usual}")


def connect_sqlite(path: Path, read_only: bool) -> sqlite3.Connection:
    address = read_only_uri(path) if read_only else path
    database = sqlite3.connect(
        address, uri=read_only, isolation_level=None, check_same_thread=False, timeout=_READER_PATIENCE_MS / 1000
    )
    database.executescript("""
        PRAGMA synchronous = FULL;
        PRAGMA secure_delete = FAST;
        PRAGMA cache_size = -65536;
        PRAGMA journal_size_limit = 16777216;
    """)
    return database


def _sqlite_engine(path: Path, read_only: bool) -> sa.Engine:
    connect = partial(connect_sqlite, path, read_only)
    # The connection that was used last has the pages in its cache, so a write finds those that its plan has read.
    pooled = {"poolclass": sa.QueuePool, "max_overflow": -1, "pool_use_lifo": True}
    pool: dict[str, Any] = {"poolclass": sa.NullPool} if read_only else pooled
    return sa.create_engine(sa.URL.create("sqlite", database=str(path)), creator=connect, hide_parameters=True, **pool)


def _begin_immediate(connection: sa.Connection, waiting: Waiting) -> None:
    """SQLite's own waiting can be neither seen nor cancelled, so wait in short turns."""
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {_POLL_SECONDS * 1000:.0f}")
    try:
        while not _began(connection):
            waiting("its turn in the store")
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_READER_PATIENCE_MS}")
    waiting("")


def _began(connection: sa.Connection) -> bool:
    try:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    except sa.exc.OperationalError as error:
        if not getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise
        return False
    return True
