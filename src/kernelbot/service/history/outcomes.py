"""What each commit did to the kernels. It is worked out once, so that a page can list many commits."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import func, select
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
from kernelbot.service.history import timeline
from kernelbot.service.history.timeline import MeasuredCommit, Tracked
from kernelbot.service.store.database import Database
from kernelbot.service.store.tables import Outcome, Point, PointDetails
from kernelbot.settings.schema import Settings

_AT_A_TIME = 5
_KEPT_KERNELS = 3


class Worsened(Struct, frozen=True):
    track: int
    base: Kernel | None
    head: Kernel
    breaches: tuple[str, ...]


class Harm(Struct, frozen=True):
    """Stored as JSON. A commit can do harm to no one kernel, as when it loses offload."""

    kernels: int
    worst: list[Worsened]


class Judged(NamedTuple):
    result: Result
    tracks: list[int]  # Of each pair's kernel.
    policy_of: MeasuredCommit | None  # The commit whose policy judged. None for the default policy.


def catch_up(database: Database, repository_id: int, key: str) -> None:
    """Judges the latest few commits of a line that have no outcome. Call this outside any transaction."""
    with database.read() as session:
        line = timeline.line(session, repository_id, key)
        done = set(session.scalars(select(Outcome.point_id).join(Point).where(*timeline.on_line(repository_id, key))))
        due = [(base, head) for base, head in pairwise(line) if head.id not in done][-_AT_A_TIME:]
        try:
            found = [_outcome(head.id, compare(session, base, head)) for base, head in due]
        except NoResultFound:
            return
    with database.write() as session:
        # Whoever changed the line meanwhile catches up too.
        if timeline.line(session, repository_id, key) == line:
            for outcome in found:
                session.merge(outcome)


def lines_behind(session: Session) -> list[tuple[int, str]]:
    """Each as its repository and key. The oldest commit of a line has nothing to be compared with."""
    lacking = select(Point.repository_id, Point.key).where(Point.id.not_in(select(Outcome.point_id)))
    behind = lacking.group_by(Point.repository_id, Point.key).having(func.count() > 1)
    return [(repository_id, key) for repository_id, key in session.execute(behind)]


def harm_of(outcome: Outcome) -> Harm | None:
    return msgspec.json.decode(outcome.harm, type=Harm) if outcome.harm else None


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


def _outcome(point_id: int, judged: Judged) -> Outcome:
    result, harm = judged.result, None
    worse, pairs = set(_worse(result)), as_judged(result.pairs)
    if worse or any(map(_is_grave, result.findings)):
        first = sorted(worse, key=lambda at: (by_harm(pairs[at]), at))[:_KEPT_KERNELS]
        worst = [_worsened(judged.tracks[at], pairs[at]) for at in first]
        harm = msgspec.json.encode(Harm(len(worse), worst)).decode()
    return Outcome(point_id=point_id, verdict=result.verdict, title=title(result), harm=harm)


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
