"""The state, with the things that people do to it. What the API shows as it is stored is kept as JSON."""

import io
import secrets
import subprocess
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.support.fake_github.routing import timestamp


def new_sha():
    return secrets.token_hex(20)


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


@dataclass(eq=False, repr=False)
class Repository:
    hub: Any
    full_name: str
    id: int
    private: bool = False
    allows_target_event: bool = False  # An admin's policy lets `pull_request_target` run although it is public.
    folder: Path | None = None  # A git repository, for the files and parents that `files` and `parents` lack.
    files: dict = field(default_factory=dict)  # By branch or commit, then by path.
    parents: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)  # The message, author and date of those that were made here.
    roles: dict = field(default_factory=lambda: {"maintainer": "write", "triager": "triage"})
    pulls: dict = field(default_factory=dict)
    check_runs: list = field(default_factory=list)
    hidden_checks: set = field(default_factory=set)  # The ids of those that the merge box no longer shows.
    statuses: dict = field(default_factory=dict)  # By commit, oldest first.
    runs: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)  # Commits by full name, for the branches that `folder` lacks.

    @property
    def html_url(self):
        return f"{self.hub.web_url}/{self.full_name}"

    def json(self):
        owner, name = self.full_name.split("/")
        is_served = "hosting" in self.hub.app.blueprints
        return {
            "id": self.id,
            "name": name,
            "full_name": self.full_name,
            "owner": user(owner),
            "private": self.private,
            "default_branch": "main",
            "html_url": self.html_url,
            "clone_url": f"{self.html_url}.git" if is_served or not self.folder else str(self.folder),
        }

    def event(self, sender="maintainer", **fields):
        return {"repository": self.json(), "sender": user(sender), **fields}

    def open_pull(self, head=None, *, fork=False, branch="change", base="main", author=None, merge_commit=None):
        source = self.hub.repository(f"outsider/{self.json()['name']}") if fork else self
        pull = Pull(self, len(self.pulls) + 1, source, branch, base, author or ("outsider" if fork else "maintainer"))
        self.pulls[pull.number] = pull
        pull.push(head, merge_commit=merge_commit)
        return pull

    def run(self, commit, branch="main", **fields):
        """A workflow run, by default for a push. A commit that is new is pushed on top of the branch."""
        number = next(self.hub.ids)
        fields = {"head_sha": commit, "head_branch": branch, "source": self, "trigger": "push"} | fields
        run = self.runs[number] = WorkflowRun(self, number, **fields)
        if (run.trigger, run.source) == ("push", self) and not self.describe(commit):
            self.push(commit, run.message, run.author, run.created, branch)
        return run

    def tip(self, branch="main"):
        return self.refs.get(f"refs/heads/{branch}")

    def commit(self, parents, commit=None, message="Change", author="maintainer", date=None):
        """One that is on no branch yet."""
        commit = commit or new_sha()
        self.parents[commit] = [parent for parent in parents if parent]
        self.commits[commit] = message, author, date or time.time()
        return commit

    def push(self, commit=None, message="Change", author="maintainer", date=None, branch="main"):
        commit = self.commit([self.tip(branch)], commit, message, author, date)
        self.refs[f"refs/heads/{branch}"] = commit
        return commit

    def force_push(self, commit, branch="main"):
        """Gives the payload of the `push` event. With None, the next commit starts a history of its own."""
        before, self.refs[f"refs/heads/{branch}"] = self.tip(branch), commit
        return self.event(ref=f"refs/heads/{branch}", before=before, after=commit, forced=True)

    def describe(self, commit):
        """As a list of commits gives it, or None."""
        if commit in self.commits:
            parents, (message, author, date) = self.parents[commit], self.commits[commit]
        elif shown := self.git("show", "-s", "--format=%P%n%an%n%ct%n%B", commit):
            parents, author, date, message = shown.split("\n", 3)
            parents = parents.split()
        else:
            return None
        signature = {"name": author, "date": timestamp(float(date))}
        described = {"message": message.strip(), "author": signature, "committer": signature}
        return {"sha": commit, "commit": described, "parents": [{"sha": parent} for parent in parents]}

    def ancestry(self, commit):
        """The commit and all that it descends from, the latest first."""
        if commit not in self.commits:
            return (self.git("rev-list", commit) or "").split()
        found = {commit}
        for each in reversed(self.commits):  # A commit is made after its parents.
            found.update(self.parents[each] if each in found else ())
        return [each for each in reversed(self.commits) if each in found]

    def press(self, check, button, by="maintainer"):
        """Gives the payload of the `check_run` event."""
        assert button in [action["identifier"] for action in check["actions"]]
        run = {name: check[name] for name in ("id", "name", "head_sha", "external_id")} | {"pull_requests": []}
        return self.event(by, action="requested_action", check_run=run, requested_action={"identifier": button})

    def checks(self, commit, name="kernelbot"):
        return [run for run in self.check_runs if (run["head_sha"], run["name"]) == (commit, name)]

    def check(self, commit, name="kernelbot"):
        """The run that a branch rule goes by."""
        return next(reversed(self.checks(commit, name)), None)

    def statuses_of(self, commit, name="kernelbot"):
        return [status for status in self.statuses.get(commit, ()) if status["context"].lower() == name.lower()]

    def status(self, commit, name="kernelbot"):
        """The latest one's state."""
        return next((status["state"] for status in reversed(self.statuses_of(commit, name))), None)

    def passes(self, commit, name="kernelbot"):
        """Whether a rule that requires `name` is met: by a check or a status, or by both where there are both."""
        check, status = self.check(commit, name), self.status(commit, name)
        votes = [status == "success"] if status else []
        if check and check["id"] not in self.hidden_checks:
            votes.append(check["conclusion"] in ("success", "neutral", "skipped"))
        return bool(votes) and all(votes)

    def supersede_suite(self, commit):
        """A check from a job's token joins the commit's oldest suite, which a newer run of its workflow hides."""
        by_jobs = (run for run in self.check_runs if run["app"]["slug"] == "github-actions")
        self.hidden_checks |= {run["id"] for run in by_jobs if run["head_sha"] == commit}

    def expire_checks(self):
        """As the repository's retention for Actions does."""
        self.check_runs.clear()
        self.statuses.clear()

    def git(self, *arguments):
        if self.folder is None:
            return None
        done = subprocess.run(["git", "-C", self.folder, *arguments], capture_output=True, check=False)
        return None if done.returncode else done.stdout.decode()


