"""What the real compilers' record tells: the files that they read, the project's own flag, and what it ships."""

import os
import subprocess
from itertools import permutations

import pytest

from kernelbot.builds import record
from kernelbot.builds.incremental.checkouts import Slots
from kernelbot.builds.stabilize import option_flags
from kernelbot.model.metrics import counters
from tests.builds.building import Building
from tests.support.projects import BASE

pytestmark = pytest.mark.needs("gpu-flang", "gpu-clang", "gpu-hip", "make", "fypp")

# Upstream LLVM takes this option, and it changes every OpenMP kernel.
OPTION = "-openmp-opt-disable"
FLAG = " ".join(option_flags(OPTION))
FLAGGED = {"treatment": "flagged", "stabilize_option": OPTION}
OFFLOAD = "-O3 -fopenmp --offload-arch=gfx90a -fPIC"
CLANG, FLANG, HIP = f"gpu-clang {OFFLOAD}", f"gpu-flang {OFFLOAD}", "gpu-hip -O1 --offload-arch=gfx90a"

C = """\
#include "size.h"
void f(float *a) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < SIZE; i++) a[i] = FACTOR * a[i];
}
"""
FORTRAN = """\
subroutine f(a)
  use m_library
#include "size.h"
  include 'kinds.inc'
  real(wp) :: a(SIZE)
  !$omp target teams distribute parallel do
  do i = 1, SIZE
    a(i) = factor*a(i)
  end do
end subroutine
"""
TEMPLATE = """\
#:include "term.fpp"
subroutine f(a)
  real :: a(9)
  !$omp target teams distribute parallel do
  do i = 1, 9
    a(i) = FACTOR*a(i) + ${TERM}$
  end do
end subroutine
"""
HEADER = "#define SIZE 99\n#define FACTOR 2\n"
KERNEL = '#include "size.h"\n__attribute__((global)) void k(float *a) { *a = SIZE; }\n'


def figures(snapshot):
    return [(kernel.binary, kernel.file, kernel.line, counters(kernel)) for kernel in snapshot.kernels]


@pytest.fixture
def building(tmp_path):
    return Building(tmp_path, {"f.c": C, "size.h": HEADER, "k.hip": KERNEL, "CHANGELOG": f"Use {FLAG}.\n"})


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (f"{CLANG} -shared f.c -o app", {}),
        (f"{CLANG} -shared f.c -o app $KERNELBOT_LINK_FLAGS", {"launcher": "env -i PATH=$PATH"}),
        (f"mkdir b; cd b; {CLANG} -c ../f.c; {CLANG} -shared f.o -o x; strip x -o ../app; rm -r ../b", {}),
    ],
    ids=["one-command", "launcher", "stripped-and-cleaned"],
)
def test_relinked_binary_is_the_one_that_the_project_ships(building, build, settings):
    built, plain = building.build(build, **FLAGGED, **settings), building.build(build)
    assert (built.flag, built.project_flag, plain.project_flag, plain.shipped) == ("applied", False, False, None)
    assert figures(built.shipped) == figures(plain.snapshot) != figures(built.snapshot)


@pytest.mark.parametrize(("machine", "passes"), [("frontier", True), ("laptop", False)])
def test_only_the_links_real_command_says_that_the_project_passes_the_flag(building, machine, passes):
    makefile = f"ifeq ($(AT),frontier)\nLDFLAGS = {FLAG}\nendif\napp:\n\t{CLANG} -shared f.c -o app $(LDFLAGS)\n"
    (building.root / "Makefile").write_text(makefile)
    relinks = building.folder / "relinks"
    built = building.build(f"make AT={machine}; ls {record.FOLDER} >{relinks}", **FLAGGED)
    assert (built.project_flag, built.shipped is None, ".shipped" not in relinks.read_text()) == (passes,) * 3


def test_nothing_is_relinked_under_as_shipped_never(building):
    built = building.build(f"{CLANG} -shared f.c -o app", as_shipped="never", **FLAGGED)
    assert (built.flag, built.project_flag, built.shipped) == ("applied", False, None)


def test_the_record_of_a_kept_checkout_outlasts_a_build_that_does_nothing(building):
    (building.root / "Makefile").write_text(f"app: f.c\n\t{CLANG} -shared f.c -o app\n")
    kept = Slots(building.folder / "checkouts")
    first, second = (building.build("make", building.builder(kept=kept), **FLAGGED) for _ in range(2))
    assert "is up to date" in building.log
    assert (second.project_flag, second.outside) == (False, first.outside)
    assert figures(second.shipped) == figures(first.shipped)


def test_header_behind_include_option_reaches_its_source_in_a_kept_checkout(building):
    (building.root / "Makefile").write_text(
        f"app: f.o host.o\n\t{CLANG} -shared $^ -o app\nf.o: f.c\n\t{CLANG} -include w.def -c f.c\n"
        "host.o: host.c\n\tgpu-clang -c host.c\n"
    )
    (building.root / "host.c").touch()
    kept, sizes = Slots(building.folder / "checkouts"), []
    for text in ("", "#define float double\n"):
        (building.root / "w.def").write_text(text)
        sizes.append(building.build("make", building.builder(kept=kept)).snapshot.kernels[0].fingerprint)
    assert sizes[0] != sizes[1]
    assert not any("afresh" in line for line in building.told.lines)


