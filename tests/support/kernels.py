"""Snapshots laid out by hand, for edits whose true pairing is known."""

import zlib
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.model.occupancy import occupancy
from kernelbot.model.result import Comparison, Side
from kernelbot.model.snapshot import Binary, Kernel, Snapshot
from kernelbot.model.source import Region
from kernelbot.settings.file import parse

_LIGHT = Kernel(
    symbol="", binary="app", target="gfx90a", vgpr=40, agpr=0, sgpr=30, vgpr_spills=0, sgpr_spills=0, scratch=0, lds=0,
    dynamic_stack=False, occupancy=None, code_size=400, file=None, line=None, wave_size=64, max_workgroup=256,
)  # fmt: skip


def number(text):
    return zlib.crc32(text.encode())


def kernel(symbol, code=None, **figures):
    """Kernels with the same `code` have the same machine code."""
    size = {"fingerprint": code, "code_size": 400 + 4 * (number(code) % 5000)} if code else {}
    made = replace(_LIGHT, symbol=symbol, **size | figures)
    return made if "occupancy" in figures else replace(made, occupancy=occupancy(made))


def region(procedure, line, code=None, inode=1, counter=0, **figures):
    """An OpenMP kernel of `m_flow`, unless the procedure is given mangled."""
    name = procedure if procedure.startswith("_") else f"_QMm_flowP{procedure}"
    suffix = f"_{counter}" if counter else ""
    return kernel(f"__omp_offloading_fe00_{inode:x}_{name}_l{line}{suffix}", code, line=line, **figures)


class Loop(NamedTuple):
    """A kernel with its source."""

    kernel: Kernel
    source: Region


def loop(procedure, line, body, code=None, file="flow.f90", directive="target parallel do", **figures):
    statements = tuple(map(number, [directive, "do i = 1, n", *body, "end do"]))
    source = Region(file, line, line + len(statements) - 1, directive, statements)
    return Loop(region(procedure, line, code, inode=number(file), file=file, **figures), source)


def snapshot(items, binaries=()):
    kernels = [item.kernel if isinstance(item, Loop) else item for item in items]
    return Snapshot(
        kernels=kernels,
        binaries=tuple(binaries) or tuple(map(Binary, dict.fromkeys(kernel.binary for kernel in kernels))),
        regions=tuple(dict.fromkeys(item.source for item in items if isinstance(item, Loop))),
    )


def compare(base, head, settings="", edits=None, **more):
    base, head = (side if isinstance(side, Snapshot) else snapshot(side) for side in (base, head))
    sides = {
        name: replace(more.pop(name + "_side", Side()), binaries=side.binaries)
        for name, side in (("base", base), ("head", head))
    }
    return judge(Comparison(pairs=match(base, head, edits), **sides, **more), parse(settings.encode()).policy)


def codes(result):
    return [finding.code for finding in result.findings]


def image(count, moved=0, **figures):
    """`count` kernels, of which the first `moved` have these figures."""
    return [kernel(f"k{at}", **figures if at < moved else {}) for at in range(count)]


def said(result, code):
    [finding] = [finding for finding in result.findings if finding.code == code]
    return f"{finding.message} {finding.advice}"
