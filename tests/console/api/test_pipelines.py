import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from core.operations.admin.keys import create_key, list_keys, revoke_key
from core.operations.admin.recipients import add_recipient
from core.operations.pipelines import export_pipeline, list_versions
from tests.support.api import PIPELINES, ROWS, api, check_block  # noqa: F401
from tests.support.runs import execute_queued, present

COPIED = {
    "name": "Check",
    "transformationBlockId": 12,
    "filter": "dataset = 'raw'",
    "projectApiKey": "ei_theirs",
}
OWN_SETTINGS = {
    "cron": "0 6 * * 1-5",
    "tags": ["dam"],
    "health": {"errored_after": 5, "stale_after": "6h"},
    "notify": {
        "email": {"to": ["no-id@example.org"], "when": "new_data"},
        "webhook": {"url": "http://127.0.0.1:9/hook", "headers": {"X-Team": "dam"}},
        "alert_webhook": "http://127.0.0.1:9/alert",
    },
}


def test_a_pipeline_of_our_own_steps_runs_and_shows_its_runs(api, workspace):
    number = api.create(steps=[ROWS, {"use": "filter", "where": "n > 1"}], intervalStr="15m")
    queued = api.ask("POST", f"/{number}/run")["pipelineRun"]
    assert [step["status"] for step in queued["steps"]] == ["waiting", "waiting"]
    assert api.pipeline(number)["currentRun"] == queued
    assert "already queued" in api.ask("POST", f"/{number}/run")["error"]

    execute_queued(workspace)
    pipeline = api.pipeline(number)
    assert "currentRun" not in pipeline
    assert (pipeline["health"], pipeline["nextRun"]) == ("healthy", "2026-06-15T12:15:00.000Z")
    run = api.ask("GET", f"/{number}/runs/{queued['id']}")["pipelineRun"]
    assert run == pipeline["lastRun"]
    assert (run["status"], run["trigger"], run["new"]) == ("succeeded", "api", 1)
    assert [step["transformationJob"]["status"] for step in run["steps"]] == ["finished", "finished"]


def test_an_update_leaves_alone_what_it_does_not_mention(api, workspace):
    number = api.create(**OWN_SETTINGS, dataset="out")
    before = export_pipeline(workspace, number)
    ops = add_recipient(workspace, "ops@example.org")
    api.update(number, name="renamed", emailRecipientUids=[ops.id], health={"errored_after": 1})
    assert export_pipeline(workspace, number) == before | {
        "name": "renamed",
        "health": {"errored_after": 1, "stale_after": "6h"},
        "notify": before["notify"]
        | {"email": {"to": ["no-id@example.org", ops.address], "when": "new_data"}},
    }


def test_a_schedule_replaces_the_other_kind_and_a_new_webhook_does_not_get_the_old_headers(api, workspace):
    number = api.create(**OWN_SETTINGS)
    api.update(number, intervalStr="2h", notificationWebhook="http://127.0.0.1:9/other")
    saved = export_pipeline(workspace, number)
    assert (saved["every"], saved.get("cron"), saved["notify"]["webhook"]) == (
        "2h",
        None,
        "http://127.0.0.1:9/other",
    )
    api.update(number, intervalStr="", notificationWebhook="")
    assert not {"intervalStr", "nextRun", "notificationWebhook"} & api.pipeline(number).keys()


def test_a_reply_can_be_sent_back_and_changes_nothing(api, workspace, check_block):
    number = api.create(**OWN_SETTINGS, steps=[COPIED, {"use": "filter", "where": "true"}], projectId=7)
    api.update(number, **api.pipeline(number))
    assert len(list_versions(workspace, number)) == 1


def test_copied_steps_come_back_as_given_until_they_are_edited(api, deck, workspace, check_block):
    number = api.create(steps=[COPIED], dataset="checked")
    pipeline = api.pipeline(number)
    assert pipeline["steps"] == [{key: value for key, value in COPIED.items() if key != "projectApiKey"}]
    assert pipeline["feedingIntoDataset"]["dataset"] == "checked"
    saved = export_pipeline(workspace, number)
    assert "ei_theirs" not in str(saved)

    deck.apply(saved["steps"][0] | {"parallel": 3}, imported=saved["imported"])
    [step] = api.pipeline(number)["steps"]
    assert (step["use"], step["parallel"]) == ("block", 3)


def test_dataset_and_project_add_one_target_each(api, workspace, check_block):
    def uses():
        return [step["use"] for step in export_pipeline(workspace, number)["steps"]]

    number = api.create(steps=[COPIED | {"outputDatasetName": "checked"}], dataset="checked", projectId=301)
    assert uses() == ["block", "write_dataset", "write_project"]
    api.update(number, steps=[COPIED])
    assert uses() == ["block", "write_project"]
    api.create(name="other")
    assert [each["id"] for each in api.ask("GET", "?projectId=301")["pipelines"]] == [number]
    api.update(number, projectId=0)
    assert uses() == ["block"]


