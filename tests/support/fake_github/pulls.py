"""Pull requests, their files and events, and people's access."""

from flask import Blueprint, request

from tests.support.fake_github.routing import error, found, paged, route
from tests.support.fake_github.world import user

api = Blueprint("pulls", __name__)

_BASE_ROLES = {"maintain": "write", "triage": "read"}


@route(api, "GET", "/pulls", "pull-requests")
def list_pulls(repository):
    state, head = request.args.get("state", "open"), request.args.get("head")
    return paged(
        [
            pull.json()
            for pull in reversed(repository.pulls.values())
            if state in ("all", pull.state) and head in (None, f"{pull.source.full_name.split('/')[0]}:{pull.branch}")
        ]
    )


@route(api, "GET", "/commits/<sha>/pulls", "pull-requests")
def list_pulls_of_commit(repository, sha):
    """The merged one that introduced it, and for a commit that is not on the default branch the open ones too."""
    pulls = repository.pulls.values()
    holding = [pull for pull in pulls if ("commit", sha) in pull.timeline]
    if not (holding or repository.describe(sha)):
        return error(422, f"No commit found for SHA: {sha}")
    listed = [pull for pull in pulls if sha in pull.introduced]
    if sha not in repository.ancestry(repository.tip() or "main"):
        listed += [pull for pull in holding if pull.state == "open"]
    return paged([pull.json() for pull in listed])


@route(api, "GET", "/pulls/<int:number>", "pull-requests")
def get_pull(repository, number):
    return found(repository.pulls.get(number)).json()


@route(api, "GET", "/pulls/<int:number>/files", "pull-requests")
def list_files(repository, number):
    files = found(repository.pulls.get(number)).files[:3000]
    return paged(
        [{"filename": it} if isinstance(it, str) else {"previous_filename": it[0], "filename": it[1]} for it in files]
    )


@route(api, "GET", "/issues/<int:number>/events", "pull-requests")
def list_events(repository, number):
    return paged(found(repository.pulls.get(number)).events)


@route(api, "GET", "/collaborators/<login>/permission")
def get_permission(repository, login):
    role = repository.roles.get(login, "none" if repository.private else "read")
    return {"permission": _BASE_ROLES.get(role, role), "role_name": role, "user": user(login)}
