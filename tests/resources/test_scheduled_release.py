"""Which revision a scheduled task runs, whatever state the service is in when it fires."""

import json
from contextlib import nullcontext

import pytest

from steady_ecs.model.identity import Arn
from steady_ecs.model.overrides import task_overrides
from steady_ecs.resources.jobs.state_machine import Followed, Job, definition
from tests.support.quick_stack import QuickStack, pipeline_stack
from tests.support.state_machine import ExecutionFailed, as_cause, execute


def fire(box, uses_task_sets=False, failure=None, timeout=60, waits=False, needs_copy=False, **settings):
    followed = Followed(
        Arn("aws", "", box.region, box.account, ""), "sandbox", "web", "web", 1, uses_task_sets, ["app"]
    )
    launch = {
        "launchType": "FARGATE",
        "networkConfiguration": {"awsvpcConfiguration": {"subnets": box.subnets}},
    }
    machine = definition(
        followed,
        Job("app", task_overrides({"name": "app"}, ["report"], {}, None, None), timeout, needs_copy),
        launch | settings,
    )
    valid = box.client("stepfunctions").validate_state_machine_definition
    assert not needs_copy or valid(definition=json.dumps(machine))["diagnostics"] == []
    return execute(box, machine, failure=failure, waits=waits)["taskDefinitionArn"]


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


def stopped(own, stop_code="EssentialContainerExited"):
    """GuardDuty's agent comes first, and could not be pulled."""
    agent = {"name": "aws-guardduty-agent-AbCdEf", "reason": "CannotPullContainerError: 403 Forbidden"}
    return lambda task: as_cause(
        task | {"stopCode": stop_code, "containers": [agent, {"name": "app", **own}]}
    )


def test_the_command_is_judged_by_its_own_container(box):
    released = pipeline_stack(box).seen.service["taskDefinition"]
    assert fire(box, failure=stopped({"exitCode": 0})) == released
    for failure in (stopped({"exitCode": 1}), stopped({}), stopped({"exitCode": 0}, "UserInitiated")):
        with pytest.raises(ExecutionFailed, match=r"States\.TaskFailed"):
            fire(box, failure=failure)
    for error in ("ECS.AccessDeniedException", "States.Timeout", "States.TaskFailed"):
        with pytest.raises(ExecutionFailed, match=error):
            fire(box, failure=lambda _, error=error: (error, "A sentence, and no JSON."))


def test_the_task_gets_a_volume_like_the_services(box):
    tags = [{"resourceType": "volume", "propagateTags": "SERVICE"}]
    ebs = {"roleArn": f"arn:aws:iam::{box.account}:role/volumes", "sizeInGiB": 20, "tagSpecifications": tags}
    volumes = [{"name": "data", "managedEBSVolume": ebs}]
    pipeline_stack(
        box,
        app={"mounts": {"/data": "data"}},
        task_definition={"volumes": [{"name": "data", "configuredAtLaunch": True}]},
        settings={"volumeConfigurations": volumes},
    )
    fire(box, volumeConfigurations=volumes)
    (sent,) = box.calls.of("RunTask")[-1].params["volumeConfigurations"]
    assert sent["managedEBSVolume"] == ebs | {"tagSpecifications": [tags[0] | {"propagateTags": "NONE"}]}


def test_a_task_that_never_began_is_tried_again_a_few_times(box):
    pipeline_stack(box)
    endings = iter([stopped({}, "TaskFailedToStart"), stopped({"exitCode": 0})])
    fire(box, failure=lambda task: next(endings)(task))
    for own, tries in (({}, 4), ({"exitCode": 143}, 1)):
        box.calls.clear()
        with pytest.raises(ExecutionFailed):
            fire(box, failure=stopped(own, "TaskFailedToStart"))
        assert len(box.calls.of("RunTask")) == tries


@pytest.mark.parametrize(
    ("policy", "is_cut_short"),
    [
        ({"enabled": True}, True),
        ({"enabled": False}, False),
        ({"enabled": True, "restartAttemptPeriod": 900}, False),
    ],
)
def test_only_a_policy_that_could_repeat_the_command_shortens_its_time(box, policy, is_cut_short):
    image = box.push("web:v1", run_seconds=400).reference
    QuickStack(box, containers={"app": {"image": image, "container_args": {"restartPolicy": policy}}}).up()
    with pytest.raises(ExecutionFailed, match="Timeout") if is_cut_short else nullcontext():
        fire(box, timeout=600, waits=True)


@pytest.mark.parametrize("sidecars", [[], ["side"]])
def test_a_long_command_runs_once_on_a_copy_of_the_release_without_its_restart_policy(box, sidecars):
    restarting = {"container_args": {"restartPolicy": {"enabled": True}}}
    images = {tag: box.push(f"web:{tag}", run_seconds=400).reference for tag in ("v1", "v2")}
    app = {"image": images["v1"], "image_mode": "pipeline", "port": 80, "environment": {"A": "$x %}"}}
    others = {
        name: {"image": box.push("side:v1", run_seconds=999).reference, **restarting} for name in sidecars
    }
    stack = QuickStack(box, containers={"app": app | restarting, **others})
    stack.up()
    ecs = box.client("ecs")

    def described(arn):
        return ecs.describe_task_definition(taskDefinition=arn, include=["TAGS"])

    def run():
        copy = fire(box, timeout=600, waits=True, needs_copy=True)
        expected = described(stack.seen.service["taskDefinition"])["taskDefinition"]["containerDefinitions"]
        del next(one for one in expected if one["name"] == "app")["restartPolicy"]
        assert described(copy)["taskDefinition"]["containerDefinitions"] == expected
        return copy

    assert run().endswith("/web-one-off:1") and run().endswith("/web-one-off:1")
    stack.seen.deploy({"app": images["v2"]})
    assert run().endswith("/web-one-off:2") and run().endswith("/web-one-off:2")
    for tags in (
        [{"key": "team", "value": "shop"}],
        [{"key": "aws", "value": "1"}, {"key": "a:b", "value": ""}],
    ):
        ecs.tag_resource(resourceArn=stack.seen.service["taskDefinition"], tags=tags)
        copy = run()
        assert all(tag in described(copy)["tags"] for tag in tags) and run() == copy
