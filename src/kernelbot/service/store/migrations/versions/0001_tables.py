"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "chores",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("begun", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_chores"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("received", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
    )
    op.create_index("ix_deliveries_received", "deliveries", ["received"])
    op.create_table(
        "repositories",
        sa.Column("id", INTEGER, autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("installation", INTEGER, nullable=False),
        sa.Column("installed", sa.Boolean(), nullable=False),
        sa.Column("private", sa.Boolean(), nullable=False),
        sa.Column("default_branch", sa.Text(), nullable=False),
        sa.Column("clone_url", sa.Text(), nullable=True),
        sa.Column("confirmed", sa.Double(), nullable=False),
        sa.Column("watched_since", sa.Double(), nullable=False),
        sa.Column("polled", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_repositories"),
    )
    op.create_table(
        "points",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("repository_id", INTEGER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("position", INTEGER, nullable=False),
        sa.Column("committed", sa.Double(), nullable=False),
        sa.Column("recorded", sa.Double(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("largest_image", INTEGER, nullable=False),
        sa.Column("snapshot", sa.LargeBinary(), nullable=False),
        sa.Column("tracks", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["repositories.id"], name="fk_points_repository_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_points"),
        sa.UniqueConstraint("repository_id", "key", "commit", name="uq_points_repository_id_key_commit"),
    )
    op.create_table(
        "runs",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("repository_id", INTEGER, nullable=False),
        sa.Column("identity", sa.Text(), nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("pull", INTEGER, nullable=True),
        sa.Column("commit", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("superseded", sa.Boolean(), nullable=False),
        sa.Column("attempts", INTEGER, nullable=False),
        sa.Column("faults", INTEGER, nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("log", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["repositories.id"], name="fk_runs_repository_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sa.UniqueConstraint("repository_id", "identity", name="uq_runs_repository_id_identity"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_repository_id_commit", "runs", ["repository_id", "commit"])
    op.create_index("ix_runs_state_id", "runs", ["state", "id"])
    op.create_table(
        "decisions",
        sa.Column("run_id", INTEGER, nullable=False),
        sa.Column("repository_id", INTEGER, nullable=False),
        sa.Column("pull", INTEGER, nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("verb", sa.Text(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["repositories.id"], name="fk_decisions_repository_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_decisions_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", name="pk_decisions"),
    )
    op.create_index("ix_decisions_repository_id_commit", "decisions", ["repository_id", "commit"])
    op.create_table(
        "reports",
        sa.Column("run_id", INTEGER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("result", sa.LargeBinary(), nullable=True),
        sa.Column("acceptance", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_reports_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "key", name="pk_reports"),
    )
    op.create_table(
        "steps",
        sa.Column("track", INTEGER, nullable=False),
        sa.Column("point_id", INTEGER, nullable=False),
        sa.Column("kernel", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["point_id"], ["points.id"], name="fk_steps_point_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("track", "point_id", name="pk_steps"),
    )
    op.create_index("ix_steps_point_id", "steps", ["point_id"])
