"""GitHub's 422, for whichever part of a request a test dislikes."""

import math

from flask import request

from tests.support.fake_github.server import Fault

CHECK_FAULTS = {
    "annotations": lambda body: body["output"].get("annotations"),
    "buttons": lambda body: "actions" in body,
    "link": lambda body: "details_url" in body,
    "report": lambda body: "m_flow" in body["output"]["summary"],
    "title": lambda body: "regressed" in body["output"]["title"],
    "state": lambda body: len(body["output"]["text"]) > 520,
    "any update": lambda body: request.method == "PATCH",
}


def reject(hub, fragment, is_invalid):
    """From now on, for writes to paths that hold `fragment`."""

    def answer():
        return Fault(422, message="Validation Failed") if is_invalid(request.json) else None

    for method in ("POST", "PATCH"):
        hub.on(method, fragment, answer, math.inf)
