import pytest
from github import Auth

from kernelbot.github import accept_step, step
from kernelbot.github.client import connect
from tests.support.fake_github import FakeGitHub
from tests.support.verdicts import saved


@pytest.fixture
def hub():
    with FakeGitHub() as hub:
        yield hub
    assert hub.invalid == []


@pytest.fixture
def repository(hub):
    return hub.repository(allows_target_event=True)


@pytest.fixture
def pull(repository):
    return repository.open_pull()


@pytest.fixture
def client(hub, repository):
    """Waits on the fake's clock, so retries take no time."""
    return connect(hub.url, Auth.Token(hub.token()), repository.full_name, sleep=hub.sleep)


@pytest.fixture
def job(hub, tmp_path):
    def job(payload, event_name="pull_request", **options):
        return hub.job(tmp_path, event_name, payload, **options)

    return job


@pytest.fixture
def publish(job):
    """Runs the publishing step in a job of a new run, and gives the job."""

    def publish(payload, result, event_name="pull_request", key="", comment=None, status=False, **options):
        run = job(payload, event_name, **options)
        step.publish(run.environ, saved(result, run.folder), key, comment, status)
        return run

    return publish


@pytest.fixture
def wake(pull, job):
    """Runs the workflow that follows a change of the label."""
    return lambda **options: accept_step.accept(job(pull.label_run(), "workflow_run", **options).environ)


@pytest.fixture
def hear(job):
    return lambda payload, **options: accept_step.accept(job(payload, "issue_comment").environ, **options)
