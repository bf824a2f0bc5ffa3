"""Causes of failure, from what compilers print."""

import subprocess

import pytest

from kernelbot.builds import logs
from kernelbot.builds.secrets import Secrets
from kernelbot.git.workspace import Checkout
from kernelbot.model.result import Failure
from kernelbot.source.mapping import SourceMapper

UNKNOWN = Failure("unknown", "the build exited with status 1")
NOISE = "seq 500; echo 'old.c:1:1: warning: out of memory is not handled'"
FLANG = "gpu-flang -fopenmp --offload-arch=gfx90a"


def run(folder, file, source, command):
    (folder / "src").mkdir()
    (folder / "src" / file).write_text(source)
    subprocess.run(f"({NOISE}; {command} {file}; {NOISE}) >../log 2>&1", shell=True, cwd=folder / "src", check=True)
    return folder / "log", SourceMapper(Checkout(folder, [f"src/{file}"])).locate, Secrets()


@pytest.mark.needs("gpu-flang", "gpu-clang", "gpu-hip", "clang-22")
@pytest.mark.parametrize(
    ("file", "source", "command", "cause", "words", "line"),
    [
        ("a.f90", "implicit none\nx = 1\nend", f"{FLANG} -fcolor-diagnostics", "compile-error", "No explicit type", 2),
        ("a.c", "int main() {\nreturn x; }", "gpu-clang", "compile-error", "undeclared identifier 'x'", 2),
        ("a.f90", "call absent()\nend", FLANG, "link-error", "absent_", None),
        ("a.f90", "end", f"{FLANG} -labsent", "link-error", "-labsent", None),
        (
            "a.f90",
            "x = modulo(x, 1e-9)\nprint *, x\nend",
            "gpu-flang -nostdlib -fuse-ld=lld",
            "link-error",
            "_Fortran",
            None,
        ),
        ("a.f90", "\n!$omp scope\n!$omp end scope\nend", f"{FLANG} -fopenmp-version=52", "not-implemented", "Scope", 2),
        ("a.c", "#pragma clang __debug crash", "gpu-clang -fno-crash-diagnostics", "compiler-crash", "Stack dump", 1),
        (
            "a.hip",
            "",
            "clang-22 --rocm-path=absent -nogpuinc --offload-arch=gfx90a",
            "device-libraries",
            "--rocm-path",
            None,
        ),
    ],
)
def test_cause(tmp_path, file, source, command, cause, words, line):
    failure = logs.explain(UNKNOWN, *run(tmp_path, file, source, command))
    assert (failure.cause, failure.file, failure.line) == (cause, line and f"src/{file}", line)
    assert words in "\n".join(failure.log)
    assert len(failure.log) <= 8
    assert not {"500", "\x1b"} & {*failure.log, *"".join(failure.log)}


# LLVM 22 supports a dynamic allocation and does not warn of imperfect nests, so these follow LLVM's source.
def test_dynamic_stack_allocation(tmp_path):
    kernel = "__omp_offloading_fd00_1c__QMm_flowPcopy_l7"
    (tmp_path / "log").write_text(
        f"error: <unknown>:0:0: in function {kernel} void (ptr): unsupported dynamic alloca\n"
    )
    failure = logs.explain(UNKNOWN, tmp_path / "log", lambda path: None, Secrets())
    assert (failure.cause, failure.kernel) == ("dynamic-stack-allocation", kernel)


def test_imperfect_nest_is_reported_once(tmp_path):
    words = "Some `do concurent` loops are not perfectly-nested. These will be serialized."
    warning = f'warning: loc("../src/a.f90":4:3): {words}'
    [loop] = logs.loop_warnings(*run(tmp_path, "a.f90", f"{warning}\n" * 2, "cat"))
    assert (loop.file, loop.line, loop.message[:4]) == ("src/a.f90", 4, "Some")


@pytest.mark.needs("gpu-flang")
def test_loops_serialized_for_want_of_openmp(tmp_path):
    [loop] = logs.loop_warnings(*run(tmp_path, "a.f90", "end", "gpu-flang -c -fdo-concurrent-to-openmp=device"))
    assert "will be serialized" in loop.message


@pytest.mark.needs("gpu-clang")
def test_full_disk_is_no_fault_of_the_code(tmp_path):
    failure = logs.explain(UNKNOWN, *run(tmp_path, "a.c", "int main() {}", "gpu-clang -fuse-ld=lld -o /dev/full"))
    assert (failure.cause, failure.summary) == ("unknown", "the disk was full")


def test_killed_linker_is_no_fault_of_the_code(tmp_path):
    (tmp_path / "log").write_bytes(
        b"\xff\x00\nclang: error: unable to execute command: Killed\nld.lld: error: failed\n"
    )
    assert logs.explain(UNKNOWN, tmp_path / "log", lambda path: None, Secrets()).cause == "killed"


@pytest.mark.needs("gpu-flang", "gpu-clang", "gfortran")
@pytest.mark.parametrize(
    ("file", "source", "command"),
    [
        ("a.c", 'int main() { puts("out of memory", x); }', "gpu-clang"),
        ("a.c", "#error No space left on device, or out of memory", "gpu-clang"),
        ("a.c", '_Static_assert(0, "LLVM ERROR: std::bad_alloc");', "gpu-clang"),
        ("a.f90", "implicit none\nprint *, 'out of memory', x\nend", "gpu-flang"),
        ("a.f90", "implicit none\nprint *, 'Disk quota exceeded', x\nend", "gfortran"),
    ],
)
def test_quoted_source_is_no_evidence(tmp_path, file, source, command):
    assert logs.explain(UNKNOWN, *run(tmp_path, file, source, command)).cause == "compile-error"
