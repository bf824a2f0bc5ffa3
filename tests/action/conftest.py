from functools import partial

import pytest

from tests.support import hosting
from tests.support.fake_github import FakeGitHub
from tests.support.hosting import COPY, Project, prebuilt
from tests.support.runner import ActionJob


@pytest.fixture
def hub():
    with FakeGitHub(blueprints=[hosting.api]) as hub:
        yield hub


@pytest.fixture
def project(hub, tmp_path):
    return Project(hub, tmp_path / "solver", prebuilt("scratch-grows", "base"))


@pytest.fixture
def regressing(project):
    return project.open_pull(prebuilt("scratch-grows", "head"))


@pytest.fixture
def job(project, tmp_path):
    """A job that uses the action and has not yet run."""
    return partial(ActionJob, project, tmp_path, **COPY)
