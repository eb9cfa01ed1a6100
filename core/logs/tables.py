"""The log tables. A change here needs a migration and a new `FORMAT`."""

import sqlalchemy as sa

from deltadesk.core.connections.utc_time import UtcTime

FORMAT = 1
NAME_LENGTH = 255


def storable(text: str, encoding: str = "utf-8") -> str:
    """With an escape for what the encoding lacks. PostgreSQL refuses NUL, and SQLite stops searching at it."""
    return text.replace("\0", "\N{SYMBOL FOR NULL}").encode(encoding, "backslashreplace").decode(encoding)


def _name(length: int = NAME_LENGTH) -> sa.String:
    # MySQL would otherwise take the database's character set, and compare without regard to case.
    return sa.String(length).with_variant(sa.String(length, collation="utf8mb4_bin"), "mysql")


_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_LONG_TEXT = sa.Text().with_variant(sa.Text(4_000_000, collation="utf8mb4_bin"), "mysql")

metadata = sa.MetaData()

# `origin` is the store that numbered the run, since several stores may share a log database.
events = sa.Table(
    "deltadesk_log_events",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    sa.Column("origin", _name(64), nullable=False),
    sa.Column("time", UtcTime(), nullable=False),
    sa.Column("run", sa.BigInteger()),
    sa.Column("pipeline", _name(), nullable=False),
    sa.Column("step", _name(), nullable=False),
    sa.Column("log", _name(16), nullable=False),
    sa.Column("level", _name(16), nullable=False),
    sa.Column("event", _name(), nullable=False),
    sa.Column("service", _name(), nullable=False),
    sa.Column("message", _LONG_TEXT, nullable=False),
    sa.Index("deltadesk_log_events_run", "run", "id"),
    sqlite_autoincrement=True,
)

# The names that the filters offer, which would take a scan of all events to find. A name may repeat.
steps = sa.Table(
    "deltadesk_log_steps",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    sa.Column("origin", _name(64), nullable=False),
    sa.Column("pipeline", _name(), nullable=False),
    sa.Column("step", _name(), nullable=False),
)

# How far each spool file has arrived. It commits with the events, so that none is written twice.
spools = sa.Table(
    "deltadesk_log_spools",
    metadata,
    sa.Column("name", _name(64), primary_key=True),
    sa.Column("position", sa.BigInteger(), nullable=False),
    sa.Column("time", UtcTime(), nullable=False),
)

# As Alembic makes it, so that a new database is ready without importing Alembic.
version = sa.Table(
    "deltadesk_log_version",
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name="deltadesk_log_version_pkc"),
)
