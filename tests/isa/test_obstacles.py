"""What is said where machine code cannot be read."""

import os
import shutil
import time

import pytest
from msgspec.structs import replace

from kernelbot.binary.objects import Archive, OnDisk, scanned_at, store
from kernelbot.binary.scan import scan
from kernelbot.compare.acceptance import accept, figures
from kernelbot.compare.judge import judge
from kernelbot.isa import disassembler, find_disassembler, inspect
from kernelbot.isa.locating import locate
from kernelbot.model import documents
from kernelbot.model.result import Acceptance, Comparison, Pair, Result
from kernelbot.settings.schema import Policy
from tests.support.kernels import codes, said
from tests.support.machine_code import DISASSEMBLER, hip, inspected, judged

pytestmark = pytest.mark.needs("gpu-hip", "llvm-objdump-22")

GATED = '[policy.severity]\ndouble-precision = "fail"\n'
KERNELS = "".join(f'extern "C" __global__ void k{n}(float *x) {{ x[THREAD + {n}] *= FACTOR; }}\n' for n in range(4))
KERNELS += "".join(f'extern "C" __global__ void kept{n}(float *x) {{ x[THREAD] = {n}; }}\n' for n in range(9))


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    flags = ("-DFACTOR=0.3f", "-DFACTOR=0.3")
    return [hip(tmp_path_factory.mktemp("side"), KERNELS, each, ["gfx90a", "gfx1100"]) for each in flags]


def program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_without_a_disassembler_changed_code_warns(sides):
    result = judged(inspected(*sides, disassembler=None))
    assert (result.verdict, codes(result)) == ("warn", ["code-not-read"])
    assert "4 changed kernels was not read: no `llvm-objdump` was found" in said(result, "code-not-read")


def test_unread_code_is_only_advice_where_the_fingerprints_are_equal(sides):
    old = [replace(kernel, tree_fingerprint=None) for kernel in scan(sides[:1]).kernels]
    pairs, reading = inspect([Pair("unchanged", kernel, kernel, edited=True) for kernel in old], None, None, None)
    result = judge(Comparison(pairs=pairs, reading=reading), Policy())
    assert (result.verdict, codes(result)) == ("pass", ["code-not-read"])


def test_nothing_is_said_where_nothing_needed_reading(sides):
    for options in ({"disassembler": None}, {"objects": (None, None)}):
        assert codes(judged(inspected(sides[0], sides[0], **options), GATED)) == []


def test_a_finding_that_must_fail_cannot_pass_unread_but_can_be_accepted(sides):
    result = judged(inspected(*sides, objects=(None, None)), GATED)
    assert result.verdict == "fail"
    assert "a saved scan holds no code" in said(result, "code-not-read")
    assert accept(result, Acceptance("ada", "2026-01-01T00:00:00Z", None, "c", figures(result))).verdict == "warn"


def test_ignored_kernels_need_no_reading(sides):
    settings = GATED + '[[policy.rule]]\nkernel = "k*"\nignore = true\n'
    assert judged(inspected(*sides, disassembler=None), settings).verdict == "pass"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("kill -SEGV $$", "`llvm-objdump` crashed"),
        ("exit 3", "ended with status 3"),
        ("exit 0", "did not list the code"),
        ("head -c 5000 /dev/urandom", "did not list the code"),
        ('{real} "$@" | head -n 20', "did not list the code"),
        ('{real} "$@" | head -n -3', "did not list the code"),
        ('{real} "$@" --mcpu=gfx9999', "does not know gfx"),
        (r'{real} "$@" | sed "s/^\tv_[a-z0-9_]*/\t.long/"', "does not know gfx"),
    ],
)
def test_a_broken_disassembler_is_named(sides, tmp_path, script, words):
    result = judged(inspected(*sides, program(tmp_path / "llvm-objdump", script.format(real=DISASSEMBLER))))
    assert codes(result) == ["code-not-read"]
    assert words in said(result, "code-not-read")


def test_a_disassembler_that_cannot_be_run_is_named(sides, tmp_path):
    assert "could not be run" in said(judged(inspected(*sides, tmp_path / "gone")), "code-not-read")


def test_a_disassembler_that_hangs_is_ended_with_its_children(sides, tmp_path, monkeypatch):
    monkeypatch.setattr(disassembler, "PATIENCE", 1)
    hanging = program(tmp_path / "llvm-objdump", f"(sleep 2; touch {tmp_path}/survived) & sleep 600")
    assert "did not end within 1 s" in said(judged(inspected(*sides, hanging)), "code-not-read")
    time.sleep(1.5)
    assert not (tmp_path / "survived").exists()


def test_a_target_that_the_disassembler_lacks_leaves_the_others_read(sides, tmp_path):
    script = f'case "$*" in *gfx1100*) set -- "$@" --mcpu=gfx9999;; esac; exec {DISASSEMBLER} "$@"'
    result = judged(inspected(*sides, program(tmp_path / "llvm-objdump", script)))
    assert codes(result) == ["double-precision", "code-not-read"]
    assert "does not know gfx1100. That of 4 of them was read for another target" in said(result, "code-not-read")


def test_the_disassembler_sees_no_token(sides, tmp_path):
    spy = program(tmp_path / "llvm-objdump", f'env >>{tmp_path}/seen; exec {DISASSEMBLER} "$@"')
    inspected(*sides, spy, environment={"PATH": os.environ["PATH"], "GITHUB_TOKEN": "x", "LD_LIBRARY_PATH": "/lib"})
    seen = (tmp_path / "seen").read_text()
    assert ("LD_LIBRARY_PATH=/lib" in seen, "GITHUB_TOKEN" in seen) == (True, False)


