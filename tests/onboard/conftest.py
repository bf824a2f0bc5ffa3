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
