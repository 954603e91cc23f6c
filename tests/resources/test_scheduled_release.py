"""Which revision a scheduled task runs, whatever state the service is in when it fires."""

import pytest

from steady_ecs.model.identity import Arn
from steady_ecs.resources.parts.state_machine import Followed, Job, definition
from tests.support.quick_stack import QuickStack, pipeline_stack
from tests.support.state_machine import ExecutionFailed, execute


def fire(box, uses_task_sets=False):
    followed = Followed(
        Arn("aws", "", box.region, box.account, ""), "sandbox", "web", "web", 1, uses_task_sets
    )
    launch = {
        "launchType": "FARGATE",
        "networkConfiguration": {"awsvpcConfiguration": {"subnets": box.subnets}},
    }
    return execute(box, definition(followed, Job("app", ["report"], {}, 60), launch))["taskDefinitionArn"]


def test_a_release_that_is_under_way_or_has_failed_is_never_run(box):
    seen = pipeline_stack(box).seen
    good = seen.service["taskDefinition"]
    seen.deploy({"app": box.push("web:bad", behaviour="crash").reference}, wait=False)
    assert fire(box) == good
    while seen.service["taskDefinition"] != good:
        box.clock.advance(1)
    assert "COMPLETED" not in [deployment["rolloutState"] for deployment in seen.service["deployments"]]
    assert fire(box) == good


def test_it_waits_for_the_new_release_when_the_old_one_was_deregistered_early(box):
    seen = pipeline_stack(box).seen
    old = seen.service["taskDefinition"]
    new = seen.deploy({"app": box.push("web:v2").reference}, wait=False)
    seen.ecs.deregister_task_definition(taskDefinition=old)
    assert fire(box) == new


def test_it_fails_in_bounded_time_when_the_release_is_deregistered_for_good(box):
    seen = pipeline_stack(box).seen
    seen.ecs.deregister_task_definition(taskDefinition=seen.service["taskDefinition"])
    began = box.clock.monotonic()
    with pytest.raises(ExecutionFailed, match="NoRelease"):
        fire(box)
    assert (box.clock.monotonic() - began, box.calls.of("RunTask")) == (1200, [])


def test_nothing_runs_before_the_first_image(box):
    empty = box.client("ecr").create_repository(repositoryName="web")["repository"]["repositoryUri"]
    stack = QuickStack(box, containers={"app": {"image": f"{empty}:v1", "image_mode": "pipeline"}})
    stack.up()
    with pytest.raises(ExecutionFailed, match="NotReleasedYet"):
        fire(box)
    released = stack.seen.deploy({"app": box.push("web:v2").reference})
    assert fire(box) == released


def test_under_another_controller_it_runs_the_primary_task_set_and_not_the_newest_revision(box):
    ecs = box.client("ecs")
    container = {"name": "app", "image": box.push("web:v1").reference}
    task = {"family": "web", "networkMode": "awsvpc", "cpu": "256", "memory": "512"}
    for _ in range(2):
        ecs.register_task_definition(**task, containerDefinitions=[container])
    ecs.create_service(
        cluster="sandbox", serviceName="web", desiredCount=1, deploymentController={"type": "EXTERNAL"}
    )
    network = {"awsvpcConfiguration": {"subnets": box.subnets}}
    box.code_deploy("web", "web:1", task_set={"launchType": "FARGATE", "networkConfiguration": network})
    assert fire(box, uses_task_sets=True).endswith("/web:1")
