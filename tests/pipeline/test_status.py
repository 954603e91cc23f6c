import pytest

from tests.support.cli import on_service, ship, unmanaged, writes
from tests.support.quick_stack import pipeline_stack


def test_it_shows_tags_digests_owners_and_releases_and_writes_nothing(box):
    proxy = box.push("proxy:v1")
    pipeline_stack(box, app={"pipeline_env": ["GIT_*"]}, sidecars={"proxy": {"image": proxy.reference}})
    image = ship(box, "v2", "--note", "the second")
    box.calls.clear()
    rows = [" ".join(line.split()) for line in on_service(box, "status").out.splitlines()]
    assert rows[0] == "sandbox/web: web:2, 2 of 2 tasks running"
    assert f"app {image.reference} {image.digest} pipeline owns image, GIT_*" in rows
    assert f"proxy {proxy.reference} {proxy.digest} code owns image (follow)" in rows
    assert "Drift: none" in rows
    assert rows[-2].startswith("web:2 ") and rows[-2].endswith("the second")
    assert rows[-1].startswith("web:1 ")
    assert writes(box) == []


def test_a_whole_json_file_keeps_its_image_and_shows_as_drift(box):
    stack = pipeline_stack(box, app={"environment": {"LEVEL": "info"}})
    image = box.push("web:v2")
    container = {
        "name": "app",
        "image": image.reference,
        "environment": [{"name": "LEVEL", "value": "hunter2"}],
    }
    stack.seen.ecs.register_task_definition(
        family="web", networkMode="awsvpc", cpu="256", memory="1024", containerDefinitions=[container]
    )
    stack.seen.update(taskDefinition="web")
    box.settle()
    status = on_service(box, "status", "--json")
    fields = {found["field"] for found in status.json["drift"]}
    assert {"memory", "containers.app.environment.LEVEL"} <= fields and "containers.app.image" not in fields
    assert "hunter2" not in status.text
    stack.up()
    assert stack.seen.digests() == [image.digest] * 2
    assert on_service(box, "status", "--json").json["drift"] == []


def test_a_release_built_on_the_familys_newest_revision_keeps_its_image_and_shows_as_drift(box):
    stack = pipeline_stack(box)
    stack.args["memory"] = 1024
    stack.container()["environment"] = {"SANDBOX_BEHAVIOUR": "crash"}
    stack.up(fails=True)
    stack.args["memory"] = 512
    del stack.container()["environment"]
    stack.up()
    newest = stack.seen.ecs.describe_task_definition(taskDefinition="web")["taskDefinition"]
    image = box.push("web:v2")
    container = newest["containerDefinitions"][0] | {"image": image.reference, "environment": []}
    copied = {
        key: newest[key] for key in ("family", "networkMode", "cpu", "memory", "requiresCompatibilities")
    }
    stack.seen.ecs.register_task_definition(**copied, containerDefinitions=[container])
    stack.seen.update(taskDefinition="web")
    box.settle()
    assert [found["field"] for found in on_service(box, "status", "--json").json["drift"]] == ["memory"]
    stack.up()
    assert (stack.seen.digests(), stack.seen.revision["memory"]) == ([image.digest] * 2, "512")


def test_an_unmanaged_service_is_shown_though_its_history_is_denied(box):
    image = box.push("web:v1")
    unmanaged(box, app=image.reference)
    box.faults.deny("ListServiceDeployments")
    text = on_service(box, "status").out
    assert image.digest in text and "not managed" in text and "past releases could not be read" in text


@pytest.mark.parametrize(
    ("behaviour", "code", "verdict"), [("healthy", 0, "succeeded"), ("crash", 4, "rolled-back")]
)
def test_watch_follows_a_rollout_without_interfering(box, behaviour, code, verdict):
    pipeline_stack(box)
    ship(box, "v2", "--no-wait", behaviour=behaviour)
    assert on_service(box, "status", "--json").json["rollout"]["state"] == "IN_PROGRESS"
    box.calls.clear()
    result = on_service(box, "status", "--watch", "--json", code=code).json
    assert (result["outcome"]["verdict"], result["rollout"]) == (verdict, None)
    assert writes(box) == []


def test_watch_does_not_pass_a_rollout_that_had_already_failed(box):
    pipeline_stack(box)
    ship(box, "v2", "--no-wait", behaviour="crash")
    box.settle()
    assert "web:2 ended ROLLBACK_SUCCESSFUL" in on_service(box, "status", "--watch", code=4).out
    on_service(box, "status")


def test_watch_gives_up_at_its_timeout_and_stops_nothing(box):
    stack = pipeline_stack(box)
    image = ship(box, "v2", "--no-wait", behaviour="slow")
    on_service(box, "status", "--watch", "--timeout", 10, code=7)
    box.settle()
    assert stack.seen.digests() == [image.digest] * 2


def test_watch_reports_a_failure_that_nothing_will_roll_back(box):
    unmanaged(box, breaker=False, app=box.push("web:v1").reference)
    ship(box, "v2", "--no-wait", behaviour="crash")
    assert "It was left alone" in on_service(box, "status", "--watch", code=5).out
