"""Live registers, frames and lines against what the compiler and LLVM's own tools say."""

import json
import statistics
import subprocess

import pytest

from kernelbot.binary.linetable import lines_of
from kernelbot.binary.objects import scanned_at
from tests.support.explained import every_side, of_many_shapes
from tests.support.machine_code import TARGETS

pytestmark = pytest.mark.needs("gpu-hip", "gpu-clang")


def test_registers_and_frames_agree_with_the_compiler(tmp_path):
    sides = every_side(of_many_shapes(tmp_path))
    assert (len(sides), {side["target"] for side in sides}) == (200, set(TARGETS))

    shares = [side["peak"]["vgpr"] / side["kernel"]["vgpr"] for side in sides]
    assert max(shares) <= 1
    assert statistics.median(shares) >= 0.9

    with_scratch = [side for side in sides if side["kernel"]["scratch"]]
    assert len(with_scratch) >= 40
    for side in with_scratch:
        frames = sum(function["frame"] for function in side["functions"] if function["deepest"])
        assert frames + side["other_scratch"] == side["kernel"]["scratch"]
        assert 0 <= side["other_scratch"] <= 16


@pytest.mark.parametrize("flags", ["-g", "-gline-tables-only", "-gdwarf-4 -gline-tables-only"])
def test_lines_agree_with_llvm_symbolizer(tmp_path, flags):
    [image] = scanned_at(of_many_shapes(tmp_path, flags, sizes=[6], targets=["gfx90a"])).of("app")
    (tmp_path / "image").write_bytes(image.span.view)
    functions = [range(address, address + size, 4) for address, size in _functions(tmp_path / "image")]
    addresses = [hex(address) for function in functions for address in function]

    ours = [frames for lines in lines_of(image, functions) for frames in lines.frames]
    theirs = json.loads(_llvm("llvm-symbolizer", "--output-style=JSON", "--obj", tmp_path / "image", *addresses))

    known = [(frames, each["Symbol"]) for frames, each in zip(ours, theirs, strict=True) if each["Symbol"][0]["Line"]]
    assert any(len(symbols) > 1 for _, symbols in known)
    for frames, symbols in known:
        assert [(one.file, one.line) for one in frames] == [(one["FileName"], one["Line"]) for one in symbols]


def _functions(image):
    symbols = map(str.split, _llvm("llvm-readelf", "--symbols", image).splitlines())
    return sorted({(int(words[1], 16), int(words[2])) for words in symbols if words[3:4] == ["FUNC"]})


def _llvm(tool, *arguments):
    program = subprocess.check_output(["gpu-clang", f"-print-prog-name={tool}"], text=True).strip()
    return subprocess.check_output([program, *arguments], text=True)
