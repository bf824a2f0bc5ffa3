"""The database. A change here needs a migration. Times are seconds since 1970.

SQLite reads through a large value to reach the columns after it, so the large ones stand last.
"""

from typing import ClassVar, Literal

from sqlalchemy import BigInteger, Double, ForeignKey, Index, Integer, MetaData, Text, UniqueConstraint, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

State = Literal["queued", "running", "waiting", "done", "ignored", "cancelled", "failed"]
Stage = Literal["start", "build", "publish", "close"]
UNFINISHED: tuple[State, ...] = ("queued", "running", "waiting")

_IS_GONE = text("kernel IS NULL")


class Base(DeclarativeBase):
    # SQLite can alter only a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    # Only a key of type INTEGER counts up by itself in SQLite, where it has 64 bits.
    type_annotation_map: ClassVar = {
        int: BigInteger().with_variant(Integer(), "sqlite"),
        float: Double,
        str: Text,
        State: Text,
        Stage: Text,
    }


def _owner(table: str) -> ForeignKey:
    return ForeignKey(f"{table}.id", ondelete="CASCADE")


class KnownRepository(Base):
    __tablename__ = "repositories"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)  # GitHub's, which outlasts a rename.
    name: Mapped[str]
    installation: Mapped[int]
    installed: Mapped[bool]
    private: Mapped[bool]
    default_branch: Mapped[str]
    clone_url: Mapped[str | None]
    confirmed: Mapped[float]  # When GitHub last said whether it is installed and private.
    watched_since: Mapped[float]  # No command from before this time is carried out.
    polled: Mapped[float | None]  # When the last poll that succeeded began.
    tip: Mapped[str | None]  # Of the default branch, when its commits were last held against GitHub's.


class Chore(Base):
    """Something that one process does for all, from time to time."""

    __tablename__ = "chores"

    name: Mapped[str] = mapped_column(primary_key=True)
    begun: Mapped[float]


class Delivery(Base):
    __tablename__ = "deliveries"

    id: Mapped[str] = mapped_column(primary_key=True)
    received: Mapped[float] = mapped_column(index=True)


