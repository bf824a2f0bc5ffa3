"""Who is looking, and which private repositories GitHub lets them read.

The visitor's token lives in an encrypted cookie and nowhere else, so any server can answer and the database holds none.
"""

import base64
import hashlib
import hmac
import logging
import re
import secrets
import threading
import time
from contextlib import suppress
from typing import Generic, NoReturn, TypeVar
from urllib.parse import urlencode

import msgspec
import requests
from cryptography.fernet import Fernet, InvalidToken
from flask import abort, redirect, request
from github import Auth
from msgspec import Struct
from werkzeug import Response

from kernelbot.github.client import TIMEOUT, Client, connect
from kernelbot.github.errors import Forbidden, GitHubError, NotFound, Unauthorized, Unavailable
from kernelbot.github.payloads import Account
from kernelbot.service.environment import Environment

RECHECK_SECONDS = 5 * 60
SESSION_SECONDS = 8 * 3600  # As long as GitHub's token lasts.
_ATTEMPT_SECONDS = 10 * 60  # As long as GitHub's code lasts.
_OWN_PAGE = re.compile(r"/(?:repos|runs)/[\w./-]{1,400}(?:\?[!-~]{1,500})?", re.ASCII)

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Visitor(Struct, frozen=True):
    login: str
    token: str


class _Attempt(Struct, frozen=True):
    state: str
    verifier: str
    destination: str


class _Grant(Struct):
    access_token: str = ""
    error: str = ""  # GitHub refuses with status 200.


class _Numbered(Struct):
    id: int


class _Cookie(Generic[T]):
    """A value that the browser can neither read nor alter, nor keep for longer than `seconds`."""

    def __init__(self, environment: Environment, name: str, kind: type[T], seconds: int) -> None:
        self._secure = (environment.public_url or "").lower().startswith("https:")
        self._name = f"__Host-{name}" if self._secure else name  # A sibling host cannot set a cookie of that name.
        self._kind, self._seconds = kind, seconds
        key = hmac.digest(environment.client_secret.encode(), name.encode(), "sha256")
        self._cipher = Fernet(base64.urlsafe_b64encode(key))

    def read(self) -> T | None:
        with suppress(InvalidToken, ValueError):
            data = self._cipher.decrypt(request.cookies.get(self._name, ""), self._seconds)
            return msgspec.json.decode(data, type=self._kind)
        return None

    def write(self, response: Response, value: T | None) -> None:
        sealed = self._cipher.encrypt(msgspec.json.encode(value)).decode() if value else ""
        age = self._seconds if value else 0
        response.set_cookie(self._name, sealed, age, secure=self._secure, httponly=True, samesite="Lax")


