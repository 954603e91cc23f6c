"""Mistakes that show only once Outputs have resolved, and the rules that a service's parts register."""

import json

import pulumi
import pytest
from pulumi import Output

from steady_ecs import Service, load_task_definition
from tests.support.mocks import Echo, run_mocked

APP = {"image": "nginx:1.27", "port": 80}
WEB = {"cluster": "main", "subnets": ["a", "b"], "containers": {"app": APP}}


class WithVpc(Echo):
    def call(self, args):
        return {"cidrBlock": "10.0.0.0/16"} if args.token.endswith(":getVpc") else {}


def with_two_volumes(first_group, second_group):
    groups = {"data": first_group, "media": second_group}
    volumes = {name: {"efs": {"file_system": "fs-1", "security_group": groups[name]}} for name in groups}
    Service("web", **WEB, volumes=volumes)


def test_a_mount_targets_group_is_not_opened_twice():
    mocks = run_mocked(lambda: with_two_volumes("sg-nfs", "sg-nfs"))
    assert list(mocks.inputs("SecurityGroupIngressRule")) == ["web/volumes/data"]
    with pytest.raises(pulumi.RunError, match=r"volumes\.media\.efs\.security_group: volume 'data' already"):
        run_mocked(lambda: with_two_volumes(*[Output.from_input("sg-nfs")] * 2))


def test_a_load_balancer_reaches_tasks_without_a_security_group_by_the_vpcs_range():
    mocks = run_mocked(
        lambda: Service("web", **WEB, security_groups=[], load_balancer={"internal": True}), WithVpc()
    )
    assert mocks.inputs("SecurityGroupEgressRule")["web/load-balancer/to/80"]["cidrIpv4"] == "10.0.0.0/16"


def test_a_password_in_place_of_a_firelens_secrets_name_is_refused_and_not_quoted():
    containers = {
        "app": APP | {"firelens": {"secrets": {"apikey": "hunter2!"}}},
        "router": {"image": "fluent-bit:3", "log_router": {}},
    }
    with pytest.raises(
        pulumi.RunError, match=r"containers\.app\.firelens\.secrets\.apikey: is neither"
    ) as raised:
        run_mocked(lambda: Service("web", **WEB | {"containers": containers}))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": ["TAG"]}, "values: expected a dictionary"),
        ({"values": {"TAG": ("v1",)}}, "values.TAG: must be text or a number"),
        ({"pipeline": None}, "pipeline: expected a list"),
        ({"create": None}, "create: expected a list"),
    ],
)
def test_a_wrong_option_for_a_task_file_is_named(tmp_path, options, message):
    file = tmp_path / "task.json"
    file.write_text(json.dumps({"containerDefinitions": [{"name": "app", "image": "nginx:1.27"}]}))
    with pytest.raises(pulumi.RunError, match=message):
        load_task_definition(file, **options)


@pytest.mark.parametrize("shares", [True, False])
def test_services_with_one_security_group_share_the_load_balancers_egress_rule(shares):
    def program():
        group = Output.from_input("sg-1")
        web = Service("web", **WEB, security_groups=[group], load_balancer={"internal": True})
        route = {"listener": web.load_balancer.listeners[80].arn, "paths": ["/api/*"]}
        groups = [group if shares else Output.from_input("sg-2")]
        Service("api", **WEB, security_groups=groups, routes={"api": route})

    assert len(run_mocked(program).inputs("SecurityGroupEgressRule")) == (1 if shares else 2)
