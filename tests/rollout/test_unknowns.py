"""Where AWS's behaviour is unknown, releases work whichever way it turns out."""

import dataclasses

import pytest

from steady_ecs_sandbox.unknowns import Unknowns
from tests.support.cli import on_service, ship, steady_ecs
from tests.support.ecs import target_group
from tests.support.quick_stack import QuickStack, pipeline_stack

DEFAULTS = dataclasses.asdict(Unknowns())


@pytest.fixture
def flipped(box, request):
    """One switch on its other setting, or none."""
    if request.param:
        setattr(box.unknowns, request.param, not DEFAULTS[request.param])


def either_way(*switches):
    return pytest.mark.parametrize("flipped", [None, *switches], indirect=True)


def every_task(box):
    ecs = box.client("ecs")
    listed = [ecs.list_tasks(cluster="sandbox", desiredStatus=status) for status in ("RUNNING", "STOPPED")]
    return ecs.describe_tasks(cluster="sandbox", tasks=[arn for one in listed for arn in one["taskArns"]])[
        "tasks"
    ]


@either_way(*DEFAULTS)
def test_the_life_of_a_service(box, flipped):
    stack = pipeline_stack(box)
    second = ship(box, "v2")
    ship(box, "v3", behaviour="crash", code=4)
    assert stack.seen.digests() == [second.digest] * 2

    stack.args["memory"] = 1024
    stack.up()
    assert (stack.seen.revision["memory"], stack.seen.digests()) == ("1024", [second.digest] * 2)

    on_service(box, "rollback")
    assert (stack.seen.revision["memory"], stack.seen.digests()) == ("1024", [stack.first.digest] * 2)
    assert stack.seen.service["deploymentConfiguration"]["deploymentCircuitBreaker"]["rollback"]

    history = stack.seen.history
    stack.args["desired_count"] = 3
    stack.up()
    box.settle()
    assert (stack.seen.since(history), len(stack.seen.tasks)) == ((0, 0), 3)


@either_way("one_call_starts_old_tasks")
def test_the_template_never_runs(box, flipped):
    pipeline_stack(box)
    assert {task["taskDefinitionArn"].rpartition("/")[2] for task in every_task(box)} == {"web:1"}


@either_way("rolls_back_to_empty", "exits_count_for_breaker", "one_call_starts_old_tasks")
def test_a_first_release_that_crashes_can_be_mended(box, flipped):
    stack = QuickStack(box, containers={"app": {"image": box.push("web:v1", "crash").reference}})
    assert "exit" in stack.up(fails=True).output
    box.settle()
    good = box.push("web:v2")
    stack.container()["image"] = good.reference
    stack.up()
    assert stack.seen.digests() == [good.digest] * 2
    assert not [task for task in every_task(box) if "-template" in task["taskDefinitionArn"]]


@either_way("inactive_revisions_deploy", "inactive_revisions_keep_tags")
def test_a_failed_release_is_undone_though_the_running_revision_was_deregistered(box, flipped):
    stack = pipeline_stack(box)
    good = ship(box, "v2")
    stack.seen.ecs.deregister_task_definition(taskDefinition=stack.seen.service["taskDefinition"])
    ship(box, "v3", behaviour="crash", code=4)
    box.settle()
    assert stack.seen.digests() == [good.digest] * 2
    assert stack.seen.container()["image"].endswith(good.digest)
    assert [one["rolloutState"] for one in stack.seen.service["deployments"]] == ["COMPLETED"]


@either_way("inactive_revisions_deploy", "inactive_revisions_keep_tags")
def test_a_rollback_after_a_tool_that_deregisters(box, flipped):
    stack = pipeline_stack(box)
    good = ship(box, "v2")
    stack.seen.deploy({"app": box.push("web:v3").reference})
    on_service(box, "rollback")
    assert stack.seen.digests() == [good.digest] * 2


@either_way("inactive_revisions_deploy")
def test_a_moved_tag_is_redeployed_on_a_deregistered_revision(box, flipped):
    first = box.push("web:stable")
    stack = QuickStack(box, containers={"app": {"image": first.reference, "image_mode": "floating"}})
    stack.up()
    stack.seen.ecs.deregister_task_definition(taskDefinition=stack.seen.service["taskDefinition"])
    moved = box.push("web:stable")
    steady_ecs(box, "redeploy", "--cluster", "sandbox", moved.reference)
    assert stack.seen.digests() == [moved.digest] * 2


@either_way("update_keeps_volumes")
def test_a_service_with_a_managed_volume_is_released(box, flipped):
    volumes = [{"name": "data", "managedEBSVolume": {"roleArn": "volumes", "sizeInGiB": 1}}]
    stack = pipeline_stack(
        box,
        app={"mounts": {"/data": "data"}},
        task_definition={"volumes": [{"name": "data", "configuredAtLaunch": True}]},
        settings={"volumeConfigurations": volumes},
    )
    image = ship(box, "v2")
    assert stack.seen.digests() == [image.digest] * 2
    on_service(box, "rollback")
    assert stack.seen.service["deployments"][0]["volumeConfigurations"] == volumes


@either_way("blue_green_swaps_groups")
def test_blue_green_releases_leave_nothing_for_the_next_up(box, flipped):
    blue, green = target_group(box, "blue"), target_group(box, "green")
    rule = box.client("elbv2").describe_rules(ListenerArn=box.listener_arn)["Rules"][0]["RuleArn"]
    advanced = {"alternateTargetGroupArn": green, "productionListenerRule": rule, "roleArn": "traffic"}
    balancer = {"targetGroupArn": blue, "containerName": "app", "containerPort": 3000}
    stack = pipeline_stack(
        box,
        settings={"loadBalancers": [{**balancer, "advancedConfiguration": advanced}]},
        service={"deploymentConfiguration": {"strategy": "BLUE_GREEN", "bakeTimeInMinutes": 0}},
    )
    for tag in ("v2", "v3"):
        image, history = ship(box, tag), stack.seen.history
        stack.up()
        assert (stack.seen.since(history), stack.seen.digests()) == ((0, 0), [image.digest] * 2)