class SignIn:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._session = _Cookie(environment, "kernelbot-session", Visitor, SESSION_SECONDS)
        self._attempt = _Cookie(environment, "kernelbot-signin", _Attempt, _ATTEMPT_SECONDS)
        # Nothing reads this one. Chromium empties its back-forward cache when a cookie is set, but not when one goes.
        self._signed_out = _Cookie(environment, "kernelbot-signout", bool, 60)
        # By visitor: when GitHub was asked, and the repositories that it listed, or None if it refused the token.
        self._answers: dict[Visitor, tuple[float, frozenset[int] | None]] = {}
        self._lock = threading.Lock()

    @property
    def is_set_up(self) -> bool:
        return self._environment.client_id is not None

    def visitor(self) -> Visitor | None:
        visitor = self._session.read() if self.is_set_up else None
        revoked = visitor and self._answers.get(visitor, (0, frozenset()))[1] is None
        return None if revoked else visitor

    def readable(self) -> frozenset[int]:
        """The ids of the visitor's repositories. The question to GitHub names none, so its time gives none away."""
        if (visitor := self.visitor()) is None:
            return frozenset()
        now = time.time()
        asked, ids = self._answers.get(visitor, (0, None))
        if now - asked >= RECHECK_SECONDS:
            ids = self._ask(visitor)
            with self._lock:
                recent = {each: answer for each, answer in self._answers.items() if now - answer[0] < RECHECK_SECONDS}
                self._answers = recent | {visitor: (now, ids)}
        return ids or frozenset()

    def begin(self) -> Response:
        wanted = request.args.get("next", "")
        is_own = _OWN_PAGE.fullmatch(wanted) and "/../" not in wanted
        attempt = _Attempt(secrets.token_urlsafe(), secrets.token_urlsafe(48), wanted if is_own else "/")
        challenge = base64.urlsafe_b64encode(hashlib.sha256(attempt.verifier.encode()).digest()).rstrip(b"=")
        query = self._identity() | {
            "state": attempt.state,
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
        }
        response = redirect(f"{self._environment.server_url}/login/oauth/authorize?{urlencode(query)}")
        self._attempt.write(response, attempt)
        return response

    def finish(self) -> Response:
        attempt = self._attempt.read()
        if attempt is None or not hmac.compare_digest(attempt.state.encode(), request.args.get("state", "").encode()):
            abort(400, "This sign-in took more than ten minutes, or began in another tab or browser. Sign in again.")
        if request.args.get("error") == "access_denied":
            abort(403, "You cancelled the sign-in on GitHub, so only public repositories are shown.")
        token = self._exchange(request.args.get("code", ""), attempt)
        visitor = Visitor(self._client(Auth.Token(token)).get("/user", Account).login, token)
        response = redirect(request.script_root + attempt.destination)
        self._attempt.write(response, None)
        self._session.write(response, visitor)
        return response

    def end(self) -> Response:
        """A request from another site comes without the cookie, and so signs nobody out."""
        response = redirect(f"{request.script_root}/", 303)
        if visitor := self.visitor():
            self._session.write(response, None)
            self._signed_out.write(response, True)
            with self._lock:
                self._answers = self._answers | {visitor: (time.time(), None)}
            self._revoke(visitor)
        return response

    def _identity(self) -> dict[str, str]:
        """Without an address to return to, GitHub takes the App's first callback URL."""
        public_url = self._environment.public_url
        back = {"redirect_uri": f"{public_url}/signin/callback"} if public_url else {}
        return {"client_id": self._environment.client_id or "", **back}

    def _exchange(self, code: str, attempt: _Attempt) -> str:
        url = f"{self._environment.server_url}/login/oauth/access_token"
        proof = {"client_secret": self._environment.client_secret, "code": code, "code_verifier": attempt.verifier}
        try:
            answer = requests.post(
                url, self._identity() | proof, headers={"Accept": "application/json"}, timeout=TIMEOUT
            )
            answer.raise_for_status()
            grant = msgspec.json.decode(answer.content, type=_Grant)
        except (requests.RequestException, msgspec.DecodeError) as error:
            raise Unavailable(f"{url} gave no token: {error}") from error
        if grant.error == "bad_verification_code":
            abort(400, "GitHub's code for this sign-in has expired or was used already. Sign in again.")
        if not grant.access_token:
            settings = "KERNELBOT_CLIENT_ID, KERNELBOT_CLIENT_SECRET and the App's callback URL"
            abort(502, f"GitHub refused the sign-in with “{grant.error}”. The operator should check {settings}.")
        return grant.access_token

    def _ask(self, visitor: Visitor) -> frozenset[int] | None:
        client, ids = self._client(Auth.Token(visitor.token)), set[int]()
        try:
            for installation in client.pages("/user/installations", _Numbered, "installations"):
                with suppress(Forbidden, NotFound):  # It is suspended, or its organization bars this visitor.
                    path = f"/user/installations/{installation.id}/repositories"
                    ids.update(repository.id for repository in client.pages(path, _Numbered, "repositories"))
        except Unauthorized:
            return None
        return frozenset(ids)

    def _revoke(self, visitor: Visitor) -> None:
        """A copy of the cookie then stops working on the other servers too."""
        client_id = self._environment.client_id or ""
        client = self._client(Auth.Login(client_id, self._environment.client_secret))
        body = {"access_token": visitor.token}
        try:
            client.persist(lambda: client.send("DELETE", f"/applications/{client_id}/token", object, body))
        except GitHubError as error:
            _log.warning("The token of %s, who signed out, could not be revoked. %s", visitor.login, error)

    def _client(self, auth: Auth.Auth) -> Client:
        return connect(self._environment.api_url, auth, "", sleep=_give_up)


def _give_up(_seconds: float) -> NoReturn:
    """A page must not hold a thread of the server through a client's retries."""
    raise Unavailable("GitHub is down, or the visitor's rate limit is used up.")
