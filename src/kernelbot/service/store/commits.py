"""The commits of a default branch, whether or not they were measured."""

from collections.abc import Iterator, Mapping
from typing import Protocol, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.service.store import runs
from kernelbot.service.store.tables import Commit, Point, PointDetails, Run


class _Linked(Protocol):
    @property
    def parent(self) -> str | None: ...


Linked = TypeVar("Linked", bound=_Linked)


def placed(session: Session, repository_id: int) -> list[Commit]:
    """Those that were built, or were to be. The latest first."""
    ours = select(Commit).where(Commit.repository_id == repository_id, Commit.position.is_not(None))
    return list(session.scalars(ours.order_by(Commit.position.desc(), Commit.id.desc())))


def between(session: Session, repository_id: int, after: int, up_to: int, last: str) -> list[Commit]:
    """By position, with those that were not built, in no order. `last` may share its second with the one before."""
    ours = select(Commit).where(Commit.repository_id == repository_id, ~Commit.dropped)
    built = session.scalars(ours.where(Commit.position.between(after + 1, up_to) | (Commit.sha == last))).all()
    unbuilt = {each.sha: each for each in session.scalars(ours.where(Commit.position.is_(None)))}
    return [each for commit in built for each in (commit, *unbuilt_before(commit.parent, unbuilt))]


def find(session: Session, repository_id: int, sha: str) -> Commit | None:
    return session.scalar(select(Commit).where(Commit.repository_id == repository_id, Commit.sha == sha))


def enrol(session: Session, repository_id: int) -> None:
    """Gives a row and a position to each commit that has a point or a run."""

    def place(sha: str, position: int, committed: float, subject: str, author: str | None) -> None:
        described = {"committed": committed, "subject": subject, "author": author}
        commit = find(session, repository_id, sha) or Commit(repository_id=repository_id, sha=sha, **described)
        commit.position = commit.position or position
        session.add(commit)

    known = select(Commit.sha).where(Commit.repository_id == repository_id, Commit.position.is_not(None))
    points = select(Point.commit, Point.position, Point.committed, Point.subject, PointDetails.author)
    points = points.join(PointDetails).where(Point.repository_id == repository_id, Point.commit.not_in(known))
    for point in session.execute(points.order_by(Point.position)).all():
        place(*point)
    built = select(Run).where(Run.repository_id == repository_id, Run.is_push, Run.state != "ignored")
    for run in session.scalars(built.where(Run.commit.not_in(known)).order_by(Run.id)).all():
        pushed = runs.pushed(run)
        place(run.commit or "", round(pushed * 1000), pushed, run.subject or "", run.author)


def unbuilt_before(parent: str | None, unbuilt: Mapping[str, Linked]) -> Iterator[Linked]:
    """From a commit's parent, those that reached the branch along with it and had no build. The latest first."""
    while commit := unbuilt.get(parent or ""):
        yield commit
        parent = commit.parent
