"""History and runs for the pages to show."""

import html
import re

from kernelbot.service.history import outcomes, timeline
from kernelbot.service.store import repositories
from tests.support.service import finished

START = 1_767_268_800  # 2026-01-01 12:00 UTC.


def sha(number):
    return f"{number:07}".ljust(40, "a")


class Branch:
    """Commits are numbered along the branch, a day apart."""

    def __init__(self, rig, name="org/solver", **settings):
        self.repository = rig.repository(name, **settings)
        self.id, self.database, self.config = self.repository.id, rig.service.database, rig.service.config
        repositories.discover(self.database, rig.service.app, rig.hub.sleep)

    def record(self, number, snapshot, key="", subject=None, pushed=None):
        times = (START + day * 86400 for day in (number, pushed or number))
        commit = timeline.Commit(sha(number), subject or f"Change {number}", *times)
        timeline.record(self.database, self.config, self.id, key, commit, snapshot)
        outcomes.catch_up(self.database, self.id, key)

    def record_all(self, snapshots, key=""):
        for number, snapshot in enumerate(snapshots):
            self.record(number, snapshot, key)


def publish(rig, pull, result, key=""):
    """Has the service publish a result, and gives the path of the run's page."""
    rig.deliver("workflow_run", finished(pull.run(), result, key))
    rig.work()
    return f"/runs/{rig.runs('workflow')[-1].id}"


def words(rig, path, status=200):
    """What a page says."""
    response = rig.web.get(path)
    assert response.status_code == status
    text = re.sub(r"(?s)<(style|script).*?</\1>|</?(?:a|b|q|code|bdi)\b[^>]*>", "", response.text)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())


def kernel_links(page):
    return re.findall(r'href="([^"]+/kernels/\w+)"', page)
