"""What a repository's page says happened, and who did it."""

import re

import pytest
from msgspec.structs import replace
from sqlalchemy import delete

from kernelbot.binary.scan import scan
from kernelbot.model.snapshot import Snapshot
from kernelbot.service.store.tables import Outcome
from kernelbot.settings.schema import Policy, Rule, Settings
from tests.support import case, results
from tests.support.built import BUILDER
from tests.support.history import HOME, accept, kernel_links, publish, said, sha, words
from tests.support.projects import settings
from tests.support.results import kernel
from tests.support.service import finished

LIGHT, HEAVY = (Snapshot(kernels=[kernel(scratch=scratch)]) for scratch in (0, 512))
NOTHING_WORSE = "made a kernel worse than the policy allows"


def worse(rig):
    return words(rig, HOME, section="worse")


def image(size, binary="simulation", **figures):
    return [kernel(f"part{number}", binary=binary, **figures) for number in range(size)]


def hip_library(size):
    return [replace(kernel(binary="libhip.so"), symbol=f"hip_{number}") for number in range(size)]


def test_page_leads_with_the_regression_its_author_and_its_acceptance(rig, database, branch):
    base, head = (scan([path]) for path in case("if-clause"))
    branch.push(0, base)
    pull = branch.repository.open_pull()
    run = publish(rig, pull, results.of_case("if-clause")).removeprefix("/runs/")
    accept(rig, pull, "It runs once.")
    pull.title, pull.author = "Keep small grids on the host", "contributor"
    branch.merge(pull, 1, head)
    branch.push(2, head)
    assert re.findall("<h2.*>(.*)</h2>", rig.web.get(HOME).text)[0] == "What got worse"
    assert (
        "1 GPU kernel regressed 0000001 Keep small grids on the host (#1) by contributor on 2026-01-02 "
        "m_flow::step line 10 Waves/SIMD 7 → 4 Scratch 0 → 48 B still worse "
        f"maintainer accepted run {run} of #1: It runs once."
    ) in worse(rig)
    assert "Change 2" not in worse(rig)


@pytest.mark.parametrize(
    ("later", "status"),
    [
        ([kernel(scratch=256)], "still worse"),
        ([kernel()], "recovered in 0000002"),
        ([], "removed in 0000002"),
    ],
)
def test_regression_says_what_became_of_its_kernel(rig, branch, later, status):
    branch.record_all([LIGHT, HEAVY, Snapshot(kernels=later)])
    assert f"Scratch 0 → 512 B {status}" in worse(rig)


def test_scratch_that_hides_behind_a_dynamic_stack_has_not_recovered(rig, branch):
    branch.record_all([LIGHT, HEAVY, Snapshot(kernels=[kernel(dynamic_stack=True)])])
    assert "Scratch 0 → 512 B" in worse(rig)
    assert "recovered" not in worse(rig)


def test_commit_that_arrives_late_takes_the_blame_that_is_its_own(rig, database, branch):
    branch.record(0, LIGHT)
    branch.record(2, HEAVY)
    assert re.findall(r"Change \d", worse(rig)) == ["Change 2"]
    branch.record(1, HEAVY)
    assert re.findall(r"Change \d", worse(rig)) == ["Change 1"]


def test_moved_lines_and_improvements_blame_nobody(rig, branch):
    for key, snapshots in (("a", [scan([path]) for path in case("lines-shifted")]), ("b", [HEAVY, LIGHT])):
        branch.record_all(snapshots, key)
        assert NOTHING_WORSE in words(rig, f"{HOME}?key={key}", section="worse")


def test_shift_of_a_whole_image_names_its_worst_kernels(rig, branch):
    branch.record_all([scan([path]) for path in case("image-wide")])
    assert worse(rig).count("still worse") == 3
    assert "and 3 more kernels" in worse(rig)


def test_lost_offload_is_blamed_although_no_kernel_moved(rig, branch):
    branch.record_all([scan([path]) for path in case("offload-lost")])
    assert re.search("GPU offload was lost.* 0000001 Change 1", worse(rig))


