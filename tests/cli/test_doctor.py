import shutil

import pytest

from tests.support import commit, kernelbot

SETTINGS = 'build = "make"\nbinaries = "app"\n'
WORKFLOW = ".github/workflows/gpu.yml"


@pytest.fixture
def doctor(tmp_path):
    """Runs on a machine that has git, a shell, and only the programs that the test gives it."""
    (programs := tmp_path / "bin").mkdir()
    for name in ("git", "bash", "env"):
        (programs / name).symlink_to(shutil.which(name))

    def run(files, *arguments, **scripts):
        for name, script in scripts.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        commit(tmp_path / "project", files)
        done = kernelbot("doctor", *arguments, cwd=tmp_path / "project", env={"PATH": str(programs)})
        rows = done.stdout.replace("\n" + " " * 21, " ").splitlines()
        return done.returncode, {
            subject: (state, text) for state, subject, text in (row.split(None, 2) for row in rows)
        }

    return run


def test_bare_machine_gets_a_fix_for_each_thing(doctor):
    status, rows = doctor({})

    assert status == 0
    assert rows.keys() == {"settings", "compiler", "container", "workflow"}
    assert all(state == "warning" and "Fix: " in text for state, text in rows.values())


@pytest.mark.needs("gpu-flang")
@pytest.mark.parametrize(
    ("extra", "status", "state"),
    [
        ('stabilize-option = "-openmp-opt-disable"', 0, "ok"),
        ("", 0, "warning"),
        ('stabilize = "require"', 2, "problem"),
    ],
)
def test_flag_is_tried_on_the_real_compiler(doctor, extra, status, state):
    text = f'{SETTINGS}compiler = "{shutil.which("gpu-flang")}"\nsetup = "PATH=$PATH:/usr/bin"\n{extra}'

    code, rows = doctor({".kernelbot.toml": text})

    assert "flang version 22" in rows["compiler"][1]
    assert (code, rows["flag"][0]) == (status, state)


@pytest.mark.parametrize(
    ("files", "subject", "words"),
    [
        ({".kernelbot.toml": 'binarys = "app"'}, "settings", "Did you mean `binaries`"),
        ({".kernelbot.toml": 'build = "make"\nbinaries = "/app"'}, "settings", "a path inside the repository"),
        ({".kernelbot.toml": f'{SETTINGS}compiler = "amdflang"'}, "compiler", "command not found"),
        ({".kernelbot.toml": f'{SETTINGS}setup = "module load rocm"'}, "compiler", "`setup` failed"),
        ({".kernelbot.toml": 'setup = "echo ERROR: no such module; echo A hint; false"'}, "compiler", "no such module"),
        ({WORKFLOW: "jobs: {gpu: {name: kernelbot}}"}, "workflow", "Rename the job"),
    ],
)
def test_what_would_stop_or_void_a_comparison_is_a_problem(doctor, files, subject, words):
    status, rows = doctor(files)

    assert (status, rows[subject][0]) == (2, "problem")
    assert words in rows[subject][1]


def test_docker_without_an_engine_points_to_the_runtime_that_is_there(doctor):
    workflow = "jobs: {gpu: {steps: [{uses: org/kernelbot@v1}]}}"

    _, rows = doctor({WORKFLOW: workflow}, docker="echo Cannot connect >&2; exit 1", podman="echo 5.4")

    assert "Cannot connect" in rows["container"][1]
    assert "`container: podman`" in rows["container"][1]
    assert rows["workflow"] == ("ok", "gpu.yml")


@pytest.mark.parametrize(
    ("given", "extra", "words"),
    [
        ("", "", "`toolchain: {folder}`"),
        ("toolchain: {folder}", "", None),
        ("image: own", "", None),
        ("container: none", 'launcher = "srun"', None),
        ("image: own", 'launcher = "srun"', "cannot reach the cluster"),
        ("setup: module load rocm", "", "loads modules"),
        ("toolchain: '${{{{ matrix.compiler }}}}'", "", None),
    ],
)
def test_what_the_container_will_lack_is_named(doctor, tmp_path, given, extra, words):
    step = f"{{uses: org/kernelbot@v1, with: {{{given.format(folder=tmp_path)}}}}}"
    files = {WORKFLOW: f"jobs: {{gpu: {{steps: [{step}]}}}}", ".kernelbot.toml": f"{SETTINGS}{extra}"}

    _, rows = doctor(files, "--compiler=amdflang", amdflang="echo AMD flang 23")

    assert words.format(folder=tmp_path) in rows["toolchain"][1] if words else "toolchain" not in rows


def test_wrong_input_is_named(doctor):
    workflow = "jobs: {gpu: {steps: [{uses: org/kernelbot@v1, with: {timeout: 90}}]}}"

    assert "with its unit" in doctor({WORKFLOW: workflow})[1]["inputs"][1]


def test_workflow_that_builds_on_the_host_needs_no_runtime(doctor):
    workflow = "jobs: {gpu: {steps: [{uses: org/kernelbot@v1, with: {container: none}}]}}"

    assert doctor({WORKFLOW: workflow, ".github/workflows/other.yml": "[broken"})[1]["container"][0] == "ok"
