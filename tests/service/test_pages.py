import re

import pytest
from msgspec.structs import replace
from sqlalchemy import update

from kernelbot.binary.scan import scan
from kernelbot.model import documents
from kernelbot.model.result import Result, Side
from kernelbot.model.snapshot import Snapshot
from kernelbot.service.store import repositories, runs
from kernelbot.service.store.tables import Decision, Point, Run
from kernelbot.service.store.tasks import BuildTask, PollTask
from kernelbot.service.web import runs as run_page
from tests.support import SOURCES, case, results
from tests.support.browser import browser, page  # noqa: F401
from tests.support.built import BUILDER
from tests.support.history import HOME, START, Branch, kernel_links, publish, sha, words
from tests.support.projects import settings
from tests.support.results import kernel
from tests.support.service import finished

MARKUP = "</title></pre><script>alert(1)</script><img src=x onerror=alert(2)>\"'{{7*7}}"


def worst_kernel(rig, path=HOME):
    return kernel_links(rig.web.get(path).text)[0]


def image(size):
    return Snapshot(kernels=[kernel(f"part{number}", vgpr=8 + number % 200) for number in range(size)])


def build_run(rig, branch, **columns):
    with rig.service.database.write() as session:
        runs.add(session, branch.id, BuildTask(sha(1), "main", 7), "build")
        session.flush()
        session.execute(update(Run).where(Run.kind == "build").values(**columns))
    return f"/runs/{rig.runs('build')[0].id}"


def test_empty_pages_say_what_will_fill_them(rig):
    assert "once the GitHub App is installed" in words(rig, "/")
    Branch(rig)
    assert "org/solver No history yet" in words(rig, "/")
    assert "No commit of main has been measured yet" in words(rig, HOME)
    assert "There has been no run" in words(rig, HOME)


@pytest.mark.parametrize(
    ("size", "tone", "remark"),
    [
        (450, "pass", "62 kernels short of the cliff"),
        (511, "warn", "1 kernel short of the cliff"),
        (512, "fail", "At the cliff"),
        (523, "fail", "11 kernels past the cliff"),
    ],
)
def test_image_stands_against_the_cliff(rig, branch, size, tone, remark):
    other_target = [kernel(target="gfx942")]
    branch.record_all([image(449), Snapshot(kernels=image(size).kernels + other_target)])
    text = words(rig, HOME)
    assert f"simulation for gfx90a {size} of 512 {remark}" in text
    assert f"{size + 1} kernels in all" in text
    assert f"Last changed 449 → {size} at 0000001 Change 1 on 2026-01-02" in text
    assert f'class="card {tone}"' in rig.web.get(HOME).text


def test_cliff_is_not_held_against_hip_kernels(rig, branch):
    branch.record(0, scan([case("hip-occupancy")[0]]))
    assert "concerns OpenMP offload, which this build does not use" in words(rig, HOME)
    assert "of 512" not in words(rig, HOME)


def test_build_without_kernels_is_not_shown_as_healthy(rig, branch):
    base, head = (scan([path]) for path in case("offload-lost"))
    branch.record(0, base)
    link = worst_kernel(rig)
    branch.record(1, head)
    assert "holds no GPU kernel" in words(rig, HOME)
    assert "gone since 0000001" in words(rig, link)
    branch.record(2, base)
    assert "gone since" not in words(rig, link)
    assert re.search("Change 2 on \\S+ Back.*Change 1 on \\S+ Removed.*Change 0 on \\S+ Oldest", words(rig, link))


def test_every_kernel_can_be_reached_worst_first(rig, branch):
    branch.record(0, image(40))
    pages = [words(rig, f"{HOME}?page={number}") for number in (1, 2, 3)]
    assert re.findall(r"part(\d+)", "".join(pages)) == [str(number) for number in reversed(range(40))]
    assert [words(rig, f"{HOME}?page={number}") for number in ("x", -1, 99)] == [pages[0], pages[0], pages[2]]
    assert "11 kernels" in words(rig, f"{HOME}?q=+M_FLOW::part1+")
    assert "No kernel matches “[(”" in words(rig, f"{HOME}?q=[(")


