"""Edits to fypp's macros and lists, with the template's output at hand and without."""

import pytest

from kernelbot.compare.matching.match import match
from kernelbot.model.source import Edit
from tests.support.traced import arrays, mapped, pairs_after, reach

pytestmark = pytest.mark.needs("fypp")

FYPP = "mkdir out && fypp --line-numbering {} flow.fpp out/flow.f90 && fypp --line-numbering util.fpp out/util.f90"
PROJECT = {
    "macros.fpp": """\
#:set POWER = 2
#:def LOOP(private)
!$omp target teams distribute parallel do private(${private}$)
#:enddef
#:def RAISED(x)
${x}$**${POWER}$
#:enddef
#:def IDLE()
continue
#:enddef
""",
    "util.fpp": """\
#:include 'macros.fpp'
module util
contains
  real function energy(v)
    energy = @{RAISED(v)}@
  end function
end module
""",
    "flow.fpp": """\
#:include 'macros.fpp'
subroutine step(a, n)
  use util
  real :: a(n), w(8)
#:for D, F in [(1, 10), (2, 20), (3, 30)]
  !$omp target teams distribute parallel do ! @@step_ @@step_ @@step_
  do i = 1, n
    a(i) = ${F}$*a(i + ${D}$)
#:if D == 3
    a(i) = a(i) + ${getvar('SHIFT', 0)}$
#:endif
  end do
#:endfor
  #! @@step_
  $:LOOP(private='w')
  do i = 1, n
    a(i) = energy(a(i))
  end do
end
""",
}


@pytest.mark.parametrize(
    ("old", "new", "with_output", "without"),
    [
        ("(2, 20)", "(2, 25)", [None, "D, F", None, None], None),
        ("a(i) + ${", "a(i) - ${", [None, None, "itself", None], ["itself", "itself", "itself", None]),
        ("private(${", "firstprivate(${", [None, None, None, "LOOP"], None),
        ("POWER = 2", "POWER = 3", [None, None, None, "util::energy POWER"], [None, None, None, "POWER"]),
        ("POWER = 2", "POWER = 1 + 1", [None] * 4, [None, None, None, "POWER"]),
        ("continue", "stop", [None] * 4, None),
        ("#:def RAISED(x)\n", "#! Why.\n#:def RAISED( x )\n", [None] * 4, None),
    ],
)
def test_edit(tmp_path, old, new, with_output, without):
    found = pairs_after(tmp_path / "with", PROJECT, old, new, build=FYPP.format(""))
    assert list(map(reach, found)) == with_output
    assert list(map(reach, pairs_after(tmp_path / "without", PROJECT, old, new))) == (without or with_output)


def test_copies_carry_their_values(tmp_path):
    pairs = pairs_after(tmp_path, PROJECT, "(2, 20)", "(2, 25)", build=FYPP.format(""))
    assert [pair.copy for pair in pairs] == [
        "copy 1 of 3: D=1, F=10",
        "copy 2 of 3: D=2, F=25",
        "copy 3 of 3: D=3, F=30",
        None,
    ]
    assert pairs[1].edited_through == (Edit("D, F", "flow.fpp", 5, "list", "D=2, F=20", "D=2, F=25"),)


def test_reordered_list_takes_its_copies_along(tmp_path):
    pairs = pairs_after(tmp_path, PROJECT, "(1, 10), (2, 20)", "(2, 20), (1, 10)", build=FYPP.format(""))
    assert [(pair.base.symbol[-2:], pair.edited) for pair in pairs[:2]] == [("_1", None), ("l6", None)]


def test_output_that_a_flag_changed_is_neither_edited_nor_untouched(tmp_path):
    base, head = (mapped(tmp_path / shift, PROJECT, FYPP.format(f"-DSHIFT={shift}")) for shift in "12")
    assert [pair.edited for pair in match(base, head, {})] == [None, None, None, None]


def test_array_that_a_macro_makes_private(tmp_path):
    for name, build in (("with", FYPP.format("")), ("without", None)):
        pairs = pairs_after(tmp_path / name, PROJECT, "w(8)", "w(80)", build=build)
        assert [reach(pair) for pair in pairs] == [None, None, None, "itself"]
        assert arrays(pairs[3]) == [(None, "w(8)", "w(80)", 80)]


def test_inner_list_splits_each_copy(tmp_path):
    inner = ("(3, 30)]\n", "(3, 30)]\n#:for K in range(2)\n", "#:endfor\n", "#:endfor\n#:endfor\n")
    body = ("${F}$*", "${F + K}$*", "@@step_ @@step_ @@step_", "@@step_ " * 6)
    pairs = pairs_after(tmp_path, PROJECT, *inner, *body, build=FYPP.format(""))
    assert [(pair.copy[-14:], pair.origin[-2:]) for pair in pairs if pair.status == "added"] == [
        ("D=1, F=10, K=1", "l6"),
        ("D=2, F=20, K=1", "_1"),
        ("D=3, F=30, K=1", "_2"),
    ]


def test_longer_list_adds_a_new_kernel(tmp_path):
    pairs = pairs_after(
        tmp_path, PROJECT, "(3, 30)", "(3, 30), (4, 40)", "do ! @@", "do ! @@step_ @@", build=FYPP.format("")
    )
    assert [(pair.status, pair.edited, pair.origin) for pair in pairs[2:4]] == [
        ("unchanged", None, None),
        ("added", None, None),
    ]
