import random

import pytest
from msgspec import structs

from kernelbot.compare import acceptance
from kernelbot.github import artifacts, news, runs, step
from kernelbot.github.errors import Forbidden
from kernelbot.github.events import read_event
from kernelbot.github.publishing import Options
from kernelbot.github.target import ACCEPT_LABEL, Target
from kernelbot.model.documents import encode
from kernelbot.model.result import Acceptance, Repair
from kernelbot.settings.schema import Policy, Rule
from tests.support import ROOT
from tests.support.fake_github import Fault
from tests.support.fake_github.server import WITH_STATUSES, WRITE
from tests.support.fake_github.world import new_sha
from tests.support.verdicts import built_at, failing, passing, saved, skipped

LAX = '[[policy.rule]]\nkernel = "*"\nignore = true'


@pytest.fixture
def pull(repository):
    return repository.open_pull(fork=True)


@pytest.fixture
def follow(job):
    """Runs the second workflow, once `run` has uploaded `result` and ended."""

    def follow(run, result=None, conclusion="success", **options):
        if result:
            run.upload(encode(result))
        return step.publish_run(job(run.finish(conclusion), "workflow_run", **options).environ)

    return follow


def test_a_forks_result_reaches_its_own_pull_request(repository, pull, follow):
    namesake = repository.open_pull(pull.head, fork=True)
    namesake.source = repository.hub.repository("outsider/other")
    repository.pulls = {1: namesake, 2: pull}
    namesake.number, pull.number = 1, 2

    follow(pull.run(), built_at(pull.merge_commit, failing()), "failure")

    assert (len(pull.comments), namesake.comments) == (1, [])
    assert pull.check()["output"]["title"] == "1 GPU kernel regressed"


def test_dependabots_result_is_published_too(repository, follow):
    pull = repository.open_pull(author="dependabot[bot]")

    follow(pull.run(), passing())

    assert (len(pull.comments), pull.check()["conclusion"]) == (1, "success")


@pytest.mark.parametrize(
    ("base_settings", "conclusion"), [({".kernelbot.toml": 'build = "make"'}, "failure"), ({}, "success")]
)
def test_the_bases_policy_judges_and_heads_only_while_it_has_none(repository, pull, follow, base_settings, conclusion):
    repository.files = {"main": base_settings, pull.head: {".kernelbot.toml": LAX}}

    follow(pull.run(), failing(policy=Policy(rules=(Rule(ignore=True),))))

    assert pull.check()["conclusion"] == conclusion


def test_the_publish_command_judges_again_after_a_workflow_run(pull, publish):
    publish(pull.run().finish(), failing(policy=Policy(report_only=True)), "workflow_run")

    assert (len(pull.comments), pull.check()["conclusion"]) == (1, "failure")


def test_an_acceptance_in_the_artifact_is_not_believed(pull, follow):
    claimed = Acceptance("maintainer", "2026-01-01T00:00:00Z", None, pull.head, acceptance.figures(failing()))

    follow(pull.run(), acceptance.accept(failing(), claimed))

    assert pull.check()["conclusion"] == "failure"


def test_a_maintainer_can_accept_after_the_artifact_expired(pull, wake, follow):
    follow(run := pull.run(), failing())
    run.artifacts[0].expired = True

    pull.label(ACCEPT_LABEL)
    wake()
    follow(run)

    assert pull.check()["conclusion"] == "neutral"


@pytest.mark.parametrize(
    ("settings", "files", "conclusion"),
    [
        ('paths = ["src/"]', ["README.md"], "success"),
        ('paths = ["src/"]', [*(f"docs/{page}.md" for page in range(150)), "src/flow.f90"], "failure"),
        ('paths = ["src/"]', [("src/flow.f90", "attic/flow.f90")], "failure"),
        ('paths = ["src/"]', [*(f"docs/{page}.md" for page in range(3000)), "src/flow.f90"], "failure"),
        ("", ["README.md"], "failure"),
    ],
    ids=["docs-only", "source-on-a-later-page", "source-moved-away", "more-than-github-lists", "no-paths"],
)
def test_a_skipped_build_is_held_against_the_bases_paths(repository, pull, follow, settings, files, conclusion):
    repository.files["main"], pull.files = {".kernelbot.toml": settings}, files

    follow(pull.run(), skipped())

    assert pull.check()["conclusion"] == conclusion


