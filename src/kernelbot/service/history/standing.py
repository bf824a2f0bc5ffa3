"""What is still worse at the end of a line, whether one commit did it or many small steps.

It reads the whole line, so a worker stores it. Until then a page works it out by itself.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.compare.policy import assess, terms
from kernelbot.model.harm import weight
from kernelbot.model.metrics import COUNTERS, DYNAMIC_STACK, OCCUPANCY, SCRATCH, Metric
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.service.history import images, outcomes, timeline
from kernelbot.service.history.outcomes import KEPT_KERNELS, Harm, Worsened
from kernelbot.service.history.timeline import MeasuredCommit, Step
from kernelbot.service.store.database import Database
from kernelbot.service.store.tables import Outcome, Point, Standing
from kernelbot.settings.schema import Policy

DETAILED = 25  # So many regressions keep their kernels.

# Beside `weight`, by which half the waves weigh 0.5.
_OFFLOAD_LOST = 2000.0
_PAST_THE_CLIFF = 1000.0
_RUNS_DIFFERENTLY = 0.5

_how_it_runs = attrgetter("execution_mode", "calls_host")


class StillWorse(Struct, frozen=True, omit_defaults=True):
    """Stored as JSON."""

    commits: tuple[str, ...]  # One, or those of a drift, oldest first.
    harm: float  # What is left of it, in the kernel that has most.
    kernels: int
    worst: list[Worsened]  # Empty for harm to a whole image, and for all but the first regressions.


class _Rise(NamedTuple):
    """A step that made a figure worse than it has been ever since."""

    place: int
    before: Kernel
    after: Kernel
    left: int  # How much of it was never taken back.


class _Damage(NamedTuple):
    places: tuple[int, ...]
    harm: float
    kernel: Worsened | None = None


def of(session: Session, repository_id: int, key: str, line: Sequence[MeasuredCommit]) -> list[StillWorse]:
    """The most harmful first."""
    if not line:
        return []
    stored = session.scalar(select(Standing.regressions).where(Standing.point_id == line[-1].id))
    if stored is None:
        return _worked_out(session, repository_id, key, line)
    known = {entry.commit for entry in line}  # A late commit may have been recorded since the line was read.
    return [each for each in msgspec.json.decode(stored, type=list[StillWorse]) if known.issuperset(each.commits)]


def refresh(database: Database, repository_id: int, key: str) -> None:
    """Does nothing while a commit waits for its outcome. Call this outside any transaction."""
    with database.read() as session:
        line = timeline.line(session, repository_id, key)
        if not line or outcomes.due(session, repository_id, key, line):
            return
        regressions = msgspec.json.encode(of(session, repository_id, key, line)).decode()
    with database.write() as session:
        if timeline.line(session, repository_id, key) == line:
            session.merge(Standing(point_id=line[-1].id, regressions=regressions))


def _worked_out(session: Session, repository_id: int, key: str, line: Sequence[MeasuredCommit]) -> list[StillWorse]:
    of_line = select(Point.id, Outcome.harm).join(Outcome).where(*timeline.on_line(repository_id, key))
    judged = dict(session.execute(of_line).all())
    # A commit that has no outcome yet counts neither as a regression nor towards a drift.
    harms = {at: outcomes.harm_of(judged[entry.id]) for at, entry in enumerate(line) if entry.id in judged}
    now, steps = timeline.contents(session, line[-1]).kernels(), timeline.every_track(session, repository_id, key, line)
    policy = outcomes.policy(session, line[-1])[1].policy
    found = list(_of_images(timeline.counts(session, repository_id, key, line), harms))
    for track in now:
        found += _of_figures(track, steps.get(track, ()), harms, policy)
    found += _beyond_figures(now, steps, harms)
    grouped = defaultdict(list)
    for damage in sorted(found, key=lambda damage: (damage.harm, damage.places[-1]), reverse=True):
        grouped[damage.places].append(damage)
    regressions = []
    for rank, (places, damages) in enumerate(grouped.items()):
        kernels = [damage.kernel for damage in damages if damage.kernel]
        worst = kernels[:KEPT_KERNELS] if rank < DETAILED else []
        regressions.append(StillWorse(tuple(line[at].commit for at in places), damages[0].harm, len(kernels), worst))
    return regressions


def _of_images(counts: list[images.Count], harms: Mapping[int, Harm | None]) -> Iterator[_Damage]:
    for count in counts:
        if count.now >= images.CLIFF and count.crossings:
            place = count.crossings[-1].place
            if (harm := harms.get(place)) and harm.crossings:
                yield _Damage((place,), _PAST_THE_CLIFF)
        elif not count.now:
            place = count.changes[-1].place
            if (harm := harms.get(place)) and count.size.binary in harm.lost_offload:
                yield _Damage((place,), _OFFLOAD_LOST)


def _of_figures(
    track: int, steps: Sequence[Step], harms: Mapping[int, Harm | None], policy: Policy
) -> Iterator[_Damage]:
    """Each rise is a commit's regression, or else part of a drift."""
    if len(steps) < 2:
        return
    blamed, drifts = defaultdict[int, dict[Metric, _Rise]](dict), dict[Metric, list[_Rise]]()
    for metric in COUNTERS:
        for rise in _rises(metric, steps):
            if metric.key not in _breaches(harms.get(rise.place), track):
                drifts.setdefault(metric, []).append(rise)
            elif rise.left > (metric.allowance or 0) or rise.left == metric.harm(rise.before, rise.after):
                blamed[rise.place][metric] = rise
    for place, rises in blamed.items():
        harm, any_rise = harms[place], next(iter(rises.values()))
        assert harm
        # That of the outcome has the occupancy at the launch.
        kernel = next((each for each in harm.worst if each.track == track), None)
        kernel = kernel or Worsened(track, any_rise.before, any_rise.after, _breaches(harm, track))
        yield _Damage((place,), _weight(any_rise.before, {metric: rise.left for metric, rise in rises.items()}), kernel)
    drifts = {metric: [rise for rise in rises if rise.place in harms] for metric, rises in drifts.items()}
    yield from _drift(track, {m: rises for m, rises in drifts.items() if _is_too_much(m, rises, policy)})


