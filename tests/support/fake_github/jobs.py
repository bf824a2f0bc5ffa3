"""The variables and files that a runner gives a job."""

import json
import tempfile
from pathlib import Path

from tests.support.fake_github.world import new_sha


class Job:
    """Each job belongs to a new run, unless `variables` hold a GITHUB_RUN_ID."""

    def __init__(self, hub, folder, event_name, payload, token, variables):
        self.folder = Path(tempfile.mkdtemp(prefix="job-", dir=folder))
        (self.folder / "event.json").write_text(json.dumps(payload))
        for name in ("output", "summary"):
            (self.folder / name).touch()
        sha, ref = _checkout(event_name, payload)
        self.environ = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": payload["sender"]["login"],
            "GITHUB_API_URL": hub.url,
            "GITHUB_EVENT_NAME": event_name,
            "GITHUB_EVENT_PATH": str(self.folder / "event.json"),
            "GITHUB_OUTPUT": str(self.folder / "output"),
            "GITHUB_REF": ref,
            "GITHUB_REPOSITORY": payload["repository"]["full_name"],
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_RUN_ID": str(next(hub.ids)),
            "GITHUB_SERVER_URL": hub.web_url,
            "GITHUB_SHA": sha,
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary"),
            "GITHUB_TOKEN": token,
        } | {name: str(value) for name, value in variables.items()}

    @property
    def outputs(self):
        return dict(line.split("=", 1) for line in (self.folder / "output").read_text().splitlines())

    @property
    def summary(self):
        return (self.folder / "summary").read_text()


def _checkout(event_name, payload):
    if event_name == "pull_request":
        return payload["pull_request"]["merge_commit_sha"], f"refs/pull/{payload['number']}/merge"
    if event_name == "pull_request_target":
        return payload["pull_request"]["base"]["sha"], f"refs/heads/{payload['pull_request']['base']['ref']}"
    if event_name == "merge_group":
        return payload["merge_group"]["head_sha"], payload["merge_group"]["head_ref"]
    return payload.get("after") or new_sha(), payload.get("ref", "refs/heads/main")
