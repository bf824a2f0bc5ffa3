"""`init --try` with builds that copy a committed fixture."""

import shutil

import pytest
import yaml

from kernelbot.settings.file import load
from tests.support import case, commit, git, kernelbot

KERNELS, OTHER_KERNELS = case("scratch-grows")
SCRIPT = "out=app\ncp kernels.bin $out\n"


@pytest.fixture
def project(tmp_path):
    files = {"kernels.bin": KERNELS, "other.bin": OTHER_KERNELS, "build.sh": SCRIPT}
    commit(tmp_path / "project", files)
    return tmp_path / "project"


@pytest.fixture
def init(project, machine, tmp_path):
    machine.link("cp", "mkdir", "ln")
    env = machine.env | {"ROCM_PATH": str(tmp_path / "no-rocm")}
    return lambda *flags, **more: kernelbot("init", "--action=lab/kernelbot@v1", *flags, cwd=project, env=env | more)


def settings(project):
    return load(project / ".kernelbot.toml")


def build_inputs(project):
    workflow = yaml.safe_load((project / ".github/workflows/kernelbot.yml").read_text())
    return workflow["jobs"]["build"]["steps"][-1]["with"]


@pytest.mark.parametrize(
    ("build", "binaries"),
    [
        (f"cp kernels.bin app; cp other.bin tool; cp {shutil.which('env')} host", ("app", "tool")),
        ("cp kernels.bin app; cp kernels.bin flow.o", ("app",)),
        ("cp kernels.bin flow.o", ("flow.o",)),
        ("mkdir tests; cp kernels.bin app; cp other.bin tests/a; cp other.bin test_b", ("app",)),
        ("mkdir -p install/bin; cp kernels.bin app; cp app install/bin", ("app",)),
        ("mkdir CMakeFiles; cp kernels.bin app; cp other.bin CMakeFiles/a.out", ("app",)),
        ("cp kernels.bin libflow.so.1.2; ln -s libflow.so.1.2 libflow.so", ("libflow.so*",)),
        ("mkdir flang_85F48CEA0C46FB95; cp kernels.bin flang_85F48CEA0C46FB95/app", ("*/app",)),
    ],
)
def test_binaries_are_what_the_build_made_with_kernels(init, project, build, binaries):
    done = init("--try", "--build", build)

    assert done.returncode == 0, done.stderr
    assert settings(project).binaries == binaries


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'a.f90:3:1: error: No such name'; exit 1", "the code does not compile.\n    a.f90:3:1: error: No such"),
        (f"cp {shutil.which('env')} app", "The build made app, with no AMD GPU kernel."),
        ("true", "left no program or library with kernels"),
        ("echo \"a.c:1:10: fatal error: 'mpi.h' file not found\"; exit 1", "as in FC=mpif90"),
        ("set -e\r\ncp kernels.bin app\r\nexit 0\r\n", "build.sh has Windows line ends"),
    ],
)
def test_trial_without_kernels_says_why_and_what_to_pass(init, project, script, words):
    commit(project, {"build.sh": script})

    done = init("--try")

    assert done.returncode == 2
    assert words in done.stderr
    assert "    kernelbot init --try --action lab/kernelbot@v1 --build 'bash build.sh'" in done.stderr
    assert git(project, "status", "--short") == ""


def test_missing_tool_and_compiler_are_named(init, project):
    commit(project, {"build.sh": None, "fpm.toml": 'name = "flow"', "src/flow.f90": "!$omp target\n"})

    said = init("--try").stderr

    assert "`fpm` is not on PATH" in said
    assert "No Fortran compiler on PATH or in ROCm's folder could build a tiny kernel" in said


def test_checkout_that_fails_is_not_blamed_on_the_build(init, project, tmp_path):
    (project / "library").mkdir()
    git(project, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},library")
    commit(project, {".gitmodules": f'[submodule "library"]\npath = library\nurl = {tmp_path}/gone\n'})

    done = init("--try")

    assert (done.returncode, "The build did not start" in done.stderr, "--build" in done.stderr) == (2, True, False)


def test_unknown_build_is_asked_for(init, project):
    commit(project, {"build.sh": None})

    done = init("--try")

    assert (done.returncode, "--build 'COMMAND'" in done.stderr) == (2, True)


def test_repository_without_a_commit_is_told_so(tmp_path):
    git(tmp_path, "init")

    assert "Commit the project first" in kernelbot("init", "--try", "--build=true", cwd=tmp_path).stderr


