"""The second step, where the workflow builds the project itself. It has no token."""

from collections.abc import Mapping
from pathlib import Path

from kernelbot.action.handoff import Handoff
from kernelbot.action.inputs import Inputs
from kernelbot.git.folders import remove, scratch_folder
from kernelbot.git.repository import Repository
from kernelbot.git.workspace import Workspace
from kernelbot.github.events import Event, read_event
from kernelbot.model import documents
from kernelbot.model.result import Result
from kernelbot.model.text import plain
from kernelbot.pipeline import prebuilt
from kernelbot.pipeline.effective_settings import effective_settings
from kernelbot.pipeline.given import Given
from kernelbot.pipeline.request import Request


def step(handoff: Handoff, environ: Mapping[str, str]) -> None:
    brief = handoff.brief()
    assert brief.commits
    request = Request(handoff.repository, *brief.commits, overrides=brief.inputs.overrides())
    try:
        with handoff.noting_errors():
            if brief.inputs.mode == "flags":
                handoff.flags.write_text(_option(request, handoff.folder) or "", encoding="utf-8")
            else:
                handoff.result.write_bytes(documents.encode(_compared(brief.inputs, read_event(environ), request)))
    finally:
        remove(handoff.repository)


def _compared(inputs: Inputs, event: Event, request: Request) -> Result:
    """A workflow may build the pull request's own commit in place of GitHub's test merge."""
    assert inputs.base
    assert inputs.head
    assert request.head
    base = Given(inputs.base, inputs.base_source, (request.base,))
    head = Given(inputs.head, inputs.head_source, (request.head, event.target.commit))
    runs = (Path(inputs.base_runs), Path(inputs.head_runs)) if inputs.base_runs and inputs.head_runs else None
    return prebuilt.compare(base, head, runs, request)


def _option(request: Request, scratch: Path) -> str | None:
    """By the gate's settings, whose option is the one that the comparison looks for."""
    from kernelbot.builds.elsewhere.flags import export_for

    repository = Repository(request.repository)
    gate = effective_settings(request, repository, request.base, runs_head=False).gate
    assert gate.commit
    with scratch_folder(scratch) as folder, Workspace(repository, folder).checkout(gate.commit, "base") as checkout:
        option, note = export_for(gate.settings, checkout.root)
    print(plain(note), flush=True)
    return option
