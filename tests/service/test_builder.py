"""Repositories that the service builds itself."""

import math

import pytest

from kernelbot.service.store.tables import Decision, Point
from kernelbot.service.worker import Worker
from tests.support import SOURCES, cliff, docker, git
from tests.support.built import BUILDER, REGRESSION, Built, conclusion, said
from tests.support.fake_github import apps
from tests.support.projects import is_running, settings
from tests.support.service import eventually


@pytest.fixture
def built(rig):
    return Built(rig)


def command(rig, pull, text, by="maintainer"):
    rig.deliver("issue_comment", pull.say(text, by))
    rig.work()


@pytest.mark.needs("gpu-flang")
def test_real_fortran_build_fails_is_accepted_and_stays_accepted_when_run_again(rig):
    rig.configure(BUILDER)
    base, head = ({it.name: it for it in (SOURCES / "scratch-grows" / side).iterdir()} for side in ("base", "head"))
    project = rig.project(base | {".kernelbot.toml": settings(build="sh build.sh", binaries="app", stabilize="off")})
    rig.start("serve")
    pull = project.open_pull(head)
    rig.deliver("pull_request", pull.event("opened"))
    (comment,) = eventually(lambda: said(pull))
    assert conclusion(pull) == "failure"
    assert "1 GPU kernel regressed" in comment
    assert f"/blob/{pull.head}/flow.f90#L16" in comment

    rig.deliver("issue_comment", pull.say("/kernelbot accept The new limiter needs it"))
    eventually(lambda: conclusion(pull) == "neutral")
    rig.deliver("issue_comment", pull.say("/kernelbot rerun"))
    eventually(lambda: [run.state for run in rig.runs("build") if run.pull] == ["done", "done"])
    (comment,) = said(pull)
    assert conclusion(pull) == "neutral"
    assert "The new limiter needs it" in comment


def test_merge_base_is_built_once_and_heads_of_later_pushes_alone(rig, built, database):
    pull = built.open_pull()
    built.project.commit({"kernels.txt": "main has moved on"})
    rig.work()
    assert (conclusion(pull), built.sides()) == ("failure", ["head", "base"])
    built.push(pull, {"notes": "more"})
    rig.deliver("pull_request", pull.event())
    rig.work()
    assert (conclusion(pull), built.sides(), len(said(pull))) == ("failure", ["head"], 1)
    assert list((rig.folder / "work").iterdir()) == []


def test_build_has_no_key_and_no_token(rig, monkeypatch):
    for name, value in rig.environ.items():
        monkeypatch.setenv(name, value)
    seen = rig.folder / "seen"
    built = Built(rig, prepare=f"env >>{seen}; grep -rah '' {rig.folder}/work >>{seen}")
    built.open_pull()
    rig.work()
    text = seen.read_text(errors="replace")
    assert "PATH=" in text
    assert "repositoryformatversion" in text
    secrets = [*rig.hub.tokens, rig.hub.bot.webhook_secret, apps.private_key().splitlines()[1], "app.pem", "service.db"]
    assert [secret for secret in [*secrets, "Authorization"] if secret in text] == []


@pytest.mark.needs("buildah", "unshare")
def test_build_in_a_container_cannot_open_the_key_or_the_database(rig, tmp_path, monkeypatch):
    for name, value in (docker.install(tmp_path / "engine") | rig.environ | {"FFLAGS": "-O3"}).items():
        monkeypatch.setenv(name, value)
    look = f"ls {rig.folder}/app.pem {rig.folder}/service.db || true; env"
    built = Built(rig, build=f"{look}; cp kernels.bin app")
    rig.configure(BUILDER.replace("none", "docker") + 'image = "kernelbot-default"\nvariables = ["FFLAGS"]')
    pull = built.open_pull()
    rig.work()
    log = rig.runs("build")[0].log
    assert "1 GPU kernel regressed" in said(pull)[0]
    assert all(text in log for text in ("app.pem': No such file", "service.db': No such file", "FFLAGS=-O3"))
    assert rig.hub.bot.webhook_secret not in log


