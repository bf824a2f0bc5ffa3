"""The default branch's snapshots, and each kernel's track through them: one line for each repository and key.

Recording a point matches its snapshot with its neighbours', and stores a step for each kernel that moved.
"""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import msgspec
import xxhash
from msgspec import Struct
from sqlalchemy import ColumnElement, delete, func, insert, select, update
from sqlalchemy.exc import NoResultFound
from sqlalchemy.orm import Session

from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.matching.match import match
from kernelbot.model import symbols
from kernelbot.model.errors import BadInput
from kernelbot.model.metrics import counters
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.service.config import Config
from kernelbot.service.history import images
from kernelbot.service.store import commits
from kernelbot.service.store.database import Database, pack, unpack
from kernelbot.service.store.tables import Commit, DroppedPoint, Outcome, Point, PointDetails, Standing, TrackStep
from kernelbot.service.store.tasks import first_line
from kernelbot.settings.schema import Settings

LONGEST_ABSENCE = 10
"""In commits. A kernel that is back by then with the same code, as after a revert, resumes its track."""

MAX_KERNELS = 50_000


class Absent(Struct, frozen=True, array_like=True):
    track: int
    likeness: int
    commits: int


class Tracks(Struct, frozen=True):
    """Stored with each point."""

    numbers: list[int]  # In the order of the snapshot's kernels.
    absent: list[Absent]


class Tracked(NamedTuple):
    snapshot: Snapshot
    tracks: Tracks

    def kernels(self) -> dict[int, Kernel]:
        return dict(zip(self.tracks.numbers, self.snapshot.kernels, strict=True))


NOTHING = Tracked(Snapshot(kernels=[]), Tracks([], []))


class PushedCommit(NamedTuple):
    sha: str
    subject: str  # A whole message will do.
    committed: float
    pushed: (
        float  # When it first was the branch's tip. This orders the line, since a commit's own date can be anything.
    )
    author: str | None = None
    settings: Settings | None = None


class MeasuredCommit(NamedTuple):
    """A point without its contents. Entries sort along the branch."""

    position: int
    committed: float
    commit: str
    id: int
    recorded: float
    subject: str
    author: str | None


class Step(NamedTuple):
    place: int  # In the line.
    kernel: Kernel


class Removal(NamedTuple):
    track: int
    kernel: Kernel  # As it was at its last step.
    commit: str


class _Rewrite(NamedTuple):
    tracks: Tracks
    steps: dict[int, Kernel | None]


def follow(before: Tracked, snapshot: Snapshot, wishes: Sequence[int | None]) -> Tracked:
    """A kernel with no past gets the number that it wishes for, if that is free, so that links to it stay good."""
    numbers = inherited(before, snapshot)
    waiting = defaultdict(list)
    for absent in reversed(before.tracks.absent):
        waiting[absent.likeness].append(absent.track)
    taken = {*before.tracks.numbers, *(absent.track for absent in before.tracks.absent)}

    def first_number(kernel: Kernel, wish: int | None) -> int:
        if returning := waiting[_likeness(kernel)]:
            return returning.pop()
        return wish if wish and wish not in taken else 1 + secrets.randbits(62)

    found = [
        number or first_number(kernel, wish)
        for number, kernel, wish in zip(numbers, snapshot.kernels, wishes, strict=True)
    ]
    return Tracked(snapshot, Tracks(found, list(_absent(before, set(found)))))


def inherited(source: Tracked, snapshot: Snapshot) -> list[int | None]:
    """For each kernel of `snapshot`, the track of its partner in `source`."""
    # Duplicates are equal, so kernels are told apart as objects.
    tracks = {id(kernel): track for track, kernel in source.kernels().items()}
    partners = {id(pair.head): tracks[id(pair.base)] for pair in match(source.snapshot, snapshot) if pair.base}
    return [partners.get(id(kernel)) for kernel in snapshot.kernels]


def steps(before: Tracked, after: Tracked) -> dict[int, Kernel | None]:
    """The kernels that appeared, moved or were renamed, by track, and None for those that went."""
    old, new = before.kernels(), after.kernels()
    moved = {track: kernel for track, kernel in new.items() if track not in old or _moved(old[track], kernel)}
    return dict.fromkeys(old.keys() - new.keys()) | moved