def test_digests_of_what_flang_and_clang_read_outside_the_checkout(building):
    (library := building.folder / "a library").mkdir()
    (library / "kinds.inc").write_text("integer, parameter :: wp = 4\n")
    (library / "m.f90").write_text("module m_library\nreal, parameter :: factor = 2\nend module\n")
    (library / "size.h").write_text("Hidden by the project's own.")
    (library / "early.h").write_text("")
    (building.root / "f.F90").write_text(FORTRAN)
    prepare = f"cd '{library}' && gpu-flang -c m.f90"
    build = f"gpu-clang -include '{library}/early.h' -fsyntax-only f.c; {FLANG} -I'{library}' -shared f.F90 -o app"
    outside = building.build(build, prepare=prepare).outside

    inside_the_library = {path for path in outside if path.startswith(str(library))}
    assert inside_the_library == {str(library / name) for name in ("kinds.inc", "m_library.mod", "early.h")}
    assert any(path.endswith("/libdevice.a") for path in outside)
    assert record.digests(outside) == outside
    (library / "kinds.inc").write_text("integer, parameter :: wp = 8\n")
    assert {path for path, _ in record.digests(outside).items() - outside.items()} == {str(library / "kinds.inc")}


@pytest.mark.parametrize(
    ("script", "stray"),
    [
        (f"{HIP} -c --offload-device-only --no-gpu-bundle-output $ROOT/k.hip -o app", "k.hip"),
        (f"mkdir b; cp f.c b; cd b; {CLANG} -shared -I$ROOT f.c -o ../app", "size.h"),
        (f"mkdir b; printf '#include \"size.h\"\\nend' >b/a.F90; cd b; {FLANG} -I$ROOT a.F90 -o ../app", "size.h"),
    ],
    ids=["hip-source", "openmp-header", "fortran-header"],
)
def test_file_from_the_users_own_checkout_is_an_error(building, monkeypatch, script, stray):
    monkeypatch.setenv("ROOT", str(building.root))
    (building.root / "build.sh").write_text(script)
    failure = building.build("sh build.sh").failure
    assert (failure.cause, f"read {building.root / stray}, which is outside" in failure.summary) == ("unreadable", True)


def test_module_from_the_users_own_build_is_an_error(building):
    (building.root / "m.f90").write_text("module m\nend module\n")
    (building.root / "a.f90").write_text("use m\nend\n")
    build = f"mkdir b; gpu-flang -Jb -c m.f90; gpu-flang -I{building.root} -Jb -c a.f90; cp {BASE} app"
    failure = building.build(build, prepare=f"cd {building.root}; gpu-flang -fsyntax-only m.f90").failure
    assert f"read {building.root}/m.mod" in failure.summary


def test_template_is_followed_by_its_line_markers_in_a_kept_checkout(building):
    generate = "fypp -n $< >$@"
    (building.root / "Makefile").write_text(
        f"app: f.f90\n\t{FLANG} -cpp -shared $< -o app\nf.f90: f.fpp\n\t{generate}\n"
    )
    kept, fingerprints = Slots(building.folder / "checkouts"), set()
    for factor, term, is_afresh in ((2, 1, False), (3, 1, False), (3, 5, True)):
        (building.root / "term.fpp").write_text(f"#:set TERM = {term}\n")
        (building.root / "f.fpp").write_text(TEMPLATE.replace("FACTOR", str(factor)))
        fingerprints.add(building.build("make", building.builder(kept=kept)).snapshot.kernels[0].fingerprint)
        assert any("afresh" in line for line in building.told.lines) == is_afresh, "no rule names term.fpp"
    assert len(fingerprints) == 3


def test_commands_that_parallel_jobs_wrote_into_each_other_are_told_apart(tmp_path):
    logs, macros = [], [f"-DMACRO_{number}" for number in range(200)]
    for name in ("a", "a_b", "c"):
        (tmp_path / f"{name}.c").touch()
        environment = os.environ | {"CC_PRINT_OPTIONS": "1", "CC_PRINT_OPTIONS_FILE": f"{name}.log"}
        subprocess.run(["gpu-clang", *macros, "-fsyntax-only", f"{name}.c"], cwd=tmp_path, env=environment, check=True)
        logs.append((tmp_path / f"{name}.log").read_bytes())
    assert all(4096 < len(log) < 8192 for log in logs)
    for ends in permutations(log[4096:] for log in logs):
        mixed = b"".join([*(log[:4096] for log in logs), *ends])
        assert sorted(record.reassembled(mixed)) == sorted(log.splitlines()[-1] for log in logs)


@pytest.mark.parametrize(
    "build",
    [
        f"CC_PRINT_OPTIONS_FILE=/dev/null {CLANG} -c f.c; gpu-clang -xc -c /dev/null; {CLANG} -shared f.o -o app",
        f"touch ../../node.h; {CLANG} -include $PWD/../../node.h -shared f.c -o app; rm ../../node.h",
    ],
    ids=["as-from-a-compiler-cache", "header-of-another-machine"],
)
def test_record_that_lacks_a_part_gives_no_digests(building, build):
    built = building.build(build)
    assert (built.failure, built.outside) == (None, None)


def test_library_installed_in_the_users_checkout_is_no_stray(building):
    (building.root / ".gitignore").write_text("installed\n")
    (building.root / "installed").mkdir()
    (header := building.root / "installed/library.h").write_text("")
    built = building.build(f"{CLANG} -shared -include {header} f.c -o app")
    assert (built.failure, str(header) in built.outside) == (None, True)
