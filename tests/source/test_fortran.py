"""Which edits reach a Fortran kernel, and through what."""

import pytest

from kernelbot.model.source import Edit
from tests.support.traced import arrays, edited, mapped, named, pairs_after, reach

PROJECT = {
    "kinds.f90": """\
module kinds
  integer, parameter :: wp = 8, ip = 4, half = 16, unused = 1
  integer, parameter :: nw = 2*half
  real(wp) :: table(10) = 0, spare(3)
  !$omp declare target(table)
  enum, bind(c)
    enumerator :: solid, fluid
  end enum
end module
""",
    "util.F90": """\
#include "config.h"
module util
  use kinds, only: wp
  private
  public :: eos, limit, cell, operator(+)
  type :: state
    real(wp) :: rho
  end type
  type cell
    type(state) :: inside
  contains
    procedure :: mass => cell_mass
    procedure :: label
  end type
  interface limit
    module procedure limit4, limit8
  end interface
  interface operator(+)
    module procedure merged
  end interface
contains
  real(wp) function eos(x)
    real(wp) :: x, t(4)
    t = x
    eos = GAMMA*clip(t(2))
  end function
  real(wp) function clip(x)
    real(wp) :: x
    clip = max(x, 0.5_wp)
  end function
  real(wp) function scale(x)
    scale = 7
  end function
  real(4) function limit4(x)
    real(4) :: x
    limit4 = x + 4
  end function
  real(8) function limit8(x)
    real(8) :: x
    limit8 = x + 8
  end function
  real(wp) function cell_mass(c)
    class(cell) :: c
    cell_mass = 3*c%inside%rho
  end function
  subroutine label(c)
    class(cell) :: c
    print *, 'cell'
  end subroutine
  type(cell) function merged(p, q)
    type(cell), intent(in) :: p, q
    merged = p
  end function
end module
""",
    "config.h": "#define GAMMA (1 + EXCESS)\n#define EXCESS 0.4d0 /* air */\n#define OTHER 1\n",
    "other.f90": """\
module other
contains
  real(8) function eos(x)
    real(8) :: x
    eos = 5*x
  end function
  real(8) function scale(x)
    real(8) :: x
    scale = 6*x
  end function
  real(8) function idle(x)
    real(8) :: x, z(9)
    z = x
    idle = z(3)
  end function
end module
""",
    "old.f": """\
      REAL*8 FUNCTION DRAG(X)
      REAL*8 X
      INCLUDE 'drag.inc'
      DRAG = CD*X
      END
""",
    "drag.inc": "      PARAMETER (CD = 0.3)\n",
    "flow.f90": """\
module flow
  use kinds
  use util
  use other, only: stretch => scale, idle
contains
  subroutine step(a, c, n, m)
    integer, parameter :: order = 3
    integer :: n, m, i
    real(wp) :: a(n), w(nw), v(0:order), host(5)
    real(8) :: drag
    type(cell) :: c(n)
    !$omp target teams distribute parallel do private(w, v) ! @@step
    do i = 1, n
      w = eos(a(i)); v = table(fluid)
      a(i) = w(1_ip) + v(1) + limit(a(i)) + stretch(a(i)) + drag(a(i)) + twice(c(i)%mass())
    end do
  contains
    real(wp) function twice(x)
      real(wp) :: x
      twice = 2*x
    end function
  end subroutine
end module
""",
}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("v(1) +", "v(2) +", "itself"),
        ("t = x", "t = -x", "util::eos"),
        ("0.5_wp", "0.6_wp", "util::clip"),
        ("6*x", "7*x", "other::scale"),
        ("2*x", "x + x", "flow::step::twice"),
        ("CD*X", "CD*X*X", "drag"),
        ("CD = 0.3", "CD = 0.4", "drag::cd"),
        ("0.4d0", "0.67d0", "EXCESS"),
        ("half = 16", "half = 32", "kinds::half"),
        ("ip = 4", "ip = 8", "kinds::ip"),
        ("order = 3", "order = 5", "flow::step::order"),
        ("solid, fluid", "solid, gas, fluid", "kinds::fluid"),
        ("table(10)", "table(20)", "kinds::table"),
        (":: rho", ":: rho, e", "util::state"),
        ("3*c%", "4*c%", "util::cell_mass"),
        ("stretch => scale", "stretch => eos", None),
        ("x + 8", "x + 9", "maybe util::limit8"),
        ("merged = p", "merged = q", "maybe util::merged"),
        ("5*x", "4*x", None),
        ("scale = 7", "scale = 8", None),
        ("'cell'", "'box'", None),
        ("OTHER 1", "OTHER 2", None),
        ("/* air */", "/* dry air */", None),
        ("unused = 1", "unused = 2", None),
        ("(10) = 0, spare(3)", "(10) = 1, spare(4)", None),
        ("host(5)", "host(6)", None),
        ("    t = x\n", "! Why.\n\n T=X ! Because.\n", None),
        ("real(wp) :: x, t(4)", "real(wp) :: t(4), never\nreal(wp) :: x", None),
        ("module util\n", "module util\n\n\n", None),
    ],
)
def test_edit(tmp_path, old, new, expected):
    assert named(tmp_path, PROJECT, old, new) == [expected]


