"""The workflows that `kernelbot init` writes. examples/workflows comes from the same templates."""

import json
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelbot.action.inputs import ContainerChoice
from kernelbot.github.target import CHECK_NAME
from kernelbot.model.origin import PLACEHOLDER_ACTION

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
