import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from kernelbot.action.inputs import parse
from kernelbot.onboard import workflows
from tests.support import ROOT
from tests.support.runner import INPUTS

EXAMPLES = ROOT / "examples/workflows"
WORKFLOWS = workflows.examples() | workflows.for_project("release/1.10", "podman")


@pytest.fixture
def files(tmp_path):
    for name, text in WORKFLOWS.items():
        (tmp_path / name).write_text(text)
    return sorted(tmp_path.glob("*.yml"))


@pytest.fixture
def actions(tmp_path):
    (tmp_path / "upload").mkdir()
    return [ROOT / "action.yml", shutil.copy(ROOT / "src/kernelbot/action/upload.yml", tmp_path / "upload/action.yml")]


def lint(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr if done.returncode else None


def test_examples_are_what_the_templates_give():
    shipped = {path.name: path.read_text() for path in EXAMPLES.iterdir()}
    assert shipped == workflows.examples(), "Run scripts/write-example-workflows."


@pytest.mark.parametrize("name", WORKFLOWS)
def test_workflow_keeps_code_and_write_access_apart(name):
    for job_name, job in yaml.safe_load(WORKFLOWS[name])["jobs"].items():
        *earlier, step = job["steps"]
        assert job.get("name", job_name) != "kernelbot"
        assert job["timeout-minutes"] < 24 * 60  # The token's life.
        if "run" in step:
            assert (earlier, job.get("permissions")) == ([], None)
            continue
        checkouts = [each for each in earlier if each.get("uses", "").startswith("actions/checkout")]
        assert all(each["with"].keys() <= INPUTS.keys() for each in job["steps"] if "kernelbot" in each.get("uses", ""))
        if earlier or step["with"]["mode"] in ("all", "build"):
            assert job["permissions"] == {"contents": "read"}
            assert {checkout["with"]["persist-credentials"] for checkout in checkouts} == {False}


@pytest.mark.parametrize("name", WORKFLOWS)
def test_every_job_that_changes_the_check_changes_the_status(name):
    for job in yaml.safe_load(WORKFLOWS[name])["jobs"].values():
        if "checks" in job.get("permissions", {}):
            assert (job["permissions"]["statuses"], job["steps"][-1]["with"]["status"]) == ("write", True)


def test_workflows_follow_each_other_by_name_and_none_runs_on_pull_request_target():
    written = [yaml.load(text, yaml.BaseLoader) for text in workflows.for_project("main", "docker").values()]
    followed = {name for each in written for name in each["on"].get("workflow_run", {}).get("workflows", ())}

    assert followed == {each["name"] for each in written if "pull_request" in each["on"]}
    assert [each["name"] for each in written if "pull_request_target" in each["on"]] == []


def test_action_has_no_expression_where_a_runner_would_evaluate_it_in_another_action():
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    assert [step["continue-on-error"] for step in steps if "continue-on-error" in step] == [True]


def test_every_use_of_kernelbot_names_the_given_action():
    texts = workflows.for_project("main", "docker", action="lab/gpu-gate@v2").values()
    steps = [step for text in texts for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
    assert {step["uses"] for step in steps if "uses" in step} == {"lab/gpu-gate@v2", "actions/checkout@v6"}


def test_folders_and_packages_reach_the_build_step_as_given():
    folders, packages = ("/opt/afar: #1", '/opt/"é" 🚀'), ("libhdf5-dev", "g++")
    text = workflows.for_project("main", "docker", toolchain=folders, packages=packages)["kernelbot.yml"]

    inputs = parse(yaml.safe_load(text)["jobs"]["build"]["steps"][-1]["with"], ROOT)

    assert (inputs.toolchain, inputs.packages) == (folders, packages)


def test_action_expands_nothing_into_its_scripts():
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    assert [step["name"] for step in steps if "${{" in step.get("run", "")] == []


@pytest.mark.needs("actionlint")
def test_actionlint(files):
    assert lint("actionlint", *files) is None


@pytest.mark.needs("zizmor")
def test_zizmor(files, actions):
    config = Path(__file__).with_name("zizmor.yml")
    assert lint("zizmor", "--offline", "--strict-collection", "--config", config, *files, *actions) is None


@pytest.mark.needs("check-jsonschema")
def test_schemas(files, actions):
    assert lint("check-jsonschema", "--builtin-schema", "vendor.github-workflows", *files) is None
    assert lint("check-jsonschema", "--builtin-schema", "vendor.github-actions", *actions) is None


@pytest.mark.needs("shellcheck")
def test_shellcheck():
    scripts = ("bootstrap", "install-image-packages", "install-action-rigs", "test-slurm")
    assert lint("shellcheck", *(ROOT / "scripts" / name for name in scripts)) is None
