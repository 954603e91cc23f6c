"""Updates of `aws.ecs.Service` that pulumi-aws would get wrong without help."""

import json

import pytest

from tests.support.cli import on_service
from tests.support.ecs import Seen
from tests.support.examples import dns_namespace
from tests.support.stacks import Stack

pytestmark = pytest.mark.engine

PROGRAM = """
    import json, os
    from steady_ecs import Service

    Service("web", service_name="web", cluster="sandbox", **json.loads(os.environ["ARGUMENTS"]))
"""
SPOT = [{"name": "FARGATE", "base": 1}, {"name": "FARGATE_SPOT", "weight": 3}]


class Web(Stack):
    def __init__(self, box, directory, **app):
        super().__init__(box, directory, PROGRAM)
        self.image = box.push("web:v1").reference
        containers = {"app": {"image": self.image, **app}}
        self._base = {
            "containers": containers,
            "assign_public_ip": True,
            "log_group": False,
            "task_role": False,
        }
        self.seen = Seen(box)

    def declare(self, **arguments):
        self.env["ARGUMENTS"] = json.dumps(self._base | arguments)
        return self

    def strategy(self):
        found = self.seen.service.get("capacityProviderStrategy", [])
        return {item["capacityProvider"]: item["weight"] for item in found}

    def assert_settled(self):
        assert (self.refresh().changes.get("delete"), self.preview().changes) == (None, {})


def test_a_hold_outlasts_a_refresh_and_a_change_of_tags(live_box, tmp_path):
    web = Web(live_box, tmp_path)
    web.declare().up()
    on_service(live_box, "hold", "--reason", "incident")
    before = web.seen.history
    output = web.declare(memory=1024, tags={"team": "a"}).up(refresh=True, expect_failure=True).output
    assert "is on hold" in output
    tags = {tag["key"]: tag["value"] for tag in web.seen.service["tags"]}
    assert (tags["steady-ecs:hold"], tags["team"], web.seen.since(before)) == ("incident", "a", (0, 0))
    on_service(live_box, "release")
    web.up()
    assert web.seen.revision["memory"] == "1024"
    assert "steady-ecs:hold" not in {tag["key"] for tag in web.seen.service["tags"]}


@pytest.mark.slow
def test_capacity_providers_are_added_changed_and_removed_in_place(live_box, tmp_path):
    live_box.client("ecs").put_cluster_capacity_providers(
        cluster="sandbox", capacityProviders=["FARGATE", "FARGATE_SPOT"], defaultCapacityProviderStrategy=[]
    )
    web = Web(live_box, tmp_path)
    web.declare().up()
    created, before = web.seen.service["createdAt"], web.seen.history

    on_service(live_box, "hold")
    assert "is on hold" in web.declare(capacity_providers=SPOT).up(expect_failure=True).output
    assert (web.strategy(), web.seen.since(before)) == ({}, (0, 0))
    on_service(live_box, "release")
    web.up()
    assert (web.strategy(), web.seen.since(before)) == ({"FARGATE": 1, "FARGATE_SPOT": 3}, (0, 1))
    assert [found["rolloutState"] for found in web.seen.service["deployments"]] == ["COMPLETED"]
    web.assert_settled()

    # A field that starts no deployment still starts none.
    web.declare(capacity_providers=SPOT, health_check_grace=90).up()
    assert (web.seen.service["healthCheckGracePeriodSeconds"], web.seen.since(before)) == (90, (0, 1))

    assert "replace" not in web.declare(health_check_grace=90).preview().changes
    web.up()
    assert (web.strategy(), web.seen.since(before)) == ({"FARGATE": 1}, (0, 2))
    assert [task["launchType"] for task in web.seen.tasks] == ["FARGATE"]
    web.assert_settled()
    web.declare(health_check_grace=30).up()
    assert (web.seen.service["createdAt"], web.seen.since(before)) == (created, (0, 2))


def test_only_the_timeout_that_was_written_reaches_a_tcp_endpoint(live_box, tmp_path):
    web = Web(live_box, tmp_path, ports=[{"port": 5432, "name": "db"}])
    endpoints = {"db": {"endpoint_args": {"timeout": {"idle_timeout_seconds": 600}}}}
    web.declare(service_connect={"namespace": dns_namespace(live_box)["Arn"], "endpoints": endpoints}).up()
    (endpoint,) = web.seen.service["deployments"][0]["serviceConnectConfiguration"]["services"]
    assert endpoint["timeout"] == {"idleTimeoutSeconds": 600}
    assert web.preview().changes == {}


