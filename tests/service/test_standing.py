"""What is still worse comes first on a repository's page, whatever its age, its key or the size of its steps."""

import re

import pytest
from sqlalchemy import delete

from kernelbot.binary.scan import scan
from kernelbot.model.snapshot import Snapshot
from kernelbot.service.store.tables import Standing
from kernelbot.settings.schema import Policy, Rule, Settings
from tests.support import case
from tests.support.history import HOME, Branch, said, sha, words
from tests.support.results import kernel

ALL_CLEAR = 'class="note pass"'


def build(*scratches, **figures):
    """Seven kernels, of which the first have that scratch."""
    sizes = [*scratches, *[0] * (7 - len(scratches))]
    return Snapshot(
        kernels=[kernel(f"part{at}", scratch=size, **(figures if at == 6 else {})) for at, size in enumerate(sizes)]
    )


def image(size, binary="simulation"):
    return [kernel(f"part{number}", binary=binary) for number in range(size)]


def cards(rig, query=""):
    """Those that need no click."""
    section = re.search(r'(?s)<section id="worse".*?</section>', rig.web.get(HOME + query).text)[0]
    return list(map(said, re.findall(r"(?s)<article.*?</article>", re.sub(r"(?s)<details.*?</details>", "", section))))


def blamed(rig):
    return [int(re.findall(r"Change (\d+)", card)[-1]) for card in cards(rig)]


def small_regressions(branch, first, *scratches, **figures):
    for count in range(1, 6):
        branch.record(first + count - 1, build(*scratches, *[64] * count, **figures))


def test_large_regression_stays_ahead_of_five_small_ones(rig, database, branch):
    branch.record_all([build(), build(4096)])
    small_regressions(branch, 2, 4096)
    assert "Scratch 0 → 4096 B still worse" in cards(rig)[0]
    assert blamed(rig) == [1, 6, 5, 4, 3, 2]
    stored = cards(rig)
    with branch.database.write() as session:
        session.execute(delete(Standing))
    assert cards(rig) == stored


@pytest.mark.parametrize(
    "figures", [{"vgpr": 200}, {"dynamic_stack": True}, {"execution_mode": "generic"}], ids=lambda it: next(iter(it))
)
def test_harm_of_any_kind_stays_ahead_of_small_ones(rig, branch, figures):
    branch.record_all([build(execution_mode="spmd"), build(**{"execution_mode": "spmd"} | figures)])
    small_regressions(branch, 2, **{"execution_mode": "spmd"} | figures)
    assert blamed(rig)[0] == 1


def test_regression_ranks_by_what_is_left_of_it(rig, branch):
    branch.record_all([build(), build(4096), build(4096, 512), build(128, 512)])
    assert blamed(rig) == [2, 1]
    assert "Scratch 0 → 4096 B still worse Scratch is now 128 B" in cards(rig)[1]


def test_recovered_regression_yields_to_an_older_one_that_stands(rig, branch):
    branch.record_all([build(), build(64), build(64, 4096), build(64)])
    assert blamed(rig) == [1, 2]


def test_kernel_that_still_suffers_is_named_although_worse_ones_recovered(rig, branch):
    branch.record_all([build(), build(900, 800, 700, 600), build(0, 0, 0, 600)])
    assert re.findall(r"part\d", cards(rig)[0]) == ["part3"]


def test_regressions_of_less_harm_are_a_click_away(rig, branch):
    branch.record_all([build(*[1000 - 100 * at for at in range(count)]) for count in range(8)])
    for number in range(8, 18):
        branch.record(number, build(1000, 900, 800, 700, 600, 500, 400, lds=65536 * (number % 2 == 0)))
    assert blamed(rig)[:5] == [1, 2, 3, 4, 5]
    assert re.search("2 more of less harm .* Change 6 .* Change 7", words(rig, HOME, section="worse"))


