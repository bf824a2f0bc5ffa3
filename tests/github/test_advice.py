"""A failed report advises only the ways of accepting that the repository's workflows hear."""

import pytest

from kernelbot.onboard import workflows
from tests.support import ROOT
from tests.support.fake_github import Fault
from tests.support.fake_github.world import new_sha
from tests.support.verdicts import failing

TODAYS = workflows.for_project("main", "docker")
RELEASED = {path.name: path.read_text() for path in (ROOT / "tests/stored/workflows-1.0").iterdir()}
COMMENT, LABEL = "comments `/kernelbot accept HEAD REASON`", "adds the label `kernelbot:accept`"
MISSING = "That works only once"
ONLY_COMMENTS = "on: issue_comment\njobs: {a: {steps: [{uses: lab/gate@v2, with: {mode: accept}}]}}"
REUSED = "on: [issue_comment, workflow_run]\njobs: {a: {uses: lab/ci/.github/workflows/kernelbot.yml@v1}}"
UNRELATED = "on: issue_comment # mode: accept\njobs: {a: {steps: [{run: 'true'}]}}"

CASES = {
    "today's": (TODAYS, {COMMENT, LABEL}),
    "renamed": ({"gpu.yaml": TODAYS["kernelbot-accept.yml"]}, {COMMENT, LABEL}),
    "as Windows saves them": ({"a.yml": "\ufeff" + ONLY_COMMENTS.replace("\n", "\r\n")}, {COMMENT}),
    "reusable": ({"a.yml": REUSED}, {COMMENT, LABEL}),
    "1.0's": (RELEASED, {COMMENT, LABEL, MISSING}),
    "none": ({}, {COMMENT, LABEL, MISSING}),
    "others": ({"a.yml": UNRELATED, "b.yml": "on: [", "c.yml.off": ONLY_COMMENTS}, {COMMENT, LABEL, MISSING}),
}


def advice(pull):
    body = pull.comments[0]["body"].replace(f"accept {pull.head[:7]}", "accept HEAD")
    return {phrase for phrase in (COMMENT, LABEL, MISSING) if phrase in body}


@pytest.mark.parametrize(("files", "phrases"), CASES.values(), ids=CASES)
def test_it_follows_the_default_branchs_workflows(pull, publish, files, phrases):
    pull.repository.files["main"] = {f".github/workflows/{name}": text for name, text in files.items()}

    publish(pull.event(), failing())

    assert advice(pull) == phrases


def test_a_fork_is_sent_to_the_comment_since_a_labels_run_may_await_approval(repository, publish):
    repository.files["main"] = {f".github/workflows/{name}": text for name, text in TODAYS.items()}
    pull = repository.open_pull(fork=True)

    own = publish(pull.event(), failing())
    publish(pull.run().finish(), failing(), "workflow_run")

    assert advice(pull) == {COMMENT}
    assert ("/kernelbot accept" in own.summary, LABEL in own.summary) == (True, False)


def test_workflows_that_cannot_be_read_are_not_called_missing(hub, pull, publish):
    hub.fail("POST", "/graphql", Fault(403))

    publish(pull.event(), failing())

    assert advice(pull) == {COMMENT, LABEL}


def test_a_merge_group_sends_its_reader_to_the_pull_request(pull, publish):
    publish(pull.enqueue(group := new_sha()), failing(), "merge_group")

    summary = pull.repository.check(group)["output"]["summary"]
    assert "updates the pull request" in summary
    assert "/kernelbot accept" not in summary
