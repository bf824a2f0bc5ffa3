"""Compares binaries or saved scans that the workflow's own jobs made, under the target branch's policy."""

import os
from pathlib import Path

from kernelbot.action.commits import Commits
from kernelbot.binary.scan import scan
from kernelbot.compare import profile as profiles
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadInput, BadSettings
from kernelbot.model.result import Comparison, Failure, Result, Side
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline.plan import Request, make_plan


def compare(base_path: str, head_path: str, repository: Repository, commits: Commits) -> Result:
    assert commits.head
    if Path(base_path).resolve() == Path(head_path).resolve():
        raise BadSettings(
            f"The inputs `base` and `head` are both {head_path}. Keep each side's build in its own place."
        )
    request = Request(repository.root, commits.base, commits.head, exact_base=True, gate=commits.gate)
    plan = make_plan(request, repository, repository, commits.head)
    if plan.broken_settings:
        raise BadSettings(plan.broken_settings)
    (base, before), (head, after) = _read(base_path, commits.base), _read(head_path, commits.head)
    pairs = match(before, after) if before and after else []
    if name := plan.gate.profile:
        if (data := repository.read(plan.gate_commit, os.path.normpath(name))) is None:
            raise BadInput(f"The profile {name} is not in commit {plan.gate_commit[:7]}. Commit it.")
        pairs = profiles.with_shares(pairs, profiles.parse(data, name))
    return judge(Comparison(base=base, head=head, settings_edited=plan.settings_edited, pairs=pairs), plan.gate.policy)


def _read(path: str, commit: str) -> tuple[Side, Snapshot | None]:
    try:
        snapshot = scan([Path(path)])
    except BadInput as error:
        return Side(commit[:7], commit, failure=Failure("unreadable", str(error))), None
    return Side(commit[:7], commit, snapshot.binaries), snapshot
