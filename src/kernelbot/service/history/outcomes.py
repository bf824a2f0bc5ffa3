"""What each commit did to the kernels. It is worked out once, so that a page can list many commits."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import func, select, update
from sqlalchemy.exc import NoResultFound
from sqlalchemy.orm import Session

from kernelbot.builds import stabilize
from kernelbot.builds.recipe import Measurement
from kernelbot.model.findings import kind_of
from kernelbot.model.harm import by_harm
from kernelbot.model.result import Comparison, Finding, Pair, Result, Side, Stabilize, as_judged
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.pipeline.gate import Gate
from kernelbot.pipeline.sides import Sides, compare_sides
from kernelbot.report.headline import title
from kernelbot.service.history import coverage, timeline
from kernelbot.service.history.coverage import Accepted
from kernelbot.service.history.timeline import MeasuredCommit, Tracked
from kernelbot.service.store import commits
from kernelbot.service.store.database import Database
from kernelbot.service.store.tables import Commit, Outcome, Point, PointDetails, Standing
from kernelbot.settings.schema import Settings

_AT_A_TIME = 5
KEPT_KERNELS = 3


class Worsened(Struct, frozen=True):
    track: int
    base: Kernel | None
    head: Kernel
    breaches: tuple[str, ...]


class Crossing(Struct, frozen=True):
    """An image whose OpenMP kernels grew past the cliff."""

    binary: str
    target: str
    before: int
    after: int


class Harm(Struct, frozen=True, omit_defaults=True):
    """Stored as JSON. A commit can do harm to no one kernel, as when it loses offload."""

    kernels: int
    worst: list[Worsened]
    others: dict[int, tuple[str, ...]] = {}  # The breaches of the rest, by track.
    crossings: tuple[Crossing, ...] = ()
    lost_offload: tuple[str, ...] = ()  # The binaries that have no kernel left.

    def breaches_of(self, track: int) -> tuple[str, ...]:
        return next((each.breaches for each in self.worst if each.track == track), self.others.get(track, ()))


class Judged(NamedTuple):
    result: Result
    tracks: list[int]  # Of each pair's kernel.
    policy_of: MeasuredCommit | None  # The commit whose policy judged. None for the default policy.


def catch_up(database: Database, repository_id: int, key: str) -> None:
    """Judges the latest few commits of a line that are due. Call this outside any transaction."""

    def evidence(session: Session) -> tuple[list[MeasuredCommit], float | None]:
        asked = session.scalar(select(func.max(Commit.asked)).where(Commit.repository_id == repository_id))
        return timeline.line(session, repository_id, key), asked

    with database.read() as session:
        line, _ = seen = evidence(session)
        try:
            ends = due(session, repository_id, key, line)[-_AT_A_TIME:]
            found = [_outcome(session, repository_id, key, base, head) for base, head in ends]
        except NoResultFound:
            return
    with database.write() as session:
        # Whoever changed the line or its lineage meanwhile catches up too.
        if found and evidence(session) == seen:
            timeline.forget_standing(session, repository_id, key)
            for outcome in found:
                session.merge(outcome)


def due(
    session: Session, repository_id: int, key: str, line: Sequence[MeasuredCommit]
) -> list[tuple[MeasuredCommit, MeasuredCommit]]:
    """The commits whose outcome is missing or stale, each after the one that it is to be compared with."""
    fresh = select(Outcome.point_id).join(Point).where(*timeline.on_line(repository_id, key), ~Outcome.stale)
    done = set(session.scalars(fresh))
    return [(base, head) for base, head in pairwise(line) if head.id not in done]


def mark_stale(session: Session, repository_id: int, position: int) -> None:
    """In each line, the outcome in which the commit at that position first shows."""
    for key in timeline.keys(session, repository_id):
        later = select(Point.id).where(*timeline.on_line(repository_id, key), Point.position >= position)
        first = later.where(Point.position == session.scalar(later.with_only_columns(func.min(Point.position))))
        session.execute(update(Outcome).where(Outcome.point_id.in_(first)).values(stale=True))


def lines_behind(session: Session) -> list[tuple[int, str]]:
    """Each as its repository and key. The oldest commit of a line has nothing to be compared with."""
    lines = select(Point.repository_id, Point.key).outerjoin(Outcome).outerjoin(Standing)
    lacks_outcomes = func.count() - func.count().filter(~Outcome.stale) > 1
    lines = lines.group_by(Point.repository_id, Point.key).having(lacks_outcomes | (func.count(Standing.point_id) == 0))
    return [(repository_id, key) for repository_id, key in session.execute(lines)]


def harm_of(stored: str | None) -> Harm | None:
    return msgspec.json.decode(stored, type=Harm) if stored else None


def acceptances_of(stored: str | None) -> list[Accepted]:
    return msgspec.json.decode(stored, type=list[Accepted]) if stored else []


def compare(session: Session, base: MeasuredCommit, head: MeasuredCommit) -> Judged:
    """Under the base's policy, as a pull request is. Where that was not stored, under head's."""
    policy_of, settings = policy(session, base, head)
    old, new = timeline.contents(session, base), timeline.contents(session, head)
    result = compare_snapshots(base.commit, old.snapshot, head.commit, new.snapshot, settings)
    tracks = _by_kernel(old) | _by_kernel(new)
    return Judged(result, [tracks[id(pair.kernel)] for pair in result.pairs], policy_of)


def policy(session: Session, *entries: MeasuredCommit) -> tuple[MeasuredCommit | None, Settings]:
    """The first of the commits whose settings were stored, with them. Else the default settings."""
    stored = ((entry, _settings(session, entry)) for entry in entries)
    return next(((entry, found) for entry, found in stored if found), (None, Settings()))


def compare_snapshots(base_commit: str, base: Snapshot, head_commit: str, head: Snapshot, settings: Settings) -> Result:
    option = settings.stabilize_option
    before, after = _measured(base, option), _measured(head, option)
    known = Comparison(
        base=Side(base_commit[:7], base_commit),
        head=Side(head_commit[:7], head_commit),
        stabilize=Stabilize(option if "applied" in (before.flag, after.flag) else None, before.flag, after.flag),
        reproduce=f"kernelbot compare --base {base_commit[:12]} --head {head_commit[:12]}",
        pairs=[],
    )
    # With no environment, no disassembler is looked for on the server's PATH.
    return compare_sides(Sides(known, before, after, environment={}), Gate(_without_code_gates(settings)))


def _outcome(session: Session, repository_id: int, key: str, base: MeasuredCommit, head: MeasuredCommit) -> Outcome:
    judged = compare(session, base, head)
    crossings = tuple(
        Crossing(count.size.binary, count.size.target, change.before, change.after)
        for count in timeline.counts(session, repository_id, key, [base, head])
        for change in count.crossings
    )
    result, harm = judged.result, _harm(judged, crossings)
    merged = commits.between(session, repository_id, base.position, head.position, head.commit)
    accepted = coverage.covering(session, key, merged, result)
    only_crosses = crossings and not _harm(judged, ())
    return Outcome(
        point_id=head.id,
        verdict="warn" if only_crosses else result.verdict,
        title="An image crossed the cliff" if only_crosses else title(result),
        harm=msgspec.json.encode(harm).decode() if harm else None,
        acceptances=msgspec.json.encode(accepted).decode() if accepted else None,
        stale=False,
    )


def _harm(judged: Judged, crossings: tuple[Crossing, ...]) -> Harm | None:
    result, tracks, pairs = judged.result, judged.tracks, as_judged(judged.result.pairs)
    worse = sorted(set(_worse(result)), key=lambda at: (by_harm(pairs[at]), at))
    grave = list(filter(_is_grave, result.findings))
    if not (worse or grave or crossings):
        return None
    worst = [_worsened(tracks[at], pairs[at]) for at in worse[:KEPT_KERNELS]]
    others = {tracks[at]: pairs[at].breaches for at in worse[KEPT_KERNELS:]}
    lost = {pairs[at].kernel.binary for finding in grave if finding.code == "offload-lost" for at in finding.pairs}
    return Harm(len(worse), worst, others, crossings, tuple(sorted(lost)))


def _worsened(track: int, pair: Pair) -> Worsened:
    """With the occupancy that was judged."""
    base, head = pair.base, pair.kernel
    if base and pair.waves:
        base, head = replace(base, occupancy=pair.waves.base), replace(head, occupancy=pair.waves.head)
    return Worsened(track, base, head, pair.breaches)


def _is_grave(finding: Finding) -> bool:
    """It fails, or would if the policy had not lowered it to a warning."""
    severity = kind_of(finding.code).severity if finding.severity == "warn" else finding.severity
    return severity in ("fail", "error")


def _worse(result: Result) -> Iterator[int]:
    """The positions of the kernels of each warning or failure. Unless it has a headline, only those with a breach."""
    for finding in result.findings:
        has_headline = bool(kind_of(finding.code).headline)
        for at in finding.pairs if finding.severity != "advice" else ():
            if result.pairs[at].head and (has_headline or result.pairs[at].breaches):
                yield at


def _settings(session: Session, entry: MeasuredCommit) -> Settings | None:
    stored = session.scalar(select(PointDetails.settings).where(PointDetails.point_id == entry.id))
    return msgspec.json.decode(stored, type=Settings) if stored else None


def _measured(snapshot: Snapshot, option: str) -> Measurement:
    """A project that passes the option by itself leaves no mark, so a missing mark proves nothing."""
    is_applied = stabilize.proved_state(snapshot, option) == "applied"
    return Measurement(snapshot=snapshot, flag="applied" if is_applied else "unknown")


def _without_code_gates(settings: Settings) -> Settings:
    """No machine code is stored, so that is only noted. A policy that insists on it would fail every commit."""
    chosen = settings.policy.severity
    kept = {code: chosen[code] for code in chosen if not kind_of(code).disassembled}
    kept["code-not-read"] = "off" if chosen.get("code-not-read") == "off" else "advice"
    return replace(settings, policy=replace(settings.policy, severity=kept))


def _by_kernel(point: Tracked) -> dict[int, int]:
    """Duplicates are equal, so kernels are told apart as objects."""
    return {id(kernel): track for track, kernel in point.kernels().items()}
