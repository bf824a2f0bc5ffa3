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
MISSING, REFUSED = "Neither works until", "which a public repository refuses"
ONLY_COMMENTS = "on: issue_comment\njobs: {a: {steps: [{uses: lab/gate@v2, with: {mode: accept}}]}}"
REUSED = "on: [issue_comment, workflow_run]\njobs: {a: {uses: lab/ci/.github/workflows/kernelbot.yml@v1}}"
UNRELATED = "on: issue_comment # mode: accept\njobs: {a: {steps: [{run: 'true'}]}}"

CASES = {
    "today's": (TODAYS, False, {COMMENT, LABEL}),
    "renamed": ({"gpu.yaml": TODAYS["kernelbot-accept.yml"]}, False, {COMMENT, LABEL}),
    "as Windows saves them": ({"a.yml": "\ufeff" + ONLY_COMMENTS.replace("\n", "\r\n")}, False, {COMMENT}),
    "reusable": ({"a.yml": REUSED}, False, {COMMENT, LABEL}),
    "1.0's, private": (RELEASED, True, {LABEL}),
    "1.0's, public": (RELEASED, False, {LABEL, REFUSED}),
    "none": ({}, False, {COMMENT, LABEL, MISSING}),
    "others": ({"a.yml": UNRELATED, "b.yml": "on: [", "c.yml.off": ONLY_COMMENTS}, True, {COMMENT, LABEL, MISSING}),
}


def advice(pull):
    body = pull.comments[0]["body"].replace(f"accept {pull.head[:7]}", "accept HEAD")
    return {phrase for phrase in (COMMENT, LABEL, MISSING, REFUSED) if phrase in body}


@pytest.mark.parametrize(("files", "private", "phrases"), CASES.values(), ids=CASES)
def test_it_follows_the_default_branchs_workflows(pull, publish, files, private, phrases):
    pull.repository.private = private
    pull.repository.files["main"] = {f".github/workflows/{name}": text for name, text in files.items()}

    publish(pull.event(), failing())

    assert advice(pull) == phrases


def test_workflows_that_cannot_be_read_are_not_called_missing(hub, pull, publish):
    hub.fail("POST", "/graphql", Fault(403))

    publish(pull.event(), failing())

    assert advice(pull) == {COMMENT, LABEL}


def test_a_merge_group_sends_its_reader_to_the_pull_request(pull, publish):
    publish(pull.enqueue(group := new_sha()), failing(), "merge_group")

    summary = pull.repository.check(group)["output"]["summary"]
    assert "updates the pull request" in summary
    assert "/kernelbot accept" not in summary
