"""The folder in which one run is fetched and built. The build gets neither the App's key nor any token."""

import hashlib
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from msgspec import structs

from kernelbot.builds import cache
from kernelbot.builds.secrets import Secrets
from kernelbot.builds.shell.job import Stopped
from kernelbot.git.clone import Clone
from kernelbot.git.folders import remove
from kernelbot.model.errors import BadSettings
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline.request import Request, credentials_named
from kernelbot.pipeline.sandbox import host
from kernelbot.pipeline.sandbox.site import Site, inert
from kernelbot.service.config import BuilderConfig
from kernelbot.service.context import Service
from kernelbot.service.environment import state_folder
from kernelbot.service.stages.claim import Claim
from kernelbot.service.store import runs
from kernelbot.service.store.tables import Run
from kernelbot.service.store.tasks import Author, BuildTask, HeadCommit

_KEPT_LINES = 200
_KEPT_LOG_BYTES = 256 << 10
_END_A_STALLED_FETCH = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "300"}


class BuildFolder:
    def __init__(self, claim: Claim, builder: BuilderConfig, folder: Path) -> None:
        service, repository = claim.service, claim.repository
        self._builder = builder
        self._said: deque[str] = deque(maxlen=_KEPT_LINES)
        # One repository's credential must not reach the build of another.
        withheld = {name for each in service.config.builders for name in each.prepare_secret}
        environment = {name: value for name, value in os.environ.items() if name not in withheld}
        self._site = Site(folder / "site", environment, self._said.append, builder.sandbox, claim.cancel, folder.parent)
        self._cache = Path(service.config.cache_dir or cache.default_folder() / "service") / str(repository.id)
        server = service.environment.server_url
        token = service.app.reading_token(repository, builder.submodules, claim.sleep)
        self._secrets = secrets_of(service) | Secrets(frozenset([token]))
        url = repository.clone_url or f"{server}/{repository.name}.git"
        clone = Clone.create(folder / "repository", url, server, token)
        self._clone = replace(clone, environment=clone.environment | _END_A_STALLED_FETCH)

    def compare(self, task: BuildTask) -> Result:
        head = self._clone.commit(task.commit)
        if task.queued_on:
            base = gate = self._clone.commit(task.queued_on)
        else:
            gate = self._clone.tip(task.branch)
            base = self._clone.merge_base(gate, head)
        request = structs.replace(self._request(base, head, gate, from_fork=task.from_fork), change=f"#{task.pull}")
        return host.compare(request, self._site, own_branch=not task.from_fork)

    def baseline(self, commit: str) -> Snapshot | None:
        return host.store_baseline(self._request(self._clone.commit(commit)), self._site, promote=True)

    def described(self, commit: str) -> HeadCommit:
        facts = self._clone.repository.git("log", "-1", "--format=%ct%n%an%n%s", self._clone.commit(commit))
        seconds, author, subject = f"{facts}\n\n".split("\n")[:3]
        return HeadCommit(inert(subject), datetime.fromtimestamp(int(seconds), UTC), Author(inert(author)))

    def log(self) -> str:
        """Masked, since anyone may read a public repository's."""
        parts = ["\n".join(self._said)]
        for path in self._site.logs():
            with path.open("rb") as file:
                if file.seek(max(path.stat().st_size - _KEPT_LOG_BYTES, 0)):
                    file.readline(_KEPT_LOG_BYTES // 2)  # Half a secret could not be masked.
                left_out = f", less its first {file.tell():,} bytes" if file.tell() else ""
                parts.append(f"\n== {path.name}{left_out}\n{file.read(_KEPT_LOG_BYTES).decode(errors='replace')}")
        return self._secrets.mask("\n".join(map(inert, "\n".join(parts).splitlines())))

    def _request(
        self, base: str, head: str | None = None, gate: str | None = None, *, from_fork: bool = False
    ) -> Request:
        for error in (error for commit in (base, head) if commit for error in self._clone.submodules(commit)):
            self._said.append(inert(f"A submodule is missing. {error}"))
        names, repository = self._builder.prepare_secret, self._clone.repository.root
        credentials = dict.fromkeys(names, "") if from_fork else credentials_named(names, os.environ)
        overrides = self._builder.overrides | {"work_dir": str(self._site.folder / "checkouts")}
        return Request(repository, base, head, gate, overrides=overrides, cache=self._cache, credentials=credentials)


def secrets_of(service: Service) -> Secrets:
    """The service's own and the operator's. Any word of a command can be a password, so its lines count too."""
    builders, own = service.config.builders, service.environment
    commands = [command for each in builders for command in each.commands.values() if command]
    named = (os.environ.get(name) for each in builders for name in each.prepare_secret)
    lines = (line for command in commands for line in command.splitlines() if len(line.split()) > 1)
    values = filter(None, [own.private_key, own.webhook_secret, own.client_secret, *named, *lines])
    return Secrets.of(os.environ, commands, values)


@contextmanager
def opened(claim: Claim) -> Iterator[BuildFolder]:
    """Afterwards the log is stored and the folder removed."""
    if claim.builder is None:
        raise BadSettings(f"The worker's configuration has no [[builder]] for {claim.repository.name}. Add one.")
    parent = Path(claim.service.config.work_dir or state_folder() / "work")
    _remove_leftovers(claim, parent)
    folder, opened_folder = parent / _folder_name(claim.run), None
    try:
        folder.mkdir(0o700, parents=True)
    except OSError as error:
        raise BadSettings(f"{folder} cannot be made: {error.strerror}. Check the service's `work-dir`.") from error
    try:
        yield (opened_folder := BuildFolder(claim, claim.builder, folder.resolve()))
    finally:
        try:
            if opened_folder:
                log = opened_folder.log()
                with suppress(Stopped), claim.write() as session:
                    session.get_one(Run, claim.run.id).log = log
        finally:
            remove(folder)


def _folder_name(run: Run) -> str:
    """Each attempt has its own, since the build of the last one may still be ending."""
    return f"kernelbot-run-{run.id}-{hashlib.sha256(f'{run.holder}'.encode()).hexdigest()[:8]}"


def _remove_leftovers(claim: Claim, parent: Path) -> None:
    """Those of killed workers. The folders are listed first, so that none is taken from a run that starts just now."""
    folders = list(parent.glob("kernelbot-run-*"))
    with claim.read() as session:
        in_use = set(map(_folder_name, runs.running(session)))
    for folder in folders:
        if folder.name not in in_use:
            remove(folder)