def test_trial_follows_a_plain_init_without_force(init, project):
    assert "This draft is untried" in init().stdout
    assert "never built" in (project / ".kernelbot.toml").read_text()

    assert "untried" not in init("--try").stdout
    assert "never built" not in (project / ".kernelbot.toml").read_text()
    assert settings(project).binaries == ("app",)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "  \n"])
def test_guess_that_the_user_corrected_is_tried_and_completed(init, project, line_end):
    init()
    file = project / ".kernelbot.toml"
    edited = file.read_text().replace("bash build.sh", "cp other.bin mine") + "# My remark\n"
    file.write_text(edited.replace("\n", line_end))

    init("--try")

    assert (settings(project).build, settings(project).binaries) == ("cp other.bin mine", ("mine",))
    assert "never built" not in file.read_text()
    assert file.read_bytes().endswith(f"# My remark{line_end}".encode())


def test_binaries_that_the_user_filled_in_are_tried_and_kept(init, project):
    init()
    file = project / ".kernelbot.toml"
    file.write_text(file.read_text().replace('# binaries = ["build/app"]', 'binaries = ["a*"]'))

    init("--try")

    assert (settings(project).binaries, "never built" in file.read_text()) == (("a*",), False)


def test_own_settings_are_tried_and_left_as_they_are(init, project):
    commit(project, {".kernelbot.toml": (text := '\ufeffbuild = "cp other.bin mine"  \r\n')})

    done = init("--try")

    assert '    binaries = ["mine"]' in done.stdout
    assert (project / ".kernelbot.toml").read_bytes() == text.encode()


def test_forced_trial_has_the_users_own_setup_and_keeps_their_policy(init, project):
    (project / ".kernelbot.toml").write_text('setup = "export OUT=mine"\n[policy]\nreport-only = true\n')

    init("--try", "--force", "--build=cp kernels.bin $OUT")

    assert (settings(project).binaries, settings(project).policy.report_only) == (("mine",), True)
    assert list(project.glob("*.orig*")) == []


def test_trial_that_could_not_be_written_is_refused_before_it_builds(init, project, tmp_path):
    commit(project, {".kernelbot.toml": 'build = "make"'})

    done = init("--try", "--build", f"echo >{tmp_path}/built")

    assert (done.returncode, "--force" in done.stderr, (tmp_path / "built").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("engines", "flags", "container", "words"),
    [
        ({"podman": "exit 1"}, [], "podman", "under podman, and the trial did not"),
        ({}, [], "none", "because this machine has no Docker, Podman or Apptainer"),
        ({"docker": "exit 1", "module": ""}, ["--setup=module load rocm"], "none", "because the build loads modules"),
        ({"module": ""}, ["--setup=module load rocm", "--container=docker"], "docker", "will fail in its container"),
    ],
)
def test_workflow_builds_where_this_build_can_work(init, project, machine, engines, flags, container, words):
    machine.install(**engines)

    done = init("--try", *flags)

    assert build_inputs(project)["container"] == container
    assert words in done.stdout


@pytest.mark.parametrize("container", ["docker", "none"])
def test_runner_gets_the_compiler_that_this_shell_had(init, project, machine, container):
    machine.install(amdflang="echo AMD flang 23")
    commit(project, {"flow.f90": "!$omp target\n"})

    init("--try", "--build=bash build.sh", f"--container={container}", FC="amdflang")

    assert settings(project).setup == "export FC=amdflang"
    assert build_inputs(project)["toolchain"] == str(machine.prefix)


@pytest.mark.parametrize("flags", [[], ["--build=make"]], ids=["drafted", "given"])
def test_runner_gets_the_mpi_that_this_shell_had(init, project, machine, tmp_path, flags):
    machine.install(make="cp kernels.bin app")
    machine.install(tmp_path / "mpi", mpif90="")
    commit(project, {"Makefile": "FC = mpif90\napp: flow.f90\n\t$(FC) $^", "flow.f90": "!$omp target\n"})
    commit(project, {"build.sh": None})

    init("--try", *flags, PATH=f"{machine.prefix}/bin:{tmp_path}/mpi/bin")

    assert build_inputs(project)["toolchain"].split() == [str(machine.prefix), str(tmp_path / "mpi")]


def test_what_the_trial_had_from_this_shell_is_named(init):
    said = init("--try", LOADEDMODULES="rocm/7.1:hdf5", FFLAGS="-O3").stdout

    assert '    setup = "module load rocm/7.1 hdf5"' in said
    assert "The trial had FFLAGS from this shell" in said


def test_target_that_the_project_fixes_is_not_offered(init):
    assert "--target" not in init("--try").stdout
    assert "--target gfx942 had no effect" in init("--try", "--force", "--target=gfx942").stdout
