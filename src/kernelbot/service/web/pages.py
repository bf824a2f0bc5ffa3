"""The routes that people visit."""

import logging
from contextlib import suppress

from flask import Blueprint
from sqlalchemy import func, select
from sqlalchemy.exc import NoResultFound
from werkzeug import Response
from werkzeug.exceptions import HTTPException, NotFound, ServiceUnavailable

from kernelbot.github.errors import GitHubError
from kernelbot.service.context import Service
from kernelbot.service.store.tables import KnownRepository, Point
from kernelbot.service.web import layout
from kernelbot.service.web.history_routes import HistoryRoutes
from kernelbot.service.web.run_routes import RunRoutes
from kernelbot.service.web.site import Website, is_public

_log = logging.getLogger(__name__)


def blueprint(service: Service) -> Blueprint:
    site, routes = Website(service), Blueprint("pages", __name__)
    general, history, runs = _GeneralRoutes(site), HistoryRoutes(site), RunRoutes(site)
    routes.get("/")(general.index)
    routes.get("/repos/<owner>/<name>")(history.repository)
    routes.get("/repos/<owner>/<name>/kernels/<track>")(history.kernel)
    routes.get("/repos/<owner>/<name>/commits")(history.commits)
    routes.get("/repos/<owner>/<name>/commits/<sha>")(history.commit)
    routes.get("/repos/<owner>/<name>/compare")(history.compare)
    routes.get("/repos/<owner>/<name>/runs")(runs.runs)
    routes.get("/repos/<owner>/<name>/acceptances")(runs.acceptances)
    routes.get("/runs/<number>")(runs.run)
    routes.get("/runs/<number>/log")(runs.log)
    routes.get("/runs/<number>/result.json")(runs.result)
    if site.signin.is_set_up:
        routes.get("/signin")(site.signin.begin)
        routes.get("/signin/callback")(site.signin.finish)
        routes.post("/signout")(site.signin.end)
    routes.app_errorhandler(NotFound)(general.error)
    routes.register_error_handler(HTTPException, general.error)
    routes.register_error_handler(GitHubError, general.outage)
    routes.register_error_handler(NoResultFound, general.overtaken)
    routes.after_request(_guarded)
    return routes


class _GeneralRoutes:
    def __init__(self, site: Website) -> None:
        self._site = site

    def index(self) -> Response:
        readable = None
        with suppress(GitHubError):
            readable = self._site.signin.readable()
        with self._site.read() as session:
            installed = session.scalars(
                select(KnownRepository).where(KnownRepository.installed).order_by(KnownRepository.name)
            )
            shown = [each for each in installed if is_public(each) or each.id in (readable or ())]
            totals = select(Point.repository_id, func.count(Point.commit.distinct()), func.max(Point.committed))
            kept = {row[0]: row[1:] for row in session.execute(totals.group_by(Point.repository_id))}
        return self._site.render("index.html", repositories=shown, kept=kept, unanswered=readable is None)

    def error(self, error: HTTPException) -> Response:
        return self._site.render("error.html", status=error.code or 500, error=error)

    def outage(self, error: GitHubError) -> Response:
        _log.warning("A visitor's access could not be checked. %s", error)
        return self.error(ServiceUnavailable("GitHub could not be asked who you are and what you may read. Try again."))

    def overtaken(self, _: NoResultFound) -> Response:
        return self.error(ServiceUnavailable("This page's data changed while it was being read. Load it again."))


def _guarded(response: Response) -> Response:
    response.headers.update(layout.HEADERS)
    return response
