"""What a finding says holds for every kernel that it says it of."""

import pytest
from msgspec.structs import replace

from kernelbot.model.code import CodeChange, Facts, Function, Reading, Unread
from kernelbot.model.result import Pair, RuntimeSource
from kernelbot.model.source import Array, Edit
from tests.support.kernels import codes, compare, image, said
from tests.support.results import judged, kernel, moved

TARGETS = "gfx90a", "gfx942", "gfx950"


@pytest.mark.parametrize(
    ("head", "evidence", "status"),
    [
        ({}, {}, "unchanged"),
        ({}, {"code": CodeChange(Facts(), Facts())}, "changed"),
        ({"tree_fingerprint": "b"}, {}, "changed"),
        ({"fingerprint": "b"}, {}, "unchanged"),
        ({"max_workgroup": 512}, {}, "changed"),
    ],
)
def test_equal_counters_do_not_make_a_kernel_unchanged(head, evidence, status):
    result = judged([moved(kernel(fingerprint="own", tree_fingerprint="a"), evidence, **head)])

    assert (result.pairs[0].status, result.verdict) == (status, "pass")


def test_old_scans_whose_bytes_differ_are_unchanged_only_once_that_was_read():
    pairs = [moved(kernel(fingerprint="a"), fingerprint="b")]
    readings = Reading(), Reading(unread=(Unread("saved-scan", (0,)),))

    assert [judged(pairs, reading=reading).pairs[0].status for reading in readings] == ["unchanged", "changed"]


def array(name, elements, was=None, owner=None):
    return Array(f"{name}({elements})", "m.f90", 9, was and f"{name}({was})", owner, False, elements, was)


@pytest.mark.parametrize(
    ("arrays", "before", "after", "named"),
    [
        ([array("w", 64)], {}, {"scratch": 520}, ["w(64)"]),
        ([array("w", 4)], {}, {"scratch": 4000}, []),
        ([array("v", 2), array("w", 512)], {}, {"scratch": 4112}, ["w(512)"]),
        ([array("v", 64), array("w", 64)], {}, {"scratch": 1032}, ["v(64)", "w(64)"]),
        ([replace(array("w", 64), element_size=1)], {}, {"scratch": 520}, []),
        ([replace(array("w", 8), element_size=64)], {}, {"scratch": 520}, ["w(8)"]),
        ([array("w", 9000)], {}, {"scratch": 96}, []),
        ([array("w", None)], {}, {"scratch": 520}, []),
        ([array("w", 1001, was=1000)], {"scratch": 8000}, {"scratch": 13_000}, []),
        ([array("w", 33, was=32)], {}, {"scratch": 272}, ["w(33)"]),
        ([array("w", 5, was=5)], {"scratch": 16_160}, {"scratch": 16_256}, []),
        ([array("w", 40)], {}, {"vgpr": 120}, ["w(40)"]),
        ([array("w", 2)], {}, {"vgpr": 120}, []),
    ],
)
def test_an_array_is_named_only_if_its_bytes_explain_the_growth(arrays, before, after, named):
    advice = said(judged([moved(kernel(**before), {"arrays": tuple(arrays)}, **after)]), "regression")

    assert [one.declaration for one in arrays if f"`{one.declaration}`" in advice] == named
    assert ("Shrink" in advice) == bool(named)


def test_the_kernels_own_array_does_not_explain_a_callees_frame():
    base, head = (Facts((Function("", 9, deepest=True), Function("eos", 9, size, deepest=True))) for size in (0, 520))
    pair = moved(kernel(), {"arrays": (array("w", 64),), "code": CodeChange(base, head)}, scratch=520)

    assert "w(64)" not in said(judged([pair]), "regression")


@pytest.mark.parametrize(
    ("spills", "words"),
    [
        (40, "and 1 more kernel gave up waves and stopped spilling on gfx90a: waves 4 → 3, VGPR spills 40 → 0."),
        (90, "VGPR spills 40 → 0. So did 1 more kernel, with figures of its own."),
    ],
)
def test_a_group_shares_a_sentence_only_where_it_shares_the_figures(spills, words):
    bases = kernel("a", vgpr=128, vgpr_spills=40), kernel("b", vgpr=128, vgpr_spills=spills)

    assert words in said(judged([moved(base, vgpr=168, vgpr_spills=0) for base in bases]), "trade")


def test_kernels_that_lose_as_many_waves_need_not_shed_as_many_registers():
    through = {"edited": True, "edited_itself": False, "edited_through": (Edit("eos", "eos.f90", 3),)}
    result = judged([moved(kernel(name), through, vgpr=vgpr) for name, vgpr in (("a", 128), ("b", 104))])

    assert "The worst, `m_flow::a` (m_flow.fpp:10), is limited by VGPRs: 64 fewer" in said(result, "callee-regressed")


def test_a_kernel_counts_once_however_many_targets_it_has():
    base, head = ([one for name in TARGETS for one in image(4, 4, target=name, scratch=size)] for size in (0, 112))
    words = said(compare(base, head), "image-wide-shift")

    assert words.startswith("4 of 4 kernels (`app`, gfx90a, gfx942 and gfx950) each gained 112 B of scratch. 4 regr")


@pytest.mark.parametrize(
    ("edited", "words"), [(False, "Their source is unchanged."), (None, "The source of 3 of them is unchanged.")]
)
def test_a_source_is_called_unchanged_only_where_that_is_known(edited, words):
    known = False, False, False, edited
    pairs = [moved(kernel(f"k{at}"), {"edited": its}, lds=64) for at, its in enumerate(known)]

    assert words in said(judged(pairs), "image-wide-shift")


def test_a_new_count_of_hip_kernels_warns_with_no_word_of_the_flag():
    result = compare(image(2), image(3))

    assert (result.verdict, codes(result)) == ("warn", ["kernel-count-changed"])
    assert result.findings[0].message.endswith("2 → 3 (`app`, gfx90a). None of the 2 other kernels moved.")


def test_an_edit_has_no_effect_only_where_the_compiler_read_another_copy():
    same = replace(kernel(), fingerprint="a")
    pairs = [Pair("unchanged", same, same, edited=True)]
    result = judged(pairs, read_elsewhere={"src/k.hip": "/opt/solver/src/k.hip"})

    assert codes(judged(pairs)) == []
    assert "edits `src/k.hip`, but the compiler read `/opt/solver/src/k.hip`" in said(result, "edit-without-effect")


def test_an_edited_kernel_for_hiprtc_is_not_green():
    result = judged([moved(kernel())], runtime_sources=(RuntimeSource("src/jit.cpp", 5, 1),))

    assert result.verdict == "warn"
    assert "device code for hipRTC, in jit.cpp:5" in said(result, "code-not-read")
