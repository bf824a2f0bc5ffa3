"""What a repository's page says of each image's kernel count."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.compare.diagnoses.shipped import NEAR_THE_CAP
from kernelbot.model.metrics import Metric
from kernelbot.model.text import counted
from kernelbot.service.history import timeline
from kernelbot.service.history.images import CLIFF, Count, ImageSize
from kernelbot.service.store.tables import Point, TrackStep
from kernelbot.service.web.branch import Branch, BranchCommit
from kernelbot.service.web.charts import Chart, chart

_COUNT = Metric("kernels", "Kernels")
_CHARTS = 4
_CHANGES = 20


class CountChange(NamedTuple):
    commit: BranchCommit
    before: int
    after: int


class ImageCount(NamedTuple):
    branch: Branch
    size: ImageSize
    now: int
    tone: str
    standing: str  # Against the cliff. Empty for an image without OpenMP kernels.
    changes: list[CountChange]  # The latest first.
    chart: Chart | None


def of(session: Session, repository_id: int, branches: Sequence[Branch]) -> list[ImageCount]:
    """The image nearest the cliff comes first, then those without OpenMP kernels, then those with no kernel left."""
    found = [(branch, count) for branch in branches if branch.line for count in _counts(session, repository_id, branch)]
    found.sort(key=lambda item: _rank(item[1]))
    return [
        _described(branch, count, is_charted=_is_charted(rank, count)) for rank, (branch, count) in enumerate(found)
    ]


def _counts(session: Session, repository_id: int, branch: Branch) -> Iterator[Count]:
    """An image that went while every kernel stayed was only renamed."""
    went = select(TrackStep.point_id).join(Point).where(*timeline.on_line(repository_id, branch.key))
    removals = set(session.scalars(went.where(TrackStep.kernel.is_(None)).distinct()))
    for count in timeline.counts(session, repository_id, branch.key, branch.line):
        if count.now or branch.line[count.changes[-1].place].id in removals:
            yield count


def _rank(count: Count) -> tuple[object, ...]:
    size = count.size
    return not count.now, -size.openmp, -size.kernels, size.binary, size.target


def _is_charted(rank: int, count: Count) -> bool:
    if _is_in_sight_of_the_cliff(count):
        return rank < _CHARTS
    return rank == 0 and count.now > 0 and len(count.values) > 1


def _is_in_sight_of_the_cliff(count: Count) -> bool:
    """Further off, an axis that reached the cliff would flatten every change."""
    return count.now > 0 and count.size.openmp > CLIFF // 2


def _described(branch: Branch, count: Count, *, is_charted: bool) -> ImageCount:
    moves = reversed(count.changes[-_CHANGES:])
    changes = [CountChange(branch.measured[place], before, after) for place, before, after in moves]
    plot = _chart(branch, count) if is_charted else None
    standing = _against_the_cliff(count.size.openmp) if count.now else _emptied(count.size, changes[0].commit)
    return ImageCount(branch, count.size, count.now, *standing, changes, plot)


def _chart(branch: Branch, count: Count) -> Chart:
    plot = chart(branch.line, _COUNT, count.values, CLIFF if _is_in_sight_of_the_cliff(count) else None)
    # A kernel more or less is neither good nor bad.
    return plot._replace(dots=[dot._replace(tone="") for dot in plot.dots])


def _emptied(size: ImageSize, commit: BranchCommit) -> tuple[str, str]:
    """A binary or a target can also be dropped on purpose."""
    return "fail" if commit.harm and size.binary in commit.harm.lost_offload else "removed", "No kernel is left"


def _against_the_cliff(openmp: int) -> tuple[str, str]:
    if not openmp:
        return "unchanged", ""
    if openmp < CLIFF:
        return "warn" if openmp > NEAR_THE_CAP else "pass", f"{counted(CLIFF - openmp, 'kernel')} short of the cliff"
    return "fail", f"{counted(openmp - CLIFF, 'kernel')} past the cliff" if openmp > CLIFF else "At the cliff"
