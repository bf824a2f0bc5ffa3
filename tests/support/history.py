"""History and runs for the pages to show."""

import html
import re

from sqlalchemy import select

from kernelbot.report.headline import title
from kernelbot.service import maintenance
from kernelbot.service.history import timeline
from kernelbot.service.store import repositories, runs
from kernelbot.service.store.database import gpu_time, pack
from kernelbot.service.store.tables import Report, Run
from kernelbot.service.store.tasks import BuildTask
from tests.support.service import finished

HOME = "/repos/org/solver"
START = 1_767_268_800  # 2026-01-01 12:00 UTC.


def sha(number):
    return f"{number:07}".ljust(40, "a")


def day(number):
    return START + number * 86400


class Branch:
    """Commits are numbered along the branch, a day apart."""

    def __init__(self, rig, name="org/solver", **settings):
        self.rig, self.repository = rig, rig.repository(name, **settings)
        self.id, self.database, self.config = self.repository.id, rig.service.database, rig.service.config
        repositories.discover(self.database, rig.service.app, rig.hub.sleep)

    def record(self, number, snapshot, key="", subject=None, **details):
        times = 2 * [day(number)]
        commit = timeline.PushedCommit(sha(number), subject or f"Change {number}", *times, **details)
        if not self.repository.describe(commit.sha):
            self.repository.push(commit.sha, commit.subject, commit.author, commit.committed)
        timeline.record(self.database, self.config, self.id, key, commit, snapshot)
        maintenance.catch_up(self.database, self.id, key)

    def record_all(self, snapshots, key=""):
        for number, snapshot in enumerate(snapshots):
            self.record(number, snapshot, key)

    def push(self, number, snapshot, subject=None, author="maintainer", **ending):
        """The whole way, from a workflow run. Without a snapshot its build failed. Gives the path of the run's page.

        For a matrix, give a snapshot or None for each key.
        """
        run = self.repository.run(
            sha(number), message=subject or f"Change {number}", author=author, created=day(number)
        )
        snapshots = snapshot if isinstance(snapshot, dict) else {ending.pop("key", ""): snapshot}
        usual = {"conclusion": "success" if all(snapshots.values()) else "failure"}
        for key, each in snapshots.items():
            payload = finished(run, each, key, author=author, **usual | ending)
        return _delivered(self.rig, payload)

    def merge(self, pull, number, snapshot, how="squash"):
        """Merges a pull request on GitHub, and builds the commit that comes of it."""
        message, author, _ = self.repository.commits[pull.merge(how, sha(number), day(number))]
        return self.push(number, snapshot, message, author)

    def ran(self, number, pull=None, result=None, state="done"):
        """Stores a finished build at once, where many are needed. Gives the path of its page."""
        with self.database.write() as session:
            runs.add(session, self.id, BuildTask(sha(number), "main", pull), f"build {number} {pull}")
            run = session.scalar(select(Run).order_by(Run.id.desc()).limit(1))
            run.state, run.subject, run.author = state, f"Change {number}", "contributor"
            run.created = day(number)
            if result:
                report = {"verdict": result.verdict, "title": title(result), "result": pack(result)}
                session.add(Report(run_id=run.id, key="", gpu_time=gpu_time(result), **report))
        return f"/runs/{run.id}"


def publish(rig, pull, result, key="", **run):
    """Has the service publish a result, and gives the path of the run's page."""
    return _delivered(rig, finished(pull.run(**run), result, key))


def accept(rig, pull, reason):
    rig.deliver("issue_comment", pull.say(f"/kernelbot accept {reason}"))
    rig.work()


def _delivered(rig, payload):
    rig.deliver("workflow_run", payload)
    rig.work()
    return f"/runs/{rig.runs('workflow')[-1].id}"


def words(rig, path, status=200, section=None):
    """What a page says, or one of its sections."""
    response = rig.web.get(path)
    assert response.status_code == status
    part = re.search(rf'(?s)<section id="{section}".*?</section>', response.text)[0] if section else response.text
    return said(part)


def said(markup):
    text = re.sub(r"(?s)<(style|script).*?</\1>|</?(?:a|b|q|code|bdi)\b[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())


def kernel_links(page):
    return re.findall(r'href="([^"]+/kernels/\w+)"', page)
