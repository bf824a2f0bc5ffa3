"""The binaries as the project ships them, by the record of their links.

Only OpenMP's device code is generated in the link of a program, and only it needs the stabilizing option.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.builds import stabilize
from kernelbot.model.errors import BadInput
from kernelbot.model.metrics import counters
from kernelbot.model.record import CompilerRecord, Link
from kernelbot.model.snapshot import Binary, Kernel, Snapshot, needs_the_flag


class DeviceLinks:
    """For each binary with OpenMP kernels, the links that may have made it."""

    def __init__(self, snapshot: Snapshot, record: CompilerRecord, root: Path, option: str) -> None:
        self._snapshot, self._option = snapshot, option
        symbols = defaultdict(set)
        for kernel in filter(needs_the_flag, snapshot.kernels):
            symbols[kernel.binary].add(kernel.symbol)
        self._links = {binary: _makers(root / binary, its, record) for binary, its in symbols.items()}

    def project_flag(self) -> bool | None:
        """Whether the project passes the option to all of them. None where the record does not tell."""
        answers = set(map(self._passes, self._links.values()))
        return False if False in answers else True if answers == {True} else None

    def shipped(self) -> Snapshot | None:
        """None unless each binary whose link lacks the option was also linked without kernelbot's."""
        lacking = [binary for binary, links in self._links.items() if not self._passes(links)]
        relinked = {binary: found for binary in lacking if (found := self._relinked(binary))}
        if not lacking or len(relinked) < len(lacking):
            return None
        places = {(kernel.binary, kernel.symbol): (kernel.file, kernel.line) for kernel in self._snapshot.kernels}
        binaries, kernels = [], []
        for binary in self._snapshot.binaries:
            as_built = [kernel for kernel in self._snapshot.kernels if kernel.binary == binary.path]
            as_shipped, its_kernels = relinked.get(binary.path, (binary, as_built))
            binaries.append(replace(as_shipped, path=binary.path))
            for kernel in its_kernels:
                file, line = places.get((binary.path, kernel.symbol), (None, None))
                kernels.append(replace(kernel, binary=binary.path, file=file, line=line))
        return replace(self._snapshot, binaries=tuple(binaries), kernels=kernels)

    def _passes(self, links: Iterable[Link]) -> bool | None:
        answers = {_has_own_option(link, self._option) for link in links}
        return answers.pop() if len(answers) == 1 else None

    def _relinked(self, binary: str) -> tuple[Binary, list[Kernel]] | None:
        """Where several links may have made it, they have to agree."""
        paths = [link.shipped for link in self._links[binary]]
        try:
            scans = [scan([Path(path)]) for path in paths if path]
        except BadInput:
            return None
        figures = {tuple((kernel.symbol, *counters(kernel)) for kernel in each.kernels) for each in scans}
        if None in paths or len(figures) != 1:
            return None
        [found], kernels = scans[0].binaries, scans[0].kernels
        expected = {(each.target, each.symbol) for each in self._snapshot.kernels if each.binary == binary}
        is_whole = {(kernel.target, kernel.symbol) for kernel in kernels} == expected
        return (found, kernels) if is_whole and stabilize.mark(self._option) not in found.marks else None


def _makers(binary: Path, symbols: set[str], record: CompilerRecord) -> list[Link]:
    """A build may copy, rename or strip what it has linked, and its kernels keep their names."""
    holding = [link for link in record.links if link.output is None or symbols <= link.kernels]
    return [link for link in holding if link.output == str(binary.resolve())][-1:] or holding


def _has_own_option(link: Link, option: str) -> bool:
    """kernelbot's flags always come with its mark, also through `$KERNELBOT_LINK_FLAGS`."""
    ours = sum(stabilize.mark(option) in word for word in link.arguments)
    return all(sum(f"-{name}" in word for word in link.arguments) > ours for name in stabilize.option_names(option))
