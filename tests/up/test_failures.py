"""Rollouts that go wrong, through the engine."""

from types import SimpleNamespace

import pytest

from tests.support.ecs import target_group
from tests.support.shared_stack import SharedStack, fresh

pytestmark = pytest.mark.engine

SECRET = "correct-horse-battery"


def is_update_of(name):
    return lambda call: call.params.get("service") == name and "taskDefinition" in call.params


@pytest.fixture(scope="module")
def story(sandbox, tmp_path_factory):
    box = fresh(sandbox)
    shared = SharedStack(box, tmp_path_factory.mktemp("failures"))
    s = SimpleNamespace(shared=shared, box=box, seen=shared.seen)
    group = target_group(box, HealthCheckPath="/healthz")
    balancer = {
        "load_balancers": [{"target_group_arn": group, "container_name": "app", "container_port": 3000}]
    }
    s.first = {
        "crash": shared.add("crash", mode="locked"),
        "unhealthy": shared.add("unhealthy", mode="follow", service_args=balancer),
        **{name: shared.add(name) for name in ("moved", "secret", "overtaken", "raced", "waiting")},
    }
    shared.up()

    shared.add("stillborn", behaviour="crash")
    shared.app("crash")["image"] = box.push(
        "crash:v2", behaviour="crash", exit_code=3, logs=["no database"]
    ).reference
    box.push("crash:v1")
    shared.app("unhealthy")["image"] = box.push("unhealthy:v2", behaviour="unhealthy").reference
    s.moved = box.push("moved:v1")
    shared.app("secret")["secrets"] = {"TOKEN": "/nowhere/token"}
    s.v2 = {name: box.push(f"{name}:v2") for name in ("overtaken", "raced", "waiting")}
    for name in ("moved", *s.v2):
        shared.services[name]["memory"] = 1024

    def deploy(name):
        return lambda: s.seen(name).deploy({"app": s.v2[name].reference}, wait=False)

    def is_template_of_waiting(call):
        return call.params.get("family") == "waiting-template"

    box.faults.after("UpdateService", deploy("overtaken"), when=is_update_of("overtaken"))
    box.faults.before("UpdateService", deploy("raced"), when=is_update_of("raced"))
    box.faults.after("RegisterTaskDefinition", deploy("waiting"), when=is_template_of_waiting)
    s.failed = shared.up(expect_failure=True, continue_on_error=True)
    box.settle()
    s.after_failure = {name: s.seen(name).digests() for name in shared.services}
    s.stillborn_family = s.seen("stillborn").revision["family"]
    s.memory = {name: s.seen(name).revision["memory"] for name in shared.services}

    shared.app("unhealthy")["image"] = s.first["unhealthy"].reference
    shared.services["moved"]["memory"] = 512
    del shared.app("secret")["secrets"]
    s.corrected = box.push("stillborn:v2")
    shared.app("stillborn")["image"] = s.corrected.reference
    before = shared.histories()
    s.retried = shared.up(expect_failure=True, continue_on_error=True)
    s.by_retry = shared.since(before)

    shared.app("crash")["image"] = s.first["crash"].reference
    before = shared.histories()
    shared.up()
    s.by_revert = shared.since(before)
    return s


def test_a_container_that_exits_fails_the_update_with_its_code_and_log(story):
    for expected in (
        "sandbox/crash: crash:2 failed and was rolled back",
        "container app exited with code 3",
        "no database",
    ):
        assert expected in story.failed.output
    assert story.after_failure["crash"] == [story.first["crash"].digest] * 2


def test_an_unchanged_up_tries_again_and_a_revert_is_clean(story):
    assert "exited with code 3" in story.retried.output
    assert story.by_retry["crash"] == (1, 1)
    assert story.by_revert["crash"] == (0, 0)
    assert story.seen("crash").digests() == [story.first["crash"].digest] * 2


def test_unhealthy_targets_fail_the_update_with_path_port_and_grace_period(story):
    assert "HTTP /healthz on port 3000, after a grace period of 60 s" in story.failed.output
    assert story.after_failure["unhealthy"] == [story.first["unhealthy"].digest] * 2


def test_a_first_deployment_that_fails_says_so_and_a_corrected_image_is_deployed(story):
    assert "There was nothing to roll back to" in story.failed.output
    assert (story.after_failure["stillborn"], story.stillborn_family) == ([], "stillborn")
    assert story.seen("stillborn").digests() == [story.corrected.digest] * 2


def test_a_pipelines_tag_that_has_moved_stops_the_update_and_offers_both_ways_on(story):
    assert f"--image app={story.moved.reference}\n" in story.failed.output
    assert f"--image app={story.first['moved'].pinned}" in story.failed.output
    assert (story.after_failure["moved"], story.memory["moved"]) == ([story.first["moved"].digest] * 2, "512")


def test_a_missing_secret_is_refused_before_any_task_is_replaced(story):
    assert "secret /nowhere/token of container 'app' does not exist" in story.failed.output
    assert [
        call.params["taskDefinition"][-9:]
        for call in story.box.calls.of("UpdateService")
        if is_update_of("secret")(call)
    ] == ["/secret:1"]


def test_a_deployment_that_supersedes_the_update_is_named_and_not_rolled_back(story):
    assert "sandbox/overtaken: overtaken:2 was superseded" in story.failed.output
    assert story.after_failure["overtaken"] == [story.v2["overtaken"].digest] * 2


@pytest.mark.parametrize("name", ["raced", "waiting"])
def test_a_release_in_the_middle_of_up_and_the_code_change_both_end_up_running(story, name):
    assert (story.after_failure[name], story.memory[name]) == ([story.v2[name].digest] * 2, "1024")
