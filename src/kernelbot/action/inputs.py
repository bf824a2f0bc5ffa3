"""The action's inputs. action.yml describes each."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct, structs

from kernelbot.github.workflows import Mode
from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.sandbox import images
from kernelbot.settings import file
from kernelbot.settings.schema import CommentMode, Settings, ShippedMode, StabilizeMode

NO_CACHE = "none"

ContainerChoice = Literal["docker", "podman", "apptainer", "none"]
Publisher = Literal["action", "service"]
FailJob = Literal["auto", "always", "never"]
Switch = Literal["true", "false"]


class Inputs(Struct, frozen=True, rename="kebab"):
    """All but the token, which is never stored."""

    mode: Mode = "all"
    key: str = ""
    comment: CommentMode | None = None
    publisher: Publisher = "action"
    fail_job: FailJob = "auto"
    status: Switch = "false"
    build: str | None = None
    setup: str | None = None
    compiler: str | None = None
    binaries: tuple[str, ...] = ()
    stabilize: StabilizeMode | None = None
    stabilize_option: str | None = None
    as_shipped: ShippedMode | None = None
    timeout: str | None = None
    run: str | None = None
    base: str | None = None
    head: str | None = None
    base_source: str | None = None
    head_source: str | None = None
    base_runs: str | None = None
    head_runs: str | None = None
    container: ContainerChoice = "docker"
    image: str | None = None
    packages: tuple[str, ...] = ()
    toolchain: tuple[str, ...] = ()
    cache_dir: str | None = None
    wheels: str | None = None
    launcher: str | None = None
    prepare: str | None = None
    prepare_secret: tuple[str, ...] = ()
    work_dir: str | None = None
    parallel: Switch | None = None

    @property
    def builds(self) -> bool:
        return self.mode in ("all", "build")

    @property
    def uses_own_builds(self) -> bool:
        """The workflow builds the project in steps of its own."""
        return self.mode == "flags" or bool(self.head)

    @property
    def writes_status(self) -> bool:
        return self.status == "true"

    def overrides(self) -> dict[str, object]:
        """Those that are settings too. `comment` is for whoever publishes."""
        names = (name for name in Settings.__struct_fields__ if name != "comment")
        given: dict[str, object] = {name: value for name in names if (value := getattr(self, name, None))}
        return given | ({"parallel": self.parallel == "true"} if self.parallel else {})


_LISTS = ("binaries", "toolchain")
_CHOICES = {
    "mode": get_args(Mode),
    "comment": get_args(CommentMode),
    "publisher": get_args(Publisher),
    "fail-job": get_args(FailJob),
    "stabilize": get_args(StabilizeMode),
    "as-shipped": get_args(ShippedMode),
    "container": get_args(ContainerChoice),
    "status": get_args(Switch),
    "parallel": get_args(Switch),
}


def parse(given: Mapping[str, object], workspace: Path) -> Inputs:
    """`given` is the `inputs` context, where an input that was left out is empty."""
    names = [field.encode_name for field in structs.fields(Inputs)]
    texts = {name: str(given[name]).strip() for name in names if given.get(name) is not None}
    inputs = msgspec.convert({name: _value(name, text) for name, text in texts.items() if text}, Inputs)
    file.override(Settings(), {"timeout": inputs.timeout})
    if bool(inputs.base) != bool(inputs.head):
        raise BadSettings(
            "Only one of the inputs `base` and `head` is given. Give both, or neither to have them built."
        )
    if (inputs.base_runs or inputs.head_runs) and not (inputs.base_runs and inputs.head_runs and inputs.base):
        raise BadSettings(
            "The inputs `base-runs` and `head-runs` go together, and with `base` and `head`. Give all four."
        )
    if (inputs.base_source or inputs.head_source) and not inputs.base:
        raise BadSettings(
            "The inputs `base-source` and `head-source` name the sources of `base` and `head`. Give those."
        )
    if inputs.run and inputs.base:
        raise BadSettings(
            "The input `run` needs kernelbot's own builds. With `base` and `head`, give `base-runs` and `head-runs`."
        )
    if inputs.container == "none" and (inputs.image or inputs.packages):
        unused = "image" if inputs.image else "packages"
        raise BadSettings(f"The input `{unused}` has no use with `container: none`. Remove one of them.")
    if inputs.container != "none" and inputs.launcher:
        raise BadSettings("A `launcher` cannot reach the cluster from inside a container. Add `container: none`.")
    if re.search(rf"{re.escape(str(workspace))}(?![\w.-])", f"{inputs.build} {inputs.prepare} {inputs.run}"):
        raise BadSettings(
            "The build command names the job's workspace, so base and head would both be built from it. "
            "Each side's command runs at the top of its own checkout: use relative paths, and keep "
            "anything else that the build needs outside the workspace."
        )
    return structs.replace(
        inputs,
        toolchain=tuple(_folder(folder, workspace) for folder in inputs.toolchain),
        cache_dir=inputs.cache_dir
        and (NO_CACHE if inputs.cache_dir == NO_CACHE else _folder(inputs.cache_dir, workspace)),
        work_dir=inputs.work_dir and _folder(inputs.work_dir, workspace),
    )


def _folder(text: str, workspace: Path) -> str:
    """No shell sees an input, yet `$SCRATCH/kernelbot` and `~/rocm` are natural to write."""
    expanded = os.path.expanduser(os.path.expandvars(text))  # noqa: PTH111
    if "$" in expanded:
        raise BadSettings(f"The folder `{text}` names a variable that is not set on this runner. Give its path.")
    return os.path.normpath(workspace / expanded)


def _value(name: str, text: str) -> str | list[str]:
    if name in _LISTS:
        # People write these as they would a YAML list.
        return [line.strip().removeprefix("- ") for line in text.splitlines() if line.strip()]
    if name == "packages":
        return [images.name(word) for word in text.replace(",", " ").split() if word != "-"]
    if name == "prepare-secret":
        return [word for word in text.replace(",", " ").split() if word != "-"]
    if name not in _CHOICES:
        return text
    if text.lower() not in _CHOICES[name]:
        raise BadSettings(f"The input `{name}` cannot be `{text}`. It takes {', '.join(_CHOICES[name])}.")
    return text.lower()
