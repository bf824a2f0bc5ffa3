"""What `/webhook` answers and stores, and what the monitoring shows of it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from kernelbot.service.store.tables import Delivery, KnownRepository, Run
from kernelbot.service.web import webhooks
from kernelbot.service.web.webhooks import MAX_BYTES
from tests.support.fake_github.apps import MANIFEST


@pytest.fixture
def event(rig):
    return rig.repository().open_pull().run().finish()


def post(rig, name, payload, **changed_headers):
    body, headers = rig.hub.bot.delivery(name, payload)
    headers |= {f"X-{key.replace('_', '-')}": value for key, value in changed_headers.items()}
    return rig.web.post("/webhook", data=body, headers={key: it for key, it in headers.items() if it}).status_code


def test_delivery_is_stored_and_answered_before_github_is_asked_anything(rig, event, database):
    for _ in range(2):
        assert post(rig, "workflow_run", event, GitHub_Delivery="same") == 202
    assert ([it.id for it in rig.rows(Delivery)], [it.state for it in rig.rows(Run)]) == (["same"], ["queued"])
    assert rig.hub.requests == []


def test_deliveries_that_arrive_together_are_each_stored_once(rig, database):
    pull = rig.repository().open_pull()
    events = [pull.run().finish() for _ in range(40)]
    client = rig.web.application.test_client

    def send(event):
        body, headers = rig.hub.bot.delivery("workflow_run", event, str(event["workflow_run"]["id"]))
        return client().post("/webhook", data=body, headers=headers).status_code

    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(send, [event for event in events for _ in range(2)])) == {202}
    assert (len(rig.rows(Delivery)), len(rig.rows(Run))) == (40, 40)


@pytest.mark.parametrize("signature", [None, "sha256=", "sha256=" + 64 * "0", "sha1=0", "sha256=é"])
def test_bad_or_missing_signature_gets_401(rig, event, signature):
    assert post(rig, "workflow_run", event, Hub_Signature_256=signature) == 401
    assert rig.rows(Delivery) == []


@pytest.mark.parametrize("name", ["workflow_run", "ping"])
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b"\xff\xfe", b"payload=%7B%7D", b'{"a":' + 100_000 * b"["])
def test_body_that_is_no_json_object_gets_400(rig, name, body):
    assert post(rig, name, body) == 400


@pytest.mark.parametrize("header", ["GitHub_Event", "GitHub_Delivery"])
def test_missing_header_gets_400(rig, event, header):
    assert post(rig, "workflow_run", event, **{header: None}) == 400


def test_refused_delivery_can_be_sent_again_under_its_id(rig, event):
    assert post(rig, "workflow_run", event | {"workflow_run": {}}, GitHub_Delivery="same") == 400
    assert post(rig, "workflow_run", event, GitHub_Delivery="same") == 202
    assert len(rig.rows(Run)) == 1


def test_size_limit_is_githubs(rig):
    assert post(rig, "ping", b"{}".ljust(MAX_BYTES)) == 202
    assert post(rig, "ping", b"{}".ljust(MAX_BYTES + 1)) == 413


def paths(value, prefix=()):
    for key, child in value.items() if isinstance(value, dict) else ():
        yield (*prefix, key)
        yield from paths(child, (*prefix, key))


def test_no_field_of_any_event_can_break_the_handler(rig, database):
    pull = rig.repository().open_pull()
    check = {
        "id": 1,
        "name": "kernelbot",
        "head_sha": pull.head,
        "external_id": "",
        "actions": [{"identifier": "rerun"}],
    }
    events = [
        ("workflow_run", pull.run().finish()),
        ("issue_comment", pull.say("/kernelbot accept a")),
        ("pull_request", pull.label("any")),
        ("check_run", pull.repository.press(check, "rerun")),
    ]
    odd = st.sampled_from([None, -1, 2**70, 1.5, "", "\0", "\ud800", 5000 * "x", [], {}, "0001-01-01T00:00:00"])

    @settings(max_examples=300, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from([(name, event, path) for name, event in events for path in paths(event)]), odd)
    def send(case, value):
        name, event, (*parents, key) = case
        table = changed = json.loads(rig.hub.bot.delivery(name, event)[0])
        for parent in parents:
            table = table[parent]
        table[key] = value
        assert post(rig, name, json.dumps(changed).encode()) in (202, 400)

    send()


def test_late_delivery_cannot_make_a_private_repository_public(rig):
    repository = rig.repository()
    while_public = repository.event(ref="refs/heads/main")
    rig.deliver("push", while_public)
    repository.private = True
    rig.deliver("repository", repository.event(action="privatized"))
    rig.deliver("push", while_public)
    assert rig.rows(KnownRepository)[0].private


def test_repository_that_is_taken_from_the_app_goes_at_once(rig):
    repositories = [rig.repository(name) for name in ("org/kept", "org/removed")]
    rig.poll()
    installation = rig.hub.bot.installations["org"].json()
    removal = {"action": "removed", "installation": installation, "repositories_removed": [repositories[1].json()]}
    rig.deliver("installation_repositories", removal)
    assert [repository.installed for repository in rig.rows(KnownRepository)] == [True, False]


def test_manifest_asks_for_exactly_the_events_that_are_handled():
    sent_to_every_app = {"installation", "installation_repositories"}
    assert set(json.loads(MANIFEST.read_text())["default_events"]) == webhooks.EVENTS.keys() - sent_to_every_app


def test_metrics_count_answers_and_runs_and_name_no_repository(rig, event, database):
    post(rig, "workflow_run", event)
    post(rig, "workflow_run", event, Hub_Signature_256=None)
    text = rig.web.get("/metrics").text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert values["kernelbot_deliveries_total", "202"] == values["kernelbot_deliveries_total", "401"] == 1
    assert values["kernelbot_runs", "workflow", "queued"] == values["kernelbot_repositories",] == 1
    assert values["kernelbot_queue_age_seconds",] > 0
    assert "solver" not in text