def test_each_key_has_its_page(rig, branch):
    branch.record(0, image(1), key="gfx90a (debug)")
    branch.record(0, image(2), key="release")
    assert "1 kernel in all" in words(rig, HOME)
    assert "2 kernels in all" in words(rig, f"{HOME}?key=release")
    assert f'href="{HOME}?key=release"' in rig.web.get(worst_kernel(rig, f"{HOME}?key=release")).text
    assert rig.web.get(f"{HOME}?key=other").status_code == 404


def test_pushed_scans_become_a_kernels_steps(rig, database):
    repository = rig.repository()
    base, head = (scan([path]) for path in case("if-clause"))
    for number, snapshot in ((2, head), (0, base), (1, base), (3, head)):
        run = repository.run(sha(number), message=f"Change {number}\n\nWhy.", created=START + number * 86400)
        rig.deliver("workflow_run", finished(run, snapshot))
        rig.work()
    link = worst_kernel(rig, "/repos/Org/Solver")
    step = "0000002 Change 2 by maintainer on 2026-01-03 · run 1 7 → 4 66 → 104 57 → 85 0 → 48 B 0 → 56 B since 0000001"
    assert step in words(rig, link)
    assert set(re.findall(r"Change (\d)", words(rig, link))) == {"0", "2"}
    assert f'href="{repository.html_url}/compare/{sha(1)}...{sha(2)}"' in rig.web.get(link).text
    assert "4 commits of main, up to 2026-01-04" in words(rig, "/")
    assert words(rig, HOME).count("recorded") == 4


@pytest.mark.needs("gpu-flang")
def test_branch_that_the_service_builds_has_a_history_and_logs(rig):
    rig.configure(BUILDER)
    base, head = ({it.name: it for it in (SOURCES / "scratch-grows" / side).iterdir()} for side in ("base", "head"))
    own = settings(build="echo Linking the solver; sh build.sh", binaries="app", stabilize="off")
    project = rig.project(base | {".kernelbot.toml": own})
    project.repository.private = False
    rig.poll()
    project.commit(head)
    rig.poll()
    text = words(rig, worst_kernel(rig))
    assert "flow.f90:16 · app for gfx90a · over 2 commits" in text
    assert "0 → 4104 B" in text
    run = f"/runs/{rig.runs('build')[-1].id}"
    assert "recorded This run added its commit to the history" in words(rig, run)
    assert "Linking the solver" in words(rig, f"{run}/log")


def test_kernel_page_follows_a_rename_and_links_the_present_line(rig, branch):
    versions = [("old", 10), ("new", 10), ("new", 25)]
    branch.record_all([Snapshot(kernels=[kernel(name, line, fingerprint="same")]) for name, line in versions])
    link = worst_kernel(rig)
    assert "Change 1 on 2026-01-02 Renamed from m_flow::old" in words(rig, link)
    assert f"/blob/{sha(2)}/src/m_flow.fpp#L25" in rig.web.get(link).text


def test_one_wave_is_drawn_low_against_the_eight_that_fit(rig, branch):
    branch.record(0, Snapshot(kernels=[kernel(vgpr=300)]))
    assert re.search(r'class="series" d="([^"]*)"', rig.web.get(worst_kernel(rig)).text)[1] == "M50.0 87.5H100.0"


def test_unknown_figure_is_a_gap_and_not_a_zero(rig, branch):
    branch.record_all([Snapshot(kernels=[kernel(occupancy=None, scratch=scratch)]) for scratch in (64, None, 64)])
    text = rig.web.get(worst_kernel(rig)).text
    waves, _, scratch = re.findall(r'class="series" d="([^"]*)"', text)
    assert (waves, scratch) == ("", "M16.667 0.0H33.333M83.333 0.0H100.0")
    assert "Waves/SIMD: unknown" in text


