"""The tables, their migration, and what retention removes."""

import subprocess
import sys
import time

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text, update

from kernelbot.model.errors import BadSettings
from kernelbot.service.store import retention
from kernelbot.service.store.database import Database
from kernelbot.service.store.tables import Base, Decision, Delivery, KnownRepository, Report, Run
from tests.support.service import finished
from tests.support.verdicts import failing, passing

DAY = 86400


def age(rig, column, days, *conditions):
    with rig.service.database.write() as session:
        session.execute(update(column.class_).where(*conditions).values({column: time.time() - days * DAY}))


def trim(rig):
    retention.trim(rig.service.database, rig.service.config)


def test_migrations_give_the_tables_that_the_code_declares(rig, database):
    with rig.service.database.engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, Base.metadata) == []


def test_processes_that_start_together_set_the_database_up_once(rig, database):
    program = (
        "import sys; from kernelbot.service.store.database import Database; print(); input(); Database(sys.argv[1])"
    )
    command = [sys.executable, "-u", "-c", program, rig.environ["KERNELBOT_DATABASE_URL"]]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    assert [process.wait() for process in processes] == [0, 0, 0]


def test_database_of_a_later_version_is_refused(rig):
    with rig.service.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(BadSettings, match="later kernelbot"):
        Database(rig.environ["KERNELBOT_DATABASE_URL"])


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("service.db", "is not a URL"),
        ("sqlite://", "neither an SQLite file"),
        ("mysql://user:hunter2@127.0.0.1/name", "neither an SQLite file"),
        ("sqlite:///{folder}/app.pem", "not a database"),
        ("postgres://user:hunter2@/name?host={folder}", "cannot be opened"),
    ],
)
def test_wrong_address_is_explained_without_its_password(rig, url, message):
    with pytest.raises(BadSettings, match=message) as error:
        Database(url.format(folder=rig.folder))
    assert "hunter2" not in str(error.value)


def test_only_the_newest_reports_stay_and_no_run_is_done_again(rig, database):
    rig.configure("keep-reports = 2")
    pulls = [rig.repository(name).open_pull() for name in ("org/quiet", "org/busy")]
    for pull in (pulls[0], *4 * [pulls[1]]):
        rig.deliver("workflow_run", finished(pull.run(), passing()))
    rig.poll()
    rig.poll()
    quiet, *busy = (run.id for run in rig.runs("workflow"))
    assert (len(busy), [report.run_id for report in rig.rows(Report)]) == (4, [quiet, *busy[2:]])


def test_old_runs_and_deliveries_go_and_work_still_to_do_stays(rig, database):
    pull = rig.repository().open_pull()
    rig.deliver("workflow_run", finished(pull.run(), failing()))
    rig.work()
    rig.deliver("issue_comment", pull.say("/kernelbot accept Known"))
    rig.work()
    rig.deliver("workflow_run", finished(pull.run(), failing()))

    def counts_after(days):
        age(rig, Run.created, days)
        age(rig, Delivery.received, days)
        trim(rig)
        return [len(rig.rows(table)) for table in (Delivery, Run, Report, Decision)]

    assert counts_after(6) == [3, 3, 1, 1]
    assert counts_after(89) == [0, 3, 1, 1]
    assert counts_after(91) == [0, 1, 0, 0]


def test_data_goes_a_week_after_the_app_is_uninstalled(rig, database):
    rig.deliver("workflow_run", finished(rig.repository().open_pull().run(), passing()))
    rig.work()
    rig.hub.bot.installations.clear()
    rig.poll()
    assert len(rig.rows(Report)) == 1
    age(rig, KnownRepository.confirmed, 8)
    trim(rig)
    assert [rig.rows(table) for table in (KnownRepository, Run, Report)] == [[], [], []]
