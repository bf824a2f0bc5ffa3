"""A database that a release left opens in every later one. The samples are SQLite's dumps, and are never rewritten."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, insert, select, text

from kernelbot.binary.scan import scan
from kernelbot.service import maintenance
from kernelbot.service.store import runs
from kernelbot.service.store.database import pack
from kernelbot.service.store.tables import Decision, Report, Run
from tests.stored.test_stored import as_json, holds
from tests.support import ROOT
from tests.support.history import HOME, Branch, sha, words
from tests.support.postgres import postgres
from tests.support.results import load
from tests.support.service import Rig

STORED = Path(__file__).parent
KERNEL = f"{HOME}/kernels/267d46d3fa2cc295"


@pytest.fixture(scope="module")
def postgres_server():
    with postgres() as server:
        yield server


def copy_to_postgres(file, url, revision):
    """Into the tables that the migrations gave at that revision."""
    source, tables = create_engine(f"sqlite:///{file}"), MetaData()
    target = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with source.connect() as old, target.begin() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", "kernelbot.service.store:migrations")
        command.upgrade(config, revision)
        tables.reflect(new, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            for row in old.execute(select(table)).mappings():
                new.execute(insert(table), dict(row))
        for name in {"runs", "points", "commits"} & tables.tables.keys():
            new.execute(text(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}"))
    source.dispose()
    target.dispose()


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.needs("initdb", "pg_ctl"))])
def started_on(request, tmp_path):
    """Starts a service on a sample, after any statements that change it. Gives the repository's branch."""

    def start(revision, statements=""):
        with closing(sqlite3.connect(tmp_path / "service.db")) as database:
            database.executescript((STORED / f"service-{revision}.sql").read_text() + statements)
        if request.param == "postgresql":
            url = rig.environ["KERNELBOT_DATABASE_URL"] = server.new_database()
            copy_to_postgres(tmp_path / "service.db", url, revision)
        return Branch(rig)

    server = request.param == "postgresql" and request.getfixturevalue("postgres_server")
    with Rig(tmp_path) as rig:
        yield start


def test_a_database_keeps_its_history_reports_and_decisions(started_on):
    rig = started_on("0001").rig
    kernel, run = words(rig, KERNEL), words(rig, "/runs/1")

    assert "3 → 4" in words(rig, HOME)
    assert all(text in kernel for text in ("m_flow::reconstruct", "16 → 30", "0 → 520 B"))
    assert all(text in run for text in ("m_flow::step", "maintainer accepted", "It is faster."))
    assert "It is faster." in words(rig, f"{HOME}/acceptances")


def test_a_database_keeps_each_kind_of_task(started_on):
    stored = started_on("0001").rig.rows(Run)

    assert {run.kind for run in stored} == {"workflow", "command", "follow", "build", "pull", "branches", "poll"}
    assert all(holds(as_json(runs.task_of(run)), json.loads(run.task)) for run in stored)


def test_old_commits_are_judged_and_new_ones_follow_them(started_on):
    branch = started_on("0001")
    rig = branch.rig
    assert "yet to compare 1 commit" in words(rig, HOME)

    maintenance.judge(rig.service.database)
    branch.record(2, scan([ROOT / "examples/fortran/binaries/head/solver"]))

    assert "Scratch 0 → 520 B still worse" in words(rig, HOME, section="worse")
    assert "the default policy, since none was stored" in words(rig, f"{HOME}/commits/0000001")
    assert "over 3 commits" in words(rig, KERNEL)


def test_old_builds_that_failed_come_to_light_with_their_logs(started_on):
    rig = started_on(
        "0001",
        """UPDATE runs SET pull = NULL, state = 'failed', note = 'It did not link.', log = 'undefined symbol',
            task = json_remove(task, '$.pull', '$.from_fork') WHERE id = 4;
        UPDATE runs SET state = 'ignored', task = json_set(task, '$.run.event', 'push', '$.run.conclusion', 'failure')
            WHERE id = 1;""",
    ).rig
    failed = words(rig, HOME, section="failed")

    assert all(text in failed for text in ("It did not link.", "The workflow run ended as failure with no scan."))
    assert "undefined symbol" in words(rig, "/runs/4/log")


def test_a_database_keeps_its_authors_policies_and_outcomes(started_on):
    rig = started_on("0002").rig
    home = words(rig, HOME)

    assert "Add a work array (#1) by contributor" in words(rig, HOME, section="worse")
    assert all(text in home for text in ("0 → 520 B", "3 → 4", "The build failed for 0000002"))
    assert "the policy of 0000000" in words(rig, f"{HOME}/commits/0000001")
    assert "It is faster." in words(rig, f"{HOME}/acceptances")


@pytest.mark.parametrize("revision", ["0001", "0002"])
@pytest.mark.parametrize("came", ["as accepted", "with a later head", "by a direct push"])
def test_old_commit_shows_an_acceptance_only_once_github_confirms_it(started_on, revision, came):
    branch = started_on(revision)
    rig, repository = branch.rig, branch.repository
    assert "It is faster." not in words(rig, f"{HOME}/commits/0000001")

    repository.push(sha(0))
    pull = repository.open_pull(rig.rows(Decision)[0].commit)
    if came == "with a later head":
        pull.push()
    if came == "by a direct push":
        repository.push(sha(1))
    else:
        pull.merge("rebase", sha(1))
    rig.poll()

    # The first sample's acceptance is for another kernel than the one that its commit made worse.
    is_covered = (revision, came) == ("0002", "as accepted")
    assert ("It is faster." in words(rig, HOME, section="worse")) == is_covered
    assert ("· pull request #1" in words(rig, f"{HOME}/commits/0000001")) == (came != "by a direct push")


def test_old_commits_that_were_force_pushed_away_leave_the_history(started_on):
    branch = started_on("0002")
    for number in (0, 2):
        branch.repository.push(sha(number))
    branch.rig.poll()

    assert "0000001" not in words(branch.rig, f"{HOME}/commits")
    assert "0 → 520 B" not in words(branch.rig, HOME)


def test_old_reports_get_their_gpu_time(started_on):
    result = pack(load(STORED / "result-1-release-1.3.json"))
    [report] = started_on("0002", f"UPDATE reports SET result = X'{result.hex()}';").rig.rows(Report)

    assert holds(json.loads(report.gpu_time), {"base": 0.03217936, "head": 0.0336682, "status": "same"})


def test_a_database_keeps_its_lineage_and_what_is_still_worse(started_on):
    branch = started_on("0003")
    rig, worse = branch.rig, words(branch.rig, HOME, section="worse")

    assert all(text in worse for text in ("0 → 520 B still worse", "of #1: It is faster.", "One of 2 commits"))
    assert "yet to" not in worse
    assert "Merged as 0000002 Add a work array" in words(rig, f"{HOME}/acceptances?q=0000002")
    assert "A force push took 0000003" in words(rig, f"{HOME}/commits/0000003", 404)

    for number in range(4):
        branch.repository.push(sha(number))
    rig.poll()
    assert "main at 0000003" in words(rig, HOME)
