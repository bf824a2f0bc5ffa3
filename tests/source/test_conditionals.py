"""An edit is none only if it lies in a branch of an `#if` that the recorded commands cannot have taken."""

import os

import msgspec
import pytest

from kernelbot.compare.matching.match import match
from kernelbot.git.workspace import Checkout
from kernelbot.model.record import Compilation, CompilerRecord
from kernelbot.source.mapping import SourceMapper
from tests.support.kernels import kernel, snapshot

KERNEL = "__global__ void fill(int *x) {{\n{}\n}}\n"


def built(folder, body, flags, header="", is_damaged=False):
    root = folder / "checkout"
    root.mkdir(parents=True)
    (root / "a.hip").write_text(KERNEL.format(body))
    (folder / "system.h").write_text(header)
    arguments = ("/no/clang", "-cc1", "-triple", "amdgcn-amd-amdhsa", *flags.split())
    job = Compilation("clang", str(root), arguments, str(root / "a.hip"))
    record = CompilerRecord((job,), frozenset([str(folder / "system.h")]), is_damaged=is_damaged)
    return SourceMapper(Checkout(root, ["a.hip"]), record=record).mapped(snapshot([kernel("_Z4fillPi")]))


def edited(folder, before, after, **how):
    """With a flag changed too, so that the machine code can tell nothing."""
    base = built(folder / "base", before, "-D ON -DZERO=0 -D NDEBUG", **how)
    head = built(folder / "head", after, "-D ON -DZERO=0", **how)
    return match(base, head, {})[0].edited


@pytest.mark.parametrize(
    ("opening", "is_never_taken"),
    [
        ("#ifdef NEVER", True),
        ("#if 0 // Why.", True),
        ("#if defined(NEVER) && WIDTH > 4", True),
        ("#if defined NEVER || ZERO", True),
        ("#ifndef ON", True),
        ("#ifdef ON\n#else", True),
        ("#if ON\n#elif WIDTH > 4", True),
        ("#ifdef __CUDA_ARCH__\n#ifdef ON\n#endif", True),
        ("#ifdef ON", False),
        ("#ifdef ZERO", False),
        ("#ifdef NDEBUG", False),
        ("#ifndef NDEBUG", False),
        ("#ifdef NEVER\n#else", False),
        ("#ifdef __gfx90a__", False),
        ("#ifdef OF_THE_SYSTEM", False),
        ("#define OWN\n#ifdef OWN", False),
        ("#undef ON\n#ifndef ON", False),
        ("#if defined(NEVER) || WIDTH > 4", False),
        ("#if !(defined(NEVER) && ON)", False),
        ("/*\n#endif\n#if 0\n*/\n#if 1", False),
    ],
)
def test_edit_in_a_branch(tmp_path, opening, is_never_taken):
    before, after = (f"{opening}\n*x = {value};\n#endif" for value in (1, 2))
    assert edited(tmp_path, before, after, header="#define OF_THE_SYSTEM") is (False if is_never_taken else None)


def test_new_block_that_is_never_compiled_is_no_edit(tmp_path):
    assert edited(tmp_path, "*x = 1;\n*x += 2;", "*x = 1;\n#ifdef NEVER\n*x = 3;\n#endif\n*x += 2;") is False


def test_block_that_only_moved_is_an_edit(tmp_path):
    block = "#ifdef ON\n*x = 3;\n#endif"
    assert edited(tmp_path, f"*x = 1;\n{block}", f"{block}\n*x = 1;") is None


def test_damaged_record_proves_no_macro_undefined(tmp_path):
    assert edited(tmp_path, "#ifdef NEVER\n*x = 1;\n#endif", "#ifdef NEVER\n*x = 2;\n#endif", is_damaged=True) is None


def test_edit_behind_a_link_or_a_name_that_is_not_utf8_is_seen(tmp_path):
    def side(name, value):
        root, header = tmp_path / name / "checkout", os.fsdecode(b"\xe9.def")
        root.mkdir(parents=True)
        (root / "a.hip").write_text(KERNEL.format("*x = N;"))
        (root / "values").write_text(f"#define N {value}\n")
        (root / header).symlink_to("values")
        job = Compilation("clang", str(root), ("/no/clang", "-triple", "amdgcn"), str(root / "a.hip"))
        sources = SourceMapper(
            Checkout(root, ["a.hip", "values", header]), record=CompilerRecord((job,), frozenset([str(root / header)]))
        )
        built = sources.mapped(snapshot([kernel("_Z4fillPi", tree_fingerprint=str(value))]))
        return msgspec.json.decode(msgspec.json.encode(built), type=type(built))

    base = side("base", 1)
    assert [match(base, head, {})[0].edited for head in (side("same", 1), side("head", 2))] == [False, True]
