"""Reads a project's workflow files, and finds the steps in them that use the action."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

import yaml

Mode = Literal["all", "start", "build", "publish", "accept", "flags"]
Table = dict[str, Any]

ACCEPTING_EVENTS = (
    "issue_comment",
    "workflow_run",
)  # Only these have a token that writes for a fork, and run none of it.


class WorkflowFile(NamedTuple):
    file: str
    mentions_kernelbot: bool
    table: Table
    problem: str | None = None  # Why it cannot be read.

    @property
    def name(self) -> str:
        return str(self.table.get("name") or f".github/workflows/{self.file}")

    @property
    def events(self) -> dict[str, Table]:
        """With the filters of each."""
        given = self.table.get("on")
        if isinstance(given, dict):
            return {event: _table(filters) for event, filters in given.items()}
        return {event: {} for event in texts(given)}

    @property
    def jobs(self) -> dict[str, Table]:
        return {name: _table(job) for name, job in _table(self.table.get("jobs")).items()}

    @property
    def may_accept(self) -> bool:
        """What a reusable workflow does can only be guessed from its name."""
        reused = " ".join(str(job.get("uses", "")) for job in self.jobs.values())
        calls_ours = re.search("kernelbot|accept", reused, re.IGNORECASE)
        return bool(calls_ours) or any("accept" in step.modes for step in self._every_step())

    def steps(self) -> Iterator["ActionStep"]:
        """Those that use the action. A copy of it may have any name, so its `mode` tells too."""
        for step in self._every_step():
            has_our_mode = "mode" in step.given and step.modes
            if "kernelbot" in step.action.lower() or (has_our_mode and self.file.startswith("kernelbot")):
                yield step

    def _every_step(self) -> Iterator["ActionStep"]:
        for name, job in self.jobs.items():
            for step in map(_table, job["steps"] if isinstance(job.get("steps"), list) else []):
                given = {key.lower(): str(value) for key, value in _table(step.get("with")).items()}
                yield ActionStep(self, name, str(step.get("uses", "")), given)


class ActionStep(NamedTuple):
    workflow: WorkflowFile
    job: str
    action: str
    given: dict[str, str]  # Its inputs, which may hold expressions.

    @property
    def place(self) -> str:
        return f"the job `{self.job}` in {self.workflow.file}"

    @property
    def modes(self) -> list[Mode]:
        """An expression may choose among several."""
        words = re.findall(r"\w+", self.given.get("mode", "").lower() or "all")
        return [mode for mode in get_args(Mode) if mode in words]

    @property
    def builds(self) -> bool:
        return bool({"all", "build"}.intersection(self.modes))

    @property
    def runs_at_github(self) -> bool:
        labels = texts(self.workflow.jobs[self.job].get("runs-on"))
        return len(labels) == 1 and bool(re.fullmatch(r"ubuntu-(latest|slim|[\d.]+)(-arm)?", labels[0]))

    @property
    def permissions(self) -> Table | str | None:
        """A job's own replace the workflow's. None leaves them to the repository's settings."""
        given = self.workflow.jobs[self.job].get("permissions", self.workflow.table.get("permissions"))
        return given if isinstance(given, dict | str) else None

    def is_open(self, name: str) -> bool:
        """Only the run can tell what this input will be."""
        return "${{" in self.given.get(name, "")


def parse(file: str, data: bytes) -> WorkflowFile:
    mentions_kernelbot = "kernelbot" in file or b"kernelbot" in data.lower()
    try:
        # This loader leaves `on` and `true` as the text that they are.
        return WorkflowFile(file, mentions_kernelbot, _table(yaml.load(data, yaml.BaseLoader)))
    except (yaml.YAMLError, RecursionError) as error:
        return WorkflowFile(file, mentions_kernelbot, {}, _complaint(error))


def is_workflow(file: str) -> bool:
    return file.endswith((".yml", ".yaml"))


def texts(value: object) -> list[str]:
    """Where a workflow takes a list, it takes one item too."""
    return [str(item) for item in value] if isinstance(value, list) else [value] if isinstance(value, str) else []


def _complaint(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).partition("\n")[0]


def _table(value: object) -> Table:
    return value if isinstance(value, dict) else {}