def test_a_short_budget_reads_each_kernel_once_before_any_twice_and_says_how_much(sides):
    whole = inspected(*sides).reading.bytes_read
    comparison = inspected(*sides, budget=whole * 3 // 5)
    assert comparison == inspected(*sides, budget=whole * 3 // 5)
    assert 0 < comparison.reading.bytes_read <= whole * 3 // 5
    assert {pair.head.symbol for pair in comparison.pairs if pair.code} == {"k0", "k1", "k2", "k3"}
    assert f"reading stopped after {comparison.reading.bytes_read:,} B" in said(judged(comparison), "code-not-read")


def test_where_ten_budgets_would_not_do_a_quarter_of_one_is_read(tmp_path):
    source = "".join(f'extern "C" __global__ void k{n}(float *x) {{ x[THREAD + {n}] *= FACTOR; }}\n' for n in range(99))
    many = [hip(tmp_path / factor, source, f"-DFACTOR={factor}", ["gfx90a"]) for factor in ("0.3f", "0.3")]
    whole = inspected(*many).reading.bytes_read
    assert inspected(*many, budget=whole // 9).reading.bytes_read > whole // 12
    assert 0 < inspected(*many, budget=whole // 11).reading.bytes_read <= whole // 44


def test_a_result_is_judged_again_without_binaries_and_holds_no_assembly(sides):
    result = judged(inspected(*sides))
    stored = documents.encode(result)
    assert judge(documents.decode(stored, Result, "result"), Policy()) == result
    assert b"v_mul" not in stored


def archive(binary, path, **options):
    return store(binary.parent, scan([binary], root=binary.parent), path, **options)


def test_an_archive_stands_in_for_a_binary_that_is_gone(sides, tmp_path):
    base = archive(shutil.copytree(sides[0].parent, tmp_path / "base") / "app", tmp_path / "code")
    shutil.rmtree(tmp_path / "base")
    assert inspected(*sides, objects=(base, scanned_at(sides[1]))) == inspected(*sides)


def test_an_archive_that_is_damaged_anywhere_gives_the_truth_or_nothing(sides, tmp_path):
    kernels = scan(sides[:1]).kernels

    def trees(objects):
        return {found.position: found.tree() for found in locate(objects, kernels.__getitem__, range(len(kernels)))}

    whole, truth = archive(sides[0], tmp_path / "code").path.read_bytes(), trees(scanned_at(sides[0]))
    assert len(truth) == len(kernels)
    places = [*range(0, len(whole), 97), *range(len(whole) - 40, len(whole))]
    flipped = (whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :] for at in places)
    for damaged in (b"", whole[:-1], whole[:100], *flipped):
        (tmp_path / "code").write_bytes(damaged)
        assert all(tree == truth[at] for at, tree in trees(Archive(tmp_path / "code")).items())


def test_code_objects_that_are_missing_replaced_or_past_the_limit_are_lost(sides, tmp_path):
    for base in (Archive(tmp_path / "none"), OnDisk(sides[1].parent), archive(sides[0], tmp_path / "code", limit=99)):
        result = judged(inspected(*sides, objects=(base, scanned_at(sides[1]))))
        assert codes(result) == ["code-not-read"]
        assert "no longer at hand" in said(result, "code-not-read")


def test_binaries_in_folders_are_found_whatever_their_names(sides, tmp_path):
    for name, binary in zip(("base", "head"), sides, strict=True):
        (tmp_path / name / "lib").mkdir(parents=True)
        shutil.copy(binary, tmp_path / name / "lib" / os.fsdecode(b"caf\xe9.so"))
    assert codes(judged(inspected(tmp_path / "base", tmp_path / "head"))) == ["double-precision"]


def test_the_compilers_own_disassembler_comes_first_and_then_the_newest(tmp_path):
    compiler = tmp_path / "bin/clang"
    places = [
        "rocm/bin/llvm-objdump", "rocm/llvm/bin/llvm-objdump", "other/lib/llvm/bin/llvm-objdump",
        "bin/llvm-objdump-22", "bin/llvm-objdump-19", "bin/llvm-objdump", "later/llvm-objdump-23",
    ]  # fmt: skip
    expected = [program(tmp_path / place) for place in places]
    expected[5].unlink()
    expected[5].symlink_to(program(tmp_path / "lib/llvm-14/bin/llvm-objdump"))
    compiler.symlink_to(program(tmp_path / "rocm/bin/clang"))
    environment = {"ROCM_PATH": str(tmp_path / "other"), "PATH": f".:{tmp_path}/bin:{tmp_path}/later"}
    for path in expected:
        assert find_disassembler(compiler, environment) == path
        path.unlink()
    assert find_disassembler(compiler, environment) is None


def test_rocm_from_pip_is_found_through_its_launchers(tmp_path):
    launcher = program(tmp_path / "venv/bin/amdclang")
    own = program(tmp_path / "venv/lib/python3.12/site-packages/_rocm_sdk_core/lib/llvm/bin/llvm-objdump")
    program(tmp_path / "usr/bin/llvm-objdump-14")
    environment = {"ROCM_PATH": str(tmp_path / "none"), "PATH": f"{tmp_path}/usr/bin"}

    assert find_disassembler(launcher, environment) == own
    assert find_disassembler(None, environment | {"PATH": f"{tmp_path}/usr/bin:{launcher.parent}"}) == own
