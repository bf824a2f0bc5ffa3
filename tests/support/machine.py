"""A PATH for `init` and `doctor` to look at."""

import shlex
import shutil
import subprocess
import sys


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


def typed(line, folder):
    """Runs a command that kernelbot has printed, as a user pastes it into a shell."""
    script = f'kernelbot() {{ {shlex.quote(sys.executable)} -m kernelbot "$@"; }}\n{line}'
    return subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True, check=False)