@pytest.mark.needs("gpu-flang")
def test_the_compilers_own_kernel_is_traced_the_same_way(tmp_path):
    sources = "kinds.f90 util.F90 other.f90 old.f flow.f90"
    build = f"gpu-flang -O1 -fopenmp --offload-arch=gfx90a -fPIC -shared {sources} -o app"
    body = "w(1_ip) + v(1) + limit(a(i)) + stretch(a(i)) + drag(a(i)) + twice(c(i)%mass())"
    files = edited(
        PROJECT, body, "stretch(w(m))", "w = eos(a(i))", "w = a(i)", "scale = 6", "!$omp declare target\nscale = 6"
    )
    [pair] = pairs_after(tmp_path, files, "half = 16", "half = 32", "6*x", "6/x", build=build)
    assert set(pair.edited_through) == {
        Edit("other::scale", "other.f90", 7),
        Edit("kinds::half", "kinds.f90", 2, "parameter", was="16", value="32"),
    }
    assert arrays(pair) == [(None, "w(nw)", "w(nw)", 64)]


def test_edit_to_one_of_a_generics_procedures_counts_where_the_code_changed(tmp_path):
    [pair] = pairs_after(tmp_path, PROJECT, "x + 8", "x + 9", figures={"vgpr": 48})
    assert reach(pair) == "util::limit8"


def test_a_new_helper_is_listed_and_an_old_one_that_is_newly_called_is_not(tmp_path):
    helper = "contains\n  real function fresh(x)\n    fresh = x\n  end function\n  subroutine step"
    [pair] = pairs_after(tmp_path, PROJECT, "contains\n  subroutine step", helper, "v(1) +", "fresh(1.) + idle(a(i)) +")
    assert reach(pair) == "itself flow::fresh"
    assert arrays(pair) == [("other::idle", None, "z(9)", 9)]


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        (("w(nw)", "w(m)"), [(None, "w(nw)", "w(m)", "at run time")]),
        (("order = 3", "order = 5"), [(None, "v(0:order)", "v(0:order)", 6)]),
        (("t(4)", "t(4, max(2, wp))"), [("util::eos", "t(4)", "t(4, max(2, wp))", 32)]),
        (("private(w, v)", "private(w, v) firstprivate(host)"), [(None, None, "host(5)", 5)]),
        (("; v = table(fluid)", "\nblock\nreal, dimension(7) :: u\nu = 1\nend block"), [(None, None, "u(7)", 7)]),
        (("x, t(4)", "x, t(4), s(3) = 0", "t = x", "t = s(1)"), []),
        (("x, t(4)", "x, u(4)", "t = x", "u = x", "t(2)", "u(2)"), []),
        (("w(nw)", "w(32)"), []),
        (("a(n)", "a(m)"), []),
    ],
)
def test_private_arrays(tmp_path, replacements, expected):
    [pair] = pairs_after(tmp_path, PROJECT, *replacements)
    assert pair.edited
    assert arrays(pair) == expected