def record(
    database: Database, config: Config, repository_id: int, key: str, commit: PushedCommit, snapshot: Snapshot
) -> None:
    """Keep a commit's snapshot, in place of any that it had, and drop what is too old.

    The history comes out the same in whatever order the commits arrive. Call this outside any transaction.
    """
    if len(snapshot.kernels) > MAX_KERNELS:
        raise BadInput(
            f"The build has {len(snapshot.kernels):,} kernels, and history keeps at most {MAX_KERNELS:,} for a key. "
            "Split the binaries over several keys."
        )
    packed, sizes = pack(snapshot), images.encoded(snapshot)
    # Matching is too slow for a transaction, so it starts again if the line changed meanwhile.
    while True:
        with database.read() as session:
            old = line(session, repository_id, key)
            entry = _entry(commit, old, commits.find(session, repository_id, commit.sha))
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
            session.merge(PointDetails(point_id=point.id, author=author, images=sizes, settings=_for_judging(commit)))
            _store(session, repository_id, key, rewrites)
            for each in dropped:
                session.execute(delete(Point).where(*_at(repository_id, key, each.commit)))
            _drop_unused_keys(session, repository_id, entry.recorded - config.keep_days * 86400)
            commits.enrol(session, repository_id)
            return


def drop(database: Database, repository_id: int, key: str, sha: str) -> None:
    """Takes a commit out of the line, as if it had never been there, and sets its snapshot aside."""
    while True:
        with database.read() as session:
            old = line(session, repository_id, key)
            if (at := next((at for at, each in enumerate(old) if each.commit == sha), None)) is None:
                return
            try:
                before = contents(session, old[at - 1]) if at else NOTHING
                followed = _refollowed(session, before, old[at + 1 :])
                rewrites = {
                    each.commit: _Rewrite(after.tracks, steps(before, after)) for each, before, after in followed
                }
            except NoResultFound:
                continue
        with database.write() as session:
            if line(session, repository_id, key) != old:
                continue
            kept = select(Commit.id, PointDetails.settings, Point.snapshot).select_from(Point).join(PointDetails)
            kept = kept.join(Commit, (Commit.repository_id == repository_id) & (Commit.sha == Point.commit))
            commit_id, settings, snapshot = session.execute(kept.where(Point.id == old[at].id)).one()
            session.merge(DroppedPoint(commit_id=commit_id, key=key, settings=settings, snapshot=snapshot))
            session.execute(delete(Point).where(Point.id == old[at].id))
            _store(session, repository_id, key, rewrites)
            return


def restore(database: Database, config: Config, key: str, commit: Commit) -> None:
    """Undoes `drop`."""
    which = DroppedPoint.commit_id == commit.id, DroppedPoint.key == key
    with database.read() as session:
        kept = session.scalar(select(DroppedPoint).where(*which))
    if kept:
        settings = msgspec.json.decode(kept.settings, type=Settings) if kept.settings else None
        pushed = PushedCommit(commit.sha, commit.subject, commit.committed, 0, commit.author, settings)
        record(database, config, commit.repository_id, key, pushed, unpack(kept.snapshot, Snapshot))
    with database.write() as session:
        session.execute(delete(DroppedPoint).where(*which))


def line(session: Session, repository_id: int, key: str) -> list[MeasuredCommit]:
    """Oldest first."""
    columns = [*(getattr(Point, name) for name in MeasuredCommit._fields[:-1]), PointDetails.author]
    rows = session.execute(select(*columns).join(PointDetails).where(*on_line(repository_id, key)))
    return sorted(MeasuredCommit(*row) for row in rows)


def on_line(repository_id: int, key: str) -> tuple[ColumnElement[bool], ...]:
    return Point.repository_id == repository_id, Point.key == key


def forget_standing(session: Session, repository_id: int, key: str) -> None:
    """For whoever changes a line or its outcomes."""
    session.execute(delete(Standing).where(Standing.point_id.in_(select(Point.id).where(*on_line(repository_id, key)))))


def keys(session: Session, repository_id: int) -> list[str]:
    return sorted(session.scalars(select(Point.key).where(Point.repository_id == repository_id).distinct()))


def contents(session: Session, entry: MeasuredCommit) -> Tracked:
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


def every_track(
    session: Session, repository_id: int, key: str, line: Sequence[MeasuredCommit]
) -> dict[int, list[Step]]:
    """Each with its steps in order, less those where it went."""
    places, decode = {entry.id: place for place, entry in enumerate(line)}, msgspec.json.Decoder(Kernel).decode
    of_line = (
        select(TrackStep.track, TrackStep.point_id, TrackStep.kernel).join(Point).where(*on_line(repository_id, key))
    )
    rows = sorted(
        (places[point], number, kernel)
        for number, point, kernel in session.execute(of_line)
        if point in places and kernel
    )
    found = defaultdict(list)
    for place, number, kernel in rows:
        found[number].append(Step(place, decode(kernel)))
    return found