def test_run_page_shows_the_report_and_who_accepted_it(rig, database):
    pull = rig.repository().open_pull()
    path = publish(rig, pull, results.of_case("if-clause"))
    assert pull.check()["details_url"] == f"http://kernelbot.test{path}"
    assert "fail 1 GPU kernel regressed" in words(rig, path)
    rig.deliver("issue_comment", pull.say("/kernelbot accept It runs once."))
    rig.work()
    assert re.search(r"maintainer accepted the regression on \S+ \S+ UTC: It runs once\.", words(rig, path))
    assert "warn 1 GPU kernel regressed (accepted)" in words(rig, path)
    assert f"warn 1 GPU kernel regressed (accepted) {pull.head[:7]} in pull request #1" in words(rig, HOME)
    assert "its log is with the workflow run" in words(rig, f"{path}/log")


def test_run_of_a_matrix_has_a_report_for_each_key(rig):
    run = rig.repository().open_pull().run()
    finished(run, results.of_case("lines-shifted"), "a")
    rig.deliver("workflow_run", finished(run, results.of_case("if-clause"), "b (debug)"))
    rig.work()
    path = f"/runs/{rig.runs('workflow')[0].id}"
    assert "a pass b (debug) fail pass No GPU kernel regressed" in words(rig, f"{path}?key=a")
    assert "fail 1 GPU kernel regressed" in words(rig, f"{path}?key=b+%28debug%29")
    assert "fail 1 GPU kernel regressed" in words(rig, path)
    assert "no report of it is stored" in words(rig, f"{path}?key=c")


def test_run_without_a_result_says_why(rig):
    path = publish(rig, rig.repository().open_pull(), None)
    assert re.search("error GPU kernels were not compared.*left no result", words(rig, path))
    assert rig.web.get(f"{path}/result.json").status_code == 404


def test_result_that_is_too_large_to_draw_can_be_saved(rig, monkeypatch):
    monkeypatch.setattr(run_page, "MAX_SHOWN_BYTES", 100)
    result = results.of_case("if-clause")
    path = publish(rig, rig.repository().open_pull(), result)
    assert "fail 1 GPU kernel regressed This result is too large" in words(rig, path)
    assert documents.decode(rig.web.get(f"{path}/result.json").data, Result, "download").pairs == result.pairs


@pytest.mark.parametrize(
    ("state", "stage", "heading", "reloads"),
    [
        ("queued", "start", "queued This run is waiting for a worker", True),
        ("waiting", "start", "waiting for someone with write access to approve it", True),
        ("running", "build", "building This run is building", True),
        ("cancelled", "build", "cancelled This run was cancelled", False),
        ("failed", "build", "failed This run failed", False),
    ],
)
def test_run_without_a_report_shows_its_state(rig, branch, state, stage, heading, reloads):
    path = build_run(rig, branch, state=state, stage=stage, note="The reason.")
    assert heading in words(rig, path)
    assert "0000001 in pull request #7 ·" in words(rig, path)
    assert "The reason." in words(rig, path)
    assert ("Refresh" in rig.web.get(path).headers) == reloads


def test_approval_shows_on_its_commits_run_alone(rig, branch):
    path = build_run(rig, branch, state="running")
    decision = {
        "run_id": rig.runs("build")[0].id,
        "repository_id": branch.id,
        "pull": 7,
        "by": "maintainer",
        "at": START,
    }
    for commit, shown in ((sha(1), True), (sha(2), False)):
        with rig.service.database.write() as session:
            session.merge(Decision(**decision, commit=commit, verb="approve"))
        assert ("maintainer approved the build on 2026-01-01 12:00 UTC" in words(rig, path)) == shown


def test_log_keeps_its_text_and_loses_its_colours(rig, branch):
    path = build_run(rig, branch, log="\x1b[1;31merror:\x1b[0m real :: x\n\tbell\x07 \u202eevil")
    assert "error: real :: x\n\tbell\ufffd \ufffdevil" in rig.web.get(f"{path}/log").text


def test_addresses_of_nothing_are_not_found(rig, database):
    branch = Branch(rig)
    branch.record(0, image(1))
    with rig.service.database.write() as session:
        runs.add(session, branch.id, PollTask())
    numbers = ["0", "-1", "1", "x", "%00", "²", "9" * 19, "9" * 5000]
    paths = [f"{stem}/{number}" for stem in ("/runs", f"{HOME}/kernels", "/repos/org") for number in numbers]
    for path in [*paths, "/nothing", f"{HOME}?key=%00"]:
        assert "There is no such page" in words(rig, path, 404)


