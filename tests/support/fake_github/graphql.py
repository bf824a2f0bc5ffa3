"""Answers the GraphQL queries that kernelbot makes. It does not parse them."""

import re
from pathlib import PurePath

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
        needed = {"contents", "pull-requests"} if "pullRequest" in query else {"contents"}
        if not needed <= token.permissions.keys():
            return {
                "data": None,
                "errors": [{"type": "FORBIDDEN", "message": "Resource not accessible by integration"}],
            }
        repository = hub().repositories[f"{variables['owner']}/{variables['name']}"]
        if folder := re.search(r'expression: "HEAD:(.*)"', query):
            return {"data": {"repository": {"object": _tree(repository, folder[1])}}}
        pull = repository.pulls[variables["number"]]
        last = int(re.search(r"last: (\d+)", query)[1])
        nodes = [{field: {"oid": commit}} for field, commit in pull.timeline[-last:]]
        return {"data": {"repository": {"pullRequest": {"timelineItems": {"nodes": nodes}}}}}


def _tree(repository, folder):
    committed = (repository.git("ls-tree", "--name-only", "main", f"{folder}/") or "").splitlines()
    files = {path: repository.git("show", f"main:{path}") for path in committed} | repository.files.get("main", {})
    entries = [
        {"name": PurePath(path).name, "object": {"text": text}}
        for path, text in files.items()
        if PurePath(path).parent == PurePath(folder)
    ]
    return {"entries": entries} if entries else None
