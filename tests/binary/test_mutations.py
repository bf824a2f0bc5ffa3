"""Whatever is done to a real file, a scan gives a result that can be saved, or BadInput."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelbot.model import documents
from kernelbot.model.errors import BadInput
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Snapshot
from tests.support import BINARIES
from tests.support.containers import (
    CODE_OBJECT,
    KPACK,
    ZLIB,
    bundle,
    compressed,
    kpack,
    offload_binary,
    patched,
    scan_bytes,
    symbols,
)

FIXTURES = ["app.hsaco", "app-plain.so", "app-compressed-v3.so", "app-embedded.so", "app.a"]
FIXTURES = [f"containers/{name}" for name in FIXTURES] + ["versions/app-v2.co", "registered/app-marked"]
SEEDS = {name: (BINARIES / name).read_bytes() for name in FIXTURES} | {
    "zlib": compressed(bundle(CODE_OBJECT), 1, ZLIB),
    "zstd": compressed(bundle(CODE_OBJECT), 1),
    "offload": offload_binary(CODE_OBJECT, CODE_OBJECT, version=2),
    "kpack": kpack({"lib#0": {"gfx90a": CODE_OBJECT}}, compress=False),
    "kpack with zstd": (KPACK / "base/.kpack/demo_lib_gfx90a.kpack").read_bytes(),
}
EXTREMES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x01\0\0\0\0\0\0\0", b"\xdd\x7f\xff\xff\xff", b"\x91" * 2000]


@pytest.mark.parametrize("name", SEEDS)
@settings(max_examples=150)
@given(dice=st.randoms(use_true_random=True))
def test_mutated_fixtures(name, dice, tmp_path_factory):
    data = SEEDS[name]
    # Most of a binary is padding, so aim at the bytes that say something.
    for _ in range(dice.randint(1, 4)):
        offset = next((at for at in dice.choices(range(len(data)), k=20) if data[at]), 0)
        data = patched(data, offset, dice.choice([dice.randbytes(1), dice.choice(EXTREMES)]))

    tracemalloc.start()
    try:
        snapshot = scan_bytes(tmp_path_factory.getbasetemp(), data)
    except BadInput:
        return
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 100 << 20

    assert documents.decode(documents.encode(snapshot), Snapshot, name) == snapshot
    assert short_names(symbols(snapshot)).keys() == set(symbols(snapshot))
