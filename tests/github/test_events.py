import pytest

from kernelbot.github.events import read_event
from kernelbot.github.target import Attempt, Target
from kernelbot.model.errors import BadInput


def test_a_pull_requests_check_goes_on_its_head_and_not_on_the_test_merge(pull, job):
    event = read_event(job(pull.event(), GITHUB_RUN_ID=7, GITHUB_RUN_ATTEMPT=2).environ)

    assert event.target == Target(pull.head, 1, merge_commit=pull.merge_commit, run=Attempt(7, 2))
    assert (event.base_ref, event.base_sha, event.from_fork, event.read_only) == ("main", None, False, False)


def test_a_merge_groups_branch_names_its_pull_request(repository, job):
    pull = repository.open_pull(base="release/pr-9-fix")

    event = read_event(job(pull.enqueue(), "merge_group").environ)

    assert (event.target.pull, event.base_ref, event.base_sha) == (1, "release/pr-9-fix", pull.base_commit)


def test_a_deleted_fork_is_still_a_fork(pull, job):
    payload = pull.event()
    payload["pull_request"]["head"]["repo"] = None

    assert read_event(job(payload).environ).from_fork


def test_a_forks_token_can_write_under_pull_request_target(repository, job):
    event = read_event(job(repository.open_pull(fork=True).event(), "pull_request_target").environ)

    assert (event.from_fork, event.read_only) == (True, False)


def test_an_unreadable_event_names_its_variable(pull, job):
    job = job(pull.event())
    (job.folder / "event.json").write_text("{")

    with pytest.raises(BadInput, match="GITHUB_EVENT_PATH"):
        read_event(job.environ)
