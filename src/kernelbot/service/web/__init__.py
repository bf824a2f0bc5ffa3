"""The web application."""

import logging

from flask import Flask, Response
from prometheus_client import CollectorRegistry
from sqlalchemy.exc import OperationalError

from kernelbot.service.context import Service
from kernelbot.service.web import monitoring, pages, webhooks

_log = logging.getLogger(__name__)


def create_app(service: Service) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = webhooks.MAX_BYTES
    metrics = CollectorRegistry()
    app.register_blueprint(webhooks.blueprint(service, metrics))
    app.register_blueprint(monitoring.blueprint(service, metrics))
    app.register_blueprint(pages.blueprint(service))
    app.register_error_handler(OperationalError, _without_database)
    return app


def _without_database(error: OperationalError) -> Response:
    _log.warning("The database does not answer: %s", error.orig)
    return Response("The database does not answer.\n", 503, mimetype="text/plain")
