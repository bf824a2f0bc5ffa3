"""Workflow runs, and their artifacts behind redirects."""

import secrets

from flask import Blueprint, redirect, request

from tests.support.fake_github.routing import found, hub, paged, refuse, route

api = Blueprint("actions", __name__)
storage = Blueprint("storage", __name__)


@route(api, "GET", "/actions/runs/<int:run_id>", "actions")
def get_run(repository, run_id):
    return found(repository.runs.get(run_id)).json()


@route(api, "GET", "/actions/workflows/<file>/runs", "actions")
def list_runs(repository, file):
    runs = [run.json() for run in reversed(repository.runs.values()) if run.path == f".github/workflows/{file}"]
    since = request.args.get("created", "").removeprefix(">=")
    return paged([run for run in found(runs or None) if run["created_at"] >= since], "workflow_runs")


@route(api, "POST", "/actions/runs/<int:run_id>/rerun", "actions")
def rerun(repository, run_id):
    run = found(repository.runs.get(run_id))
    if run.conclusion is None:
        refuse(403, "This workflow is already running")
    run.attempt, run.conclusion, run.artifacts = run.attempt + 1, None, []
    return {}, 201


@route(api, "GET", "/actions/runs/<int:run_id>/artifacts", "actions")
def list_artifacts(repository, run_id):
    return paged([artifact.json() for artifact in found(repository.runs.get(run_id)).artifacts], "artifacts")


@route(api, "GET", "/actions/artifacts/<int:artifact_id>/<archive_format>", "actions")
def locate_artifact(repository, artifact_id, archive_format):
    artifacts = {artifact.id: artifact for run in repository.runs.values() for artifact in run.artifacts}
    artifact = found(artifacts.get(artifact_id) if archive_format == "zip" else None)
    if artifact.expired:
        refuse(410, "Artifact has expired")
    signature = secrets.token_hex(16)
    hub().downloads[signature] = artifact.archive
    return redirect(f"{hub().web_url}/storage/{signature}")


@storage.get("/storage/<signature>")
def download(signature):
    if "Authorization" in request.headers:
        refuse(422, "The token was sent to the storage host")
    return found(hub().downloads.pop(signature, None)), {"Content-Type": "application/zip"}
