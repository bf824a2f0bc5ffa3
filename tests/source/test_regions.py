"""Where a region ends, and which edits change its checksums."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelbot.source.c_text import CText
from kernelbot.source.fortran import Fortran

FORTRAN = """\
module m_flow
contains
  pure subroutine step(n, x, y)
    interface
      real function f(x)
        integer :: x
      end function
    end interface
    integer, parameter :: width = 8
    integer :: n, i
    real(kind=8), intent(inout) :: x(n), y(n)
    real(8) :: w(width), other(3)
    !$omp target teams distribute parallel do & ! HERE
    !$omp& private(w) if(n > 1)
    rows: do i = 1, n
      do while (w(1) < 2); w = w + 1; end do
      done = 1
      x(i) = w(1) + &
             2
    end do rows ! END
    !$omp target teams distribute parallel do
    do i = 1, n
      y(i) = 3*other(1)
    end do
  end subroutine step
end module m_flow
"""

C = """\
namespace flow {
void step(int n, double *x, std::array<double, 3> &y) {
  constexpr int width = 8;
  double w[width], other[3];
  int start = first();
#pragma omp target teams distribute parallel for /* HERE */ \\
    private(w) if(n > 1)
  for (int i = start; i < n; i++)
    if (x[i] > '}') { x[i] = w[1] +
                             2; }
    else x[i] = 0; // END
#pragma omp target
  { y[0] = 3*other[1]; }
}
}
"""


def line_of(mark, source):
    return next(number for number, line in enumerate(source.split("\n"), 1) if mark in line)


def fortran(source, fixed_form=False):
    return Fortran(source, fixed_form).region(line_of("HERE", source))


def c(source):
    return CText(source).region(line_of("HERE", source))


def test_directive_is_joined_onto_one_line():
    assert fortran(FORTRAN).directive == "!$omp target teams distribute parallel do private(w) if(n > 1)"
    assert c(C).directive == "#pragma omp target teams distribute parallel for private(w) if(n > 1)"


@pytest.mark.parametrize(
    ("old", "new", "is_an_edit"),
    [
        ("      done = 1", "! Why.\n\ndone=1 ! Because.", False),
        ("w(1) + &\n ", "W(1) +", False),
        ("end do rows", "ENDDO rows", False),
        ("! END", "\n!$omp end target teams distribute parallel do", False),
        ("step", "advance", False),
        ("\n", "\r\n", False),
        ("3*other(1)", "4*other(2)", False),
        ("other(3)", "other(30)", False),
        ("n, i", "k, i, n", False),
        ("integer :: x", "logical :: x", False),
        ("done = 1", "done = 2", True),
        ("if(n > 1)", "if(target: n > 1)", True),
        ("w(width)", "w(512)", True),
        ("width = 8", "width = 512", True),
        ("real(kind=8)", "real(kind=4)", True),
    ],
)
def test_fortran_edit(old, new, is_an_edit):
    assert old in FORTRAN
    assert (fortran(FORTRAN.replace(old, new)).statements != fortran(FORTRAN).statements) == is_an_edit


@pytest.mark.parametrize(
    ("old", "new", "is_an_edit"),
    [
        ("    else x[i] = 0;", "/* Why; {\n */ else\n x[i]=0;", False),
        ("step", "advance", False),
        ("3*other[1]", "4*other[2]", False),
        ("other[3]", "other[30], k", False),
        ("double, 3", "float, 3", False),
        ("first()", "second()", False),
        ("x[i] = 0", "x[i] = 1", True),
        ("if(n > 1)", "if(target: n > 1)", True),
        ("w[width]", "w[512]", True),
        ("width = 8", "width = 512", True),
        ("double *x", "float *x", True),
    ],
)
def test_c_edit(old, new, is_an_edit):
    assert old in C
    assert (c(C.replace(old, new)).statements != c(C).statements) == is_an_edit


@pytest.mark.parametrize(
    "source",
    [
        FORTRAN,
        "!$omp target ! HERE\ndo i=1,n\nend do\nx = 1\n!$omp end target ! END\ny = 2",
        "!$OMP TARGET ! HERE\nblock\nx = 1\nend block ! END\ny = 2",
        "do concurrent (i=1:n) ! HERE\ndo j=1,n\nend do\nend do ! END\ndo k=1,n\nend do",
        "$:GPU_LOOP(collapse=2, & ! HERE\n& private='[i]')\ndo i=1,n\n$:GPU_SEQ()\nend do ! END\n$:END_GPU_LOOP()",
        "#:call GPU_LOOP(collapse=2) HERE\ndo i=1,n\nend do ! END\n#:endcall".replace(") HERE", ", HERE=1)"),
        "#:call GPU_REGION(HERE)\nx = 1\n#:endcall END\ny = 2",
        "GPU_LOOP ! HERE\ndo i=1,n\nend do ! END\nx = 1",
        "!$omp target loop ! HERE\n#ifdef A\ndo i=1,n\n#else\ndo i=2,n\n#endif\nend do ! END\nx = 1",
        "!$omp target loop ! HERE\ndo i=1,n\n#:if A\ndo j=1,n\n#:else\ndo j=2,n\n#:endif\nend do\nend do ! END\nx = 1",
        "!$omp target loop ! HERE\ndo i=1,n\nprint *, 'it''s; end do ! no'\nend do ! END\nx = 1",
    ],
)
def test_end_of_a_fortran_region(source):
    assert fortran(source).last_line == line_of("END" if "! END" not in source else "! END", source)


def test_fixed_form():
    source = """\
      SUBROUTINE STEP(N, X)
      REAL*8 X(N), W(8)
