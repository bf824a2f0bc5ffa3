"""The first step. It has the token and runs none of the project's code."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from msgspec import structs

from kernelbot.action import commits
from kernelbot.action.commits import Commits
from kernelbot.action.handoff import Brief, Handoff, set_outputs
from kernelbot.action.inputs import Inputs, parse
from kernelbot.builds.shell.environment import refuse_privileged_event
from kernelbot.git.clone import Clone, holds_credentials
from kernelbot.git.repository import Repository
from kernelbot.github import job, step
from kernelbot.github.errors import GitHubError, StatusBehind
from kernelbot.github.events import Event, read_event
from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.request import credentials_named


def prepare(environ: Mapping[str, str]) -> None:
    given = json.loads(environ["KERNELBOT_INPUTS"])
    workspace = Path(environ["GITHUB_WORKSPACE"])
    inputs, token, event = parse(given, workspace), given.get("token", ""), read_event(environ)
    event.target.with_key(inputs.key)
    if inputs.builds and event.name == "issue_comment":
        raise BadSettings("kernelbot does not build under `issue_comment`. For its commands, set `mode: accept`.")
    if inputs.builds:
        refuse_privileged_event(environ)
        commits.require_known(event)
    handoff = Handoff(Path(tempfile.mkdtemp(prefix="kernelbot-", dir=environ.get("RUNNER_TEMP"))).resolve())
    brief = Brief(inputs, environ["KERNELBOT_SOURCE"], tuple(json.loads(environ["KERNELBOT_WORKFLOW_ENV"]) or ()))
    handoff.save(brief)
    set_outputs(environ, run=handoff.folder)
    with handoff.noting_errors():
        if inputs.mode in ("all", "start") and inputs.publisher == "action" and event.name != "push":
            _start({**environ, "GITHUB_TOKEN": token}, inputs)
        if inputs.mode == "flags" or (inputs.builds and not (inputs.head and event.name == "push")):
            handoff.leave_credentials(_credentials(inputs, event, environ, token))
            fetched = _fetch(handoff, inputs, event, workspace, token)
            handoff.save(structs.replace(brief, commits=fetched))
            set_outputs(environ, build="true")


def _credentials(inputs: Inputs, event: Event, environ: Mapping[str, str], token: str) -> dict[str, str]:
    if event.from_fork:
        return dict.fromkeys(inputs.prepare_secret, "")
    credentials = credentials_named(inputs.prepare_secret, environ)
    write_tokens = list(filter(None, (token, environ.get("KERNELBOT_JOB_TOKEN"))))
    for name, value in credentials.items():
        if any(each in value for each in write_tokens):
            raise BadSettings(
                f"`{name}`, in the input `prepare-secret`, holds the token that writes the check. "
                "Give `prepare` a credential of its own, which can only read."
            )
    return credentials


def _start(environ: Mapping[str, str], inputs: Inputs) -> None:
    try:
        step.start(environ, inputs.key, inputs.writes_status)
    except GitHubError as error:
        if inputs.mode == "start":
            raise
        job.log(
            "warning", str(error) if isinstance(error, StatusBehind) else f"The check could not be started. {error}"
        )


def _fetch(handoff: Handoff, inputs: Inputs, event: Event, workspace: Path, token: str) -> Commits:
    # The checkout only saves fetching, so a job may do without one.
    checkout = Repository(workspace) if Repository(workspace).has("HEAD") else None
    url = f"{event.server_url}/{event.repository}"
    if checkout:
        url = checkout.ask("config", "remote.origin.url") or str(workspace)
    clone = Clone.create(handoff.repository, url, event.server_url, token)
    if checkout:
        clone.borrow(checkout)
    chosen = commits.fetch(event, clone)
    if inputs.uses_own_builds:
        return chosen
    for error in (error for commit in (chosen.base, chosen.head) if commit for error in clone.submodules(commit)):
        job.log("warning", f"A submodule is missing. {error}")
    if checkout and holds_credentials(checkout):
        exposure = "The build can read them" if inputs.container == "none" else "They stay outside the container"
        advice = "Set `persist-credentials: false` on actions/checkout."
        job.log("warning", f"The checkout holds stored credentials. {exposure}. {advice}")
    return chosen
