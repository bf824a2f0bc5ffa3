"""Compares what a workflow's own jobs built, under the target branch's gate."""

from pathlib import Path

from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadSettings
from kernelbot.model.result import Comparison, Result, Side
from kernelbot.pipeline import diff
from kernelbot.pipeline.effective_settings import effective_settings
from kernelbot.pipeline.request import Request


def compare(base: Path, head: Path, runs: tuple[Path, Path] | None, request: Request) -> Result:
    """`request` names the very commits."""
    assert request.head
    if base.resolve() == head.resolve():
        raise BadSettings(f"The inputs `base` and `head` are both {head}. Keep each side's build in its own place.")
    settled = effective_settings(request, Repository(request.repository), request.base, runs_head=False)
    if settled.head_problem:
        raise BadSettings(settled.head_problem)
    base_side, head_side = (Side(commit[:7], commit) for commit in (request.base, request.head))
    known = Comparison(base=base_side, head=head_side, settings_edited=settled.edited, pairs=[])
    return diff.diff(base, head, settled.gate, known, runs=runs)
