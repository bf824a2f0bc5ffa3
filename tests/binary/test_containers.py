import pytest
from msgspec.structs import replace

from kernelbot.binary.scan import scan
from tests.support.containers import (
    BITCODE,
    CODE_OBJECT,
    CONTAINERS,
    OTHER_CODE_OBJECT,
    SPIRV,
    ZLIB,
    ZSTD,
    archive,
    bundle,
    compressed,
    host,
    offload_binary,
    padded,
    patched,
    scan_bytes,
    symbols,
)

BOTH = ["reverse", "stub", "fill"]


def kernels(path, target="gfx90a"):
    return {replace(kernel, binary="") for kernel in scan([path]).kernels if kernel.target == target}


def test_every_bundle_and_target_of_a_library_is_read():
    found = [(kernel.symbol, kernel.target) for kernel in scan([CONTAINERS / "app-plain.so"]).kernels]

    names = ("reverse", "stub", "_Z6gatherIdEvPT_i")
    assert sorted(found) == sorted((name, target) for name in names for target in ("gfx90a", "gfx1100"))


@pytest.mark.parametrize(
    "name", ["app-compressed-v2.so", "app-compressed-v3.so", "app-rdc.so", "app-embedded.so", "app.a"]
)
def test_the_container_does_not_change_the_kernels(name):
    assert kernels(CONTAINERS / name) == kernels(CONTAINERS / "app-plain.so")


@pytest.mark.parametrize("name", ["app-plain.so", "app-compressed-v3.so"])
def test_a_library_without_its_section_table_is_still_read(name, tmp_path):
    (tmp_path / name).write_bytes(patched((CONTAINERS / name).read_bytes(), 40, bytes(8)))

    assert kernels(tmp_path / name) == kernels(CONTAINERS / name)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("method", [ZLIB, ZSTD])
@pytest.mark.parametrize("alignment", [1, 4096])
def test_compressed_bundles_lie_end_to_end(version, method, alignment, tmp_path):
    first, second = (compressed(bundle(image), version, method) for image in (CODE_OBJECT, OTHER_CODE_OBJECT))

    snapshot = scan_bytes(tmp_path, host({".hip_fatbin": padded(first, alignment) + second + b"\0"}))

    assert symbols(snapshot) == BOTH


@pytest.mark.parametrize("method", [ZLIB, ZSTD])
def test_a_bundle_of_many_megabytes_inflates_image_by_image(method, tmp_path):
    data = compressed(bundle(*[CODE_OBJECT, OTHER_CODE_OBJECT] * 300), 1, method)

    assert symbols(scan_bytes(tmp_path, data + data)) == BOTH * 600


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(bundle(CODE_OBJECT, OTHER_CODE_OBJECT), id="bare bundle"),
        pytest.param(offload_binary(CODE_OBJECT) + offload_binary(OTHER_CODE_OBJECT), id="offload binaries"),
        pytest.param(offload_binary(CODE_OBJECT, b"", OTHER_CODE_OBJECT, version=2), id="offload binary v2"),
        pytest.param(offload_binary(bundle(CODE_OBJECT, OTHER_CODE_OBJECT), kind=4), id="bundle in offload binary"),
        pytest.param(bundle(CODE_OBJECT, SPIRV, OTHER_CODE_OBJECT, BITCODE), id="beside SPIR-V and bitcode"),
        pytest.param(compressed(host({".hip_fatbin": bundle(CODE_OBJECT, OTHER_CODE_OBJECT)})), id="whole object"),
        pytest.param(archive(a=CODE_OBJECT, notes=b"odd", b=host({".data": OTHER_CODE_OBJECT})), id="archive"),
        pytest.param(
            host({".hip_fatbin": compressed(bundle(CODE_OBJECT)), ".rodata": bundle(OTHER_CODE_OBJECT)}),
            id="bundle among data",
        ),
        pytest.param(
            host({".rodata": b"CCOB is a magic" + compressed(bundle(CODE_OBJECT)) + OTHER_CODE_OBJECT}),
            id="compressed bundle among data",
        ),
        pytest.param(
            host({"__CLANG_OFFLOAD_BUNDLE__sycl-spir64": b"other", ".data": CODE_OBJECT + OTHER_CODE_OBJECT}),
            id="beside another maker's code",
        ),
    ],
)
def test_other_layouts(data, tmp_path):
    assert symbols(scan_bytes(tmp_path, data)) == BOTH


@pytest.mark.parametrize("magic", [b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB\x03\0\x01\0", b"\x10\xff\x10\xad"])
def test_a_magic_inside_an_image_starts_nothing(magic, tmp_path):
    image = patched(CODE_OBJECT, CODE_OBJECT.index(b"Debian clang"), magic)

    assert symbols(scan_bytes(tmp_path, host({".hip_fatbin": bundle(image) + bundle(OTHER_CODE_OBJECT)}))) == BOTH


def test_an_embedded_image_is_found_across_the_steps_of_the_search(tmp_path):
    data = host({".rodata": bytes((8 << 20) - 3) + CODE_OBJECT + OTHER_CODE_OBJECT})

    assert symbols(scan_bytes(tmp_path, data)) == BOTH
