"""What people with write access ask for, by comment, button or label."""

import re
from collections.abc import Callable

import msgspec
from msgspec import structs
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.compare import acceptance as acceptances
from kernelbot.github import accepting, checks, commands, repository
from kernelbot.github.errors import Forbidden, Refused
from kernelbot.github.payloads import PullRequest
from kernelbot.github.publishing import Options
from kernelbot.github.target import Target
from kernelbot.model.result import Acceptance, Result
from kernelbot.report import headline
from kernelbot.service.stages import builder
from kernelbot.service.stages.claim import Claim
from kernelbot.service.store import runs
from kernelbot.service.store.database import unpack
from kernelbot.service.store.runs import Next
from kernelbot.service.store.tables import Decision, Report, Run
from kernelbot.service.store.tasks import BuildTask, CommandTask, ListedRun, Verb

_COMMIT = re.compile(r"\b[0-9a-f]{7,}\b")
_HELP = "The commands are `/kernelbot accept [COMMIT] REASON`, `/kernelbot rerun` and `/kernelbot approve`."


def carry_out(claim: Claim, command: CommandTask) -> Next:
    """Only people with write access are answered, so that nobody else can make the App comment."""
    client = claim.client
    if command.verb != "withdraw" and not repository.can_write(client, command.by):
        return Next("ignored", f"{command.by} has no write access.")
    number = command.pull or _pull_of_check(claim, command)
    if number is None:
        return Next("ignored", "The check belongs to no pull request.")
    pull = repository.pull_request(client, number)
    try:
        if pull.state != "open":
            raise Refused(commands.CLOSED)
        if command.commit not in (None, pull.head.sha):
            raise Refused(f"That check is no longer the head's. Use the one on {pull.head.sha[:7]}.")
        _VERBS[command.verb](claim, command, pull)
    except Refused as refusal:
        commands.answer(client, number, claim.run.identity or "", command.by, refusal)
        return Next("ignored", str(refusal))
    return Next()


def _accept(claim: Claim, command: CommandTask, pull: PullRequest) -> None:
    if not (command.argument or command.commit or command.is_label):
        raise Refused(commands.NO_REASON)
    command = structs.replace(command, argument=commands.reason(claim.client, pull, command.argument))
    target = Target(pull.head.sha, pull.number, key=checks.key_of(command.check or ""))
    at, options = command.at.isoformat(), _options(claim, pull)
    try:
        accepted = accepting.accept(claim.client, target, command.by, at, command.argument or None, options)
    except Refused:  # One key's refusal leaves the others accepted.
        _copy_acceptances(claim, command, pull)
        raise
    _copy_acceptances(claim, command, pull)
    if not (accepted or command.is_label):
        raise Refused(commands.NOTHING_FAILS.format(pull.head.sha[:7]))


def _withdraw(claim: Claim, command: CommandTask, pull: PullRequest) -> None:
    accepting.withdraw(claim.client, Target(pull.head.sha, pull.number), _options(claim, pull))
    _copy_acceptances(claim, command, pull)
    with claim.write() as session:
        _record(session, claim, command, pull)


def _rerun(claim: Claim, command: CommandTask, pull: PullRequest) -> None:
    if claim.builder is None:
        _rerun_workflows(claim, pull)
    with claim.write() as session:
        if claim.builder and not session.get(Decision, claim.run.id):
            task = BuildTask.of(pull)
            if not builder.is_approved(session, claim.repository.id, task):
                raise Refused(f"This commit of the fork is not approved. Comment `/kernelbot approve {task.commit}`.")
            builder.replace_builds(session, claim, pull.number, task, "The build was started again.")
        _record(session, claim, command, pull)


def _rerun_workflows(claim: Claim, pull: PullRequest) -> None:
    client = claim.client
    shown = {check.state.run for check in checks.of_every_key(client, pull.head.sha) if check.state.run}
    if not shown:
        raise Refused(f"No workflow run has reported on {pull.head.sha[:7]} yet, so there is none to run again.")

    def step() -> None:
        for number, attempt in dict(sorted(shown)).items():
            run = client.get(f"actions/runs/{number}", ListedRun)
            if run.status == "completed" and run.run_attempt == attempt:  # Else it is running again already.
                client.send("POST", f"actions/runs/{number}/rerun", object, {})

    try:
        client.persist(step)
    except Forbidden as error:
        raise Refused(f"The workflow cannot be run again. {error}") from error


