"""The processes that `kernelbot serve`, `worker` and `poll` run."""

import gc
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

from waitress.server import create_server

from kernelbot.builds.shell import job
from kernelbot.model.errors import BadSettings, KernelbotError
from kernelbot.model.text import counted
from kernelbot.service import config as configuration
from kernelbot.service.config import Config
from kernelbot.service.context import Service
from kernelbot.service.environment import read_environment
from kernelbot.service.web import create_app, webhooks
from kernelbot.service.worker import Worker
from kernelbot.settings.schema import seconds

_POLL_ALONE, _POLL_BESIDE_WEBHOOKS = "1m", "5m"
_WEB_THREADS = 24
_WORKER_NICENESS = 10  # GitHub waits 10 s for an answer and never asks again, while work can wait.

_log = logging.getLogger(__name__)


def serve(config: Path | None, host: str, port: int, builds: int, *, with_worker: bool) -> None:
    with _opened(config, webhooks=True) as service, _listening(host, port) as listener:
        server = create_server(
            create_app(service),
            sockets=[listener],
            threads=_WEB_THREADS,
            max_request_body_size=webhooks.MAX_BYTES + 1,
            url_prefix=urlsplit(service.environment.public_url or "").path,
            recv_bytes=1 << 16,  # A usual delivery takes one read.
            ident="kernelbot",
        )
        gc.freeze()  # Or else each full collection walks the libraries, and holds up a request by 100 ms.
        with _worker_process(config, builds) if with_worker else nullcontext():
            _log.info("Listening on http://%s:%s", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
            server.run()


def run_worker(config: Path | None, builds: int, *, beside_webhooks: bool) -> None:
    with _opened(config) as service:
        interval = service.config.poll or (_POLL_BESIDE_WEBHOOKS if beside_webhooks else _POLL_ALONE)
        with Worker(service, builds).running(seconds(interval)):
            _log.info("Working, and polling every %s.", interval)
            while True:
                signal.pause()


def poll_once(config: Path | None, builds: int) -> None:
    with _opened(config) as service:
        worker = Worker(service, builds)
        worker.once()
        if worker.failures:
            raise KernelbotError(f"{counted(worker.failures, 'step')} failed, as logged. The next poll tries again.")


@contextmanager
def _opened(config: Path | None, *, webhooks: bool = False) -> Iterator[Service]:
    """SIGTERM or SIGHUP ends the block as Ctrl-C does."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kernelbot").setLevel(logging.INFO)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every request that has to wait.
    settings = configuration.load(config) if config else Config()
    service = Service.open(read_environment(os.environ, webhooks=webhooks), settings)
    job.interrupt_once()
    try:
        with suppress(KeyboardInterrupt):
            yield service
    finally:
        service.database.close()


@contextmanager
def _worker_process(config: Path | None, builds: int) -> Iterator[None]:
    """Keeps one running, and no longer than this process. In a thread, judging a result would hold up the webhooks."""
    command = [sys.executable, "-P", "-m", "kernelbot", "worker", f"--builds={builds}"]
    command += [f"--config={config}"] if config else []
    stop = threading.Event()

    def supervise() -> None:
        while not stop.is_set():
            # In a process group of its own, it gets one signal for a Ctrl-C and not two.
            with subprocess.Popen(command, preexec_fn=job.ending_with_parent(), process_group=0) as worker:
                os.setpriority(os.PRIO_PROCESS, worker.pid, os.nice(0) + _WORKER_NICENESS)
                while not stop.wait(1) and worker.poll() is None:
                    pass
                worker.terminate()
            if not stop.is_set():
                _log.warning("The worker ended with status %s, and is started again.", worker.returncode)

    supervisor = threading.Thread(target=supervise, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stop.set()
        supervisor.join()


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadSettings(
            f"{host}, port {port}, cannot be listened on: {error.strerror}. Check --host and --port."
        ) from error
