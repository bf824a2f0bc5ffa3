"""Check runs."""

from flask import Blueprint, g, request

from tests.support.fake_github.routing import found, hub, limit_bytes, paged, refuse, route

api = Blueprint("checks", __name__)


@route(api, "GET", "/commits/<ref>/check-runs", "checks")
def list_check_runs(repository, ref):
    name = request.args.get("check_name")
    runs = [run for run in repository.check_runs if run["head_sha"] == ref and name in (None, run["name"])]
    if request.args.get("filter") != "all":
        runs = list({(run["name"], run["app"]["slug"]): run for run in runs}.values())
    return paged([_shown(run) for run in reversed(runs)], "check_runs")


@route(api, "POST", "/check-runs", "checks")
def create_check_run(repository):
    _validate()
    number = next(hub().ids)
    run = {
        "id": number,
        "head_sha": request.json["head_sha"],
        "status": "queued",
        "conclusion": None,
        "external_id": "",
        "html_url": f"{repository.html_url}/runs/{number}",
        "app": {"slug": g.token.app},
        "output": {"title": None, "summary": None, "text": None},
        "annotations": [],
        "actions": [],
    }
    repository.check_runs.append(run)
    return _apply(run), 201


@route(api, "PATCH", "/check-runs/<int:run_id>", "checks")
def update_check_run(repository, run_id):
    _validate()
    run = found(next((run for run in repository.check_runs if run["id"] == run_id), None))
    if run["app"]["slug"] != g.token.app:
        refuse(403, "Invalid app_id: the check run belongs to another app")
    return _apply(run)


def _validate():
    if g.token.app is None:
        refuse(403, "You must authenticate via a GitHub App.")
    body, output = request.json, request.json.get("output", {})
    if (body.get("status") == "completed" or "completed_at" in body) and "conclusion" not in body:
        refuse(422, "A completed check run needs a conclusion")
    for name in ("summary", "text"):
        limit_bytes(name, output.get(name), 65_535)
    for annotation in output.get("annotations", ()):
        limit_bytes("message", annotation["message"], 65_536)
        if len(annotation.get("title", "")) > 255 or annotation["start_line"] < 1:
            refuse(422, "Invalid annotation")


def _apply(run):
    changes = dict(request.json)
    output = dict(changes.pop("output", {}))
    run["annotations"] += output.pop("annotations", [])
    run["output"] |= output
    run |= changes
    # GitHub answers an attempt to reopen a run with 200, and leaves it concluded.
    if run["conclusion"]:
        run["status"] = "completed"
    return _shown(run)


def _shown(run):
    shown = {name: value for name, value in run.items() if name not in ("annotations", "actions")}
    return shown | {"output": run["output"] | {"annotations_count": len(run["annotations"])}}
