"""The branches, loops, assignments and definitions on the lines of a file."""

import re

import pytest

from kernelbot.source.c_structure import c_structure
from kernelbot.source.c_text import CText
from kernelbot.source.fortran import Fortran
from kernelbot.source.fortran_structure import fortran_structure


def fortran(source, fixed_form=False):
    return fortran_structure(Fortran(source, fixed_form))


def c(source):
    return c_structure(CText(source), source.split("\n"))


def around(structure, source):
    """The blocks around the line that holds `here`."""
    [line] = [number for number, text in enumerate(source.split("\n"), 1) if re.search(r"\bhere", text)]
    return [(block.heading, block.line, block.last_line) for block in structure.around(line)]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "if (a) then\nx = 1\nELSE IF (b .and. &\nc) THEN\nhere = 1\nelse\nend if",
            [("ELSE IF (b .and. c) THEN", 3, 5)],
        ),
        ("top: if (a) then\nelse top\nhere = 1\nendif top", [("else top", 2, 3)]),
        ("select case (m)\ncase (1)\nx = 1\ncase (2:3)\nhere = 1\nend select", [("case (2:3)", 4, 5)]),
        ("do i = 1, n\nif (a(i) > 0) here = 1\nend do", [("if (a(i) > 0)", 2, 2), ("do i = 1, n", 1, 3)]),
        ("do 10 i = 1, n\ndo 10 j = 1, n\nhere = 1\n10 continue", [("do 10 j = 1, n", 2, 4), ("do 10 i = 1, n", 1, 4)]),
        ("#if A\nif (a) then\n#else\nif (b) then\n#endif\nhere = 1\nend if\nx = 1", [("if (b) then", 4, 6)]),
        ("if (a) then\nwhere (m)\nelse where\nhere = 1\nend where\nend if", [("if (a) then", 1, 5)]),
        ("if (a) then\nend if\nif(1) = 2\nhere = 1", []),
    ],
)
def test_fortran_blocks(source, expected):
    assert around(fortran(source), source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if (a) {\nx();\n} else if (b && c <= 2) {\nhere();\n} else {\n}", [("else if (b && c <= 2)", 3, 4)]),
        ("if (a)\nx();\nelse\nhere();\ny();", [("else", 3, 4)]),
        ("for (int k = 0; k < n; k++)\nif (a) here();", [("if (a)", 2, 2), ("for (int k = 0; k < n; k++)", 1, 2)]),
        ("switch (m) {\ncase kind::one: {\nhere();\n}\nbreak;\ndefault:\nx();\n}", [("case kind::one", 2, 5)]),
        ("do {\nhere();\n} while (a);", [("do", 1, 2)]),
        ("if constexpr (a) {\nhere();\n}", []),
    ],
)
def test_c_blocks(source, expected):
    assert around(c(source), source) == expected


@pytest.mark.parametrize(
    ("read", "line", "assigns", "updates"),
    [
        (fortran, "B%L(i + 1) = q(j, k)", ("B%L",), False),
        (fortran, "if (a == b) total = Total + 1", ("total",), True),
        (fortran, "left = 0; right = 0", ("left", "right"), False),
        (fortran, "flux_${XYZ}$(j) = 1", ("flux_${XYZ}$",), False),
        (fortran, "p => q", None, None),
        (fortran, "do i = 1, n", None, None),
        (c, "const double a = in[0], b = in[1];", ("a", "b"), False),
        (c, "for (int k = 0; k < n; k++) tile[k].x += in[k];", ("tile.x",), True),
        (c, "if (a <= b) view(i, j) = a == b;", ("view",), False),
        (c, "cell->rho = cell->rho * 2;", ("cell->rho",), True),
        (c, "launch(n, [=](int i) { f(i); });", None, None),
    ],
)
def test_assignments(read, line, assigns, updates):
    action = read(line).action(1)
    assert ((action.assigns, action.updates) if action else (None, None)) == (assigns, updates)


@pytest.mark.parametrize(
    ("read", "source", "line", "expected"),
    [
        (fortran, "subroutine a\nx = 1\ncontains\nsubroutine b\nend subroutine\nend", 1, [1, 2, 3]),
        (fortran, "function a()\nblock\nend block\nend function\nsubroutine b\nend", 1, [1, 2, 3, 4]),
        (fortran, "type cell\nreal :: x\nend type\nreal :: y", 1, [1, 2, 3]),
        (fortran, "#:def M(x)\ny = 1\n#:enddef\nz = 1", 1, [1, 2, 3]),
        (fortran, "integer, parameter :: a = 1, &\nb = 2\nreal :: y", 1, [1, 2]),
        (c, "int x;\ntemplate <int N>\nvoid f() {\n}\nint y;", 3, [2, 3, 4]),
        (c, "#define M \\\n  1\nint y;", 1, [1, 2]),
        (c, "struct S {\nint x;\nint f() const {\nreturn 1;\n}\n};", 1, [1, 2, 6]),
    ],
)
def test_definitions(read, source, line, expected):
    assert list(read(source).definition(line)) == expected


def test_code_is_blind_to_layout_and_comments():
    assert fortran("  X = '!' ! why\n! none\n!$omp simd ! why").code == ["x='!'", "", "!$ompsimd"]
    assert c("  x = 1; // why\n/* none\n*/\n#define A  1").code == ["x=1;", "", "", "#defineA1"]
