"""The server, and what applies to every request: tokens, rate limits, schemas and injected faults."""

import math
import secrets
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from flask import Flask, g, request
from werkzeug.serving import WSGIRequestHandler, make_server

from tests.support.fake_github import (
    actions,
    apps,
    checks,
    comments,
    contents,
    graphql,
    oauth,
    pulls,
    schemas,
    statuses,
)
from tests.support.fake_github.jobs import Job
from tests.support.fake_github.routing import error, refuse
from tests.support.fake_github.world import Repository

WRITE = {"checks": "write", "pull-requests": "write", "contents": "read", "actions": "read"}
READ = dict.fromkeys(WRITE, "read")
WITH_STATUSES = WRITE | {"statuses": "write"}


@dataclass
class Token:
    login: str
    permissions: dict
    remaining: int = 1000
    reset: float = field(default_factory=lambda: time.time() + 3600)
    repositories: list | None = None  # Those that an installation's token opens.

    @property
    def app(self):
        return self.login.removesuffix("[bot]") if self.login.endswith("[bot]") else None


@dataclass
class Fault:
    status: int | None = 502  # None drops the connection.
    stored: bool = False  # The request takes effect, and only its answer is lost.
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)

    @classmethod
    def rate_limit(cls, seconds):
        return cls(403, message="You have exceeded a secondary rate limit.", headers={"Retry-After": str(seconds)})

    def response(self):
        if self.status is None:
            request.environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        return error(self.status or 502, self.message, self.headers)


class FakeGitHub:
    """Give `prefix="/api/v3"` for GitHub Enterprise Server's URLs."""

    def __init__(self, port=0, prefix="", blueprints=()):
        self.repositories = {}
        self.tokens = {}
        self.requests = []  # As (method, path), in order of arrival.
        self.invalid = []  # The messages of the requests that were answered with 422.
        self.interceptors = []  # Each gets (method, path) before a request is served, and may return a Fault.
        self.downloads = {}  # By the signature in a download's URL, which works once.
        self.ids = count(1000)
        self.lock = threading.RLock()
        self.bot = apps.App(self)
        self._skew = 0
        self.app = Flask(__name__)
        self.app.extensions["hub"] = self
        for resource in (actions, checks, comments, contents, pulls, statuses):
            self.app.register_blueprint(resource.api, url_prefix=f"{prefix}/repos/<owner>/<name>")
        self.app.register_blueprint(apps.api, url_prefix=prefix)
        self.oauth = oauth.OAuth(self, prefix)
        self.app.register_blueprint(graphql.api, url_prefix=prefix.removesuffix("/v3"))
        for blueprint in (actions.storage, *blueprints):
            self.app.register_blueprint(blueprint)
        self.app.before_request(self._intercept)
        self.app.after_request(lambda response: g.fault.response() if g.get("fault") else response)
        self.app.register_error_handler(404, lambda _: error(404, "Not Found"))
        self._server = make_server("127.0.0.1", port, self.app, threaded=True, request_handler=_Quiet)
        self.web_url = f"http://127.0.0.1:{self._server.port}"
        self.url = self.web_url + prefix

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    def now(self):
        return time.time() + self._skew

    def sleep(self, seconds):
        """Let time pass at once. A client that is given this waits out a rate limit without slowing the test."""
        self._skew += seconds

    def repository(self, full_name="org/solver", **settings):
        if full_name not in self.repositories:
            self.repositories[full_name] = Repository(self, full_name, next(self.ids), **settings)
        return self.repositories[full_name]

    def token(self, permissions=WRITE, login="github-actions[bot]"):
        secret = f"ghs_{secrets.token_hex(18)}"
        self.tokens[secret] = Token(login, permissions)
        return secret

    def job(self, folder, event_name, payload, permissions=None, **variables):
        """As on GitHub, a fork's or Dependabot's pull request gets a read-only token."""
        repository = self.repositories[payload["repository"]["full_name"]]
        is_refused = event_name == "pull_request_target" and not (repository.private or repository.allows_target_event)
        assert not is_refused, "A public repository starts no workflow on pull_request_target."
        head = payload.get("pull_request", {}).get("head")
        outside = head and (head["repo"] != payload["repository"] or payload["sender"]["login"] == "dependabot[bot]")
        if outside and event_name == "pull_request":
            permissions = dict.fromkeys(permissions or WRITE, "read")
        return Job(self, folder, event_name, payload, self.token(permissions or WRITE), variables)

    def fail(self, method, fragment, fault=None, times=1):
        """Answer the next requests whose path holds `fragment` with a fault. `times=math.inf` is an outage."""
        self.on(method, fragment, lambda: fault or Fault(), times)

    def on(self, method, fragment, action: Callable[[], object], times=1):
        """Run `action` just before such a request is served, as if someone else had been quicker."""

        def interceptor(seen_method, path):
            nonlocal times
            if times > 0 and method in ("*", seen_method) and fragment in path:
                times -= 1
                return action()
            return None

        self.interceptors.append(interceptor)

    def admit(self):
        """The request's token, once it is found valid and within its rate, and the body fits GitHub's schema."""
        token = self.tokens.get(request.headers.get("Authorization", "").partition(" ")[2])
        if token is None:
            refuse(401, "Bad credentials")
        if self.now() >= token.reset:
            token.remaining, token.reset = 1000, self.now() + 3600
        if not token.remaining:
            reset = str(math.ceil(token.reset - self._skew))
            refuse(403, "API rate limit exceeded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset})
        token.remaining -= 1
        if problem := schemas.violation(request):
            refuse(422, f"Invalid request. {problem}")
        return token

    def _intercept(self):
        self.requests.append((request.method, request.path))
        for interceptor in list(self.interceptors):
            if isinstance(fault := interceptor(request.method, request.path), Fault):
                if not fault.stored:
                    return fault.response()
                g.fault = fault
                break
        return None


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass
