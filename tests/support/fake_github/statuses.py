"""Commit statuses."""

from flask import Blueprint, g, request

from tests.support.fake_github.routing import hub, paged, refuse, route
from tests.support.fake_github.world import user

api = Blueprint("statuses", __name__)


@route(api, "GET", "/commits/<ref>/status")
def get_combined_status(repository, ref):
    """Anyone may read those of a public repository."""
    if repository.private and "statuses" not in g.token.permissions:
        refuse(403, "Resource not accessible by integration")
    latest = {status["context"].lower(): status for status in repository.statuses.get(ref, ())}
    return paged(list(latest.values()), "statuses")


@route(api, "POST", "/statuses/<sha>", "statuses")
def create_status(repository, sha):
    status = {"context": "default", "description": None, "target_url": None} | request.json
    description = status["description"] or ""
    if len(description) > 140:
        refuse(422, "description is too long (maximum is 140 characters)")
    if any(len(character.encode()) == 4 for character in description):
        refuse(422, "description doesn't accept 4-byte Unicode")
    if len(repository.statuses_of(sha, status["context"])) >= 1000:
        refuse(422, "This SHA and context has reached the maximum number of statuses.")
    status |= {"id": next(hub().ids), "creator": user(g.token.login)}
    repository.statuses.setdefault(sha, []).append(status)
    return status, 201
