"""The lists of runs and acceptances, and where a run's page leads."""

import re

from kernelbot.binary.scan import scan
from kernelbot.model.snapshot import Snapshot
from tests.support import case, results
from tests.support.history import HOME, Branch, accept, kernel_links, publish, words
from tests.support.results import kernel
from tests.support.verdicts import failing, passing


def listed(rig, **query):
    return re.findall(r'href="(/runs/\d+)">Run ', rig.web.get(f"{HOME}/runs", query_string=query).text)


def histories(rig, run):
    return set(re.findall(rf"{HOME}/kernels/\w+", rig.web.get(run).text))


def test_every_run_can_be_reached(rig, database, branch):
    paths = [branch.ran(number, pull=number + 1) for number in range(60)]
    assert [path for page in (1, 2, 3) for path in listed(rig, page=page)] == paths[::-1]
    assert "51–60 of 60 runs" in words(rig, f"{HOME}/runs?page=99")
    assert f'rel="next" href="{HOME}/runs?for=pull&amp;page=2"' in rig.web.get(f"{HOME}/runs?for=pull").text


def test_runs_are_filtered_by_outcome_origin_and_text(rig, database, branch):
    pulls = [branch.repository.open_pull() for _ in range(4)]
    passed = publish(rig, pulls[0], passing(), message="Use 100% of the cache")
    accepted = publish(rig, pulls[1], failing())
    accept(rig, pulls[1], "It runs once.")
    failed, empty = publish(rig, pulls[2], failing()), publish(rig, pulls[3], None)
    broken = branch.push(0, None, author="contributor")
    merged = branch.push(1, Snapshot(kernels=[kernel()]), "Change (#2)")
    Branch(rig, "org/other").ran(0, pull=2)
    assert listed(rig) == listed(rig, outcome="unheard of") == [merged, broken, empty, failed, accepted, passed]
    assert listed(rig, outcome="pass") == listed(rig, q="100%") == listed(rig, q=pulls[0].head.upper()) == [passed]
    assert listed(rig, outcome="accepted") == [accepted]
    assert listed(rig, outcome="fail") == [failed]
    assert listed(rig, outcome="error") == [broken, empty]
    assert listed(rig, outcome="error", **{"for": "push"}) == listed(rig, q="Contributor") == [broken]
    assert listed(rig, q="#2") == [merged, accepted]
    assert listed(rig, q="_") == listed(rig, q="\0x\0y") == listed(rig, q="9" * 30) == []


def test_acceptances_give_who_when_and_why(rig, database, branch):
    first, second = (branch.repository.open_pull() for _ in range(2))
    run = publish(rig, first, failing(), message="Widen the stencil").removeprefix("/runs/")
    accept(rig, first, "It runs once.")
    publish(rig, second, failing())
    rig.deliver("pull_request", second.label("kernelbot:accept"))
    rig.work()
    rig.deliver("pull_request", second.unlabel("kernelbot:accept"))
    rig.work()
    when = r"on \d{4}-\d\d-\d\d \d\d:\d\d UTC"
    assert re.search(
        rf"#2 maintainer accepted {when} ?, without a reason\..* withdrawn by maintainer {when} "
        rf"#1 maintainer accepted {when} ?: It runs once\. {first.head[:7]} Widen the stencil .* run {run}$",
        words(rig, f"{HOME}/acceptances"),
    )
    assert re.search("1 acceptance #1 ", words(rig, f"{HOME}/acceptances?q=ONCE"))
    assert "No acceptance matches." in words(rig, f"{HOME}/acceptances?q=%2311")


def test_refused_acceptance_is_not_listed(rig, branch):
    pull = branch.repository.open_pull()
    publish(rig, pull, failing())
    rig.deliver("issue_comment", pull.say("/kernelbot accept Trust me.", by="outsider"))
    rig.work()
    assert "No regression has been accepted" in words(rig, f"{HOME}/acceptances")


def test_command_that_a_failed_run_gives_accepts_it(rig, branch):
    pull = branch.repository.open_pull()
    run = publish(rig, pull, failing())
    [command] = re.findall(r"/kernelbot accept \w+ REASON", words(rig, run))
    rig.deliver("issue_comment", pull.say(command.replace("REASON", "It runs once.")))
    rig.work()
    assert pull.check()["conclusion"] != "failure"
    assert "/kernelbot accept" not in words(rig, run)


def test_run_that_was_overtaken_sends_its_reader_to_the_latest(rig, branch):
    pull = branch.repository.open_pull()
    old = publish(rig, pull, failing())
    pull.push()
    new = publish(rig, pull, failing()).removeprefix("/runs/")
    assert f"The pull request has moved on. Its latest is run {new}." in words(rig, old)
    assert "/kernelbot accept" not in words(rig, old)


def test_kernel_that_a_run_adds_gets_its_link_once_it_is_merged(rig, database, branch):
    base, head = (scan([path]) for path in case("kernel-inserted"))
    branch.record(0, base)
    run = publish(rig, branch.repository.open_pull(), results.of_case("kernel-inserted"))
    assert histories(rig, run) == set(kernel_links(rig.web.get(HOME).text))
    assert len(histories(rig, run)) == 3
    branch.record(36500, head)
    assert histories(rig, run) == set(kernel_links(rig.web.get(HOME).text))
    assert len(histories(rig, run)) == 4
