"""Repositories to run `kernelbot compare` in. A project's build copies a committed fixture, and counts its runs."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support import case, commit, git, kernelbot

BASE, REGRESSED = case("scratch-grows")


def settings(**values):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def compare(repository, *flags, base="main", env=None):
    """The result's JSON, with the exit code and standard error added."""
    done = kernelbot("compare", "--base", base, "--format", "json", *flags, cwd=repository, env=env)
    return json.loads(done.stdout or "{}") | {"exit": done.returncode, "stderr": done.stderr}


def codes(result):
    return [finding["code"] for finding in result["findings"]]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def is_running(pid_file):
    try:
        return Path("/proc", pid_file.read_text().strip(), "stat").read_text().split()[2] != "Z"
    except OSError:
        return False


class Project:
    """The base is on `main`, and `change` is checked out. Each commit's `side` file says which it is."""

    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "project"
        self.work = folder / "work"
        self._record = folder / "builds"
        self.build = f"cat side >>{self._record}; cp kernels.bin app"
        self.settings = {"build": self.build, "binaries": ["app"], "work-dir": str(self.work), "stabilize": "off"}
        files = {"kernels.bin": BASE, "side": "base\n", ".kernelbot.toml": settings(**self.settings)}
        self.base = commit(self.root, files)
        git(self.root, "switch", "-c", "change")
        self.head = commit(self.root, {"side": "head\n"})

    def change(self, files):
        self.head = commit(self.root, files)

    def change_settings(self, **overrides):
        self.change({".kernelbot.toml": settings(**self.settings | overrides)})

    def change_both(self, files):
        """Commits to `main`, and merges that into the change."""
        git(self.root, "switch", "main")
        self.base = commit(self.root, files)
        git(self.root, "switch", "change")
        git(self.root, "merge", "--no-edit", "main")

    def compare(self, *flags, **keywords):
        return compare(self.root, *flags, **keywords)

    def start(self, *flags):
        command = [sys.executable, "-m", "kernelbot", "compare", "--base", "main", "--format", "json", *map(str, flags)]
        command = ["env", "--default-signal=HUP", *command]  # The tests may themselves run under `nohup`.
        return subprocess.Popen(command, cwd=self.root, env=os.environ, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def builds(self):
        """The sides that were built since the last call."""
        sides = self._record.read_text().split() if self._record.exists() else []
        self._record.unlink(missing_ok=True)
        return sides
