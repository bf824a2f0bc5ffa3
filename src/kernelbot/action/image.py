"""Builds the action's image on the runner, and chooses what of the runner goes into its containers."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from kernelbot.action.inputs import Inputs
from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.sandbox.container import DEFAULT_BASE, Container, Runtime, build_command
from kernelbot.pipeline.sandbox.site import Site, run

_CONTEXT = ("Dockerfile", "apptainer.def", "pyproject.toml", "scripts/bootstrap", "scripts/install-image-packages")
_OF_THE_HOST = re.compile(r"(GITHUB|RUNNER|XDG|PIP|UV)_.*|PATH|HOME|TMPDIR|PYTHON(HOME|PATH)")
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")
_ALWAYS_PASSED = ("CI", "GITHUB_ACTIONS", "GITHUB_EVENT_NAME", "ROCM_PATH", *_PROXIES, *map(str.upper, _PROXIES))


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
    return Container(
        runtime,
        _build(runtime, inputs, source, site),
        # Compilers name their libraries by the real path, as with /opt/rocm, which is a link.
        toolchain=tuple(dict.fromkeys(path for folder in folders for path in (folder, folder.resolve()))),
        variables=tuple(name for name in dict.fromkeys(variables) if name in site.environment),
    )


def rocm(environment: Mapping[str, str]) -> list[Path]:
    folder = Path(environment.get("ROCM_PATH") or "/opt/rocm")
    return [folder] if folder.is_dir() else []


def _build(runtime: Runtime, inputs: Inputs, source: Path, site: Site) -> str:
    base = inputs.image or DEFAULT_BASE
    context = site.folder / "context"
    shutil.copytree(source / "src", context / "src", ignore=shutil.ignore_patterns("__pycache__"))
    (context / "scripts").mkdir()
    for name in _CONTEXT:
        shutil.copy(source / name, context / name)
    files = sorted(path for path in context.rglob("*") if path.is_file())
    checksum = hashlib.sha256(b"".join([base.encode(), *map(Path.read_bytes, files)]))
    if inputs.wheels:
        shutil.copytree(inputs.wheels, context / "wheels")

    def build(image: str) -> None:
        if (ended := run(f"{runtime} build", build_command(runtime, base, image), context, site)).status:
            raise ended.error()

    if runtime != "apptainer":
        # Their layer cache makes this quick, and notices a base that has changed under its name.
        build(tag := f"kernelbot:{checksum.hexdigest()[:16]}")
        return tag
    if Path(base).exists():
        base = str(Path(base).resolve())
        checksum.update(str(Path(base).stat().st_mtime_ns).encode())
    file = _image_folder(site.environment) / f"{checksum.hexdigest()[:16]}.sif"
    if not file.exists():
        unfinished = file.with_suffix(f".{site.folder.parent.name}")
        build(str(unfinished))
        unfinished.replace(file)
    return str(file)


def _image_folder(environment: Mapping[str, str]) -> Path:
    """Beside the action's installs, and outside the cache that a container may write."""
    folder = Path(environment.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernelbot-action")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