@pytest.mark.parametrize(
    ("kind", "size"), [("real(wp)", 8), ("complex(kind=wp)", 16), ("integer*2", 2), ("real(real32)", 4), ("real", None)]
)
def test_size_of_an_element(tmp_path, kind, size):
    [pair] = pairs_after(tmp_path, PROJECT, "real(wp) :: x, t(4)", f"real(wp) :: x\n{kind} :: t(5)")
    assert [array.element_size for array in pair.arrays] == [size]


@pytest.mark.parametrize(
    ("kinds", "size"),
    [
        ("integer, parameter :: rk = kind(1.0d0)", 8),
        ("integer, parameter :: rk = kind(1._ip)", 4),
        ("integer, parameter :: rk = selected_real_kind(6, 37)", 4),
        ("integer, parameter :: rk = selected_real_kind(r=40)", 8),
        ("integer, parameter :: dp = selected_real_kind(p=13, r=300), rk = dp", 8),
        ("integer, parameter :: rk = REAL64", 8),
        ("use iso_c_binding, only: rk => c_float", 4),
        ("integer, parameter :: rk = kind(1.0)", None),
        ("#ifdef SINGLE\ninteger, parameter :: rk = 4\n#else\ninteger, parameter :: rk = 8\n#endif", None),
    ],
)
def test_size_of_a_kind_from_another_module(tmp_path, kinds, size):
    project = edited(PROJECT, "use kinds, only: wp\n", "use kinds, only: wp\nuse precision\n")
    project["precision.F90"] = f"module precision\nuse kinds, only: ip\n{kinds}\nend module\n"
    [pair] = pairs_after(tmp_path, project, "real(wp) :: x, t(4)", "real(wp) :: x\nreal(rk) :: t(5)")
    assert [array.element_size for array in pair.arrays] == [size]


def test_statement_may_be_continued_over_any_number_of_lines(tmp_path):
    [pair] = pairs_after(tmp_path, PROJECT, "half = 16", "half = &\n" + "& &\n" * 60_000 + "32")
    assert pair.edited_through == (Edit("kinds::half", "kinds.f90", 2, "parameter", was="16", value="32"),)


def test_what_only_a_conditional_names_or_holds_counts_where_the_code_changed(tmp_path):
    files = {"flow.F90": KERNEL.format("use util", "#ifdef A\nx = f(x) + 1\n#endif"), "util.f90": module_with(2)}
    assert named(tmp_path / "callee", files, "2*x", "9*x") == ["maybe util::f"]
    assert named(tmp_path / "own", files, "+ 1", "+ 2") == ["maybe itself"]


def test_old_arrays_are_listed_only_where_scratch_grew(tmp_path):
    [pair] = pairs_after(tmp_path, PROJECT, "w(1_ip)", "w(m)", figures={"scratch": 264})
    assert arrays(pair) == [(None, "w(nw)", "w(nw)", 32), (None, "v(0:order)", "v(0:order)", 4)]


KERNEL = "subroutine step(x)\n{}\n!$omp target ! @@step\n{}\n!$omp end target\nend\n"


def module_with(factor):
    return f"module util\ncontains\nfunction f(x)\nf = {factor}*x\nend function\nend module\n"


@pytest.mark.parametrize(
    ("built", "more", "untracked"),
    [
        ("src/util.f90", {}, {}),
        ("lib/util.f90", {}, {"build/CMakeFiles/lib.dir/lib/util.f90.o": ""}),
    ],
)
@pytest.mark.parametrize(("old", "expected"), [("2*x", "util::f"), ("3*x", None)])
def test_twin_of_a_module_that_is_not_built_does_not_count(tmp_path, built, more, untracked, old, expected):
    files = {
        "src/flow.f90": KERNEL.format("use util", "x = f(x)"),
        built: module_with(2),
        "attic/util.f90": module_with(3),
    }
    assert named(tmp_path, files | more, old, "9*x", untracked=untracked) == [expected]