@pytest.mark.parametrize(
    ("policy", "blamed"),
    [
        (Policy(allow={"scratch": 512}), []),
        (Policy(rules=(Rule(kernel="m_flow::step", ignore=True),)), []),
        (Policy(severity={"regression": "off"}), []),
        (Policy(report_only=True), ["Change 1"]),
        (Policy(severity={"regression": "warn"}), ["Change 1"]),
        (Policy(allow={"scratch": "any"}, budget={"scratch": 100}), ["Change 1"]),
        (Policy(allow={"scratch": 512}, severity={"atomic-emulated": "fail"}), []),
    ],
    ids=["allowed", "ignored", "off", "report-only", "lowered", "over budget once", "gate that needs the code"],
)
def test_policy_decides_what_is_worse(rig, branch, policy, blamed):
    for number, snapshot in enumerate([LIGHT, HEAVY, HEAVY]):
        branch.record(number, snapshot, settings=Settings(policy=policy))
    assert re.findall(r"Change \d", worse(rig)) == blamed


def test_policy_comes_from_the_commit_and_not_from_the_branchs_tip(rig, branch):
    branch.repository.files[sha(0)] = {".kernelbot.toml": "[policy.allow]\nscratch = 512\n"}
    branch.push(0, LIGHT)
    branch.push(1, HEAVY)
    assert NOTHING_WORSE in worse(rig)


def test_commits_that_are_not_compared_yet_are_not_called_healthy(rig, branch):
    branch.record_all([LIGHT, HEAVY, *7 * [HEAVY]])
    with rig.service.database.write() as session:
        session.execute(delete(Outcome))
    assert "a worker has yet to compare 8 commits" in worse(rig)
    assert NOTHING_WORSE not in worse(rig)
    rig.poll()
    assert "yet to compare" not in worse(rig)
    assert "0000001 Change 1" in worse(rig)


def test_older_regressions_are_a_link_away(rig, branch):
    branch.record_all([LIGHT, HEAVY] * 7)
    assert re.findall(r"Change (\d+)", worse(rig)) == ["13", "11", "9", "7", "5"]
    assert "All 7 such commits" in worse(rig)
    assert len(re.findall(r"Change \d+ on", words(rig, f"{HOME}/commits?show=worse"))) == 7


def test_failed_build_shows_and_shares_the_blame(rig, database, branch):
    branch.push(0, LIGHT)
    branch.push(1, None, "Move the constants", author="contributor")
    assert "behind main. The build failed for 0000001 Move the constants by contributor" in words(rig, HOME)
    branch.push(2, HEAVY)
    assert "behind main" not in words(rig, HOME)
    assert "0000001 Move the constants by contributor on 2026-01-02 Not measured" in words(rig, HOME, section="failed")
    assert "The cause may also be in 0000001, which was not measured." in worse(rig)


def test_build_that_passes_when_it_is_run_again_has_not_failed(rig, branch):
    branch.push(0, None)
    assert "Builds of main that failed" in words(rig, HOME)
    branch.push(0, LIGHT)
    assert "Builds of main that failed" not in words(rig, HOME)


def test_cancelled_build_is_listed_but_has_not_failed(rig, branch):
    branch.push(0, None, conclusion="cancelled")
    assert "Builds of main that failed" not in words(rig, HOME)
    assert "cancelled 0000000 Change 0" in words(rig, f"{HOME}/commits")


def test_failed_job_of_a_matrix_shows_for_its_key_alone(rig, branch):
    for key in ("debug", "release"):
        branch.record(0, LIGHT, key)
    run = branch.repository.run(sha(1))
    rig.deliver("workflow_run", finished(run, LIGHT, "release", conclusion="failure"))
    rig.work()
    assert "with no scan for debug" in words(rig, f"{HOME}?key=debug", section="failed")
    assert "Builds of main that failed" not in words(rig, f"{HOME}?key=release")


def test_build_that_fails_in_the_service_has_its_author_and_log(rig):
    rig.configure(BUILDER)
    project = rig.project({".kernelbot.toml": settings(build="echo No such module; exit 1", binaries="app")})
    project.repository.private = False
    rig.poll()
    subject, author = project.repository.git("log", "-1", "--format=%s%n%an", "main").splitlines()
    assert f"{subject} by {author}" in words(rig, HOME, section="failed")
    [log] = re.findall(r'href="([^"]*)">build log', rig.web.get(HOME).text)
    assert "No such module" in words(rig, log)


