"""Files, commits and branches."""

import base64

from flask import Blueprint, request

from tests.support.fake_github.routing import error, found, paged, route

api = Blueprint("contents", __name__)


@route(api, "GET", "/contents/<path:path>", "contents")
def get_file(repository, path):
    ref = request.args.get("ref", "main")
    text = repository.files.get(ref.removeprefix("refs/heads/"), {}).get(path)
    data = found(repository.git("show", f"{ref}:{path}") if text is None else text).encode()
    if len(data) > 1 << 20:
        return {"type": "file", "path": path, "encoding": "none", "content": ""}
    return {"type": "file", "path": path, "encoding": "base64", "content": base64.encodebytes(data).decode()}


@route(api, "GET", "/git/ref/<path:ref>", "contents")
def get_ref(repository, ref):
    return found(_refs(repository).get(f"refs/{ref}"))


@route(api, "GET", "/git/matching-refs/<path:ref>", "contents")
def list_refs(repository, ref):
    return [each for name, each in _refs(repository).items() if name.startswith(f"refs/{ref}")]


def _refs(repository):
    listed = repository.git("for-each-ref", "--format=%(refname) %(objectname)") or ""
    commits = dict(map(str.split, listed.splitlines())) | repository.refs
    return {name: {"ref": name, "object": {"type": "commit", "sha": sha}} for name, sha in commits.items() if sha}


@route(api, "GET", "/git/commits/<sha>", "contents")
def get_commit(repository, sha):
    parents = repository.parents.get(sha) or found(repository.git("show", "-s", "--format=%P", sha)).split()
    return {"sha": sha, "parents": [{"sha": parent} for parent in parents]}


@route(api, "GET", "/commits", "contents")
def list_commits(repository):
    ancestry = found(repository.ancestry(_commit(repository, request.args.get("sha", "main"))) or None)
    return paged(ancestry, shown=repository.describe)


@route(api, "GET", "/compare/<basehead>", "contents")
def compare(repository, basehead):
    """The status is head's. The commits and files of the real answer are left out."""
    names = basehead.split("...")
    base, head = (set(found(repository.ancestry(_commit(repository, name)) or None)) for name in names)
    if base.isdisjoint(head):
        return error(404, "No common ancestor between {} and {}.".format(*names))
    status = "identical" if base == head else "ahead" if base < head else "behind" if head < base else "diverged"
    return {"status": status, "ahead_by": len(head - base), "behind_by": len(base - head)}


def _commit(repository, name):
    return repository.tip(name) or name