def test_archived_is_paused(api):
    number = api.create(archived=True, intervalStr="1d")
    assert api.ask("GET")["pipelines"] == []
    assert [each["health"] for each in api.ask("GET", "/archived")["pipelines"]] == ["paused"]
    api.update(number, archived=False)
    assert [each["health"] for each in api.ask("GET")["pipelines"]] == ["new"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"name": "taken"}, "already a pipeline taken"),
        ({"name": None}, "name: this setting is required"),
        ({"steps": []}, "steps: this cannot be empty"),
        ({"intervalStr": "often"}, "not a duration"),
        ({"whenToEmail": "sometimes"}, "whenToEmail"),
        ({"emailRecipientUids": [4]}, "no recipient with the id 4"),
        ({"helth": {}}, "Did you mean health?"),
        ({"steps": [{"name": "Gone", "transformationBlockId": 99}]}, "block add"),
        ({"steps": [{"use": "block", "block": "./unregistered.sh"}]}, "block add"),
        ({"steps": [{"use": "block", "block": "check", "command": "true"}]}, "command: unknown key"),
    ],
)
def test_a_wrong_body_is_refused_in_words_and_saves_nothing(api, check_block, body, said):
    api.create(name="taken")
    reply = api.ask("POST", body={"name": "new", "steps": [ROWS]} | body)
    assert reply["success"] is False and said in reply["error"]
    assert len(api.ask("GET")["pipelines"]) == 1


def test_bodies_are_limited_in_size_and_depth(api):
    assert api.post(PIPELINES, content=(b" " * 2**16 for _ in range(17))).status_code == 413
    for depth in (150, 100_000):
        nested = b"[" * depth + b"]" * depth
        deep = api.post(PIPELINES, content=b'{"name": "x", "steps": [{"use": "rows", "rows": %s}]}' % nested)
        assert (deep.status_code, deep.json()["success"]) == (200, False)


def test_unknown_ids_are_not_found(api, workspace):
    first, second = api.create(), api.create(name="second")
    run = api.ask("POST", f"/{first}/run")["pipelineRun"]
    for path in ("/99", f"/{second}/runs/{run['id']}", f"/{first}/runs/{10**30}"):
        assert api.ask("GET", path, status=404)["success"] is False
    assert api.get("/v1/api/organizations/2/pipelines").status_code == 404
    assert api.get(PIPELINES.removeprefix("/v1")).json() == api.ask("GET")


def test_every_route_but_liveness_needs_a_key(api, workspace):
    paths = api.get("/openapi.json").json()["paths"] | {"/openapi.json": {"get": {}}}
    revoke_key(workspace, "tests")
    answers = {
        (method, path, key): api.request(
            method, re.sub(r"\{[^}]+\}", "1", path), headers={"x-api-key": key}
        ).status_code
        for path, methods in paths.items()
        for method in methods
        for key in ("", api.key)
    }
    assert ("post", "/v1/inbox/{pipeline}", "") in answers
    assert {path for (_, path, _), status in answers.items() if status != 401} == {"/healthz"}


def test_a_key_does_only_what_its_scope_allows(api, workspace):
    own, other = api.create(), api.create(name="other")

    def statuses(scope, pipeline=None):
        headers = {"x-api-key": create_key(workspace, f"{scope} {pipeline}", scope, pipeline)}
        requests = [
            ("GET", f"/{own}"),
            ("GET", f"/{other}"),
            ("POST", f"/{own}/run"),
            ("POST", f"/{other}/stop"),
        ]
        requests += [("POST", ""), ("POST", f"/{own}"), ("DELETE", f"/{own}")]
        listed = (
            api.ask("GET", headers=headers)["pipelines"],
            api.ask("GET", "/health", headers=headers)["pipelines"],
        )
        found = [
            api.request(method, PIPELINES + path, headers=headers).status_code for method, path in requests
        ]
        return found, {len(pipelines) for pipelines in listed}

    assert statuses("read") == ([200, 200, 403, 403, 403, 403, 403], {2})
    assert statuses("run") == ([200, 200, 200, 200, 403, 403, 403], {2})
    assert statuses("run", "test") == ([200, 403, 200, 403, 403, 403, 403], {1})
    assert all(key.last_used_at for key in list_keys(workspace))
    assert not any(api.key.encode() in file.read_bytes() for file in workspace.home.glob("store.db*"))


def test_liveness_follows_the_service(api, workspace):
    with present(workspace):
        assert api.get("/healthz").status_code == 200
    assert api.get("/healthz").status_code == 503


def test_metrics_are_read_by_prometheus_own_parser(api, deck):
    name = 'dam "north" \\ 1'
    deck.run(
        ROWS, {"use": "filter", "where": "absent"}, name=name, status="failed", health={"errored_after": 1}
    )
    text = api.get("/metrics", headers={"x-api-key": "", "authorization": f"Bearer {api.key}"}).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert {sample.name: sample.labels for sample in samples if sample.value} == {
        "pipedeck_pipeline_health": {"pipeline": name, "health": "errored"},
        "pipedeck_pipeline_problem": {"pipeline": name, "problem": "failing"},
        "pipedeck_pipeline_problems": {"pipeline": name},
        "pipedeck_pipeline_consecutive_failures": {"pipeline": name},
        "pipedeck_pipeline_next_run_timestamp_seconds": {"pipeline": name},
    }


def test_a_monitor_is_told_plainly_when_the_store_cannot_be_used(api, workspace, caplog):
    with present(workspace):
        assert api.head("/healthz").status_code == 200
    workspace.close()
    (workspace.home / "store.db").write_bytes(b"not a database" * 100)

    assert api.get("/healthz").status_code == 503
    assert "is damaged" in api.ask("GET", "/health", status=500)["error"]
    assert not any(record.exc_info for record in caplog.records)
