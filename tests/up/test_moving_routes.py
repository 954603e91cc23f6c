"""Edits that give a route another listener, through the real engine."""

import pytest

from tests.support.ecs import Seen
from tests.support.stacks import Stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]

NOT_FOUND = {
    "Type": "fixed-response",
    "FixedResponseConfig": {"StatusCode": "404", "ContentType": "text/plain"},
}


@pytest.fixture
def up(live_box, tmp_path):
    stack = Stack(live_box, tmp_path, "")
    images = {tag: live_box.push(f"web:{tag}").reference for tag in ("v1", "v2", "v3")}

    def run(tag, *, fails=False, previews=False, refresh=False, **arguments):
        containers = {"app": {"image": images[tag], "port": 3000}}
        where = {"service_name": "web", "cluster": "sandbox", "subnets": live_box.subnets}
        stack.write(
            f"from steady_ecs import Service\nService('web', containers={containers}, **{where | arguments})"
        )
        return (stack.preview if previews else stack.up)(
            expect_failure=fails, **({"refresh": True} if refresh else {})
        )

    return run


def new_listener(box, *, on_another_balancer):
    elb = box.client("elbv2")
    balancer = elb.describe_listeners(ListenerArns=[box.listener_arn])["Listeners"][0]["LoadBalancerArn"]
    if on_another_balancer:
        group = box.client("ec2").create_security_group(GroupName="other", Description="-", VpcId=box.vpc_id)
        made = elb.create_load_balancer(Name="other", Subnets=box.subnets, SecurityGroups=[group["GroupId"]])
        balancer = made["LoadBalancers"][0]["LoadBalancerArn"]
    made = elb.create_listener(
        LoadBalancerArn=balancer, Protocol="HTTP", Port=8080, DefaultActions=[NOT_FOUND]
    )
    return made["Listeners"][0]["ListenerArn"]


def route(listener):
    return {"site": {"listener": listener, "paths": ["/shop/*"], "priority": 10}}


def targets_behind(box, listener):
    """How many targets the groups have to which the listener sends requests."""
    elb = box.client("elbv2")
    actions = [
        action for rule in elb.describe_rules(ListenerArn=listener)["Rules"] for action in rule["Actions"]
    ]
    forwards = [action for action in actions if action["Type"] == "forward"]
    entries = [
        one for action in forwards for one in action.get("ForwardConfig", {}).get("TargetGroups") or [action]
    ]
    groups = [entry["TargetGroupArn"] for entry in entries if entry.get("Weight", 1)]
    return sum(
        len(elb.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]) for arn in groups
    )


def test_a_new_rule_under_blue_green_forwards_to_the_group_that_serves(live_box, up):
    strategy = {"type": "blue_green", "bake_minutes": 0}
    up("v1", routes=route(live_box.listener_arn), strategy=strategy)
    up("v2", routes=route(live_box.listener_arn), strategy=strategy)
    listener = new_listener(live_box, on_another_balancer=False)
    up("v3", routes=route(listener), strategy=strategy, before_rollout={"command": ["false"]}, fails=True)
    assert targets_behind(live_box, listener) == 1


def test_a_route_moves_to_another_load_balancer_only_with_stop_first(live_box, up):
    up("v1", routes=route(live_box.listener_arn))
    listener = new_listener(live_box, on_another_balancer=True)
    refused = up("v1", routes=route(listener), previews=True, fails=True)
    assert "routes.site: moves to another load balancer, with downtime" in refused.output
    accepted = up("v1", routes=route(listener), replacement="stop_first")
    assert "warning: routes.site moves to another load balancer" in accepted.output
    assert (targets_behind(live_box, live_box.listener_arn), targets_behind(live_box, listener)) == (0, 1)


@pytest.mark.parametrize("kind", ["application", "network"])
def test_the_services_own_load_balancer_can_be_replaced(live_box, up, kind):
    balancer = {"type": kind, "subnets": live_box.subnets}
    routes = {"site": {"listener_port": 80} if kind == "network" else {}}
    up("v1", load_balancer=balancer, routes=routes)
    created_at = Seen(live_box).service["createdAt"]
    up("v1", load_balancer=balancer | {"internal": True}, routes=routes, replacement="stop_first")
    elb = live_box.client("elbv2")
    (own,) = (
        one for one in elb.describe_load_balancers()["LoadBalancers"] if "web" in one["LoadBalancerName"]
    )
    (listener,) = elb.describe_listeners(LoadBalancerArn=own["LoadBalancerArn"])["Listeners"]
    assert (own["Scheme"], targets_behind(live_box, listener["ListenerArn"])) == ("internal", 1)
    assert Seen(live_box).service["createdAt"] == created_at


def test_a_priority_that_another_route_still_has_is_refused_in_preview(live_box, up):
    def routes(first, second):
        other = {"paths": ["/*"], "priority": second, "load_balancer_security_group": False}
        site = route(live_box.listener_arn)["site"]
        return {"shop": site | {"priority": first}, "rest": site | other}

    up("v1", routes=routes(20, 10))
    swapped = up("v1", routes=routes(10, 20), previews=True, fails=True)
    assert "Move one of them to a free priority" in swapped.output
    same = up("v1", routes=routes(7, 7), previews=True, fails=True)
    assert "routes.shop.priority: route 'rest' also has 7" in same.output
    up("v1", routes=routes(5, 10))


FAILING = {"before_rollout": {"command": ["false"]}, "fails": True}


def test_a_failed_change_to_blue_green_can_be_reverted(live_box, up):
    routes = route(live_box.listener_arn)
    up("v1", routes=routes)
    up("v2", routes=routes, strategy={"type": "blue_green", "bake_minutes": 0}, **FAILING)
    up("v1", routes=routes)
    assert len(live_box.client("elbv2").describe_target_groups()["TargetGroups"]) == 1
    assert targets_behind(live_box, live_box.listener_arn) == 1
    assert up("v1", routes=routes, previews=True, refresh=True).changes == {}


def test_a_failed_change_of_security_group_is_reverted_as_the_manual_says(live_box, up):
    ec2 = live_box.client("ec2")
    old, new = (
        ec2.create_security_group(GroupName=name, Description="-", VpcId=live_box.vpc_id)["GroupId"]
        for name in ("old", "new")
    )

    def routes(group):
        return {"site": route(live_box.listener_arn)["site"] | {"load_balancer_security_group": group}}

    def admitted():
        rules = ec2.describe_security_group_rules()["SecurityGroupRules"]
        return {
            rule["ReferencedGroupInfo"]["GroupId"]: rule for rule in rules if rule.get("FromPort") == 3000
        }

    up("v1", routes=routes(old))
    up("v2", routes=routes(new), **FAILING)
    assert "InvalidPermission.Duplicate" in up("v1", routes=routes(old), fails=True).output
    assert admitted().keys() == {old, new}
    rule = admitted()[old]
    ec2.revoke_security_group_ingress(
        GroupId=rule["GroupId"], SecurityGroupRuleIds=[rule["SecurityGroupRuleId"]]
    )
    up("v1", routes=routes(old))
    assert admitted().keys() == {old}
