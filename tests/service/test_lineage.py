"""Which pull request a commit came from, which acceptance covers it, and whether it is still on the branch."""

import math
import re
import time

import pytest
from sqlalchemy import delete, update

from kernelbot.compare.matching.match import match
from kernelbot.model.result import Side
from kernelbot.model.snapshot import Snapshot
from kernelbot.service.history import lineage
from kernelbot.service.store import retention
from kernelbot.service.store.tables import Commit, Decision, DroppedPoint, KnownRepository, Run
from tests.support import git
from tests.support.built import Built
from tests.support.fake_github import Fault
from tests.support.history import HOME, Branch, accept, day, publish, sha, words
from tests.support.results import judged, kernel
from tests.support.service import finished

REASON = "It runs once."
WAYS = ["merge", "squash", "rebase"]


def build(step=0, damp=0):
    """By each kernel's scratch."""
    return Snapshot(kernels=[kernel(scratch=step), kernel("damp", 50, scratch=damp)])


def check(rig, pull, head, key=""):
    result = judged(match(build(), head), head=Side(pull.head[:7], pull.head))
    return publish(rig, pull, result, key, message=pull.title)


def accepted(branch, head=None, reason=REASON, title="Widen the stencil"):
    """A pull request of two commits, whose regression a maintainer has accepted."""
    pull = branch.repository.open_pull(author="contributor")
    pull.title = title
    pull.push()
    check(branch.rig, pull, head or build(64))
    accept(branch.rig, pull, reason)
    assert pull.passes()
    return pull


def commit_page(rig, number, query=""):
    return words(rig, f"{HOME}/commits/{sha(number)}{query}")


def worse(rig):
    return words(rig, HOME, section="worse")


def history(rig):
    """The numbers of the commits that the list has, oldest first."""
    return [int(number) for number in re.findall(r"<p><a[^>]*><code>(\d{7})", rig.web.get(f"{HOME}/commits").text)][
        ::-1
    ]


@pytest.fixture
def branch(rig):
    """With a first commit."""
    branch = Branch(rig)
    branch.push(0, build())
    return branch


@pytest.mark.parametrize("how", WAYS)
def test_commit_has_its_pull_request_and_its_acceptance_however_it_was_merged(rig, database, branch, how):
    branch.merge(accepted(branch), 1, build(64), how)
    assert "pull request #1" in commit_page(rig, 1)
    for text in (commit_page(rig, 1), worse(rig)):
        assert re.search(rf"maintainer accepted run \d+ of #1: {REASON}", text)
    assert "One of" not in worse(rig)
    assert "0000001" in words(rig, f"{HOME}/commits?q=%231")
    assert "0000001" in words(rig, f"{HOME}/runs?q=%231&for=push")


@pytest.mark.parametrize("how", WAYS)
def test_pull_request_that_was_merged_while_red_has_no_acceptance(rig, branch, how):
    pull = accepted(branch)
    pull.push()
    check(rig, pull, build(4096))
    branch.merge(pull, 1, build(4096), how)
    assert "pull request #1" in commit_page(rig, 1)
    assert REASON not in commit_page(rig, 1) + worse(rig)
    assert re.search(f"{REASON}.* Merged as 0000001 .* not covered", words(rig, f"{HOME}/acceptances"))


def test_regression_that_was_mended_before_the_merge_needs_no_acceptance(rig, branch):
    pull = accepted(branch)
    pull.push()
    check(rig, pull, build())
    branch.merge(pull, 1, build())
    assert REASON not in commit_page(rig, 1)
    assert words(rig, f"{HOME}/acceptances").endswith("Merged as 0000001 Widen the stencil (#1)")


def test_head_that_was_merged_before_its_check_has_no_acceptance(rig, branch):
    pull = accepted(branch)
    pull.push()
    branch.merge(pull, 1, build(64))
    assert REASON not in commit_page(rig, 1)


def test_acceptance_covers_a_later_push_that_is_no_worse(rig, branch):
    pull = accepted(branch, build(512))
    pull.push()
    check(rig, pull, build(256))
    branch.merge(pull, 1, build(256))
    assert REASON in commit_page(rig, 1)
    assert "not covered" not in words(rig, f"{HOME}/acceptances")


@pytest.mark.parametrize(
    ("merged", "is_covered"),
    [(build(96), True), (build(4096), False), (build(64, 512), False), (Snapshot(kernels=[]), False)],
    ids=["noise", "more", "another kernel", "offload lost"],
)
def test_acceptance_covers_no_figures_that_only_the_merge_has(rig, branch, merged, is_covered):
    branch.merge(accepted(branch), 1, merged)
    assert (REASON in commit_page(rig, 1)) == (REASON in worse(rig)) == is_covered


def test_acceptance_follows_a_kernel_that_another_pull_request_moved(rig, branch):
    def shifted(scratch):
        return Snapshot(kernels=[kernel(line=30, scratch=scratch), kernel("damp", 70)])

    pull = accepted(branch)
    branch.push(1, shifted(0))
    branch.merge(pull, 2, shifted(64))
    assert REASON in commit_page(rig, 2)