def _approve(claim: Claim, command: CommandTask, pull: PullRequest) -> None:
    """The approval must be for a commit that the person named, or that was known to be the head when they spoke."""
    task, found = BuildTask.of(pull), _COMMIT.search(command.commit or command.argument.lower())
    named = found[0] if found else ""
    how = f"Read {task.commit[:7]}, and comment `/kernelbot approve {task.commit}`."
    if not (claim.builder and task.from_fork):
        raise Refused("Nothing here waits for kernelbot's approval.")
    if not task.commit.startswith(named):
        raise Refused(f"`{named}` is not the head of this pull request. {how}")
    with claim.write() as session:
        current = builder.current_build(session, claim.repository.id, task)
        # GitHub gives a comment's time in whole seconds.
        if named != task.commit and not (current and int(current.created) <= command.at.timestamp()):
            raise Refused(f"The head may have changed since you wrote that. {how}")
        _record(session, claim, command, pull)
        if current is None:
            builder.replace_builds(session, claim, pull.number, task, builder.OVERTAKEN)
        elif current.state == "waiting":
            runs.move(session, current, Next("queued", stage="start"))


def _help(claim: Claim, command: CommandTask, pull: PullRequest) -> None:
    raise Refused(_HELP)


_VERBS: dict[Verb, Callable[[Claim, CommandTask, PullRequest], None]] = {
    "accept": _accept,
    "withdraw": _withdraw,
    "rerun": _rerun,
    "approve": _approve,
    "help": _help,
}


def _pull_of_check(claim: Claim, command: CommandTask) -> int | None:
    """GitHub names no pull request for a check on a fork's commit, but the check remembers it."""
    found = checks.of_every_key(claim.client, command.commit or "")
    return next((check.state.pull for check in found if command.check in (None, check.run.name)), None)


def _options(claim: Claim, pull: PullRequest) -> Options:
    """Each check keeps its link to its own run."""
    comment = builder.comment_mode(claim, pull.base.ref, pull.head.sha)
    return structs.replace(claim.options(comment=comment), details_url=None)


def _record(session: Session, claim: Claim, command: CommandTask, pull: PullRequest) -> None:
    where = {"run_id": claim.run.id, "repository_id": claim.repository.id, "pull": pull.number, "commit": pull.head.sha}
    at, reason = command.at.timestamp(), command.argument or None
    session.merge(Decision(**where, verb=command.verb, by=command.by, at=at, reason=reason))


def _copy_acceptances(claim: Claim, command: CommandTask, pull: PullRequest) -> None:
    """The checks hold what is accepted, and the stored reports follow them."""
    for check in checks.of_every_key(claim.client, pull.head.sha):
        if check.state.verdict != "fail":
            continue
        acceptance = check.state.acceptance
        report = _report_under(claim, acceptance, pull.head.sha, check.key)
        with claim.write() as session:
            if acceptance and (acceptance.by, acceptance.at) == (command.by, command.at.isoformat()):
                _record(session, claim, command, pull)
            if report:
                session.add(report)


def _report_under(claim: Claim, acceptance: Acceptance | None, commit: str, key: str) -> Report | None:
    """The commit's newest report, changed but not stored."""
    same = (Run.repository_id == claim.repository.id, Run.commit == commit, Report.key == key)
    with claim.read() as session:
        report = session.scalar(select(Report).join(Run).where(*same).order_by(Run.id.desc()).limit(1))
        if report is None or report.result is None:
            return None
    result = unpack(report.result, Result)
    result = acceptances.accept(result, acceptance) if acceptance else result
    report.verdict, report.title = result.verdict, headline.title(result)
    report.acceptance = msgspec.json.encode(acceptance).decode() if acceptance else None
    return report