def test_git_gets_a_token_that_only_reads_the_repository_and_its_listed_submodules(rig, built):
    rig.repository("org/secret", private=True)
    submodule = rig.repository("org/mesh", private=True)
    rig.configure(BUILDER + 'submodules = ["org/mesh"]')
    built.open_pull()
    rig.work()
    last = list(rig.hub.tokens.values())[-1]
    assert (last.permissions, last.repositories) == ({"contents": "read"}, [built.repository, submodule])


def test_operators_setup_and_launcher_wrap_the_build(rig):
    built = Built(rig, build='test "$MODULE $QUEUE" = "rocm debug" && cp kernels.bin app', launcher="false")
    rig.configure(BUILDER + 'setup = "export MODULE=rocm"\nlauncher = "env QUEUE=debug"')
    pull = built.open_pull({"notes": "harmless"})
    rig.work()
    assert conclusion(pull) == "success"


def test_failed_build_fails_the_check_and_keeps_its_log(rig, built):
    pull = built.open_pull({"kernels.bin": None})
    rig.work()
    assert conclusion(pull) == "failure"
    assert "cannot stat 'kernels.bin'" in rig.runs("build")[0].log


def test_project_without_settings_is_told_what_to_write(rig):
    rig.configure(BUILDER)
    pull = rig.project({"README": "text"}).open_pull({"README": "more text"})
    rig.deliver("pull_request", pull.event("opened"))
    rig.work()
    assert conclusion(pull) == "failure"
    assert "`build` is not set" in said(pull)[0]


@pytest.mark.parametrize(("failures", "expected"), [(1, "success"), (math.inf, "failure")])
def test_fetch_is_tried_again_before_it_fails_the_check(rig, built, failures, expected):
    rig.hub.fail("GET", "/info/refs", times=failures)
    pull = built.open_pull({"notes": "harmless"})
    rig.work()
    assert pull.check()["status"] == "in_progress"
    for _ in range(2):
        rig.hurry()
        rig.work()
    assert conclusion(pull) == expected


def test_new_push_cancels_the_older_build(rig, built):
    built.hold.touch()
    pull = built.open_pull()
    older = pull.head
    rig.work(builds=0)
    with Worker(rig.service).running(3600):
        built.wait_until_held()
        assert pull.check()["status"] == "in_progress"
        held = built.pid.rename(rig.folder / "older")
        built.push(pull, {"notes": "more"})
        eventually(lambda: not is_running(held))
        built.hold.unlink()
        (comment,) = eventually(lambda: said(pull))
    assert pull.head[:7] in comment
    assert "cancelled" in built.repository.check(older)["output"]["summary"]
    assert next(run.state for run in rig.runs("build") if run.commit == older) == "cancelled"


def test_closing_cancels_the_build_and_reopening_starts_it(rig, built):
    pull = built.open_pull({"notes": "harmless"})
    rig.work(builds=0)
    pull.state = "closed"
    rig.deliver("pull_request", pull.event("closed"))
    rig.work()
    assert (conclusion(pull), built.sides()) == ("failure", [])
    pull.state = "open"
    rig.deliver("pull_request", pull.event("closed"))  # What a delivery says does not count.
    rig.work()
    assert conclusion(pull) == "success"


def test_fork_is_built_only_at_the_commit_that_was_approved(rig, built):
    pull = built.open_pull(fork=True)
    rig.work()
    command(rig, pull, "/kernelbot approve", by="outsider")
    command(rig, pull, "/kernelbot approve", by="triager")
    command(rig, pull, "/kernelbot rerun")
    command(rig, pull, "/kernelbot accept anyway")
    assert (conclusion(pull), built.sides()) == ("action_required", [])
    assert f"/kernelbot approve {pull.head}" in pull.check()["output"]["summary"]

    command(rig, pull, "/kernelbot approve")
    assert (conclusion(pull), built.sides()) == ("failure", ["head", "base"])
    assert [(it.verb, it.by, it.commit) for it in rig.rows(Decision)] == [("approve", "maintainer", pull.head)]
    assert not list((rig.folder / "cache").glob("*/heads/*"))

    built.push(pull, {"notes": "more"})
    rig.work()
    assert (conclusion(pull), built.sides()) == ("action_required", [])
    rig.deliver("check_run", built.repository.press(pull.check(), "approve"))
    rig.work()
    assert (conclusion(pull), built.sides()) == ("failure", ["head"])


