import pytest

from tests.support.ecs import Seen, target_group
from tests.support.examples import Example, dns_namespace, group_of, rules_of, targets_of
from tests.support.stacks import Stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]


VARIANTS = """
app = {"image": image, "image_mode": "pipeline", "port": 3000, "memory": 128}
Service(
    "hosted", service_name="hosted", cluster=cluster, launch_type="EC2", network_mode="bridge",
    containers={"app": app}, tags={"team": "a"},
    load_balancer={"subnets": public_subnets, "load_balancer_args": {"idle_timeout": 300}},
    routes={"site": {
        "target_group_args": {"health_check": {"interval": 20}},
        "rule_args": {"conditions": [{"http_request_method": {"values": ["GET"]}}]},
    }},
)
Service(
    "tls", service_name="tls", cluster=cluster, subnets=subnets, containers={"app": app},
    load_balancer={"type": "network", "internal": True, "certificate": config.require("certificate")},
    routes={"main": {"listener_port": 8443, "health_check_path": "/up"}},
    strategy={"type": "blue_green", "bake_minutes": 0},
)
"""


def is_orders(call):
    return call.params["service"].endswith("orders")


def groups_by_port(seen):
    return {found["containerPort"]: found["targetGroupArn"] for found in seen.service["loadBalancers"]}


def test_shared_routes_and_discovery_outlast_a_release_and_a_port_changes_in_one_deployment(
    live_box, tmp_path
):
    box, elb = live_box, live_box.client("elbv2")
    namespace, given = dns_namespace(box), target_group(box, "legacy")
    example = Example(
        box,
        tmp_path,
        "traffic",
        namespace_arn=namespace["Arn"],
        namespace_id=namespace["Id"],
        target_group=given,
    )
    assert example.up_with_policies().outputs == {"url": "http://www.example.com"}
    web, legacy, orders, cache = (Seen(box, name) for name in ("web", "legacy", "orders", "cache"))
    (balancer,) = elb.describe_load_balancers()["LoadBalancers"][0]["SecurityGroups"]

    groups = groups_by_port(web)
    rules = {rule["Priority"]: rule for rule in elb.describe_rules(ListenerArn=box.listener_arn)["Rules"]}
    assert rules["20"]["Conditions"][0]["HostHeaderConfig"]["Values"] == ["www.example.com"]
    assert [rules[n]["Actions"][0]["TargetGroupArn"] for n in ("20", "10")] == [groups[3000], groups[9000]]
    assert targets_of(box, groups[3000]) == [(3000, "healthy")] * 2
    attributes = elb.describe_target_group_attributes(TargetGroupArn=groups[3000])["Attributes"]
    assert {"Key": "deregistration_delay.timeout_seconds", "Value": "30"} in attributes
    assert web.service["healthCheckGracePeriodSeconds"] == 60
    assert rules_of(box, group_of(web)) == {(3000, 3000, balancer), (9000, 9000, balancer)}
    assert (groups_by_port(legacy), rules_of(box, group_of(legacy))) == (
        {8080: given},
        {(8080, 8080, balancer)},
    )
    assert orders.service["deployments"][0]["serviceConnectConfiguration"]["services"] == [
        {
            "portName": "orders",
            "discoveryName": "orders",
            "clientAliases": [{"port": 80, "dnsName": "orders"}],
        }
    ]
    assert rules_of(box, group_of(orders)) == {(5000, 5000, group_of(web))}
    (registered,) = box.client("servicediscovery").list_services()["Services"]
    assert (registered["Name"], cache.service["serviceRegistries"][0]["registryArn"]) == (
        "cache",
        registered["Arn"],
    )
    assert rules_of(box, group_of(cache)) == {(6379, 6379, group_of(web))}
    assert [seen.history[1] for seen in (web, legacy, orders, cache)] == [2] * 4  # The empty one, and ours.

    release = example.release("web", "legacy", "orders", "cache")
    example.assert_nothing_to_do()

    # A port change that fails leaves the old tasks reachable.
    crashing = ('"ports": [{"name": "http"', '"command": ["false"], "ports": [{"name": "http"')
    example.edit(('"port": 3000', '"port": 3001'), crashing)
    example.up(expect_failure=True)
    box.settle()
    assert (3000, 3000, balancer) in rules_of(box, group_of(web))
    assert targets_of(box, groups[3000]) == [(3000, "healthy")] * 2

    # The port, the subnets and the memory change together, and so does a Service Connect port.
    example.edit(crashing[::-1], ("memory=512", "memory=1024"), ('"port": 5000', '"port": 5001'))
    example.set_config("subnets", ",".join(box.subnets[1:]))
    history, orders_history, when_closed = web.history, orders.history, []

    def note_targets(call):
        when_closed.append(targets_of(box, groups[3000]))

    box.faults.before("ec2:RevokeSecurityGroupIngress", note_targets, times=None)
    opened = []
    box.faults.before("UpdateService", lambda: opened.extend(rules_of(box, group_of(orders))), when=is_orders)
    example.up()
    assert {port for port, _, _ in opened} == {5000, 5001}
    assert (web.since(history), orders.since(orders_history)) == ((1, 1), (1, 1))
    assert groups_by_port(web) == {3001: groups[3000], 9000: groups[9000]}
    assert when_closed == [[(3001, "healthy")] * 2] * 2
    assert rules_of(box, group_of(web)) == {(3001, 3001, balancer), (9000, 9000, balancer)}
    assert set(web.service["networkConfiguration"]["awsvpcConfiguration"]["subnets"]) == set(box.subnets[1:])
    assert (web.revision["memory"], web.digests()) == ("1024", [release.digest] * 2)


