"""Publishes a finished workflow run that could not publish itself, such as a fork's. Its word counts for little."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from msgspec import structs

from kernelbot.compare.judge import judge
from kernelbot.github import artifacts, checks, publishing, repository, statuses
from kernelbot.github.checks import Check
from kernelbot.github.client import Client
from kernelbot.github.errors import GitHubError, StatusBehind
from kernelbot.github.payloads import Artifact, PullRequest, WorkflowRun
from kernelbot.github.publishing import Options, Published, Unpublished
from kernelbot.github.target import Attempt, Target, queued_pull
from kernelbot.model.errors import BadInput, BadSettings, KernelbotError
from kernelbot.model.result import Result
from kernelbot.settings.file import Salvaged
from kernelbot.settings.paths import affects_kernels
from kernelbot.settings.schema import Settings

MAX_KEYS = 64
_NEVER_BEGAN = ("skipped", "action_required")

OptionsFor = Callable[[Target, Settings], Options]


def target_of(client: Client, run: WorkflowRun) -> tuple[Target, PullRequest | None]:
    """The pull request is None for a run of another event, and once it is closed."""
    target = Target(run.head_sha, queued=run.event == "merge_group", run=Attempt(run.id, run.run_attempt))
    pull = None
    if target.queued and (number := queued_pull(run.head_branch or "")):
        pull = repository.pull_request(client, number)
    elif run.event == "pull_request":
        pull = _pull_request_of(client, run)
    return structs.replace(target, pull=pull.number if pull else None), pull


def pull_requests_of(client: Client, run: WorkflowRun) -> list[PullRequest]:
    """The open ones of its branch. GitHub names none for a fork's run, and a number in an artifact could be any."""
    source = run.head_repository
    if source is None:
        return []
    owner = source.full_name.partition("/")[0]
    listed = client.pages("pulls", PullRequest, state="open", head=f"{owner}:{run.head_branch}")
    return [pull for pull in listed if pull.head.repo and pull.head.repo.id == source.id]


def has_keyless_job(client: Client, run: WorkflowRun, pull: PullRequest) -> bool | None:
    """Whether the run builds for the check without a key, which a matrix does not. GitHub's event names no keys.

    None where that cannot be told, as for a reusable workflow. A file that the base branch lacks is taken to have no
    keys.
    """
    try:
        workflow = repository.workflow(client, run.file, pull.base.ref) if run.file else None
    except GitHubError:
        return None
    if workflow is None:
        return True
    keys = [step.given.get("key", "").strip() for step in workflow.steps() if step.builds]
    return not all(keys) if keys else None


def vet(client: Client, target: Target, pull: PullRequest, result: Result, base: Salvaged) -> Result:
    """Keep what was measured, and judge it under what is sound of the base's settings."""
    settings, broken = base
    if broken and (result.skipped or not result.repairs):
        raise BadSettings(f"{next(iter(broken.values()))} A pull request that mends the file can be merged.")
    if result.skipped and not _may_skip(client, target, pull, settings):
        raise BadInput("The run built nothing, but `paths` on the base branch does not rule this change out.")
    return judge(result, settings.policy)


def publish_run(
    client: Client, run: WorkflowRun, options_for: OptionsFor, keys: Sequence[str] = ()
) -> Iterator[Published]:
    """Publish each key that uploaded a result, and fail each that was started, or is in `keys`, and did not.

    Every key gets its turn before an error of GitHub's is raised. Calling again then makes up for it.
    """
    target, pull = target_of(client, run)
    every = checks.of_every_key(client, run.head_sha)
    own = {check.key: check for check in every if check.state.run and check.state.run.id == run.id}
    ended = f"The run ended as `{run.conclusion}` and left no result. Run it again."
    if pull is None or run.conclusion in _NEVER_BEGAN:
        yield from _end_open_checks(client, target, own.values(), ended, options_for)
        return

    uploads, base, obstacle = _gather(client, run, pull)

    def obtain(each: Target) -> Result:
        if obstacle or each.key not in uploads:
            raise obstacle or BadInput(ended)
        return vet(client, each, pull, artifacts.read(client, uploads[each.key]), base)

    failure: GitHubError | None = None
    expected = [*keys, *own, *uploads] or ([] if has_keyless_job(client, run, pull) is False else [""])
    for key in dict.fromkeys(expected):
        each = target.with_key(key)
        options = structs.replace(options_for(each, base.settings), relayed=True)
        try:
            if key in own and own[key].run.completed and not own[key].state.relayed:
                # The run could write, and has had its say. It may have died before the status.
                statuses.catch_up(client, each, own[key], create=options.status)
                continue
            published = publishing.settle(client, each, partial(obtain, each), options)
        except StatusBehind as error:
            failure = error
            continue
        except Unpublished as error:
            published = structs.replace(error.partly, problem=error.cause)
        if isinstance(published.problem, GitHubError):
            failure = published.problem
        yield published
    if failure:
        raise failure


def _end_open_checks(
    client: Client, target: Target, own: Iterable[Check], reason: str, options_for: OptionsFor
) -> Iterator[Published]:
    for each in (target.with_key(check.key) for check in own if not check.run.completed):
        silent = structs.replace(options_for(each, Settings()), comment="never")
        yield publishing.conclude(client, each, reason, silent)


def _gather(
    client: Client, run: WorkflowRun, pull: PullRequest
) -> tuple[dict[str, Artifact], Salvaged, KernelbotError | None]:
    """The run's artifacts by key and the settings to judge them under, or else what stands in the way."""
    uploads: dict[str, Artifact] = {}
    unknown = Salvaged(Settings(), {})
    try:
        uploads = artifacts.by_key(client, run.id)
        if len(uploads) > MAX_KEYS:
            return {}, unknown, BadInput(f"The run uploaded more than {MAX_KEYS} results. Use fewer keys.")
        return uploads, repository.settings(client, pull.base.ref, run.head_sha), None
    except KernelbotError as error:
        return uploads, unknown, error


def _pull_request_of(client: Client, run: WorkflowRun) -> PullRequest | None:
    def rank(pull: PullRequest) -> tuple[bool, bool, int]:
        # A commit has one check for all its pull requests, so the default branch's policy goes first.
        aside = pull.base.repo is None or pull.base.ref != pull.base.repo.default_branch
        return pull.head.sha != run.head_sha, aside, pull.number

    return min(pull_requests_of(client, run), key=rank, default=None)


def _may_skip(client: Client, target: Target, pull: PullRequest, settings: Settings) -> bool:
    if not settings.paths:
        return False
    files = repository.changed_files(client, pull.number)
    # The list is that of whichever commit is head by now.
    current = target.queued or repository.pull_request(client, pull.number).head.sha == target.commit
    return current and files is not None and not affects_kernels(settings.paths, files)