def test_large_hip_library_does_not_hide_the_image_near_the_cliff(rig, database, branch):
    def build(solver, tool):
        return Snapshot(kernels=[*hip_library(600), *image(solver), *image(tool, "tool"), *image(3, target="gfx942")])

    branch.record_all([build(509, 2), build(510, 2), build(510, 4), build(510, 4)])
    text = words(rig, HOME, section="count")
    assert re.findall(r"(\S+ for gfx\w+)", text) == [
        "simulation for gfx90a",
        "tool for gfx90a",
        "simulation for gfx942",
        "libhip.so for gfx90a",
    ]
    assert re.search("510 of 512 2 kernels short of the cliff .* Last changed 509 → 510 at 0000001 Change 1", text)
    assert "4 tool for gfx90a · 508 kernels short of the cliff Last changed 2 → 4 at 0000002 Change 2" in text
    assert "600 libhip.so for gfx90a Unchanged since the history begins" in text


def test_hip_kernels_in_an_openmp_image_do_not_count_towards_the_cliff(rig, branch):
    branch.record(0, Snapshot(kernels=[*hip_library(300), *image(300, "libhip.so")]))
    assert "300 of 512 212 kernels short of the cliff The count leaves out 300 kernels" in words(rig, HOME)


def test_count_goes_on_when_a_library_gets_a_new_version(rig, branch):
    sizes = {"libflow.so.1.0": 2, "libflow.so.1.1": 3, "libflow.so.1.2": 3}
    branch.record_all([Snapshot(kernels=image(size, name)) for name, size in sizes.items()])
    assert "Last changed 2 → 3 at 0000001" in words(rig, HOME, section="count")


def test_removed_kernel_shows_with_its_commit_until_it_is_back(rig, database, branch):
    base, head = (scan([path]) for path in case("kernel-swapped"))
    branch.record(0, base)
    branch.record(1, head, author="contributor")
    removed = words(rig, HOME, section="removed")
    assert "m_flow::damp line 20 in app for gfx90a 0000001 Change 1 by contributor" in removed
    assert "The search also finds 1 removed kernel." in words(rig, f"{HOME}?q=damp")
    assert "m_flow::damp line 20 0000001 Change 1" in words(rig, f"{HOME}?q=damp&show=removed", section="kernels")
    branch.record(2, base)
    assert "m_flow::damp" not in words(rig, HOME, section="removed")


@pytest.mark.parametrize("name", ["hip-occupancy", "fortran-names", "shared-registers"])
def test_search_finds_each_kernel_by_what_its_row_shows(rig, branch, name):
    branch.record(0, scan([case(name)[0].parents[1]]))
    rows = re.findall(r'<td class="kernel">(.*)</td>', rig.web.get(HOME).text)
    assert rows
    for row in rows:
        found = rig.web.get(HOME, query_string={"q": said(row)}).text
        assert row in re.findall(r'<td class="kernel">(.*)</td>', found)


def test_search_finds_a_long_template_by_its_shortened_name(rig, branch):
    filler = "".join(f"14LongTypeName{number}" for number in range(10, 50))
    symbols = [f"_Z4gemmI{filler}Li{size}EEvv" for size in (16, 32)]
    branch.record(0, Snapshot(kernels=[replace(kernel(), symbol=symbol) for symbol in symbols]))
    page = rig.web.get(HOME).text
    for row, link in zip(re.findall(r'<td class="kernel">(.*?</a>)', page), kernel_links(page), strict=True):
        assert "…" in said(row)
        assert kernel_links(rig.web.get(HOME, query_string={"q": said(row)}).text) == [link]


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("m_eos.f90", ["pressure", "sound"]),
        ("SRC/EOS/", ["pressure", "sound"]),
        ("m_eos.f90:70", ["sound"]),
        ("m_flow::s*d", ["sound"]),
        ("_QMm_flowPsound", ["sound"]),
        ("%", []),
    ],
)
def test_search_finds_kernels_by_file_symbol_and_pattern(rig, branch, search, found):
    eos = [kernel(name, line, file="src/eos/m_eos.f90") for name, line in (("pressure", 20), ("sound", 70))]
    branch.record(0, Snapshot(kernels=[kernel(), *eos]))
    page = rig.web.get(HOME, query_string={"q": search}).text
    assert sorted(re.findall(r">m_flow::(\w+)</a>", page)) == found
