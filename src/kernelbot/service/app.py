"""The GitHub App: its tokens, and clients that act as it."""

import time
from collections.abc import Callable, Sequence
from datetime import datetime

from github import Auth
from msgspec import Struct

from kernelbot.github import payloads
from kernelbot.github.client import APP_ADVICE, Client, connect
from kernelbot.service.environment import Environment
from kernelbot.service.store.tables import KnownRepository

Sleep = Callable[[float], None]

_RENEW_BEFORE = 300


class _Token(Struct, frozen=True):
    token: str
    expires_at: datetime


class GitHubApp:
    """Shared by threads. A client is not, so each task makes its own."""

    def __init__(self, environment: Environment) -> None:
        self._api_url = environment.api_url
        self._auth = Auth.AppAuth(environment.app_id, environment.private_key)
        self._tokens: dict[int, _Token] = {}
        self._login: str | None = None

    def itself(self, sleep: Sleep) -> Client:
        return connect(self._api_url, self._auth, "", sleep=sleep, advice=APP_ADVICE)

    def installation(self, installation: int, sleep: Sleep, repository: str = "") -> Client:
        auth = _Renewing(lambda: self._token(installation, sleep))
        return connect(self._api_url, auth, repository, self._login, sleep, APP_ADVICE)

    def client(self, repository: KnownRepository, sleep: Sleep) -> Client:
        """One that knows its own login, and so its own checks and comments."""
        if self._login is None:
            self._login = f"{self.itself(sleep).get('/app', payloads.App).slug}[bot]"
        return self.installation(repository.installation, sleep, repository.name)

    def reading_token(self, repository: KnownRepository, others: Sequence[str], sleep: Sleep) -> str:
        """A change chooses which submodules are fetched, so this token opens no repository but those named."""
        names = [name.partition("/")[2] for name in (repository.name, *others)]
        scope = {"repositories": names, "permissions": {"contents": "read"}}
        return self._new_token(repository.installation, scope, sleep).token

    def forget_token(self, installation: int) -> None:
        """For after a failure: it may have been revoked, or be older than a permission."""
        self._tokens.pop(installation, None)

    def _token(self, installation: int, sleep: Sleep) -> str:
        token = self._tokens.get(installation)
        if token is None or token.expires_at.timestamp() < time.time() + _RENEW_BEFORE:
            token = self._tokens[installation] = self._new_token(installation, {}, sleep)
        return token.token

    def _new_token(self, installation: int, scope: object, sleep: Sleep) -> _Token:
        app = self.itself(sleep)
        return app.persist(lambda: app.send("POST", f"/app/installations/{installation}/access_tokens", _Token, scope))


class _Renewing(Auth.Auth):
    """PyGithub's own cannot share a token between threads."""

    def __init__(self, current: Callable[[], str]) -> None:
        self._current = current

    @property
    def token_type(self) -> str:
        return "token"

    @property
    def token(self) -> str:
        return self._current()
