"""`doctor` tries `run`, under a stand-in rocprofv3."""

import pytest

from tests.support import case, commit, git, kernelbot
from tests.support.projects import settings
from tests.support.timing import launching, tracer_on_path


@pytest.fixture
def doctor(tmp_path):
    """Gives the exit code and the row on timing. With no workflow, no engine is asked."""

    def run(command, *flags, tracer=True, build="cp kernels.bin app"):
        text = settings(build=f"touch {tmp_path}/built; {build}", binaries="app", stabilize="off", run=command)
        commit(project := tmp_path / "project", {".kernelbot.toml": text, "kernels.bin": case("scratch-grows")[0]})
        env = tracer_on_path(tmp_path / "bin") if tracer else {"ROCM_PATH": str(tmp_path)}
        done = kernelbot("doctor", *flags, cwd=project, env=env)
        assert git(project, "status", "--short") == ""
        return done.returncode, " ".join(done.stdout.splitlines()[-2:]).partition("timing")[2].strip()

    return run


def test_it_is_built_and_run_in_a_checkout_of_its_own(doctor):
    status, row = doctor(f"test -e app; touch output; {launching({'step': 500, 'mix': 100})}")

    assert status == 0
    assert row.startswith("`run` made 20 launches of 2 kernels, which took 6.0 ms")


@pytest.mark.parametrize(
    ("command", "build", "words"),
    [
        ("echo No input file; exit 3", "cp kernels.bin app", "exited with status 3. It said: No input file"),
        ("true", "cp kernels.bin app", "left no trace of a GPU kernel"),
        ("true", "false", "could not be tried, since"),
    ],
)
def test_what_keeps_it_from_giving_times_is_a_problem(doctor, command, build, words):
    status, row = doctor(command, build=build)

    assert status == 2
    assert words in row


def test_nothing_is_built_without_a_tracer(doctor, tmp_path):
    status, row = doctor("true", tracer=False)

    assert (status, "`rocprofv3` was found neither" in row, (tmp_path / "built").exists()) == (2, True, False)


def test_the_build_can_be_declined(doctor, tmp_path):
    status, row = doctor("true", "--no-run")

    assert (status, "was not tried" in row, (tmp_path / "built").exists()) == (0, True, False)