def test_withdrawn_acceptance_covers_nothing(rig, branch):
    pull = accepted(branch)
    pull.label("kernelbot:accept")
    rig.deliver("pull_request", pull.unlabel("kernelbot:accept"))
    rig.work()
    branch.merge(pull, 1, build(64))
    assert REASON not in commit_page(rig, 1)


@pytest.mark.parametrize("subject", ["Widen the stencil (#1)", "Merge pull request #1 from org/change"])
def test_subject_gives_a_commit_no_pull_request(rig, branch, subject):
    accepted(branch)
    branch.push(1, build(64), subject)
    assert "· pull request #1" not in commit_page(rig, 1)
    assert REASON not in commit_page(rig, 1) + worse(rig)


def test_acceptance_covers_only_the_key_that_it_was_for(rig):
    branch = Branch(rig)
    branch.push(0, {"a": build(), "b": build()})
    pull = branch.repository.open_pull()
    check(rig, pull, build(64), key="a")
    accept(rig, pull, REASON)
    branch.merge(pull, 1, {"a": build(64), "b": build(64)})
    assert [REASON in commit_page(rig, 1, f"?key={key}") for key in "ab"] == [True, False]


def test_pull_requests_that_were_pushed_together_are_both_named_with_their_acceptances(rig, database, branch):
    first, second = accepted(branch), accepted(branch, build(0, 512), "It is cold.", "Damp more")
    first.merge("squash", sha(1))
    branch.merge(second, 2, build(64, 512))
    assert re.search(r"One of 2 commits, 0000001 Widen the stencil \(#1\) .* or 0000002 Damp more", worse(rig))
    assert all(reason in worse(rig) for reason in (REASON, "It is cold."))
    assert "Whatever it did to the kernels shows in 0000002" in commit_page(rig, 1)


def test_acceptance_of_a_commit_that_did_not_build_shows_with_its_figures(rig, branch):
    branch.merge(accepted(branch), 1, None)
    branch.push(2, build(64))
    assert re.search(f"One of 2 commits, 0000001 .* or 0000002 .* {REASON}", worse(rig))


def test_commits_that_git_pull_put_behind_a_second_parent_bring_no_older_ones_in(rig):
    branch = Branch(rig)
    root = branch.repository.push(message="Before the history")
    branch.push(0, build())
    local = branch.repository.commit([root], sha(1))
    branch.repository.force_push(branch.repository.commit([local, sha(0)], sha(2)))
    branch.push(2, build(64))
    assert history(rig) == [0, 1, 2]
    assert "Before the history" not in words(rig, f"{HOME}/commits")


def test_merge_of_a_long_branch_hides_no_commit_before_it(rig, branch):
    branch.repository.push(sha(1))
    pull = branch.repository.open_pull()
    for _ in range(120):
        pull.push()
    branch.merge(pull, 2, build(64), "merge")
    assert history(rig) == [0, 1, 2]


def test_search_finds_an_acceptance_by_the_commit_that_was_merged(rig, database, branch):
    pull, other = accepted(branch), accepted(branch, reason="It is cold.", title="Damp more")
    pull.title = "Use seven points"
    branch.merge(pull, 1, build(64), "rebase")
    for search in (sha(1)[:7], sha(1), "seven POINTS", "Widen", pull.head[:7], "%231"):
        assert re.search(f"1 acceptance #1 .*{REASON}", words(rig, f"{HOME}/acceptances?q={search}"))
    assert re.search("1 acceptance #2 ", words(rig, f"{HOME}/acceptances?q={other.title}"))


def test_outage_loses_no_snapshot_and_the_next_poll_finds_the_pull_request(rig, branch):
    pull = accepted(branch)
    rig.hub.fail("GET", f"{sha(1)}/pulls", Fault(403))
    branch.merge(pull, 1, build(64))
    assert "GitHub has yet to be asked about 1 commit" in worse(rig)
    rig.poll()
    assert REASON in worse(rig)
    assert "yet to" not in worse(rig)


def test_pull_request_that_github_names_late_is_asked_for_once_more(rig, branch):
    pull = accepted(branch)
    pull.merge("rebase", sha(1))
    introduced, pull.introduced = pull.introduced, []
    branch.push(1, build(64))
    pull.introduced = introduced
    with branch.database.write() as session:
        session.execute(update(Commit).where(Commit.sha == sha(1)).values(asked=day(1) + 5))
    rig.poll()
    assert REASON in worse(rig)


def test_quiet_branch_costs_a_poll_one_request(rig, branch):
    branch.push(1, build())
    rig.hub.requests.clear()
    rig.poll()
    assert [path for _, path in rig.hub.requests if re.search("/git/|/commits|/compare/", path)] == [
        f"{HOME}/git/ref/heads/main"
    ]


def test_long_history_is_traced_a_part_at_a_time_and_its_regressions_first(rig, branch, monkeypatch):
    monkeypatch.setattr(lineage, "AT_A_TIME", 2)
    branch.merge(accepted(branch), 1, build(64))
    for number in range(2, 6):
        branch.record(number, build(64))
    with branch.database.write() as session:
        session.execute(delete(Commit))
        session.execute(update(KnownRepository).values(tip=None))
    rig.poll()
    assert [each.sha for each in rig.rows(Commit) if each.asked] == [sha(1), sha(5)]