@dataclass(eq=False, repr=False)
class Pull:
    repository: Repository
    number: int
    source: Repository
    branch: str
    base: str
    author: str
    state: str = "open"
    head: str = ""
    merge_commit: str = ""
    base_commit: str = field(default_factory=new_sha)
    updated_at: str = ""
    timeline: list = field(default_factory=list)  # The commits, and the heads that force pushes replaced.
    files: list = field(default_factory=list)  # Paths, or for a rename (old, new).
    labels: list = field(default_factory=list)
    events: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    title: str = "Change"
    merged_at: str | None = None
    introduced: list = field(default_factory=list)  # The commits that merging it put on its base.

    def json(self):
        return {
            "number": self.number,
            "state": self.state,
            "user": user(self.author),
            "html_url": f"{self.repository.html_url}/pull/{self.number}",
            "head": {"sha": self.head, "ref": self.branch, "repo": self.source.json()},
            "base": {"sha": self.base_commit, "ref": self.base, "repo": self.repository.json()},
            "title": self.title,
            "merged_at": self.merged_at,
            "merge_commit_sha": self.merge_commit,
            "labels": [{"name": name} for name in self.labels],
            "updated_at": self.updated_at,
        }

    def event(self, action="synchronize", sender=None, **fields):
        pull = {"number": self.number, "pull_request": self.json()}
        return self.repository.event(sender or self.author, action=action, **pull, **fields)

    def push(self, commit=None, *, force=False, merge_commit=None, later=0):
        """`later` is in seconds from now."""
        before, self.head, self.merge_commit = self.head, commit or new_sha(), merge_commit or new_sha()
        if force:
            self.timeline = [item for item in self.timeline if item[0] == "beforeCommit"]
        self.timeline += [("commit", self.head), ("beforeCommit", before)] if force else [("commit", self.head)]
        self.repository.parents[self.merge_commit] = [self.base_commit, self.head]
        self.updated_at = timestamp(time.time() + later)
        if force:
            event = {"event": "head_ref_force_pushed", "actor": user(self.author), "created_at": self.updated_at}
            self.events.append({"id": next(self.repository.hub.ids), **event})
        return self.head

    def merge(self, how="squash", commit=None, date=None):
        """As the button does: `how` is merge, squash or rebase. Gives the base's new tip, which may be named."""
        repository, tip = self.repository, self.repository.tip(self.base)
        own = [sha for kind, sha in self.timeline if kind == "commit"]
        if how == "merge":
            made = [tip]
            for sha in own:
                made.append(repository.commit(made[-1:], sha, self.title, self.author, date))
            source = f"{self.source.full_name.split('/')[0]}/{self.branch}"
            message = f"Merge pull request #{self.number} from {source}\n\n{self.title}"
            made = [*own, repository.commit([tip, self.head], commit, message, "maintainer", date)]
            repository.refs[f"refs/heads/{self.base}"] = made[-1]
        elif how == "squash":
            made = [repository.push(commit, f"{self.title} (#{self.number})", self.author, date, self.base)]
        else:  # Each commit is made anew, and no message names the pull request.
            shas = [*(None for _ in own[1:]), commit]
            made = [repository.push(sha, self.title, self.author, date, self.base) for sha in shas]
        return self.merged_as(*made)

    def merged_as(self, *commits):
        """For commits that are on the base already, as in a repository with a folder."""
        self.state, self.introduced, self.merge_commit = "closed", list(commits), commits[-1]
        self.merged_at = self.updated_at = timestamp(self.repository.hub.now())
        return self.merge_commit

    def comment(self, login, body):
        number = next(self.repository.hub.ids)
        url = f"{self.json()['html_url']}#issuecomment-{number}"
        times = dict.fromkeys(("created_at", "updated_at"), timestamp(self.repository.hub.now()))
        self.comments.append({"id": number, "user": user(login), "body": body, "html_url": url, **times})
        return self.comments[-1]

    def say(self, body, by="maintainer"):
        """Comments, and gives the payload of the `issue_comment` event."""
        issue = {"number": self.number, "pull_request": {"html_url": self.json()["html_url"]}}
        return self.repository.event(by, action="created", issue=issue, comment=dict(self.comment(by, body)))

    def label(self, name, by="maintainer"):
        """Gives the event's payload, as `unlabel` does."""
        self.labels.append(name)
        return self._record("labeled", name, by)

    def unlabel(self, name, by="maintainer"):
        self.labels.remove(name)
        return self._record("unlabeled", name, by)

    def enqueue(self, commit=None, base_commit=None):
        """Gives the payload of the merge group's event."""
        base_commit = base_commit or self.base_commit
        group = {
            "head_sha": commit or new_sha(),
            "head_ref": f"refs/heads/gh-readonly-queue/{self.base}/pr-{self.number}-{base_commit}",
            "base_sha": base_commit,
            "base_ref": f"refs/heads/{self.base}",
        }
        self.repository.refs[group["head_ref"]] = group["head_sha"]
        return self.repository.event(action="checks_requested", merge_group=group)

    def run(self, **fields):
        """A workflow run of the present head."""
        fields = {"source": self.source, "trigger": "pull_request"} | fields
        return self.repository.run(self.head, self.branch, **fields)

    def check(self, name="kernelbot"):
        return self.repository.check(self.head, name)

    def status(self, name="kernelbot"):
        return self.repository.status(self.head, name)

    def passes(self, name="kernelbot"):
        return self.repository.passes(self.head, name)

    def label_run(self):
        """Gives the payload of the `workflow_run` event that follows a label. It names neither label nor person."""
        return self.run(path=".github/workflows/kernelbot-label.yml").finish() | {"sender": user(self.author)}

    def _record(self, action, name, by):
        # GitHub's times are in whole seconds, and a person is slower than that.
        self.repository.hub.sleep(1)
        self.updated_at = timestamp(self.repository.hub.now())
        event = {"event": action, "actor": user(by), "label": {"name": name}, "created_at": self.updated_at}
        self.events.append({"id": next(self.repository.hub.ids), **event})
        return self.event(action, by, label={"name": name})


