"""A project hosted on the fake GitHub, which serves it to git over HTTP and takes uploads for its runs."""

import base64
import gzip
import os
import subprocess

from flask import Blueprint, current_app, request

from tests.support import case, commit, git

api = Blueprint("hosting", __name__)


def prebuilt(name, side):
    """Files for a project whose build only copies a case's binary, so that no compiler is needed."""
    return {"kernels.bin": case(name)[side == "head"]}


COPY = {"build": "cp kernels.bin app", "binaries": "app", "stabilize": "off"}
"""The inputs that build `prebuilt`."""


class Project:
    """A private repository. `folder` is both where changes are made and what the server serves."""

    def __init__(self, hub, folder, files, name="org/solver"):
        self.folder = folder
        commit(folder, files, "Base")
        self.repository = hub.repository(name, folder=folder, private=True)

    def commit(self, files, branch="main"):
        known = git(self.folder, "branch", "--list", branch)
        git(self.folder, "switch", *([branch] if known else ["--create", branch, "main"]))
        return commit(self.folder, files)

    def merge(self, head):
        """A merge of `head` into main that is on no branch, as GitHub makes to test a pull request."""
        git(self.folder, "switch", "--detach", "main")
        git(self.folder, "merge", "--no-ff", "--no-edit", head)
        merge = git(self.folder, "rev-parse", "HEAD")
        git(self.folder, "update-ref", f"refs/pull/{merge}", merge)
        return merge

    def open_pull(self, files, fork=False, branch="change"):
        return self.push(self.repository.open_pull(fork=fork, branch=branch), files)

    def push(self, pull, files):
        head = self.commit(files, pull.branch)
        pull.base_commit = git(self.folder, "rev-parse", "main")
        pull.push(head, merge_commit=self.merge(head))
        return pull

    def check_out(self, folder, commit):
        """As actions/checkout does by default, less its stored credentials."""
        folder.mkdir()
        git(folder, "init")
        git(folder, "remote", "add", "origin", self.repository.html_url)
        git(folder, "fetch", "--depth=1", self.folder, f"{commit}:refs/remotes/pull/merge")
        git(folder, "checkout", "refs/remotes/pull/merge")
        return folder


@api.get("/<owner>/<name>/info/refs")
@api.post("/<owner>/<name>/git-upload-pack")
def upload_pack(owner, name):
    hub = current_app.extensions["hub"]
    basic = request.headers.get("Authorization", "").partition(" ")[2]
    if base64.b64decode(basic).decode().removeprefix("x-access-token:") not in hub.tokens:
        return "", 401, {"WWW-Authenticate": "Basic"}
    folder = hub.repositories[f"{owner}/{name.removesuffix('.git')}"].folder
    advertising = request.method == "GET"
    body = gzip.decompress(request.data) if request.content_encoding == "gzip" else request.data
    command = ["git", "upload-pack", "--stateless-rpc", *(["--advertise-refs"] if advertising else []), folder]
    env = os.environ | {"GIT_PROTOCOL": request.headers["Git-Protocol"]}
    answer = subprocess.run(command, input=body, env=env, capture_output=True, check=False).stdout
    return answer, {"Content-Type": f"application/x-git-upload-pack-{'advertisement' if advertising else 'result'}"}


@api.put("/uploads/<owner>/<name>/<int:run_id>/<artifact>")
def upload(owner, name, run_id, artifact):
    current_app.extensions["hub"].repositories[f"{owner}/{name}"].runs[run_id].upload(request.get_data(), artifact)
    return ""
