"""Answers the two GraphQL queries that kernelbot makes. It does not parse them."""

import re

from flask import Blueprint, request

from tests.support.fake_github.routing import hub

api = Blueprint("graphql", __name__)


@api.post("/graphql")
def answer():
    with hub().lock:
        token = hub().admit()
        query, variables = request.json["query"], request.json["variables"]
        if "viewer" in query:
            return {"data": {"viewer": {"login": token.login}}}
        if not {"pull-requests", "contents"} <= token.permissions.keys():
            return {
                "data": None,
                "errors": [{"type": "FORBIDDEN", "message": "Resource not accessible by integration"}],
            }
        pull = hub().repositories[f"{variables['owner']}/{variables['name']}"].pulls[variables["number"]]
        last = int(re.search(r"last: (\d+)", query)[1])
        nodes = [{field: {"oid": commit}} for field, commit in pull.timeline[-last:]]
        return {"data": {"repository": {"pullRequest": {"timelineItems": {"nodes": nodes}}}}}