def test_uninstalled_repository_has_no_pages(rig, branch):
    path = build_run(rig, branch, state="done")
    with rig.service.database.write() as session:
        repositories.remove(session)
    assert [rig.web.get(each).status_code for each in (HOME, path)] == [404, 404]
    assert "org/solver" not in words(rig, "/")


def test_fault_gets_a_page_that_tells_nothing_of_it(rig, branch):
    branch.record(0, image(1))
    with rig.service.database.write() as session:
        session.execute(update(Point).values(snapshot=b"damaged"))
    assert words(rig, HOME, 500).endswith("The service's log has the cause. All repositories")


def test_every_page_has_the_security_headers(rig, branch):
    run = publish(rig, branch.repository.open_pull(), results.of_case("if-clause"))
    lists = [f"{HOME}/{name}" for name in ("commits", "compare", "runs", "acceptances")]
    for path in ("/", HOME, *lists, run, f"{run}/log", "/nothing"):
        headers = rig.web.get(path).headers
        assert re.match(r"default-src 'none';.* frame-ancestors 'none'", headers["Content-Security-Policy"])
        assert re.search(r"; script-src( 'sha256-\S+')+$", headers["Content-Security-Policy"])
        assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("private, no-store", "no-referrer")
    assert rig.web.get(f"{run}/result.json").headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.needs("chromium")
def test_chart_leads_to_the_commit_behind_a_step(rig, branch, page):  # noqa: F811
    base, head = (scan([path]) for path in case("scratch-grows"))
    branch.record_all([base, base, head, head])
    rig.start("serve", "--no-worker")
    page.goto(rig.url)
    page.get_by_role("link", name="org/solver").click()
    page.get_by_role("link", name="m_flow::step").first.click()
    plot = page.get_by_role("img", name="Scratch: between 0 and 4104 B, last 4104 B")
    before, after = (dot.bounding_box() for dot in plot.locator("circle").all())
    assert after["x"] > before["x"]
    assert after["y"] < before["y"]
    plot.locator("circle.bad").click()
    assert re.search("Change 2.*0 → 4104 B", page.locator("tr:target").inner_text())


@pytest.mark.needs("chromium")
def test_what_people_wrote_stays_text_and_fits_a_phone(rig, branch, page):  # noqa: F811
    odd = replace(kernel(), symbol=MARKUP + "x" * 200, binary=MARKUP, file=MARKUP)
    for number, kernels in enumerate([[odd, kernel()], [replace(odd, scratch=900)]]):
        branch.record(number, Snapshot(kernels=kernels), subject=MARKUP + "x" * 200, author=MARKUP + "x" * 200)
    branch.push(2, None, MARKUP, author=MARKUP)
    log = build_run(rig, branch, state="failed", note=MARKUP, log=MARKUP + "x" * 500)
    pull = branch.repository.open_pull(branch=MARKUP)
    run = publish(rig, pull, replace(results.judged([results.moved(odd, scratch=900)]), head=Side()))
    rig.deliver("issue_comment", pull.say(f"/kernelbot accept {MARKUP}"))
    rig.work()
    rig.start("serve", "--no-worker")
    paths = [f"?q={MARKUP}y", "/commits", f"/commits/{sha(1)}", f"/commits/{sha(2)}", "/compare", "/runs"]
    lists = [HOME + path for path in (*paths, "/acceptances")]
    page.set_viewport_size({"width": 360, "height": 700})
    for path in (HOME, *lists, worst_kernel(rig), log, f"{log}/log", run):
        page.goto(rig.url + path)
        assert MARKUP in page.locator("body").inner_text()
        assert page.locator("img").count() == 0
        assert page.locator("main").count() == page.locator("h1").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert page.locator(".decisions q").inner_text() == MARKUP
    assert page.locator("#kernels tbody tr").count() == 1  # The report's own script runs.


@pytest.mark.needs("chromium")
def test_pages_follow_the_colour_scheme(rig, page):  # noqa: F811
    rig.start("serve", "--no-worker")
    page.goto(rig.url)
    for scheme, colour in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(16, 19, 24)")):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == colour
