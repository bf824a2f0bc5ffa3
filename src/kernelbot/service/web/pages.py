"""The routes that people visit. Whatever a visitor may not see looks exactly like what does not exist."""

import io
import logging
import re
import time
from contextlib import suppress
from typing import Any, get_args

import zstandard
from flask import Blueprint, abort, request
from sqlalchemy import func, select
from sqlalchemy.exc import NoResultFound
from werkzeug import Response
from werkzeug.exceptions import HTTPException, NotFound, ServiceUnavailable

from kernelbot.github.errors import GitHubError
from kernelbot.model.result import Verdict
from kernelbot.report.html import embedded
from kernelbot.report.links import Links
from kernelbot.service.config import REPOSITORY_NAME
from kernelbot.service.context import Service
from kernelbot.service.history import timeline
from kernelbot.service.store.tables import KnownRepository, Point, Report, Run
from kernelbot.service.web import kernel_page, layout, repository_page, run_page
from kernelbot.service.web.signin import SignIn

_PUBLIC_FOR = 86400  # The webhook that makes a repository private can be lost, so GitHub's word does not last.
_REFRESH_SECONDS = 30
_LONGEST_SEARCH = 200

_log = logging.getLogger(__name__)


def blueprint(service: Service) -> Blueprint:
    signin = SignIn(service.environment)
    pages, routes = _Pages(service, signin), Blueprint("pages", __name__)
    routes.get("/")(pages.index)
    routes.get("/repos/<owner>/<name>")(pages.repository)
    routes.get("/repos/<owner>/<name>/kernels/<track>")(pages.kernel)
    routes.get("/runs/<number>")(pages.run)
    routes.get("/runs/<number>/log")(pages.log)
    routes.get("/runs/<number>/result.json")(pages.result)
    if signin.is_set_up:
        routes.get("/signin")(signin.begin)
        routes.get("/signin/callback")(signin.finish)
        routes.post("/signout")(signin.end)
    routes.app_errorhandler(NotFound)(pages.error)
    routes.register_error_handler(HTTPException, pages.error)
    routes.register_error_handler(GitHubError, pages.outage)
    routes.register_error_handler(NoResultFound, pages.overtaken)
    routes.after_request(_guarded)
    return routes


