"""Compares what a workflow's own jobs built, under the target branch's gate."""

from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadSettings
from kernelbot.model.result import Comparison, Result, Side
from kernelbot.pipeline import diff
from kernelbot.pipeline.effective_settings import effective_settings
from kernelbot.pipeline.given import Given
from kernelbot.pipeline.request import Request


def compare(base: Given, head: Given, runs: diff.RunFolders | None, request: Request) -> Result:
    """`request` names the very commits."""
    assert request.head
    if base.path.resolve() == head.path.resolve():
        raise BadSettings(
            f"The inputs `base` and `head` are both {head.build}. Keep each side's build in its own place."
        )
    settled = effective_settings(request, Repository(request.repository), request.base, runs_head=False)
    if settled.head_problem:
        raise BadSettings(settled.head_problem)
    base_side, head_side = (Side(commit[:7], commit) for commit in (request.base, request.head))
    known = Comparison(base=base_side, head=head_side, settings_edited=settled.edited, pairs=[])
    return diff.judged(*diff.read(base, head, settled.gate), settled.gate, known, runs)
