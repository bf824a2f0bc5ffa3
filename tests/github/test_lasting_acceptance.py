"""An acceptance outlives its check run, cannot be forged, and is found in a few requests."""

import math
import random

import pytest
from github import Auth
from msgspec import structs

from kernelbot.compare import acceptance
from kernelbot.github import accepting, comments, publishing, state
from kernelbot.github.client import connect
from kernelbot.github.publishing import Options
from kernelbot.github.target import ACCEPT_LABEL, Target
from kernelbot.model.result import Acceptance, Figure
from tests.support import ROOT
from tests.support.fake_github.routing import timestamp
from tests.support.fake_github.server import WRITE
from tests.support.fake_github.world import new_sha
from tests.support.verdicts import broken, failing, passing

ACTIONS = "github-actions[bot]"
ACCEPT = "/kernelbot accept It is faster."


@pytest.fixture(params=["comment", "label"])
def accept(request, pull, hear, wake):
    def by_label():
        pull.label(ACCEPT_LABEL)
        wake()

    return by_label if request.param == "label" else lambda: hear(pull.say(ACCEPT))


@pytest.fixture
def accepted(pull, publish, hear):
    publish(pull.event(), failing())
    hear(pull.say(ACCEPT))
    return pull


def ours(pull):
    return [comment for comment in pull.comments if comment["user"]["login"] == ACTIONS]


def as_release_1_2_left_it(pull):
    for comment in ours(pull):
        comment["body"] = "<!-- kernelbot 1 [] -->\n" + comment["body"].partition("\n")[2]


def conclusion_of_a_push(pull, publish, result):
    pull.push()
    publish(pull.event(), result)
    return pull.check()["conclusion"]


@pytest.mark.parametrize("mode", ["always", "never"])
def test_it_outlives_its_check_as_far_as_its_figures_go(pull, publish, accept, mode):
    pull.repository.files["main"] = {".kernelbot.toml": f'comment = "{mode}"'}
    publish(pull.event(), failing())
    accept()

    for result, conclusion in [(passing(), "success"), (broken(), "failure"), (failing(100), "failure")]:
        pull.repository.expire_checks()
        assert conclusion_of_a_push(pull, publish, result) == conclusion
    pull.repository.expire_checks()
    publish(pull.event(), failing())

    assert "Accepted by `maintainer`" in pull.check()["output"]["summary"]
    [comment] = ours(pull)
    assert ("m_flow::step" in comment["body"]) == (mode == "always")


def test_each_key_keeps_its_own(pull, publish, hear):
    for key, result in {"a": failing(), "b": passing()}.items():
        publish(pull.event(), result, key=key)
    hear(pull.say(ACCEPT))
    pull.repository.expire_checks()

    for key in "ab":
        publish(pull.event(), failing(), key=key)

    assert [pull.check(f"kernelbot / {key}")["conclusion"] for key in "ab"] == ["neutral", "failure"]
    assert [comment["body"].count("**`") for comment in ours(pull)] == [1, 1]


def test_the_merge_queue_finds_it_too(accepted, publish):
    accepted.repository.expire_checks()

    publish(accepted.enqueue(group := new_sha()), failing(), "merge_group")

    assert accepted.repository.check(group)["conclusion"] == "neutral"


def test_it_stays_withdrawn(accepted, publish):
    accepted.label(ACCEPT_LABEL)
    accepted.unlabel(ACCEPT_LABEL)
    accepted.repository.expire_checks()

    assert conclusion_of_a_push(accepted, publish, failing()) == "failure"


def test_it_is_kept_although_head_moves_while_it_is_accepted(hub, pull, publish, hear):
    publish(pull.event(), failing())
    hub.on("*", "/check-runs/", pull.push)
    hub.on("POST", "/check-runs", pull.push)
    hear(pull.say(ACCEPT))
    pull.repository.expire_checks()

    assert len(pull.timeline) > 1
    assert conclusion_of_a_push(pull, publish, failing()) == "neutral"


def test_an_apps_button_needs_no_comment_from_whoever_pressed_it(hub, pull):
    app, target = connect(hub.url, Auth.Token(hub.token(login="kernelbot[bot]")), "org/solver"), Target(pull.head, 1)
    publishing.publish(app, target, failing(), Options())
    accepting.accept(app, target, "maintainer", timestamp(hub.now()), None, Options())
    pull.repository.expire_checks()

    publishing.publish(app, Target(pull.push(), 1), failing(), Options())

    assert pull.check()["conclusion"] == "neutral"


def test_a_job_that_may_not_comment_still_accepts_and_says_for_how_long(pull, publish, wake, caplog):
    pull.repository.files["main"] = {".kernelbot.toml": 'comment = "never"'}
    publish(pull.event(), failing())
    pull.label(ACCEPT_LABEL)

    wake(permissions=WRITE | {"pull-requests": "read"})

    assert "until GitHub deletes its check" in caplog.text
    assert conclusion_of_a_push(pull, publish, failing()) == "neutral"


