"""`/webhook`: verify a delivery, store the work that it asks for, and answer. The workers do the rest."""

import hmac
import re
import threading
import time
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import cast

import msgspec
from flask import Blueprint, Response, request
from msgspec import Struct
from prometheus_client import CollectorRegistry, Counter, Histogram
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.github.payloads import Account
from kernelbot.service import maintenance
from kernelbot.service.config import Config
from kernelbot.service.context import Service
from kernelbot.service.stages import polling, publisher
from kernelbot.service.store import repositories, runs
from kernelbot.service.store.repositories import Described, Installation
from kernelbot.service.store.tables import Delivery, KnownRepository
from kernelbot.service.store.tasks import BranchesTask, CommandTask, Id, ListedRun, PollTask, PullTask, Sha, Verb

MAX_BYTES = 25 << 20  # GitHub sends nothing larger.

_DELIVERY_ID = re.compile(r"[!-~]{1,100}")


class Webhook(Struct, frozen=True, kw_only=True):
    installation: Installation
    action: str = ""

    def apply(self, session: Session, config: Config, delivery: str) -> None:
        raise NotImplementedError


class _Removed(Struct, frozen=True):
    id: Id


class _InstallationWebhook(Webhook, frozen=True):
    """What is taken away goes at once. What is given, a poll confirms."""

    repositories_removed: tuple[_Removed, ...] = ()

    def apply(self, session: Session, config: Config, delivery: str) -> None:
        which = [KnownRepository.installation == self.installation.id]
        if self.action not in ("deleted", "suspend"):
            which.append(KnownRepository.id.in_([each.id for each in self.repositories_removed]))
        repositories.remove(session, *which)
        maintenance.poll_soon(session)


class _InRepository(Webhook, frozen=True):
    repository: Described

    def apply(self, session: Session, config: Config, delivery: str) -> None:
        repository = repositories.heard_of(session, self.repository, self.installation.id)
        if repository.installed:
            self.queue(session, config, repository, delivery)

    def queue(self, session: Session, config: Config, repository: KnownRepository, delivery: str) -> None:
        """By default the event is about the repository itself."""
        maintenance.poll_soon(session)


class _WorkflowRunWebhook(_InRepository, frozen=True):
    workflow_run: ListedRun

    def queue(self, session: Session, config: Config, repository: KnownRepository, delivery: str) -> None:
        publisher.notice(session, config, repository, self.workflow_run)


class _Numbered(Struct, frozen=True):
    number: Id
    pull_request: dict[str, object] | None = None  # An issue has it if it is a pull request.


class _PullRequestWebhook(_InRepository, frozen=True):
    pull_request: _Numbered

    def queue(self, session: Session, config: Config, repository: KnownRepository, delivery: str) -> None:
        moves = self.action in ("opened", "reopened", "synchronize", "edited", "closed")
        if (moves and config.builder(repository.name)) or self.action in ("labeled", "unlabeled"):
            runs.add(session, repository.id, PullTask(self.pull_request.number))


class _BranchWebhook(_InRepository, frozen=True):
    ref: str = polling.QUEUE_BRANCHES  # The event of a merge group has none.
    forced: bool = False

    def queue(self, session: Session, config: Config, repository: KnownRepository, delivery: str) -> None:
        is_default = self.ref == f"refs/heads/{repository.default_branch}"
        if (is_default or self.ref.startswith(polling.QUEUE_BRANCHES)) and config.builder(repository.name):
            runs.add(session, repository.id, BranchesTask())
        if is_default and self.forced:  # It may start no build, and then nothing else would notice soon.
            runs.add(session, repository.id, PollTask())


class _CommentWebhook(_InRepository, frozen=True):
    issue: _Numbered
    comment: polling.ListedComment

    def queue(self, session: Session, config: Config, repository: KnownRepository, delivery: str) -> None:
        if self.action == "created" and self.issue.pull_request is not None:
            polling.notice(session, repository.id, self.issue.number, self.comment)


class _Checked(Struct, frozen=True):
    head_sha: Sha
    name: str | None = None


class _Button(Struct, frozen=True):
    identifier: str


