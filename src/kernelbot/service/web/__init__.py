"""The web application."""

from flask import Flask
from prometheus_client import CollectorRegistry

from kernelbot.service.web import monitoring, pages, webhooks
from kernelbot.service.work import Service


def create_app(service: Service) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = webhooks.MAX_BYTES
    metrics = CollectorRegistry()
    app.register_blueprint(webhooks.blueprint(service, metrics))
    app.register_blueprint(monitoring.blueprint(service, metrics))
    app.register_blueprint(pages.blueprint(service))
    return app
