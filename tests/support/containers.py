"""Containers that LLVM 22 does not write, laid out as their sources describe, around real code objects."""

import hashlib
import struct
import zlib

import msgpack
import zstandard

from kernelbot.binary.scan import scan
from tests.support import BINARIES

CONTAINERS = BINARIES / "containers"
KPACK = BINARIES.parent / "kpack"
CODE_OBJECT = (CONTAINERS / "app.hsaco").read_bytes()  # `reverse` and `stub`, for gfx90a.
OTHER_CODE_OBJECT = (BINARIES / "versions/app-v5.co").read_bytes()  # `fill`, for gfx900.
BITCODE = b"BC\xc0\xde" + bytes(60)
SPIRV = b"\x03\x02\x23\x07" + bytes(60)
ZLIB, ZSTD = 0, 1


def scan_bytes(folder, data, name="app"):
    (folder / name).write_bytes(data)
    return scan([folder / name])


def symbols(snapshot):
    return [kernel.symbol for kernel in snapshot.kernels]


def padded(data, alignment):
    return data + bytes(-len(data) % alignment)


def bundle(*images):
    entries = [(b"host-x86_64-unknown-linux-gnu-", b""), *((b"hipv4-amdgcn-amd-amdhsa--gfx90a", i) for i in images)]
    header, body = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries)), b""
    start = len(header) + sum(24 + len(name) for name, _ in entries)
    for name, image in entries:
        body = padded(body, 16)
        header += struct.pack("<QQQ", start + len(body), len(image), len(name)) + name
        body += image
    return header + body


def compressed(data, version=3, method=ZSTD, stated_size=None):
    stream = zlib.compress(data) if method == ZLIB else zstandard.compress(data)
    size = len(data) if stated_size is None else stated_size
    sizes = {
        1: lambda: struct.pack("<I", size),
        2: lambda: struct.pack("<II", 24 + len(stream), size),
        3: lambda: struct.pack("<QQ", 32 + len(stream), size),
    }[version]()
    return b"CCOB" + struct.pack("<HH", version, method) + sizes + hashlib.md5(data).digest()[:8] + stream


def offload_binary(*images, version=1, kind=1):
    entries, body, start = b"", b"", 32 + 40 * len(images)
    for image in images:
        entries += struct.pack("<HHIQQQQ", kind, 1, 0, start, 0, start + len(body), len(image))
        body += padded(image, 8)
    size_or_count = 40 if version == 1 else len(images)
    return b"\x10\xff\x10\xad" + struct.pack("<IQQQ", version, start + len(body), 32, size_or_count) + entries + body


def kpack(images, compress=zstandard.compress, **overrides):
    """`images` go by `LIBRARY#BUNDLE` and target. `overrides` replace keys of the table."""
    toc, blobs, body = {}, [], b""
    for key, targets in images.items():
        for target, image in targets.items():
            toc.setdefault(key, {})[target] = {"type": "hsaco", "ordinal": len(blobs), "original_size": len(image)}
            blobs.append({"offset": 64 + len(body), "size": len(image)})
            body += struct.pack("<I", len(frame := compress(image))) + frame if compress else image
    table = {"compression_scheme": "none", "blobs": blobs}
    if compress:
        body = struct.pack("<I", len(blobs)) + body
        table = {"compression_scheme": "zstd-per-kernel", "zstd_offset": 64, "zstd_size": len(body)}
    header = padded(b"KPAK" + struct.pack("<IQ", 1, 64 + len(body)), 64)
    return header + body + msgpack.packb({"format_version": 1, "toc": toc, **table, **overrides})


def kpack_library(name, *paths, **sections):
    return host({".rocm_kpack_ref": msgpack.packb({"kernel_name": name, "kpack_search_paths": paths}), **sections})


def archive(**members):
    return b"!<arch>\n" + b"".join(
        f"{name + '/':48}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2) for name, data in members.items()
    )


def host(sections, machine=62):
    """A linked ELF file with these sections, each at an address equal to its offset. The first is at 64."""
    names = b"\0" + b"".join(name.encode() + b"\0" for name in sections)
    body, table = b"", bytes(64)
    for name, data in [*sections.items(), ("", names)]:
        kind, at = (1 if name else 3), 64 + len(body)
        table += struct.pack("<IIQQQQ24x", names.index(name.encode() + b"\0"), kind, 2, at, at, len(data))
        body += padded(data, 8)
    count = len(table) // 64
    fields = struct.pack("<HHI16xQIH4xHHH", 3, machine, 1, 64 + len(body), 0, 64, 64, count, count - 1)
    return b"\x7fELF\x02\x01\x01" + bytes(9) + fields + body + table


def patched(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]