@pytest.mark.parametrize(
    ("declarations", "others", "expected"),
    [
        ("use util", {"a/util.f90": module_with(2), "b/util.f90": module_with(3)}, "maybe util::f"),
        ("procedure(g), pointer :: f", {"util.f90": module_with(2)}, None),
        (
            "interface\nfunction f(x) bind(c)\nend function\nend interface",
            {"f.c": "float f(float x) { return 2*x; }"},
            None,
        ),
        ("interface\nfunction f(x)\nend function\nend interface", {"f.f90": "function f(x)\nf = 2*x\nend\n"}, "f"),
        (
            "use util",
            {
                "util.f90": "module util\ninterface\nmodule function f(x)\nend function\nend interface\nend module\n",
                "body.f90": "submodule (util) body\ncontains\nmodule procedure f\nf = 2*x\nend procedure\nend\n",
            },
            "body::f",
        ),
        ("use mine, only: f", {"mine.f90": "module mine\nuse util\nend\n", "util.f90": module_with(2)}, "util::f"),
        ('real :: f, x\n#include "f.h"', {"f.h": "f(x) = 2*x\n"}, "step::f"),
        ('real :: f, x\n#define F "f.def"\n#include F', {"f.def": "f(x) = 2*x\n"}, "step::f"),
        ("use util, g => f", {"util.f90": module_with(2)}, None),
    ],
)
def test_ways_to_a_function(tmp_path, declarations, others, expected):
    assert named(tmp_path, {"flow.f90": KERNEL.format(declarations, "x = f(x)")} | others, "2*x", "9*x") == [expected]


def test_region_in_an_included_file_sees_its_procedure(tmp_path):
    files = {
        "flow.f90": "subroutine step(x)\nuse util\ninclude 'loop.inc'\nend\n",
        "loop.inc": "!$omp target ! @@step_\nx = f(x)\n!$omp end target\n",
        "util.f90": module_with(2),
    }
    assert [reach(pair) for pair in pairs_after(tmp_path, files, "2*x", "9*x")] == ["util::f"]


def test_procedure_in_an_included_file_sees_its_module(tmp_path):
    files = {
        "flow.F90": 'module flow\nuse util\ncontains\n#include "step.F90"\nend module\n',
        "step.F90": KERNEL.format("", "x = f(x)").replace("@@step", "@@_QMflowPstep"),
        "util.f90": module_with(2),
    }
    assert [reach(pair) for pair in pairs_after(tmp_path, files, "2*x", "9*x")] == ["util::f"]


def test_do_concurrent_in_a_main_program(tmp_path):
    program = (
        "program demo\nuse util\nreal :: w(3)\ndo concurrent (i=1:n) local(w) ! @@_QQmain\nw = f(x)\nend do\nend\n"
    )
    [pair] = pairs_after(tmp_path, {"demo.f90": program, "util.f90": module_with(2)}, "2*x", "9*x", "w(3)", "w(30)")
    assert (reach(pair), arrays(pair)) == ("itself util::f", [(None, "w(3)", "w(30)", 30)])


def test_condition_around_a_parameter_leaves_the_edit_in_doubt(tmp_path):
    declarations = "#define BIG 0\n#if BIG\ninteger, parameter :: n = 64\n#else\ninteger, parameter :: n = 8\n#endif"
    [pair] = pairs_after(tmp_path, {"flow.F90": KERNEL.format(declarations, "x = n")}, "BIG 0", "BIG 1")
    assert reach(pair) is None


def test_recursion_and_circles_end(tmp_path):
    files = {
        "flow.F90": KERNEL.format('use a\n#include "self.h"', "x = f(x) + LOOP"),
        "self.h": '#include "self.h"\n#define LOOP LOOP\n',
        "a.f90": "module a\nuse b\ncontains\nfunction f(x)\nf = g(x) + y\nend function\nend module\n",
        "b.f90": "module b\nuse a\ncontains\nfunction g(x)\ng = f(x)\nend function\nend module\n",
    }
    snapshot = mapped(tmp_path, files)
    assert sorted(one.name for one in snapshot.graph.definitions) == ["LOOP", "a::f", "b::g", "step"]
