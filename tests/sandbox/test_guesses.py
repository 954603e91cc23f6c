"""Each switch for what AWS is not known to do changes what the sandbox does, and so do the guessed faults."""

import pytest
from botocore.exceptions import ClientError

both_ways = pytest.mark.parametrize("on", [True, False])


@both_ways
def test_old_tasks_after_one_call(box, web, on):
    box.unknowns.one_call_starts_old_tasks = on
    web.create(desiredCount=0)
    web.update(taskDefinition=web.register("next"), desiredCount=1)
    box.settle()
    assert len(web.tasks("STOPPED")) == on


@both_ways
def test_exits_and_the_breaker(box, web, on):
    box.unknowns.exits_count_for_breaker = on
    web.create(web.register(box.push("app:v1", "crash")), rollback=False)
    assert web.states()[0][1] == ("FAILED" if on else "IN_PROGRESS")


@both_ways
def test_unchanged_fields(box, web, on):
    box.unknowns.unchanged_fields_deploy = on
    assert len(web.update(taskDefinition=web.create())["deployments"]) == 1 + on


@both_ways
@pytest.mark.parametrize("switch", ["inactive_revisions_deploy", "rolls_back_to_empty"])
def test_candidates_for_a_rollback(box, web, switch, on):
    setattr(box.unknowns, switch, on)
    web.ecs.deregister_task_definition(taskDefinition=web.create(desiredCount=0))
    web.release()
    web.ecs.stop_service_deployment(serviceDeploymentArn=web.history()[0]["serviceDeploymentArn"])
    box.settle()
    assert web.history()[0]["status"] == ("ROLLBACK_SUCCESSFUL" if on else "ROLLBACK_FAILED")


@both_ways
def test_a_partial_configuration(box, web, on):
    box.unknowns.partial_configuration_merges = on
    web.create(rollback=True)
    updated = web.update(deploymentConfiguration={"maximumPercent": 300})
    assert updated["deploymentConfiguration"]["deploymentCircuitBreaker"]["enable"] == on


@both_ways
def test_the_tags_of_an_inactive_revision(box, web, on):
    box.unknowns.inactive_revisions_keep_tags = on
    arn = web.register("app", tags=[{"key": "a", "value": "b"}])
    web.ecs.deregister_task_definition(taskDefinition=arn)
    assert len(web.ecs.describe_task_definition(taskDefinition=arn, include=["TAGS"])["tags"]) == on


@both_ways
def test_target_groups_after_blue_green(box, web, on):
    box.unknowns.blue_green_swaps_groups = on
    blue, green = web.target_group(), web.target_group("green", attached=False)["targetGroupArn"]
    rule = box.client("elbv2").describe_rules(ListenerArn=box.listener_arn)["Rules"][0]["RuleArn"]
    advanced = {"alternateTargetGroupArn": green, "productionListenerRule": rule}
    web.create(
        web.register("app", {"portMappings": [{"containerPort": 80}]}),
        settings={"strategy": "BLUE_GREEN"},
        loadBalancers=[{**blue, "advancedConfiguration": advanced}],
    )
    assert web.describe()["loadBalancers"][0]["targetGroupArn"] == (green if on else blue["targetGroupArn"])


def test_a_misspelt_switch_is_an_error_and_reset_puts_switches_back(box):
    with pytest.raises(AttributeError):
        box.unknowns.rolls_back_to_emtpy = False
    box.unknowns.rolls_back_to_empty = False
    box.reset()
    assert box.unknowns.rolls_back_to_empty


def test_an_accepted_stop_can_fail_to_roll_back(box, web):
    web.create()
    bad = web.release("crash")
    box.faults.no_rollback_candidate()
    web.ecs.stop_service_deployment(serviceDeploymentArn=web.history()[0]["serviceDeploymentArn"])
    assert (web.history()[0]["status"], web.describe()["taskDefinition"]) == ("ROLLBACK_FAILED", bad)


def test_a_new_parameter_can_be_read_before_it_is_listed(box):
    ssm = box.client("ssm")
    box.faults.parameter_lag(10)
    ssm.put_parameter(Name="/new", Value="1", Type="String")
    assert ssm.get_parameter(Name="/new") and ssm.describe_parameters()["Parameters"] == []
    box.clock.advance(10)
    assert len(ssm.describe_parameters()["Parameters"]) == 1


def test_passing_and_expired_calls(box, web):
    box.faults.concurrent_registration()
    with pytest.raises(ClientError, match="concurrent attempts"):
        web.register("app")
    assert web.register("app").endswith(":1")
    box.faults.expire_credentials()
    for call, code in [
        (web.ecs.list_clusters, "ExpiredTokenException"),
        (box.client("sts").get_caller_identity, "ExpiredToken"),
    ]:
        with pytest.raises(ClientError, match=rf"\({code}\)"):
            call()


def test_an_image_can_crash_after_its_deployment_has_completed(box, web):
    web.create(web.register(box.push("app:v1", "crash", run_seconds=300), web.logging()))
    assert web.states()[0][1] == "COMPLETED" and web.log_lines(web.tasks()[0]) == ["Starting"]
    box.clock.advance(300)
    (task,) = web.tasks("STOPPED")
    assert task["containers"][0]["exitCode"] == 1 and web.log_lines(task)[1].startswith("Fatal")
    assert len(web.tasks()) == 1
