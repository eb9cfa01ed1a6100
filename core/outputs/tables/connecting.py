"""Opening a target, and putting its driver's errors in plain words."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module

import sqlalchemy as sa

from deltadesk.core.connections.registry import Connections
from deltadesk.core.errors import DeltaDeskError, SettingError
from deltadesk.core.outputs.tables.target import Refused, Target

_TARGETS = {
    "pysqlite": "sqlite.SqliteTarget",
    "psycopg": "postgresql.PostgresqlTarget",
    "pymysql": "mysql.MysqlTarget",
}


class TargetFailure(DeltaDeskError):
    """The database could not be reached or used."""


def require_supported(connections: Connections, name: str) -> str:
    """Returns where the class for its driver is."""
    if (driver := connections.url(name).get_driver_name()) not in _TARGETS:
        raise SettingError(
            f'A database output cannot write through the driver of the connection "{name}".',
            remedy="Use an address that starts with sqlite://, postgresql:// or mysql://.",
            setting=("connection",),
        )
    return _TARGETS[driver]


@contextmanager
def open_target(connections: Connections, name: str, schema: str | None, table: str) -> Iterator[Target]:
    module, _, class_name = require_supported(connections, name).partition(".")
    target_class: type[Target] = getattr(import_module(f"{__package__}.{module}"), class_name)
    engine = connections.engine(name, poolclass=sa.NullPool)
    try:
        with closing(engine.raw_connection()) as connection:
            connection.rollback()
            yield target_class(connection.driver_connection, schema, table)
    except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error, Refused) as error:
        raise TargetFailure(connections.explain(name, error)) from error
    finally:
        engine.dispose()
