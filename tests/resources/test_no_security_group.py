"""An Output that resolves to no security group is treated as a plain empty list is."""

import pulumi
import pytest

from steady_ecs import Service
from tests.support.mocks import Echo, run_mocked


class WithRange(Echo):
    def call(self, args):
        return {"cidrBlock": "10.0.0.0/16", "vpcId": "vpc-1"}


def declare(groups, **arguments):
    containers = {"app": {"image": "nginx:1.27", "port": 80}}
    return run_mocked(
        lambda: Service(
            "web",
            cluster="c",
            subnets=["a", "b"],
            containers=containers,
            security_groups=groups(),
            **arguments,
        ),
        WithRange(),
    )


def test_a_file_system_cannot_admit_it():
    volumes = {"v": {"efs": {"file_system": "f", "security_group": "sg"}}}
    with pytest.raises(pulumi.RunError, match=r"volumes\.v\.efs\.security_group: security_groups is empty"):
        declare(lambda: pulumi.Output.from_input([]), volumes=volumes)


@pytest.mark.parametrize(("groups", "target"), [([], "cidrIpv4"), (["sg-1"], "referencedSecurityGroupId")])
def test_the_load_balancer_reaches_the_tasks_in_the_same_way(groups, target):
    plain, late = (
        declare(given, load_balancer={"internal": True}).inputs("SecurityGroupEgressRule")
        for given in (lambda: groups, lambda: pulumi.Output.from_input(groups))
    )
    assert late == plain and all(target in rule for rule in late.values()) and late
