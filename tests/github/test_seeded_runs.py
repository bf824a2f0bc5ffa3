"""Pushes whose runs start, build and publish in any order, also in the middle of one another, while GitHub falters."""

import random
from contextlib import suppress

import pytest
from github import Auth

from kernelbot.github import publishing
from kernelbot.github.client import connect
from kernelbot.github.errors import GitHubError
from kernelbot.github.publishing import Options
from kernelbot.github.target import Attempt, Target
from tests.support.fake_github import Fault
from tests.support.verdicts import broken, built_at, failing, passing, warning

FAULTS = [Fault(500), Fault(None), Fault(502, stored=True), Fault(None, stored=True), Fault.rate_limit(30)]
# A result, or None for a runner that died, and the conclusion that it deserves.
FATES = [(passing, "success"), (warning, "neutral"), (failing, "failure"), (broken, "failure"), (None, "failure")]


class Scenario:
    def __init__(self, hub, pull, seed):
        self.hub, self.pull, self.random = hub, pull, random.Random(seed)
        self.deserved = {}
        self.ready = [self.push] * self.random.randint(2, 3)
        self.gave_up = []
        self.false_greens = []

    def play(self):
        self.hub.interceptors.append(self.interfere)
        while self.ready:
            self.advance()
        self.hub.interceptors.clear()
        for step in self.gave_up:  # Whoever was told to publish later does so.
            step()

    def advance(self):
        self.ready.pop(self.random.randrange(len(self.ready)))()

    def interfere(self, method, _):
        self.watch()
        # A write is held up longest, so that whole runs pass between the look and the write.
        while self.ready and self.random.random() < (0.05 if method == "GET" else 0.6):
            self.advance()
        return self.random.choice(FAULTS) if self.random.random() < 0.2 else None

    def watch(self):
        self.false_greens += [
            dict(check)
            for check in self.pull.repository.check_runs
            if check["conclusion"] not in (None, "failure", self.deserved[check["head_sha"]])
        ]

    def push(self):
        commit = self.pull.push(force=self.random.random() < 0.3)
        result, self.deserved[commit] = self.random.choice(FATES)
        target = Target(commit, self.pull.number, run=Attempt(len(self.deserved)))

        def start():
            with suppress(GitHubError):
                publishing.start(self.client(), target, Options())
            self.ready += [end] * self.random.choice([1, 1, 2])

        def end():
            try:
                if result:
                    publishing.publish(self.client(), target, built_at(commit, result()), Options())
                else:
                    publishing.conclude(self.client(), target, f"The runner of {commit[:7]} died.", Options())
            except GitHubError:
                self.gave_up.append(end)

        self.ready.append(start)

    def client(self):
        return connect(self.hub.url, Auth.Token(self.hub.token()), "org/solver", sleep=self.hub.sleep)


@pytest.mark.parametrize("seed", range(200))
def test_every_run_ends_with_one_comment_and_no_false_green(hub, pull, seed):
    scenario = Scenario(hub, pull, seed)

    scenario.play()

    [comment] = pull.comments
    assert pull.check()["output"]["summary"].strip() in comment["body"]
    assert scenario.false_greens == []
    assert {commit: pull.repository.check(commit)["conclusion"] for commit in scenario.deserved} == scenario.deserved
    assert {check["status"] for check in pull.repository.check_runs} == {"completed"}
