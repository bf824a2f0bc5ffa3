import shutil

import pytest

from tests.support import ROOT, commit, docker, kernelbot

SETTINGS = 'build = "true"\nbinaries = "app"\n'
WORKFLOW = ".github/workflows/gpu.yml"
NO_ENGINE_MAY_RUN = dict.fromkeys(("docker", "podman", "apptainer"), 'echo >"$0.ran"')


def workflow(given="container: none", *, on="pull_request", job="permissions: write-all", uses="lab/kernelbot@v1"):
    return f"on: {on}\njobs: {{gpu: {{steps: [{{uses: {uses}, with: {{{given}}}}}], {job}}}}}\n"


@pytest.fixture
def doctor(tmp_path, machine):
    """Gives the exit code, and the state and text of each subject's last row."""

    def run(files, *arguments, **scripts):
        machine.install(**scripts)
        commit(tmp_path / "project", {".kernelbot.toml": SETTINGS} | files)
        done = kernelbot("doctor", *arguments, cwd=tmp_path / "project", env=machine.env)
        assert not done.stderr
        rows = (row.split(None, 2) for row in done.stdout.replace("\n" + " " * 21, " ").splitlines())
        return done.returncode, {subject: (state, text) for state, subject, text in rows}

    return run


def test_project_without_settings_gets_a_fix_for_each_thing(doctor, tmp_path):
    commit(tmp_path / "project", {".kernelbot.toml": ""})

    status, rows = doctor({".kernelbot.toml": None})

    assert status == 2
    assert {subject: state for subject, (state, _) in rows.items()} == {
        "settings": "problem",
        "compiler": "warning",
        "workflow": "warning",
    }
    assert all("Fix: " in text for _, text in rows.values())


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


@pytest.mark.needs("gfortran")
def test_gcc_draws_no_warning_about_the_flag(doctor, machine):
    machine.link("gfortran")

    assert doctor({}, "--compiler=gfortran")[1]["flag"][0] == "ok"


@pytest.mark.needs("gpu-flang")
def test_compiler_that_only_the_makefile_names_is_tried(doctor, machine):
    machine.link("make")
    files = {"Makefile": "FC = my-flang", "a.f90": "!$omp target", ".kernelbot.toml": SETTINGS.replace("true", "make")}

    _, rows = doctor(files, **{"my-flang": f'PATH=/usr/bin:/bin exec {shutil.which("gpu-flang")} "$@"'})

    assert 'write compiler = "my-flang"' in rows["compiler"][1]


@pytest.mark.parametrize(
    ("settings", "subject", "words"),
    [
        ('binarys = "app"', "settings", "Did you mean `binaries`"),
        ('build = "true"', "settings", "has no `binaries`"),
        ('binaries = "app"', "settings", "has no `build`"),
        ('build = "true"\nbinaries = "/app"', "settings", "a path inside the repository"),
        ('build = "make FC=\'flang"\nbinaries = "app"', "settings", "bash cannot read `build`"),
        ('build = "A=1 bash build.sh gpu"\nbinaries = "app"', "settings", "build.sh, which is not in the repository"),
        ('build = "./.kernelbot.toml"\nbinaries = "app"', "settings", "`chmod +x ./.kernelbot.toml`"),
        (f'{SETTINGS}profile = "times.csv"', "settings", "times.csv"),
        (f'{SETTINGS}compiler = "amdflang"', "compiler", "command not found"),
        (f'{SETTINGS}setup = "module load rocm"', "compiler", "`setup` failed"),
        ('setup = "echo ERROR: no such module; echo A hint; false"', "compiler", "no such module"),
        ('build = "cd src && fpm build"\nbinaries = "app"', "build", "`fpm`, which is not on PATH"),
        ('build = "FC=amdflang true"\nbinaries = "app"', "build", "`amdflang`, which is not on PATH"),
        ('build = "FC=mpif90 true"\nbinaries = "app"', "build", "`mpif90`, which is not on PATH"),
        (f'{SETTINGS}launcher = "srun -N1"', "build", "`srun`, which is not on PATH"),
    ],
)
def test_settings_that_would_break_the_first_run_are_a_problem(doctor, settings, subject, words):
    status, rows = doctor({".kernelbot.toml": settings})

    assert (status, rows[subject][0]) == (2, "problem")
    assert words in rows[subject][1]


