"""Builds through the real ccache and sccache. What they give is held against a build that has no cache."""

import os
import re
import shutil
from pathlib import Path

import pytest

from kernelbot.builds.compiler_cache import store
from kernelbot.builds.compiler_cache.store import CompilerCache
from kernelbot.builds.fixed_checkout import fixed_root
from kernelbot.builds.incremental.checkouts import Slots
from kernelbot.model.metrics import counters
from tests.builds.building import Building
from tests.support import commit, compiler_caches
from tests.support.compiler_caches import RUNTIME, TWO_FILES, hip_build, kernel

pytestmark = pytest.mark.needs("gpu-hip", "gpu-clang")
both = pytest.mark.parametrize("program", ["ccache", "sccache"])

OPENMP = "gpu-clang -O2 -fopenmp --offload-arch=gfx90a -fPIC"
OPTION = "-openmp-opt-disable"


def region(name, factor="2"):
    loop = f"#pragma omp target teams distribute parallel for\nfor (int i = 0; i < 99; i++) a[i] *= {factor};"
    return f"void {name}(float *a) {{\n{loop}\n}}\n"


def openmp_build(program):
    return f"for f in *.c; do {program} {OPENMP} -c $f -o $f.o; done; {OPENMP} -shared *.o -o app"


class Caching(Building):
    def __init__(self, folder, files):
        super().__init__(folder, files)
        self.objects = folder / "objects"

    def cached(self, build, writable=True, automatic=False, kept=None, **settings):
        """Gives the measurement, and how many objects were reused."""
        cache = CompilerCache.of(self.objects, "origin", has_credentials=False, writable=writable, automatic=automatic)
        self.told.lines.clear()
        built = self.build(build, self.builder(compiler_cache=cache, kept=kept), **settings)
        assert built.failure is None, self.log
        return built, sum(had for had, _ in compiler_caches.reuse("\n".join(self.told.lines)))

    def stored(self):
        return {path: path.read_bytes() for path in self.objects.rglob("*") if path.is_file()}


def figures(built):
    return sorted((kernel.file, kernel.line, kernel.code_size, counters(kernel)) for kernel in built.snapshot.kernels)


@pytest.fixture(autouse=True)
def programs(monkeypatch, tmp_path):
    return compiler_caches.put_on_path(monkeypatch, tmp_path / "bin")


@pytest.fixture
def hip(tmp_path):
    return Caching(tmp_path, TWO_FILES)


@both
def test_only_the_edited_file_is_compiled_and_the_evidence_is_that_of_a_full_build(hip, program):
    assert hip.cached(hip_build(program, "-g"))[1] == 0
    commit(hip.root, {"b.hip": "\n\n" + kernel("b")})

    (built, reused), plain = hip.cached(hip_build(program, "-g")), hip.build(hip_build("", "-g"))

    assert (reused, [place[:2] for place in figures(built)]) == (1, [("a.hip", 2), ("b.hip", 4)])
    assert figures(built) == figures(plain)
    assert built.snapshot.graph.evidence == plain.snapshot.graph.evidence
    assert built.outside == plain.outside


@both
def test_what_reaches_the_driver_through_the_environment_gets_objects_of_its_own(hip, program):
    build = hip_build(program)
    hip.cached(build)
    flagged, reused_for_the_flag = hip.cached(build, treatment="flagged", stabilize_option=OPTION)
    sections = f"{build}; ! grep -qa debug_line a.o || echo has lines"
    reused_for_lines = hip.cached(sections, fields={"line_tables": True})[1]
    assert (flagged.flag, reused_for_the_flag, reused_for_lines, hip.log.count("has lines")) == ("applied", 0, 0, 1)

    plain, reused = hip.cached(sections)
    assert (reused, plain.snapshot.binaries[0].marks, hip.log.count("has lines")) == (2, (), 1)
    assert hip.cached(f'CCC_OVERRIDE_OPTIONS="# O0"; export CCC_OVERRIDE_OPTIONS; {build}')[1] == 0


@both
def test_new_header_that_hides_an_old_one_is_read(hip, program):
    before, _ = hip.cached(hip_build(program))
    commit(hip.root, {"notes.h": ""})
    assert hip.cached(hip_build(program))[1] == 2

    commit(hip.root, {"first/size.h": "#define SIZE 400\n"})
    after, reused = hip.cached(hip_build(program))

    assert (reused, before.snapshot.kernels[0].scratch, after.snapshot.kernels[0].scratch > 0) == (0, 0, True)


