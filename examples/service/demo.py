"""Runs the service beside a fake GitHub, and replays the test cases' builds through signed webhooks.

Each case stands for one program of a project, and each pull request swaps one for the case's other build. The builds
are real compiler output from tests/fixtures/binaries; the commits and their dates are made up.
"""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from kernelbot.binary.scan import scan
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.model.result import Comparison, Side
from kernelbot.model.settings import Policy
from kernelbot.service.store.tables import UNFINISHED, Run
from tests.support import BINARIES
from tests.support.fake_github import oauth
from tests.support.fake_github.world import new_sha
from tests.support.service import Rig, eventually, finished

DAY = 86400
REASON = "This kernel takes under 1% of the run."

# Each change is a subject, the case whose build it swaps, and the side that it swaps in.
SOLVER = [
    ("Comment the flow routines", "lines-shifted", "head"),
    ("Let small grids stay on the host", "if-clause", "head"),
    ("Add a loop to the time step", "kernel-inserted", "head"),
    ("Give the damping loop a work array", "scratch-grows", "head"),
    ("Revert the host fallback for small grids", "if-clause", "base"),
    ("Replace damping with rotation", "kernel-swapped", "head"),
    ("Call the filters through a pointer", "shared-registers", "head"),
    ("Revert the work array", "scratch-grows", "base"),
    ("Let small grids stay on the host after all", "if-clause", "head"),
]
PROBE = ("Add a probe", "image-wide", "head")  # A fork's, which stays open.
STENCILS = [("Widen the stencil", "hip-occupancy", "head"), ("Revert the wider stencil", "hip-occupancy", "base")]


class Project:
    """A repository whose main branch starts with the base build of each case."""

    def __init__(self, rig, name, changes, **settings):
        self.rig, self.repository = rig, rig.repository(name, **settings)
        self.sides = {case: "base" for _, case, _ in changes}
        self.now = time.time() - (len(changes) + 8) * DAY
        self.push("Import the project")

    def push(self, subject):
        self.tip, self.now = new_sha(), self.now + DAY
        run = self.repository.run(self.tip, message=subject, created=self.now)
        self.deliver("workflow_run", finished(run, self.build(self.sides)))

    def propose(self, case, side, fork=False):
        pull = self.repository.open_pull(fork=fork, branch=f"{case}-{len(self.repository.pulls)}")
        base, head = self.build(self.sides), self.build(self.sides | {case: side})
        comparison = Comparison(
            base=Side(self.tip[:7], self.tip, base.binaries),
            head=Side(pull.head[:7], pull.head, head.binaries),
            pairs=match(base, head),
        )
        self.deliver("workflow_run", finished(pull.run(), judge(comparison, Policy())))
        return pull

    def merge(self, subject, case, side):
        pull = self.propose(case, side)
        if pull.check()["conclusion"] == "failure":
            self.deliver("issue_comment", pull.say(f"/kernelbot accept {REASON}"))
        pull.state, self.sides[case] = "closed", side
        self.push(f"{subject} (#{pull.number})")

    def build(self, sides):
        with tempfile.TemporaryDirectory() as folder:
            for case, side in sides.items():
                shutil.copy(BINARIES / case / side / "app", Path(folder, case))
            return scan([Path(folder)])

    def deliver(self, event, payload):
        """Waits until the service has dealt with it, since the next event may depend on that."""
        self.rig.deliver(event, payload)
        eventually(lambda: not self.rig.rows(Run, Run.state.in_(UNFINISHED)))


def replay(rig):
    solver = Project(rig, "demo/solver", [*SOLVER, PROBE])
    for change in SOLVER:
        solver.merge(*change)
    solver.propose(*PROBE[1:], fork=True)
    stencils = Project(rig, "demo/stencils", STENCILS, private=True)
    for change in STENCILS:
        stencils.merge(*change)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="by default any that is free")
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="kernelbot-demo-") as folder,
        Rig(Path(folder), CLIENT_ID=oauth.CLIENT_ID, CLIENT_SECRET=oauth.CLIENT_SECRET) as rig,
    ):
        try:
            server = rig.start("serve", f"--port={port}")
        except AssertionError as output:
            sys.exit(f"The service did not start. {output}")
        rig.hub.oauth.callback_url = f"{rig.url}/signin/callback"
        print("Replaying builds through a fake GitHub…", file=sys.stderr)
        replay(rig)
        print(f"{rig.url}/repos/demo/solver", flush=True)
        print("Sign in as `maintainer` to see the private demo/stencils too. Ctrl-C stops the demo.", file=sys.stderr)
        if server.wait():
            sys.exit(f"The service stopped.\n{server.log.read_text()}")


if __name__ == "__main__":
    main()