def test_builder_learns_the_pull_request_of_a_real_rebase_and_follows_a_force_push(rig):
    built = Built(rig)
    project, first = built.project, git(built.project.folder, "rev-parse", "main")
    built.repository.private = False
    rig.poll()
    pull = built.open_pull()
    rig.work()
    accept(rig, pull, REASON)
    project.commit({"README": "Solver\n"})
    git(project.folder, "cherry-pick", pull.head)
    merged = pull.merged_as(git(project.folder, "rev-parse", "main"))
    rig.poll()
    assert re.search(f"One of 2 commits, .* or {merged[:7]} .* of #1: {REASON}", worse(rig))

    git(project.folder, "reset", "--hard", first)
    rig.poll()
    assert f"main at {first[:7]}" in words(rig, HOME)
    assert merged[:7] not in words(rig, f"{HOME}/commits")


def grow_old(rig, days=91):
    with rig.service.database.write() as session:
        session.execute(update(Run).values(created=time.time() - days * 86400))
    for _ in range(3):
        retention.trim(rig.service.database, rig.service.config)


def test_acceptance_and_its_run_last_as_long_as_the_commit(rig, database):
    rig.configure("keep-commits = 3\nkeep-reports = 1")
    branch = Branch(rig)
    branch.push(0, build())
    pull = accepted(branch)
    pull.push()
    run = check(rig, pull, build(64))
    branch.merge(pull, 1, build(64))
    others = [check(rig, branch.repository.open_pull(), build()) for _ in range(2)]
    with branch.database.write() as session:
        session.execute(update(Decision).values(at=day(0) - 1))
    grow_old(rig)
    for path in ("", f"/commits/{sha(1)}", "/acceptances"):
        assert REASON in words(rig, HOME + path)
    assert f'href="{run}"' in rig.web.get(f"{HOME}/runs?outcome=accepted").text
    assert REASON in words(rig, run)
    assert [rig.web.get(other).status_code for other in others] == [404, 404]

    for number in (2, 3, 4):
        branch.record(number, build(64))
    rig.poll()
    grow_old(rig)
    assert (rig.rows(Decision), rig.rows(Run)) == ([], [])
    assert [each.sha for each in rig.rows(Commit)] == [sha(2), sha(3), sha(4)]


def test_acceptance_waits_for_a_pull_request_that_stays_open(rig, branch):
    pull = accepted(branch)
    grow_old(rig)
    branch.merge(pull, 1, build(64))
    assert REASON in commit_page(rig, 1)


def test_commit_that_did_not_build_shares_the_blame_after_its_run_is_gone(rig, branch):
    branch.push(1, None, author="contributor")
    branch.push(2, build(512))
    grow_old(rig)
    assert "One of 2 commits, 0000001 Change 1 by contributor" in worse(rig)


def test_commits_that_were_force_pushed_away_leave_the_history(rig, database, branch):
    branch.push(1, build(512))
    branch.push(2, None)
    branch.repository.force_push(sha(0))
    branch.push(3, build())
    assert history(rig) == [0, 3]
    assert "none of the last 1 measured commit made a kernel worse" in worse(rig)
    assert "Builds of main that failed" not in words(rig, HOME)
    assert "A force push took 0000001 off the branch" in words(rig, f"{HOME}/commits/0000001", 404)


def test_amended_commit_takes_the_blame_of_the_one_that_it_replaced(rig, branch):
    branch.push(1, build(512))
    branch.repository.force_push(sha(0))
    branch.push(2, build(512))
    assert re.findall(r"Change \d", worse(rig)) == ["Change 2"]


def test_force_push_that_starts_no_build_is_followed_and_can_be_undone(rig, database, branch):
    branch.merge(accepted(branch), 1, build(64))
    branch.push(2, build(64))
    rig.deliver("push", branch.repository.force_push(sha(0)))
    rig.work()
    assert history(rig) == [0]
    assert "Merged as" not in words(rig, f"{HOME}/acceptances")

    branch.push(0, build())
    branch.repository.force_push(sha(2))
    rig.poll()
    assert history(rig) == [0, 1, 2]
    assert REASON in worse(rig)
    assert rig.rows(DroppedPoint) == []


def test_build_that_ends_after_its_commit_was_forced_away_stays_out(rig, branch):
    late = branch.repository.run(sha(1), created=day(1))
    branch.repository.force_push(sha(0))
    branch.push(2, build())
    rig.deliver("workflow_run", finished(late, build(512)))
    rig.work()
    assert history(rig) == [0, 2]


def test_history_that_was_rewritten_from_its_root_starts_anew(rig, branch):
    branch.push(1, build(512))
    branch.repository.force_push(None)
    branch.push(2, build())
    assert history(rig) == [2]


def test_commits_stay_while_github_cannot_say_where_the_branch_is(rig, branch):
    branch.push(1, build(512))
    rig.hub.fail("GET", "/git/ref/", Fault(404), math.inf)
    rig.poll()
    assert history(rig) == [0, 1]
