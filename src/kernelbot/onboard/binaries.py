"""Finds what a build made that holds kernels, and writes patterns that will find it in later builds."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.builds import products
from kernelbot.builds import products as patterns
from kernelbot.builds.products import Leftovers
from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.model.errors import BadInput
from kernelbot.model.snapshot import Kernel
from kernelbot.onboard.project import is_aside

OF_BUILD_TOOLS = (".git", "CMakeFiles", "meson-private", "_deps")

_STEP_ON_THE_WAY = re.compile(r"\.(o|obj|bc|lo)$")
_TEST_NAME = re.compile(r"(^|/)(unit_?)?tests?[-_][^/]*$|[-_]tests?(\.\w+)?$", re.IGNORECASE)
_CHECKSUM = re.compile(r"[^/]*(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{8,}[^/]*(?=/)", re.IGNORECASE)
_LIBRARY_VERSION = re.compile(r"\.so(\.\d+)+$")


@dataclass
class BinaryFinder:
    """`read` takes the place of the builder's, since only the checkout can tell and it does not outlast the build."""

    patterns: tuple[str, ...] = ()  # Those that the user gave, or else those found.
    kernels: set[Kernel] = field(default_factory=set)  # Of those found.
    left_out: list[str] = field(default_factory=list)  # Tests and examples that hold kernels.
    without_kernels: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # A message for each.
    libraries: list[str] = field(default_factory=list)  # Those that the binaries load and the build did not make.

    def read(self, recipe: Recipe, leftovers: Leftovers) -> Measurement:
        root = leftovers.root
        if not self.patterns:
            self.choose({str(path.relative_to(root)): path for path in _made(leftovers)})
        if not self.patterns:
            return Measurement()
        settings = replace(recipe.settings, binaries=self.patterns)
        built = products.read(recipe._replace(settings=settings, own_binaries=self.patterns), leftovers)
        loaded = {name for binary in built.binaries_with_kernels for name in _loaded_by(root / binary)}
        self.libraries = sorted(name for name in loaded if not any(root.rglob(glob.escape(Path(name).name))))
        return built

    def choose(self, made: Mapping[str, Path]) -> None:
        """From the binaries of one build, by their names in the checkout."""
        self.without_kernels, self.unreadable = [], []
        steps = {name: path for name, path in made.items() if _STEP_ON_THE_WAY.search(name)}
        holding = self._scan({name: made[name] for name in made if name not in steps}) or self._scan(steps)
        shipped = [name for name in holding if not (is_aside(name) or _TEST_NAME.search(name))] or list(holding)
        self.left_out = [name for name in holding if name not in shipped]
        # An installed copy, or the archive that a program was linked from, would have each kernel reported twice.
        chosen: list[str] = []
        self.kernels = set()
        for name in sorted(shipped, key=lambda name: (name.endswith(".a"), name.count("/"), name)):
            may_be_a_copy = name.endswith(".a") or any(Path(other).name == Path(name).name for other in chosen)
            if not (may_be_a_copy and holding[name] <= self.kernels):
                chosen.append(name)
                self.kernels |= holding[name]
        self.patterns = tuple(dict.fromkeys(map(_pattern, chosen)))

    def _scan(self, made: Mapping[str, Path]) -> dict[str, set[Kernel]]:
        holding = {}
        for name, path in made.items():
            try:
                if kernels := scan([path], fingerprints=False).kernels:
                    holding[name] = {replace(kernel, binary="") for kernel in kernels}
                elif not _STEP_ON_THE_WAY.search(name):
                    self.without_kernels.append(name)
            except BadInput as error:
                self.unreadable.append(str(error).replace(str(path), name))
        return holding


def _made(leftovers: Leftovers) -> Iterator[Path]:
    for folder, children, files in os.walk(leftovers.root):
        children[:] = sorted(child for child in children if child not in OF_BUILD_TOOLS)
        for path in (Path(folder, file) for file in sorted(files)):
            if not path.is_symlink() and path.stat().st_mtime >= leftovers.cleared and patterns.is_binary(path):
                yield path


def _pattern(name: str) -> str:
    """A folder that is named for the flags, as fpm's is, and a library's version will both change."""
    general = _LIBRARY_VERSION.sub(".so\0", _CHECKSUM.sub("\0", name))
    return name if general == name else glob.escape(general).replace("\0", "*")


def _loaded_by(path: Path) -> list[str]:
    with suppress(ELFError, OSError), path.open("rb") as file:
        tables = (section for section in ELFFile(file).iter_sections() if isinstance(section, DynamicSection))
        return [vars(tag)["needed"] for table in tables for tag in table.iter_tags("DT_NEEDED")]
    return []
