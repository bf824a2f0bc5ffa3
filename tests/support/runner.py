"""Runs the action's three steps as action.yml does, without the install. act.py runs action.yml itself."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support import ROOT

INPUTS = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]


class ActionJob:
    def __init__(self, project, folder, event_name, payload, permissions=None, env=None, variables=None, **inputs):
        """`env` is the workflow's own, and `variables` replace the runner's."""
        self.job = project.repository.hub.job(folder, event_name, payload, permissions, **variables or {})
        self.token = self.job.environ.pop("GITHUB_TOKEN")
        self.workspace = self.job.folder / "workspace"
        given = {name.replace("_", "-"): value for name, value in inputs.items()} | {"token": self.token}
        assert given.keys() <= INPUTS.keys()
        self.inputs = {name: spec.get("default", "") for name, spec in INPUTS.items()} | {"container": "none"} | given
        if self.inputs["mode"] in ("all", "build") and event_name not in ("workflow_run", "issue_comment"):
            project.check_out(self.workspace, self.job.environ["GITHUB_SHA"])
        self.workspace.mkdir(exist_ok=True)
        self.env = env or {}
        self.log = ""
        self.statuses = []

    @property
    def outputs(self):
        return self.job.outputs

    @property
    def failed(self):
        return any(self.statuses)

    def run(self):
        self.prepare()
        if self.outputs.get("build"):
            self.wait(self.start_build())
        if self.outputs.get("run"):
            self.report()
        return self

    def prepare(self):
        contexts = {"KERNELBOT_INPUTS": json.dumps(self.inputs), "KERNELBOT_WORKFLOW_ENV": json.dumps(self.env)}
        self.wait(self._start(["prepare"], contexts | {"KERNELBOT_SOURCE": str(ROOT)}))

    def start_build(self):
        return self._start(["build", self.outputs["run"]], {})

    def report(self):
        self.wait(self._start(["report", self.outputs["run"]], {"GITHUB_TOKEN": self.token}))

    def wait(self, process):
        output = process.communicate()[0]
        print(output)
        assert "Traceback" not in output
        self.log += output
        self.statuses.append(process.returncode)

    def result(self):
        return json.loads(Path(self.outputs["result"]).read_text())

    def _start(self, arguments, env):
        runner = {"GITHUB_WORKSPACE": str(self.workspace), "RUNNER_TEMP": str(self.job.folder)}
        return subprocess.Popen(
            [sys.executable, "-I", "-m", "kernelbot", "action", *arguments],
            cwd=self.workspace,
            env=os.environ | self.job.environ | runner | self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
