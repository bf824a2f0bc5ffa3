"""Requests to one repository's API, with a retry policy that cannot post anything twice."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import github
import msgspec
import requests

from kernelbot import __version__
from kernelbot.github.errors import Forbidden, GitHubError, NotFound, Rejected, Unauthorized, Unavailable
from kernelbot.model.errors import BadSettings
from kernelbot.model.text import plain

T = TypeVar("T")

ACTIONS_LOGIN = "github-actions[bot]"
TIMEOUT = 30
_ATTEMPTS = 5
_LONGEST_WAIT = 300
_SECONDARY_LIMIT_WAIT = 60

# The permission that a request needs, by a word of its path. For any other it is `contents`.
_PERMISSIONS = {
    "check-runs": "checks",
    "actions": "actions",
    "issues": "pull-requests",
    "pulls": "pull-requests",
    "status": "statuses",
    "statuses": "statuses",
}


class Advice(NamedTuple):
    """What to do about a token that GitHub refuses."""

    unknown: str
    lacking: str  # With the fields `name` and `level` of the permission.


JOB_ADVICE = Advice(
    "Check the token: a job's own ends with the job, or after 24 hours.",
    "Add `{name}: {level}` under `permissions:` in the workflow.",
)
APP_ADVICE = Advice(
    "Check the App's id and private key, and this machine's clock.",
    "Give the App the permission `{name}: {level}`, and accept that on its installation.",
)


class TryAgain(Exception):
    """An attempt failed in a way that passes. If it was a write, GitHub may have stored it all the same."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Client:
    """A path is relative to the repository, or with a leading slash to the API.

    `login` is who the token acts as, and is learnt if not given.
    """

    def __init__(
        self,
        api: github.Github,
        repository: str,
        *,
        login: str | None = None,
        sleep: Callable[[float], None] = time.sleep,
        advice: Advice = JOB_ADVICE,
    ) -> None:
        self.repository = repository
        self.login = login
        self._requester = api.requester
        self._sleep = sleep
        self._advice = advice

    def persist(self, step: Callable[[], T]) -> T:
        """Repeat `step` until it gets through. A step that writes must first look whether the write is there."""
        attempt = 1
        while True:
            try:
                return step()
            except TryAgain as failure:
                if failure.wait > _LONGEST_WAIT:
                    minutes = round(failure.wait / 60)
                    raise Unavailable(f"GitHub's rate limit is used up for {minutes} more minutes.") from failure
                if attempt == _ATTEMPTS:
                    raise Unavailable(f"GitHub failed {attempt} times in a row: {failure}.") from failure
                self._sleep(max(failure.wait, 2 ** (attempt - 1)))
                attempt += 1

    def get(self, path: str, kind: type[T], **parameters: str) -> T:
        return _typed(self._read(path, parameters)[1], kind, path)

    def pages(self, path: str, kind: type[T], under: str | None = None, **parameters: str) -> Iterator[T]:
        """Every item of a list. Some lists come wrapped in an object, `under` a key."""
        for page in count(1):
            headers, data = self._read(path, parameters | {"per_page": "100", "page": str(page)})
            items = _typed(data, dict, path).get(under) if under else data
            yield from (_typed(item, kind, path) for item in _typed(items, list, path))
            if 'rel="next"' not in headers.get("link", ""):
                return

    def location(self, path: str) -> str:
        """Where `path` redirects to."""
        return _typed(self._read(path, {})[0].get("location"), str, path)

    def query(self, query: str, kind: type[T], **variables: object) -> T:
        body = {"query": query, "variables": variables}
        _, answer = self.persist(lambda: self._request("POST", self._requester.graphql_url, body=body))
        if errors := _typed(answer, dict, "graphql").get("errors"):
            raise GitHubError(f"GitHub refused a GraphQL query: {errors}.")
        return _typed(answer.get("data"), kind, "graphql")

    def send(self, verb: str, path: str, kind: type[T], body: object = None) -> T:
        """One attempt at a write, for a step of `persist`."""
        return _typed(self._request(verb, self._url(path), body=body)[1], kind, path)

    def is_me(self, login: str) -> bool:
        if self.login is None and login == ACTIONS_LOGIN:  # The usual case costs no request.
            return True
        return login == (self.login or self._viewer)

    @cached_property
    def _viewer(self) -> str | None:
        # `GET /user` is closed to an App's token, and this query is not.
        with suppress(GitHubError, KeyError):
            self.login = self.query("{ viewer { login } }", dict[str, dict[str, str]])["viewer"]["login"]
        return self.login

    def _url(self, path: str) -> str:
        return path if path.startswith("/") else f"/repos/{self.repository}/{path}"

    def _read(self, path: str, parameters: dict[str, str]) -> tuple[dict[str, Any], Any]:
        return self.persist(lambda: self._request("GET", self._url(path), parameters))

    def _request(
        self, verb: str, url: str, parameters: dict[str, str] | None = None, body: object = None
    ) -> tuple[dict[str, Any], Any]:
        try:
            return self._requester.requestJsonAndCheck(verb, url, parameters, input=body)
        except github.GithubException as error:
            raise _explained(error, verb, url.removeprefix(self._url("")), self._advice) from error
        except (requests.RequestException, ValueError) as error:  # The second is JSON that was cut short.
            raise TryAgain(f"no answer from {self._requester.base_url} ({type(error).__name__})") from error