def _rises(metric: Metric, steps: Sequence[Step]) -> list[_Rise]:
    """Oldest first."""
    if len({metric.of(step.kernel) for step in steps}) == 1:
        return []
    rises, best = [], steps[-1].kernel
    for (_, before), (place, after) in reversed(list(pairwise(steps))):
        best = after if metric.gain(best, after) else best
        if (left := min(metric.harm(before, best) or 0, metric.harm(before, after) or 0)) > 0:
            rises.append(_Rise(place, before, after, left))
    return rises[::-1]


def _is_too_much(metric: Metric, rises: list[_Rise], policy: Policy) -> bool:
    """Whether today's policy would stop the steps if they came as one. A single one was judged when it came."""
    if len(rises) < 2 or policy.severity.get("regression") in ("off", "advice"):
        return False
    allowance = terms(policy, rises[-1].after).allow.get(metric.key, "any")
    if allowance == "any" or sum(rise.left for rise in rises) <= allowance:
        return False
    [pair] = assess([Pair("changed", rises[0].before, rises[-1].after)], policy)
    return metric.key in pair.breaches and pair.waiver != "ignored"


def _drift(track: int, drifts: Mapping[Metric, list[_Rise]]) -> Iterator[_Damage]:
    if rises := sorted((rise for each in drifts.values() for rise in each), key=attrgetter("place")):
        left = {metric: sum(rise.left for rise in each) for metric, each in drifts.items()}
        kernel = Worsened(track, rises[0].before, rises[-1].after, tuple(metric.key for metric in drifts))
        yield _Damage(tuple(dict.fromkeys(rise.place for rise in rises)), _weight(rises[0].before, left), kernel)


def _beyond_figures(
    now: Mapping[int, Kernel], steps: Mapping[int, Sequence[Step]], harms: Mapping[int, Harm | None]
) -> Iterator[_Damage]:
    """Harm that no rise shows, such as a new kernel over its budget, lasts while the kernel is as it was left."""
    for place, harm in harms.items():
        for each in harm.worst if harm else ():
            if each.track in now and not _shows_in_steps(each, place, steps[each.track]):
                yield from _if_left_so(place, each, now[each.track])


def _shows_in_steps(worsened: Worsened, place: int, steps: Sequence[Step]) -> bool:
    """The compiler's occupancy can stay as it was while that at the launch falls."""
    at = bisect_left(steps, place, key=attrgetter("place"))
    if not 0 < at < len(steps) or steps[at].place != place:
        return False
    before, after = steps[at - 1].kernel, steps[at].kernel
    return any((metric.harm(before, after) or 0) > 0 for metric in COUNTERS if metric.key in worsened.breaches)


def _if_left_so(place: int, worsened: Worsened, now: Kernel) -> Iterator[_Damage]:
    base, head = worsened.base, worsened.head
    runs_differently = base is not None and _how_it_runs(base) != _how_it_runs(head)
    if _how_it_runs(now) != _how_it_runs(head) or not (runs_differently or worsened.breaches):
        return
    lost = {metric: metric.harm(base, head) if base else metric.of(head) for metric in COUNTERS}
    grown = [metric for metric in COUNTERS if metric is not OCCUPANCY and (lost[metric] or 0) > 0]
    if runs_differently:
        yield _Damage((place,), _RUNS_DIFFERENTLY, worsened)
    elif now.launches == head.launches and not any(metric.gain(head, now) for metric in grown):
        left = {metric: amount or 0 for metric, amount in lost.items() if base or metric is not OCCUPANCY}
        yield _Damage((place,), _weight(base or head, left), worsened)


def _breaches(harm: Harm | None, track: int) -> tuple[str, ...]:
    return harm.breaches_of(track) if harm else ()


def _weight(base: Kernel, left: Mapping[Metric, int]) -> float:
    return weight(left.get(OCCUPANCY, 0) / (base.occupancy or 1), left.get(SCRATCH, 0), left.get(DYNAMIC_STACK, 0))
