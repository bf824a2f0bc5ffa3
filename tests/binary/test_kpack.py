"""Libraries whose code objects lie in kpack archives. The samples come from AMD's own packer."""

import os
import shutil
from collections import Counter

import pytest
import zstandard
from msgspec.structs import replace

from kernelbot import api
from kernelbot.binary import objects, problems
from kernelbot.binary.scan import scan
from kernelbot.model.errors import BadInput
from tests.support import case
from tests.support.containers import (
    CODE_OBJECT,
    KPACK,
    OTHER_CODE_OBJECT,
    SPIRV,
    kpack,
    kpack_library,
    offload_binary,
    patched,
    scan_bytes,
)
from tests.support.projects import REGRESSED, Project, settings

LIBRARY = "lib/libdemo.so"
ONE = {"a.so#0": {"gfx90a": CODE_OBJECT}}
UNSIZED = zstandard.ZstdCompressor(write_content_size=False).compress
CORRUPT = "is truncated or corrupt.*again"


@pytest.fixture
def tree(tmp_path):
    return shutil.copytree(KPACK / "head", tmp_path / "rocm [7.13]")


def write(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def by_binary(snapshot):
    return Counter(kernel.binary for kernel in snapshot.kernels)


def figures(snapshot):
    return Counter(replace(kernel, binary="", fingerprint=None) for kernel in snapshot.kernels)


@pytest.mark.parametrize("paths", [["."], [LIBRARY], [".kpack"], [".kpack", LIBRARY], ["lib", ".", ".kpack"]], ids=str)
def test_kernels_are_those_of_the_unsplit_build_each_once(paths, tree):
    assert figures(scan([tree / path for path in paths])) == figures(scan([case("hip-occupancy")[1]]))


def test_kernels_go_by_their_library_however_it_is_named(tree, tmp_path):
    (tree / "lib/libdemo.so.1").symlink_to("libdemo.so")
    shutil.copy(tree / LIBRARY, tree / "lib/libdemo.so.1.0")
    (tmp_path / "link.so").symlink_to(tree / LIBRARY)
    snapshot = scan([tree])

    assert (by_binary(snapshot), [binary.path for binary in snapshot.binaries]) == ({LIBRARY: 9}, [LIBRARY])
    assert by_binary(scan([tmp_path / "link.so"])) == {"link.so": 9}


def test_library_takes_only_its_own_part_of_an_archive(tmp_path):
    shared = {"a.so#10": {"gfx900": OTHER_CODE_OBJECT}, "a.so#9": {"gfx90a": CODE_OBJECT}}
    shared |= {"a.so.1#0": {"gfx900": OTHER_CODE_OBJECT}}
    write(tmp_path, {"a.so": kpack_library("a.so", "all.kpack"), "all.kpack": kpack(shared)})

    assert [kernel.target for kernel in scan([tmp_path / "a.so"]).kernels] == ["gfx90a", "gfx90a", "gfx900"]
    assert by_binary(scan([tmp_path])) == {"a.so": 3, "all.kpack": 1}


def test_target_may_be_spread_over_archives_and_a_repeated_bundle_counts_once(tmp_path):
    files = {
        "a.so": kpack_library("a.so", "absent/x_@GFXARCH@.kpack", "x_@GFXARCH@.kpack", "family.kpack"),
        "x_gfx90a.kpack": kpack(ONE),
        "x_gfx90a:xnack+.kpack": kpack({"a.so#1": {"gfx90a:xnack+": CODE_OBJECT}}),
        "family.kpack": kpack(ONE | {"a.so#2": {"gfx90a": CODE_OBJECT}}),
    }
    assert by_binary(scan([write(tmp_path, files)])) == {"a.so": 6}


def test_what_stayed_in_the_library_is_read_too(tmp_path):
    library = kpack_library("a.so", "x.kpack", **{".llvm.offloading": offload_binary(OTHER_CODE_OBJECT)})
    assert by_binary(scan([write(tmp_path, {"a.so": library, "x.kpack": kpack(ONE)})])) == {"a.so": 3}


@pytest.mark.parametrize(
    "archive",
    [kpack({"a.so": ONE["a.so#0"]}), kpack(ONE, UNSIZED)],
    ids=["bundles without numbers", "frames without sizes"],
)
def test_other_forms_of_archive(archive, tmp_path):
    files = {"a.so": kpack_library("a.so", "x.kpack"), "x.kpack": archive}
    assert by_binary(scan([write(tmp_path, files)])) == {"a.so": 2}


def test_library_without_its_archives_is_an_error(tree):
    shutil.rmtree(tree / ".kpack")
    for path in tree, tree / LIBRARY:
        with pytest.raises(BadInput, match=r"libdemo.so keeps .*/\.kpack/demo_lib_gfx\*\.kpack is missing"):
            scan([path])


@pytest.mark.parametrize(
    ("paths", "archive", "words"),
    [
        (["x.kpack", "y.kpack"], kpack(ONE), "a.so keeps .*y.kpack is missing"),
        (["x.kpack"], kpack({"b.so#0": ONE["a.so#0"]}), "a.so keeps .*hold none for `a.so`"),
        (["x.kpack"], b"", "x.kpack is not a kpack archive"),
        (["x.kpack"], kpack(ONE)[:-1], f"x.kpack {CORRUPT}"),
        (["x.kpack"], kpack({"a.so#0": {"gfx90a": CODE_OBJECT.replace(b".kernels", b".kennels")}}), "x.kpack is trunc"),
        (["x.kpack"], kpack({"a.so#0": {"amdgcnspirv": SPIRV}}), "a.so holds only SPIR-V"),
        (["pipe"], b"", "pipe is missing"),
        (["x\0"], b"", f"a.so {CORRUPT}"),
        ([], b"", f"a.so {CORRUPT}"),
    ],
    ids=["one of two", "another build", "empty", "cut", "metadata", "SPIR-V", "pipe", "NUL", "no path"],
)
def test_error_names_the_file_at_fault(paths, archive, words, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    write(tmp_path, {"a.so": kpack_library("a.so", *paths), "x.kpack": archive})
    with pytest.raises(BadInput, match=words):
        scan([tmp_path / "a.so"])


def test_link_to_a_lost_archive_is_an_error(tree):
    (tree / ".kpack/demo_lib_gfx950.kpack").symlink_to("gone")
    with pytest.raises(BadInput, match=r"demo_lib_gfx950\.kpack does not exist"):
        scan([tree / LIBRARY])


def listing(*entries):
    return {f"a.so#{number}": {"gfx90a": entry} for number, entry in enumerate(entries)}


TWO = listing(CODE_OBJECT, CODE_OBJECT)
BAD_ARCHIVES = {
    "header": (b"KPAK\1\0\0\0", CORRUPT),
    "version": (patched(kpack(ONE), 4, b"\2"), "unknown version 2.*Upgrade"),
    "compression": (kpack(ONE, compression_scheme="zstd-dictionary"), "unknown compression.*Upgrade"),
    "table's place": (patched(kpack(ONE), 8, b"\xff" * 8), CORRUPT),
    "ordinal too high": (kpack(ONE, toc=listing({"ordinal": 1})), CORRUPT),
    "ordinal negative": (kpack(ONE, toc=listing({"ordinal": -1})), CORRUPT),
    "ordinal twice": (kpack(TWO, toc=listing({"ordinal": 0}, {"ordinal": 0})), CORRUPT),
    "size": (kpack(ONE, toc=listing({"ordinal": 0, "original_size": 8})), "its stated size"),
    "inflates to more": (kpack(ONE, UNSIZED, toc=listing({"ordinal": 0, "original_size": 8})), "its stated size"),
    "frame cut": (kpack(ONE, lambda image: zstandard.compress(image)[:-9]), CORRUPT),
    "no frame": (kpack(ONE, bytes), "not compressed with zstd"),
    "blob outside": (kpack(ONE, False, blobs=[{"offset": 1 << 40, "size": 8}]), CORRUPT),
    "no code object": (kpack(listing(b"some text")), "in no known format"),
    "count": (patched(kpack(ONE), 64, b"\xff" * 4), "limit of 200,000 code objects"),
    "huge": (kpack(ONE, UNSIZED, toc=listing({"ordinal": 0, "original_size": 1 << 40})), "in one code object"),
    "filler": (kpack(listing(bytes(99)), UNSIZED, toc=listing({"ordinal": 0, "original_size": 1 << 29})), "no known"),
}


@pytest.mark.parametrize(("data", "words"), BAD_ARCHIVES.values(), ids=BAD_ARCHIVES)
def test_bad_archive(data, words, tmp_path):
    with pytest.raises(BadInput, match=f"^{tmp_path}/x.kpack .*{words}"):
        scan_bytes(tmp_path, data, "x.kpack")


@pytest.mark.parametrize(("limit", "most"), [("INFLATED_FILE", 40_000), ("IMAGES", 2), ("KERNELS", 8)])
def test_limits_count_over_all_of_a_librarys_archives(limit, most, monkeypatch, tree):
    monkeypatch.setattr(problems, limit, getattr(problems, limit)._replace(most=most))

    assert len(scan([tree / ".kpack"]).kernels) == 9
    with pytest.raises(BadInput, match=f"limit of {most:,}"):
        scan([tree / LIBRARY])


def test_table_has_a_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(problems, "KPACK_TABLE", problems.KPACK_TABLE._replace(most=100))
    with pytest.raises(BadInput, match="limit of 100 bytes in the table"):
        scan_bytes(tmp_path, kpack(ONE))


def test_stored_code_objects_outlast_the_archives(tree, tmp_path):
    on_disk = [bytes(image.span.view) for image in objects.OnDisk(tree).of(LIBRARY)]
    stored = objects.store(tree, scan([tree]), tmp_path / "stored")
    shutil.rmtree(tree / ".kpack")

    assert [len(image) for image in on_disk] == [15536, 14928, 15200]
    assert [bytes(image.span.view) for image in stored.of(LIBRARY)] == on_disk
    assert not list(objects.OnDisk(tree).of(LIBRARY))


def test_no_target_comes_or_goes_between_archives_and_their_library():
    result = api.diff(KPACK / "base/.kpack", KPACK / "base")

    assert {pair["status"] for pair in result["pairs"]} == {"unchanged"}
    assert "target-set-changed" not in [finding["code"] for finding in result["findings"]]


def regressions_whose_code_was_read(result):
    return [pair["head"]["target"] for pair in result["pairs"] if pair["status"] == "regressed" and pair.get("code")]


@pytest.mark.needs("llvm-objdump-22")
@pytest.mark.parametrize("path", [".", LIBRARY, ".kpack"])
def test_diff_reads_the_machine_code(path):
    result = api.diff(KPACK / "base" / path, KPACK / "head" / path)
    assert sorted(regressions_whose_code_was_read(result)) == ["gfx1100", "gfx90a", "gfx942"]


@pytest.mark.needs("llvm-objdump-22")
def test_compare_reads_the_machine_code_of_a_cached_base(tmp_path):
    project = Project(tmp_path)
    own = {"build": f'{project.build}; cp -r "{KPACK}/$(cat side)" install', "binaries": ["install/lib/*.so"]}
    project.change_both({".kernelbot.toml": settings(**project.settings | own)})
    project.change({"kernels.bin": REGRESSED})  # With no edit that could reach a kernel, the base would be doubted.
    project.compare()
    result = project.compare()

    assert (result["verdict"], project.builds().count("base")) == ("fail", 1)
    assert sorted(regressions_whose_code_was_read(result)) == ["gfx1100", "gfx90a", "gfx942"]
