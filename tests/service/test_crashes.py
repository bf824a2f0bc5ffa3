"""`kill -9` at each stage: on SQLite of the server with its worker, and on PostgreSQL of one of two workers."""

import math
import os
import queue
import signal
import threading
from pathlib import Path

import pytest
import requests

from kernelbot.service.store.runs import MAX_FAULTS
from kernelbot.service.store.tables import UNFINISHED, Decision, Report, Run
from tests.support.built import BUILDER, Built, conclusion, said
from tests.support.fake_github import Fault
from tests.support.postgres import postgres
from tests.support.projects import is_running
from tests.support.service import eventually, finished
from tests.support.verdicts import failing, passing

on_postgres = pytest.mark.parametrize("database", ["postgresql"], indirect=True)
needs_postgres = pytest.mark.needs("initdb", "pg_ctl")


class Fleet:
    def __init__(self, rig, database, whole_command=True):
        self.rig, self.whole_command = rig, whole_command
        self.command = "serve" if database == "sqlite" else "worker"
        if self.command == "worker":
            rig.start("serve", "--no-worker")
        self.processes = [rig.start(self.command) for _ in range(1 if database == "sqlite" else 2)]
        self.settle()

    def settle(self):
        eventually(lambda: not self.rig.rows(Run, Run.state.in_(UNFINISHED), Run.state != "waiting"))

    def holder(self, kind):
        """The id of the worker that is at such a run, and the command that it is or belongs to."""
        (run,) = self.rig.rows(Run, Run.state == "running", Run.kind == kind)
        pid = int(run.holder.split()[-2])
        family = (pid, int(Path(f"/proc/{pid}/stat").read_text().split()[3]))
        return pid, next(process for process in self.processes if process.pid in family)

    def kill(self, kind):
        pid, process = self.holder(kind)
        os.kill(pid, signal.SIGKILL)
        if self.whole_command:
            process.kill()
            assert process.wait() == -signal.SIGKILL
            self.processes.remove(process)

    def replace(self):
        if self.whole_command:
            self.processes.append(self.rig.start(self.command))

    def kill_at(self, kind, points, begin):
        """Each point is a request, and whether it still reaches GitHub. They are met in order, by a new worker each."""
        waiting, arrived, dead = list(points), queue.Queue(), threading.Semaphore(0)

        def interceptor(method, path):
            if not waiting or method != waiting[0][0] or waiting[0][1] not in path:
                return None
            arrived.put(path)
            stored = waiting.pop(0)[2]
            dead.acquire(timeout=60)
            return Fault(stored=stored)

        self.rig.hub.interceptors.append(interceptor)
        begin()
        for _ in points:
            arrived.get(timeout=60)
            self.kill(kind)
            dead.release()
            self.replace()


def test_answered_delivery_outlives_the_server(rig, database):
    pull = rig.repository().open_pull(fork=True)
    server = rig.start("serve", "--no-worker")
    rig.deliver("workflow_run", finished(pull.run(), failing()))
    server.kill()
    rig.hub.fail("GET", "/actions/workflows/", Fault(404), times=math.inf)  # Polling must not be what finds it.
    Fleet(rig, database)
    assert (conclusion(pull), len(said(pull))) == ("failure", 1)


def test_publisher_and_commands_survive_a_kill_at_each_step(rig, database):
    pull = rig.repository().open_pull(fork=True)
    fleet = Fleet(rig, database)

    def survive(kind, event, payload, *points):
        fleet.kill_at(kind, points, lambda: rig.deliver(event, payload))
        fleet.settle()

    run = pull.run()
    steps = ("GET", "/storage/", True), ("POST", "/check-runs", True), ("POST", "/comments", False)
    survive("workflow", "workflow_run", finished(run, failing()), *steps, ("POST", "/comments", True))
    assert ([check["conclusion"] for check in pull.repository.check_runs], len(said(pull))) == (["failure"], 1)
    assert len(rig.rows(Report)) == 1

    survive("command", "issue_comment", pull.say("/kernelbot accept Known"), ("PATCH", "/comments", False))
    assert conclusion(pull) == "neutral"
    assert ["Known" in comment for comment in said(pull)] == [True]

    survive("command", "issue_comment", pull.say("/kernelbot rerun"), ("POST", "/rerun", True))
    survive("command", "issue_comment", pull.say("/kernelbot what"), ("POST", "/comments", True))
    assert (run.attempt, len(said(pull))) == (2, 2)
    assert [decision.verb for decision in rig.rows(Decision)] == ["accept", "rerun"]


