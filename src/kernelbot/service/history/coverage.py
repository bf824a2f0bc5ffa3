"""Which acceptances cover a commit of the default branch.

One does if it let pass the very head that was merged, and nothing fails in the commit that is worse than it was there.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.compare.matching.match import match
from kernelbot.compare.policy import blocks
from kernelbot.model.metrics import METRICS, SCRATCH
from kernelbot.model.result import Acceptance, Pair, Result
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.service.store.database import unpack
from kernelbot.service.store.tables import Commit, Report, Run


class Accepted(Struct, frozen=True):
    """Stored as JSON."""

    pull: int
    run: int  # The one whose result it let pass.
    by: str
    at: str  # ISO 8601.
    reason: str | None


class _Passed(NamedTuple):
    accepted: Accepted
    result: Result


def covering(session: Session, key: str, merged: list[Commit], result: Result) -> list[Accepted]:
    """`merged` are the commits whose changes first show in the result."""
    passed = list(_passed(session, key, merged))
    if not passed:
        return []
    owed = {id(pair.head): pair for pair in result.pairs if blocks(pair)}
    for each in passed:
        for pair in _partners(each.result, result):
            if pair.base and id(pair.head) in owed and _is_no_worse(owed[id(pair.head)], pair.base):
                del owed[id(pair.head)]
    read = {(finding.code, finding.subject) for each in passed for finding in each.result.findings}
    unread = (
        finding
        for finding in result.findings
        if finding.severity in ("fail", "error") and (finding.code, finding.subject) not in read
        if not any(blocks(result.pairs[at]) for at in finding.pairs)
    )
    return [] if owed or any(unread) else [each.accepted for each in passed]


def _passed(session: Session, key: str, merged: list[Commit]) -> Iterator[_Passed]:
    """The last result of each pull request's head, or of its merge group, where that passed by being accepted."""
    for commit in {commit.pull: commit for commit in merged if commit.pull}.values():
        heads = [commit.pull_head, *(each.sha for each in merged if each.pull == commit.pull)]
        same = Run.repository_id == commit.repository_id, Run.pull == commit.pull, Run.commit.in_(heads)
        measured = select(Report).join(Run).where(*same, Report.key == key, Report.verdict != "error")
        report = session.scalar(measured.order_by(Run.id.desc()).limit(1))
        if commit.pull and report and report.verdict != "fail" and report.acceptance and report.result:
            given = msgspec.json.decode(report.acceptance, type=Acceptance)
            accepted = Accepted(commit.pull, report.run_id, given.by, given.at, given.reason)
            yield _Passed(accepted, unpack(report.result, Result))


def _partners(accepted: Result, now: Result) -> list[Pair]:
    """From one head to the other. Other pull requests may have moved lines and kernels in between."""
    old, new = (Snapshot(kernels=[pair.head for pair in each.pairs if pair.head]) for each in (accepted, now))
    return match(old, new)


def _is_no_worse(pair: Pair, accepted: Kernel) -> bool:
    """As for a later push to the pull request, the noise in scratch does not count."""
    noise = {SCRATCH.key: SCRATCH.allowance or 0}
    return all((METRICS[key].harm(accepted, pair.kernel) or 0) <= noise.get(key, 0) for key in pair.breaches)
