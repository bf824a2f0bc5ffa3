"""The attributes and array statements that the scanners record."""

import pytest

from kernelbot.source.constructs import array_statement, attributes

VARIABLES = {"w": "array", "q": "array", "work": "allocatable"}


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("w(0:last) = linear(:, i)", "array-copy"),
        ("W = Q", "array-copy"),
        ("if (a(1) == b(2:3)) w(:) = cells(i)%flux(1:n, j)", "array-copy"),
        ("work = 2*q", "array-copy"),
        ("w(:) = 0", "array-expression"),
        ("w = q(i)", "array-expression"),
        ("w(1:3) = q(1:3) + q(2:4)", "array-expression"),
        ("r(i) = maxval(q(i:i + 4))", "array-expression"),
        ("!$omp target teams loop firstprivate(n, w)", "firstprivate"),
        ("!$omp target teams loop firstprivate(n) map(to: w(1:n))", None),
        ("w(k) = q(size(q(1:n)))", None),
        ("do concurrent (i = 1:n)", None),
        ("do i = 1, n", None),
        ("p => q(1:n)", None),
        ("call step(w = q(1:n))", None),
        ("print *, 'w(:) = sum(q)'", None),
    ],
)
def test_a_statement_on_arrays_is_told_from_one_on_elements(statement, kind):
    found = array_statement(statement, "flow.f90", 7, lambda name: VARIABLES.get(name, "scalar"))

    assert (found and found.kind) == kind


@pytest.mark.parametrize(
    ("heading", "found"),
    [
        ("__attribute__((amdgpu_waves_per_eu(2, 4))) void k()", [("amdgpu_waves_per_eu(2, 4)", None)]),
        ("[[clang::amdgpu_num_vgpr(64)]] void k()", [("amdgpu_num_vgpr(64)", None)]),
        ("void __launch_bounds__(size(N),\n 8) k(int n)", [("__launch_bounds__(size(N), 8)", None)]),
        ("TUNED(12) void k()", [("TUNED(12)", "amdgpu_waves_per_eu")]),
        ("static __forceinline__ float f(float bounds)", [("__forceinline__", None)]),
        ("__attribute__((aligned(16))) LOOPS void k()", []),
    ],
)
def test_an_attribute_is_found_however_it_is_spelt(heading, found):
    macros = [("TUNED", "WAVES(n)"), ("WAVES", "__attribute__((amdgpu_waves_per_eu(n)))"), ("LOOPS", "LOOPS")]

    assert [(one.text, one.attribute) for one in attributes(heading, "k.hip", 3, macros)] == found
