"""`/webhook`: verify, store, answer. The work is left to the workers."""

import hmac
import re
import time

import msgspec
from flask import Blueprint, Response, request
from prometheus_client import CollectorRegistry, Counter, Histogram

from kernelbot.service.context import Service
from kernelbot.service.web import deliveries
from kernelbot.service.web.inbox import Inbox

MAX_BYTES = 25 << 20  # GitHub sends nothing larger.

_DELIVERY_ID = re.compile(r"[!-~]{1,100}")


def blueprint(service: Service, metrics: CollectorRegistry) -> Blueprint:
    routes, inbox = Blueprint("webhooks", __name__), Inbox(service)
    answers = Counter(
        "kernelbot_deliveries", "Webhook deliveries, by the answer's status.", ["status"], registry=metrics
    )
    seconds = Histogram("kernelbot_delivery_seconds", "Time to verify and store a delivery.", registry=metrics)

    @routes.post("/webhook")
    def webhook() -> Response:
        began = time.monotonic()
        status, text = _receive(service.environment.webhook_secret, inbox)
        seconds.observe(time.monotonic() - began)
        return Response(f"{text}\n", status, mimetype="text/plain")

    @routes.after_request
    def count(response: Response) -> Response:
        answers.labels(response.status_code).inc()
        return response

    return routes


def _receive(secret: str, inbox: Inbox) -> tuple[int, str]:
    body = request.get_data()
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    if not hmac.compare_digest(request.headers.get("X-Hub-Signature-256", "").encode(), expected.encode()):
        return 401, "The signature is missing or wrong. The App's webhook secret must equal KERNELBOT_WEBHOOK_SECRET."
    name, delivery = request.headers.get("X-GitHub-Event"), request.headers.get("X-GitHub-Delivery", "")
    if not (name and _DELIVERY_ID.fullmatch(delivery)):
        return 400, "A delivery needs the headers X-GitHub-Event and X-GitHub-Delivery."
    try:
        event = deliveries.decode(name, body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return 400, f"The body is not the JSON of that event: {error}."
    if event is None:
        return 202, "kernelbot has no use for this event."
    inbox.store(delivery, event)
    return 202, "Stored."