class _Pages:
    def __init__(self, service: Service, signin: SignIn) -> None:
        self._service, self._signin = service, signin
        self._read = service.database.read

    def index(self) -> Response:
        readable = None
        with suppress(GitHubError):
            readable = self._signin.readable()
        with self._read() as session:
            installed = session.scalars(
                select(KnownRepository).where(KnownRepository.installed).order_by(KnownRepository.name)
            )
            shown = [each for each in installed if _is_public(each) or each.id in (readable or ())]
            totals = select(Point.repository_id, func.count(Point.commit.distinct()), func.max(Point.committed))
            kept = {row[0]: row[1:] for row in session.execute(totals.group_by(Point.repository_id))}
        return self._render("index.html", repositories=shown, kept=kept, unanswered=readable is None)

    def repository(self, owner: str, name: str) -> Response:
        repository = self._repository(owner, name)
        search = request.args.get("q", "").strip()[:_LONGEST_SEARCH]
        with self._read() as session:
            keys = timeline.keys(session, repository.id)
            key = _chosen_key(keys)
            line = timeline.line(session, repository.id, key) if keys else []
            latest = timeline.contents(session, line[-1]) if line else None
            recent = run_page.recent(session, repository.id)
        return self._render(
            "repository.html",
            repository,
            keys=keys,
            key=key,
            line=line,
            kernels=latest and latest.snapshot.kernels,
            count=latest and repository_page.count(line, latest.snapshot.kernels),
            cliff=repository_page.CLIFF,
            listing=latest and repository_page.listing(latest, search, request.args.get("page", 1, int)),
            search=search,
            recent=recent,
        )

    def kernel(self, owner: str, name: str, track: str) -> Response:
        repository, number = self._repository(owner, name), _number(track, 16)
        with self._read() as session:
            key, steps = timeline.track(session, repository.id, number) or abort(404)
            line = timeline.line(session, repository.id, key) or abort(404)
            now = timeline.contents(session, line[-1]).kernels().get(number)
        story = kernel_page.story(line, steps, now) or abort(404)
        source = now and Links(self._home(repository)).source(line[-1].commit, now.file, now.line)
        return self._render("kernel.html", repository, key=key, line=line, story=story, source=source)

    def run(self, number: str) -> Response:
        repository, run = self._run(number)
        with self._read() as session:
            [summary] = run_page.summaries(session, [run])
            stored = _chosen_report(summary)
            result = stored and run_page.result(stored)
            response = self._render(
                "run.html",
                repository,
                summary=summary,
                stored=stored,
                report=result and embedded(result, Links(self._home(repository))),
                decisions=run_page.decisions(session, run),
            )
        if summary.unfinished and not result:
            response.headers["Refresh"] = str(_REFRESH_SECONDS)
        return response

    def log(self, number: str) -> Response:
        repository, run = self._run(number)
        with self._read() as session:
            [summary] = run_page.summaries(session, [run])
            text = session.scalar(select(Run.log).where(Run.id == run.id))
        return self._render("log.html", repository, summary=summary, text=text)

    def result(self, number: str) -> Response:
        _, run = self._run(number)
        with self._read() as session:
            stored = _chosen_report(run_page.summaries(session, [run])[0])
            packed = (stored and stored.result) or abort(404)
        chunks = zstandard.ZstdDecompressor().read_to_iter(io.BytesIO(packed))
        saved = {"Content-Disposition": "attachment; filename=result.json"}
        return Response(chunks, headers=saved, mimetype="application/json")

    def error(self, error: HTTPException) -> Response:
        return self._render("error.html", status=error.code or 500, error=error)

    def outage(self, error: GitHubError) -> Response:
        _log.warning("A visitor's access could not be checked. %s", error)
        return self.error(ServiceUnavailable("GitHub could not be asked who you are and what you may read. Try again."))

    def overtaken(self, _: NoResultFound) -> Response:
        return self.error(ServiceUnavailable("This page's data changed while it was being read. Load it again."))

    def _repository(self, owner: str, name: str) -> KnownRepository:
        if not re.fullmatch(REPOSITORY_NAME, full_name := f"{owner}/{name}"):
            abort(404)
        with self._read() as session:
            named = select(KnownRepository).where(
                KnownRepository.installed, func.lower(KnownRepository.name) == full_name.lower()
            )
            repository = session.scalar(named)
        return self._admitted(repository)

    def _run(self, number: str) -> tuple[KnownRepository, Run]:
        with self._read() as session:
            of_number = select(KnownRepository, Run).join(Run).where(Run.id == _number(number, 10))
            found = session.execute(
                of_number.where(KnownRepository.installed, Run.kind.in_(run_page.SHOWN_KINDS))
            ).first()
        repository = self._admitted(found[0] if found else None)
        assert found
        return repository, found[1]

    def _admitted(self, repository: KnownRepository | None) -> KnownRepository:
        """GitHub is asked whether or not there is such a repository, so an outage gives none away."""
        if repository and _is_public(repository):
            return repository
        readable = self._signin.readable()
        return repository if repository and repository.id in readable else abort(404)

    def _home(self, repository: KnownRepository) -> str:
        return f"{self._service.environment.server_url}/{repository.name}"

    def _render(self, template: str, repository: KnownRepository | None = None, **values: Any) -> Response:
        return layout.render(
            template,
            repository=repository,
            home=repository and self._home(repository),
            can_sign_in=self._signin.is_set_up,
            visitor=self._signin.visitor(),
            public_url=self._service.environment.public_url or request.script_root,
            here=request.full_path.removesuffix("?") if not request.path.startswith("/signin") else "/",
            **values,
        )


def _guarded(response: Response) -> Response:
    response.headers.update(layout.HEADERS)
    return response


def _is_public(repository: KnownRepository) -> bool:
    return not repository.private and time.time() - repository.confirmed < _PUBLIC_FOR


def _number(text: str, base: int) -> int:
    """One that the database can hold."""
    with suppress(ValueError):
        if text.isalnum() and 0 < (number := int(text, base)) < 2**63:
            return number
    raise NotFound


def _chosen_key(keys: list[str]) -> str:
    key = request.args.get("key") or next(iter(keys), "")
    return key if key in keys or not keys else abort(404)


def _chosen_report(summary: run_page.Summary) -> Report | None:
    """Without a key, the gravest. A check can link here before its key has a report."""
    key = request.args.get("key")
    wanted = (report for report in summary.reports if key in (None, report.key))
    return max(wanted, key=lambda report: get_args(Verdict).index(report.verdict), default=None)
