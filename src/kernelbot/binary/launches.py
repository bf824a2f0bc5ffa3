"""The launches in a host's x86-64 code, as far as their sizes and maps are constants.

HIP's `<<<…>>>` calls `__hipPushCallConfiguration` with the sizes, and then the kernel's stub, which is often inlined.
The stub passes the kernel's handle to `hipLaunchKernel`. An OpenMP region is one call of `__tgt_target_kernel`.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from math import prod
from typing import NamedTuple

from kernelbot.binary import host, map_types
from kernelbot.binary.elf import Elf
from kernelbot.binary.linked import Program
from kernelbot.binary.problems import Corrupt
from kernelbot.binary.span import Span
from kernelbot.binary.x86 import Function
from kernelbot.model.launch import OPENMP_WORKGROUP, Launch

_REGISTER, _CONFIGURE, _TARGET = b"__hipRegisterFunction", b"__hipPushCallConfiguration", b"__tgt_target_kernel"
_HIP_LAUNCHES = (b"hipLaunchKernel", b"hipLaunchKernel_spt", b"hipExtLaunchKernel", b"hipLaunchCooperativeKernel")
_MAP, _UNMAP = b"__tgt_target_data_begin_mapper", b"__tgt_target_data_end_mapper"

# In OpenMP's `KernelArgsTy`, which is the call's sixth argument.
_KERNEL_ARGUMENTS = 5
_COUNT, _TYPES, _MAPPERS, _DYNAMIC_LDS = (0x4, 4), (0x20, 8), (0x30, 8), (0x60, 4)  # Offsets and sizes.
_NO_TEAMS = 0xFFFFFFFF  # The number of teams of a region that has no `teams` construct.

_SEARCHED_FOR_ONE = 8  # So many bytes are searched for calls in the time that one is decoded and traced.
_MOST_MAPS = 4096
_MOST_STEPS = 5000  # From the sizes of a launch to its kernel.
_LARGEST_SIZE = 1 << 53
_UNKNOWN = Launch()


class _Caller(NamedTuple):
    """A function that calls the runtime."""

    start: int
    code: Span
    calls: dict[bytes, list[int]]  # Where each ends, by the callee's name.


def read(image: Elf, budget: int) -> dict[str, tuple[Launch, ...]]:
    """By symbol. Empty if the functions that launch kernels have more than `budget` bytes of code."""
    try:
        return _Reader(Program(image)).read(budget)
    except Corrupt:  # The kernels themselves were read, so the file is still of use.
        return {}


class _Reader:
    def __init__(self, program: Program) -> None:
        self._program = program
        names = (_REGISTER, _CONFIGURE, _TARGET, _MAP, _UNMAP, *_HIP_LAUNCHES)
        self._runtime = {address: name for name in names for address in program.imports(name)}
        # A kernel goes by an address: that of its handle in HIP, and of its region's ID in OpenMP.
        entries = (map(program.pointer, places) for places in host.entries(program.image))
        self._symbols = {region: program.string(name) for region, name in entries if region}
        self._kernels: dict[int, int] = {}  # By each address through which HIP's host code can name one.
        self._stubs: dict[int, int] = {}
        self._launches: dict[int, list[Launch]] = defaultdict(list)
        self._understood: set[int] = set()  # The ends of instructions.

    def read(self, budget: int) -> dict[str, tuple[Launch, ...]]:
        if not self._program.text or self._program.text.data.size > _SEARCHED_FOR_ONE * budget:
            return {}
        callers = list(self._callers())
        if sum(caller.code.size for caller in callers) > budget:
            return {}
        for caller in callers:
            if _REGISTER in caller.calls:
                self._read_registrations(caller)
        self._find_aliases()
        for caller in callers:
            self._read_launches(caller)
        self._note_other_uses()
        return self._by_symbol()

    def _callers(self) -> Iterator[_Caller]:
        sites = self._program.references(self._runtime) if self._runtime else ()
        for around, its_sites in groupby(sites, lambda site: self._program.function_around(site[0] - 1)):
            calls = defaultdict(list)
            for end, target in its_sites:
                calls[self._runtime[target]].append(end)
            if around and calls.keys() - {_MAP, _UNMAP}:
                yield _Caller(*around, dict(calls))

    def _decoded(self, caller: _Caller) -> Function:
        return Function(caller.code.head(caller.code.size), caller.start, self._program.constant)

    def _read_registrations(self, caller: _Caller) -> None:
        function = self._decoded(caller)
        for call in function.calls_ending_at(caller.calls[_REGISTER]):
            handle, symbol = function.argument(call, 1), self._program.string(function.argument(call, 2))
            if handle and symbol:
                self._symbols[handle], self._kernels[handle] = symbol, handle
                # Before LLVM 13 a kernel's stub was its handle.
                if stub := handle if self._program.is_code(handle) else self._program.pointer(handle):
                    self._stubs[stub] = handle
        self._understood |= function.traced

    def _find_aliases(self) -> None:
        self._kernels |= self._stubs
        for place, address in self._program.pointers_to(self._kernels).items():
            if place == (kernel := self._kernels[address]):
                continue
            if self._program.is_in_got(place):
                self._kernels |= dict.fromkeys(self._program.ways_to([place]), kernel)
            else:  # In a table of kernels, from which the program chooses as it runs.
                self._launches[kernel].append(_UNKNOWN)

    def _read_launches(self, caller: _Caller) -> None:
        calls = caller.calls
        if calls.keys() == {_REGISTER}:
            return
        if caller.start in self._stubs and _CONFIGURE not in calls:
            self._understood.update(range(caller.start, max(end for ends in calls.values() for end in ends) + 1))
            return
        function = self._decoded(caller)
        direct = set(function.calls_ending_at(end for name in _HIP_LAUNCHES for end in calls.get(name, ())))
        configured, reached = set(function.calls_ending_at(calls.get(_CONFIGURE, ()))), set[int]()
        for call in sorted(configured):
            launch = _hip_launch(function, call, grid=0, lds=4)
            for kernel in self._launched_after(function, call, configured, direct, reached):
                self._launches[kernel or 0].append(launch)
        for call in sorted(direct - reached):
            self._launches[function.argument(call, 0) or 0].append(_hip_launch(function, call, grid=1, lds=6))
        allocations = self._allocations(function, calls)
        for call in function.calls_ending_at(calls.get(_TARGET, ())):
            self._launches[function.argument(call, 4) or 0].append(self._openmp_launch(function, call, allocations))
        self._understood |= function.traced

    def _launched_after(
        self, function: Function, call: int, configured: set[int], direct: set[int], reached: set[int]
    ) -> set[int | None]:
        """The first kernel that each path names. The calls of `direct` that the paths end at join `reached`."""
        kernels: set[int | None] = set()
        waiting: list[tuple[int, int | None]] = [(start, None) for start in function.after_success(call)]
        seen = set(waiting)
        while waiting and len(seen) < _MOST_STEPS:
            at, kernel = waiting.pop()
            named, end, leaves = function.named_by(at)
            if kernel is None and named in self._kernels:
                kernel = self._kernels[named]
                self._understood.add(end)
            if at in direct:
                reached.add(at)
                kernels.add(kernel or function.argument(at, 0))
            elif kernel and leaves and (named in self._kernels or not named):  # Its stub.
                kernels.add(kernel)
            elif at not in configured:
                onward = {(following, kernel) for following in function.successors(at)} - seen
                seen |= onward
                waiting += onward
        return kernels

    def _openmp_launch(self, function: Function, call: int, allocations: int) -> Launch:
        teams, threads = (function.argument(call, number, 4) for number in (2, 3))
        count, table, mappers, lds = function.members(call, _KERNEL_ARGUMENTS, _COUNT, _TYPES, _MAPPERS, _DYNAMIC_LDS)
        maps = None
        if (types := self._map_types(table, count)) is not None:
            places = range(mappers, mappers + 8 * len(types), 8) if mappers else ()
            maps = map_types.counted(types, mappers=sum(bool(function.memory(call, place, 8)) for place in places))
        return Launch(
            workgroup=None if threads in (None, _NO_TEAMS) else threads or OPENMP_WORKGROUP,
            groups=1 if teams == _NO_TEAMS else teams,
            lds=lds,
            source="default" if threads == 0 else "host",
            maps=maps,
            allocations=allocations,
        )

    def _allocations(self, function: Function, calls: dict[bytes, list[int]]) -> int:
        def without_copies(name: bytes) -> Iterator[int]:
            for call in function.calls_ending_at(calls.get(name, ())):
                types = self._map_types(function.argument(call, 6), function.argument(call, 2, 4))
                yield map_types.only_allocated(types or [])

        return min(sum(without_copies(_MAP)), sum(without_copies(_UNMAP)))

    def _map_types(self, table: int | None, count: int | None) -> list[int] | None:
        if count is None or count > _MOST_MAPS:
            return None
        types = [self._program.constant(table + 8 * at, 8) if table else None for at in range(count)]
        return None if None in types else [each or 0 for each in types]

    def _note_other_uses(self) -> None:
        """A kernel whose address goes anywhere else may be launched from there, in any way."""
        for end, target in self._program.references(self._kernels) if self._kernels else ():
            if end not in self._understood:
                self._launches[self._kernels[target]].append(_UNKNOWN)

    def _by_symbol(self) -> dict[str, tuple[Launch, ...]]:
        found: dict[str, set[tuple[Launch, ...]]] = defaultdict(set)
        for kernel, launches in self._launches.items():
            if kernel in self._symbols:
                found[self._symbols[kernel]].add(tuple(sorted(set(launches), key=repr)))
        # Static kernels of several files can share a name, and nothing tells which is which.
        return {symbol: each.pop() for symbol, each in found.items() if len(each) == 1}


def _hip_launch(function: Function, call: int, grid: int, lds: int) -> Launch:
    """`grid` and `lds` are the numbers of arguments. The block follows the grid."""
    groups, workgroup = _volume(function, call, grid), _volume(function, call, grid + 2)
    width = function.argument(call, grid + 2, 4) if workgroup else None
    return Launch(workgroup, groups, function.argument(call, lds, 4), width=width)


def _volume(function: Function, call: int, number: int) -> int | None:
    """Of a `dim3`, which takes two registers."""
    plane = function.argument(call, number)
    depth = function.argument(call, number + 1, 4) if plane else None
    volume = prod((plane >> 32, plane & 0xFFFFFFFF, depth)) if plane and depth else 0
    return volume if 0 < volume <= _LARGEST_SIZE else None
