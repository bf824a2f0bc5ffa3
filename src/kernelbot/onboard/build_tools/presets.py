"""CMakePresets.json."""

import json
import posixpath
from collections.abc import Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kernelbot.model.errors import BadInput
from kernelbot.onboard.project import Project


class Preset(Struct, rename="camel"):
    name: str
    display_name: str = ""
    hidden: bool = False
    inherits: str | list[str] = []
    generator: str = ""
    binary_dir: str = ""
    toolchain_file: str = ""
    cache_variables: dict[str, str | bool | dict[str, str | bool] | None] = {}
    environment: dict[str, str | None] = {}

    @property
    def variables(self) -> dict[str, str]:
        given = {"CMAKE_TOOLCHAIN_FILE": self.toolchain_file or None} | self.cache_variables
        values = {name: value.get("value") if isinstance(value, dict) else value for name, value in given.items()}
        return {name: str(value) for name, value in values.items() if value is not None}


class _File(Struct, rename="camel"):
    include: list[str] = []
    configure_presets: list[Preset] = []


def read(project: Project, folder: str) -> list[Preset]:
    """Each with all that it inherits."""
    presets = {preset.name: preset for preset in _listed(project, f"{folder}/CMakePresets.json", set())}
    return [_resolved(name, presets) for name, preset in presets.items() if not preset.hidden]


def _listed(project: Project, file: str, seen: set[str]) -> Iterator[Preset]:
    if (file := posixpath.normpath(file)) in seen or not (text := project.read(file)):
        return
    try:
        parsed = msgspec.convert(json.loads(text), _File)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file} cannot be read as CMake presets: {error}. Correct it, or pass --build.") from error
    yield from parsed.configure_presets
    for included in parsed.include:
        yield from _listed(project, posixpath.join(posixpath.dirname(file), included), {*seen, file})


def _resolved(name: str, presets: dict[str, Preset]) -> Preset:
    """Of its parents, the earlier one wins."""
    preset, others = presets[name], {other: presets[other] for other in presets if other != name}
    names = [preset.inherits] if isinstance(preset.inherits, str) else preset.inherits
    for parent in [_resolved(each, others) for each in names if each in others]:
        texts = {
            key: getattr(preset, key) or getattr(parent, key) for key in ("generator", "binary_dir", "toolchain_file")
        }
        tables = {key: getattr(parent, key) | getattr(preset, key) for key in ("cache_variables", "environment")}
        preset = replace(preset, **texts, **tables)
    return preset
