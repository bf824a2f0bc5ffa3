"""The service with no webhook at all."""

import math
import time

from kernelbot.github.target import ACCEPT_LABEL
from kernelbot.service.store.tables import Decision, KnownRepository, Point
from tests.support import kernelbot
from tests.support.built import REGRESSION, Built, conclusion, said
from tests.support.fake_github import Fault
from tests.support.service import eventually, finished
from tests.support.verdicts import failing, passing


def test_cron_alone_approves_builds_accepts_and_reruns(rig):
    built = Built(rig)
    pull = built.project.open_pull(REGRESSION, fork=True)
    environ = {name: value for name, value in rig.environ.items() if name != "KERNELBOT_WEBHOOK_SECRET"}

    def after(comment):
        if comment:
            pull.say(comment)
        done = kernelbot("poll", "--once", env=environ)
        assert done.returncode == 0, done.stderr
        return conclusion(pull), built.sides()

    assert after(None) == ("action_required", ["base"])
    assert after("/kernelbot approve") == ("failure", ["head"])
    assert after("/kernelbot accept Known") == ("neutral", [])
    assert after("/kernelbot rerun") == ("neutral", ["head"])
    assert after(None) == ("neutral", [])
    assert (len(said(pull)), len(rig.rows(Point))) == (1, 1)


def test_poll_keeps_publishing_until_it_is_ended(rig):
    rig.configure('poll = "1s"')
    pull = rig.repository().open_pull(fork=True)
    process = rig.start("poll")
    finished(pull.run(), failing())
    eventually(lambda: conclusion(pull) == "failure")
    pull.label(ACCEPT_LABEL)
    eventually(lambda: conclusion(pull) == "neutral")
    process.terminate()
    assert process.wait() == 0


def test_poll_repeats_nothing_that_a_webhook_brought(rig, database):
    pull = rig.repository().open_pull(fork=True)
    rig.deliver("workflow_run", finished(pull.run(), failing()))
    rig.work()
    rig.deliver("issue_comment", pull.say("/kernelbot accept Known"))
    rig.work()
    rig.hub.requests.clear()
    rig.poll()
    assert [request for request in rig.hub.requests if request[0] != "GET"] == []
    assert (len(rig.runs("workflow")), len(rig.runs("command"))) == (1, 1)


def test_quiet_repository_costs_few_requests(rig):
    pull = rig.repository().open_pull()
    pull.updated_at = "2020-01-01T00:00:00Z"
    finished(pull.run(), passing())
    rig.poll()
    rig.hub.requests.clear()
    rig.poll()
    assert sum(path.startswith("/repos/") for _, path in rig.hub.requests) == 3


def test_edited_comments_and_those_from_before_the_service_are_no_commands(rig):
    pull = rig.repository().open_pull()
    finished(pull.run(), failing())
    rig.hub.sleep(-60)
    pull.say("/kernelbot rerun")
    rig.poll()
    rig.hub.sleep(65)
    pull.comment("maintainer", "/kernelbot accept Put in their mouth")["updated_at"] = "2099-01-01T00:00:00Z"
    rig.poll()
    assert (conclusion(pull), rig.rows(Decision)) == ("failure", [])


def test_missed_close_cancels_the_build(rig):
    built = Built(rig)
    pull = built.open_pull()
    rig.work(builds=0)
    pull.state = "closed"
    rig.poll()
    assert "closed" in pull.check()["output"]["summary"]
    assert "head" not in built.sides()


def test_one_repositorys_trouble_holds_up_no_other(rig):
    pulls = [rig.repository(name).open_pull() for name in ("org/down", "org/up", "suspended/solver")]
    for pull in pulls:
        finished(pull.run(), passing())
    rig.hub.bot.installations["suspended"].suspended = True
    rig.hub.fail("*", "/org/down/", Fault.rate_limit(3000), times=math.inf)
    done = kernelbot("poll", "--once", env=rig.environ)
    assert list(map(conclusion, pulls)) == [None, "success", None]
    assert done.returncode == 2
    assert "org/down" in done.stderr
    assert "Traceback" not in done.stderr


def test_poll_follows_renames_privacy_and_removal(rig):
    kept, removed = rig.repository("org/old"), rig.repository("org/removed")
    rig.poll()
    kept.full_name, kept.private = "org/new", True
    rig.hub.repositories["org/new"] = rig.hub.repositories.pop("org/old")
    rig.hub.bot.installations["org"].repositories.remove(removed)
    rig.poll()
    stored = rig.rows(KnownRepository)
    assert [(it.name, it.private, it.installed) for it in stored] == [
        ("org/new", True, True),
        ("org/removed", False, False),
    ]
    assert stored[0].polled > time.time() - 60


def test_work_that_a_suspension_cut_off_is_done_afterwards(rig):
    pull = rig.repository().open_pull()
    rig.deliver("workflow_run", finished(pull.run(), passing()))
    rig.deliver("installation", {"action": "suspend", "installation": rig.hub.bot.installations["org"].json()})
    rig.work()
    assert conclusion(pull) is None
    rig.poll()
    assert conclusion(pull) == "success"