@dataclass(eq=False, repr=False)
class WorkflowRun:
    repository: Repository
    id: int
    head_sha: str
    head_branch: str
    source: Repository
    trigger: str = "pull_request"
    path: str = ".github/workflows/kernelbot.yml"
    attempt: int = 1
    conclusion: str | None = None
    artifacts: list = field(default_factory=list)
    created: float = field(default_factory=time.time)
    message: str = "Change"  # With `author`, that of its commit.
    author: str = "maintainer"

    def json(self):
        return {
            "id": self.id,
            "name": Path(self.path).stem,
            "path": self.path,
            "event": self.trigger,
            "status": "completed" if self.conclusion else "in_progress",
            "conclusion": self.conclusion,
            "run_attempt": self.attempt,
            "head_sha": self.head_sha,
            "head_branch": self.head_branch,
            "head_commit": {
                "id": self.head_sha,
                "message": self.message,
                "timestamp": timestamp(self.created),
                "author": {"name": self.author},
            },
            "created_at": timestamp(self.created),
            "head_repository": self.source.json(),
            "repository": self.repository.json(),
            "pull_requests": [],
            "html_url": f"{self.repository.html_url}/actions/runs/{self.id}",
        }

    def event(self):
        return self.repository.event(action="completed" if self.conclusion else "in_progress", workflow_run=self.json())

    def upload(self, content, name="kernelbot-result", file="result.json"):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as writer:
            writer.writestr(file, content)
        self.artifacts.append(Artifact(next(self.repository.hub.ids), name, archive.getvalue()))
        return self.artifacts[-1]

    def finish(self, conclusion="success"):
        """Gives the payload of the `workflow_run` event."""
        self.conclusion = conclusion
        return self.event()


@dataclass
class Artifact:
    id: int
    name: str
    archive: bytes
    expired: bool = False

    def json(self):
        return {"id": self.id, "name": self.name, "size_in_bytes": len(self.archive), "expired": self.expired}
