"""Chooses the options of a project's own that turn its GPU code on."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from kernelbot.onboard.compilers import HIP, Language
from kernelbot.onboard.guessing.guards import ON, Line, Options

FLAG = re.compile(r"--offload-arch(?![= ]\W?sm_)|-fopenmp-targets=(?:amdgcn|\$)|--amdgpu-target")
GCC_FLAG = re.compile(r"-foffload=amdgcn")

_HIP_LANGUAGE = re.compile(r"(?i)(enable_language|find_package)\s*\(\s*hip\b")
# A message, a cleaning rule and an object's prerequisites name flags and sources that no build may use.
_IDLE = re.compile(r"(?i)\s*[-@]*(rm\b|\$[({](rm|info|warning|error)\b|echo\b|message\s*\(|\S+\.o\s*:(?!=))")
# The plainest first.
_OF_OPENMP = ("offload", "offloading", "omptarget", "target")
_OF_HIP = ("hip",)
_OF_EITHER = ("amdgpu", "rocm", "amd", "gpu", "gpus", "device", "accelerator")
_FILLER = {"enable", "enabled", "use", "with", "build", "openmp", "omp", "backend", "model", "vendor", "compiler"}
_FILLER |= {"support", "mode", "type", "on", "yes", "true", "y", "1"}
_AGAINST = {"no", "disable", "without", "have", "has", "cuda", "nvidia", "intel", "sycl", "acc", "test", "debug"}


def choose(lines: Sequence[Line], flag: re.Pattern[str], offloading: Mapping[str, Language]) -> dict[str, str]:
    """The fewest that reach an offload flag and a source with kernels. Failing that, one whose name says so."""
    lines = [line for line in lines if not _IDLE.match(line.text)]
    stems = {PurePosixPath(file).stem for file in offloading}
    with_flag = [line.needs for line in lines if flag.search(line.text)]
    if HIP in offloading.values():
        with_flag += [line.needs for line in lines if _HIP_LANGUAGE.search(line.text)]
    with_source = [line.needs for line in lines if stems.intersection(re.findall(r"([\w+-]+)\.\w", line.text))]
    chosen: dict[str, str] = {}
    for ways in (with_flag, with_source):
        possible = [way for way in ways if all(chosen.get(name, value) == value for name, value in way.items())]
        chosen |= min(possible, key=lambda way: len(way.keys() - chosen.keys()), default={})
    return chosen or by_name([line.needs for line in lines], offloading.values())


def by_name(conditions: Iterable[Options], languages: Collection[Language]) -> dict[str, str]:
    """The one option that reads most like `ENABLE_OFFLOAD=ON` or `BACKEND=hip`, if any does."""
    openmp = set(languages) != {HIP}
    signs = [*(_OF_OPENMP if openmp else ()), *(_OF_HIP if HIP in languages else ()), *_OF_EITHER]
    ranked = []
    for name, value in dict.fromkeys(option for condition in conditions for option in condition.items()):
        first, *others = _words(name) or [""]
        # The first of several words may be the project's name.
        words = {*others, *_words(value)} | ({first} if first in signs or not others else set())
        if words == {"target"} or first in _AGAINST or not words <= {*signs, *_FILLER}:
            continue
        ranked += [(signs.index(word), name, value) for word in words if word in signs]
    return {name: value for _, name, value in sorted(ranked)[:1]}


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.replace(ON, "on").lower())