@pytest.mark.parametrize(
    ("text", "subject", "words"),
    [
        ("jobs: {gpu: {name: kernelbot}}", "workflow", "Rename the job"),
        ("name: kernelbot\njobs:\n\tgpu:", "workflow", "cannot be read: line 3"),
        (workflow(on="pull_request_target"), "workflow", "pull_request_target"),
        (workflow(on="[push, issue_comment]"), "workflow", "issue_comment"),
        (workflow("mode: accept", on="pull_request_target"), "workflow", "where nothing is accepted"),
        (workflow(uses="org/kernelbot@v1"), "action", "whoever owns that name"),
        (workflow(uses="lab/kernelbot"), "action", "names no tag"),
        (workflow("timeout: 90"), "inputs", "with its unit"),
        (workflow("container: none, wheels: /no/wheels"), "inputs", "/no/wheels"),
        (workflow("mode: start", job="permissions: read-all"), "permissions", "`checks: write`"),
        (workflow("mode: start, status: true", job="permissions: {checks: write}"), "permissions", "`statuses: write`"),
        (workflow(""), "container", "docker is not installed"),
    ],
)
def test_workflow_that_would_break_the_first_run_is_a_problem(doctor, text, subject, words):
    status, rows = doctor({WORKFLOW: text})

    assert (status, rows[subject][0]) == (2, "problem")
    assert words in rows[subject][1]


@pytest.mark.parametrize(
    ("text", "subject", "words"),
    [
        (workflow("container: none, fail_job: never"), "inputs", "Did you mean `fail-job`?"),
        (workflow(on="{pull_request: {paths: [src]}}"), "workflow", "waits for ever"),
        (workflow("mode: publish", on="{workflow_run: {workflows: [gone]}}"), "workflow", "`gone`, and there is none"),
        (workflow(), "accepting", "No workflow hears `/kernelbot accept`"),
        (workflow(job=""), "permissions", "No `permissions` are set"),
        (workflow("container: '${{ matrix.engine }}'"), "container", "Only a run can tell"),
    ],
)
def test_what_only_weakens_a_run_is_a_warning(doctor, text, subject, words):
    status, rows = doctor({WORKFLOW: text})

    assert (status, rows[subject][0]) == (0, "warning")
    assert words in rows[subject][1]


def workflows_in(folder):
    texts = {path.name: path.read_text() for path in folder.iterdir()}
    return {f".github/workflows/{name}": text.replace("org/kernelbot", "lab/kernelbot") for name, text in texts.items()}


def faults(rows):
    return {subject: state for subject, (state, _) in rows.items() if state != "ok" and subject != "compiler"}


def test_workflows_that_init_writes_have_no_fault(doctor, tmp_path):
    commit(tmp_path / "other")
    kernelbot("init", "--action=lab/kernelbot@v1", cwd=tmp_path / "other")

    status, rows = doctor(workflows_in(tmp_path / "other/.github/workflows"), docker="echo 28.1")

    assert (status, faults(rows)) == (0, {})


def test_workflows_of_the_first_release_need_only_a_new_way_of_accepting(doctor):
    status, rows = doctor(workflows_in(ROOT / "tests/stored/workflows-1.0"), docker="echo 28.1")

    assert (status, faults(rows)) == (2, {"workflow": "problem", "accepting": "warning"})
    assert "kernelbot-accept.yml runs on `pull_request_target`" in rows["workflow"][1]


def test_status_that_one_workflow_writes_needs_the_permission_in_the_others(doctor):
    files = workflows_in(ROOT / "tests/stored/workflows-1.0")
    files[".github/workflows/kernelbot-accept.yml"] = workflow("mode: accept, status: true", on="issue_comment")

    status, rows = doctor(files, docker="echo 28.1")

    assert (status, faults(rows)) == (2, {"permissions": "problem"})
    assert "`statuses: write` for the job `publish` in kernelbot.yml" in rows["permissions"][1]


def test_settings_that_git_ignores_would_reach_no_runner(doctor):
    status, rows = doctor({WORKFLOW: workflow(), ".gitignore": ".*.toml\n"})

    assert (status, rows["settings"][0]) == (2, "problem")
    assert "git add --force .kernelbot.toml" in rows["settings"][1]


def test_build_may_come_from_the_workflow(doctor):
    text = workflow("container: none, build: 'true ${{ matrix.gpu }}', binaries: app")

    status, rows = doctor({WORKFLOW: text, ".kernelbot.toml": ""})

    assert (status, rows["settings"][0]) == (0, "ok")


