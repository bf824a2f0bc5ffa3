import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest
import requests
from playwright.sync_api import expect

from tests.support import ROOT
from tests.support.browser import browser, page  # noqa: F401

DEMO = [sys.executable, "examples/service/demo.py"]


@pytest.fixture
def demo(tmp_path):
    """In a process group of its own, as in a terminal, and with no compiler on its path."""
    environ = os.environ | {"TMPDIR": str(tmp_path), "PATH": os.defpath}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(DEMO, cwd=ROOT, env=environ, start_new_session=True, **pipes) as process:
        yield process
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.needs("chromium")
def test_demo_serves_history_runs_and_a_sign_in_until_interrupted(demo, page, tmp_path):  # noqa: F811
    expect.set_options(timeout=60_000)
    url = demo.stdout.readline().strip()
    assert url, demo.stderr.read()
    page.goto(url)
    page.get_by_role("region", name="Table of kernels").get_by_role("row", name="multigrid").get_by_role("link").click()
    expect(page.get_by_role("row", name="Let small grids stay")).to_contain_text("7 → 4")

    page.goto(url)
    page.get_by_role("link", name="Acceptances").click()
    page.get_by_role("listitem").filter(has_text="Let small grids stay").get_by_role("link", name="run").click()
    expect(page.get_by_role("list", name="Decisions")).to_contain_text("maintainer accepted the regression")
    expect(page.locator("#kernels")).to_contain_text("66 → 104")

    page.goto(url.replace("solver", "stencils"))
    page.get_by_role("link", name="Sign in with GitHub").click()
    page.get_by_role("button", name="Authorize").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("demo/stencils private")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("main").get_by_role("listitem")).to_have_count(1)

    os.killpg(demo.pid, signal.SIGINT)
    assert "Traceback" not in demo.communicate(timeout=60)[1]
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(requests.ConnectionError):
        requests.get(url, timeout=60)


def test_demo_names_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = f"--port={taken.getsockname()[1]}"
        done = subprocess.run([*DEMO, port], cwd=ROOT, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 1
    assert "Address already in use" in done.stderr
    assert "Traceback" not in done.stderr
