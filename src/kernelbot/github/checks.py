"""The check runs that kernelbot wrote on a commit, and writing the next one."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from kernelbot.github.client import ACTIONS_LOGIN, Client
from kernelbot.github.drafts import ID_PREFIX, Body, Draft, bodies
from kernelbot.github.errors import Forbidden, NotFound, Rejected
from kernelbot.github.payloads import CheckOutput, CheckRun
from kernelbot.github.state import State, recover
from kernelbot.github.target import CHECK_NAME, Target

_log = logging.getLogger(__name__)


class Check(NamedTuple):
    """A check run of ours, as GitHub holds it."""

    run: CheckRun
    state: State

    @property
    def key(self) -> str:
        return key_of(self.run.name)

    @property
    def url(self) -> str:
        return self.run.html_url or ""

    @property
    def output(self) -> CheckOutput:
        return self.run.output or CheckOutput()


def key_of(check_name: str) -> str:
    return check_name.removeprefix(CHECK_NAME).removeprefix(" / ")


def latest(client: Client, target: Target) -> Check | None:
    return _latest(client, target.commit, check_name=target.check_name).get(target.check_name)


def of_every_key(client: Client, commit: str) -> list[Check]:
    return list(_latest(client, commit).values())


def written_by_a_workflow(client: Client, commit: str) -> bool:
    runs = client.pages(f"commits/{commit}/check-runs", CheckRun, "check_runs")
    return any(_is_marked(run) and run.app and f"{run.app.slug}[bot]" == ACTIONS_LOGIN for run in runs)


def left_to_an_app(client: Client, commit: str) -> bool:
    """The service writes this commit's checks, and hears the same comments and labels as a workflow."""
    runs = [run for run in client.pages(f"commits/{commit}/check-runs", CheckRun, "check_runs") if _is_marked(run)]
    return bool(runs) and not any(_is_ours(client, run) for run in runs)


def write(client: Client, target: Target, decide: Callable[[Check | None], Draft | None]) -> tuple[Check | None, bool]:
    """Write what `decide` makes of the latest check, if anything. Gives the check that stands, and if it is that."""

    def step() -> tuple[Check | None, bool]:
        check = latest(client, target)
        draft = decide(check)
        if draft is None:
            return check, False
        if check and check.run.external_id == draft.external_id:
            return check, True
        run = _send(client, target, check, draft)
        if run.app and run.app.slug:
            client.login = client.login or f"{run.app.slug}[bot]"
        return Check(run, draft.state), True

    return client.persist(step)


def _latest(client: Client, commit: str, **filters: str) -> dict[str, Check]:
    runs = client.pages(f"commits/{commit}/check-runs", CheckRun, "check_runs", filter="all", **filters)
    newest = {run.name: run for run in sorted(runs, key=lambda run: run.id) if _is_ours(client, run)}
    return {name: Check(run, recover(run.output.text if run.output else None)) for name, run in newest.items()}


def _is_ours(client: Client, run: CheckRun) -> bool:
    return _is_marked(run) and (run.app is None or client.is_me(f"{run.app.slug}[bot]"))


def _is_marked(run: CheckRun) -> bool:
    return (run.external_id or "").startswith(ID_PREFIX)


def _send(client: Client, target: Target, check: Check | None, draft: Draft) -> CheckRun:
    """GitHub neither reopens a completed run nor drops its annotations, but goes by the newest run of a name."""
    if check and (not check.run.completed or (draft.news and not check.output.annotations_count)):
        # GitHub has been seen to refuse a workflow's token that changes a run which it did not create.
        with suppress(Forbidden, NotFound, Rejected):
            return _first_taken(client, "PATCH", f"check-runs/{check.run.id}", bodies(target.check_name, draft))
    on_commit = (body | {"head_sha": target.commit} for body in bodies(target.check_name, draft))
    return _first_taken(client, "POST", "check-runs", on_commit)


def _first_taken(client: Client, verb: str, path: str, offers: Iterable[Body]) -> CheckRun:
    rejections = []
    for body in offers:
        try:
            run = client.send(verb, path, CheckRun, body)
        except Rejected as error:
            rejections.append(error)
            continue
        if rejections:
            _log.warning("The check is plainer than usual. %s", rejections[-1])
        return run
    raise rejections[-1]