def test_own_load_balancers_serve_https_and_tcp_and_open_only_what_they_need(live_box, tmp_path):
    box, elb, dns, acm = live_box, *map(live_box.client, ("elbv2", "route53", "acm"))
    zone = dns.create_hosted_zone(Name="example.com", CallerReference="1")["HostedZone"]["Id"].rpartition(
        "/"
    )[2]
    given = acm.request_certificate(DomainName="office.example.com", ValidationMethod="DNS")["CertificateArn"]
    settings = {"domain": "shop.example.com", "zone_id": zone, "certificate": given}
    example = Example(box, tmp_path, "load-balancers", public_subnets=",".join(box.subnets[1:]), **settings)
    box.add_hosts(1)
    example.append(VARIANTS)
    outputs = example.up_with_policies().outputs
    shop, office = Seen(box, "shop"), Seen(box, "back-office")

    def balancer_of(prefix):
        found = elb.describe_load_balancers()["LoadBalancers"]
        (balancer,) = (one for one in found if one["LoadBalancerName"].startswith(prefix))
        listeners = elb.describe_listeners(LoadBalancerArn=balancer["LoadBalancerArn"])["Listeners"]
        return balancer, balancer["SecurityGroups"][0], {listener["Port"]: listener for listener in listeners}

    balancer, group, listeners = balancer_of("shop")
    assert (outputs["shop"], balancer["Scheme"]) == ("https://shop.example.com", "internet-facing")
    assert listeners[80]["DefaultActions"][0]["RedirectConfig"]["Protocol"] == "HTTPS"
    issued = acm.describe_certificate(CertificateArn=listeners[443]["Certificates"][0]["CertificateArn"])
    challenge = issued["Certificate"]["DomainValidationOptions"][0]["ResourceRecord"]
    records = {
        found["Type"]: found
        for found in dns.list_resource_record_sets(HostedZoneId=zone)["ResourceRecordSets"]
    }
    assert records["CNAME"]["ResourceRecords"] == [{"Value": challenge["Value"]}]
    assert records["A"]["AliasTarget"]["DNSName"].rstrip(".") == balancer["DNSName"]
    assert rules_of(box, group) == {(80, 80, "0.0.0.0/0"), (443, 443, "0.0.0.0/0")}
    assert rules_of(box, group, egress=True) == {(3000, 3000, group_of(shop))}
    assert rules_of(box, group_of(shop)) == {(3000, 3000, group)}

    _, group, listeners = balancer_of("back")
    assert (list(listeners), listeners[443]["Certificates"][0]["CertificateArn"]) == ([443], given)
    assert rules_of(box, group) == {(443, 443, "203.0.113.0/24")}
    rules = elb.describe_rules(ListenerArn=listeners[443]["ListenerArn"])["Rules"]
    forwarded = {rule["Priority"]: rule["Actions"][0].get("TargetGroupArn") for rule in rules}
    assert forwarded == {
        "100": groups_by_port(office)[4000],
        "50000": groups_by_port(office)[3000],
        "default": None,
    }

    balancer, group, listeners = balancer_of("broke")
    assert (balancer["Type"], balancer["Scheme"], listeners[5672]["Protocol"]) == (
        "network",
        "internal",
        "TCP",
    )
    assert outputs["broker"] == f"tcp://{balancer['DNSName']}:5672"
    assert rules_of(box, group) == {(5672, 5672, "172.31.0.0/16")}
    assert targets_of(box, listeners[5672]["DefaultActions"][0]["TargetGroupArn"]) == [(5672, "healthy")]

    _, group, listeners = balancer_of("hoste")
    assert {port: listener["Protocol"] for port, listener in listeners.items()} == {80: "HTTP"}
    assert rules_of(box, group, egress=True) == {(32768, 65535, "172.31.0.0/16")}
    hosted = groups_by_port(Seen(box, "hosted"))[3000]
    (hosted,) = elb.describe_target_groups(TargetGroupArns=[hosted])["TargetGroups"]
    assert (hosted["HealthCheckIntervalSeconds"], hosted["Matcher"]) == (20, {"HttpCode": "200-399"})
    assert balancer_of("tls")[2][8443]["Protocol"] == "TLS"

    example.release("shop", "back-office", "broker", "hosted", "tls")
    example.assert_nothing_to_do()


def test_two_routes_that_need_the_same_firewall_rule_are_refused_in_preview(live_box, tmp_path):
    program = f"""
        from steady_ecs import Service
        Service(
            "web", cluster="sandbox", subnets={live_box.subnets},
            containers={{"app": {{"image": "{live_box.push("app:v1").reference}", "port": 80}}}},
            routes={{name: {{"listener": "{live_box.listener_arn}", "paths": ["/" + name]}} for name in "ab"}},
        )
    """
    output = Stack(live_box, tmp_path, program).preview(expect_failure=True).output
    assert "routes.b: routes.a already opens port 80" in output
    assert "Traceback" not in output
