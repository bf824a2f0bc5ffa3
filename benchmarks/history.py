"""Times each of the service's pages with 1,000 commits of 500 kernels stored, and prints a Markdown table.

Each commit has a run of its own and its pull request's run, with a report. Every tenth pull request was accepted, and
before every fiftieth commit comes one whose build failed. Run this from a checkout with the development dependencies.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import islice, pairwise
from pathlib import Path

import msgspec
import requests
from sqlalchemy import update

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kernelbot.compare.acceptance import figures
from kernelbot.compare.matching.match import match
from kernelbot.model.result import Acceptance, Result, Side
from kernelbot.model.snapshot import Kernel, Region, Snapshot
from kernelbot.service.history import outcomes, standing, timeline
from kernelbot.service.store.tables import Commit, Decision, Report
from tests.support.history import HOME, Branch, day, kernel_links, sha
from tests.support.postgres import postgres
from tests.support.results import judged, kernel
from tests.support.service import Rig

COMMITS, KERNELS, REQUESTS = 1000, 500, 20
TARGET_SECONDS = 0.5
_PER_FILE, _PER_PROCEDURE, _LINES = 25, 5, 40
_RESTLESS, _USUAL = 0, 250


def snapshots(chance: random.Random) -> Iterator[Snapshot]:
    """Each commit shifts the lines of one file, and changes the restless kernel and three others, and drops another."""
    shifts, versions = [0] * (KERNELS // _PER_FILE + 1), [0] * (KERNELS + 1)
    statements = [tuple(chance.getrandbits(32) for _ in range(_LINES)) for _ in range(KERNELS + 1)]

    def built(number: int) -> Kernel:
        file, version = number // _PER_FILE, versions[number]
        return kernel(
            "restless" if number == _RESTLESS else "usual" if number == _USUAL else f"part{number // _PER_PROCEDURE}",
            line=10 + number % _PER_FILE * (_LINES + 10) + shifts[file],
            file=f"src/m_{file}.fpp",
            vgpr=24 + (number + 37 * version) % 200,
            scratch=(number + 5 * version) % 16 * 32,
            fingerprint=f"{hash((number, version)) % 2**64:016x}",
        )

    while True:
        shifts[chance.randrange(len(shifts))] += 1
        for number in {_RESTLESS, *chance.sample(range(KERNELS), 3)}:
            versions[number] += 1
        dropped = chance.randrange(_USUAL + _PER_PROCEDURE, KERNELS + 1)
        kernels = {number: built(number) for number in range(KERNELS + 1) if number != dropped}
        regions = (Region(k.file, k.line, k.line + _LINES, "", statements[number]) for number, k in kernels.items())
        yield Snapshot(kernels=list(kernels.values()), regions=tuple(regions))


def store(branch: Branch, commits: int) -> tuple[list[float], str]:
    """Gives the times of the commits past the limit, each of which also drops the oldest, and a run from halfway."""
    times, runs = [], []
    for count, (base, head) in enumerate(islice(pairwise(snapshots(random.Random(1))), commits + REQUESTS), 1):
        number = 2 * count  # The odd numbers are for the commits that were not measured.
        result = judged(match(base, head), base=Side(commit=sha(number - 2)))
        runs.append(branch.ran(number - 1, count, result))
        if count % 10 == 0:
            accept(branch, number - 1, count, runs[-1], result)
        if count % 50 == 0:
            branch.ran(number - 1, state="failed")
        branch.ran(number)
        commit = merge(branch, number, count)
        start = time.perf_counter()
        timeline.record(branch.database, branch.config, branch.id, "", commit, head)
        outcomes.catch_up(branch.database, branch.id, "")
        if count > commits:  # Each would only replace the last.
            standing.refresh(branch.database, branch.id, "")
            times.append(time.perf_counter() - start)
    return times, runs[-commits // 2]


def merge(branch: Branch, number: int, pull: int) -> timeline.PushedCommit:
    """Stores what GitHub would say of the commit."""
    commit = timeline.PushedCommit(sha(number), f"Change the solver (#{pull})", day(number), day(number), "contributor")
    described = {"sha": commit.sha, "subject": commit.subject, "author": commit.author, "committed": commit.committed}
    origin = {"asked": time.time(), "parent": sha(number - 2), "pull": pull, "pull_head": sha(number - 1)}
    with branch.database.write() as session:
        session.add(Commit(repository_id=branch.id, position=day(number) * 1000, **described, **origin))
    return commit


def accept(branch: Branch, number: int, pull: int, page: str, result: Result) -> None:
    """The decision belongs to a later run than the result, as it would to its command's."""
    run = int(branch.ran(number, pull + 10**6, state="ignored").removeprefix("/runs/"))
    where = {"run_id": run, "repository_id": branch.id, "pull": pull, "commit": sha(number)}
    at = datetime.fromtimestamp(day(number), UTC).isoformat()
    given = msgspec.json.encode(Acceptance("maintainer", at, "It is cold.", sha(number), figures(result))).decode()
    accepted = update(Report).where(Report.run_id == int(page.removeprefix("/runs/")))
    with branch.database.write() as session:
        session.add(Decision(**where, verb="accept", by="maintainer", at=day(number), reason="It is cold."))
        session.execute(accepted.values(verdict="warn", acceptance=given))


