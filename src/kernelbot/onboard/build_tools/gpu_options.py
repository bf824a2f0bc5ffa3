"""Tells by its name whether an option may turn on an AMD GPU. What it really does is for the user to say."""

import re

from kernelbot.onboard.compilers import NAME

_OF_HIP = {"hip", "hipcc"}
_OF_DIRECTIVES = {"offload", "offloading", "omptarget", "openmp", "omp", "openacc", "acc", "aomp", "amdflang"}
_OF_EITHER = {"amd", "amdgpu", "amdgcn", "rocm", "gpu", "gpus", "accel", "accelerator"}
_FILLER = {"enable", "enabled", "use", "with", "build", "backend", "model", "vendor", "compiler", "support", "mode"}
_FILLER |= {"type", "target", "on", "yes", "true", "y", "1", "release"}
_AGAINST = {"no", "disable", "without", "have", "has", "test", "tests", "debug", "mpi", "is"}
_OTHER_MAKERS = re.compile(r"cuda|nvidia|nvhpc|nvfortran|nvptx|\bsm_\d|intel|oneapi|\bifx|sycl|metal|vulkan", re.I)
_MENTIONS_AMD = re.compile(r"amd(?!64)|rocm|(?<![a-z])(hip(cc)?|mi\d{3}[ax]?)(?![a-z])|gfx\d", re.IGNORECASE)


def is_gpu_switch(option: str) -> bool:
    """As `FLOW_ENABLE_HIP=ON` and `BACKEND=amd` are, and `HIP_GRAPHS=ON` and `GPU=nvidia` are not."""
    words = [word for word in _words(option) if word not in _FILLER]
    if not words or _AGAINST.intersection(words) or _OTHER_MAKERS.search(option):
        return False
    return words[-1] in _OF_HIP | _OF_DIRECTIVES | _OF_EITHER or bool(
        re.fullmatch(rf"{NAME.pattern}|mi\d+.?", words[-1])
    )


def mentions_amd(text: str) -> bool:
    return bool(_MENTIONS_AMD.search(text))


def mentions_a_gpu(text: str) -> bool:
    """Of AMD, or of no maker in particular."""
    return mentions_amd(text) or bool(re.search("(?i)gpu|offload", text) and not _OTHER_MAKERS.search(text))


def is_for_hip(option: str) -> bool:
    return not _OF_HIP.isdisjoint(_words(option))


def is_for_directives(option: str) -> bool:
    return not _OF_DIRECTIVES.isdisjoint(_words(option))


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"\B-D", "", text).lower())