class Run(Base):
    """One task, from when it is known until long after it is done."""

    __tablename__ = "runs"
    __table_args__ = (
        UniqueConstraint("repository_id", "identity"),
        Index(None, "repository_id", "commit"),
        Index(None, "state", "id"),
        {"sqlite_autoincrement": True},  # Checks link to a run's number, so none is given out twice.
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    repository_id: Mapped[int] = mapped_column(_owner("repositories"))
    identity: Mapped[str | None]  # Equal for the same work, whether a webhook or polling found it.
    kind: Mapped[str]
    task: Mapped[str]
    pull: Mapped[int | None]
    commit: Mapped[str | None]
    state: Mapped[State] = mapped_column(default="queued")
    stage: Mapped[Stage] = mapped_column(default="start")
    superseded: Mapped[bool] = mapped_column(default=False)
    attempts: Mapped[int] = mapped_column(default=0)  # The failed ones of this stage.
    faults: Mapped[int] = mapped_column(default=0)  # Those of them that waiting will not mend.
    created: Mapped[float]
    due: Mapped[float]  # When a queued run may begin, and when a running one's lease ends.
    holder: Mapped[str | None]
    note: Mapped[str | None]  # For people: why it waits, failed or was left alone.
    problem: Mapped[str | None]  # Why there is no result, for the check.
    is_push: Mapped[bool] = mapped_column(default=False)  # It measures a commit of the default branch, for the history.
    subject: Mapped[str | None]  # With `author`, of its commit. The builder learns them when it fetches that.
    author: Mapped[str | None]
    log: Mapped[str | None] = mapped_column(deferred=True)


class Report(Base):
    __tablename__ = "reports"

    run_id: Mapped[int] = mapped_column(_owner("runs"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    verdict: Mapped[str]
    title: Mapped[str]
    result: Mapped[bytes | None] = mapped_column(deferred=True)  # Without any acceptance. None if there was no result.
    acceptance: Mapped[str | None] = mapped_column(deferred=True)
    gpu_time: Mapped[str | None]  # JSON: the `Time` of the whole run. None where nothing was timed.


class Decision(Base):
    """A command that was carried out."""

    __tablename__ = "decisions"
    __table_args__ = (Index(None, "repository_id", "commit"),)

    run_id: Mapped[int] = mapped_column(_owner("runs"), primary_key=True)
    repository_id: Mapped[int] = mapped_column(_owner("repositories"))
    pull: Mapped[int]
    commit: Mapped[str]
    verb: Mapped[str]
    by: Mapped[str]
    at: Mapped[float]
    reason: Mapped[str | None]


class Commit(Base):
    """A commit of the default branch, with what GitHub says of it. It outlasts its runs, and serves every key."""

    __tablename__ = "commits"
    __table_args__ = (UniqueConstraint("repository_id", "sha"), Index(None, "repository_id", "pull"))

    id: Mapped[int] = mapped_column(primary_key=True)
    repository_id: Mapped[int] = mapped_column(_owner("repositories"))
    sha: Mapped[str]
    position: Mapped[int | None]  # As a point's. None if no build was begun, so that only `parent` leads to it.
    committed: Mapped[float]
    subject: Mapped[str]
    author: Mapped[str | None]
    asked: Mapped[float | None]  # When GitHub gave the columns below.
    parent: Mapped[str | None]  # The first.
    pull: Mapped[int | None]  # The pull request that brought it to the branch.
    pull_head: Mapped[str | None]  # That pull request's head when it was merged.
    dropped: Mapped[bool] = mapped_column(default=False)  # A force push took it off the branch.


class DroppedPoint(Base):
    """The snapshot of a dropped commit, in case the force push is undone."""

    __tablename__ = "dropped_points"

    commit_id: Mapped[int] = mapped_column(_owner("commits"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    settings: Mapped[str | None]
    snapshot: Mapped[bytes]


class Point(Base):
    """The snapshot of one commit of the default branch, for one key."""

    __tablename__ = "points"
    __table_args__ = (UniqueConstraint("repository_id", "key", "commit"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    repository_id: Mapped[int] = mapped_column(_owner("repositories"))
    key: Mapped[str]
    commit: Mapped[str]
    position: Mapped[int]  # Grows along the branch.
    committed: Mapped[float]
    recorded: Mapped[float]
    subject: Mapped[str]
    snapshot: Mapped[bytes] = mapped_column(deferred=True)
    tracks: Mapped[bytes] = mapped_column(deferred=True)  # For each kernel, the number that it keeps across commits.


class PointDetails(Base):
    """One for each point."""

    __tablename__ = "details"

    point_id: Mapped[int] = mapped_column(_owner("points"), primary_key=True)
    author: Mapped[str | None]
    images: Mapped[str]  # JSON: how many kernels each holds.
    settings: Mapped[str | None]  # JSON: those of the commit that judging needs. None where they are not known.


class Outcome(Base):
    """How a point compares with the one before it. It can be worked out again from the two."""

    __tablename__ = "outcomes"

    point_id: Mapped[int] = mapped_column(_owner("points"), primary_key=True)
    verdict: Mapped[str]
    title: Mapped[str]
    harm: Mapped[str | None]  # JSON: what got worse, if anything did.
    acceptances: Mapped[str | None]  # JSON: those that cover the commit and its figures, if any do.
    stale: Mapped[bool] = mapped_column(default=False)  # It is shown until a worker has worked it out again.


class Standing(Base):
    """What is still worse at the latest point of a line. It can be worked out again from the line."""

    __tablename__ = "standings"

    point_id: Mapped[int] = mapped_column(_owner("points"), primary_key=True)
    regressions: Mapped[str]  # JSON.


class TrackStep(Base):
    """A kernel at a point where it appeared, moved, was renamed or went."""

    __tablename__ = "steps"
    __table_args__ = (Index("ix_steps_gone", "point_id", sqlite_where=_IS_GONE, postgresql_where=_IS_GONE),)

    track: Mapped[int] = mapped_column(primary_key=True)
    point_id: Mapped[int] = mapped_column(_owner("points"), primary_key=True, index=True)
    kernel: Mapped[str | None]  # JSON. None once it is gone.
