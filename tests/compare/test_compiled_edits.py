"""Each kind of edit, through the real compilers. A kernel is known by the tag in a comment on its line."""

import json
import re
import subprocess

import pytest

from tests.support import commit, git, kernelbot

pytestmark = pytest.mark.needs("gpu-flang", "gpu-clang", "gpu-clang++", "gpu-hip")

OPENMP = "-O3 -fopenmp --offload-arch=gfx90a -fPIC -shared -nostdlib -o app"
LOOPS = {
    "axpy": "y(i) = 2*x(i) + y(i)",
    "damp": "y(i) = exp(-x(i))*y(i)",
    "wave": "x(i) = sin(y(i))",
    "root": "y(i) = sqrt(x(i))/y(i)",
}


def region(tag):
    """A `+` after the tag gives the loop a private array, and so scratch."""
    name, body, clause = tag.rstrip("+"), "", ""
    if tag.endswith("+"):
        body, clause = "do k = 1, 512\nw(k) = x(i)*k\nend do\ny(i) = w(1 + mod(int(y(i)), 512))\n", "private(w, k)"
    return f"!$omp target teams distribute parallel do {clause} ! @{name}\ndo i = 1, n\n{body}{LOOPS[name]}\nend do\n"


def module(name, **procedures):
    declarations = "integer :: n, i, k\nreal(8) :: x(n), y(n), w(512)\n"
    routines = (
        f"subroutine {procedure}(n, x, y)\n{declarations}{''.join(map(region, tags.split()))}end subroutine\n"
        for procedure, tags in procedures.items()
    )
    return {f"{name}.f90": f"module {name}\ncontains\n{''.join(routines)}end module\n"}


def results(folder, build, base, head, commands=("diff", "compare")):
    """The pairs that each command finds."""
    repository = folder / "project"
    for side, files in (("base", base), ("head", dict.fromkeys(base) | head)):
        commit(repository, files)
        git(repository, "branch", side)
        git(repository, "worktree", "add", folder / side, side)
        subprocess.run(build, shell=True, cwd=folder / side, check=True)
    arguments = {
        "diff": [folder / "base/app", folder / "head/app"],
        "compare": ["--base", "base", "--build", build, "--binaries", "app", "--stabilize", "off"],
    }
    for command in commands:
        yield json.loads(kernelbot(command, *arguments[command], "--format", "json", cwd=repository).stdout)["pairs"]


def tag(kernel, files):
    if kernel is None:
        return "-"
    named = [text for name, text in files.items() if name == kernel["file"] or name[:-4] in kernel["symbol"]]
    return re.search(r"@(\w+)", (named or [*files.values()])[0].splitlines()[kernel["line"] - 1])[1]


def story(pairs, base, head):
    return sorted(f"{tag(pair['base'], base)} {tag(pair['head'], head)} {pair['status']}" for pair in pairs)


def kept(*tags):
    return [f"{each} {each} unchanged" for each in tags]


FORTRAN = {
    "inserted beside a regression": (
        module("m_a", step="root axpy damp+ wave"),
        ["- root added", "damp damp regressed", *kept("axpy", "wave")],
    ),
    "removed beside a regression": (
        module("m_a", step="damp wave+"),
        ["axpy - removed", "wave wave regressed", *kept("damp")],
    ),
    "reordered around a regression": (
        module("m_a", step="wave damp+ axpy"),
        ["damp damp regressed", *kept("axpy", "wave")],
    ),
    "renamed and regressed": (
        module("m_a", advance="axpy damp+ wave"),
        ["damp damp regressed", *kept("axpy", "wave")],
    ),
    "moved to another file and regressed": (
        module("m_b", step="axpy+ damp wave"),
        ["axpy axpy regressed", *kept("damp", "wave")],
    ),
    "split over two procedures": (module("m_a", step="axpy", finish="damp wave"), kept("axpy", "damp", "wave")),
}


@pytest.mark.parametrize("edit", FORTRAN)
def test_fortran_regions(edit, tmp_path):
    base, (head, expected) = module("m_a", step="axpy damp wave"), FORTRAN[edit]

    for pairs in results(tmp_path, f"gpu-flang {OPENMP} *.f90", base, head):
        assert story(pairs, base, head) == sorted(expected)


def test_with_sources_a_lone_region_is_followed_through_a_move_a_rename_and_a_regression(tmp_path):
    base = module("m_a", step="axpy", smooth="damp")
    head = module("m_a", step="axpy") | module("m_b", relax="damp+")

    (pairs,) = results(tmp_path, f"gpu-flang {OPENMP} *.f90", base, head, commands=["compare"])

    assert story(pairs, base, head) == ["axpy axpy unchanged", "damp damp regressed"]


