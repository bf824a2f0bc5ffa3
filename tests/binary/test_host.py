import struct

import pytest

from kernelbot.binary.scan import scan
from tests.support import BINARIES, case
from tests.support.containers import (
    BITCODE,
    OTHER_CODE_OBJECT,
    bundle,
    host,
    offload_binary,
    scan_bytes,
    symbols,
)

REGISTERED = BINARIES / "registered"
KERNEL = "__omp_offloading_1_2_step_l9"


def image_of(name):
    data = (REGISTERED / name).read_bytes()
    return data[data.index(b"\x7fELF\x02\x01\x01\x40") :]


def older_host(*images, name_at=64):
    """Up to LLVM 19 an entry was an address, a name, a size and flags."""
    names = f"{KERNEL}\0factor\0__omp_offloading_1_2_global_l3_ctor\0".encode()
    entries = [(name_at, 0, 0), (64 + names.index(b"factor"), 8, 0), (64 + names.rindex(b"__omp"), 0, 2)]
    table = b"".join(struct.pack("<8xQQI4x", *entry) for entry in entries)
    offloading = b"".join(map(offload_binary, images))
    return host({".rodata": names, "omp_offloading_entries": table, ".llvm.offloading": offloading})


@pytest.mark.parametrize("name", ["app-marked", "app-stripped", "app-fixed-address", "app-packed-relocations"])
def test_kernels_are_registered_and_variables_and_indirect_functions_are_not(name):
    snapshot = scan([REGISTERED / name])

    assert [symbol.rpartition("_main_")[2] for symbol in snapshot.binaries[0].registered] == ["l11", "l13"]
    assert set(snapshot.binaries[0].registered) == set(symbols(snapshot))


def test_a_dropped_kernel_is_still_registered():
    snapshot = scan([case("kernel-dropped")[1]])

    (missing,) = set(snapshot.binaries[0].registered) - set(symbols(snapshot))
    assert missing.endswith("_QMm_flowPdamp_l22")


def test_the_older_table_is_read(tmp_path):
    assert scan_bytes(tmp_path, older_host(image_of("app-stripped"))).binaries[0].registered == (KERNEL,)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(older_host(image_of("app-stripped"), BITCODE), id="bitcode too"),
        pytest.param(older_host(image_of("app-stripped"), host({}, machine=190)), id="NVIDIA too"),
        pytest.param(older_host(image_of("app-stripped"), host({})), id="a CPU image too"),
        pytest.param(older_host(image_of("app-stripped"), bundle(OTHER_CODE_OBJECT)), id="HIP for another target"),
        pytest.param(older_host(image_of("app-stripped"), name_at=1 << 30), id="a name that is nowhere"),
        pytest.param(older_host(), id="no image"),
    ],
)
def test_nothing_is_registered_when_the_kernels_could_be_elsewhere(data, tmp_path):
    assert scan_bytes(tmp_path, data).binaries[0].registered == ()


@pytest.mark.parametrize(
    ("names", "marks"),
    [
        (["app-marked", "app-marked"], ("__kernelbot_proof",)),
        (["app-marked", "app-stripped"], ()),
        (["app-stripped", "app-marked"], ()),
    ],
)
def test_a_mark_counts_when_every_code_object_has_it(names, marks, tmp_path):
    assert scan_bytes(tmp_path, bundle(*map(image_of, names))).binaries[0].marks == marks