def test_the_new_arguments_declare_what_their_pass_throughs_did(live_box, tmp_path):
    web = Web(live_box, tmp_path, memory=4096, container_args={"stopTimeout": 90})
    web.declare(
        task_definition_args={"ephemeral_storage": {"size_in_gib": 40}},
        service_args={"health_check_grace_period_seconds": 45},
    ).up()
    revision = web.seen.revision
    assert (revision["cpu"], revision["memory"], revision["ephemeralStorage"]) == (
        "512",
        "4096",
        {"sizeInGiB": 40},
    )
    app = {"image": web.image, "memory": 4096, "stop_timeout": 90}
    assert (
        web.declare(containers={"app": app}, ephemeral_storage=40, health_check_grace=45).preview().changes
        == {}
    )


@pytest.mark.slow
def test_a_service_runs_on_managed_instances(live_box, tmp_path):
    ecs, role = live_box.client("ecs"), f"arn:aws:iam::{live_box.account}:role/infrastructure"
    template = {"ec2InstanceProfileArn": role, "networkConfiguration": {"subnets": live_box.subnets}}
    provider = {"infrastructureRoleArn": role, "instanceLaunchTemplate": template}
    ecs.create_capacity_provider(name="managed", cluster="sandbox", managedInstancesProvider=provider)
    web = Web(live_box, tmp_path, memory=256)
    web.declare(
        launch_type="MANAGED_INSTANCES",
        capacity_providers=[{"name": "managed"}],
        subnets=live_box.subnets,
        assign_public_ip=False,
    ).up()
    assert web.seen.revision["requiresCompatibilities"] == ["MANAGED_INSTANCES"]
    assert [task["launchType"] for task in web.seen.tasks] == ["MANAGED_INSTANCES"]
    web.assert_settled()


NEIGHBOURS = """
    import os
    from steady_ecs import Service

    shared = {"cluster": "sandbox", "assign_public_ip": True, "log_group": False, "task_role": False}
    app = {"image": os.environ["IMAGE"]}
    web = Service("web", service_name="web", containers={"app": app | {"port": 80}}, load_balancer={}, **shared)
    route = {"listener": web.load_balancer.listeners[80].arn, "paths": ["/api/*"]}
    Service("api", service_name="api", containers={"app": app | {"port": 3000}}, routes={"api": route}, **shared)
"""


@pytest.mark.slow
def test_a_second_service_gets_traffic_from_the_first_ones_load_balancer(live_box, tmp_path):
    stack = Stack(live_box, tmp_path, NEIGHBOURS)
    stack.up(env={"IMAGE": live_box.push("web:v1").reference})
    elb, api = live_box.client("elbv2"), Seen(live_box, "api").service
    (target,) = elb.describe_target_groups(TargetGroupArns=[api["loadBalancers"][0]["targetGroupArn"]])[
        "TargetGroups"
    ]
    (balancer,) = elb.describe_load_balancers(LoadBalancerArns=target["LoadBalancerArns"])["LoadBalancers"]
    (group,) = live_box.client("ec2").describe_security_groups(GroupIds=balancer["SecurityGroups"])[
        "SecurityGroups"
    ]
    reached = {
        (rule.get("FromPort"), pair["GroupId"])
        for rule in group["IpPermissionsEgress"]
        for pair in rule["UserIdGroupPairs"]
    }
    assert (3000, *api["networkConfiguration"]["awsvpcConfiguration"]["securityGroups"]) in reached
    (listener,) = elb.describe_listeners(LoadBalancerArn=balancer["LoadBalancerArn"])["Listeners"]
    rules = [
        rule
        for rule in elb.describe_rules(ListenerArn=listener["ListenerArn"])["Rules"]
        if not rule["IsDefault"]
    ]
    first = min(rules, key=lambda rule: int(rule["Priority"]))
    assert first["Actions"][0]["TargetGroupArn"] == target["TargetGroupArn"]
