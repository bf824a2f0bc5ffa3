"""Builds the action's image on the runner, and chooses what of the runner goes into its containers."""

import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from kernelbot.action.inputs import Inputs
from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.sandbox import images
from kernelbot.pipeline.sandbox.containers import DEFAULT_BASE, GPU_VARIABLES, PROXIES, Container, Runtime
from kernelbot.pipeline.sandbox.site import Site

_SCRIPTS = ("bootstrap", "install-image-packages", "install-in-image")
_CONTEXT = ("Dockerfile", "apptainer.def", "pyproject.toml", *(f"scripts/{name}" for name in _SCRIPTS))
_OF_THE_HOST = re.compile(r"(GITHUB|RUNNER|XDG|PIP|UV)_.*|PATH|HOME|TMPDIR|PYTHON(HOME|PATH)")
_ALWAYS_PASSED = ("CI", "GITHUB_ACTIONS", "GITHUB_EVENT_NAME", "ROCM_PATH", *PROXIES, *GPU_VARIABLES)


def container(
    runtime: Runtime, inputs: Inputs, source: Path, workflow_variables: Iterable[str], site: Site
) -> Container:
    """`source` is the action's own folder."""
    if not shutil.which(runtime, path=site.environment.get("PATH")):
        raise BadSettings(
            f"{runtime} is not on this runner. Install it, or set the input `container`, such as to `none`."
        )
    named = [Path(folder) for folder in inputs.toolchain]
    if missing := [folder for folder in named if not folder.exists()]:
        raise BadSettings(f"{missing[0]}, in the input `toolchain`, is not on this runner. Give one folder to a line.")
    # The runner's ROCm would hide the one in a project's own image.
    folders = [*named, *([] if inputs.image else rocm(site.environment))]
    variables = [*_ALWAYS_PASSED, *(name for name in workflow_variables if not _OF_THE_HOST.fullmatch(name))]
    context = _context(source, inputs.wheels, site.folder / "context")
    return Container(
        runtime,
        images.build(runtime, inputs.image or DEFAULT_BASE, context, site),
        toolchain=tuple(folders),
        variables=tuple(dict.fromkeys(variables)),
        packages=inputs.packages,
    )


def rocm(environment: Mapping[str, str]) -> list[Path]:
    folder = Path(environment.get("ROCM_PATH") or "/opt/rocm")
    # From 7.13 each release has a folder of its own, and a small install has no links to it.
    releases = [] if (folder / "bin").exists() else list(folder.glob("core-*"))
    return [folder, *(releases if len(releases) == 1 else ())] if folder.is_dir() else []


def _context(source: Path, wheels: str | None, context: Path) -> Path:
    shutil.copytree(source / "src", context / "src", ignore=shutil.ignore_patterns("__pycache__"))
    (context / "scripts").mkdir()
    for name in _CONTEXT:
        shutil.copy(source / name, context / name)
    if wheels:
        shutil.copytree(wheels, context / "wheels")
    return context
