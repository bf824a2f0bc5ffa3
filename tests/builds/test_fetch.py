import pytest

from kernelbot.git.clone import Clone, holds_credentials
from kernelbot.git.repository import Repository
from tests.support import commit, git, hosting
from tests.support.fake_github import FakeGitHub
from tests.support.hosting import Project


def pin(folder, url):
    commit(folder, {".gitmodules": f'[submodule "lib"]\npath = lib\nurl = {url}'})
    git(folder, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    git(folder, "commit", "--message=Pin")
    return git(folder, "rev-parse", "HEAD")


def test_token_is_not_sent_to_a_submodule_on_another_server(tmp_path):
    with FakeGitHub(blueprints=[hosting.api]) as hub, FakeGitHub(blueprints=[hosting.api]) as other:
        project = Project(hub, tmp_path / "solver", {})
        library = Project(other, tmp_path / "library", {}, "org/library")
        token = hub.token()
        other.tokens[token] = hub.tokens[token]  # Were it sent, git would go on from listing to fetching.
        clone = Clone.create(tmp_path / "clone", project.repository.html_url, hub.web_url, token)

        [error] = clone.submodules(clone.commit(pin(project.folder, library.repository.html_url)))

    assert "cannot be fetched" in str(error)
    assert {method for method, _ in other.requests} == {"GET"}


def test_submodule_cannot_name_a_folder_of_the_runner(tmp_path):
    commit(tmp_path / "private", {})
    pinned = pin(tmp_path / "solver", tmp_path / "private")
    clone = Clone.create(tmp_path / "clone", str(tmp_path / "solver"), "http://127.0.0.1", None)

    [error] = clone.submodules(clone.commit(pinned))

    assert "transport 'file' not allowed" in str(error)


def test_ancestor_that_a_shallow_history_offers_is_not_taken_for_the_merge_base(tmp_path):
    origin = tmp_path / "origin"
    root = commit(origin, {"a": "0"})
    nearest = commit(origin, {"a": "1"})
    git(origin, "switch", "--create", "side", root)
    commit(origin, {"side": ""})
    git(origin, "switch", "--create", "change", nearest)
    for number in range(4):
        commit(origin, {"b": str(number)})
    git(origin, "merge", "--no-edit", "side")
    git(origin, "switch", "main")
    git(tmp_path, "clone", "--depth=3", "--no-single-branch", f"file://{origin}", "checkout")
    tip, head = (git(origin, "rev-parse", branch) for branch in ("main", "change"))
    assert git(tmp_path / "checkout", "merge-base", tip, head) == root

    clone = Clone.create(tmp_path / "clone", str(origin), "http://127.0.0.1", None)
    clone.borrow(Repository(tmp_path / "checkout"))

    assert clone.merge_base(tip, head) == nearest


def test_sparse_checkout_lends_nothing_so_that_every_file_is_there(tmp_path):
    head = commit(tmp_path / "origin", {"src/flow.f90": "end"})
    git(tmp_path / "origin", "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", "--sparse", f"file://{tmp_path}/origin", "checkout")

    clone = Clone.create(tmp_path / "clone", str(tmp_path / "origin"), "http://127.0.0.1", None)
    clone.borrow(Repository(tmp_path / "checkout"))

    assert clone.repository.read(clone.commit(head), "src/flow.f90") == b"end"


@pytest.mark.parametrize(
    ("key", "value", "held"),
    [
        ("includeIf.gitdir:/work/.git.path", "/temp/git-credentials-1f3a.config", True),
        ("core.sshCommand", "ssh -i /temp/key", True),
        ("remote.origin.url", "https://x-access-token:secret@example.invalid/org/solver", True),
        ("remote.origin.url", "https://example.invalid/org/solver", False),
    ],
)
def test_each_way_of_storing_credentials_is_noticed(tmp_path, key, value, held):
    commit(tmp_path, {})
    git(tmp_path, "config", key, value)

    assert holds_credentials(Repository(tmp_path)) == held
