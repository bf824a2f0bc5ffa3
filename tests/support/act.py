"""Runs a workflow under act, in a network namespace whose only server is the fake GitHub.

act opens a socket to a public address and looks for Docker's when it starts, so it never runs outside one.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from werkzeug.serving import make_server

from tests.support import ROOT

WHEELS = ROOT / ".tools/wheels"

# Opens the fake's port inside the namespace, hands the socket out to be served, and becomes act.
_INSIDE = """
import os, socket, subprocess, sys
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b"."], [listener.fileno()])
os.execvp("act", ["act", *sys.argv[3:]])
"""

_UPLOAD_STAND_IN = """
inputs: {name: {}, path: {}, if-no-files-found: {}, overwrite: {}}
runs:
  using: composite
  steps:
    - shell: bash
      run: >-
        curl -fsS -T "${{ inputs.path }}"
        "$GITHUB_API_URL/uploads/$GITHUB_REPOSITORY/$GITHUB_RUN_ID/${{ inputs.name }}"
"""


def copy_of_the_action(folder):
    """act packs up the whole folder, so this leaves out the tools and the virtual environment."""
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("action.yml", "pyproject.toml", "Dockerfile", "apptainer.def"):
        shutil.copy(ROOT / name, folder)
    return folder


def act(action, project, workflow, event_name, payload, run=None):
    """`run` is the fake's workflow run that takes uploads. Without it, no action but checkout is available."""
    hub, folder = project.repository.hub, Path(tempfile.mkdtemp(dir=project.folder.parent))
    own = {"GITHUB_RUN_ID": run.id} if run else {}
    variables = hub.job(folder, event_name, payload, _permissions(workflow), **own).environ
    on_main = event_name in ("workflow_run", "issue_comment")
    checkout = project.check_out(folder / "checkout", "main" if on_main else variables["GITHUB_SHA"])
    (folder / "workflow.yml").write_text(workflow)
    (folder / "event.json").write_text(json.dumps(payload))
    arguments = [event_name, "-W", folder / "workflow.yml", "-e", folder / "event.json"]
    arguments += ["-P", "self-hosted=-self-hosted", "-P", "ubuntu-latest=-self-hosted"]
    arguments += ["--local-repository", f"org/kernelbot@v1={action}", "-s", f"GITHUB_TOKEN={variables['GITHUB_TOKEN']}"]
    arguments += ["--no-cache-server", "--container-daemon-socket", "-", "--action-offline-mode", "--pull=false"]
    for name in ("GITHUB_API_URL", "GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"):
        arguments += ["--env", f"{name}={variables[name]}"]
    if run:
        upload = yaml.safe_load((ROOT / "src/kernelbot/action/upload.yml").read_text())["runs"]["steps"][0]["uses"]
        (folder / "action.yml").write_text(_UPLOAD_STAND_IN)
        arguments += ["--local-repository", f"{upload}={folder}"]
    home = folder.parent  # The same in each run, as on a runner, since it is in the cache's key.
    env = {"ACT_DISABLE_VERSION_CHECK": "1", "DOCKER_HOST": f"unix://{home}/none.sock", "HOME": str(home)}
    env |= {"XDG_CONFIG_HOME": str(folder), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS)}
    done = _in_namespace(hub, arguments, checkout, env)
    print(done.stdout)
    return done


def _permissions(workflow):
    """act has one token for all jobs, so it gets the most that any of them asks for."""
    asked = [pair for job in yaml.safe_load(workflow)["jobs"].values() for pair in job.get("permissions", {}).items()]
    return dict(sorted(asked, key=lambda pair: pair[1] == "write"))


def _in_namespace(hub, arguments, cwd, env):
    port = urlsplit(hub.url).port
    outside, inside = socket.socketpair()
    unshare = ["unshare", "-n", *(["-r"] if os.geteuid() else [])]
    command = [*unshare, sys.executable, "-c", _INSIDE, *map(str, (inside.fileno(), port, *arguments))]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with (
        outside,
        subprocess.Popen(command, cwd=cwd, env=os.environ | env, pass_fds=[inside.fileno()], **streams) as process,
    ):
        inside.close()
        [listener] = socket.recv_fds(outside, 1, 1)[1]
        server = make_server("127.0.0.1", port, hub.app, threaded=True, fd=listener)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        output = process.communicate()[0]
        server.shutdown()
        os.close(listener)
    return subprocess.CompletedProcess(command, process.returncode, output)
