"""The documented steps into and out of `Service`, within one stack."""

import shutil

import pytest

from tests.adopt.running import EXAMPLES, adopt, snapshot, tags
from tests.support.ecs import Seen
from tests.support.stacks import Stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]

# awsx's plugin is not in the sandbox. These local components have its type tokens, names and parents.
OLD_PROGRAM = """
import json
import pulumi
import pulumi_aws as aws

def service(name, cluster, parent=None, task_parent=None, **arguments):
    in_task, in_service = pulumi.ResourceOptions(parent=task_parent), pulumi.ResourceOptions(parent=parent)
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ecs-tasks.amazonaws.com"}}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    role = aws.iam.Role(name + "-execution", assume_role_policy=policy, opts=in_task)
    logs = aws.cloudwatch.LogGroup(name, opts=in_task)
    group = aws.ec2.SecurityGroup(name + "-sg", opts=in_service)
    options = {"awslogs-group": logs.name, "awslogs-region": "us-east-1", "awslogs-stream-prefix": "app"}
    app = {"name": "app", "image": IMAGE, "logConfiguration": {"logDriver": "awslogs", "options": options}}
    task = aws.ecs.TaskDefinition(
        name, family=name + "-1a2b3c4d", cpu="256", memory="512", network_mode="awsvpc",
        requires_compatibilities=["FARGATE"], execution_role_arn=role.arn,
        container_definitions=pulumi.Output.json_dumps([app]), opts=in_task,
    )
    made = aws.ecs.Service(
        name, cluster=cluster, launch_type="FARGATE", task_definition=task.arn, desired_count=1,
        network_configuration={"subnets": SUBNETS, "security_groups": [group.id]}, opts=in_service, **arguments,
    )
    pulumi.export(name, {"name": made.name, "urn": made.urn})

service("plain", "sandbox", force_new_deployment=True)
outer = pulumi.ComponentResource("awsx:ecs:FargateService", "awsx")
inner = pulumi.ComponentResource("awsx:ecs:FargateTaskDefinition", "awsx", None, pulumi.ResourceOptions(parent=outer))
service("awsx", CLUSTER_ARN, outer, inner, wait_for_steady_state=True)
"""


def keep_everything(stack, program, **options):
    shutil.copy(EXAMPLES / "adoption" / "keep.py", stack.directory)
    stack.write(f"import keep\n{program}")
    return stack.up(**options)


def surroundings(box):
    iam = box.client("iam")
    roles = {
        role["RoleId"]: (
            role["AssumeRolePolicyDocument"],
            iam.list_role_policies(RoleName=role["RoleName"])["PolicyNames"],
        )
        for role in iam.list_roles()["Roles"]
    }
    groups = box.client("ec2").describe_security_groups()["SecurityGroups"]
    return roles, groups, box.client("logs").describe_log_groups()["logGroups"]


def test_plain_and_awsx_services_move_in_by_alias_and_their_revisions_stay_active(live_box, tmp_path):
    box = live_box
    constants = (
        f"IMAGE, SUBNETS, CLUSTER_ARN = {(box.push('app:v1').reference, box.subnets, box.cluster_arn)!r}"
    )
    stack = Stack(box, tmp_path, constants + OLD_PROGRAM)
    old = stack.up().outputs
    box.settle()
    box.push("app:v1")
    services = [Seen(box, found["name"]) for found in old.values()]
    before = [snapshot(seen) for seen in services], surroundings(box)

    keep_everything(stack, constants + OLD_PROGRAM)
    programs = {key: adopt(box, found["name"], "--urn", found["urn"]).out for key, found in old.items()}
    stack.write(programs["plain"] + programs["awsx"])  # The plain one had its cluster by name.
    assert "marked for protection" in stack.preview(expect_failure=True).output
    stack.write(programs["plain"].replace(box.cluster_arn, "sandbox") + programs["awsx"])
    result = stack.up()

    assert [step[0] for step in result.steps if step[1] == "aws:ecs/service:Service"] == ["update"] * 2
    assert ([snapshot(seen) for seen in services], surroundings(box)) == before
    assert [seen.revision["status"] for seen in services] == ["ACTIVE"] * 2
    assert all("steady-ecs:template" in tags(seen) for seen in services)
    assert stack.preview().changes == {}


def test_leaving_for_plain_pulumi_aws_deploys_nothing_and_keeps_roles_logs_and_security_group(
    live_box, tmp_path
):
    box, web = live_box, Seen(live_box)
    containers = {"app": {"image": box.push("app:v1").reference, "image_mode": "pipeline"}}
    program = (
        "from steady_ecs import Service\n"
        f"Service('web', service_name='web', cluster='sandbox', subnets={box.subnets}, containers={containers})"
    )
    stack = Stack(box, tmp_path, program)
    stack.up()
    web.deploy({"app": box.push("app:v2").reference})
    web.autoscale(2)
    before = snapshot(web), surroundings(box)

    keep_everything(stack, program, refresh=True)
    stack.set_config("cluster", "sandbox")
    stack.set_config("subnets", ",".join(box.subnets))
    stack.write((EXAMPLES / "adoption" / "leave.py").read_text())
    stack.up()

    assert (snapshot(web), surroundings(box)) == before
    assert (web.revision["status"], tags(web)) == ("ACTIVE", {})
    assert not [found for found in stack.export()["deployment"]["resources"] if "steady-ecs" in found["urn"]]
    assert stack.preview(refresh=True).changes == {}
