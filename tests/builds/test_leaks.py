"""No secret leaves a build, and none that `prepare` had is left for it."""

import shlex

import msgspec
import pytest

from kernelbot.builds.incremental.checkouts import Slots
from tests.builds.building import Building
from tests.support.projects import BASE

SECRET = "Zk3j9Qw2sesame"


@pytest.fixture
def building(tmp_path):
    return Building(tmp_path)


def all_that_left(building, built):
    return "\n".join([building.log, *building.told.lines, msgspec.json.encode([built, building.toolchain]).decode()])


@pytest.mark.parametrize(
    "settings",
    [
        {"build": "echo error: $DEPLOY_KEY; false"},
        {"build": f"echo error: {SECRET}; false"},
        {"build": "echo 'a.c:1: error:' $DEPLOY_KEY; cp $FIXTURE app"},
        {"build": "printf '%0290d %s' 0 $DEPLOY_KEY; false"},
        {"build": "printf '%04090d %s' 0 $DEPLOY_KEY; false"},
        {"build": "echo -n ${DEPLOY_KEY:0:7}; sleep 0.6; echo ${DEPLOY_KEY:7}; false"},
        {"build": "echo https://me:$(cat $VAULT)@host/a; false"},
        {"build": "true", "prepare": f"set -x; ./fetch {SECRET}"},
        {"build": "true", "setup": f"echo error: {SECRET}; false"},
        {"build": "true", "setup": "export API_TOKEN=$(cat $VAULT); echo error: $API_TOKEN; sleep 0.5; false"},
        {"build": "echo $API_TOKEN; false", "setup": "export API_TOKEN=$(cat $VAULT)"},
        {"build": "true", "launcher": f"echo refused {SECRET}; false"},
    ],
    ids=lambda settings: list(settings.values())[-1][:30],
)
def test_secret_that_a_step_prints(building, monkeypatch, settings):
    (building.folder / "vault").write_text(SECRET)
    monkeypatch.setenv("VAULT", str(building.folder / "vault"))
    monkeypatch.setenv("FIXTURE", str(BASE))
    if "DEPLOY_KEY" in settings["build"]:
        monkeypatch.setenv("DEPLOY_KEY", SECRET)
    built = building.build(**settings)
    assert built.failure or built.logged
    assert "***" in building.log
    assert not any(half in all_that_left(building, built) for half in (SECRET[:6], SECRET[7:]))


def test_only_prepare_gets_a_credential(building, monkeypatch):
    monkeypatch.setenv("MIRROR", "sesame")
    seen = building.folder / "seen"
    look = f"{{ env; cat ../kernelbot-* ../environment; }} >>{shlex.quote(str(seen))} || true"
    builder = building.builder(credentials={"MIRROR": "sesame"}, kept=Slots(building.folder / "checkouts"))
    built = building.build(f"{look}; cp {BASE} app", builder, prepare=f"echo got $MIRROR; : {SECRET}", setup=look)

    assert (built.failure, "got ***" in building.log) == (None, True)
    assert "FLAGS" in seen.read_text()
    kept = [path.read_bytes() for path in (building.folder / "checkouts").rglob("*") if path.is_file()]
    assert "sesame" not in seen.read_text() + all_that_left(building, built)
    assert not any(b"sesame" in data for data in kept)
