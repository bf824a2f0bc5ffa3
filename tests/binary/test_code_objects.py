import re
import subprocess

import pytest
import yaml

from kernelbot.binary.debuginfo import declarations
from kernelbot.binary.scan import scan
from tests.support import BINARIES, case
from tests.support.containers import CODE_OBJECT, CONTAINERS, patched, scan_bytes

VERSIONS = BINARIES / "versions"
KEYS = {
    "symbol": ".name",
    "vgpr": ".vgpr_count",
    "agpr": ".agpr_count",
    "sgpr": ".sgpr_count",
    "vgpr_spills": ".vgpr_spill_count",
    "sgpr_spills": ".sgpr_spill_count",
    "scratch": ".private_segment_fixed_size",
    "lds": ".group_segment_fixed_size",
    "dynamic_stack": ".uses_dynamic_stack",
    "wave_size": ".wavefront_size",
    "max_workgroup": ".max_flat_workgroup_size",
}


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.needs("gpu-clang")
@pytest.mark.parametrize(
    "path",
    [
        *(case(name)[1] for name in ("lto-partitions", "shared-registers", "scratch-grows", "image-wide")),
        *(VERSIONS / name for name in ("app-v3.co", "app-v3.o", "app-v4.co", "app-v6.co", "app-generic.co")),
    ],
    ids=lambda path: str(path.relative_to(BINARIES)),
)
def test_figures_equal_llvm_readelf(path, tmp_path):
    data = path.read_bytes()
    (tmp_path / "image").write_bytes(data[data.index(b"\x7fELF\x02\x01\x01\x40") :])
    listing = run(run("gpu-clang", "-print-prog-name=llvm-readelf").strip(), "-s", "--notes", tmp_path / "image")
    notes = [yaml.safe_load(note) for note in re.findall(r"---\n(.*?)\n\.\.\.\n", listing, re.DOTALL)]
    sizes = {name: int(size) for size, name in re.findall(r"(\d+) FUNC .* (\S+)\n", listing)}

    kernels = scan([path]).kernels

    records = [record for note in notes for record in note["amdhsa.kernels"]]
    assert records
    assert [{field: getattr(kernel, field) for field in KEYS} for kernel in kernels] == [
        {field: record.get(key) for field, key in KEYS.items()} for record in records
    ]
    assert [kernel.code_size for kernel in kernels] == [sizes[record[".name"]] for record in records]


@pytest.mark.parametrize("name", ["v2.o", "v2.co", "v3.o", "v3.co", "v4.co", "v5.co", "v6.co"])
def test_each_version_gives_what_the_source_asked_for(name):
    (kernel,) = scan([VERSIONS / f"app-{name}"]).kernels

    assert (kernel.symbol, kernel.target, kernel.vgpr, kernel.lds) == ("fill", "gfx900", 41, 2048)
    assert (kernel.scratch, kernel.vgpr_spills, kernel.allocated_vgpr, kernel.occupancy) == (0, 0, 44, 5)


def test_version_2_header_is_not_counted_as_code():
    old, new = scan([VERSIONS / "app-v2.co", VERSIONS / "app-v3.co"]).kernels

    assert old.fingerprint
    assert (old.code_size, old.fingerprint) == (new.code_size, new.fingerprint)


@pytest.mark.parametrize(("name", "target"), [("generic", "gfx11-generic"), ("features", "gfx90a:sramecc+:xnack-")])
def test_targets(name, target):
    assert scan([VERSIONS / f"app-{name}.co"]).kernels[0].target == target


def test_an_unlisted_processor_has_its_stated_name_and_no_occupancy(tmp_path):
    kernel = scan_bytes(tmp_path, patched(CODE_OBJECT.replace(b"gfx90a", b"gfx99z"), 48, b"\xf0")).kernels[0]

    assert (kernel.target, kernel.vgpr, kernel.occupancy) == ("gfx99z", 4, None)


def test_what_hand_written_assembly_leaves_out_is_unknown():
    (kernel,) = scan([VERSIONS / "app-by-hand.co"]).kernels

    assert (kernel.symbol, kernel.target, kernel.allocated_vgpr, kernel.occupancy) == ("tuned", "gfx942", 256, 2)
    assert (kernel.min_workgroup, kernel.max_workgroup) == (256, 256)
    assert {kernel.agpr, kernel.vgpr_spills, kernel.dynamic_stack, kernel.fingerprint} == {None}
    assert kernel.code_size == 8


def test_a_code_object_without_sections_keeps_its_counters(tmp_path):
    kernel = scan_bytes(tmp_path, patched(CODE_OBJECT, 40, bytes(8))).kernels[0]

    assert (kernel.symbol, kernel.vgpr, kernel.lds, kernel.occupancy, kernel.code_size) == ("reverse", 4, 1024, 8, None)


def test_a_stub_has_no_fingerprint():
    reverse, stub = scan([CONTAINERS / "app.hsaco"]).kernels

    assert reverse.fingerprint
    assert (stub.code_size, stub.fingerprint) == (4, None)


def test_fingerprints_survive_shifted_lines_and_tell_kernels_apart():
    base, head = (scan([path]).kernels for path in case("lines-shifted"))

    assert [kernel.line for kernel in base + head] == [9, 14, 19, 14, 19, 24]
    assert [kernel.fingerprint for kernel in base] == [kernel.fingerprint for kernel in head]
    assert len({kernel.fingerprint for kernel in base}) == 3


def test_compilers_leave_out_the_linker():
    (compiler,) = scan([CONTAINERS / "app-plain.so"]).binaries[0].compilers

    assert "clang version 22" in compiler


def test_debug_information_locates_kernels():
    assert {symbol: one.function for symbol, one in declarations(CONTAINERS / "app-debug.so").items()} == {
        "reverse": ("/project/first.hip", 3),
        "stub": ("/project/first.hip", 10),
        "_Z6gatherIdEvPT_i": ("/project/second.hip", 3),
    }
    assert declarations(CONTAINERS / "app-plain.so") == {}
