"""What the modules for each resource share."""

from datetime import UTC, datetime
from functools import wraps
from urllib.parse import urlencode

from flask import abort, current_app, g, jsonify, request


def hub():
    return current_app.extensions["hub"]


def timestamp(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def error(status, message, headers=None):
    response = jsonify(message=message, status=str(status))
    response.status_code = status
    response.headers.update(headers or {})
    return response


def refuse(status, message, headers=None):
    if status == 422:
        hub().invalid.append(message)
    abort(error(status, message, headers))


def found(value):
    return refuse(404, "Not Found") if value is None else value


def route(blueprint, method, rule, permission=None):
    """Serve a path of a repository. The view gets the repository first, and finds the caller in `g.token`."""

    def register(view):
        @wraps(view)
        def guarded(owner, name, **arguments):
            with hub().lock:
                g.token = hub().admit()
                repository = found(hub().repositories.get(f"{owner}/{name}"))
                if g.token.repositories is not None and repository not in g.token.repositories:
                    refuse(404, "Not Found")
                enough = ("read", "write") if method == "GET" else ("write",)
                if permission and g.token.permissions.get(permission) not in enough:
                    refuse(403, "Resource not accessible by integration")
                return current_app.make_response(view(repository, **arguments))

        return blueprint.route(rule, methods=[method])(guarded)

    return register


def paged(items, under=None, shown=lambda item: item):
    size, page = min(request.args.get("per_page", 30, int), 100), request.args.get("page", 1, int)
    part = list(map(shown, items[(page - 1) * size : page * size]))
    response = jsonify({"total_count": len(items), under: part} if under else part)
    if page * size < len(items):
        response.headers["Link"] = f'<{request.base_url}?{urlencode({**request.args, "page": page + 1})}>; rel="next"'
    return response


def limit_bytes(name, text, most):
    if len((text or "").encode()) > most:
        refuse(422, f"{name} is too long (maximum is {most} characters)")