C$OMP TARGET TEAMS DISTRIBUTE PARALLEL DO ! HERE
C$OMP& PRIVATE(W)
      DO 10 I = 1, N
C       END DO
        DO 10 J = 1, N
          X(I) = W(1) +
     &           2
   10 CONTINUE
      X(1) = 0
      END
"""
    region = fortran(source, fixed_form=True)
    assert (region.last_line, region.directive) == (10, "!$omp TARGET TEAMS DISTRIBUTE PARALLEL DO PRIVATE(W)")
    assert fortran(source.replace("+\n     &", "+"), fixed_form=True).statements == region.statements
    assert fortran(source.replace("W(8)", "W(9)"), fixed_form=True).statements != region.statements


@pytest.mark.parametrize(
    "source",
    [
        C,
        "GPU_LOOP(2) // HERE\nfor (;;) {\nx = 1;\n} // END\ny = 2;",
        '_Pragma("omp target") // HERE\nx = 1; // END\ny = 2;',
        "if (a)\n#pragma omp target // HERE\n{ x = 1; } // END\nelse y = 2;",
        '#pragma omp target // HERE\n#pragma omp teams\n{ f("}", R"(\n})"); } // END\ny = 2;',
    ],
)
def test_end_of_a_c_region(source):
    assert c(source).last_line == line_of("END", source)


def test_line_without_a_region_has_none():
    assert Fortran(FORTRAN, False).region(line_of("done", FORTRAN)) is None
    assert CText(C).region(line_of("else", C)) is None


def test_kernel_function_keeps_its_checksums_when_renamed_but_not_when_its_bounds_change():
    source = "__global__ void other();\ntemplate <int N>\n__global__ __launch_bounds__(256)\n"
    source += "void step(int *x) {\n*x = N;\n}\n"
    function = CText(source).function(4)
    assert function.last_line == 6
    assert CText(source.replace("step", "advance")).function(4) == function
    assert CText(source.replace("256", "64")).function(4) != function


@given(st.data())
def test_mangled_source_gives_a_region_or_none(data):
    for source, read in ((FORTRAN, lambda text: Fortran(text, data.draw(st.booleans()))), (C, CText)):
        start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(source))] * 2)))
        text = read(source[:start] + data.draw(st.text("(){};&#'\n\t do", max_size=6)) + source[end:])
        for line in range(30):
            region = text.region(line)
            assert region is None or region.last_line >= line