def test_six_small_steps_are_a_drift(rig, database, branch):
    branch.record_all([build(16 * step) for step in range(7)])
    [card] = cards(rig)
    assert re.search("1 GPU kernel drifted past the policy in 6 steps From 0000001 .* to 0000006 .* 0 → 96 B", card)
    [link] = re.findall(r'<h3><a href="([^"]*)"', rig.web.get(HOME).text)
    assert "scratch 0 → 96 B" in words(rig, link.replace("&amp;", "&"))


@pytest.mark.parametrize(
    ("sizes", "drift"),
    [
        ([0, 16, 32], None),
        ([0, 32, 0, 32, 0, 32], None),
        ([0, 32, 64, 96, 16], None),
        ([512, 0, 32, 64], "0 → 64 B"),
        ([0, 32, 64, 1024, 64], "0 → 64 B"),
        ([0, 512, 528], None),
    ],
    ids=["allowed", "noise", "undone", "after a gain", "around a regression", "a regression is no step"],
)
def test_drift_is_what_small_steps_add_up_to(rig, branch, sizes, drift):
    branch.record_all(list(map(build, sizes)))
    found = [re.search(r"Scratch (.*?) still", card)[1] for card in cards(rig) if "drifted" in card]
    assert found == ([drift] if drift else [])


def test_kernel_that_came_later_can_drift_in_any_figure(rig, branch):
    branch.record(0, build())
    for number in range(1, 5):
        branch.record(number, Snapshot(kernels=[*build().kernels, kernel("late", vgpr_spills=4 * number)]))
    assert re.search(r"drifted .* m_flow::late m_flow.fpp:10 Spills 4 → 16", cards(rig)[0])


@pytest.mark.parametrize(
    "policy",
    [
        Policy(allow={"scratch": 100}),
        Policy(allow={"scratch": "any"}),
        Policy(rules=(Rule(kernel="m_flow::part0", ignore=True),)),
        Policy(severity={"regression": "off"}),
    ],
    ids=["allowed", "any", "ignored", "off"],
)
def test_policy_decides_what_is_a_drift(rig, branch, policy):
    for number in range(4):
        branch.record(number, build(32 * number), settings=Settings(policy=policy))
    assert ALL_CLEAR in rig.web.get(HOME).text


def test_first_view_has_the_second_keys_regression_and_its_failing_build(rig, database, branch):
    branch.push(0, {"debug": build(), "release": build()})
    branch.push(1, {"debug": build(), "release": build(512)})
    branch.push(2, {"debug": build(), "release": None})
    assert ALL_CLEAR not in rig.web.get(HOME).text
    assert "The figures of release are behind main. The build failed for 0000002" in words(rig, HOME)
    assert re.match("1 GPU kernel regressed release 0000001 .* still worse", cards(rig)[0])
    assert "with no scan for release" in words(rig, HOME, section="failed")
    assert f'<h3><a href="{HOME}/commits/{sha(1)}?key=release"' in rig.web.get(HOME).text
    assert cards(rig, "?key=debug") == []


def test_key_that_silently_stops_uploading_is_behind(rig, branch):
    branch.push(0, {"debug": build(), "release": build()})
    for number in (1, 2):
        branch.push(number, {"debug": build()})
    assert "release are behind main. There is no scan of 2 later commits, first of 0000001" in words(rig, HOME)
    assert ALL_CLEAR not in rig.web.get(HOME).text


def test_key_that_has_never_built_is_not_forgotten(rig):
    rig.configure('[[publisher]]\nrepository = "org/solver"\nkeys = ["debug", "release"]')
    branch = Branch(rig)
    for number in (0, 1):
        branch.push(number, {"debug": build(), "release": None})
    assert "The figures of release are behind main. The builds of 2 later commits failed" in words(rig, HOME)
    assert "This commit was not measured" in words(rig, f"{HOME}/commits/{sha(1)}?key=release")
    assert "Builds of main that failed" in words(rig, f"{HOME}?key=release")


