"""Pauses, traffic that moves in steps, and alarms on requests. "Guide" is the ECS Developer Guide."""

import json

import pytest
from botocore.exceptions import ClientError

from steady_ecs_sandbox.metric_math import evaluate
from tests.support.ecs import Seen
from tests.support.networks import pause_hook, shifting_balancer, weights_of

CANARY = {"strategy": "CANARY", "canaryConfiguration": {"canaryPercent": 10, "canaryBakeTimeInMinutes": 10}}


class Web:
    def __init__(self, box, **configuration):
        self.box, self.ecs, self.entry = box, box.client("ecs"), shifting_balancer(box, "application", 80)
        container = {
            "name": "app",
            "image": box.push("web:v1").reference,
            "portMappings": [{"containerPort": 80}],
        }
        size = {
            "cpu": "256",
            "memory": "512",
            "requiresCompatibilities": ["FARGATE"],
            "networkMode": "awsvpc",
        }
        self.ecs.register_task_definition(family="web", containerDefinitions=[container], **size)
        self.ecs.create_service(
            cluster="sandbox",
            serviceName="web",
            taskDefinition="web",
            desiredCount=2,
            launchType="FARGATE",
            networkConfiguration={"awsvpcConfiguration": {"subnets": box.subnets}},
            loadBalancers=[self.entry],
        )
        box.settle()
        self.seen = Seen(box)
        self.seen.update(deploymentConfiguration=configuration)

    def deploy(self, **behaviour):
        self.seen.deploy({"app": self.box.push("web:v2", **behaviour).reference}, wait=False)

    @property
    def deployment(self):
        newest = self.ecs.list_service_deployments(cluster="sandbox", service="web")["serviceDeployments"][0]
        reply = self.ecs.describe_service_deployments(serviceDeploymentArns=[newest["serviceDeploymentArn"]])
        return reply["serviceDeployments"][0]

    def go_on(self, **options):
        found = self.deployment
        options.setdefault("hookId", found["lifecycleHookDetails"][-1]["hookId"])
        self.ecs.continue_service_deployment(serviceDeploymentArn=found["serviceDeploymentArn"], **options)
        self.box.settle()

    @property
    def weights(self):
        return weights_of(self.box, self.entry)


def test_a_pause_holds_the_new_tasks_without_traffic_until_it_is_continued(box):
    """Guide, "Pause hooks", and a public conformance check for the id's form."""
    web = Web(box, strategy="BLUE_GREEN", lifecycleHooks=[pause_hook()])
    web.deploy()
    box.settle()
    found = web.deployment
    assert (found["status"], found["lifecycleStage"]) == ("IN_PROGRESS", "POST_TEST_TRAFFIC_SHIFT")
    assert (found["lifecycleHookDetails"][0]["status"], len(web.seen.tasks)) == ("AWAITING_ACTION", 4)
    assert web.weights == (100, 0)
    with pytest.raises(ClientError, match="must follow the format"):
        web.go_on(hookId="ecs-pause-other")
    web.go_on()
    assert (web.deployment["status"], web.weights) == ("SUCCESSFUL", (0, 100))
    with pytest.raises(ClientError, match="InvalidParameter"):
        web.go_on()


@pytest.mark.parametrize(
    ("timeout", "status"), [({}, "ROLLBACK_SUCCESSFUL"), ({"action": "CONTINUE"}, "SUCCESSFUL")]
)
def test_a_pause_expires_after_a_day(box, timeout, status):
    web = Web(box, strategy="BLUE_GREEN", lifecycleHooks=[pause_hook(timeoutConfiguration=timeout)])
    web.deploy()
    box.clock.advance(86_000)
    assert web.deployment["status"] == "IN_PROGRESS"
    box.clock.advance(2000)
    assert (web.deployment["status"], web.deployment["lifecycleHookDetails"][0]["status"]) == (
        status,
        "TIMED_OUT",
    )