@both
def test_header_that_only_the_device_pass_of_openmp_reads_counts(tmp_path, program):
    source = '#ifdef __AMDGCN__\n#include "device.h"\n#else\n#define FACTOR 2\n#endif\n' + region("f", "FACTOR")
    project = Caching(tmp_path, {"f.c": source, "device.h": "#define FACTOR 2\n"})
    before, _ = project.cached(openmp_build(program))
    commit(project.root, {"device.h": "#define FACTOR a[i + 99] / a[0]\n"})

    after, reused = project.cached(openmp_build(program))

    assert reused == 0
    assert figures(after) == figures(project.build(openmp_build(""))) != figures(before)


def test_reused_openmp_kernel_keeps_its_file_though_its_inode_is_now_anothers(tmp_path):
    project = Caching(tmp_path, {"f.c": region("f"), "g.c": region("g")})
    pinned = tmp_path / "inode"  # A link keeps the inode alive.
    project.cached(f"ln f.c {pinned}; {openmp_build('ccache')}")

    built, reused = project.cached(f"cat g.c >{pinned}; ln -f {pinned} g.c; {openmp_build('ccache')}")

    assert reused == 2
    assert {kernel.file: kernel.symbol.split("_")[-2] for kernel in built.snapshot.kernels} == {"f.c": "f", "g.c": "g"}
    assert len(built.snapshot.graph.evidence.bitcode["gfx90a"]) == 2


def test_reused_openmp_kernel_is_not_linked_with_another_of_its_name(tmp_path):
    def source(name, factor):
        return f"static {region('step', factor)}void {name}(float *a) {{ step(a); }}\n"

    project, pinned = Caching(tmp_path, {"f.c": source("f", 2), "g.c": source("g", 3)}), tmp_path / "inode"
    project.cached(f"ln f.c {pinned}; {openmp_build('ccache')}")
    commit(project.root, {"g.c": source("g", 4)})

    built, _ = project.cached(f"cat g.c >{pinned}; ln -f {pinned} g.c; {openmp_build('ccache')}")

    assert sorted(kernel.file for kernel in built.snapshot.kernels) == ["f.c", "g.c"]
    assert any("compiled again" in line for line in project.told.lines)


def test_openmp_kernel_in_a_header_is_never_reused(tmp_path):
    sources = {f"{name}.c": f'#include "step.h"\nvoid {name}(float *a) {{ step(a); }}\n' for name in "f"}
    project = Caching(tmp_path, {"step.h": f"static {region('step')}", **sources})
    project.cached(openmp_build("ccache"))

    built, reused = project.cached(openmp_build("ccache"))

    assert (reused, [kernel.file for kernel in built.snapshot.kernels]) == (0, ["step.h"])


@both
def test_confirming_compiles_everything_and_a_reader_writes_nothing(hip, program):
    hip.cached(hip_build(program))
    stored = hip.stored()
    commit(hip.root, {"b.hip": kernel("c")})

    assert hip.cached(hip_build(program), fields={"take": "confirming"})[1] == 0
    assert hip.cached(hip_build(program), writable=False)[1] == 1
    assert hip.stored() == stored


@pytest.mark.parametrize("call", ["{bin}/ccache", "{bin}/sccache", "ccache ccache", "PATH={links}:$PATH"])
def test_however_the_build_calls_it_and_whatever_its_settings(hip, programs, tmp_path, monkeypatch, call):
    (links := tmp_path / "links").mkdir()
    (links / "gpu-hip").symlink_to(programs / "ccache")
    own = tmp_path / "own"
    monkeypatch.setenv("CCACHE_DIR", str(own))
    monkeypatch.setenv("SCCACHE_DIR", str(own))
    build = f"export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1; {hip_build(call.format(bin=programs, links=links))}"

    assert [hip.cached(build)[1] for _ in range(2)] == [0, 2]
    assert (bool(list(own.rglob("*.kernelbot"))), hip.stored()) == (True, {})


@both
def test_path_with_a_space(tmp_path, program):
    project = Caching(tmp_path / "my files", TWO_FILES)
    build = hip_build(program).replace("$PWD", '"$PWD"')

    assert [project.cached(build)[1] for _ in range(2)] == [0, 2]


def test_relocatable_device_code_and_gccs_objects_are_reused(hip):
    commit(hip.root, {"host.c": "int host;\n"})
    compile_a = "ccache gpu-hip -fgpu-rdc --offload-arch=gfx90a -include runtime.h -Isecond -c a.hip -o rdc.o"
    build = (
        f"export CCACHE_DIR={hip.folder}/own; {compile_a}; ccache gcc -c host.c; {hip_build('')}; ccache --print-stats"
    )

    assert [hip.cached(build)[1] for _ in range(2)] == [0, 1]
    assert re.findall(r"direct_cache_hit\t(\d)", hip.log) == ["0", "2"]


