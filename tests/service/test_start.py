"""Starting the service: its commands, its variables, the operator's file and the examples."""

import json
import socket
import subprocess
import sys
from urllib.parse import parse_qs

import pytest
import requests
import yaml

from kernelbot.cli import kernelbot as commands
from kernelbot.model.errors import BadSettings
from kernelbot.service import config
from kernelbot.service.environment import read_environment
from kernelbot.service.web.webhooks import MAX_BYTES
from tests.support import ROOT, kernelbot
from tests.support.browser import browser, page  # noqa: F401
from tests.support.built import BUILDER
from tests.support.fake_github import apps

EXAMPLES = ROOT / "examples/service"
WITHOUT_THE_EXTRA = """
import sys
for name in ("alembic", "flask", "prometheus_client", "psycopg", "sqlalchemy", "waitress"):
    sys.modules[name] = None
from kernelbot.cli import main
main()
"""


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


def test_server_starts_on_loopback_and_takes_deliveries_while_github_is_unreachable(rig, closed_port):
    server = rig.start("serve", env={"KERNELBOT_API_URL": f"http://127.0.0.1:{closed_port}"})
    assert rig.url.startswith("http://127.0.0.1:")
    assert requests.get(f"{rig.url}/healthz").status_code == 200
    rig.deliver("workflow_run", rig.repository().open_pull().run().finish())
    assert len(rig.runs("workflow")) == 1

    with socket.create_connection(("127.0.0.1", int(rig.url.rpartition(":")[2]))) as connection:
        connection.sendall(f"POST /webhook HTTP/1.1\r\nHost: a\r\nContent-Length: {MAX_BYTES + 1}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)
    server.terminate()
    assert server.wait() == 0


def test_busy_port_is_explained(rig):
    done = kernelbot("serve", "--port", rig.hub.web_url.rpartition(":")[2], env=rig.environ)
    assert done.returncode == 2
    assert "Address already in use" in done.stderr


@pytest.mark.parametrize("command", ["serve", "worker", "poll", "--help"])
def test_without_the_extra_help_works_and_the_commands_say_what_to_install(command):
    done = subprocess.run([sys.executable, "-c", WITHOUT_THE_EXTRA, command], capture_output=True, text=True)
    assert done.returncode == (0 if command == "--help" else 2)
    assert "serve" in done.stdout if command == "--help" else "pip install 'kernelbot[service]'" in done.stderr


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("APP_ID", " ", "KERNELBOT_APP_ID is not set"),
        ("WEBHOOK_SECRET", "", "KERNELBOT_WEBHOOK_SECRET is not set"),
        ("PRIVATE_KEY_FILE", "/nowhere/app.pem", "cannot be read"),
        ("PRIVATE_KEY_FILE", __file__, "not an RSA private key"),
        ("API_URL", "github.example.invalid", "starting with https://"),
        ("CLIENT_ID", "Iv1", "KERNELBOT_CLIENT_SECRET is not set"),
    ],
)
def test_wrong_variable_is_named(rig, name, value, message):
    with pytest.raises(BadSettings, match=message):
        read_environment(rig.environ | {f"KERNELBOT_{name}": value}, webhooks=True)


def test_key_in_place_of_its_path_is_not_printed(rig):
    with pytest.raises(BadSettings, match="holds a key") as error:
        read_environment(rig.environ | {"KERNELBOT_PRIVATE_KEY_FILE": apps.private_key()}, webhooks=True)
    assert "BEGIN" not in str(error.value)


@pytest.mark.parametrize(
    ("api", "web"),
    [("https://api.example.invalid/", "https://example.invalid"), ("https://a.invalid/api/v3", "https://a.invalid")],
)
def test_web_address_follows_from_the_apis(rig, api, web):
    assert read_environment(rig.environ | {"KERNELBOT_API_URL": api}, webhooks=True).server_url == web


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("keep-dais = 30", "Did you mean `keep-days`"),
        ("keep-days = 2", "keep-days.*>= 7"),
        ("poll = 60", "with its unit"),
        ('poll = "2h"', "from 1s to 1h"),
        ('work-dir = "$UNSET_FOLDER/work"', "not set"),
        ('launcher = "srun"', r"belongs in a \[\[builder\]\]"),
        (BUILDER + "keep-days = 30", "above the first"),
        ('[[builder]]\nrepository = "org/solver"', "It needs `container`"),
        ('[[builder]]\nrepository = "org/solver"\ncontainer = "docker"', "needs `image`"),
        ('[[builder]]\nrepository = "a/b"\ncontainer = "docker"\nimage = "c"\nlauncher = "srun"', "cannot reach"),
        (BUILDER + 'setup = "module\\u00a0load rocm"', "non-breaking space"),
        (BUILDER + 'setup = ["module load rocm"]', "Expected `str`"),
        (BUILDER + 'image = "rocm"', "has no use"),
        (BUILDER + 'submodules = "other/mesh"', "same owner"),
        (BUILDER + '[[publisher]]\nrepository = "Org/Solver"', "listed twice"),
        ('[[publisher]]\nrepository = "solver"', "OWNER/NAME"),
        ('[[publisher]]\nrepository = "a/b"\nworkflow = "GPU kernels"', "not a workflow's file"),
        ('[[publisher]]\nrepository = "a/b"\nkeys = ["a/b"]', "cannot be a key"),
    ],
)
def test_mistake_in_the_operators_file_is_named(tmp_path, text, message):
    (tmp_path / "service.toml").write_text(text)
    with pytest.raises(BadSettings, match=message):
        config.load(tmp_path / "service.toml")


def test_operators_file_as_people_save_it_means_the_same(tmp_path):
    text = (EXAMPLES / "service.toml").read_text()
    typed = text.replace("keep-days", "keep_days").replace('["/opt/rocm"]', '"/opt/rocm"').replace("podman", "Podman")
    typed = typed.replace('"gpu.yml"', '".github/workflows/gpu.yml"')
    (tmp_path / "service.toml").write_text(typed, encoding="utf-8-sig", newline="\r\n")
    loaded = config.load(tmp_path / "service.toml")
    assert loaded == config.load(EXAMPLES / "service.toml")
    assert loaded.builder("ORG/Solver").launcher == "srun -A project -t 2:00:00"


def test_compose_file_is_valid_and_its_commands_exist():
    file = EXAMPLES / "compose.yml"
    subprocess.run([sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec", file], check=True)
    for name in ("server", "worker"):
        command, *arguments = yaml.safe_load(file.read_text())["services"][name]["command"]
        commands.get_command(None, command).make_context(command, arguments)


@pytest.mark.needs("chromium")
def test_registration_form_posts_the_manifest(rig, page):  # noqa: F811
    posted = []
    page.route("**/settings/apps/new", lambda route: (posted.append(route.request.post_data), route.fulfill(body="")))
    page.goto((EXAMPLES / "register.html").as_uri())
    page.fill("input", f"{rig.hub.web_url}/settings/apps/new")
    page.fill("textarea", apps.MANIFEST.read_text())
    page.click("button")
    page.wait_for_url("**/apps/new")
    assert json.loads(parse_qs(posted[0])["manifest"][0]) == json.loads(apps.MANIFEST.read_text())
