"""The operator's `prepare`, its credential and `run`, and that none of the operator's secrets is shown."""

import json

import pytest
from sqlalchemy import update

from kernelbot.binary.scan import scan
from kernelbot.model.errors import BadSettings
from kernelbot.service import config
from kernelbot.service.store.tables import Run
from tests.support import ROOT
from tests.support.built import BUILDER, REGRESSION, Built, conclusion, said
from tests.support.projects import BASE, settings
from tests.support.timing import launching, tracer_on_path

CREDENTIAL = "correct-horse"


def operator(**keys):
    return BUILDER + "".join(f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in keys.items())


def all_that_is_shown(rig, built, pull):
    built.repository.private = False
    rig.poll()
    [run] = [run for run in rig.runs("build") if run.pull]
    pages = [rig.web.get(f"/runs/{run.id}{page}") for page in ("", "/log", "/result.json")]
    assert [page.status_code for page in pages] == [200] * 3
    return "\n".join([*said(pull), json.dumps(pull.check()), *(page.text for page in pages), run.log])


@pytest.mark.parametrize(
    ("prepare_of", "fork", "seen"),
    [("operator", False, CREDENTIAL), ("gate", False, CREDENTIAL), ("change", False, ""), ("operator", True, "")],
)
def test_credential_reaches_only_a_trusted_prepare(rig, monkeypatch, prepare_of, fork, seen):
    monkeypatch.setenv("MESH", CREDENTIAL)
    monkeypatch.setenv("OF_ANOTHER", "another repository's")
    record = rig.folder / "seen"
    prepare = f'echo "prepare of $(cat side): $MESH$OF_ANOTHER" >>{record}'
    usual = {"build": f'echo "build: $MESH$OF_ANOTHER" >>{record}; cp kernels.bin app', "binaries": "app"}
    built = Built(rig, **usual | ({"prepare": prepare} if prepare_of == "gate" else {}))
    another = operator(prepare_secret=["OF_ANOTHER"]).replace("solver", "mesh")
    rig.configure(
        another + operator(prepare_secret=["MESH"], **{"prepare": prepare} if prepare_of == "operator" else {})
    )
    own = {".kernelbot.toml": settings(**usual, stabilize="off", prepare=prepare)} if prepare_of == "change" else {}

    pull = built.open_pull(REGRESSION | own, fork=fork)
    rig.work()
    if fork:
        rig.deliver("issue_comment", pull.say(f"/kernelbot approve {pull.head}"))
        rig.work()

    lines = set(record.read_text().splitlines())
    assert f"prepare of head: {seen}" in lines
    assert {line for line in lines if line.startswith("build")} == {"build: "}
    assert (CREDENTIAL in record.read_text()) == bool(seen)


@pytest.mark.parametrize("ending", ["cp kernels.bin app", "exit 1"])
def test_no_page_result_or_comment_shows_a_secret(rig, monkeypatch, ending):
    monkeypatch.setenv("MESH", CREDENTIAL)
    monkeypatch.setenv("DEPLOY_KEY", "battery-staple")
    printing = 'echo "error: $DEPLOY_KEY $FROM_SETUP https://me:$(echo hunter)2@example.invalid"'
    built = Built(rig, build=f"{printing}; if grep -q head side; then {ending}; else cp kernels.bin app; fi")
    setup = "true swordfish; export LICENCE_TOKEN=tiger-lily; export FROM_SETUP=$LICENCE_TOKEN"
    prepare = 'true marlin; echo "fetching with $MESH"'
    rig.configure(operator(setup=setup, prepare=prepare, prepare_secret=["MESH"], launcher="env ACCOUNT=pike"))
    pull = built.open_pull()
    rig.work()

    shown = all_that_is_shown(rig, built, pull)

    assert "fetching with ***" in shown
    secrets = (CREDENTIAL, "battery-staple", "hunter2", "swordfish", "tiger-lily", "marlin", "=pike")
    assert [secret for secret in secrets if secret in shown] == []


def test_log_that_an_earlier_release_stored_is_masked_too(rig, branch):
    page = branch.ran(1)
    with branch.database.write() as session:
        session.execute(update(Run).values(log="Fetching https://me:hunter2@example.invalid"))

    assert "https://me:***@example.invalid" in rig.web.get(f"{page}/log").text


@pytest.mark.parametrize(
    ("name", "message"), [("KERNELBOT_WEBHOOK_SECRET", "is the service's own"), ("hunter2", "names of variables")]
)
def test_only_the_name_of_the_operators_own_variable_is_a_credential(tmp_path, name, message):
    (tmp_path / "service.toml").write_text(operator(prepare_secret=[name]))

    with pytest.raises(BadSettings, match=message) as raised:
        config.load(tmp_path / "service.toml")

    assert "hunter2" not in str(raised.value)


def test_operators_run_times_both_sides(rig, monkeypatch, tmp_path):
    for name, value in tracer_on_path(tmp_path / "bin").items():
        monkeypatch.setenv(name, value)
    symbol = scan([BASE]).kernels[0].symbol
    built = Built(rig)
    rig.configure(
        operator(run=f"if grep -q head side; then {launching({symbol: 2000})}; else {launching({symbol: 1000})}; fi")
    )

    pull = built.open_pull({"side": "head\n"})
    rig.work()

    assert conclusion(pull) == "failure"
    assert "2.0 times as long" in said(pull)[0]


def test_operators_file_of_release_1_3_opens():
    mesh = config.load(ROOT / "tests/stored/1.3/operator.toml").builder("org/mesh")

    assert (mesh.run, mesh.prepare, mesh.prepare_secret) == ("./ci/short-case", "./ci/fetch-meshes", ("MESH_TOKEN",))
