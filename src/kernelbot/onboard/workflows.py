"""The workflows that `kernelbot init` writes. examples/workflows comes from the same templates."""

import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelbot.action.inputs import ContainerChoice
from kernelbot.github.target import CHECK_NAME

PLACEHOLDER = "org/kernelbot@v1"

_templates = Environment(
    loader=PackageLoader("kernelbot.onboard"),
    variable_start_string="<<",
    variable_end_string=">>",
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=StrictUndefined,
)
_templates.filters["check_name"] = lambda key: f"`{CHECK_NAME} / {key}`"


def for_project(branch: str, container: ContainerChoice, action: str = PLACEHOLDER) -> dict[str, str]:
    """By file name. A merge queue that is turned on later must not wait for a check that never comes."""
    return {
        "kernelbot.yml": _build(branch=branch, container=container, merge_queue=True, action=action),
        "kernelbot-forks.yml": _render("forks", action=action),
        "kernelbot-accept.yml": _render("accept", action=action),
    }


def examples() -> dict[str, str]:
    return {
        "basic.yml": _build(),
        "merge-queue.yml": _build(merge_queue=True),
        "matrix.yml": _build(targets=("gfx90a", "gfx942")),
        "slurm.yml": _build(container="none", slurm=True),
        "forks.yml": _render("forks"),
        "accept.yml": _render("accept"),
    }


def _build(branch: str = "main", **changes: object) -> str:
    defaults = {
        "branch": json.dumps(branch),
        "container": "docker",
        "merge_queue": False,
        "targets": (),
        "slurm": False,
    }
    return _render("build", **defaults | changes)


def _render(name: str, **values: object) -> str:
    return _templates.get_template(f"{name}.yml.j2").render({"action": PLACEHOLDER} | values)