def connect(
    api_url: str,
    auth: github.Auth.Auth,
    repository: str,
    login: str | None = None,
    sleep: Callable[[float], None] = time.sleep,
    advice: Advice = JOB_ADVICE,
) -> Client:
    if urlsplit(api_url).scheme not in ("http", "https") or not urlsplit(api_url).hostname:
        raise BadSettings(f"{api_url!r} is not the URL of GitHub's API. Give one such as https://HOST/api/v3.")
    api = github.Github(
        auth=auth,
        base_url=api_url,
        user_agent=f"kernelbot/{__version__}",
        timeout=TIMEOUT,
        retry=None,  # PyGithub's own policy repeats a POST that was stored but answered with 502.
        seconds_between_requests=None,
        seconds_between_writes=None,
    )
    return Client(api, repository, login=login, sleep=sleep, advice=advice)


def _typed(data: object, kind: type[T], path: str) -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise GitHubError(f"The answer for {path} is not what GitHub sends: {error}. Check the API's URL.") from error


def _explained(error: github.GithubException, verb: str, path: str, advice: Advice) -> Exception:
    message = str(error.data.get("message", "")) if isinstance(error.data, dict) else ""
    answer = f"{verb} {path} was answered with {error.status} {message}".rstrip(". ")
    wait = _rate_limit_wait(error)
    if wait is not None or error.status >= 500:
        return TryAgain(answer, wait or 0)
    if error.status == 401:
        return Unauthorized(f"{answer}. {advice.unknown}")
    if error.status == 403 and "not accessible" in message:
        name = next((name for word, name in _PERMISSIONS.items() if word in path.split("/")), "contents")
        level = "write" if name in ("checks", "pull-requests", "statuses") or path.endswith("/rerun") else "read"
        return Forbidden(f"{answer}. {advice.lacking.format(name=name, level=level)}")
    if error.status in (400, 413, 422):
        details = error.data.get("errors") if isinstance(error.data, dict) else None
        return Rejected(plain(f"{answer}: {details}." if details else f"{answer}.", 500))
    return {403: Forbidden, 404: NotFound, 410: NotFound}.get(error.status, GitHubError)(f"{answer}.")


def _rate_limit_wait(error: github.GithubException) -> float | None:
    headers = error.headers or {}
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if error.status != 429 and not isinstance(error, github.RateLimitExceededException):
        return None
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return float(headers["x-ratelimit-reset"]) - time.time() + 1
    return _SECONDARY_LIMIT_WAIT