def test_compiler_that_keeps_no_log_is_not_cached(hip):
    wrapper = hip.folder / "bin/quiet"
    wrapper.write_text(f'#!/bin/sh\nunset CC_PRINT_OPTIONS\nexec {shutil.which("gpu-hip")} "$@"\n')
    wrapper.chmod(0o755)

    runs = [hip.cached(hip_build("ccache").replace("gpu-hip", "quiet")) for _ in range(2)]

    assert [(len(built.snapshot.kernels), reused) for built, reused in runs] == [(2, 0), (2, 0)]


@pytest.mark.parametrize("variable", ["CCACHE_DISABLE=1", "CCACHE_READONLY=1", "SCCACHE_LOCAL_RW_MODE=READ_ONLY"])
def test_cache_that_the_user_has_closed_stays_so(hip, monkeypatch, variable):
    monkeypatch.setenv(*variable.split("="))
    hip.cached(hip_build(variable.partition("_")[0].lower()))

    assert hip.stored() == {}


@both
def test_error_is_reported_at_its_line(hip, program):
    commit(hip.root, {"b.hip": kernel("b", "absent.h")})
    cache = CompilerCache.of(hip.objects, "origin", has_credentials=False, writable=True, automatic=False)

    failure = hip.build(hip_build(program), hip.builder(compiler_cache=cache)).failure

    assert (failure.file, failure.line, hip.log.count("'absent.h' file not found")) == ("b.hip", 1, 1)


def test_kept_checkout_reuses_the_objects_of_an_edit_that_was_taken_back(hip):
    rule = hip_build("ccache").replace("$", "$$")
    commit(hip.root, {"Makefile": f"app: a.hip b.hip\n\t{rule}\n"})
    kept, reused = Slots(hip.folder / "checkouts"), []
    for name in "bcb":
        commit(hip.root, {"b.hip": kernel(name)})
        reused.append(hip.cached("make", kept=kept)[1])

    assert (reused, any("afresh" in line for line in hip.told.lines)) == ([0, 1, 2], False)


def test_each_build_has_a_server_of_its_own_which_ends_with_it(hip, monkeypatch):
    monkeypatch.setenv("SCCACHE_SERVER_UDS", str(hip.folder / "shared.socket"))
    servers = "grep -las SCCACHE_START_SERVER=1 $(grep -las KERNELBOT_JOB=$KERNELBOT_JOB /proc/*/environ) || :"
    build = f"sccache --start-server; {hip_build('sccache')}; {servers}; ls {hip.folder}/*.socket || :"
    for _ in range(2):
        hip.cached(build)

    seen = re.findall(r"^(/proc/\d+)/environ$", hip.log, re.MULTILINE)
    assert (len(set(seen)), "shared.socket" in hip.log) == (2, False)
    assert not any(Path(each, "exe").exists() for each in seen)


@pytest.mark.needs("meson", "ninja")
def test_meson_gets_it_for_a_named_compiler_and_for_a_custom_target(tmp_path, real_hip):
    meson = """
        project('solver', 'c')
        hip = custom_target('a', input: 'a.hip', output: 'a.o', command: [
          find_program('hipcc'), '-nogpuinc', '--offload-arch=gfx90a', '-fPIC', '-c', '@INPUT@', '-o', '@OUTPUT@'])
        shared_module('app', 'host.c', hip)
    """
    files = {"meson.build": meson, "a.hip": RUNTIME + "__attribute__((global)) void a() {}\n", "host.c": "int host;\n"}
    project, build = Caching(tmp_path, files), "CC=gpu-clang meson setup build && ninja -C build"

    runs = [project.cached(build, automatic=True, binaries=("build/libapp.so",)) for _ in range(2)]

    assert [(len(built.snapshot.kernels), reused) for built, reused in runs] == [(1, 0), (1, 2)]


def test_builds_at_once_have_paths_of_their_own_and_the_first_is_used_again(tmp_path):
    work = tmp_path / "work"
    with fixed_root(work, "solver") as first, fixed_root(work, "solver") as second:
        first.mkdir()
    with fixed_root(work, "solver") as again:
        assert (again == first != second, again.exists()) == (True, False)
    assert list(work.iterdir()) == []


def test_path_of_a_killed_run_is_cleared_and_passed_over_once(tmp_path):
    with fixed_root(tmp_path, "solver") as first:
        pass
    first.parent.mkdir(0o700)
    first.mkdir()

    with fixed_root(tmp_path, "solver") as second:
        assert (second != first, first.exists()) == (True, False)


def test_objects_used_longest_ago_go_and_other_files_stay(tmp_path):
    files = [tmp_path / "objects" / name for name in (f"{'a' * 32}/ccache/old", f"{'b' * 32}/sccache/new", "mine/file")]
    for age, file in enumerate(files):
        file.parent.mkdir(parents=True)
        file.write_bytes(bytes(100))
        os.utime(file, (age, age))

    store.trim(tmp_path / "objects", capacity=150)

    assert [file.exists() for file in files] == [False, True, True]
