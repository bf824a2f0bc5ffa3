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
        return {"data": {"repository": {"pullRequest": {"timelineItems": _timeline(repository, variables)}}}}


def _timeline(repository, variables):
    timeline = repository.pulls[variables["number"]].timeline
    assert 1 <= variables["count"] <= 100
    end = int(variables["before"] or len(timeline))
    start = max(end - variables["count"], 0)
    nodes = [{field: _commit(repository, commit, variables["check"])} for field, commit in timeline[start:end]]
    return {"nodes": nodes, "pageInfo": {"hasPreviousPage": start > 0, "startCursor": str(start)}}


def _commit(repository, commit, check_name):
    """Each App has one suite, which shows its latest run of that name."""
    latest = {run["app"]["slug"]: run for run in repository.checks(commit, check_name)}
    suites = [{"app": run["app"], "checkRuns": {"nodes": [_check_run(run)]}} for run in latest.values()]
    return {"oid": commit, "checkSuites": {"nodes": suites}}


def _check_run(run):
    return {"databaseId": run["id"], "externalId": run["external_id"], "text": run["output"]["text"]}


def _tree(repository, folder):
    committed = (repository.git("ls-tree", "--name-only", "main", f"{folder}/") or "").splitlines()
    files = {path: repository.git("show", f"main:{path}") for path in committed} | repository.files.get("main", {})
    entries = [
        {"name": PurePath(path).name, "object": {"text": text}}
        for path, text in files.items()
        if PurePath(path).parent == PurePath(folder)
    ]
    return {"entries": entries} if entries else None
