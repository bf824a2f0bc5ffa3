"""What a repository's page says of each image's kernel count."""

from itertools import pairwise
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.exc import NoResultFound
from sqlalchemy.orm import Session

from kernelbot.compare.diagnoses.shipped import NEAR_THE_CAP
from kernelbot.model.metrics import Metric
from kernelbot.model.text import counted
from kernelbot.service.history import timeline
from kernelbot.service.history.timeline import Count, ImageSize
from kernelbot.service.store.tables import Point, PointDetails
from kernelbot.service.web.branch import Branch, BranchCommit
from kernelbot.service.web.charts import Chart, chart

CLIFF = 512
_COUNT = Metric("kernels", "Kernels")
_CHARTS = 4
_CHANGES = 20


class CountChange(NamedTuple):
    commit: BranchCommit
    before: int
    after: int


class ImageCount(NamedTuple):
    size: ImageSize
    now: int
    tone: str
    standing: str  # Against the cliff. Empty for an image without OpenMP kernels.
    changes: list[CountChange]  # The latest first.
    chart: Chart | None


def of(session: Session, repository_id: int, branch: Branch) -> list[ImageCount]:
    """The image nearest the cliff comes first, and those without OpenMP kernels last."""
    of_line = select(Point.id, PointDetails.images).join(PointDetails)
    stored = dict(session.execute(of_line.where(*timeline.on_line(repository_id, branch.key))).all())
    if any(entry.id not in stored for entry in branch.line):
        raise NoResultFound
    found = timeline.along([stored[entry.id] for entry in branch.line])
    return [_described(branch, count, is_charted=_is_charted(rank, count)) for rank, count in enumerate(found)]


def _is_charted(rank: int, count: Count) -> bool:
    return rank < _CHARTS if _is_in_sight_of_the_cliff(count) else rank == 0 and len(count.values) > 1


def _is_in_sight_of_the_cliff(count: Count) -> bool:
    """Further off, an axis that reached the cliff would flatten every change."""
    return count.size.openmp > CLIFF // 2


def _described(branch: Branch, count: Count, *, is_charted: bool) -> ImageCount:
    moves = list(pairwise(count.values.items()))[-_CHANGES:]
    changes = [CountChange(branch.measured[place], before, after) for (_, before), (place, after) in reversed(moves)]
    plot = _chart(branch, count) if is_charted else None
    return ImageCount(count.size, count.now, *_standing(count.size.openmp), changes, plot)


def _chart(branch: Branch, count: Count) -> Chart:
    plot = chart(branch.line, _COUNT, count.values, CLIFF if _is_in_sight_of_the_cliff(count) else None)
    # A kernel more or less is neither good nor bad.
    return plot._replace(dots=[dot._replace(tone="") for dot in plot.dots])


def _standing(openmp: int) -> tuple[str, str]:
    if not openmp:
        return "unchanged", ""
    if openmp < CLIFF:
        return "warn" if openmp > NEAR_THE_CAP else "pass", f"{counted(CLIFF - openmp, 'kernel')} short of the cliff"
    return "fail", f"{counted(openmp - CLIFF, 'kernel')} past the cliff" if openmp > CLIFF else "At the cliff"