def test_builder_survives_a_kill_at_each_stage_and_leaves_no_build_running(rig, database):
    built = Built(rig)
    fleet = Fleet(rig, database)
    eventually(built.sides)
    fleet.settle()
    built.hold.touch()
    fleet.kill_at("build", [("POST", "/check-runs", True), ("POST", "/git-upload-pack", True)], built.open_pull)
    pull = built.repository.pulls[1]

    built.wait_until_held()
    orphan = built.pid.rename(rig.folder / "orphan")
    fleet.kill("build")
    eventually(lambda: not is_running(orphan))
    fleet.replace()

    built.wait_until_held()
    assert built.sides() == ["head", "head"]
    steps = [("PATCH", "/check-runs", True), ("POST", "/comments", True)]
    fleet.kill_at("build", steps, built.hold.unlink)
    fleet.settle()
    assert ([check["conclusion"] for check in built.repository.check_runs], len(said(pull))) == (["failure"], 1)
    assert "1 GPU kernel regressed" in said(pull)[0]
    assert built.sides() == []
    assert list((rig.folder / "work").iterdir()) == []


def test_server_replaces_its_worker_and_a_run_that_kills_each_fails_its_check(rig):
    pull = rig.repository().open_pull()
    fleet = Fleet(rig, "sqlite", whole_command=False)
    event = finished(pull.run(), passing())
    fleet.kill_at("workflow", MAX_FAULTS * [("GET", "/storage/", True)], lambda: rig.deliver("workflow_run", event))
    fleet.settle()
    assert conclusion(pull) == "failure"
    assert "Its worker died" in pull.check()["output"]["summary"]


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_worker_ends_with_its_server_and_gives_its_run_back(rig, ending, status):
    built = Built(rig)
    built.hold.touch()
    server = rig.start("serve")
    built.wait_until_held()
    server.send_signal(ending)
    assert server.wait() == status
    eventually(lambda: rig.runs("build")[0].state != "running")
    assert not is_running(built.pid)
    assert [(run.state, run.stage, run.faults) for run in rig.runs("build")] == [("queued", "build", 0)]


def test_further_signals_do_not_keep_a_worker_from_giving_its_run_back(rig):
    built = Built(rig)
    built.hold.touch()
    worker = rig.start("worker")
    built.wait_until_held()
    eventually(lambda: worker.terminate() or worker.poll() is not None)
    assert not is_running(built.pid)
    assert [(run.state, run.stage, run.faults) for run in rig.runs("build")] == [("queued", "build", 0)]


@on_postgres
@needs_postgres
def test_frozen_worker_loses_its_lease_and_writes_nothing_when_it_wakes(rig, database):
    built = Built(rig)
    rig.configure('lease = "3s"\n' + BUILDER)
    fleet = Fleet(rig, database)
    eventually(built.sides)
    fleet.settle()
    built.hold.touch()
    pull = built.open_pull()
    built.wait_until_held()
    _, frozen = fleet.holder("build")
    with rig.service.database.write():  # So that it is not frozen in the middle of its own turn.
        frozen.send_signal(signal.SIGSTOP)
    try:
        built.hold.unlink()
        eventually(lambda: said(pull))
    finally:
        frozen.send_signal(signal.SIGCONT)
    eventually(lambda: "was stopped" in frozen.log.read_text())
    assert (conclusion(pull), len(said(pull)), len(rig.rows(Report))) == ("failure", 1, 1)


@needs_postgres
def test_service_outlasts_a_crash_of_its_database(rig):
    with postgres() as server:
        rig.environ["KERNELBOT_DATABASE_URL"] = server.new_database()
        pull = rig.repository().open_pull()
        process = rig.start("serve")
        event = finished(pull.run(), passing())
        server.stop()
        body, headers = rig.hub.bot.delivery("workflow_run", event, "same")
        assert requests.post(f"{rig.url}/webhook", body, headers=headers).status_code == 503
        assert requests.get(f"{rig.url}/healthz").status_code == 503
        server.start()
        rig.deliver("workflow_run", event, "same")
        eventually(lambda: said(pull))
        assert requests.get(f"{rig.url}/healthz").status_code == 200
        process.terminate()
        assert process.wait() == 0