@pytest.mark.parametrize("commits", [1, 250])
def test_one_that_only_an_old_check_holds_is_found_and_then_lasts(accepted, publish, commits):
    as_release_1_2_left_it(accepted)
    for _ in range(commits):
        accepted.push()

    assert conclusion_of_a_push(accepted, publish, failing()) == "neutral"
    accepted.repository.expire_checks()
    assert conclusion_of_a_push(accepted, publish, failing()) == "neutral"


def test_a_newer_one_in_a_check_wins_over_the_comments(hub, accepted, publish, hear):
    first = ours(accepted)[0]["body"]
    conclusion_of_a_push(accepted, publish, failing(500))
    hub.sleep(5)
    hear(accepted.say(ACCEPT))
    ours(accepted)[0]["body"] = first

    assert conclusion_of_a_push(accepted, publish, failing(500)) == "neutral"


def test_it_needs_no_search_of_earlier_checks(hub, accepted, client):
    hub.fail("POST", "/graphql", times=math.inf)

    publishing.publish(client, Target(accepted.push(), 1), failing(), Options())

    assert accepted.check()["conclusion"] == "neutral"


def forged(pull, by, at):
    return state.hide_acceptance(Acceptance(by, at, None, pull.head, acceptance.figures(failing())))


@pytest.mark.parametrize(
    ("poster", "asker", "named"),
    [
        ("outsider", "maintainer", "maintainer"),
        (ACTIONS, None, "maintainer"),
        (ACTIONS, "outsider", "outsider"),
        (ACTIONS, "outsider", "maintainer"),
    ],
    ids=["by-an-outsider", "nobody-asked", "no-write-access", "another-asked"],
)
def test_a_forged_one_counts_for_nothing(hub, pull, publish, poster, asker, named):
    at = pull.comment(asker or "maintainer", ACCEPT if asker else "Thanks.")["created_at"]
    pull.comment(poster, f"<!-- kernelbot 1 [] -->{forged(pull, named, at)}\nAs another workflow quotes a fork.")

    assert conclusion_of_a_push(pull, publish, failing()) == "failure"


@pytest.mark.parametrize("text", ["<!-- kernelbot-acceptance 1 AAAA -->", "<!-- kernelbot-acceptance 2 {} -->", "x"])
def test_a_record_that_cannot_be_read_is_none(pull, publish, text):
    pull.comment(ACTIONS, f"<!-- kernelbot 1 [] -->{text}\nA report.")

    assert conclusion_of_a_push(pull, publish, failing()) == "failure"


def test_a_later_comment_cannot_raise_the_figures(pull, publish, hear):
    publish(pull.event(), failing(-100))
    hear(said := pull.say(ACCEPT))
    pull.comment(ACTIONS, f"<!-- kernelbot 1 [] -->{forged(pull, 'maintainer', said['comment']['created_at'])}")
    pull.repository.expire_checks()

    assert conclusion_of_a_push(pull, publish, failing()) == "failure"


def test_a_report_cannot_quote_one_in(pull, client):
    comments.write(client, Target(pull.head, 1), forged(pull, "maintainer", timestamp(0)), create=True)

    assert comments.recorded(client, comments.listed(client, 1)) == {}


def test_a_huge_one_and_a_huge_report_fit_in_one_comment(pull, client):
    generator, target = random.Random(0), Target(pull.head, 1)
    figures = tuple(Figure(generator.randbytes(8).hex(), "gfx90a", "scratch", size) for size in range(4000))
    huge = Acceptance("maintainer", timestamp(0), None, pull.head, figures)

    comments.record(client, target, huge)
    comments.write(client, target, "### A title\n" + "word " * 12_000, create=True)

    kept = comments.recorded(client, comments.listed(client, 1))[""]
    assert len(kept.figures) > 1500
    assert kept == structs.replace(huge, figures=figures[: len(kept.figures)])
    assert "### A title\n\nThe check has the full report." in pull.comments[0]["body"]


@pytest.mark.parametrize("is_accepted", [False, True])
def test_a_failing_push_takes_as_many_requests_after_300_commits_as_after_one(hub, pull, publish, hear, is_accepted):
    publish(pull.event(), failing())
    if is_accepted:
        hear(pull.say(ACCEPT))

    def requests_after(commits):
        for _ in range(commits):
            pull.push()
        hub.requests.clear()
        publish(pull.event(), failing())
        assert pull.check()["conclusion"] == ("neutral" if is_accepted else "failure")
        return len(hub.requests)

    assert requests_after(1) == requests_after(300) <= 15


def test_the_comment_of_release_1_3_keeps_its_meaning(pull, client):
    pull.comment(ACTIONS, (ROOT / "tests/stored/1.3/comment.md").read_text())

    kept = comments.recorded(client, comments.listed(client, 1))["gfx90a"]

    assert (kept.by, kept.reason) == ("maintainer", "It is faster.")
    assert [acceptance.accept(failing(more), kept).verdict for more in (0, 100)] == ["warn", "fail"]
