"""Who may see which repository. Whatever a visitor may not see looks exactly like what does not exist."""

import re
import time
from contextlib import suppress
from typing import Any

from flask import abort, request
from sqlalchemy import func, select
from werkzeug import Response
from werkzeug.exceptions import NotFound

from kernelbot.service.config import REPOSITORY_NAME
from kernelbot.service.context import Service
from kernelbot.service.store.tables import KnownRepository, Run
from kernelbot.service.web import layout
from kernelbot.service.web.runs import SHOWN_KINDS
from kernelbot.service.web.signin import SignIn

_PUBLIC_FOR = 86400  # The webhook that makes a repository private can be lost, so GitHub's word does not last.


class Website:
    """Every page gets its repository or its run from here, and so has the same sign-in."""

    def __init__(self, service: Service) -> None:
        self.config, self.read = service.config, service.database.read
        self.signin = SignIn(service.environment)
        self._environment = service.environment

    def repository(self, owner: str, name: str) -> KnownRepository:
        if not re.fullmatch(REPOSITORY_NAME, full_name := f"{owner}/{name}"):
            abort(404)
        with self.read() as session:
            named = select(KnownRepository).where(
                KnownRepository.installed, func.lower(KnownRepository.name) == full_name.lower()
            )
            repository = session.scalar(named)
        return self._admitted(repository)

    def run(self, number: str) -> tuple[KnownRepository, Run]:
        with self.read() as session:
            of_number = select(KnownRepository, Run).join(Run).where(Run.id == stored_number(number, 10))
            found = session.execute(of_number.where(KnownRepository.installed, Run.kind.in_(SHOWN_KINDS))).first()
        repository = self._admitted(found[0] if found else None)
        assert found
        return repository, found[1]

    def home(self, repository: KnownRepository) -> str:
        """Its address on GitHub."""
        return f"{self._environment.server_url}/{repository.name}"

    def render(self, template: str, repository: KnownRepository | None = None, **values: Any) -> Response:
        return layout.render(
            template,
            repository=repository,
            home=repository and self.home(repository),
            can_sign_in=self.signin.is_set_up,
            visitor=self.signin.visitor(),
            public_url=self._environment.public_url or request.script_root,
            here=request.full_path.removesuffix("?") if not request.path.startswith("/signin") else "/",
            **values,
        )

    def _admitted(self, repository: KnownRepository | None) -> KnownRepository:
        """GitHub is asked whether or not there is such a repository, so an outage gives none away."""
        if repository and is_public(repository):
            return repository
        readable = self.signin.readable()
        return repository if repository and repository.id in readable else abort(404)


def is_public(repository: KnownRepository) -> bool:
    return not repository.private and time.time() - repository.confirmed < _PUBLIC_FOR


def stored_number(text: str, base: int) -> int:
    """One that the database can hold."""
    with suppress(ValueError):
        if text.isalnum() and 0 < (number := int(text, base)) < 2**63:
            return number
    raise NotFound