def scratch_moves(pairs):
    return sorted((p["status"], *(p[side] and p[side]["scratch"] > 0 for side in ("base", "head"))) for p in pairs)


LIGHT = "x[0] = x[1] * {0};"
HEAVY = "volatile double w[{0} * 64]; w[(int)x[0]] = 1; x[0] = w[(int)x[1]];"
HIP = """#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int __hipPushCallConfiguration(int, int, unsigned long = 0, void * = 0);
"""


def test_a_macro_puts_several_regions_on_one_line(tmp_path):
    def source(*bodies):
        regions = " ".join(f'_Pragma("omp target is_device_ptr(x)") {{ {body} }}' for body in bodies)
        return {"a.c": f"#define ALL {regions}\nvoid step(double *x) {{ ALL }}\n"}

    base = source(HEAVY.format(2), LIGHT.format(3))
    head = source("x[2] = x[3] / x[4];", HEAVY.format(2), LIGHT.format(3))

    for pairs in results(tmp_path, f"gpu-clang {OPENMP} a.c", base, head):
        assert scratch_moves(pairs) == [("added", None, False), ("unchanged", False, False), ("unchanged", True, True)]


def test_equal_static_names_stay_with_their_files_when_the_link_order_changes(tmp_path):
    def source(name, body):
        static = f"static void step(double *x) {{\n#pragma omp target is_device_ptr(x)\n{{ {body} }}\n}}\n"
        return {f"{name}.c": f"{static}void {name}(double *x) {{ step(x); }}\n"}

    both = source("a", LIGHT.format(3)) | source("b", HEAVY.format(2))

    for pairs in results(
        tmp_path, f"gpu-clang {OPENMP} $(cat order)", both | {"order": "a.c b.c"}, both | {"order": "b.c a.c"}
    ):
        assert scratch_moves(pairs) == [("unchanged", False, False), ("unchanged", True, True)]


def test_an_inserted_lambda_shifts_the_numbers_of_the_others(tmp_path):
    def source(*bodies):
        launches = "".join(f"each<<<1, 1>>>([=] __device__() {{ {body} }});\n" for body in bodies)
        kernel = "template <class F> __global__ void each(F f) { f(); }"
        return {"a.hip": f"{HIP}{kernel}\nvoid step(double *x) {{\n{launches}}}"}

    base = source(LIGHT.format(3), HEAVY.format(2))
    head = source("x[2] = x[3] / x[4];", LIGHT.format(3), HEAVY.format(2))

    for pairs in results(tmp_path, "gpu-hip -O3 --offload-arch=gfx90a -fPIC -shared a.hip -o app", base, head):
        assert scratch_moves(pairs) == [("added", None, False), ("unchanged", False, False), ("unchanged", True, True)]


def test_static_kernels_under_rdc_whose_hashes_moved(tmp_path):
    def source(name, body):
        kernel = f"static __global__ void k(double *x) {{ {body} }}"
        return {f"{name}.hip": f"{HIP}{kernel}\nvoid {name}(double *x) {{ k<<<1, 1>>>(x); }}"}

    base = source("a", LIGHT.format(3)) | source("b", LIGHT.format(5)) | {"flags": "-DOLD"}
    head = source("a", HEAVY.format(2)) | source("b", LIGHT.format(5)) | {"flags": "-DNEW"}
    build = "gpu-hip -O3 --offload-arch=gfx90a -fgpu-rdc --hip-link $(cat flags) -fPIC -shared a.hip b.hip -o app"

    for pairs in results(tmp_path, build, base, head):
        assert all(pair["base"]["symbol"] != pair["head"]["symbol"] for pair in pairs)
        assert scratch_moves(pairs) == [("regressed", False, True), ("unchanged", False, False)]


def test_kernel_that_moves_to_another_library_and_file_and_gains_scratch(tmp_path):
    def source(name, **kernels):
        return {
            f"{name}.hip": HIP
            + "".join(f"__global__ void {k}(double *x) {{ {body} }}\n" for k, body in kernels.items())
        }

    base = source("a", one=LIGHT.format(3), mover=LIGHT.format(5)) | source("b", two=LIGHT.format(7))
    head = source("a", one=LIGHT.format(3)) | source("b", two=LIGHT.format(7), mover=HEAVY.format(8))
    build = "mkdir app && for n in a b; do gpu-hip -O3 --offload-arch=gfx90a -fPIC -shared $n.hip -o app/$n.so; done"

    for pairs in results(tmp_path, build, base, head):
        assert scratch_moves(pairs) == [("regressed", False, True), *[("unchanged", False, False)] * 2]
