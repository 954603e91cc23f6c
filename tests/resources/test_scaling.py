import pytest

from tests.support.ecs import Seen
from tests.support.examples import Example

pytestmark = [pytest.mark.engine, pytest.mark.slow]


class Autoscaler:
    def __init__(self, box, service):
        self.client = box.client("application-autoscaling")
        self.of = {"ServiceNamespace": "ecs", "ResourceId": f"service/sandbox/{service}"}

    @property
    def range(self):
        reply = self.client.describe_scalable_targets(
            ServiceNamespace="ecs", ResourceIds=[self.of["ResourceId"]]
        )
        (target,) = reply["ScalableTargets"]
        return target["MinCapacity"], target["MaxCapacity"]

    @property
    def policies(self):
        found = self.client.describe_scaling_policies(**self.of)["ScalingPolicies"]
        return {one["PolicyName"]: one["TargetTrackingScalingPolicyConfiguration"] for one in found}

    @property
    def actions(self):
        found = self.client.describe_scheduled_actions(**self.of)["ScheduledActions"]
        return {one["ScheduledActionName"]: one["ScalableTargetAction"] for one in found}

    def fire(self, name):
        dimension = "ecs:service:DesiredCount"
        self.client.register_scalable_target(**self.of, ScalableDimension=dimension, **self.actions[name])


def test_the_autoscaler_owns_the_count_and_schedules_own_the_range(live_box, tmp_path):
    box = live_box
    box.client("ecs").put_cluster_capacity_providers(
        cluster="sandbox", capacityProviders=["FARGATE", "FARGATE_SPOT"], defaultCapacityProviderStrategy=[]
    )
    empty = box.client("ecr").create_repository(repositoryName="worker")["repository"]["repositoryUri"]
    queue = box.client("sqs").create_queue(QueueName="jobs")["QueueUrl"]
    example = Example(box, tmp_path, "scaling", arm_image=f"{empty}:v1", queue=queue)
    example.up_with_policies()
    api, worker = Seen(box, "api"), Seen(box, "worker")
    for_api, for_worker = Autoscaler(box, "api"), Autoscaler(box, "worker")

    assert (len(api.tasks), for_api.range) == (2, (2, 10))
    assert {name: found["TargetValue"] for name, found in for_api.policies.items()} == {
        "cpu": 60,
        "memory": 75,
        "requests": 1200,
    }
    balancer = "/".join(box.listener_arn.split("/")[1:4])
    group = api.service["loadBalancers"][0]["targetGroupArn"].rpartition(":")[2]
    assert (
        for_api.policies["requests"]["PredefinedMetricSpecification"]["ResourceLabel"]
        == f"{balancer}/{group}"
    )
    assert for_api.actions == {
        "day": {"MinCapacity": 4, "MaxCapacity": 10},
        "night": {"MinCapacity": 2, "MaxCapacity": 10},
    }
    metrics = {
        one["Id"]: one for one in for_worker.policies["queue"]["CustomizedMetricSpecification"]["Metrics"]
    }
    assert metrics["waiting"]["MetricStat"]["Metric"]["Dimensions"] == [
        {"Name": "QueueName", "Value": "jobs"}
    ]
    # Nothing may start the worker before its first image.
    assert (worker.service["desiredCount"], for_worker.range) == (0, (0, 20))

    arm = box.push("worker:v1", platforms=["linux/arm64"])
    worker.deploy({"app": arm.reference})
    example.up()
    assert (worker.digests(), for_worker.range) == ([arm.digest], (1, 20))
    assert worker.revision["runtimePlatform"]["cpuArchitecture"] == "ARM64"
    assert sorted(worker.service["capacityProviderStrategy"], key=str) == sorted(
        [
            {"capacityProvider": "FARGATE", "weight": 1, "base": 1},
            {"capacityProvider": "FARGATE_SPOT", "weight": 3, "base": 0},
        ],
        key=str,
    )

    for_api.fire("day")
    api.update(desiredCount=6)
    release = example.release("api")
    example.release("worker", image=box.push("worker:v2", platforms=["linux/arm64"]))
    example.assert_nothing_to_do()
    assert for_api.range == (4, 10)

    # The code's own change to the range still arrives, and a new mix of capacity deploys once.
    example.edit(('"max": 10', '"max": 12'), ('"weight": 3', '"weight": 9'))
    history, worker_history = api.history, worker.history
    example.up()
    assert (for_api.range, len(api.tasks), api.since(history)) == ((2, 12), 6, (0, 0))
    assert max(one["weight"] for one in worker.service["deployments"][0]["capacityProviderStrategy"]) == 9
    assert worker.since(worker_history)[1] == 1

    # ECS drops the autoscaler with the service.
    resources = example.export()["deployment"]["resources"]
    (urn,) = (one["urn"] for one in resources if one["urn"].endswith("aws:ecs/service:Service::api"))
    created = api.service["createdAt"]
    example.edit(('    "api",\n', '    "api",\n    replacement="stop_first",\n'))
    example.up(replace=[urn])
    assert api.service["createdAt"] > created
    assert (for_api.range, len(for_api.policies), len(for_api.actions)) == ((2, 12), 3, 2)
    assert api.digests() == [release.digest] * 6

    example.destroy()
    assert for_api.client.describe_scalable_targets(ServiceNamespace="ecs")["ScalableTargets"] == []
