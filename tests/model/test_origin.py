import json

import pytest

from kernelbot.git.origin import Origin, installed_from
from tests.support import commit, git

COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Gives the origin of an install for which pip recorded this."""

    def origin(**record):
        (folder := tmp_path / "site/kernelbot-9.dist-info").mkdir(parents=True, exist_ok=True)
        (folder / "METADATA").write_text("Name: kernelbot\nVersion: 9\n")
        if record:
            (folder / "direct_url.json").write_text(json.dumps(record))
        monkeypatch.syspath_prepend(folder.parent)
        return installed_from()

    return origin


@pytest.mark.parametrize(
    ("url", "requested", "ref"),
    [
        ("https://github.com/lab/kernelbot", "v1", "v1"),
        ("https://user:s3cret@github.com/lab/kernelbot.git", "refs/tags/v1.2", "v1.2"),
        ("https://user:s3@cret@GitHub.com/lab/kernelbot/", "", COMMIT),
        ("ssh://git@ssh.github.com:443/lab/kernelbot.git", COMMIT[:7], COMMIT),
        ("https://github.com/lab/kernelbot", "refs/pull/3/head", COMMIT),
    ],
)
def test_install_from_git(installed, url, requested, ref):
    origin = installed(url=url, vcs_info={"vcs": "git", "commit_id": COMMIT, "requested_revision": requested})

    assert origin == Origin("github.com", "lab/kernelbot", ref)


@pytest.mark.parametrize(
    "path", ["archive/refs/tags/v1.2.zip", "archive/v1.2.tar.gz?token=s3cret", "releases/download/v1.2/kernelbot.whl"]
)
def test_install_from_a_download(installed, path):
    origin = installed(url=f"https://github.com/lab/kernelbot/{path}", archive_info={})

    assert origin.action == "lab/kernelbot@v1.2"
    assert origin.page("docs/findings.md") == "https://github.com/lab/kernelbot/blob/v1.2/docs/findings.md"


def test_checkout_names_its_last_pushed_commit(installed, tmp_path):
    pushed = commit(tmp_path / "server")
    git(tmp_path, "clone", "server", "my clone")
    clone = tmp_path / "my clone"
    record = {"url": clone.as_uri(), "dir_info": {"editable": True}}
    assert installed(**record) is None

    git(clone, "remote", "set-url", "origin", "git@git.example.invalid:lab/gpu-gate.git")
    assert installed(**record) == Origin("git.example.invalid", "lab/gpu-gate", pushed)

    commit(clone, message="Not pushed")
    assert installed(**record).ref == pushed


def test_copy_inside_another_project_is_not_that_project(installed, tmp_path):
    commit(tmp_path / "solver", {"tools/kernelbot/pyproject.toml": ""})
    git(tmp_path / "solver", "remote", "add", "origin", "https://github.com/lab/solver")
    git(tmp_path / "solver", "update-ref", "refs/remotes/origin/main", "HEAD")

    assert installed(url=(tmp_path / "solver/tools/kernelbot").as_uri(), dir_info={}) is None


@pytest.mark.parametrize("record", [{}, {"url": "file:///wheels/kernelbot.whl", "archive_info": {}}])
def test_index_and_wheel_say_nothing(installed, record):
    assert installed(**record) is None
