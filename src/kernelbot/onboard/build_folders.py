"""Finds the builds that already give AMD kernels, and drafts the command that makes each again in a fresh checkout."""

import configparser
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernelbot.builds.products import is_binary, is_named_like_a_binary
from kernelbot.model.errors import BadInput
from kernelbot.model.paths import ENTRY_FILES
from kernelbot.onboard import privacy
from kernelbot.onboard.binaries import OF_BUILD_TOOLS, BinaryFinder
from kernelbot.onboard.build_tools import autotools, cmake_cache, meson
from kernelbot.onboard.build_tools.build_file import Record
from kernelbot.onboard.compilers import CXX, FORTRAN, HIP, LANGUAGES, NAME, BuildHost, C, Compiler, Language
from kernelbot.onboard.drafts import Draft, offered, tools_of
from kernelbot.onboard.project import Project, is_aside, read_text
from kernelbot.onboard.quoting import TOP, with_folder_as

# Other repositories, Python's and conda's environments, and ROCm itself hold kernels that the project did not build.
_SIGNS_OF_OTHERS = (".git", "pyvenv.cfg", "conda-meta", "amdgcn", ".spack")
_NAMES_OF_OTHERS = (*OF_BUILD_TOOLS, "site-packages", "node_modules", ".cache", ".ccache")
_OF_THE_SYSTEM = re.compile(r"(/usr)?/bin/(cc|c\+\+|gcc|g\+\+|gfortran|f95)")
# As LLVM, Cray and GCC name a target region.
_IN_SYMBOLS = {
    FORTRAN: r"offloading\S*__Q|\$ck_|(_MOD_\S*|_)\._omp_fn",
    CXX: r"omp_offloading\S*__Z|_Z\S*\._omp_fn",
    C: r"omp_offloading|_omp_fn",
}
_TARGETS = re.compile(rf"{NAME.pattern}(:\w+[+-])*([;,]{NAME.pattern}(:\w+[+-])*)*")


class WorkingBuild(NamedTuple):
    path: str  # From the repository's top. Without a record, it is the folder of the nearest build file.
    folder: str  # What a fresh checkout calls it.
    record: Record | None
    found: BinaryFinder
    modified: float

    @property
    def targets(self) -> list[str]:
        return sorted({kernel.target for kernel in self.found.kernels})

    @property
    def symbols(self) -> str:
        return " ".join(kernel.symbol for kernel in self.found.kernels)

    @property
    def language(self) -> Language:
        return next((language for language, sign in _IN_SYMBOLS.items() if re.search(sign, self.symbols)), HIP)

    @property
    def is_for_debugging(self) -> bool:
        options = self.record.options if self.record else {}
        return "debug" in (str(options.get(name)).lower() for name in ("-DCMAKE_BUILD_TYPE", "-Dbuildtype", "--config"))


def find(project: Project, here: str, named: Path | None = None) -> list[WorkingBuild]:
    """The likeliest first: the one that the user is in, one with a record, an optimized one, the newest."""
    root = project.repository.root
    outside = [named] if named else [*filter(Path.is_symlink, root.glob("*")), *root.parent.glob("*")]
    records: dict[Path, Record] = {}
    made = defaultdict(list)
    # Beside the repository, anyone may have left a folder that names a program of theirs as its compiler.
    outside = [each for each in outside if _record(each, project) and (named or each.stat().st_uid == os.getuid())]
    for top in outside if named else [root, *outside]:
        for owner, path in list(_programs(top, project, records)):
            made[owner or _maker(path, project, records)].append(path)
    builds = (_examined(folder, records.get(folder), paths, project) for folder, paths in made.items())
    found = [build for build in builds if build.found.kernels]
    if named and not found:
        lack = "no program or library with AMD GPU kernels" if records else "no record of a build of this project"
        raise BadInput(f"{named} has {lack}. Name a finished build of CMake, Meson or autotools, or pass --build.")

    def rank(build: WorkingBuild) -> tuple[float, ...]:
        is_here = build.path != "." and Path(here).is_relative_to(build.path)
        return not is_here, not build.record, is_aside(f"{build.path}/"), build.is_for_debugging, -build.modified

    return sorted(found, key=rank)


def choices(build: WorkingBuild, project: Project, machine: BuildHost, target: str | None) -> list[Draft]:
    """One, where a record tells all. If it names what git lacks, a script of the project's may have made that."""
    binaries = build.found.patterns
    if not build.record:
        found = offered(project, machine, target or build.targets[0], build.path) or [Draft()]
        has_own_folder = [each for each in found if {"cmake", "meson"}.intersection(tools_of(each.build or ""))]
        return [each if each in has_own_folder else each._replace(binaries=binaries) for each in found]
    draft, is_complete = _recorded(build, build.record, project, machine, target)
    others = [] if is_complete else offered(project, machine, target or build.targets[0], ".")
    return [draft, *(each._replace(binaries=binaries) for each in others if not tools_of(each.build or ""))]


