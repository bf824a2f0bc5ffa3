import pytest

from tests.support.history import Branch
from tests.support.postgres import postgres
from tests.support.service import Rig


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path / "rig", PUBLIC_URL="http://kernelbot.test") as rig:
        yield rig
    assert rig.hub.invalid == []


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.needs("initdb", "pg_ctl"))])
def database(request, rig):
    """Runs a test on each kind of database, and gives its name."""
    if request.param == "postgresql":
        rig.environ["KERNELBOT_DATABASE_URL"] = request.getfixturevalue("postgres_server").new_database()
    return request.param


@pytest.fixture
def branch(rig):
    """The default branch of a public repository. Ask for `database` before it."""
    return Branch(rig)
