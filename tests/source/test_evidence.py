"""Whether a change reached a kernel, by what real compilers read and generated."""

import pytest

from kernelbot.model import names
from tests.support import commit, git
from tests.support.projects import codes, compare
from tests.support.traced import edited

OPENMP = "-O2 -fopenmp --offload-arch=gfx90a -fPIC"
HIP = "gpu-hip -O2 --offload-arch=gfx90a -fPIC -shared kernels.hip -o app"


def compared(folder, files, *replacements):
    commit(folder, files)
    git(folder, "switch", "-c", "change")
    commit(folder, edited(files, *replacements))
    result = compare(folder, "--build", "sh build.sh", "--binaries", "app", "--stabilize", "off")
    assert result["pairs"], result["stderr"] + str(result["head"])
    return result


def edits(result):
    """By kernel: `edited`, or the names that the edit came through."""
    return {
        names.split(names.procedure(pair["head"]["symbol"]))[0]: (
            " ".join(edit["name"] for edit in pair.get("edited_through", [])) or pair.get("edited")
        )
        for pair in result["pairs"]
    }


def procedure(name, statement, declarations=""):
    return (
        f"subroutine {name}(a, n)\nuse physics\nreal :: a(n)\n{declarations}\n"
        f"!$omp target teams distribute parallel do\ndo i = 1, n\n{statement}\nend do\nend\n"
    )


FORTRAN = {
    "physics.f90": """\
module physics
interface
  module real function deep(x)
    !$omp declare target
    real :: x
  end function
end interface
end module
submodule (physics) outer
real, parameter :: depth = 21
end submodule
submodule (physics:outer) inner
contains
  module real function deep(x)
    !$omp declare target
    real :: x
    deep = depth*x
  end function
end submodule
subroutine first(x)
!$omp declare target
x = 3*x
return
entry resume(x)
x = 22*x
end
""",
    "body.def": "a(i) = 23*a(i)\n",
    "chosen.def": "a(i) = 24*a(i)\n",
    "flow.F90": "! A comment.\n"
    + procedure("by_def", '#include "body.def"')
    + procedure("by_macro", "#include BODY")
    + procedure("by_statement", "a(i) = f(a(i))", "f(x) = 25*x")
    + procedure("by_entry", "call resume(a(i))")
    + procedure("by_submodule", "a(i) = deep(a(i))")
    + procedure("disabled", "a(i) = 4*a(i)\n#ifdef NEVER\na(i) = 26\n#endif")
    + procedure("untouched", "a(i) = 5*a(i)"),
    "build.sh": f"gpu-flang {OPENMP} -shared -DBODY='\"chosen.def\"' physics.f90 flow.F90 -o app",
}


@pytest.mark.needs("gpu-flang")
def test_fortran_edits_that_no_scanner_need_follow(tmp_path):
    changes = [text for number in range(21, 27) for text in (f"{number}", f"1{number}")]
    found = edits(compared(tmp_path, FORTRAN, *changes, "! A comment.", "! Two\n! lines."))
    assert {name for name, edit in found.items() if edit is False} == {"disabled", "untouched"}
    assert {name for name, edit in found.items() if edit} == {name for name in found if name.startswith("by_")}


KERNELS = {
    "body.def": "x[0] *= 21;\n",
    "chosen.def": "x[0] *= 22;\n",
    "kernels.hip": """\
#define __global__ __attribute__((global))
#define CHOSEN "chosen.def"
#define CALL(suffix) scale_##suffix(x[0])
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__attribute__((device, noinline)) float scale_up(float x) { return 23 * x; }
__global__ void by_def(float *x) {
#include "body.def"
}
__global__ void by_macro(float *x) {
#include CHOSEN
}
__global__ void by_pasting(float *x) { x[0] = CALL(up); }
__global__ void checked(float *x) {
#ifndef NDEBUG
  if (x[1] < 0) *((unsigned **)__builtin_amdgcn_implicitarg_ptr())[10] = 1;
#endif
#ifdef NEVER
  x[0] = 24;
#endif
  x[0] = x[1];
}
__global__ void untouched(float *x) { x[0] *= 5; }
""",
    "build.sh": f"{HIP} -DNDEBUG",
}


@pytest.mark.needs("gpu-hip")
def test_hip_edits_that_no_scanner_need_follow(tmp_path):
    changes = [text for number in range(21, 25) for text in (f"{number}", f"1{number}")]
    assert edits(compared(tmp_path, KERNELS, *changes)) == {
        "by_def": "body.def",
        "by_macro": "chosen.def",
        "by_pasting": True,
        "checked": False,
        "untouched": False,
    }


@pytest.mark.needs("gpu-hip")
def test_dropped_flag_beside_an_edit_under_a_false_ifdef_is_no_edit(tmp_path):
    result = compared(tmp_path, KERNELS, " -DNDEBUG", "", "24", "124")
    assert set(edits(result).values()) == {False}
    assert (result["verdict"], codes(result)) == ("warn", ["host-call"])


@pytest.mark.needs("gpu-hip")
def test_kernel_that_a_flag_changed_beside_an_edit_elsewhere_is_unknown(tmp_path):
    found = edits(compared(tmp_path, KERNELS, " -DNDEBUG", "", "23", "123"))
    assert (found["checked"], found["by_pasting"], found["untouched"]) == (None, None, False)


@pytest.mark.needs("gpu-hip")
@pytest.mark.parametrize("afterwards", ["true", "rm body.def"])
def test_edit_to_what_generates_an_included_file(tmp_path, afterwards):
    script = f"cp body.txt body.def && {HIP} && {afterwards}"
    files = KERNELS | {"body.txt": KERNELS["body.def"], "build.sh": script}
    del files["body.def"]
    found = edits(compared(tmp_path, files, "21", "121"))
    assert (found["by_def"], found["untouched"]) == (True, False)


def region(name, clauses, statement):
    directive = f"#pragma omp target teams distribute parallel for {clauses}"
    return f"void {name}(float *x, int n) {{\n{directive}\nfor (int i = 0; i < n; i++) {statement}\n}}\n"


@pytest.mark.needs("gpu-clang")
def test_openmp_neighbour_that_only_the_link_changed_is_not_edited(tmp_path):
    files = {
        "flow.c": "#define CALL(f) f##_up\nfloat scale_up(float);\n"
        + region("first", "shared(x)", "x[i] = 1;")
        + region("neighbour", "", "x[i] = 2;")
        + region("caller", "", "x[i] = CALL(scale)(x[i]);"),
        "scale.c": "float scale_up(float x) { return 3 * x; }\n#pragma omp declare target(scale_up)\n",
        "build.sh": f"gpu-clang {OPENMP} -g -c $PWD/*.c && gpu-clang {OPENMP} -shared *.o -o app",
    }
    result = compared(tmp_path, files, "shared(x)", "\\\nif(parallel: n > 9)", "3 * x", "x / 7")
    assert edits(result) == {"first": True, "neighbour": False, "caller": True}


@pytest.mark.needs("gpu-hip")
def test_binary_that_no_recorded_compiler_made_is_unknown_where_its_code_changed(tmp_path):
    script = f"env -u CC_PRINT_OPTIONS -u CCC_OVERRIDE_OPTIONS -u COMPILER_PATH {KERNELS['build.sh']}"
    found = edits(compared(tmp_path, KERNELS | {"build.sh": script}, "23", "123"))
    assert (found["by_pasting"], found["untouched"]) == (None, False)
