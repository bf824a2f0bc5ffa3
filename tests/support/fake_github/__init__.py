"""A GitHub on loopback that holds state, and refuses what the real one refuses. It needs Flask, and not pytest.

    with FakeGitHub() as hub:
        pull = hub.repository().open_pull()
        job = hub.job(folder, "pull_request", pull.event())
        kernelbot("publish", "result.json", env=job.environ)
        pull.comments, pull.check(), job.outputs

`server` has the tokens, rate limits and faults, `world` the state, and `jobs` a runner's variables. `apps` has the
GitHub App, which is `hub.bot`. Each other module serves one resource through a Flask blueprint, and
`FakeGitHub(blueprints=...)` takes more.
"""

from tests.support.fake_github.server import FakeGitHub, Fault

__all__ = ["FakeGitHub", "Fault"]
