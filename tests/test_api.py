"""`kernelbot.api` gives what the commands give."""

import json
import signal

import pytest

from kernelbot import api
from kernelbot.api import typed
from kernelbot.model import result, snapshot
from tests.support import kernelbot
from tests.support.projects import BASE, REGRESSED, Project


def written(*arguments):
    return json.loads(kernelbot(*arguments, "--format", "json").stdout)


def test_scan_and_diff_give_the_commands_json(capfd):
    assert api.scan(BASE, str(REGRESSED)) == written("scan", BASE, REGRESSED)
    assert api.diff(BASE, REGRESSED) == written("diff", BASE, REGRESSED)
    assert capfd.readouterr() == ("", "")


def test_diff_takes_a_policy(tmp_path):
    (tmp_path / "loose.toml").write_text("[policy.allow]\nscratch = 'any'")
    assert api.diff(BASE, REGRESSED, config=tmp_path / "loose.toml")["verdict"] == "pass"


def test_compare_prints_nothing_and_leaves_the_signals_alone(tmp_path, capfd):
    project = Project(tmp_path)
    project.change({"kernels.bin": REGRESSED})
    handlers = list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)))

    found = api.compare("main", head="change", repository=project.root, binaries="app", no_cache=True, logs=tmp_path)

    assert (found["verdict"], found["head"]["commit"], capfd.readouterr()) == ("fail", project.head, ("", ""))
    assert list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))) == handlers
    assert api.compare("main", repository=project.root, build="false")["verdict"] == "error"


@pytest.mark.parametrize("format", ["table", "markdown", "json", "csv", "html"])
def test_render_gives_what_the_command_prints(tmp_path, format):
    found = api.diff(BASE, REGRESSED)
    (tmp_path / "result.json").write_text(json.dumps(found))
    printed = kernelbot("render", tmp_path / "result.json", "--format", format, env={"COLUMNS": "100"}).stdout
    assert api.render(found, format) == printed


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda root: api.scan(), "nothing to scan"),
        (lambda root: api.scan("/bin/true"), "no AMD GPU kernels"),
        (lambda root: api.diff(root / "absent", BASE), "does not exist"),
        (lambda root: api.diff(BASE, BASE, config=root / "absent"), "cannot be read"),
        (lambda root: api.compare("absent", repository=root), "is not a commit"),
        (lambda root: api.compare("main", repository=root, binarys="app"), "Did you mean `binaries`"),
        (lambda root: api.render({"format": 1}, "markdown"), "is not a result"),
        (lambda root: api.render(api.diff(BASE, BASE), "pdf"), "It takes table"),
    ],
)
def test_refusal(tmp_path, call, words):
    with pytest.raises(api.KernelbotError, match=words):
        call(Project(tmp_path).root)


@pytest.mark.parametrize(
    ("dictionary", "document"),
    [
        (typed.ScanDict, snapshot.Snapshot),
        (typed.KernelDict, snapshot.Kernel),
        (typed.ResultDict, result.Result),
        (typed.PairDict, result.Pair),
        (typed.FindingDict, result.Finding),
    ],
)
def test_types_name_only_keys_that_exist(dictionary, document):
    assert set(dictionary.__annotations__) <= set(document.__struct_fields__)