@pytest.mark.parametrize("way", ["bare", "named", "button"])
@pytest.mark.parametrize("push_is_delivered", [True, False])
def test_approval_does_not_pass_to_a_commit_that_was_pushed_just_after(rig, built, way, push_is_delivered):
    pull = built.open_pull(fork=True)
    rig.work()
    rig.hub.sleep(-5)
    if way == "button":
        approval = "check_run", built.repository.press(pull.check(), "approve")
    else:
        approval = "issue_comment", pull.say(f"/kernelbot approve {pull.head[:7] if way == 'named' else ''}")
    built.project.push(pull, {"notes": "unread"})
    if push_is_delivered:
        rig.deliver("pull_request", pull.event())
    rig.deliver(*approval)
    rig.work()
    assert (built.sides(), rig.rows(Decision)) == ([], [])
    assert pull.head[:7] in said(pull)[0]


def test_approval_by_whole_commit_may_come_before_the_service_knows_it(rig, built):
    pull = built.project.open_pull(REGRESSION, fork=True)
    command(rig, pull, f"/kernelbot approve `{pull.head}`")
    assert conclusion(pull) == "failure"


def test_approval_that_names_another_commit_is_refused_however_late_it_comes(rig, built):
    pull = built.open_pull(fork=True)
    read = pull.head
    built.push(pull, {"notes": "unread"})
    rig.work()
    command(rig, pull, f"/kernelbot approve I have read {read[:8].upper()}.")
    assert (conclusion(pull), built.sides()) == ("action_required", [])
    assert "is not the head" in said(pull)[0]


def test_merged_head_enters_the_history_without_another_build(rig, built):
    pull = built.open_pull()
    rig.work()
    built.sides()
    git(built.project.folder, "branch", "--force", "main", pull.head)
    rig.deliver("push", built.repository.event(ref="refs/heads/main"))
    rig.work()
    assert ([(it.commit, it.subject) for it in rig.rows(Point)], built.sides()) == ([(pull.head, "Change")], [])


def test_of_queued_pushes_only_the_tip_is_built(rig, built):
    for side in ("first", "second"):
        built.project.commit({"side": f"{side}\n"})
        rig.deliver("push", built.repository.event(ref="refs/heads/main"))
        rig.work(builds=0)
    rig.work()
    assert built.sides() == ["second"]


def test_merge_group_honours_its_pull_requests_acceptance(rig, built):
    pull = built.open_pull()
    rig.work()
    command(rig, pull, "/kernelbot accept Known")
    rig.deliver("merge_group", pull.enqueue(pull.merge_commit))
    rig.work()
    check = built.repository.check(pull.merge_commit)
    assert (check["conclusion"], check["actions"], len(said(pull))) == ("neutral", [], 1)


def test_dissolved_merge_group_is_not_built(rig, built):
    pull = built.project.open_pull(REGRESSION)
    event = pull.enqueue(pull.merge_commit)
    rig.deliver("merge_group", event)
    rig.work(builds=0)
    built.repository.refs.clear()
    rig.deliver("merge_group", event | {"action": "destroyed"})
    rig.work()
    assert built.repository.check(pull.merge_commit)["conclusion"] == "failure"
    assert "head" not in built.sides()


def test_repository_that_the_operator_does_not_list_is_never_built(rig, built):
    rig.configure("")
    pull = built.open_pull()
    command(rig, pull, "/kernelbot approve")
    command(rig, pull, "/kernelbot rerun")
    rig.poll()
    assert (rig.runs("build"), built.sides()) == ([], [])


def test_change_that_crosses_the_cap_fails_with_the_line_to_paste(rig):
    rig.configure(BUILDER)
    project = rig.project(cliff.sources(16) | {".kernelbot.toml": settings(build=cliff.BUILD, binaries="app")})
    pull = project.open_pull(cliff.sources(28))
    rig.deliver("pull_request", pull.event("opened"))
    rig.work()

    assert conclusion(pull) == "failure"
    assert cliff.FLAG in said(pull)[0]
