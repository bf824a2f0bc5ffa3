"""A commit status that repeats a check, since one written with a job's token can vanish from the merge box.

A branch rule wants both to pass. So the status is only ever copied from the newest check, and a check remembers that
it has one, for the jobs that were not asked to write any.
"""

from msgspec import Struct, to_builtins

from kernelbot.github import checks
from kernelbot.github.checks import Check
from kernelbot.github.client import Client
from kernelbot.github.errors import Forbidden, GitHubError, Rejected, StatusBehind
from kernelbot.github.target import Target
from kernelbot.model.text import plain

_MAX_DESCRIPTION = 140
_LAST_CHARACTER = "\uffff"  # GitHub refuses those that take four bytes, such as most emoji.
_PASSING = ("success", "neutral")


class _Status(Struct, frozen=True, omit_defaults=True):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


def are_closed(client: Client, target: Target) -> bool:
    """A token that may not even read statuses will leave none behind."""
    try:
        _shown(client, target)
    except GitHubError as error:
        return isinstance(error, Forbidden)
    return False


def catch_up(client: Client, target: Target, check: Check, *, create: bool) -> None:
    """For a check that is left as it stands, whose writer may not have got as far as its status."""
    if check.state.status:
        mirror(client, target, create=create)


def mirror(client: Client, target: Target, *, create: bool) -> None:
    """Make the status say what the check says. Without `create`, only if there is one."""

    def step() -> None:
        sent = None
        # A write cannot be made conditional, so look afterwards whether another job has changed the check.
        while (check := checks.latest(client, target)) and (wanted := _status_of(check)) != sent:
            shown = _shown(client, target)
            if shown == wanted or not (shown or create):
                return
            _send(client, target, sent := wanted)

    try:
        client.persist(step)
    except GitHubError as error:
        raise StatusBehind(f"The commit status `{target.check_name}` does not follow its check. {error}") from error


def _status_of(check: Check) -> _Status:
    title = "".join(character for character in check.output.title or "" if character <= _LAST_CHARACTER)
    return _Status(check.run.name, _state_of(check), plain(title, _MAX_DESCRIPTION) or None, check.url or None)


def _state_of(check: Check) -> str:
    if not check.run.completed:
        return "pending"
    if check.run.conclusion in _PASSING:
        return "success"
    return "error" if check.state.verdict == "error" else "failure"


def _shown(client: Client, target: Target) -> _Status | None:
    latest = client.pages(f"commits/{target.commit}/status", _Status, "statuses")
    return next((status for status in latest if status.context.lower() == target.check_name.lower()), None)


def _send(client: Client, target: Target, status: _Status) -> None:
    path = f"statuses/{target.commit}"
    try:
        client.send("POST", path, object, to_builtins(status))
    except Rejected:
        client.send("POST", path, object, to_builtins(_Status(status.context, status.state)))
