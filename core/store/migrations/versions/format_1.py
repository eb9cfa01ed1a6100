"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "deltadesk_commits",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("object_id", sa.Integer(), nullable=False),
        sa.Column("run", sa.Integer(), nullable=True),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("chain", sa.JSON(), nullable=False),
        sa.Column("changes", sa.BigInteger(), nullable=False),
        sa.Column("indexed", sa.Boolean(), nullable=False),
        sa.Column("state_before", sa.Text(), nullable=True),
        sa.Column("checkpoint_before", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_deltadesk_commits_object_id"), "deltadesk_commits", ["object_id"], unique=False)
    op.create_index(op.f("ix_deltadesk_commits_run"), "deltadesk_commits", ["run"], unique=False)
    op.create_table(
        "deltadesk_drift_marks",
        sa.Column("object_id", sa.Integer(), nullable=False),
        sa.Column("key", Key, nullable=False),
        sa.PrimaryKeyConstraint("object_id", "key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "deltadesk_journal_index",
        sa.Column("object_id", sa.Integer(), nullable=False),
        sa.Column("key", Key, nullable=False),
        sa.Column("commit_id", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("object_id", "key", "commit_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "deltadesk_memos",
        sa.Column("topic", Key, nullable=False),
        sa.Column("name", Key, nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("topic", "name"),
    )
    op.create_table(
        "deltadesk_objects",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("records", sa.BigInteger(), nullable=False),
        sa.Column("changed", sa.DateTime(timezone=True), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("landmarks", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "deltadesk_parts",
        sa.Column("shelf", Key, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("rows", sa.Integer(), nullable=False),
        sa.Column("first_key", Key, nullable=True),
        sa.Column("last_key", Key, nullable=True),
        sa.Column("counts", sa.JSON(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("shelf", "position"),
    )
    op.create_table(
        "deltadesk_pipeline_versions",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_table(
        "deltadesk_records",
        sa.Column("object_id", sa.Integer(), nullable=False),
        sa.Column("key", Key, nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("object_id", "key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "deltadesk_runs",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("pipeline", sa.Text(), nullable=False),
        sa.Column("object", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("phase", sa.Text(), nullable=False),
        sa.Column("started", sa.DateTime(timezone=True), nullable=False),
        sa.Column("file_sha256", sa.Text(), nullable=True),
        sa.Column("undoes", sa.Integer(), nullable=True),
        sa.Column("as_of", sa.Integer(), nullable=False),
        sa.Column("result", sa.Text(), nullable=False),
        sa.Column("plan", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_deltadesk_runs_file_sha256"), "deltadesk_runs", ["file_sha256"], unique=False)
    op.create_index(op.f("ix_deltadesk_runs_phase"), "deltadesk_runs", ["phase"], unique=False)
    op.create_index(op.f("ix_deltadesk_runs_pipeline"), "deltadesk_runs", ["pipeline"], unique=False)
    op.create_index(op.f("ix_deltadesk_runs_status"), "deltadesk_runs", ["status"], unique=False)
    op.create_index(op.f("ix_deltadesk_runs_undoes"), "deltadesk_runs", ["undoes"], unique=False)
    op.create_table(
        "deltadesk_trail",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
