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
        containers = {"app": {"image": box.push("web:v1").reference, **app}}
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
