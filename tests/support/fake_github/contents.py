"""Files and commits."""

import base64

from flask import Blueprint, request

from tests.support.fake_github.routing import found, route

api = Blueprint("contents", __name__)


@route(api, "GET", "/contents/<path:path>", "contents")
def get_file(repository, path):
    ref = request.args.get("ref", "main")
    text = repository.files.get(ref.removeprefix("refs/heads/"), {}).get(path)
    data = found(repository.git("show", f"{ref}:{path}") if text is None else text).encode()
    if len(data) > 1 << 20:
        return {"type": "file", "path": path, "encoding": "none", "content": ""}
    return {"type": "file", "path": path, "encoding": "base64", "content": base64.encodebytes(data).decode()}


@route(api, "GET", "/git/commits/<sha>", "contents")
def get_commit(repository, sha):
    parents = repository.parents.get(sha) or found(repository.git("show", "-s", "--format=%P", sha)).split()
    return {"sha": sha, "parents": [{"sha": parent} for parent in parents]}
