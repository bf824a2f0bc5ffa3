"""Sends signed deliveries to `kernelbot serve` on loopback, and times the answers.

    python -m benchmarks.webhooks [--postgres]

Each delivery is a finished workflow run of its own, padded to the size of a real one. The server's own worker
publishes them to the fake GitHub meanwhile. Straight after the last answer the server is killed, and the stored runs
are counted. Exits 1 if one is lost, or the 99th percentile is over 250 ms.
"""

import argparse
import http.client
import json
import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from kernelbot.service.store.tables import KnownRepository
from tests.support.postgres import postgres
from tests.support.service import Rig, eventually, finished
from tests.support.verdicts import failing

DELIVERIES, CLIENTS, REPOSITORIES = 2000, 20, 4
PAYLOAD_BYTES = 20_000
LIMIT_MS = 250


def send_all(url, deliveries):
    """Runs in a process of its own, so that the fake GitHub's threads do not hold up the clock."""

    def send(delivery):
        began = time.perf_counter()
        connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=10)  # GitHub waits that long.
        connection.request("POST", "/webhook", *delivery)
        response = connection.getresponse()
        response.read()
        connection.close()
        return response.status, 1000 * (time.perf_counter() - began)

    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(send, deliveries)), time.perf_counter() - began


def padded(event):
    unread = {f"url_{number}": 80 * "x" for number in range((PAYLOAD_BYTES - len(json.dumps(event))) // 95)}
    return event | {"organization": unread}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgres", action="store_true", help="on a throwaway PostgreSQL, in place of SQLite")
    on_postgres = parser.parse_args().postgres
    with ExitStack() as stack:
        rig = stack.enter_context(Rig(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        if on_postgres:
            rig.environ["KERNELBOT_DATABASE_URL"] = stack.enter_context(postgres()).new_database()
        repositories = [rig.repository(f"org/solver-{number}") for number in range(REPOSITORIES)]
        server = rig.start("serve")
        # The first poll must be over, or it would find the runs without their deliveries.
        eventually(lambda: len(rig.rows(KnownRepository, KnownRepository.polled > 0)) == REPOSITORIES)
        pulls = [repository.open_pull(fork=True) for repository in repositories]
        events = (finished(pulls[number % REPOSITORIES].run(), failing()) for number in range(DELIVERIES))
        deliveries = [rig.hub.bot.delivery("workflow_run", padded(event)) for event in events]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as sender:
            answers, seconds = sender.submit(send_all, rig.url, deliveries).result()
            server.kill()
        runs = rig.runs("workflow")

    times = [milliseconds for _, milliseconds in answers]
    percentiles = statistics.quantiles(times, n=100)
    accepted, published = sum(status == 202 for status, _ in answers), sum(run.state == "done" for run in runs)
    print(f"{DELIVERIES} deliveries from {CLIENTS} clients in {seconds:.1f} s")
    print(f"{accepted} answered with 202, {len(runs)} stored, {published} published meanwhile")
    print(f"median {percentiles[49]:.0f} ms, 99% within {percentiles[98]:.0f} ms, slowest {max(times):.0f} ms")
    return 0 if accepted == len(runs) == DELIVERIES and percentiles[98] <= LIMIT_MS else 1


if __name__ == "__main__":
    sys.exit(main())
