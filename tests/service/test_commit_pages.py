"""The pages of a commit and of a range, and the list of commits."""

import re

import pytest

from kernelbot.binary.scan import scan
from kernelbot.model.snapshot import Snapshot
from kernelbot.settings.schema import Policy, Settings
from tests.support import case, results
from tests.support.history import HOME, Branch, sha, words
from tests.support.results import kernel


def scratch(size):
    return Snapshot(kernels=[kernel(scratch=size)])


def listed(rig, query):
    return [int(number) for number in re.findall(r"(\d{7}) ", words(rig, f"{HOME}/commits?{query}").split("Find")[1])]


@pytest.mark.parametrize("name", ["if-clause", "hip-occupancy", "kernel-inserted", "offload-lost", "lines-shifted"])
def test_commit_has_the_verdict_of_its_pull_request(rig, branch, name):
    branch.record_all([scan([path]) for path in case(name)])
    [badge] = re.findall(r'(?s)<h1.*?class="badge (\w+)"', rig.web.get(f"{HOME}/commits/{sha(1)}").text)
    assert badge == results.of_case(name).verdict


@pytest.mark.parametrize("severity", [{}, {"code-not-read": "fail"}])
def test_changed_code_that_the_history_cannot_read_is_no_warning(rig, branch, severity):
    for number in range(2):
        snapshot = Snapshot(kernels=[kernel(fingerprint=str(number))])
        branch.record(number, snapshot, settings=Settings(policy=Policy(severity=severity)))
    assert re.findall(r'(?s)<h1.*?class="badge (\w+)"', rig.web.get(f"{HOME}/commits/{sha(1)}").text) == ["pass"]


def test_commit_has_its_author_its_report_and_says_that_the_code_was_not_read(rig, database, branch):
    base, head = (scan([path]) for path in case("if-clause"))
    branch.push(0, base)
    branch.merge(branch.repository.open_pull(author="contributor"), 1, head)
    text = words(rig, f"{HOME}/commits/0000001")
    assert "by contributor on 2026-01-02 · pull request #1 · run 2 · diff on GitHub" in text
    assert "The machine code was not read." in text
    assert "waves 7 → 4 at its default launch of 256 threads, scratch 0 → 48 B" in text
    assert "/kernelbot accept" not in text


def test_commit_cannot_loosen_the_policy_that_judges_it(rig, branch):
    branch.record(0, scratch(0), settings=Settings())
    branch.record(1, scratch(512), settings=Settings(policy=Policy(allow={"scratch": "any"})))
    branch.record(2, scratch(1024))
    assert "fail 1 GPU kernel regressed" in words(rig, f"{HOME}/commits/{sha(1)}")
    assert "pass No GPU kernel regressed" in words(rig, f"{HOME}/commits/{sha(2)}")


def test_commit_without_a_report_says_why(rig, branch):
    branch.push(0, scratch(0))
    branch.push(1, None)
    branch.push(2, scratch(0))
    assert "This is the oldest commit that is kept" in words(rig, f"{HOME}/commits/{sha(0)}")
    text = words(rig, f"{HOME}/commits/{sha(1)}")
    assert "This commit was not measured The workflow run ended as failure with no scan." in text
    assert "Whatever it did to the kernels shows in 0000002" in text


def test_link_without_a_key_finds_the_key_that_measured_the_commit(rig, branch):
    branch.record(0, scratch(0), "debug")
    branch.record_all([scratch(0), scratch(512)], "release")
    assert "1 GPU kernel regressed" in words(rig, f"{HOME}/commits/{sha(1)}")
    assert "No build gave a scan of it for debug." in words(rig, f"{HOME}/commits/{sha(1)}?key=debug")


def test_range_shows_the_creep_that_no_single_commit_does(rig, database, branch):
    allowing = Settings(policy=Policy(allow={"scratch": 100}))
    for number in range(4):
        branch.record(number, scratch(64 * number), settings=allowing)
    assert listed(rig, "show=worse") == []
    assert "scratch 0 → 192 B" in words(rig, f"{HOME}/compare")
    text = words(rig, f"{HOME}/compare?base=+0000001A+&head={sha(3)}")
    assert all(part in text for part in ("2 commits of main", "scratch 64 → 192 B", "The machine code was not read."))


def test_range_names_the_commits_on_its_way_that_did_harm_or_failed(rig, branch):
    for number, snapshot in enumerate([scratch(0), scratch(512), None, scratch(1024), scratch(1024), scratch(2048)]):
        branch.push(number, snapshot)
    text = words(rig, f"{HOME}/compare?base={sha(1)}&head={sha(4)}")
    assert "1 commit on the way made something worse fail 0000003 Change 3" in text
    assert "1 build on the way failed error 0000002 Change 2" in text


def test_range_can_run_backwards_or_stand_still(rig, branch):
    branch.record_all([scratch(512), scratch(0)])
    assert re.search("Backwards.*scratch 0 → 512 B", words(rig, f"{HOME}/compare?base={sha(1)}&head={sha(0)}"))
    assert re.search("One commit against itself.* pass ", words(rig, f"{HOME}/compare?base={sha(1)}&head={sha(1)}"))


def test_end_of_a_range_that_is_no_snapshot_is_explained(rig, database, branch):
    assert "No commit has been measured yet." in words(rig, f"{HOME}/compare", 404)
    for number, snapshot in enumerate([scratch(0), None, scratch(0)]):
        branch.push(number, snapshot)
    faults = {
        "0000": "3 stored commits begin with 0000. Give more",
        "0000001": "0000001 was not measured",
        "trunk": "No stored commit begins with trunk.",
        "0": "Give at least four characters",
        "%25": "No stored commit begins with %.",
    }
    for typed, fault in faults.items():
        assert fault in words(rig, f"{HOME}/compare?base={typed}", 404)
    for typed in ("%00", "²", "f" * 5000):
        assert "There is no such snapshot" in words(rig, f"{HOME}/commits/{typed}", 404)


def test_commits_are_paged_and_found(rig, branch):
    for number in range(30):
        author = "contributor" if number % 10 == 3 else "maintainer"
        branch.record(number, scratch(0), subject=f"Change (#{number + 1})", author=author)
    assert listed(rig, "page=1") + listed(rig, "page=2") == list(reversed(range(30)))
    assert listed(rig, "q=CONTRIB") == [23, 13, 3]
    assert listed(rig, "q=%232") == [1]
    assert listed(rig, "q=0000017") == [17]


def test_new_pages_of_a_private_repository_are_not_found(rig):
    Branch(rig, private=True).record_all([scratch(0), scratch(512)])
    for path in ("commits", f"commits/{sha(1)}", "compare", "runs", "acceptances"):
        assert "There is no such page" in words(rig, f"{HOME}/{path}", 404)
