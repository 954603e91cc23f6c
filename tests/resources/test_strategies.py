import pytest

from tests.support.ecs import Seen
from tests.support.examples import Example, grants_of, targets_of

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def weights_of(box, name):
    rules = box.client("elbv2").describe_rules(ListenerArn=box.listener_arn)["Rules"]
    (action,) = next(rule for rule in rules if f"/{name}/*" in str(rule["Conditions"]))["Actions"]
    listed = action.get("ForwardConfig", {}).get("TargetGroups") or [action]
    return {entry["TargetGroupArn"]: entry.get("Weight", 1) for entry in listed}


def serving(box, name):
    (group,) = (arn for arn, weight in weights_of(box, name).items() if weight)
    assert targets_of(box, group) == [(3000, "healthy")] * 2
    return group


def newest(box, family, image=None):
    """The family's newest revision, or a copy of it with another image, as a controller's pipeline makes."""
    ecs = box.client("ecs")
    found = ecs.describe_task_definition(taskDefinition=family)["taskDefinition"]
    if image is None:
        return found
    found["containerDefinitions"][0]["image"] = image.reference
    accepted = ecs.meta.service_model.shape_for("RegisterTaskDefinitionRequest").members
    return ecs.register_task_definition(**{k: v for k, v in found.items() if k in accepted})["taskDefinition"]


def test_traffic_that_ecs_or_a_controller_moves_is_no_drift(live_box, tmp_path):
    box, watch = live_box, live_box.client("cloudwatch")
    watch.put_metric_alarm(
        AlarmName="errors",
        MetricName="Errors",
        Namespace="App",
        Statistic="Sum",
        Period=60,
        EvaluationPeriods=1,
        Threshold=1,
        ComparisonOperator="GreaterThanThreshold",
    )
    example = Example(box, tmp_path, "strategies", alarm="errors")
    first = example.up_with_policies()
    shifted = ("blue-green", "canary", "linear")
    rolling, blue_green, canary, linear = (Seen(box, name) for name in ("rolling", *shifted))
    external, code_deploy = Seen(box, "external"), Seen(box, "code-deploy")

    settings = canary.service["deploymentConfiguration"]
    assert settings["canaryConfiguration"] == {"canaryPercent": 10, "canaryBakeTimeInMinutes": 22}
    assert linear.service["deploymentConfiguration"]["linearConfiguration"]["stepPercent"] == 50
    advanced = blue_green.service["loadBalancers"][0]["advancedConfiguration"]
    granted = grants_of(box, advanced["roleArn"])
    assert granted["elasticloadbalancing:ModifyRule"]["Resource"] == [advanced["productionListenerRule"]]
    assert set(granted["elasticloadbalancing:RegisterTargets"]["Resource"]) == set(
        weights_of(box, "blue-green")
    )
    assert code_deploy.digests() == [example.first.digest] * 2
    assert (external.tasks, external.service["desiredCount"]) == ([], 2)

    before = {name: serving(box, name) for name in (*shifted, "code-deploy")}
    release = example.release("rolling", *shifted)
    (green,) = box.client("elbv2").describe_target_groups(Names=first.outputs["target_groups"][1:])[
        "TargetGroups"
    ]
    box.code_deploy(
        "code-deploy",
        newest(box, "code-deploy", release)["taskDefinitionArn"],
        target_group_arn=green["TargetGroupArn"],
    )
    task_set = {"launchType": "FARGATE", "networkConfiguration": rolling.service["networkConfiguration"]}
    box.code_deploy("external", newest(box, "external", release)["taskDefinitionArn"], task_set=task_set)
    assert all(serving(box, name) != group for name, group in before.items())
    example.assert_nothing_to_do()

    # A code change. The canary's wait alone is longer than the deadline. A rolling service turns blue/green.
    example.edit(("memory=512", "memory=1024"), ('{"alarms"', '{"type": "blue_green", "alarms"'))
    blue, history = serving(box, "rolling"), canary.history
    result = example.up()
    assert (canary.since(history), canary.digests()) == ((1, 1), [release.digest] * 2)
    assert all(serving(box, name) == before[name] for name in shifted)
    assert serving(box, "rolling") != blue
    assert serving(box, "code-deploy") == green["TargetGroupArn"]
    for seen in (external, code_deploy):
        offered = newest(box, seen.name)
        assert (offered["memory"], offered["containerDefinitions"][0]["image"]) == ("1024", release.reference)
        assert (seen.revision["memory"], seen.digests()) == ("512", [release.digest] * 2)
    assert "next deployment" in result.output
    assert example.preview().steps == []

    # An alarm rolls a deployment back, and that fails the update.
    example.edit(("memory=1024", 'memory=2048 if name == "rolling" else 1024'))
    good = serving(box, "rolling")
    box.faults.after(
        "UpdateService",
        lambda: watch.set_alarm_state(AlarmName="errors", StateValue="ALARM", StateReason="test"),
    )
    assert "alarm" in example.up(expect_failure=True).output
    box.settle()
    assert (rolling.revision["memory"], serving(box, "rolling")) == ("1024", good)

    example.edit(('{"type": "blue_green", "alarms"', '{"alarms"'))
    assert "dropping that would be an outage" in example.preview(expect_failure=True).output
