"""The pages of runs and acceptances."""

import io

import zstandard
from flask import abort, request
from sqlalchemy import select
from werkzeug import Response

from kernelbot.builds.secrets import Secrets
from kernelbot.report.html import embedded
from kernelbot.report.links import Links
from kernelbot.service.history import timeline
from kernelbot.service.store.tables import Run
from kernelbot.service.web import acceptances, addresses, query
from kernelbot.service.web import runs as run_list
from kernelbot.service.web import runs as run_page
from kernelbot.service.web.runs import summaries
from kernelbot.service.web.site import Website

_REFRESH_SECONDS = 30


class RunRoutes:
    def __init__(self, site: Website) -> None:
        self._site = site

    def runs(self, owner: str, name: str) -> Response:
        repository, search = self._site.repository(owner, name), query.text()
        outcome, origin = query.choice("outcome", run_list.OUTCOMES), query.choice("for", run_list.ORIGINS)
        with self._site.read() as session:
            listing = run_list.listing(session, repository.id, outcome, origin, search)
        return self._site.render(
            "runs.html",
            repository,
            listing=listing,
            asked={"outcome": outcome, "for": origin, "q": search},
            outcomes=[(value, each.label) for value, each in run_list.OUTCOMES.items()],
            origins=[(value, each.label) for value, each in run_list.ORIGINS.items()],
            keep_days=self._site.config.keep_days,
        )

    def acceptances(self, owner: str, name: str) -> Response:
        repository, search = self._site.repository(owner, name), query.text()
        with self._site.read() as session:
            listing = acceptances.listing(session, repository.id, search)
        return self._site.render(
            "acceptances.html", repository, listing=listing, asked={"q": search}, keep_days=self._site.config.keep_days
        )

    def run(self, number: str) -> Response:
        repository, run = self._site.run(number)
        home = self._site.home(repository)
        with self._site.read() as session:
            [summary] = summaries(session, [run])
            stored, report = run_page.chosen_report(summary, request.args.get("key")), None
            successor = run_page.successor(session, run)
            how_to_accept = run_page.how_to_accept(summary, successor)
            if stored and (result := run_page.result(stored)):
                line = timeline.line(session, repository.id, stored.key)
                history = addresses.histories(
                    repository, result, timeline.tracks_of(session, line, result, run.created)
                )
                links = Links(
                    home, how_to_accept=how_to_accept, history=history, log=lambda _: addresses.log(home, summary)
                )
                report = embedded(result, links)
            response = self._site.render(
                "run.html",
                repository,
                summary=summary,
                stored=stored,
                report=report,
                successor=successor,
                how_to_accept=how_to_accept,
                decisions=run_page.decisions(session, run),
            )
        if summary.unfinished and not report:
            response.headers["Refresh"] = str(_REFRESH_SECONDS)
        return response

    def log(self, number: str) -> Response:
        repository, run = self._site.run(number)
        with self._site.read() as session:
            [summary] = summaries(session, [run])
            text = session.scalar(select(Run.log).where(Run.id == run.id))
        # Releases before 1.3 stored it as it was.
        return self._site.render("log.html", repository, summary=summary, text=text and Secrets().mask(text))

    def result(self, number: str) -> Response:
        _, run = self._site.run(number)
        with self._site.read() as session:
            stored = run_page.chosen_report(summaries(session, [run])[0], request.args.get("key"))
            packed = (stored and stored.result) or abort(404)
        chunks = zstandard.ZstdDecompressor().read_to_iter(io.BytesIO(packed))
        saved = {"Content-Disposition": "attachment; filename=result.json"}
        return Response(chunks, headers=saved, mimetype="application/json")
