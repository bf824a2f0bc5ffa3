"""The workflows that a project has, and those that `kernelbot init` writes, as in examples/workflows."""

import json
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelbot.action.inputs import ContainerChoice
from kernelbot.git.origin import PLACEHOLDER_ACTION
from kernelbot.github.target import CHECK_NAME
from kernelbot.github.workflows import WorkflowFile, is_workflow, parse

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
        "own-builds.yml": _render("own-builds"),
        "forks.yml": _render("forks"),
        "accept.yml": _render("accept"),
        "label.yml": _render("label"),
    }


def read(root: Path) -> list[WorkflowFile]:
    return [_workflow(path) for path in sorted(root.glob(".github/workflows/*")) if is_workflow(path.name)]


def is_placeholder(action: str) -> bool:
    return action.partition("@")[0] == PLACEHOLDER_ACTION.partition("@")[0]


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


def _workflow(path: Path) -> WorkflowFile:
    try:
        return parse(path.name, path.read_bytes())
    except OSError as error:
        return parse(path.name, b"")._replace(problem=error.strerror)
