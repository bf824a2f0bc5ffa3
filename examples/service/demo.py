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
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from kernelbot.binary.scan import scan
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.model.result import Comparison, Side
from kernelbot.service.store.tables import UNFINISHED, Run
from kernelbot.settings.schema import Policy
from tests.support import BINARIES
from tests.support.fake_github import oauth
from tests.support.service import Rig, eventually, finished

DAY = 86400
PROGRAMS = {
    "lines-shifted": "advection",
    "if-clause": "multigrid",
    "kernel-inserted": "timestep",
    "scratch-grows": "damping",
    "kernel-swapped": "sources",
    "shared-registers": "filters",
    "image-wide": "simulation",
    "hip-occupancy": "stencils",
}


class Change(NamedTuple):
    subject: str
    case: str  # The one whose build it swaps.
    side: str  # The build that it swaps in.
    author: str = "contributor"
    reason: str = "This kernel takes under 1% of the run."  # For the acceptance, if it needs one.


SOLVER = [
    Change("Comment the flow routines", "lines-shifted", "head"),
    Change("Add a probe", "image-wide", "head", reason="The probe is only for the release tests."),
    Change("Add a loop to the time step", "kernel-inserted", "head", "maintainer"),
    Change("Give the damping loop a work array", "scratch-grows", "head", reason="We will move the array to LDS."),
    Change("Replace damping with rotation", "kernel-swapped", "head"),
    Change("Revert the work array", "scratch-grows", "base", "maintainer"),
]
BROKEN = "Move the constants into a module"  # Pushed straight to main, where it does not build.
LATER = [
    Change("Call the filters through a pointer", "shared-registers", "head", reason="Plugins need the pointer."),
    Change("Let small grids stay on the host", "if-clause", "head"),
]
STENCILS = [
    Change("Widen the stencil", "hip-occupancy", "head"),
    Change("Revert the wider stencil", "hip-occupancy", "base"),
]
WIDER = STENCILS[0]._replace(subject="Try a wider stencil", author="outsider")  # A fork's, which stays open and red.


class Project:
    """A repository whose main branch starts with the base build of each case."""

    def __init__(self, rig, name, changes, **settings):
        self.rig, self.repository = rig, rig.repository(name, **settings)
        self.sides = {change.case: "base" for change in changes}
        self.now = time.time() - (len(changes) + 8) * DAY
        self.push("Import the project", "maintainer")

    def push(self, subject, author, builds=True):
        self.now += DAY
        self.repository.push(None, subject, author, self.now)
        self.build_tip(builds)

    def build_tip(self, builds=True):
        self.tip = self.repository.tip()
        subject, author, _ = self.repository.commits[self.tip]
        run = self.repository.run(self.tip, message=subject, created=self.now)
        snapshot, conclusion = (self.build(self.sides), "success") if builds else (None, "failure")
        self.deliver("workflow_run", finished(run, snapshot, conclusion=conclusion, author=author))

    def propose(self, change, fork=False):
        pull = self.repository.open_pull(fork=fork, branch=f"{change.case}-{len(self.repository.pulls)}")
        pull.title, pull.author = change.subject, change.author
        base, head = self.build(self.sides), self.build(self.sides | {change.case: change.side})
        comparison = Comparison(
            base=Side(self.tip[:7], self.tip, base.binaries),
            head=Side(pull.head[:7], pull.head, head.binaries),
            pairs=match(base, head),
        )
        run = pull.run(message=change.subject)
        self.deliver("workflow_run", finished(run, judge(comparison, Policy()), author=change.author))
        return pull

    def merge(self, changes):
        for change in changes:
            pull = self.propose(change)
            if pull.check()["conclusion"] == "failure":
                self.deliver("issue_comment", pull.say(f"/kernelbot accept {change.reason}"))
            self.now, self.sides[change.case] = self.now + DAY, change.side
            pull.merge("squash", date=self.now)
            self.build_tip()

    def build(self, sides):
        with tempfile.TemporaryDirectory() as folder:
            for case, side in sides.items():
                shutil.copy(BINARIES / case / side / "app", Path(folder, PROGRAMS[case]))
            return scan([Path(folder)])

    def deliver(self, event, payload):
        """Waits until the service has dealt with it, since the next event may depend on that."""
        self.rig.deliver(event, payload)
        eventually(lambda: not self.rig.rows(Run, Run.state.in_(UNFINISHED)))


def replay(rig):
    solver = Project(rig, "demo/solver", [*SOLVER, *LATER, WIDER])
    solver.merge(SOLVER)
    solver.push(BROKEN, "contributor", builds=False)
    solver.push("Add the new module to the build", "maintainer")
    solver.merge(LATER)
    solver.propose(WIDER, fork=True)
    Project(rig, "demo/stencils", STENCILS, private=True).merge(STENCILS)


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
