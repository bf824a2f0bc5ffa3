"""GCC's code objects, whose metadata says less than it seems to."""

import re
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from kernelbot.binary.symboltable import Places
from kernelbot.model.snapshot import Kernel

_RUNTIME_KERNELS = ("_init_array", "_fini_array")
# How GCC takes any address: `s_getpc_b64`, then `s_add_u32` and `s_addc_u32` with the halves of the distance.
_ADDRESS = re.compile(rb"(?<=\xbe).\xff.\x80(....).\xff.\x82....", re.DOTALL)


def compiled(compilers: Iterable[str]) -> bool:
    lines = list(compilers)
    return bool(lines) and all(line.startswith("GCC: ") for line in lines)


def corrected(kernels: Iterable[Kernel]) -> list[Kernel]:
    """GCC states the same scratch and LDS for every kernel, and keeps its stack and its spills elsewhere."""
    return [
        replace(kernel, scratch=None, lds=None, vgpr_spills=None, sgpr_spills=None, dynamic_stack=None)
        for kernel in kernels
        if kernel.symbol not in _RUNTIME_KERNELS
    ]


class Fingerprints:
    """A kernel of GCC's only starts its region, so its fingerprint covers every function that it reaches."""

    def __init__(self, data: memoryview, places: Places) -> None:
        self._data, self._functions = data, places.functions
        self._read = cache(self._read_function)

    def of(self, entry: int) -> str:
        reached, seen = [entry], {entry}
        for address in reached:
            callees = [callee for callee in self._read(address)[1] if callee not in seen]
            reached += callees
            seen.update(callees)
        return xxh3_64_hexdigest(b"".join(self._read(address)[0] for address in reached))

    def _read_function(self, address: int) -> tuple[bytes, list[int]]:
        """A digest without the distances, which change when other code moves, and the functions that they lead to."""
        offset, size = self._functions.get(address, (0, 0))
        code = bytes(self._data[offset : offset + size])
        targets = (
            address + found.start() + int.from_bytes(found[1], "little", signed=True)
            for found in _ADDRESS.finditer(code)
        )
        callees = [target for target in dict.fromkeys(targets) if target in self._functions]
        return xxh3_64_digest(_ADDRESS.sub(b"", code)), callees
