"""A project for the service's builder. Its build copies a committed binary, and waits while the test holds it."""

from tests.support.projects import BASE, REGRESSED, settings
from tests.support.service import eventually

BUILDER = '[[builder]]\nrepository = "org/solver"\ncontainer = "none"\n'
REGRESSION = {"kernels.bin": REGRESSED, "side": "head\n"}


class Built:
    def __init__(self, rig, **more_settings):
        rig.configure(BUILDER)
        self.rig = rig
        self.record, self.hold, self.pid = (rig.folder / name for name in ("built", "hold", "pid"))
        wait = (
            f"if test -e {self.hold}; then echo $BASHPID >{self.pid}; fi; while test -e {self.hold}; do sleep .1; done"
        )
        usual = {
            "build": f"cat side >>{self.record}; {wait}; cp kernels.bin app",
            "binaries": "app",
            "stabilize": "off",
        }
        files = {"kernels.bin": BASE, "side": "base\n", ".kernelbot.toml": settings(**usual | more_settings)}
        self.project = rig.project(files)
        self.repository = self.project.repository

    def open_pull(self, files=REGRESSION, **options):
        pull = self.project.open_pull(files, **options)
        self.rig.deliver("pull_request", pull.event("opened"))
        return pull

    def push(self, pull, files):
        self.rig.deliver("pull_request", self.project.push(pull, files).event())

    def sides(self):
        """Those that were built since the last call."""
        sides = self.record.read_text().split() if self.record.exists() else []
        self.record.unlink(missing_ok=True)
        return sides

    def wait_until_held(self):
        eventually(lambda: self.pid.exists() and self.pid.read_text())


def conclusion(pull):
    return (pull.check() or {}).get("conclusion")


def said(pull):
    """What the App has commented."""
    return [comment["body"] for comment in pull.comments if comment["user"]["type"] == "Bot"]
