import math

import pytest
from github import Auth
from msgspec import structs

from kernelbot.compare.judge import judge
from kernelbot.github import publishing
from kernelbot.github.client import connect
from kernelbot.github.errors import Unavailable
from kernelbot.github.publishing import Options, Unpublished
from kernelbot.github.target import Target
from kernelbot.model.code import Reading, Unread
from kernelbot.settings.schema import Policy
from tests.support.fake_github import Fault
from tests.support.verdicts import failing, passing

REGRESSED, CLEAN = "1 GPU kernel regressed", "No GPU kernel regressed"


def post(client, pull, result, commit=None):
    return publishing.publish(client, Target(commit or pull.head, pull.number), result, Options())


def test_a_fix_updates_the_comment(pull, publish):
    publish(pull.event(), failing())
    [before] = (comment["id"] for comment in pull.comments)
    pull.push()
    publish(pull.event(), passing())

    [comment] = pull.comments
    assert comment["id"] == before
    assert CLEAN in comment["body"]


def test_publishing_the_same_again_writes_nothing(hub, client, pull):
    post(client, pull, failing())
    hub.requests.clear()

    post(client, pull, failing())

    assert {method for method, path in hub.requests if path != "/graphql"} == {"GET"}


def test_the_comment_is_found_among_hundreds(client, pull):
    for number in range(350):
        pull.comment("maintainer", f"Remark {number}")
    post(client, pull, failing())
    pull.push()
    post(client, pull, passing())

    assert len(pull.comments) == 351
    assert CLEAN in pull.comments[-1]["body"]


def test_a_deleted_comment_is_posted_again(client, pull):
    post(client, pull, failing())
    pull.comments.clear()
    post(client, pull, failing())

    assert len(pull.comments) == 1


def test_a_comment_deleted_just_before_the_edit_is_posted_again(hub, client, pull):
    post(client, pull, failing())
    hub.on("PATCH", "/issues/comments/", pull.comments.clear)
    post(client, pull, passing())

    [comment] = pull.comments
    assert CLEAN in comment["body"]


@pytest.mark.parametrize(("author", "quote"), [("outsider", ""), ("other[bot]", ""), ("github-actions[bot]", "> ")])
def test_someone_elses_copy_of_the_marker_is_left_alone(client, pull, author, quote):
    post(client, pull, failing())
    copy = quote + pull.comments.pop()["body"]
    pull.comment(author, copy)

    post(client, pull, passing())

    assert pull.comments[0]["body"] == copy
    assert CLEAN in pull.comments[1]["body"]


def test_another_apps_token_learns_who_it_is(hub, pull):
    for result in (failing(), passing()):
        post(connect(hub.url, Auth.Token(hub.token(login="ci-app[bot]")), "org/solver"), pull, result)

    [comment] = pull.comments
    assert (comment["user"]["login"], CLEAN in comment["body"]) == ("ci-app[bot]", True)


def test_each_key_has_its_own_comment_and_check(pull, publish):
    for key, result in [("gfx90a", failing()), ("gfx90a-debug", passing()), ("", passing()), ("gfx90a", failing(64))]:
        publish(pull.event(), result, key=key)

    assert [REGRESSED in comment["body"] for comment in pull.comments] == [True, False, False]
    names = ["kernelbot / gfx90a", "kernelbot / gfx90a-debug", "kernelbot"]
    assert [pull.check(name)["conclusion"] for name in names] == ["failure", "success", "success"]


def test_on_change_is_silent_until_there_is_news_and_then_stays_true(pull, publish):
    pull.repository.files["main"] = {".kernelbot.toml": 'comment = "on-change"'}
    publish(pull.event(), passing())
    assert pull.comments == []

    for result in (failing(), passing()):
        pull.push()
        publish(pull.event(), result)

    [comment] = pull.comments
    assert CLEAN in comment["body"]


def test_on_change_speaks_of_code_that_was_not_read_although_no_counter_moved(pull, publish):
    unread = structs.replace(passing(), reading=Reading(unread=(Unread("no-disassembler", (0,)),)))

    publish(pull.event(), judge(unread, Policy()), comment="on-change")

    assert (pull.check()["conclusion"], len(pull.comments)) == ("success", 1)


def test_settings_that_cannot_be_read_do_not_sink_the_publication(pull, publish):
    publish(pull.event(), failing(), permissions={"checks": "write", "pull-requests": "write"})

    assert (len(pull.comments), pull.check()["conclusion"]) == (1, "failure")


@pytest.mark.parametrize("fragment", ["/comments", "/check-runs"])
@pytest.mark.parametrize("method", ["GET", "POST", "PATCH"])
@pytest.mark.parametrize("fault", [Fault(502), Fault(502, stored=True), Fault(None, stored=True)], ids=str)
def test_faults_double_nothing(hub, client, pull, method, fragment, fault):
    hub.fail(method, fragment, fault, times=2)

    for result in (passing(), failing()):
        post(client, pull, result)

    [comment], [check] = pull.comments, pull.repository.check_runs
    assert REGRESSED in comment["body"]
    assert (check["conclusion"], len(check["annotations"])) == ("failure", 1)


def test_retry_after_is_obeyed(hub, client, pull):
    hub.fail("POST", "/comments", Fault.rate_limit(90))
    began = hub.now()

    post(client, pull, failing())

    assert len(pull.comments) == 1
    assert hub.now() - began >= 90


def test_a_spent_rate_limit_is_waited_out(hub, client, pull):
    [token] = hub.tokens.values()
    token.remaining, token.reset = 3, hub.now() + 200

    post(client, pull, failing())

    assert len(pull.comments) == 1


def test_an_outage_is_given_up_on(hub, client, pull):
    hub.fail("*", "", Fault(503), times=math.inf)

    with pytest.raises(Unpublished, match="failed 5 times in a row") as raised:
        post(client, pull, passing())

    assert isinstance(raised.value.cause, Unavailable)


def test_two_publishers_that_both_post_end_with_one_comment(hub, client, pull):
    rival = connect(hub.url, Auth.Token(hub.token()), "org/solver")
    hub.on("POST", "/comments", lambda: post(rival, pull, failing()))

    published = post(client, pull, failing())

    [comment] = pull.comments
    assert published.comment_url == comment["html_url"]


def test_a_late_result_of_an_older_head_ends_its_own_check_and_nothing_else(client, pull):
    old, new = pull.head, pull.push()
    post(client, pull, failing())

    post(client, pull, passing(), old)

    assert REGRESSED in pull.comments[0]["body"]
    assert [pull.repository.check(commit)["conclusion"] for commit in (old, new)] == ["success", "failure"]


def test_an_edit_that_a_newer_result_overtook_is_undone(hub, client, pull):
    post(client, pull, failing(64))
    pull.push()
    rival = connect(hub.url, Auth.Token(hub.token()), "org/solver")
    hub.on("PATCH", "/issues/comments/", lambda: post(rival, pull, failing(), pull.push()))

    post(client, pull, passing())

    [comment] = pull.comments
    assert REGRESSED in comment["body"]