def counts(session: Session, repository_id: int, key: str, line: Sequence[MeasuredCommit]) -> list[images.Count]:
    """Raises NoResultFound if the line has lost a point since it was read."""
    of_line = select(Point.id, PointDetails.images).join(PointDetails).where(*on_line(repository_id, key))
    stored = dict(session.execute(of_line.where(Point.position.between(line[0].position, line[-1].position))).all())
    if any(entry.id not in stored for entry in line):
        raise NoResultFound
    return images.along([stored[entry.id] for entry in line])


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


def tracks_of(session: Session, line: Sequence[MeasuredCommit], result: Result, at: float) -> list[int | None]:
    """The track of each kernel of a pull request's result. `at` is when its run was received.

    The base's kernels are sought where the branch then stood, and a kernel that it added among the latest.
    """
    if not line or len(result.pairs) > MAX_KERNELS:
        return [None] * len(result.pairs)
    earlier = [entry for entry in line if entry.position <= at * 1000] or [line[0]]
    base = next((entry for entry in line if entry.commit == result.base.commit), earlier[-1])
    found = _kernel_partners(session, base, [pair.base for pair in result.pairs])
    if None in found and base != line[-1]:
        merged = _kernel_partners(session, line[-1], [pair.head for pair in result.pairs])
        taken = set(found)
        found = [old or (None if new in taken else new) for old, new in zip(found, merged, strict=True)]
    return found


def _moved(old: Kernel, new: Kernel) -> bool:
    if counters(old) != counters(new):
        return True
    return old.symbol != new.symbol and symbols.stable_name(old.symbol) != symbols.stable_name(new.symbol)


def _absent(before: Tracked, present: set[int]) -> Iterator[Absent]:
    for track, kernel in before.kernels().items():
        if track not in present:
            yield Absent(track, _likeness(kernel), 1)
    for absent in before.tracks.absent:
        if absent.track not in present and absent.commits < LONGEST_ABSENCE:
            yield Absent(absent.track, absent.likeness, absent.commits + 1)


def _likeness(kernel: Kernel) -> int:
    parts = stable_path(kernel.binary), kernel.target, symbols.stable_name(kernel.symbol), kernel.fingerprint or ""
    return xxhash.xxh3_64_intdigest("\0".join(parts).encode())


def _entry(commit: PushedCommit, old: Sequence[MeasuredCommit], row: Commit | None) -> MeasuredCommit:
    """Its id is 0 unless the line has the commit. One keeps its place when a force push makes it the tip again."""
    subject, author = first_line(commit.subject), commit.author and first_line(commit.author)
    if known := next((each for each in old if each.commit == commit.sha), None):
        return known._replace(recorded=time.time(), subject=subject, author=author)
    position = (row and row.position) or round(commit.pushed * 1000)
    return MeasuredCommit(position, commit.committed, commit.sha, 0, time.time(), subject, author)


def _for_judging(commit: PushedCommit) -> str | None:
    if commit.settings is None:
        return None
    kept = Settings(policy=commit.settings.policy, stabilize_option=commit.settings.stabilize_option)
    return msgspec.json.encode(kept).decode()


def _rewrites(
    session: Session,
    old: list[MeasuredCommit],
    new: list[MeasuredCommit],
    oldest: MeasuredCommit,
    entry: MeasuredCommit,
    snapshot: Snapshot,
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
    session: Session, old: list[MeasuredCommit], new: list[MeasuredCommit], entry: MeasuredCommit, snapshot: Snapshot
) -> Iterator[tuple[MeasuredCommit, Tracked, Tracked]]:
    """The entry, and the points after it that it disturbs. Each comes with what is before it, and with its contents."""
    at = new.index(entry)
    before = contents(session, new[at - 1]) if at else NOTHING
    namesake = next((each for each in old if each.id == entry.id), None) or next(iter(new[at + 1 :]), None)
    after = follow(before, snapshot, inherited(contents(session, namesake) if namesake else NOTHING, snapshot))
    yield entry, before, after
    yield from _refollowed(session, after, new[at + 1 :])


def _refollowed(
    session: Session, before: Tracked, later: list[MeasuredCommit]
) -> Iterator[tuple[MeasuredCommit, Tracked, Tracked]]:
    """Until the tracks are again as they were."""
    for each in later:
        stored = contents(session, each)
        after = follow(before, stored.snapshot, stored.tracks.numbers)
        yield each, before, after
        if after.tracks == stored.tracks:
            return
        before = after


def _store(session: Session, repository_id: int, key: str, rewrites: dict[str, _Rewrite]) -> None:
    forget_standing(session, repository_id, key)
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


def _kernel_partners(session: Session, entry: MeasuredCommit, kernels: list[Kernel | None]) -> list[int | None]:
    side = Snapshot(kernels=[kernel for kernel in kernels if kernel])
    tracks = iter(inherited(contents(session, entry), side))
    return [next(tracks) if kernel else None for kernel in kernels]
