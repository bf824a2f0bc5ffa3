"""The pages of a repository's default branch."""

from collections.abc import Callable
from typing import Any

from flask import abort, request
from markupsafe import Markup
from sqlalchemy import select
from sqlalchemy.orm import Session
from werkzeug import Response

from kernelbot.report.html import embedded, time_table
from kernelbot.report.links import Links
from kernelbot.service.history import outcomes, timeline
from kernelbot.service.history.images import CLIFF
from kernelbot.service.store.tables import KnownRepository, Point, Report
from kernelbot.service.web import addresses, comparison, image_counts, kernels, overview, query, regressions, runs
from kernelbot.service.web.branch import Branch, BranchCommit, Pushes
from kernelbot.service.web.comparison import End, NoSnapshot
from kernelbot.service.web.kernels import Latest
from kernelbot.service.web.site import Website, stored_number

_LATELY = 5  # The rows of each short list on the repository's page.
_COMMITS = 25
_NO_REPORT: dict[str, object] = {"report": None}
_SHOWN: dict[str, Callable[[BranchCommit], bool]] = {
    "": lambda _: True,
    "worse": lambda commit: commit.is_worse,
    "failed": lambda commit: commit.has_failed,
}


class HistoryRoutes:
    def __init__(self, site: Website) -> None:
        self._site = site

    def repository(self, owner: str, name: str) -> Response:
        """Without a key it covers them all, and lists the kernels of the first."""
        repository = self._site.repository(owner, name)
        search, show = query.text(), query.choice("show", ["removed"])
        with self._site.read() as session:
            keys, pushes = self._keys(session, repository), Pushes(session, repository.id)
            covered = keys if keys[1:] and not request.args.get("key") else [_chosen_key(keys)]
            branches = [Branch(session, repository.id, key, pushes) for key in covered]
            branch = branches[0]
            latest = Latest.of(session, repository.id, branch) if branch.line else None
            others = (Branch(session, repository.id, key, pushes) for key in keys if search and key != branch.key)
            return self._site.render(
                "repository.html",
                repository,
                key="" if covered[1:] else branch.key,
                keys=keys,
                branch=branch,
                branches=branches,
                latest=latest,
                lately=_LATELY,
                tip=overview.tip(branches),
                behind=overview.behind(branches),
                failed=overview.failed(branches),
                ranking=latest and regressions.ranking(session, repository.id, branches, {branch.key: latest}),
                counts=image_counts.of(session, repository.id, branches),
                cliff=CLIFF,
                listing=latest and kernels.listing(latest, search, removed=bool(show)),
                found_elsewhere=kernels.found_in(session, repository.id, others, search),
                asked={"key": branch.key, "show": show, "q": search},
                recent=runs.latest(session, repository.id, _LATELY),
            )

    def kernel(self, owner: str, name: str, track: str) -> Response:
        repository, number = self._site.repository(owner, name), stored_number(track, 16)
        with self._site.read() as session:
            key, steps = timeline.track(session, repository.id, number) or abort(404)
            branch = Branch(session, repository.id, key)
            latest = Latest.of(session, repository.id, branch) if branch.line else abort(404)
        now = latest.kernels.get(number)
        story = kernels.story(branch, steps, now) or abort(404)
        source = now and Links(self._site.home(repository)).source(branch.line[-1].commit, now.file, now.line)
        return self._render(
            "kernel.html", repository, branch, story=story, name=latest.name(story.kernel), source=source
        )

    def commits(self, owner: str, name: str) -> Response:
        repository, search, show = self._site.repository(owner, name), query.text(), query.choice("show", _SHOWN)
        with self._site.read() as session:
            keys = self._keys(session, repository)
            branch = Branch(session, repository.id, _chosen_key(keys))
        found = [commit for commit in reversed(branch.commits) if _SHOWN[show](commit) and commit.matches(search)]
        page, asked = query.page(len(found), _COMMITS), {"key": branch.key, "show": show, "q": search}
        return self._render("commits.html", repository, branch, keys=keys, rows=page.of(found), page=page, asked=asked)

    def commit(self, owner: str, name: str, sha: str) -> Response:
        repository = self._site.repository(owner, name)
        with self._site.read() as session:
            keys = self._keys(session, repository)
            branch = Branch(session, repository.id, _chosen_key(keys, _key_with(session, repository, sha)))
            try:
                commit = comparison.stored(branch, sha)
            except NoSnapshot as fault:
                return self._not_stored(repository, branch, str(fault))
            base = branch.before(commit)
            report = self._report(session, repository, base, commit) if base and commit.entry else _NO_REPORT
            times = _time_table(session, branch, commit) if report["report"] else None
        return self._render("commit.html", repository, branch, keys=keys, commit=commit, time_table=times, **report)

    def compare(self, owner: str, name: str) -> Response:
        """Without a head it is the latest commit, and without a base the oldest."""
        repository = self._site.repository(owner, name)
        with self._site.read() as session:
            keys = self._keys(session, repository)
            branch = Branch(session, repository.id, _chosen_key(keys))
            if not branch.line:
                return self._not_stored(repository, branch, "No commit has been measured yet.")
            typed = query.text("base") or branch.line[0].commit, query.text("head") or branch.line[-1].commit
            try:
                base, head = (comparison.named(session, repository, branch, each) for each in typed)
            except NoSnapshot as fault:
                return self._not_stored(repository, branch, str(fault))
            if base.run or head.run:
                report = self._report_across(session, repository, branch, base, head)
            else:
                report = self._report(session, repository, base.commit, head.commit)
        return self._render("range.html", repository, branch, keys=keys, base=base, head=head, lately=_LATELY, **report)

    def _report(
        self, session: Session, repository: KnownRepository, base: BranchCommit, head: BranchCommit
    ) -> dict[str, object]:
        assert base.entry
        assert head.entry
        judged = outcomes.compare(session, base.entry, head.entry)
        links = Links(
            self._site.home(repository),
            how_to_accept="Both commits are on the default branch already, so there is nothing to accept.",
            history=addresses.histories(repository, judged.result, judged.tracks),
        )
        return {"report": embedded(judged.result, links), "policy_of": judged.policy_of}

    def _report_across(
        self, session: Session, repository: KnownRepository, branch: Branch, base: End, head: End
    ) -> dict[str, object]:
        result, policy_of = comparison.with_a_pull_request(session, branch, base, head)
        links = Links(self._site.home(repository), how_to_accept="Only a pull request's own run can be accepted.")
        return {"report": embedded(result, links), "policy_of": policy_of}

    def _not_stored(self, repository: KnownRepository, branch: Branch, fault: str) -> Response:
        typed = {side: query.text(side) for side in ("base", "head")}
        return self._render("unknown_commit.html", repository, branch, fault=fault, typed=typed, status=404)

    def _keys(self, session: Session, repository: KnownRepository) -> list[str]:
        """Those that were measured, and then those that the operator expects."""
        expected = self._site.config.publisher(repository.name).keys
        return list(dict.fromkeys([*timeline.keys(session, repository.id), *expected]))

    def _render(self, template: str, repository: KnownRepository, branch: Branch, **values: Any) -> Response:
        return self._site.render(template, repository, branch=branch, key=branch.key, **values)


def _chosen_key(keys: list[str], usual: str | None = None) -> str:
    key = request.args.get("key") or usual or next(iter(keys), "")
    return key if key in keys else abort(404) if keys else ""


def _key_with(session: Session, repository: KnownRepository, sha: str) -> str | None:
    """A run links to its commit without knowing which keys have measured it."""
    holding = select(Point.key).where(Point.repository_id == repository.id, Point.commit.startswith(sha.lower()))
    return min(session.scalars(holding), default=None) if sha.isalnum() else None


def _time_table(session: Session, branch: Branch, commit: BranchCommit) -> Markup | None:
    timed = branch.timed_run(commit)
    result = timed and runs.result(session.get_one(Report, (timed.run, branch.key)))
    return time_table(result) if result else None
