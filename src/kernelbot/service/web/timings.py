"""The times that runs measured. Only a change is timed, so a commit has those of the run that checked it."""

from typing import NamedTuple

import msgspec
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.model.timing import Time
from kernelbot.service.store.tables import Report, Run


class TimedRun(NamedTuple):
    run: int
    pull: int | None
    gpu_time: str  # As it is stored.


def total(gpu_time: str) -> Time:
    return msgspec.json.decode(gpu_time, type=Time)


def by_commit(session: Session, repository_id: int, key: str) -> dict[str, TimedRun]:
    """For each commit that was timed, the latest run that did it."""
    timed = select(Run.commit, Run.id, Run.pull, Report.gpu_time).join(Report).order_by(Run.id)
    ours = timed.where(Run.repository_id == repository_id, Report.key == key, Report.gpu_time.is_not(None))
    rows = session.execute(ours)
    return {commit: TimedRun(run, pull, time) for commit, run, pull, time in rows if commit and time}
