"""The workflows that a project has, and those that `kernelbot init` writes, as in examples/workflows."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelbot.action.inputs import ContainerChoice, Mode
from kernelbot.git.origin import PLACEHOLDER_ACTION
from kernelbot.github.target import CHECK_NAME

_templates = Environment(
    loader=PackageLoader("kernelbot.onboard"),
    variable_start_string="<<",
    variable_end_string=">>",
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=StrictUndefined,
)
_templates.filters["check_name"] = lambda key: f"`{CHECK_NAME} / {key}`"
_templates.filters["quoted"] = lambda text: json.dumps(_without_expressions(text), ensure_ascii=False)

Table = dict[str, Any]


def for_project(
    branch: str,
    container: ContainerChoice,
    action: str = PLACEHOLDER_ACTION,
    toolchain: Sequence[str] = (),
    packages: Sequence[str] = (),
) -> dict[str, str]:
    """By file name. A merge queue that is turned on later must not wait for a check that never comes."""
    return {
        "kernelbot.yml": _build(
            branch=branch, container=container, merge_queue=True, action=action, toolchain=toolchain, packages=packages
        ),
        "kernelbot-forks.yml": _render("forks", action=action),
        "kernelbot-accept.yml": _render("accept", action=action),
        "kernelbot-label.yml": _render("label"),
    }


def examples() -> dict[str, str]:
    return {
        "basic.yml": _build(),
        "merge-queue.yml": _build(merge_queue=True),
        "matrix.yml": _build(targets=("gfx90a", "gfx942")),
        "slurm.yml": _build(container="none", slurm=True),
        "forks.yml": _render("forks"),
        "accept.yml": _render("accept"),
        "label.yml": _render("label"),
    }


def _build(branch: str = "main", **changes: object) -> str:
    defaults = {
        "branch": branch,
        "container": "docker",
        "merge_queue": False,
        "targets": (),
        "slurm": False,
        "toolchain": (),
        "packages": (),
    }
    return _render("build", **defaults | changes)


def _without_expressions(text: str) -> str:
    """GitHub evaluates `${{` in any string, however it is quoted."""
    return text.replace("${{", "${{ '${{' }}")


def _render(name: str, **values: object) -> str:
    return _templates.get_template(f"{name}.yml.j2").render({"action": PLACEHOLDER_ACTION} | values)


class Workflow(NamedTuple):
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

    def steps(self) -> Iterator["Step"]:
        """Those that use the action. A copy of it may have any name, so its `mode` tells too."""
        for name, job in self.jobs.items():
            for step in map(_table, job["steps"] if isinstance(job.get("steps"), list) else []):
                action, given = str(step.get("uses", "")), _table(step.get("with"))
                has_our_mode = any(mode in re.findall(r"\w+", str(given.get("mode"))) for mode in get_args(Mode))
                if "kernelbot" in action.lower() or (has_our_mode and self.file.startswith("kernelbot")):
                    yield Step(self, name, action, {key.lower(): str(value) for key, value in given.items()})


class Step(NamedTuple):
    workflow: Workflow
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


def read(root: Path) -> list[Workflow]:
    return [_workflow(path) for path in sorted(root.glob(".github/workflows/*")) if path.suffix in (".yml", ".yaml")]


def is_placeholder(action: str) -> bool:
    return action.partition("@")[0] == PLACEHOLDER_ACTION.partition("@")[0]


def texts(value: object) -> list[str]:
    """Where a workflow takes a list, it takes one item too."""
    return [str(item) for item in value] if isinstance(value, list) else [value] if isinstance(value, str) else []


def _workflow(path: Path) -> Workflow:
    data = b""
    try:
        data = path.read_bytes()
        # This loader leaves `on` and `true` as the text that they are.
        table, problem = _table(yaml.load(data, yaml.BaseLoader)), None
    except (OSError, yaml.YAMLError, RecursionError) as error:
        table, problem = {}, _complaint(error)
    return Workflow(path.name, "kernelbot" in path.name or b"kernelbot" in data.lower(), table, problem)


def _complaint(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).partition("\n")[0]


def _table(value: object) -> Table:
    return value if isinstance(value, dict) else {}