def test_commit_that_harms_every_key_has_one_card_with_the_worst(rig, branch):
    branch.push(0, dict.fromkeys("abc", build()))
    branch.push(1, {"a": build(64), "b": build(512), "c": build(128)})
    [card] = cards(rig)
    assert re.search(r"regressed b .* 0 → 512 B .* Also worse in c, a\.", card)


def test_first_view_counts_the_images_of_every_key(rig, branch):
    branch.record(0, Snapshot(kernels=image(3)), "a")
    branch.record(0, Snapshot(kernels=image(510)), "b")
    assert re.search("gfx90a b 510 of 512 .* gfx90a a · 509 kernels short", words(rig, HOME, section="count"))


@pytest.mark.parametrize("between", ["failed", "not built"])
def test_crossing_of_the_cliff_is_listed_and_names_its_range(rig, branch, between):
    branch.push(0, Snapshot(kernels=image(510)))
    if between == "failed":
        branch.push(1, None, author="contributor")
    else:
        branch.repository.push(sha(1), "Change 1", "contributor")
    branch.push(2, Snapshot(kernels=image(514)))
    named = r"ne of 2 commits, 0000001 Change 1 by contributor on \S+ or 0000002 Change 2 by maintainer"
    assert re.search(rf"An image crossed the cliff O{named} .* 510 → 514 OpenMP kernels", cards(rig)[0])
    assert re.search(f"Last changed 510 → 514 at o{named}", words(rig, HOME, section="count"))
    assert re.search("crossed the cliff, 510 → 514 .* may also be in 0000001", words(rig, f"{HOME}/commits/{sha(2)}"))
    assert "0000002" in words(rig, f"{HOME}/commits?show=worse")


def test_crossing_comes_first_until_the_image_is_back_below_the_cliff(rig, branch):
    def with_scratch(size, scratch):
        return Snapshot(kernels=[*image(size), kernel("tool", binary="tool", scratch=scratch)])

    branch.record_all([with_scratch(511, 0), with_scratch(512, 0), with_scratch(513, 4096)])
    assert blamed(rig) == [1, 2]
    branch.record(3, with_scratch(511, 4096))
    assert blamed(rig) == [2, 1]


def test_removed_kernel_and_a_kernels_step_name_the_range_too(rig, branch):
    branch.push(0, build())
    branch.push(1, None)
    branch.push(2, Snapshot(kernels=build(16).kernels[:6]))
    assert "In one of 2 commits, 0000001" in words(rig, HOME, section="removed")
    [link] = set(re.findall(r'href="([^"]+)"[^>]*>m_flow::part0', rig.web.get(HOME).text))
    assert "One of 2 commits, 0000001" in words(rig, link)


def test_image_that_lost_its_offload_stays_in_view_and_comes_first(rig, database, branch):
    base, head = (scan([path]) for path in case("offload-lost"))

    def beside(snapshot, scratch):
        return Snapshot(binaries=snapshot.binaries, kernels=[*snapshot.kernels, *build(scratch).kernels])

    branch.record_all([beside(base, 0), beside(head, 0), beside(head, 4096)])
    assert "0 app for gfx90a · No kernel is left Last changed 2 → 0 at 0000001" in words(rig, HOME, section="count")
    assert blamed(rig) == [1, 2]
    branch.record(3, beside(base, 4096))
    assert "No kernel is left" not in words(rig, HOME)
    assert blamed(rig) == [2, 1]


def test_last_image_stays_in_view_when_the_build_has_no_kernel(rig, branch):
    branch.record_all([scan([path]) for path in case("offload-lost")])
    assert "app for gfx90a · No kernel is left" in words(rig, HOME, section="count")


def test_binary_that_was_renamed_has_not_lost_its_kernels(rig, branch):
    branch.record_all([Snapshot(kernels=[*image(3, name), kernel("other", binary="tool")]) for name in ("old", "new")])
    assert "No kernel is left" not in words(rig, HOME)
