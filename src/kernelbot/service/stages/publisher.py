"""Publishes what a repository's own workflow built."""

from msgspec import structs
from sqlalchemy.orm import Session

from kernelbot.github import checks, publishing
from kernelbot.github import runs as relay
from kernelbot.github import target as targets
from kernelbot.github.publishing import Options
from kernelbot.github.target import Target
from kernelbot.service.config import Config
from kernelbot.service.stages import recording
from kernelbot.service.stages.claim import Claim
from kernelbot.service.store import runs
from kernelbot.service.store.runs import Next
from kernelbot.service.store.tables import KnownRepository
from kernelbot.service.store.tasks import FollowTask, ListedRun, WorkflowTask
from kernelbot.settings.schema import Settings

_CHECKED_EVENTS = ("pull_request", "merge_group")
_FOLLOW_SECONDS = 600


def notice(session: Session, config: Config, repository: KnownRepository, run: ListedRun) -> None:
    """Queues the work that a workflow run calls for, if any."""
    if config.builder(repository.name) or run.file != config.publisher(repository.name).workflow:
        return
    name = f"{run.id} {run.run_attempt}"
    if run.status == "completed" and (run.event in _CHECKED_EVENTS or _is_on_default_branch(repository, run)):
        # A fork's run also counts as completed while it waits for approval.
        runs.add(session, repository.id, WorkflowTask(run), f"workflow {name} {run.conclusion}")
    elif run.event in _CHECKED_EVENTS and config.follows(repository.name):
        runs.add(session, repository.id, FollowTask(run), f"follow {name}")


def follow(claim: Claim, task: FollowTask) -> Next:
    """Whoever opens a check sees it ended, although the delivery that would say so may be lost."""
    client = claim.client
    run = client.get(f"actions/runs/{task.run.id}", ListedRun)
    if run.status == "completed" or run.run_attempt != task.run.run_attempt:
        with claim.write() as session:
            notice(session, claim.service.config, claim.repository, run)
        return Next()
    if claim.run.stage == "start":
        target, pull = relay.target_of(client, run)
        if pull is None:
            return Next("ignored", "The run belongs to no open pull request.")
        for key in claim.publisher.keys or (("",) if relay.has_keyless_job(client, run, pull) else ()):
            publishing.start(client, target.with_key(key), Options(details_url=run.html_url, relayed=True))
    return Next("queued", stage="publish", delay=_FOLLOW_SECONDS)


def publish(claim: Claim, task: WorkflowTask) -> Next:
    client, run = claim.client, task.run
    if run.event not in _CHECKED_EVENTS:
        return recording.from_workflow(claim, run)
    second = checks.written_by_a_workflow(client, run.head_sha)
    if second and all(check.run.completed for check in checks.of_every_key(client, run.head_sha)):
        return Next("ignored", "The workflow publishes by itself. Give the action `publisher: service`.")

    def options_for(target: Target, settings: Settings) -> Options:
        comment = "never" if second else settings.comment
        return claim.options(target.key, comment, run.html_url, target)

    outcome = Next("ignored", "The run never began, or belongs to no open pull request.")
    for published in relay.publish_run(client, run, options_for, claim.publisher.keys):
        claim.keep(published)
        outcome = Next()
    return outcome


def close(claim: Claim, task: WorkflowTask | FollowTask) -> None:
    """Fails the checks that the run leaves without a result."""
    run = task.run
    if run.event not in _CHECKED_EVENTS:
        return
    found = {check.key: check for check in checks.of_every_key(claim.client, run.head_sha)}
    for key in dict.fromkeys([*claim.publisher.keys, *found] or [""]):
        pull = found[key].state.pull if key in found else None
        target = Target(run.head_sha, pull, run=targets.Attempt(run.id, run.run_attempt), key=key)
        options = structs.replace(claim.options(key, log=run.html_url), relayed=True)
        publishing.conclude(claim.client, target, claim.run.problem or "", options)


def _is_on_default_branch(repository: KnownRepository, run: ListedRun) -> bool:
    is_own = run.head_repository is not None and run.head_repository.id == repository.id
    return run.event == "push" and is_own and run.head_branch == repository.default_branch
