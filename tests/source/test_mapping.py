"""Kernels from real compilers, traced to their source."""

import subprocess

import pytest

from kernelbot.binary.scan import scan
from kernelbot.git import changes
from kernelbot.git.repository import Repository
from kernelbot.git.workspace import Checkout
from kernelbot.model.edits import follow
from kernelbot.source.mapping import SourceMapper
from tests.support import SOURCES, case, commit

FLANG = "gpu-flang -O1 -fopenmp --offload-arch=gfx90a -fPIC -shared -o app"
TEMPLATE = """\
subroutine step(n, x)
  integer :: n, i
  real :: x(n)
  #:for FACTOR in [2, 3]
  $:GPU_LOOP(collapse=1)
  do i = 1, n
    x(i) = ${FACTOR}$*x(i)
  end do
  #:endfor
end subroutine
"""
HEADING = "subroutine step(n, x)\ninteger :: n, i\nreal :: x(n)\n"
LOOP = "!$omp target teams distribute parallel do\ndo i = 1, n\nx(i) = 2*x(i)\nend do\n"


def places(folder, tracked, command, generated=None):
    for name, text in (tracked | (generated or {})).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    subprocess.run(command, shell=True, cwd=folder, check=True)
    snapshot = SourceMapper(Checkout(folder, list(tracked))).mapped(scan([folder / "app"], root=folder))
    ends = {(region.file, region.line): region.last_line for region in snapshot.regions}
    return sorted((kernel.file, kernel.line, ends.get((kernel.file, kernel.line))) for kernel in snapshot.kernels)


@pytest.mark.needs("gpu-flang")
@pytest.mark.parametrize("marked", ["src/flow.fpp", "flow.fpp"], ids=["compiler-finds-it", "compiler-does-not"])
def test_template_with_line_markers(tmp_path, marked):
    generated = {"gen/flow.f90": HEADING + f'# 5 "{marked}"\n{LOOP}' * 2 + "end\n"}
    assert (
        places(tmp_path, {"src/flow.fpp": TEMPLATE}, f"{FLANG} gen/flow.f90", generated) == [("src/flow.fpp", 5, 8)] * 2
    )


@pytest.mark.needs("gpu-flang")
def test_template_without_markers_gets_no_wrong_place(tmp_path):
    generated = {"gen/flow.f90": f"{HEADING}\n{LOOP}end\n"}
    assert places(tmp_path, {"flow.fpp": TEMPLATE}, f"{FLANG} gen/flow.f90", generated) == [(None, 5, None)]


@pytest.mark.needs("gpu-flang")
def test_inode_tells_twin_files_apart(tmp_path):
    twins = dict.fromkeys(["a/flow.f90", "b/flow.f90"], f"{HEADING}{LOOP}end\n")
    assert places(tmp_path, twins, f"{FLANG} b/flow.f90") == [("b/flow.f90", 4, 7)]


@pytest.mark.needs("gpu-flang")
def test_source_that_the_build_copied(tmp_path):
    command = f"cp flow.f90 copy.f90 && {FLANG} copy.f90"
    assert places(tmp_path, {"flow.f90": f"{HEADING}{LOOP}end\n"}, command) == [("flow.f90", 4, 7)]


@pytest.mark.needs("gpu-flang")
def test_fixed_form_and_a_macro_and_an_included_file(tmp_path):
    files = {
        "old.f": "      SUBROUTINE OLD(X)\nC$OMP TARGET\nC$OMP& MAP(X)\n      X = 1\nC$OMP END TARGET\n      END\n",
        "flow.F90": f"#define GPU_LOOP !$omp target teams loop\n{HEADING}GPU_LOOP\ndo i=1,n\nx(i)=1\nend do\n"
        '#include "loop.inc"\nend\n',
        "loop.inc": LOOP,
    }
    assert places(tmp_path, files, f"{FLANG} old.f flow.F90") == [
        ("flow.F90", 5, 8),
        ("loop.inc", 1, 4),
        ("old.f", 2, 5),
    ]


@pytest.mark.needs("gpu-clang++")
def test_cxx_template_in_a_header(tmp_path):
    files = {
        "field.hpp": '#define GPU _Pragma("omp target")\ntemplate <class T> struct Field {\n'
        "void fill(T *x) const {\nGPU\n{ *x = 1; }\n} };\n",
        "main.cpp": '#include "field.hpp"\ntemplate struct Field<float>;\n'
        "template struct Field<double>;\nint main() {}\n",
    }
    assert (
        places(tmp_path, files, "gpu-clang++ -O1 -fopenmp --offload-arch=gfx90a main.cpp -o app")
        == [("field.hpp", 4, 5)] * 2
    )


@pytest.mark.needs("gpu-hip")
@pytest.mark.parametrize(("debug", "place"), [("-g", ("b.hip", 2, 4)), ("", (None, None, None))])
def test_hip_kernels_of_one_name_need_debug_information(tmp_path, debug, place):
    twins = dict.fromkeys(["a.hip", "b.hip"], "\n__attribute__((global)) void fill(int *x) {\n*x = 1;\n}\n")
    assert places(
        tmp_path, twins, f"gpu-hip {debug} -O1 --offload-arch=gfx90a --offload-device-only -c b.hip -o app"
    ) == [place]


def test_procedures_name_serves_where_inodes_do_not(tmp_path):
    source = (SOURCES / "scratch-grows/head/flow.f90").read_text()
    found = places(tmp_path, {"src/flow.f90": source}, f"cp {case('scratch-grows')[1]} app")
    assert found == [("src/flow.f90", 11, 14), ("src/flow.f90", 16, 22), ("src/flow.f90", 24, 27)]


def test_edits_follow_a_renamed_and_reindented_file(tmp_path):
    lines = [f"statement number {number}\n" for number in range(1, 21)]
    base = commit(tmp_path, {"old name.f90": "".join(lines), "gone.f90": "end\n"})
    edited = ["new\n", "new\n", *lines[:9], f"  {lines[9]}", *lines[11:]]
    head = commit(tmp_path, {"old name.f90": None, "gone.f90": None, "src/né.f90": "".join(edited)})
    store = Repository(tmp_path)
    edits = changes.edits(store, list(changes.changes(store, base, head)), {"old name.f90", "gone.f90"})
    followed = [follow(edits, "old name.f90", line) for line in (1, 10, 11, 12)]
    assert followed == [("src/né.f90", 3), ("src/né.f90", 12), None, ("src/né.f90", 13)]
    assert follow(edits, "gone.f90", 1) is None
