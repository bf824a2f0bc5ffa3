import shutil

import pytest

from kernelbot.onboard.compilers import LANGUAGES


@pytest.fixture(autouse=True)
def no_compiler_is_named(monkeypatch):
    for variable in (*(language.variable for language in LANGUAGES), "ROCM_PATH"):
        monkeypatch.delenv(variable, raising=False)


class BareMachine:
    """Has git, a shell, and only the programs that a test gives it. So no real container engine is ever asked."""

    def __init__(self, prefix):
        self.prefix = prefix
        (prefix / "bin").mkdir(parents=True)
        self.link("git", "bash", "env")
        self.env = {"PATH": str(prefix / "bin")}

    def link(self, *names):
        for name in names:
            (self.prefix / "bin" / name).symlink_to(shutil.which(name))

    def install(self, prefix=None, **scripts):
        for name, script in scripts.items():
            program = (prefix or self.prefix) / "bin" / name
            program.parent.mkdir(parents=True, exist_ok=True)
            program.write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o755)


@pytest.fixture
def machine(tmp_path):
    return BareMachine(tmp_path / "machine")