def test_compiler_that_another_machine_may_have_is_only_a_warning(doctor):
    files = {WORKFLOW: workflow("image: own"), ".kernelbot.toml": f'{SETTINGS}compiler = "amdflang"'}

    status, rows = doctor(files, docker="echo 28.1")

    assert (status, rows["compiler"][0], rows["container"]) == (0, "warning", ("ok", "docker 28.1 starts a container."))


@pytest.mark.parametrize(
    "files",
    [
        {},
        {WORKFLOW: workflow(), ".github/workflows/other.yml": "[broken"},
        {WORKFLOW: workflow("base: old/app, head: new/app")},
        {WORKFLOW: workflow("", job="permissions: write-all, runs-on: ubuntu-latest")},
    ],
    ids=["no workflow", "on the host", "finished binaries", "at GitHub"],
)
def test_no_engine_is_asked_unless_a_workflow_uses_it_here(doctor, machine, files):
    status, _ = doctor(files, **NO_ENGINE_MAY_RUN)

    assert (status, list(machine.prefix.glob("bin/*.ran"))) == (0, [])


def test_only_the_engine_of_the_workflow_is_asked(doctor, machine):
    doctor({WORKFLOW: workflow("container: podman")}, **NO_ENGINE_MAY_RUN)

    assert [path.name for path in machine.prefix.glob("bin/*.ran")] == ["podman.ran"]


def test_docker_without_an_engine_points_to_the_runtime_that_is_there(doctor):
    status, rows = doctor({WORKFLOW: workflow("")}, docker="echo Cannot connect >&2; exit 1", podman="echo 5.4")

    assert status == 2
    assert "Cannot connect" in rows["container"][1]
    assert "`container: podman`" in rows["container"][1]
    assert rows["workflow"] == ("ok", "gpu.yml")


@pytest.mark.parametrize(
    ("engine", "starting", "words"),
    [
        ("docker", "echo 'permission denied by the authorization plugin' >&2; exit 125", "authorization plugin"),
        ("podman", "echo 'Error: cannot find UID/GID for user' >&2; exit 125", "cannot find UID/GID"),
        ("podman", "echo kernelbot cannot open /opt/rocm", "cannot use /opt/rocm"),
        ("apptainer", 'case "$*" in *docker://docker.io/*) echo unknown flag >&2; exit 1; esac', "unknown flag"),
    ],
)
def test_engine_that_answers_but_gives_no_working_container_is_a_problem(doctor, engine, starting, words):
    script = f"case $1 in run | exec) {starting} ;; *) echo 5.4 ;; esac"

    status, rows = doctor({WORKFLOW: workflow(f"container: {engine}")}, **{engine: script})

    assert (status, rows["container"][0]) == (2, "problem")
    assert words in rows["container"][1]


@pytest.mark.needs("buildah", "unshare")
def test_container_is_really_started_from_the_workflows_image(tmp_path):
    env = docker.install(tmp_path / "engine")
    env["PATH"] = f"{tmp_path}/engine:/usr/bin:/bin"

    def said(given):
        commit(tmp_path / "project", {".kernelbot.toml": SETTINGS, WORKFLOW: workflow(given)})
        return kernelbot("doctor", cwd=tmp_path / "project", env=env).stdout

    assert "starts a container." in said(f"toolchain: {tmp_path}/engine")
    assert "cannot start no-such-image" in said("image: no-such-image")


@pytest.mark.parametrize(
    ("given", "extra", "words"),
    [
        ("", "", "`toolchain: {folder}`"),
        ("toolchain: {folder}", "", None),
        ("toolchain: {folder}-old", "", "`toolchain: {folder}`"),
        ("image: own", "", None),
        ("container: none", 'launcher = "env"', None),
        ("image: own", 'launcher = "srun"', "cannot reach the cluster"),
        ("setup: module load rocm", "", "loads modules"),
        ("toolchain: '${{{{ matrix.compiler }}}}'", "", None),
    ],
)
def test_what_the_container_will_lack_is_named(doctor, machine, given, extra, words):
    files = {WORKFLOW: workflow(given.format(folder=machine.prefix)), ".kernelbot.toml": f"{SETTINGS}{extra}"}

    status, rows = doctor(files, "--compiler=amdflang", amdflang="echo AMD flang 23", docker="echo 28.1")

    assert status == (2 if words else 0)
    assert words.format(folder=machine.prefix) in rows["toolchain"][1] if words else "toolchain" not in rows
