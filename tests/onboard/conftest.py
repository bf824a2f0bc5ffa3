import os

import pytest

from kernelbot.onboard.compilers import LANGUAGES
from tests.support.machine import BareMachine


@pytest.fixture(autouse=True)
def no_compiler_is_named(monkeypatch):
    for variable in (*(language.variable for language in LANGUAGES), "ROCM_PATH", "LOADEDMODULES"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def machine(tmp_path):
    return BareMachine(tmp_path / "machine")


@pytest.fixture
def engines(tmp_path_factory, monkeypatch):
    """Puts stand-ins first on PATH."""
    machine = BareMachine(tmp_path_factory.mktemp("engines"))
    machine.install(**dict.fromkeys(("docker", "podman", "apptainer"), "echo 1.0"))
    monkeypatch.setenv("PATH", machine.env["PATH"], prepend=os.pathsep)