def _recorded(
    build: WorkingBuild, record: Record, project: Project, machine: BuildHost, target: str | None
) -> tuple[Draft, bool]:
    top = (record.source / "entry").parents[record.entry.count("/")]

    def portable(name: str, value: str) -> str:
        if value in record.compilers.values() or name.endswith("_COMPILER"):
            value = machine.by_name(value)
        if re.search(r"(?i)(gpu|hip|offload)[-_](target|arch)\w*=native\b", f"{name}={value}"):
            value = re.sub(r"(^|(?<=offload-arch=))native", ("," if "=" in value else ";").join(build.targets), value)
        value = with_folder_as(value, record.folder, posixpath.normpath(f"{TOP}/{build.folder}"))
        value = with_folder_as(with_folder_as(value, top, TOP), project.repository.root, TOP)
        return _TARGETS.sub(target, value) if target else value

    options, notes = privacy.public({name: value and portable(name, value) for name, value in record.options.items()})
    lacking = [
        f"{privacy.bare(name)} names {path}, which a fresh checkout lacks. Have `build` make it first."
        for name, value in options.items()
        for path in re.findall(rf"{TOP}/([^\s;:,]+)", value or "")
        if (project.repository.root / path).exists() and not project.has(path) and "OUTPUT" not in name
    ]
    notes += lacking
    if build.is_for_debugging:
        notes.append("This is a debug build, whose kernels are not those that you ship. An optimized one is better.")
    command = record.command(posixpath.dirname(record.entry) or ".", build.folder, options)
    if build.language is HIP and not NAME.search(str(list(options.values()))):
        # Unless the project names a target, hipcc asks the machine, and a runner may have no GPU.
        command = f"export HCC_AMDGPU_TARGET={target or ','.join(build.targets)}; {command}"
    compilers, title = _compilers(build, record, machine), f"As {build.path}/{record.file} has it"
    return Draft(command, build.found.patterns, compilers, record.entry, title, notes), not lacking


def _record(folder: Path, project: Project) -> Record | None:
    """A configuration that was cut short leaves one that cannot be read."""
    for read in (cmake_cache.record, meson.record, autotools.record):
        with suppress(OSError, ValueError, SyntaxError, KeyError, configparser.Error):
            if record := read(folder, project):
                return record
    return None


def _programs(top: Path, project: Project, records: dict[Path, Record]) -> Iterator[tuple[Path | None, Path]]:
    """Those that git does not track, each with the build folder that it is in. That is added to `records`."""
    owners: dict[Path, Path | None] = {}
    for name, children, files in os.walk(top):
        folder = Path(name)
        owner = owners.get(folder.parent)
        # A build has those of its dependencies inside it. One that was made among the sources may also have rivals.
        is_open = owner is None or records[owner].source == records[owner].folder
        if is_open and (record := _record(folder, project)) and not (owner and record.source == record.folder):
            records[owner := folder] = record
        owners[folder] = owner
        own = (child for child in sorted(children) if child not in _NAMES_OF_OTHERS)
        children[:] = [each for each in own if not any(os.path.lexists(folder / each / s) for s in _SIGNS_OF_OTHERS)]
        for path in (folder / file for file in sorted(files)):
            is_tracked = os.path.relpath(path, project.repository.root) in project.tracked
            if not is_tracked and is_named_like_a_binary(path) and not path.is_symlink() and is_binary(path):
                yield owner, path


def _maker(path: Path, project: Project, records: dict[Path, Record]) -> Path:
    """CMake can link a program into the sources. Otherwise the nearest build file is likely to have made it."""
    root, entry = project.repository.root, re.compile("|".join(ENTRY_FILES.values()))
    name = re.compile(rf'/{re.escape(str(path.relative_to(root)))}[\s:"]')
    for folder in sorted(records, key=lambda folder: -(folder / records[folder].file).stat().st_mtime):
        if any(name.search(read_text(rules)) for rules in (folder / "build.ninja", *folder.glob("**/link.txt"))):
            return folder
    folders = {(root / file).parent for file in project.files if entry.fullmatch(posixpath.basename(file))}
    return next((folder for folder in path.parents if folder in folders), root)


def _examined(folder: Path, record: Record | None, paths: list[Path], project: Project) -> WorkingBuild:
    root, found = project.repository.root, BinaryFinder()
    name = str(folder.relative_to(root)) if folder.is_relative_to(root) else project.build_folder
    names = {
        str(each.relative_to(root) if each.is_relative_to(root) else name / each.relative_to(folder)): each
        for each in paths
        if not (record and record.other_configurations.intersection(each.parts))
    }
    found.choose(names)
    return WorkingBuild(os.path.relpath(folder, root), name, record, found, max(each.stat().st_mtime for each in paths))


def _compilers(build: WorkingBuild, record: Record, machine: BuildHost) -> list[Compiler]:
    """The one for the kernels first. The system's own are on every runner, and count only if they built those."""
    commands, _ = privacy.public({each.variable: machine.by_name(name) for each, name in record.compilers.items()})
    found = [
        machine.given(HIP if HIP.is_driver(command) else language, command, "as recorded")
        for language in LANGUAGES
        if (command := commands.get(language.variable))
    ]
    # A rule of the project's own may run HIP's compiler, which the build tool then knows nothing of.
    if build.language is HIP and not any(each.language is HIP or CXX.is_driver(each.command) for each in found):
        found += filter(None, [machine.named(HIP, [HIP.usual])])
    is_by_gcc, language = "_omp_fn" in build.symbols, build.language
    found.sort(key=lambda each: (each.is_gcc != is_by_gcc, each.language is not language, not each.works))
    return found[:1] + [each for each in found[1:] if not _OF_THE_SYSTEM.fullmatch(str(each.program))]
