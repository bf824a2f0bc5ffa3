import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelbot.model.names import readable
from kernelbot.model.shortening import short_names

FILLER = ", ".join(f"an_unimportant_policy_{number:02}" for number in range(20))


def short(*names, width=60):
    found = short_names(names, width)
    return [found[name] for name in names]


@pytest.mark.parametrize(
    "expected",
    [
        {"_Z5scalePf": "scale", "_Z6hornerIfLi16EEvPVKT_PS0_": "horner<float, 16>"},
        {"_Z3sumIdET_PS0_._omp_fn.0": "sum<double> [region 0]", "_Z4stepPd._omp_fn.2": "step [region 2]"},
        {"__omp_offloading_1_2__ZN5Field3setEd_l21_cce$noloop$form": "Field::set [noloop]"},
        {"_Z5scalePf": "scale(float*)", "_Z5scalePd": "scale(double*)"},
        {"_ZN12_GLOBAL__N_14flow4stepILj256EEEvv": "flow::step<256>"},
        {"__omp_offloading_1_2__Z3sumIdET_PS0__l3": "sum<double>"},
        {"__omp_offloading_1_2__QQmain_l3": "main program", "__omp_offloading_1_2__QQmain_l9": "main program"},
    ],
)
def test_short_names_keep_what_is_needed(expected):
    assert short_names(expected) == expected


def test_name_that_is_a_little_long_stays_whole():
    name = "kPreconditionOptimizer32bit1State<__hip_bfloat16, 1, 4096, 8>"

    assert short(f"{name}(float*)") == [name]


def test_differences_deep_in_a_name_are_kept():
    names = [
        f"lib::trampoline<default_config, {algorithm}, {FILLER}, {key}, {FILLER}, target<{arch}, 0>>(void*)"
        for algorithm, key, arch in itertools.product(["sort", "scan"], ["float", "double"], [908, 942])
    ]

    assert [re.sub(r"(, an_unimportant_policy_\d+)+", "", name) for name in short(*names)[:3]] == [
        "trampoline<…sort…float…target<908, 0>>",
        "trampoline<…sort…float…target<942, 0>>",
        "trampoline<…sort…double…target<908, 0>>",
    ]


def test_instances_with_many_differences_need_no_numbers():
    """As in rocSPARSE, where a long name is followed by seven arguments that all vary."""
    function = "csrgemm_numeric_fill_block_per_row_kernel"
    types = [f"rocsparse_complex_num<{real}>" for real in ("float", "double")]
    choices = itertools.product([128, 256], [16, 32], ["int", "long"], ["int", "long"], types, ["", " const*"])
    names = [f"{function}<{a}u, {b}u, 137u, {i}, {j}, {t}, {t}{pointer}>(int)" for a, b, i, j, t, pointer in choices]

    found = short(*names)

    assert found[-1] == f"{function}<256, 32, 137, long, long…double…const*>"
    assert not [name for name in found if "#" in name]


def test_pack_of_equal_types_is_counted():
    names = [f"broadcast<float{', __hip_bfloat16 const*' * count}>()" for count in (7, 8)]

    assert short(*names) == [f"broadcast<float, __hip_bfloat16 const* ×{count}>" for count in (7, 8)]


@pytest.mark.parametrize("place", [0, 40, 150])
def test_long_word_shows_where_it_differs(place):
    word = "w" * 150
    first, second = short(*(f"f<{word[:place]}{mark}{word[place:]}>()" for mark in ("Ax", "Bx")))

    assert "Ax" in first
    assert "Bx" in second


def test_scope_stays_where_only_it_differs():
    names = [f"{scope}::detail::step<{FILLER}>()" for scope in ("flow", "heat")]

    assert [name.partition("::")[0] for name in short(*names)] == ["flow", "heat"]


_PIECES = st.sampled_from([*"<>(), *f1…", "::", "operator()", "a_rather_long_word_for_a_type"])


@given(
    st.sets(st.text() | st.lists(_PIECES).map("".join) | st.lists(_PIECES).map(lambda p: f"f<{''.join(p)}>")),
    st.integers(12, 80),
)
def test_names_differ_and_take_at_most_twice_the_width(names, width):
    found = short(*names, width=width)

    assert all(len(name) <= 2 * width for name in found)
    assert len(set(found)) == len(set(map(readable, names)))