def pages(url: str, commits: int, run: str) -> Iterator[tuple[str, str, str]]:
    """Each as its title, its path, and words that only the right page holds."""
    middle, kept = sha(2 * (REQUESTS + commits // 2)), f"{commits:,} commits"
    yield "The list of repositories", "/", kept
    yield "The repository's page", HOME, kept
    yield "A search for kernels by file", f"{HOME}?q=m_3.fpp", f"<b>{_PER_FILE} kernels"
    yield "The removed kernels", f"{HOME}?show=removed", "Removed by"
    for name, title in (("usual", "A usual kernel's history"), ("restless", "A kernel that every commit changed")):
        yield title, kernel_links(requests.get(url + HOME, {"q": name}, timeout=60).text)[-1], f"m_flow::{name}</code>"
    yield "The commits", f"{HOME}/commits", "regressed"
    yield "A commit", f"{HOME}/commits/{middle}", "The machine code was not read"
    yield "The range of all commits", f"{HOME}/compare", "on the way made something worse"
    yield "The runs, last page", f"{HOME}/runs?page=9999", ">Run "
    yield "The runs, filtered", f"{HOME}/runs?outcome=fail&q=contributor", "regressed"
    yield "The acceptances", f"{HOME}/acceptances", "It is cold."
    yield "The acceptances, searched", f"{HOME}/acceptances?q=solver", "Merged as"
    yield "A run", run, f"{HOME}/kernels/"
    yield "A run's log", f"{run}/log", "Build log"


def load(url: str, expected: str) -> tuple[list[float], str]:
    times = []
    for _ in range(REQUESTS):
        start = time.perf_counter()
        response = requests.get(url, timeout=60)
        times.append(time.perf_counter() - start)
        response.raise_for_status()
    assert expected in response.text, url
    return times, f"{len(response.content) / 1000:,.0f} kB"


def row(what: str, times: list[float], size: str = "") -> None:
    print(f"| {what} | {statistics.median(times) * 1000:.0f} ms | {max(times) * 1000:.0f} ms | {size} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="start a server with initdb, in place of SQLite")
    parser.add_argument("--commits", type=int, default=COMMITS, help="fewer, to try the script")
    arguments, slow = parser.parse_args(), []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        other = {"DATABASE_URL": stack.enter_context(postgres()).new_database()} if arguments.postgres else {}
        rig = stack.enter_context(Rig(folder, **other))
        rig.configure(f"keep-commits = {arguments.commits}")
        recording, run = store(Branch(rig), arguments.commits)
        rig.start("serve", "--no-worker")  # A worker would trim the runs, whose dates are long past.
        print("| | Median | Slowest | Size |\n|---|---|---|---|")
        for title, path, expected in pages(rig.url, arguments.commits, run):
            times, size = load(rig.url + path, expected)
            row(title, times, size)
            if max(times) > TARGET_SECONDS:
                slow.append(title)
        stored = "" if arguments.postgres else f"{(folder / 'service.db').stat().st_size / 1e6:.0f} MB in all"
        row("Recording and judging a commit", recording, stored)
    if slow:
        sys.exit(f"These took more than {TARGET_SECONDS * 1000:.0f} ms: {'; '.join(slow)}.")


if __name__ == "__main__":
    main()
