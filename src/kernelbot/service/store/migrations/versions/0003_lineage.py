"""Room for what GitHub says of each commit and for what is still worse, and each report's GPU time.

The workers ask GitHub about the commits that are stored, and work out every outcome again.
"""

import msgspec
import sqlalchemy as sa
import zstandard
from alembic import op

revision = "0003"
down_revision = "0002"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class _Timing(msgspec.Struct):
    total: dict[str, object] | None = None


class _Result(msgspec.Struct):
    timing: _Timing | None = None


def upgrade() -> None:
    op.add_column("repositories", sa.Column("tip", sa.Text(), nullable=True))
    op.add_column("reports", sa.Column("gpu_time", sa.Text(), nullable=True))
    op.add_column("outcomes", sa.Column("acceptances", sa.Text(), nullable=True))
    op.add_column("outcomes", sa.Column("stale", sa.Boolean(), nullable=False, server_default=sa.true()))
    _create_tables()
    _copy_gpu_times()


def _create_tables() -> None:
    op.create_table(
        "commits",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("repository_id", INTEGER, nullable=False),
        sa.Column("sha", sa.Text(), nullable=False),
        sa.Column("position", INTEGER, nullable=True),
        sa.Column("committed", sa.Double(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=True),
        sa.Column("asked", sa.Double(), nullable=True),
        sa.Column("parent", sa.Text(), nullable=True),
        sa.Column("pull", INTEGER, nullable=True),
        sa.Column("pull_head", sa.Text(), nullable=True),
        sa.Column("dropped", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["repositories.id"], name="fk_commits_repository_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_commits"),
        sa.UniqueConstraint("repository_id", "sha", name="uq_commits_repository_id_sha"),
    )
    op.create_index("ix_commits_repository_id_pull", "commits", ["repository_id", "pull"])
    op.create_table(
        "dropped_points",
        sa.Column("commit_id", INTEGER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=True),
        sa.Column("snapshot", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["commit_id"], ["commits.id"], name="fk_dropped_points_commit_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("commit_id", "key", name="pk_dropped_points"),
    )
    op.create_table(
        "standings",
        sa.Column("point_id", INTEGER, nullable=False),
        sa.Column("regressions", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["point_id"], ["points.id"], name="fk_standings_point_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("point_id", name="pk_standings"),
    )


def _copy_gpu_times() -> None:
    """One result at a time, since together they can be gigabytes."""
    connection, same = op.get_bind(), "run_id = :run_id AND key = :key"
    load = sa.text(f"SELECT result FROM reports WHERE {same}")
    store = sa.text(f"UPDATE reports SET gpu_time = :time WHERE {same}")
    for run_id, key in connection.execute(sa.text("SELECT run_id, key FROM reports WHERE result IS NOT NULL")).all():
        report = {"run_id": run_id, "key": key}
        timing = msgspec.json.decode(zstandard.decompress(connection.scalar(load, report)), type=_Result).timing
        if timing and timing.total:
            connection.execute(store, report | {"time": msgspec.json.encode(timing.total).decode()})
