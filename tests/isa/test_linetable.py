"""The lines of instructions, and what is said where they cannot be had."""

import os

import pytest

from kernelbot.binary.calls import Layout
from kernelbot.binary.reading import code_objects
from kernelbot.isa.linetable import NoLines, lines_of
from tests.support.machine_code import DISASSEMBLER, HIP_PRELUDE, hip

pytestmark = pytest.mark.needs("gpu-hip", "llvm-objdump-22", "llvm-symbolizer-22")

SOURCE = """\
static __device__ float inner(float v) { return __builtin_sqrtf(v); }
static __device__ float outer(float v) { return inner(v) + 1; }
extern "C" __global__ void run(float *x) { x[THREAD] = outer(x[THREAD]); }
"""
FIRST = HIP_PRELUDE.count("\n") + 1


def lines(binary, disassembler=DISASSEMBLER, environment=os.environ):
    [image] = code_objects(binary)
    functions = [range(address, address + size, 4) for address, (size, _) in Layout(image).functions.items()]
    return lines_of(image, functions, disassembler, environment)


@pytest.mark.parametrize("flags", ["-g", "-gdwarf-4 -gline-tables-only"])
def test_an_instruction_is_followed_through_the_calls_that_were_inlined(tmp_path, flags):
    [run] = lines(hip(tmp_path, SOURCE, flags, ["gfx90a"]))
    deepest = max(run.frames, key=len)

    assert (run.name, run.working_folder) == ("run", str(tmp_path))
    assert [frame[:2] for frame in deepest] == [(str(tmp_path / "kernels.hip"), FIRST + n) for n in range(3)]
    assert (deepest[0].callee, "inner" in deepest[1].callee, "outer" in deepest[2].callee) == (None, True, True)


def test_only_a_binary_with_line_tables_needs_a_working_symbolizer(tmp_path):
    plain, debug = (hip(tmp_path / name, SOURCE, flags, ["gfx90a"]) for name, flags in (("plain", ""), ("debug", "-g")))
    tools = tmp_path / "llvm-objdump-9", {"PATH": "."}

    assert lines(plain, *tools) == [None]
    with pytest.raises(NoLines, match="no `llvm-symbolizer` was found"):
        lines(debug, *tools)
    (tmp_path / "llvm-symbolizer-9").write_text("#!/bin/sh\necho '{'\n")
    (tmp_path / "llvm-symbolizer-9").chmod(0o755)
    with pytest.raises(NoLines, match="could not be read"):
        lines(debug, *tools)
