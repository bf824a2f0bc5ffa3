"""Adds a commit of the default branch to the history, or leaves the run saying why it could not."""

import logging
from contextlib import suppress

from kernelbot.github import artifacts, repository
from kernelbot.github.errors import GitHubError, NotFound
from kernelbot.github.runs import MAX_KEYS
from kernelbot.model.errors import BadInput
from kernelbot.model.snapshot import Snapshot
from kernelbot.service import maintenance
from kernelbot.service.history import lineage, timeline
from kernelbot.service.stages.build_folder import BuildFolder
from kernelbot.service.stages.claim import Claim
from kernelbot.service.store import runs
from kernelbot.service.store.runs import Next
from kernelbot.service.store.tasks import BuildTask, HeadCommit, ListedRun
from kernelbot.settings.schema import Settings

_FAILURES = ("failure", "timed_out", "startup_failure")

_log = logging.getLogger(__name__)


def from_build(claim: Claim, task: BuildTask, head: HeadCommit, folder: BuildFolder) -> Next:
    commit = _commit(claim, task.commit, head)
    snapshot = folder.baseline(task.commit)
    if snapshot is None:
        return Next("ignored", "The commit has no `build` and `binaries` in .kernelbot.toml.")
    _trace(claim)
    _keep(claim, "", commit, snapshot)
    return Next()


def from_workflow(claim: Claim, run: ListedRun) -> Next:
    uploads = artifacts.by_key(claim.client, run.id)
    if not uploads:
        if run.conclusion in (*_FAILURES, "cancelled"):
            _trace(claim)
        return _without_a_scan(run)
    if len(uploads) > MAX_KEYS:
        return Next("failed", f"The run uploaded more than {MAX_KEYS} scans. Use fewer keys.")
    commit, problems = _commit(claim, run.head_sha, run.head_commit or HeadCommit()), []
    _trace(claim)
    for key, artifact in uploads.items():
        try:
            _keep(claim, key, commit, artifacts.read_scan(claim.client, artifact))
        except BadInput as error:
            problems.append(str(error))
    if run.conclusion in _FAILURES and (missing := [key for key in _expected_keys(claim) if key not in uploads]):
        problems.append(f"{_ended(run)} with no scan for {', '.join(f'`{key}`' for key in missing)}.")
    return Next("failed", " ".join(problems)) if problems else Next()


def follow_branch(claim: Claim) -> None:
    """Catches up with force pushes, and with the pull requests that the stored commits came from."""
    service = claim.service
    try:
        lineage.ask(service.database, claim.client, claim.repository)
    finally:
        for key in lineage.settle(service.database, service.config, claim.repository.id):
            maintenance.catch_up(service.database, claim.repository.id, key)
        with claim.write() as session:
            maintenance.judge_soon(session)


def _without_a_scan(run: ListedRun) -> Next:
    if run.conclusion in (*_FAILURES, "cancelled"):
        return Next("cancelled" if run.conclusion == "cancelled" else "failed", f"{_ended(run)} with no scan.")
    return Next("ignored", "The run uploaded no scan. Give the action `publisher: service`.")


def _ended(run: ListedRun) -> str:
    return f"The workflow run ended as `{run.conclusion}`"


def _expected_keys(claim: Claim) -> list[str]:
    with claim.read() as session:
        return list(claim.publisher.keys) or timeline.keys(session, claim.repository.id)


def _commit(claim: Claim, sha: str, head: HeadCommit) -> timeline.PushedCommit:
    settings, pushed = Settings(), runs.pushed(claim.run)
    with suppress(NotFound):
        settings = repository.settings_at(claim.client, sha).settings
    committed = head.timestamp.timestamp() if head.timestamp else pushed
    return timeline.PushedCommit(sha, head.message, committed, pushed, head.author_name, settings)


def _keep(claim: Claim, key: str, commit: timeline.PushedCommit, snapshot: Snapshot) -> None:
    service = claim.service
    timeline.record(service.database, service.config, claim.repository.id, key, commit, snapshot)
    # A force push may have dropped the commit while it was being built.
    for changed in {key} | lineage.settle(service.database, service.config, claim.repository.id):
        maintenance.catch_up(service.database, claim.repository.id, changed)


def _trace(claim: Claim) -> None:
    """A snapshot is worth keeping without its lineage, for which the next poll asks again."""
    try:
        follow_branch(claim)
    except GitHubError as error:
        _log.warning("GitHub could not be asked about the commits of %s. %s", claim.repository.name, error)