def test_a_result_of_another_commit_fails_the_check(pull, follow):
    follow(pull.run(), built_at(new_sha(), passing()))

    assert pull.check()["conclusion"] == "failure"


@pytest.mark.parametrize(
    ("upload", "reason"),
    [
        (lambda run: None, "ended as `cancelled` and left no result"),
        (lambda run: run.upload(b"{"), "is not a result"),
        (lambda run: run.upload(encode(passing()), file="other.json"), "holds no readable result.json"),
        (lambda run: setattr(run.upload(b""), "archive", b"no zip"), "holds no readable result.json"),
        (lambda run: setattr(run.upload(encode(passing())), "expired", True), "has expired"),
        (lambda run: run.upload(b" " * (3 << 20) + encode(passing())), "larger than 2 MiB"),
        (lambda run: run.upload(random.Random(0).randbytes(3 << 19)), "larger than 1 MiB"),
        (lambda run: [run.upload(b"", f"kernelbot-result-{key}") for key in range(65)], "more than 64 results"),
    ],
    ids=["none", "not-json", "wrong-file", "not-zip", "expired", "inflates", "large", "too-many"],
)
def test_an_unusable_artifact_fails_the_check(monkeypatch, pull, follow, upload, reason):
    monkeypatch.setattr(news, "MAX_RESULT_BYTES", 2 << 20)
    monkeypatch.setattr(artifacts, "MAX_ARCHIVE_BYTES", 1 << 20)
    upload(run := pull.run())

    follow(run, conclusion="cancelled")

    assert pull.check()["conclusion"] == "failure"
    assert reason in pull.check()["output"]["summary"]


def test_wrong_settings_on_the_base_fail_the_check_by_name(repository, pull, follow):
    repository.files["main"] = {".kernelbot.toml": "polcy = 1"}

    follow(pull.run(), passing())

    assert pull.check()["conclusion"] == "failure"
    assert "`polcy` is not a setting" in pull.check()["output"]["summary"]


@pytest.mark.parametrize("permission", ["actions", "contents"])
def test_a_missing_permission_is_named_and_the_check_ends(pull, follow, permission):
    with pytest.raises(Forbidden, match=f"Add `{permission}: read`"):
        follow(pull.run(), passing(), permissions=WRITE | {permission: None})

    assert pull.check()["conclusion"] == "failure"


def test_keys_come_from_the_artifacts_and_from_the_checks_that_were_started(repository, pull, job, follow):
    run = pull.run()
    step.start(job(run.event(), "workflow_run").environ, "died")
    run.upload(encode(passing()), "kernelbot-result-gfx90a")
    run.upload(encode(passing()), "kernelbot-result-`x` -->")
    run.upload(b"", "build-logs")

    follow(run)

    conclusions = {check["name"]: check["conclusion"] for check in repository.check_runs}
    assert conclusions == {"kernelbot / died": "failure", "kernelbot / gfx90a": "success"}


MATRIX = (ROOT / "examples/workflows/matrix.yml").read_text()
BASIC = (ROOT / "examples/workflows/basic.yml").read_text()
MIXED = MATRIX + "  host:\n    steps: [{uses: org/kernelbot@v1}]\n"
REUSED = "on: pull_request\njobs: {gpu: {uses: lab/ci/.github/workflows/gpu.yml@v1}}"