def test_a_hook_before_production_traffic_pauses_each_step(box):
    steps = {"stepPercent": 40, "stepBakeTimeInMinutes": 1}
    hooks = [pause_hook("PRE_PRODUCTION_TRAFFIC_SHIFT")]
    web, seen = Web(box, strategy="LINEAR", linearConfiguration=steps, lifecycleHooks=hooks), []
    web.deploy()
    box.settle()
    while web.deployment["status"] == "IN_PROGRESS":
        seen.append(web.weights[1])
        web.go_on()
    assert seen == [0, 40, 80]


@pytest.mark.parametrize(
    ("strategy", "hook"),
    [
        ("ROLLING", pause_hook()),
        ("BLUE_GREEN", pause_hook("PRODUCTION_TRAFFIC_SHIFT")),
        ("BLUE_GREEN", pause_hook(hookTargetArn="arn")),
        ("BLUE_GREEN", {"lifecycleStages": ["PRE_SCALE_UP"]}),
    ],
)
def test_what_a_hook_cannot_be(box, strategy, hook):
    with pytest.raises(ClientError, match="hook"):
        Web(box, strategy=strategy, lifecycleHooks=[hook])


@pytest.mark.parametrize(("of_the_group", "status"), [(True, "ROLLBACK_IN_PROGRESS"), (False, "IN_PROGRESS")])
def test_an_alarm_sees_a_canarys_errors_only_in_its_own_target_group(box, of_the_group, status):
    web = Web(box, **CANARY, alarms={"alarmNames": ["errors"], "enable": True, "rollback": True})
    balancer = box.client("elbv2").describe_load_balancers(Names=["application"])["LoadBalancers"][0]
    dimensions = {"LoadBalancer": balancer["LoadBalancerArn"].partition(":loadbalancer/")[2]}
    if of_the_group:
        dimensions["TargetGroup"] = web.entry["advancedConfiguration"]["alternateTargetGroupArn"].rpartition(
            ":"
        )[2]

    def query(name, metric):
        listed = [{"Name": key, "Value": value} for key, value in dimensions.items()]
        found = {"Namespace": "AWS/ApplicationELB", "MetricName": metric, "Dimensions": listed}
        return {"Id": name, "ReturnData": False, "MetricStat": {"Metric": found, "Period": 60, "Stat": "Sum"}}

    queries = [query("all", "RequestCount"), query("bad", "HTTPCode_Target_5XX_Count")]
    alarm = {"AlarmName": "errors", "EvaluationPeriods": 1, "ComparisonOperator": "GreaterThanThreshold"}
    watch = box.client("cloudwatch")
    with pytest.raises(ClientError, match="exactly one"):
        watch.put_metric_alarm(**alarm, Threshold=20, Metrics=queries)
    share = {"Id": "share", "Expression": "100 * bad / all", "ReturnData": True}
    watch.put_metric_alarm(**alarm, Threshold=20, Metrics=[*queries, share])
    web.deploy(behaviour="errors", error_percent=50)
    began = box.clock.monotonic()
    while box.clock.monotonic() < began + 400 and web.deployment["status"] == "IN_PROGRESS":
        box.clock.advance(5)
    assert web.deployment["status"] == status
    if of_the_group:
        (found,) = watch.describe_alarms()["MetricAlarms"]
        assert web.deployment["alarms"]["triggeredAlarmNames"] == ["errors"] and web.weights == (100, 0)
        assert json.loads(found["StateReasonData"])["recentDatapoints"] == [pytest.approx(50, abs=5)]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("none + two", 2),
        ("none + none", None),
        ("two / none", None),
        ("FILL(none, 7)", 7),
        ("IF(two > 1 AND none > 1, 5, 6)", 6),
        ("IF(two > 5 || two == 2, 5)", 5),
        ("MAX([none, two, 1])", 2),
    ],
)
def test_metric_math_on_missing_values(expression, value):
    """CloudWatch User Guide, "Using metric math"."""
    assert evaluate(expression, {"two": 2, "none": None}.get) == value
