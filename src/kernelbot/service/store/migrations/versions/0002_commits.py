"""Whose commit a run or point is for, each image's count, and room for what each commit did.

The workers fill in the outcomes. The first revision kept no author and no policy, so those stay unknown.
"""

from collections import Counter

import msgspec
import sqlalchemy as sa
import zstandard
from alembic import op

revision = "0002"
down_revision = "0001"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
ENDS = {"failure": "failed", "timed_out": "failed", "startup_failure": "failed", "cancelled": "cancelled"}


class _Kernel(msgspec.Struct, gc=False):
    symbol: str
    binary: str
    target: str


class _Snapshot(msgspec.Struct):
    kernels: list[_Kernel]


def upgrade() -> None:
    """No table is made anew, as a batch would: in SQLite, dropping the old one deletes every row that refers to it."""
    _extend_runs()
    _describe_builds()
    _describe_workflow_runs()
    _create_tables()
    _count_images()
    op.drop_column("points", "largest_image")
    is_gone = sa.text("kernel IS NULL")
    op.create_index("ix_steps_gone", "steps", ["point_id"], sqlite_where=is_gone, postgresql_where=is_gone)


def _extend_runs() -> None:
    op.add_column("runs", sa.Column("is_push", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("runs", sa.Column("subject", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("author", sa.Text(), nullable=True))
    # The log stays the last column.
    op.execute("ALTER TABLE runs RENAME COLUMN log TO old_log")
    op.add_column("runs", sa.Column("log", sa.Text(), nullable=True))
    op.execute("UPDATE runs SET log = old_log, old_log = NULL WHERE old_log IS NOT NULL")
    op.drop_column("runs", "old_log")


def _describe_builds() -> None:
    op.execute(
        """UPDATE runs SET is_push = TRUE, subject = (
            SELECT max(subject) FROM points
            WHERE points.repository_id = runs.repository_id AND key = '' AND points."commit" = runs."commit"
        ) WHERE kind = 'build' AND pull IS NULL"""
    )


def _describe_workflow_runs() -> None:
    """One for a push that failed before it uploaded a scan used to count as ignored."""
    connection = op.get_bind()
    describe = sa.text("UPDATE runs SET is_push = :is_push, subject = :subject WHERE id = :id")
    end = sa.text("UPDATE runs SET state = :state, note = :note WHERE id = :id AND state = 'ignored'")
    for number, task in connection.execute(sa.text("SELECT id, task FROM runs WHERE kind = 'workflow'")).all():
        run = msgspec.json.decode(task)["run"]
        message, conclusion = (run.get("head_commit") or {}).get("message", ""), run.get("conclusion")
        subject = message.strip().partition("\n")[0].rstrip()[:200].replace("\0", " ")
        connection.execute(describe, {"id": number, "is_push": run["event"] == "push", "subject": subject or None})
        if run["event"] == "push" and conclusion in ENDS:
            note = f"The workflow run ended as `{conclusion}` with no scan."
            connection.execute(end, {"id": number, "state": ENDS[conclusion], "note": note})


def _create_tables() -> None:
    op.create_table(
        "details",
        sa.Column("point_id", INTEGER, nullable=False),
        sa.Column("author", sa.Text(), nullable=True),
        sa.Column("images", sa.Text(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["point_id"], ["points.id"], name="fk_details_point_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("point_id", name="pk_details"),
    )
    op.create_table(
        "outcomes",
        sa.Column("point_id", INTEGER, nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("harm", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["point_id"], ["points.id"], name="fk_outcomes_point_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("point_id", name="pk_outcomes"),
    )


def _count_images() -> None:
    """One snapshot at a time, since together they can be gigabytes."""
    connection = op.get_bind()
    store = sa.text("INSERT INTO details (point_id, images) VALUES (:id, :images)")
    for number in connection.scalars(sa.text("SELECT id FROM points")).all():
        packed = connection.scalar(sa.text("SELECT snapshot FROM points WHERE id = :id"), {"id": number})
        kernels = msgspec.json.decode(zstandard.decompress(packed), type=_Snapshot).kernels
        every = Counter((each.binary, each.target) for each in kernels)
        openmp = Counter((each.binary, each.target) for each in kernels if each.symbol.startswith("__omp_offloading_"))
        sizes = [(*image, every[image], openmp[image]) for image in sorted(every)]
        connection.execute(store, {"id": number, "images": msgspec.json.encode(sizes).decode()})
