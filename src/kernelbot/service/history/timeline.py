"""The default branch's snapshots: one line of points for each repository and key.

Recording a point matches its snapshot with its neighbours', and stores a step for each kernel that moved.
"""

import time
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, delete, func, insert, select, update
from sqlalchemy.exc import NoResultFound
from sqlalchemy.orm import Session

from kernelbot.model.errors import BadInput
from kernelbot.model.settings import Settings
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.service.config import Config
from kernelbot.service.history import counts
from kernelbot.service.history.tracks import NOTHING, Tracked, Tracks, follow, inherited, steps
from kernelbot.service.store.database import Database, pack, unpack
from kernelbot.service.store.tables import Outcome, Point, PointDetails, TrackStep
from kernelbot.service.store.tasks import first_line

MAX_KERNELS = 50_000


class Commit(NamedTuple):
    sha: str
    subject: str  # A whole message will do.
    committed: float
    pushed: float  # When it was the branch's tip. This orders the line, since a commit's own date can be anything.
    author: str | None = None
    settings: Settings | None = None


class Entry(NamedTuple):
    """A point without its contents. Entries sort along the branch."""

    position: int
    committed: float
    commit: str
    id: int
    recorded: float
    subject: str
    author: str | None


class Removal(NamedTuple):
    track: int
    kernel: Kernel  # As it was at its last step.
    commit: str


class _Rewrite(NamedTuple):
    tracks: Tracks
    steps: dict[int, Kernel | None]


def record(
    database: Database, config: Config, repository_id: int, key: str, commit: Commit, snapshot: Snapshot
) -> None:
    """Keep a commit's snapshot, in place of any that it had, and drop what is too old.

    The history comes out the same in whatever order the commits arrive. Call this outside any transaction.
    """
    if len(snapshot.kernels) > MAX_KERNELS:
        raise BadInput(
            f"The build has {len(snapshot.kernels):,} kernels, and history keeps at most {MAX_KERNELS:,} for a key. "
            "Split the binaries over several keys."
        )
    packed, images = pack(snapshot), counts.encoded(snapshot)
    # Matching is too slow for a transaction, so it starts again if the line changed meanwhile.
    while True:
        with database.read() as session:
            old = line(session, repository_id, key)
            entry = _entry(commit, old)
            new = sorted([entry, *(each for each in old if each.commit != commit.sha)])
            dropped, kept = new[: -config.keep_commits], new[-config.keep_commits :]
            try:
                rewrites = _rewrites(session, old, new, kept[0], entry, unpack(packed, Snapshot))
            except NoResultFound:
                continue
        with database.write() as session:
            if line(session, repository_id, key) != old:
                continue
            columns = entry._asdict() | {"id": entry.id or None, "snapshot": packed, "tracks": b""}
            author = columns.pop("author")
            point = session.merge(Point(repository_id=repository_id, key=key, **columns))
            session.flush()
            session.merge(PointDetails(point_id=point.id, author=author, images=images, settings=_for_judging(commit)))
            _store(session, repository_id, key, rewrites)
            for each in dropped:
                session.execute(delete(Point).where(*_at(repository_id, key, each.commit)))
            _drop_unused_keys(session, repository_id, entry.recorded - config.keep_days * 86400)
            return


def line(session: Session, repository_id: int, key: str) -> list[Entry]:
    """Oldest first."""
    columns = [*(getattr(Point, name) for name in Entry._fields[:-1]), PointDetails.author]
    rows = session.execute(select(*columns).join(PointDetails).where(*on_line(repository_id, key)))
    return sorted(Entry(*row) for row in rows)


def on_line(repository_id: int, key: str) -> tuple[ColumnElement[bool], ...]:
    return Point.repository_id == repository_id, Point.key == key


def keys(session: Session, repository_id: int) -> list[str]:
    return sorted(session.scalars(select(Point.key).where(Point.repository_id == repository_id).distinct()))


def contents(session: Session, entry: Entry) -> Tracked:
    """Raises NoResultFound if retention has dropped the point."""
    same = Point.id == entry.id, Point.commit == entry.commit  # SQLite may give a dropped point's id to another.
    snapshot, tracks = session.execute(select(Point.snapshot, Point.tracks).where(*same)).one()
    return Tracked(unpack(snapshot, Snapshot), msgspec.msgpack.decode(tracks, type=Tracks))


def track(session: Session, repository_id: int, number: int) -> tuple[str, dict[int, Kernel | None]] | None:
    """The key that a track belongs to, and its steps by the id of their point."""
    of_track = select(Point.key, Point.id, TrackStep.kernel).join(TrackStep).where(TrackStep.track == number)
    rows = session.execute(of_track.where(Point.repository_id == repository_id)).all()
    found = {point: msgspec.json.decode(kernel, type=Kernel) if kernel else None for _, point, kernel in rows}
    return (rows[0].key, found) if rows else None


