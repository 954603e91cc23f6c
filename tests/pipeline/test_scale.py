import pytest

from tests.support.cli import on_service, ship, unmanaged, writes
from tests.support.ecs import target_group
from tests.support.quick_stack import pipeline_stack


def scale(box, count, *arguments, code=0):
    return on_service(box, "scale", "--count", count, *arguments, code=code)


def test_it_waits_for_tasks_to_start_and_to_stop_and_deploys_nothing(box):
    seen = unmanaged(box, app=box.push("web:v1").reference)
    history, before = seen.history, 2
    for count in (4, 1, 0, 2):
        result = scale(box, count, "--json").json
        assert (result["previous_count"], result["count"], result["tasks"]) == (before, count, count)
        assert (seen.service["runningCount"], len(seen.tasks)) == (count, count)
        before = count
    assert "already at 2 tasks" in scale(box, 2).out
    assert seen.since(history) == (0, 0)


@pytest.mark.parametrize(("declared", "after_up"), [(2, 2), (None, 3)])
def test_what_it_says_of_the_next_up_is_so(box, declared, after_up):
    stack = pipeline_stack(box, desired_count=declared)
    assert "returns to desired_count if the code gives one" in " ".join(scale(box, 3).out.split())
    stack.up()
    assert stack.seen.service["desiredCount"] == after_up


@pytest.mark.parametrize(
    ("count", "said"), [(1, "goes up to 2"), (4, "may move the count"), (6, "goes down to 5")]
)
def test_it_says_what_the_autoscaler_will_do(box, count, said):
    stack = pipeline_stack(box)
    stack.seen.autoscale(3, minimum=2, maximum=5)
    result = scale(box, count, "--json").json
    assert result["autoscaler"] == {"minimum": 2, "maximum": 5, "suspended": []}
    assert said in result["notes"][0] and "leaves the count alone" in result["notes"][1]
    assert stack.preview().changed == []


def test_an_autoscaler_that_cannot_be_read_does_not_stop_it(box):
    stack = pipeline_stack(box)
    box.faults.deny("DescribeScalableTargets")
    assert "is unknown" in scale(box, 3, "--json").json["notes"][0]
    assert len(stack.seen.tasks) == 3


def test_tasks_that_find_no_room_are_diagnosed_and_the_count_stays(box):
    stack = pipeline_stack(box)
    box.faults.no_capacity()
    assert scale(box, 4, "--timeout", 120, "--json", code=7).json["diagnosis"]["cause"] == "no-capacity"
    assert stack.seen.service["desiredCount"] == 4


def test_added_tasks_that_crash_after_starting_are_no_success(box):
    box.push("web:v1")
    seen = unmanaged(box, app=box.push("web:v1").reference)
    seen.deploy(edit=lambda found: found["containerDefinitions"][0].update(versionConsistency="disabled"))
    box.push("web:v1", behaviour="crash")
    assert scale(box, 4, "--json", code=5).json["diagnosis"]["cause"] == "exited"


def test_it_works_during_a_hold_and_without_waiting(box):
    stack = pipeline_stack(box)
    on_service(box, "hold")
    assert "not waiting" in scale(box, 3, "--no-wait").out
    assert (stack.seen.service["desiredCount"], len(stack.seen.tasks)) == (3, 2)


def test_it_never_rolls_a_service_that_is_left_on_a_failed_deployment(box):
    seen = unmanaged(box, app=box.push("web:v1").reference)
    seen.update(deploymentConfiguration={"deploymentCircuitBreaker": {"enable": True, "rollback": False}})
    ship(box, "v2", "--no-wait", behaviour="crash")
    box.settle()
    box.calls.clear()
    assert "steady-ecs rollback" in scale(box, 3, code=3).err
    assert writes(box) == []


def test_a_daemon_a_bad_count_and_a_dry_run_write_nothing(box):
    seen = unmanaged(box, app=box.push("web:v1").reference)
    box.add_hosts(1)
    seen.ecs.create_service(
        cluster="sandbox",
        serviceName="agent",
        taskDefinition="web",
        launchType="EC2",
        schedulingStrategy="DAEMON",
        networkConfiguration=seen.service["networkConfiguration"],
    )
    box.settle()
    box.calls.clear()
    assert "is a daemon" in on_service(box, "scale", "--count", 2, service="agent", code=3).err
    for count in (-1, 5001, "many"):
        scale(box, count, code=2)
    assert "desiredCount: 2 -> 5" in scale(box, 5, "--dry-run").out
    assert writes(box) == []


@pytest.mark.parametrize("seconds", range(0, 60, 10))
@pytest.mark.real_polls
def test_a_service_that_crashes_in_a_loop_can_be_stopped(box, seconds):
    seen = unmanaged(box, app=box.push("web:v1").reference)
    seen.deploy(edit=lambda found: found["containerDefinitions"][0].update(versionConsistency="disabled"))
    box.push("web:v1", behaviour="crash")
    seen.update(desiredCount=4)
    box.clock.advance(seconds)
    assert "went from 4 to 0 tasks" in scale(box, 0).out
    assert seen.service["runningCount"] == 0


def test_a_service_of_codedeploy_is_scaled_but_not_restarted(box):
    seen = unmanaged(box, app=box.push("web:v1").reference)
    definition = seen.revision["containerDefinitions"][0] | {"portMappings": [{"containerPort": 80}]}
    seen.ecs.register_task_definition(
        family="blue", networkMode="awsvpc", cpu="256", memory="512", containerDefinitions=[definition]
    )
    seen.ecs.create_service(
        cluster="sandbox",
        serviceName="blue",
        taskDefinition="blue",
        desiredCount=1,
        launchType="FARGATE",
        deploymentController={"type": "CODE_DEPLOY"},
        loadBalancers=[{"targetGroupArn": target_group(box), "containerName": "app", "containerPort": 80}],
        networkConfiguration=seen.service["networkConfiguration"],
    )
    box.settle()
    for count in (3, 2):
        assert on_service(box, "scale", "--count", count, "--json", service="blue").json["tasks"] == count
    assert "CODE_DEPLOY" in on_service(box, "restart", service="blue", code=3).err
    assert on_service(box, "status", "--json", service="blue").json["diagnosis"] is None
