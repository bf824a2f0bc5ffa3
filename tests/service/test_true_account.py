"""In Chromium, in light on a desk and in dark on a phone: the pages tell what happened, and no more."""

import re
import time

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from kernelbot.compare.matching.match import match
from kernelbot.model.result import Side
from kernelbot.model.snapshot import Binary, Snapshot
from kernelbot.service.store import retention
from kernelbot.service.store.tables import Run
from tests.support.browser import browser, page  # noqa: F401
from tests.support.history import Branch, accept, publish, sha
from tests.support.results import judged, kernel
from tests.support.service import Rig
from tests.support.visitor import Visitor

pytestmark = pytest.mark.needs("chromium")

WAYS = ("merge", "squash", "rebase")


def build(*scratches):
    sizes = [*scratches, *[0] * (7 - len(scratches))]
    return Snapshot(kernels=[kernel(f"part{at}", scratch=size) for at, size in enumerate(sizes)])


def check(branch, pull, base, head):
    result = judged(match(base, head), head=Side(pull.head[:7], pull.head))
    publish(branch.rig, pull, result, message=pull.title)


def accepted(branch, title, base, head, reason):
    pull = branch.repository.open_pull(author="contributor")
    pull.title = title
    check(branch, pull, base, head)
    accept(branch.rig, pull, reason)
    return pull


def merges(branch):
    """Three acceptances that hold, one that was overtaken, and one that a subject only names. All are 91 days old."""
    branch.push(0, build())
    for number, how in enumerate(WAYS, 1):
        base, head = build(*[64] * (number - 1)), build(*[64] * number)
        branch.merge(accepted(branch, f"Widen stencil {number}", base, head, f"Fit to {how}."), number, head, how)
    red = accepted(branch, "Add a work array", head, build(64, 64, 64, 64), "It is only 64 B.")
    red.push()
    check(branch, red, head, base := build(64, 64, 64, 4096))
    branch.merge(red, 4, base)
    accepted(branch, "Unroll", base, head := build(64, 64, 64, 4096, 128), "It was never merged.")
    branch.push(5, head, "Unroll (#5)")
    with branch.database.write() as session:
        session.execute(update(Run).values(created=time.time() - 91 * 86400))
    retention.trim(branch.database, branch.config)


def matrix(branch):
    for number, release in enumerate([build(), build(512), None]):
        branch.push(number, {"debug": build(), "release": release})


def cliff(branch):
    def sized(size, *tool):
        binaries = (Binary("simulation"), Binary("tool"))
        return Snapshot(binaries=binaries, kernels=[*(kernel(f"part{n}") for n in range(size)), *tool])

    branch.push(0, sized(510, kernel("probe", binary="tool")))
    branch.push(1, sized(510), "Tidy the tool's flags")
    branch.push(2, None, "Add four loops", "contributor")
    branch.push(3, sized(514), "Mend the build")


def creep(branch):
    branch.push(0, build())
    for step in range(1, 7):
        branch.push(step, build(4096, *[64] * (step - 1), *[0] * (6 - step), 16 * step))
    branch.push(7, build(8192), "A mistake")
    branch.rig.deliver("push", branch.repository.force_push(sha(6)))
    branch.rig.work()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        for past in (merges, matrix, cliff, creep):
            past(Branch(rig, f"org/{past.__name__}"))
        rig.start("serve", "--no-worker")
        yield f"{rig.url}/repos/org"


@pytest.fixture(params=[("light", 1280), ("dark", 390)], ids=["light desk", "dark phone"])
def visitor(request, page):  # noqa: F811
    expect.set_options(timeout=30_000)
    return Visitor(page, *request.param)


def cards(visitor):
    return visitor.tab.locator("#worse").get_by_role("article")


def card(visitor, number):
    return cards(visitor).filter(has_text=sha(number)[:7])


def test_acceptance_shows_only_for_what_it_covered(site, visitor):
    visitor.open(f"{site}/merges")
    for number in (4, 5):
        expect(card(visitor, number)).to_contain_text("still worse")
        expect(card(visitor, number)).not_to_contain_text("accepted")
    visitor.follow("Acceptances")
    expect(visitor.tab.get_by_role("listitem").filter(has_text="only 64 B")).to_contain_text("not covered")


def test_each_way_to_merge_keeps_its_pull_request_and_acceptance_past_90_days(site, visitor):
    for number, how in enumerate(WAYS, 1):
        visitor.open(f"{site}/merges/commits/{sha(number)}")
        about = visitor.tab.get_by_role("region", name="Commit")
        expect(about).to_contain_text(f"· pull request #{number}")
        expect(about).to_contain_text(re.compile(rf"maintainer accepted run \d+ of #{number}: Fit to {how}\."))
    visitor.open(f"{site}/merges/runs?outcome=accepted")
    expect(visitor.tab.get_by_role("list", name="Runs")).to_contain_text("Widen stencil 1")


@pytest.mark.parametrize("search", [sha(1)[:7], "Merge pull request"])
def test_search_finds_an_acceptance_by_its_merged_commit(site, visitor, search):
    visitor.open(f"{site}/merges/acceptances")
    visitor.type(visitor.tab.get_by_role("searchbox"), search)
    visitor.submit("Find")
    rows = visitor.tab.get_by_role("list", name="Acceptances").get_by_role("listitem")
    expect(rows).to_contain_text(["Fit to merge."])
    expect(rows).to_have_count(1)


def test_first_view_covers_every_key(site, visitor):
    visitor.open(f"{site}/matrix")
    expect(visitor.tab.get_by_text("The figures of release are behind main.")).to_be_in_viewport()
    expect(cards(visitor).first.get_by_role("heading")).to_be_in_viewport()
    expect(visitor.tab.locator(".note.pass")).to_have_count(0)
    visitor.follow("1 GPU kernel regressed", cards(visitor))
    expect(visitor.tab.get_by_role("main")).to_contain_text("0 → 512")


def test_crossing_is_listed_with_its_range(site, visitor):
    visitor.open(f"{site}/cliff")
    expect(card(visitor, 3)).to_contain_text("One of 2 commits, 0000002 Add four loops by contributor")
    expect(card(visitor, 3)).to_contain_text("crossed the cliff, 510 → 514")
    expect(visitor.tab.locator("#count").get_by_role("article")).to_contain_text("at one of 2 commits, 0000002")


def test_image_that_lost_all_its_kernels_stays(site, visitor):
    visitor.open(f"{site}/cliff")
    expect(cards(visitor).first).to_contain_text("No kernel was left in tool.")
    emptied = visitor.tab.get_by_role("list", name="Images that lost all their kernels")
    expect(emptied).to_contain_text(re.compile(r"tool for gfx90a · No kernel is left\s+Last changed 1 → 0 at 0000001"))


def test_worst_comes_first_and_drift_counts(site, visitor):
    visitor.open(f"{site}/creep")
    expect(cards(visitor).first).to_contain_text("0 → 4096 B")
    expect(cards(visitor).first).to_be_in_viewport()
    visitor.follow("drifted past the policy in 6 steps")
    expect(visitor.tab.get_by_role("row", name="m_flow::part6")).to_contain_text("0 → 96")


def test_commit_that_was_forced_away_is_no_part_of_the_history(site, visitor):
    visitor.open(f"{site}/creep/commits")
    expect(visitor.tab.get_by_role("list", name="Commits").get_by_role("listitem")).to_have_count(7)
    expect(visitor.tab.get_by_role("main")).not_to_contain_text("A mistake")
    visitor.open(f"{site}/creep/commits/{sha(7)}")
    expect(visitor.tab.get_by_role("main")).to_contain_text("A force push took")
