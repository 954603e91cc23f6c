"""Tasks are seen serving whichever of their addresses the target group lists."""

import pytest

from tests.support.ecs import target_group
from tests.support.networks import ipv6_subnet
from tests.support.quick_stack import pipeline_stack


@pytest.mark.parametrize(
    ("dual_stack", "address_type"),
    [(True, "ipv4"), (True, "ipv6"), (False, "ipv6")],
)
def test_a_first_start_ends_when_its_targets_are_healthy(box, dual_stack, address_type):
    group = target_group(box, IpAddressType=address_type)
    network = {"subnets": [ipv6_subnet(box, dual_stack=dual_stack)], "assignPublicIp": "DISABLED"}
    settings = {
        "networkConfiguration": {"awsvpcConfiguration": network},
        "loadBalancers": [{"targetGroupArn": group, "containerName": "app", "containerPort": 3000}],
    }
    stack = pipeline_stack(box, settings=settings, timeout=200)
    assert stack.seen.digests() == [stack.first.digest] * 2
