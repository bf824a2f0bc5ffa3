"""Disassembles each distinct function of many call trees once, and keeps only its counts."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from kernelbot.isa.counting import Tally, tally
from kernelbot.isa.disassembler import Machine, NotListed, listings
from kernelbot.isa.facts import facts_of
from kernelbot.isa.locating import Tree
from kernelbot.model.code import Facts
from kernelbot.model.snapshot import Kernel

_BATCH = 512 << 10  # Listing it takes several times as long as starting the disassembler.
_MOST_AT_ONCE = 3  # More would only wait for the interpreter to count.


class Lister:
    def __init__(self, program: Path, environment: Mapping[str, str]) -> None:
        self._program, self._environment = program, environment
        self._tallies: dict[tuple[str, bytes], Tally] = {}
        self._failures: dict[str, NotListed] = {}  # By processor.
        self._hung: NotListed | None = None

    def read(self, trees: Iterable[Tree]) -> int:
        """The bytes that were read."""
        from concurrent.futures import ThreadPoolExecutor

        machines: dict[str, Machine] = {}
        codes: dict[Machine, dict[bytes, None]] = defaultdict(dict)
        for machine, routines in trees:
            codes[machines.setdefault(machine.processor, machine)] |= {one.code: None for one in routines if one.code}
        batches = [(machine, batch) for machine, its_codes in codes.items() for batch in _batches(its_codes)]
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE)) as pool:
            return sum(pool.map(lambda batch: self._read(*batch), batches))

    def _read(self, machine: Machine, codes: Sequence[bytes]) -> int:
        if failure := self._hung or self._failures.get(machine.processor):
            self._failures.setdefault(machine.processor, failure)
            return 0
        try:
            texts = listings(self._program, self._environment, machine, codes)
            tallies = [tally(text, machine.dialect) for text in texts]
        except NotListed as error:
            self._failures[machine.processor] = error
            self._hung = error if error.hung else self._hung
            return 0
        self._tallies.update({(machine.processor, code): found for code, found in zip(codes, tallies, strict=True)})
        return sum(map(len, codes))

    def facts(self, kernel: Kernel, tree: Tree | None) -> Facts:
        """Raises NotListed."""
        if tree is None:
            raise NotListed("objects-lost")
        processor, dialect = tree.machine.processor, tree.machine.dialect
        tallies = []
        for routine in tree.routines:
            found = self._tallies.get((processor, routine.code)) if routine.code else tally("", dialect)
            if found is None:
                raise self._failures[processor].with_traceback(None)
            if not found.understood:
                raise NotListed("unknown-target")
            tallies.append(found)
        return facts_of(kernel, dialect, tree.routines, tallies)


def _batches(codes: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for code in codes:
        if batch and size + len(code) > _BATCH:
            yield batch
            batch, size = [], 0
        batch.append(code)
        size += len(code)
    if batch:
        yield batch
