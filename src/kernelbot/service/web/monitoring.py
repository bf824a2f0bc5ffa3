"""`/healthz` and `/metrics`. Anyone may read them, so they name no repository."""

import time
from collections.abc import Iterator

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from kernelbot.service.context import Service
from kernelbot.service.store.database import Database
from kernelbot.service.store.tables import KnownRepository, Run


def blueprint(service: Service, metrics: CollectorRegistry) -> Blueprint:
    routes = Blueprint("monitoring", __name__)
    metrics.register(_Tables(service.database))

    @routes.get("/healthz")
    def health() -> Response:
        """GitHub is not asked, since a restart would not bring it back."""
        with service.database.read() as session:
            session.scalar(select(Run.id).limit(1))
        return Response("ok\n", mimetype="text/plain")

    @routes.get("/metrics")
    def report() -> Response:
        return Response(generate_latest(metrics), content_type=CONTENT_TYPE_LATEST)

    return routes


class _Tables(Collector):
    """Read from the database, so the figures cover the workers of every machine."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        now = time.time()
        runs = GaugeMetricFamily("kernelbot_runs", "Stored runs.", labels=["kind", "state"])
        with self._database.read() as session:
            for kind, state, count in session.execute(
                select(Run.kind, Run.state, func.count()).group_by(Run.kind, Run.state)
            ):
                runs.add_metric([kind, state], count)
            retrying = session.scalar(select(func.count()).where(Run.state == "queued", Run.attempts > 0))
            due = session.scalar(select(func.min(Run.due)).where(Run.state == "queued", Run.due < now))
            last_poll = func.coalesce(KnownRepository.polled, KnownRepository.watched_since)
            installed, polled = session.execute(
                select(func.count(), func.min(last_poll)).where(KnownRepository.installed)
            ).one()
        yield runs
        yield GaugeMetricFamily("kernelbot_runs_retrying", "Runs that wait to be tried again.", retrying)
        yield GaugeMetricFamily("kernelbot_queue_age_seconds", "The longest wait for a worker.", now - (due or now))
        yield GaugeMetricFamily("kernelbot_repositories", "Repositories with the App installed.", installed)
        yield GaugeMetricFamily("kernelbot_poll_age_seconds", "The longest time without a poll.", now - (polled or now))
