"""A project's files, and which of them hold GPU code."""

import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from kernelbot.git.repository import Repository
from kernelbot.onboard.compilers import CXX, FORTRAN, HIP, C, Language
from kernelbot.onboard.quoting import JOBS
from kernelbot.source.files import C_NAME, FORTRAN_NAME

_MOST_BYTES = 4 << 20
_ASIDE = re.compile(
    r"""(^|/)( (unit[-_]?)?test(s|ing|suite)? | examples? | samples? | demos? | docs? | tutorials? | bench(marks?)?
             | (third|3rd)[-_]?party | extern(als?)? | vendor | subprojects )/""",
    re.VERBOSE | re.IGNORECASE,
)
# For `git grep`. A directive that only moves data, or declares something, makes no kernel.
_KERNEL_DIRECTIVE = (
    r"omp[[:space:]]+target[[:space:]]*($|[&\"']|(teams|parallel|loop|simd|map|if|device|default|[fnp]))"
)
_DO_CONCURRENT = r"^[^!]*do[[:space:]]*concurrent"
_HIP_KERNEL = r"__global__|__attribute__\(\(global\)\)|hipLaunchKernelGGL"


@dataclass(frozen=True)
class Project:
    repository: Repository

    @cached_property
    def files(self) -> set[str]:
        """Git's list leaves out build folders. A file at the top counts before it is added."""
        new = self.repository.records("ls-files", "--others", "--exclude-standard", "--directory", "-z")
        return self.tracked | {file for file in new if "/" not in file and not self._is_generated(file)}

    @cached_property
    def tracked(self) -> set[str]:
        return set(self.repository.index().files)

    @property
    def build_folder(self) -> str:
        return "build-gpu" if "build" in self.tracked else "build"

    def has(self, path: str) -> bool:
        """Whether a fresh checkout has this file or folder."""
        path = posixpath.normpath(path)
        submodules = self.repository.index().submodules
        return path in self.files or bool(self.below(path)) or any(is_below(f"{path}/", each) for each in submodules)

    def make_jobs(self, folder: str) -> list[str]:
        """Neither Automake nor most Makefiles state the order of Fortran's modules."""
        return [] if FORTRAN in self.languages(self.below(folder)) else [JOBS]

    def below(self, folder: str) -> list[str]:
        """Without the tests, examples and other people's code inside it."""
        return sorted(file for file in self.files if is_below(file, folder) and not is_aside(file.removeprefix(folder)))

    def locate(self, file: Path, recorded: Path, folder: Path) -> str | None:
        """The project's name for a file that was known to a build in `recorded`, which is now `folder`."""
        root = self.repository.root
        # Both may have been moved, or seen from inside a container.
        paths = (file.parent.resolve() / file.name, folder / os.path.relpath(file, recorded))
        return next((name for path in paths if (name := os.path.relpath(path, root)) in self.files), None)

    def read(self, file: str) -> str:
        path = self.repository.root / file
        is_source = posixpath.normpath(file) in self.files and path.is_file() and path.stat().st_size <= _MOST_BYTES
        return read_text(path) if is_source else ""

    def code(self, file: str) -> str:
        """Without comments, and with continued lines joined."""
        return re.sub(r"(?m)(^|(?<=\s))#.*", "", re.sub(r"\\[ \t]*\n", " ", self.read(file)))

    def code_with(self, file: str, companions: str) -> str:
        """With that of the files beside and below it whose path or name matches."""
        below = self.below(posixpath.dirname(file) or ".")
        others = (each for each in below if each != file and re.fullmatch(rf"(?:.*/)?(?:{companions})", each))
        return "\n".join(map(self.code, [file, *others]))

    @cached_property
    def with_kernels(self) -> dict[str, Language]:
        found = {file: self._language(file) for file in [*self._matching(_KERNEL_DIRECTIVE), *self.concurrent]}
        return found | dict.fromkeys(self._hip_sources(), HIP)

    @cached_property
    def offloading(self) -> dict[str, Language]:
        """The sources that hold kernels. Tests and examples count only where there are no others."""
        found = self.with_kernels
        return {file: language for file, language in found.items() if not is_aside(file)} or found

    @cached_property
    def concurrent(self) -> list[str]:
        """The sources whose `do concurrent` loops stand for kernels, in a project that has no other kind."""
        if self._matching(_KERNEL_DIRECTIVE) or self._hip_sources():
            return []
        return [file for file in self._matching(_DO_CONCURRENT) if FORTRAN_NAME.search(file)]

    def languages(self, files: Iterable[str]) -> set[Language]:
        """Those that the files need a compiler for."""
        compiled = (file for file in files if not re.search(r"\.(h\w*|inc|inl|[it]pp|tcc|cuh?)$", file))
        return {self._language(file) for file in compiled if FORTRAN_NAME.search(file) or C_NAME.search(file)}

    def _is_generated(self, file: str) -> bool:
        sources = {"Makefile": ("CMakeLists.txt", "Makefile.am", "Makefile.in"), "configure": ("configure.ac",)}
        return not self.tracked.isdisjoint(sources.get(file, ()))

    def _language(self, file: str) -> Language:
        if FORTRAN_NAME.search(file):
            return FORTRAN
        suffix = PurePosixPath(file).suffix
        if suffix == ".h":
            return CXX if self._has_cxx else C
        return {".c": C, ".hip": HIP}.get(suffix, CXX)

    @cached_property
    def _has_cxx(self) -> bool:
        return any(file.endswith((".cpp", ".cc", ".cxx")) for file in self.files)

    def _hip_sources(self) -> list[str]:
        """CUDA spells its kernels alike, and a project may build its `.cu` files with HIP too."""
        kernels = self._matching(_HIP_KERNEL)
        if not self._matching("hip_runtime"):
            return [file for file in kernels if file.endswith(".hip")]
        return [file for file in kernels if not file.endswith((".cu", ".cuh"))] or kernels

    def _matching(self, pattern: str) -> list[str]:
        if pattern not in self._matches:
            listed = self.repository.ask("grep", "--untracked", "-z", "-l", "-I", "-i", "-E", "-e", pattern) or ""
            files = (file for file in listed.split("\0") if file in self.files)
            self._matches[pattern] = [file for file in files if FORTRAN_NAME.search(file) or C_NAME.search(file)]
        return self._matches[pattern]

    @cached_property
    def _matches(self) -> dict[str, list[str]]:
        return {}


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if os.path.isfile(path) else ""  # noqa: PTH113


def is_below(file: str, folder: str) -> bool:
    return folder == "." or file.startswith(f"{folder}/")


def is_aside(path: str) -> bool:
    """Whether it lies among tests, examples or other people's code."""
    return bool(_ASIDE.search(path))
