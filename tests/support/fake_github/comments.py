"""Comments on pull requests."""

from flask import Blueprint, g, request

from tests.support.fake_github.routing import found, hub, limit_bytes, paged, refuse, route, timestamp

api = Blueprint("comments", __name__)


@route(api, "GET", "/issues/<int:number>/comments", "pull-requests")
def list_comments(repository, number):
    return paged(found(repository.pulls.get(number)).comments)


@route(api, "GET", "/issues/comments", "pull-requests")
def list_all_comments(repository):
    every = sorted((it for pull in repository.pulls.values() for it in pull.comments), key=lambda it: it["id"])
    return paged([comment for comment in every if comment["updated_at"] >= request.args.get("since", "")])


@route(api, "POST", "/issues/<int:number>/comments", "pull-requests")
def create_comment(repository, number):
    return found(repository.pulls.get(number)).comment(g.token.login, _body()), 201


@route(api, "PATCH", "/issues/comments/<int:comment_id>", "pull-requests")
def update_comment(repository, comment_id):
    """Write access allows editing anyone's comment."""
    _, comment = _find(repository, comment_id)
    comment |= {"body": _body(), "updated_at": timestamp(hub().now())}
    return comment


@route(api, "DELETE", "/issues/comments/<int:comment_id>", "pull-requests")
def delete_comment(repository, comment_id):
    pull, comment = _find(repository, comment_id)
    pull.comments.remove(comment)
    return "", 204


def _find(repository, comment_id):
    pairs = ((pull, comment) for pull in repository.pulls.values() for comment in pull.comments)
    return found(next((pair for pair in pairs if pair[1]["id"] == comment_id), None))


def _body():
    body = request.json["body"]
    if not body.strip():
        refuse(422, "Body cannot be blank")
    limit_bytes("Body", body, 65_536)
    return body