def removed(session: Session, repository_id: int, key: str, present: Set[int]) -> list[Removal]:
    """The kernels that went and are not among the `present` tracks, the latest first."""
    ours = select(Point.id).where(*on_line(repository_id, key))
    went = select(TrackStep.track).where(TrackStep.kernel.is_(None), TrackStep.point_id.in_(ours))
    their_steps = select(TrackStep.track, TrackStep.kernel, Point.commit).join(Point).where(TrackStep.track.in_(went))
    last_seen, found = dict[int, str](), dict[int, Removal]()
    for number, kernel, commit in session.execute(their_steps.order_by(Point.position, Point.committed, Point.commit)):
        if kernel:
            last_seen[number] = kernel
        elif number not in present:
            found.pop(number, None)
            found[number] = Removal(number, msgspec.json.decode(last_seen[number], type=Kernel), commit)
    return list(reversed(found.values()))


def _entry(commit: Commit, old: Sequence[Entry]) -> Entry:
    """Its id is 0 unless the commit is known. A force push can make a known commit the tip again."""
    known = next((each for each in old if each.commit == commit.sha), None)
    position = max(round(commit.pushed * 1000), known.position if known else 0)
    subject, author = first_line(commit.subject), commit.author and first_line(commit.author)
    return Entry(position, commit.committed, commit.sha, known.id if known else 0, time.time(), subject, author)


def _for_judging(commit: Commit) -> str | None:
    if commit.settings is None:
        return None
    kept = Settings(policy=commit.settings.policy, stabilize_option=commit.settings.stabilize_option)
    return msgspec.json.encode(kept).decode()


def _rewrites(
    session: Session, old: list[Entry], new: list[Entry], oldest: Entry, entry: Entry, snapshot: Snapshot
) -> dict[str, _Rewrite]:
    """By commit. The oldest point that is kept has a step for every kernel."""
    rewrites = {}
    for each, before, after in _followed(session, old, new, entry, snapshot):
        rewrites[each.commit] = _Rewrite(after.tracks, steps(NOTHING if each == oldest else before, after))
    if oldest != new[0] and oldest.commit not in rewrites:
        after = contents(session, oldest)
        rewrites[oldest.commit] = _Rewrite(after.tracks, steps(NOTHING, after))
    return rewrites


def _followed(
    session: Session, old: list[Entry], new: list[Entry], entry: Entry, snapshot: Snapshot
) -> Iterator[tuple[Entry, Tracked, Tracked]]:
    """Each point from the first that the entry disturbs, until the tracks are again as they were."""
    at = new.index(entry)
    was_at = next((index for index, each in enumerate(old) if each.id == entry.id), None)
    start = at if was_at is None else min(at, was_at)
    before = contents(session, new[start - 1]) if start else NOTHING
    for each in new[start:]:
        if each == entry:
            namesake = old[was_at] if was_at is not None else next(iter(new[at + 1 :]), None)
            stored = None
            after = follow(before, snapshot, inherited(contents(session, namesake) if namesake else NOTHING, snapshot))
        else:
            stored = contents(session, each)
            after = follow(before, stored.snapshot, stored.tracks.numbers)
        yield each, before, after
        if stored and each > entry and after.tracks == stored.tracks:
            return
        before = after


def _store(session: Session, repository_id: int, key: str, rewrites: dict[str, _Rewrite]) -> None:
    for commit, rewrite in rewrites.items():
        which = update(Point).where(*_at(repository_id, key, commit))
        point = session.scalar(which.values(tracks=msgspec.msgpack.encode(rewrite.tracks)).returning(Point.id))
        session.execute(delete(TrackStep).where(TrackStep.point_id == point))
        session.execute(delete(Outcome).where(Outcome.point_id == point))
        rows = [
            {"track": number, "point_id": point, "kernel": kernel and msgspec.json.encode(kernel).decode()}
            for number, kernel in rewrite.steps.items()
        ]
        if rows:
            session.connection().execute(insert(TrackStep), rows)


def _at(repository_id: int, key: str, commit: str) -> tuple[ColumnElement[bool], ...]:
    return *on_line(repository_id, key), Point.commit == commit


def _drop_unused_keys(session: Session, repository_id: int, since: float) -> None:
    """Only a new point makes another key look unused, so a quiet repository keeps its history."""
    ours = Point.repository_id == repository_id
    unused = select(Point.key).where(ours).group_by(Point.key).having(func.max(Point.recorded) < since)
    session.execute(delete(Point).where(ours, Point.key.in_(session.scalars(unused).all())))
