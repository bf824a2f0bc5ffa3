"""Finds the kernels of a pull request's result in the history."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from kernelbot.model.result import Result
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.service.history import timeline
from kernelbot.service.history.timeline import Entry
from kernelbot.service.history.tracks import inherited


def tracks_of(session: Session, line: Sequence[Entry], result: Result, at: float) -> list[int | None]:
    """The track of each kernel of a pull request's result. `at` is when its run was received.

    The base's kernels are sought where the branch then stood, and a kernel that it added among the latest.
    """
    if not line or len(result.pairs) > timeline.MAX_KERNELS:
        return [None] * len(result.pairs)
    earlier = [entry for entry in line if entry.position <= at * 1000] or [line[0]]
    base = next((entry for entry in line if entry.commit == result.base.commit), earlier[-1])
    found = _partners(session, base, [pair.base for pair in result.pairs])
    if None in found and base != line[-1]:
        merged = _partners(session, line[-1], [pair.head for pair in result.pairs])
        taken = set(found)
        found = [old or (None if new in taken else new) for old, new in zip(found, merged, strict=True)]
    return found


def _partners(session: Session, entry: Entry, kernels: list[Kernel | None]) -> list[int | None]:
    side = Snapshot(kernels=[kernel for kernel in kernels if kernel])
    tracks = iter(inherited(timeline.contents(session, entry), side))
    return [next(tracks) if kernel else None for kernel in kernels]
