import pytest

from tests.support.cli import on_service, ship
from tests.support.ecs import Seen
from tests.support.examples import Example, grants_of, targets_of
from tests.support.iam import only_allowed_by
from tests.support.stacks import Stack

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


GUARDED = """
from steady_ecs import PipelineRole, Service

web = Service(
    "web",
    service_name="web",
    cluster="sandbox",
    subnets={box.subnets!r},
    desired_count=2,
    containers={{"app": {{"image": {image!r}, "image_mode": "pipeline", "port": 3000}}}},
    routes={{"site": {{"listener": {box.listener_arn!r}, "paths": ["/web/*"], "priority": 1}}}},
    strategy={strategy!r},
)
PipelineRole("release", services=[web], github_subjects=["repo:acme/web:environment:production"])
"""


def policies_of(box):
    iam = box.client("iam")
    return [
        iam.get_policy_version(PolicyArn=one["Arn"], VersionId=one["DefaultVersionId"])["PolicyVersion"][
            "Document"
        ]
        for one in iam.list_policies(Scope="Local")["Policies"]
    ]


def test_one_line_guards_a_release_and_each_guard_can_be_edited_and_removed(live_box, tmp_path):
    box, first, web = live_box, live_box.push("web:v1"), Seen(live_box)

    def program(**strategy):
        return GUARDED.format(box=box, image=first.reference, strategy={"type": "canary", **strategy})

    def alarms():
        return box.client("cloudwatch").describe_alarms()["MetricAlarms"]

    stack = Stack(box, tmp_path, program(max_error_percent=2, pause=True, step_minutes=3, bake_minutes=0))
    stack.up()
    assert [alarm["Threshold"] for alarm in alarms()] == [2, 2] and not box.calls.of(
        "ContinueServiceDeployment"
    )
    second = box.push("web:v2")
    box.push("web:bad", behaviour="errors", error_percent=20)
    with only_allowed_by(box, policies_of(box)) as denied:
        on_service(box, "deploy", "--tag", "bad", code=10)
        assert "answered with 5xx" in on_service(box, "continue", code=4).out
        assert web.digests() == [first.digest] * 2
        on_service(box, "deploy", "--tag", "v2", "--verify", "true")
    assert denied == [] and web.digests() == [second.digest] * 2

    history = web.history
    hook = {
        "target_type": "PAUSE",
        "lifecycle_stages": ["POST_SCALE_UP"],
        "timeout_configuration": {"timeout_in_minutes": 60, "action": "ROLLBACK"},
    }
    edited = {"max_error_percent": 5, "min_requests": 50, "step_percent": 20, "step_minutes": 4}
    stack.write(program(**edited, alarms=["mine"], lifecycle_hooks=[hook]))
    stack.up()
    found = web.service["deploymentConfiguration"]
    assert found["canaryConfiguration"] == {"canaryPercent": 20, "canaryBakeTimeInMinutes": 4}
    assert [one["timeoutConfiguration"]["timeoutInMinutes"] for one in found["lifecycleHooks"]] == [60]
    assert set(found["alarms"]["alarmNames"]) == {"mine", *(alarm["AlarmName"] for alarm in alarms())}
    assert [(one["Threshold"], "requests >= 50" in str(one["Metrics"])) for one in alarms()] == [
        (5, True)
    ] * 2

    stack.write(program())
    stack.up()
    found = web.service["deploymentConfiguration"]
    assert not (found.get("lifecycleHooks") or found["alarms"]["enable"] or alarms())
    assert "Continue" not in str(policies_of(box)) and web.since(history) == (0, 0)
    stack.refresh()
    assert stack.preview().steps == []
    assert ship(box, "v3").digest == web.digests()[0]