@pytest.mark.parametrize(
    ("workflow", "keys", "conclusions"),
    [
        (MATRIX, ["gfx90a", "gfx942"], {"kernelbot / gfx90a": "success", "kernelbot / gfx942": "success"}),
        (MATRIX, [], {}),
        (BASIC, [""], {"kernelbot": "success"}),
        (BASIC, [], {"kernelbot": "failure"}),
        (MIXED, ["gfx90a"], {"kernelbot": "failure", "kernelbot / gfx90a": "success"}),
        (REUSED, ["gfx90a"], {"kernelbot / gfx90a": "success"}),
        (REUSED, [], {"kernelbot": "failure"}),
    ],
    ids=["matrix", "matrix-died", "basic", "basic-died", "job-without-a-key-died", "reused", "reused-died"],
)
def test_there_is_a_check_without_a_key_only_for_a_job_without_one(pull, job, follow, workflow, keys, conclusions):
    repository, run = pull.repository, pull.run()
    repository.files["main"] = {run.path: workflow}

    step.start(job(run.event(), "workflow_run", permissions=WITH_STATUSES).environ, status=True)
    for key in keys:
        run.upload(encode(passing()), Target(pull.head, key=key).artifact_name)
    follow(run, permissions=WITH_STATUSES)

    assert {check["name"]: check["conclusion"] for check in repository.check_runs} == conclusions
    assert len(pull.comments) == len(conclusions)
    assert pull.status() != "pending"


def test_what_the_run_published_itself_stands(hub, repository, job, follow):
    pull = repository.open_pull()
    run, result = pull.run(), failing(policy=Policy(report_only=True))
    own = job(pull.event(), GITHUB_RUN_ID=run.id)
    step.publish(own.environ, saved(result, own.folder), comment="never")

    follow(run, result)

    assert (pull.check()["conclusion"], pull.comments) == ("neutral", [])


def test_the_run_of_an_older_head_ends_its_check_and_leaves_the_comment(pull, follow):
    old = pull.run()
    pull.push()
    follow(pull.run(), failing())

    follow(old, passing())

    assert (pull.repository.check(old.head_sha)["conclusion"], pull.check()["conclusion"]) == ("success", "failure")
    assert "1 GPU kernel regressed" in pull.comments[0]["body"]


def test_the_check_ends_although_the_pull_request_was_closed(pull, job, follow):
    step.start(job((run := pull.run()).event(), "workflow_run").environ)
    pull.state = "closed"

    follow(run, conclusion="cancelled")

    assert (pull.check()["conclusion"], pull.comments) == ("failure", [])


@pytest.mark.parametrize(("trigger", "conclusion"), [("push", "success"), ("pull_request", "action_required")])
def test_a_run_that_compared_nothing_gets_no_check(pull, follow, trigger, conclusion):
    assert follow(pull.run(trigger=trigger), conclusion=conclusion) == []
    assert pull.check() is None


def test_a_merge_groups_run_is_published_on_the_group(pull, follow):
    group = pull.enqueue()["merge_group"]
    branch = group["head_ref"].removeprefix("refs/heads/")

    follow(pull.run(trigger="merge_group", head_sha=group["head_sha"], head_branch=branch), passing())

    assert (pull.repository.check(group["head_sha"])["conclusion"], pull.comments) == ("success", [])


def test_a_download_that_breaks_off_is_tried_with_a_fresh_url(hub, client, pull, job):
    (run := pull.run()).upload(encode(passing()))
    hub.fail("GET", "/storage/", Fault(None, stored=True), times=2)
    finished = read_event(job(run.finish(), "workflow_run").environ).workflow_run

    [published] = runs.publish_run(client, finished, lambda *_: Options())

    assert (published.news.verdict, pull.check()["conclusion"]) == ("pass", "success")


@pytest.mark.parametrize("typo", ["polcy = 1", "build: make"])
@pytest.mark.parametrize(("more_scratch", "conclusion"), [(0, "neutral"), (500, "failure")])
def test_a_repair_of_the_bases_settings_is_judged_under_what_is_sound_of_them(
    repository, pull, follow, typo, more_scratch, conclusion
):
    repository.files = {"main": {".kernelbot.toml": f"{typo}\npolicy.allow.scratch = 4200"}}
    repository.files[pull.head] = {".kernelbot.toml": LAX}

    follow(pull.run(), structs.replace(failing(more_scratch), repairs=(Repair("polcy", "It is not a setting."),)))

    assert pull.check()["conclusion"] == conclusion


def test_no_build_may_be_skipped_under_broken_settings(repository, pull, follow):
    repository.files["main"], pull.files = {".kernelbot.toml": 'polcy = 1\npaths = ["src/"]'}, ["README.md"]

    follow(pull.run(), structs.replace(skipped(), repairs=(Repair("polcy", "It is not a setting."),)))

    assert pull.check()["conclusion"] == "failure"