class _CheckWebhook(_InRepository, frozen=True):
    """One of the App's buttons, or GitHub's own Re-run."""

    sender: Account
    check_run: _Checked | None = None
    check_suite: _Checked | None = None
    requested_action: _Button | None = None

    def queue(self, session: Session, config: Config, repository: KnownRepository, delivery: str) -> None:
        verb = "rerun" if self.action == "rerequested" else self.requested_action and self.requested_action.identifier
        if verb in ("accept", "rerun", "approve") and (check := self.check_run or self.check_suite):
            at = datetime.now(UTC).replace(microsecond=0)
            command = CommandTask(cast(Verb, verb), self.sender.login, at, commit=check.head_sha, check=check.name)
            runs.add(session, repository.id, command, f"button {delivery}")


EVENTS: dict[str, type[Webhook]] = {
    "check_run": _CheckWebhook,
    "check_suite": _CheckWebhook,
    "installation": _InstallationWebhook,
    "installation_repositories": _InstallationWebhook,
    "issue_comment": _CommentWebhook,
    "merge_group": _BranchWebhook,
    "pull_request": _PullRequestWebhook,
    "push": _BranchWebhook,
    "repository": _InRepository,
    "workflow_run": _WorkflowRunWebhook,
}


def decode(name: str, body: bytes) -> Webhook | None:
    """None for an event of no use. Raises msgspec.DecodeError."""
    if name in EVENTS:
        return msgspec.json.decode(body, type=EVENTS[name])
    msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    return None


@dataclass
class _Letter:
    id: str
    event: Webhook
    stored: bool = False


class Inbox:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: deque[_Letter] = deque()
        self._turn = threading.Lock()

    def store(self, delivery: str, event: Webhook) -> None:
        """Returns once the delivery's id and its work are on disk. If another's batch fails, it gets its own try."""
        self._waiting.append(letter := _Letter(delivery, event))
        with self._turn:
            if not letter.stored:
                self._store_waiting(letter)

    def _store_waiting(self, own: _Letter) -> None:
        batch = [*(self._waiting.popleft() for _ in range(len(self._waiting))), own]
        with self._service.database.write() as session:
            events = {letter.id: letter.event for letter in batch}
            for repeated in session.scalars(select(Delivery.id).where(Delivery.id.in_(events))):
                del events[repeated]
            session.add_all(Delivery(id=delivery, received=time.time()) for delivery in events)
            for delivery, event in events.items():
                event.apply(session, self._service.config, delivery)
        for letter in batch:
            letter.stored = True


def blueprint(service: Service, metrics: CollectorRegistry) -> Blueprint:
    routes, inbox = Blueprint("webhooks", __name__), Inbox(service)
    answers = Counter(
        "kernelbot_deliveries", "Webhook deliveries, by the answer's status.", ["status"], registry=metrics
    )
    seconds = Histogram("kernelbot_delivery_seconds", "Time to verify and store a delivery.", registry=metrics)

    @routes.post("/webhook")
    def webhook() -> Response:
        began = time.monotonic()
        status, text = _receive(service.environment.webhook_secret, inbox)
        seconds.observe(time.monotonic() - began)
        return Response(f"{text}\n", status, mimetype="text/plain")

    @routes.after_request
    def count(response: Response) -> Response:
        answers.labels(response.status_code).inc()
        return response

    return routes


def _receive(secret: str, inbox: Inbox) -> tuple[int, str]:
    body = request.get_data()
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    if not hmac.compare_digest(request.headers.get("X-Hub-Signature-256", "").encode(), expected.encode()):
        return 401, "The signature is missing or wrong. The App's webhook secret must equal KERNELBOT_WEBHOOK_SECRET."
    name, delivery = request.headers.get("X-GitHub-Event"), request.headers.get("X-GitHub-Delivery", "")
    if not (name and _DELIVERY_ID.fullmatch(delivery)):
        return 400, "A delivery needs the headers X-GitHub-Event and X-GitHub-Delivery."
    try:
        event = decode(name, body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return 400, f"The body is not the JSON of that event: {error}."
    if event is None:
        return 202, "kernelbot has no use for this event."
    inbox.store(delivery, event)
    return 202, "Stored."
