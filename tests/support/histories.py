"""Histories to bisect. Each commit's files say which fixture it builds to, and whether it builds at all."""

import json
import random

from kernelbot.bisect.search import Graph, Search
from tests.support import commit, git, kernelbot
from tests.support.projects import BASE, REGRESSED, settings


class History:
    """A commit regresses where it has the file `heavy`, and does not build where it has `typo`."""

    def __init__(self, folder, *, fine=BASE, heavy=REGRESSED, **keys):
        self.root, self._record, self.pause = folder / "project", folder / "builds", folder / "pause"
        self.build = (
            f"git rev-parse HEAD >>{self._record}; "
            f"if test -e {self.pause}-$(git rev-parse HEAD); then touch {self.pause}; sleep 600; fi; "
            f"if test -e typo; then echo 'a.f90:1:1: error: typo'; exit 1; fi; "
            f"if test -e heavy; then cp {heavy} app; else cp {fine} app; fi"
        )
        self.settings = settings(**{"build": self.build, "binaries": ["app"], "stabilize": "off"} | keys)
        self.good = commit(self.root, {".kernelbot.toml": self.settings, "src/a.f90": ""})
        self._count = 0

    def add(self, files=None, *, folder="src", message=None):
        self._count += 1
        return commit(self.root, {f"{folder}/{self._count}": ""} | (files or {}), message or f"Change {self._count}")

    def several(self, count, **keywords):
        return [self.add(**keywords) for _ in range(count)]

    def branch(self, name, start="main"):
        git(self.root, "switch", "-c", name, start)

    def switch(self, name):
        git(self.root, "switch", name)

    def merge(self, name, files=None):
        self.switch("main")
        git(self.root, "merge", "--no-ff", "--no-commit", name)
        return commit(self.root, files, f"Merge {name}")

    def run(self, *flags):
        return kernelbot("bisect", "--good", self.good, *flags, cwd=self.root)

    def bisect(self, *flags):
        """The JSON, with the exit code, standard error and the commits that were `built`."""
        done = self.run("--format=json", *flags)
        return json.loads(done.stdout or "{}") | {"exit": done.returncode, "stderr": done.stderr, "built": self.built()}

    def built(self):
        """Since the last call."""
        commits = self._record.read_text().split() if self._record.exists() else []
        self._record.unlink(missing_ok=True)
        return commits


def random_parents(seed, count=60):
    """Of numbered commits after "good", oldest first: a main line into which short branches are merged."""
    chance, parents, main = random.Random(seed), {}, ["good"]

    def add(*its_parents):
        parents[name := str(len(parents))] = list(its_parents)
        return name

    while (room := count - len(parents)) > 0:
        if room > 1 and chance.random() < 0.25:
            tip = chance.choice(main[-4:])
            for _ in range(chance.randint(1, min(6, room - 1))):
                tip = add(tip)
            main.append(add(main[-1], tip))
        else:
            main.append(add(main[-1]))
    return parents


def searched(parents, culprit, broken=()):
    """The finished search, and how many builds it took with that of the good commit."""
    heirs = {culprit}
    for one, its_parents in parents.items():
        heirs |= {one} if heirs.intersection(its_parents) else set()
    graph, outcomes = Graph("good", parents, lambda parent, child: True), {"good": "pass"}
    while one := (search := Search(graph, list(parents)[-1], outcomes)).next:
        outcomes[one] = "skip" if one in broken else "fail" if one in heirs else "pass"
    return search, len(outcomes)
