"""`audit` on what a revision needs besides its images."""

import json
from collections import Counter

import pytest

from tests.support.cli import steady_ecs
from tests.support.ecs import target_group
from tests.support.fleet import foreign

LOOK_UPS = ["DescribeLogGroups", "DescribeSecret", "DescribeParameters", "GetRole", "DescribeTargetGroups"]
TRUST = {"Effect": "Allow", "Principal": {"Service": "ecs-tasks.amazonaws.com"}, "Action": "sts:AssumeRole"}


def logging(box, group, **options):
    options = {"awslogs-group": group, "awslogs-region": box.region, "awslogs-stream-prefix": "app"} | options
    return {"logDriver": "awslogs", "options": options}


@pytest.fixture
def needs(box):
    """Two services that need the same things. Returns the ARNs of the secret and the target group."""
    box.client("logs").create_log_group(logGroupName="/ecs/web")
    secret = box.client("secretsmanager").create_secret(Name="db", SecretString='{"a": "1", "b": "2"}')["ARN"]
    box.client("ssm").put_parameter(Name="hunter2", Value="x", Type="String")
    trust = json.dumps({"Version": "2012-10-17", "Statement": [TRUST]})
    role = box.client("iam").create_role(RoleName="web-task", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    group, image = target_group(box), box.push("app:v1").pinned
    sources = {"A": f"{secret}:a::", "B": f"{secret}:b::", "TOKEN": "hunter2"}
    app = {
        "image": image,
        "portMappings": [{"containerPort": 80}],
        "logConfiguration": logging(box, "/ecs/web"),
        "secrets": [{"name": name, "valueFrom": source} for name, source in sources.items()],
    }
    side = {
        "image": image,
        "logConfiguration": logging(box, "/ecs/later", **{"awslogs-create-group": "True"}),
    }
    balancers = [{"targetGroupArn": group, "containerName": "app", "containerPort": 80}]
    for name, count in (("web", 1), ("idle", 0)):
        roles = {"taskRoleArn": role, "executionRoleArn": role}
        foreign(
            box, name, {"app": app, "side": side}, task=roles, desiredCount=count, loadBalancers=balancers
        )
    box.calls.clear()
    return secret, group


def test_each_thing_is_looked_up_once_and_each_loss_is_reported(box, needs):
    secret, group = needs
    assert steady_ecs(box, "audit", "--json").json["findings"] == []
    assert Counter(call.operation for call in box.calls.of(*LOOK_UPS)) == dict.fromkeys(LOOK_UPS, 1)

    box.client("logs").delete_log_group(logGroupName="/ecs/web")
    box.client("secretsmanager").delete_secret(SecretId=secret)
    box.client("ssm").delete_parameter(Name="hunter2")
    box.client("iam").delete_role(RoleName="web-task")
    elb = box.client("elbv2")
    for rule in elb.describe_rules(ListenerArn=box.listener_arn)["Rules"]:
        if not rule["IsDefault"]:
            elb.delete_rule(RuleArn=rule["RuleArn"])
    elb.delete_target_group(TargetGroupArn=group)
    findings = steady_ecs(box, "audit", "--json", code=9).json["findings"]
    checks = ["log-group-gone", "secret-gone", "secret-gone", "role-gone", "target-group-gone"]
    assert [(one["severity"], one["service"]["name"], one["check"]) for one in findings] == [
        (*service, check) for service in (("critical", "web"), ("high", "idle")) for check in checks
    ]
    text = steady_ecs(box, "audit", code=9).text
    assert "The parameter for TOKEN does not exist." in text and "hunter2" not in text


def test_a_denied_look_up_is_said_once_and_fails_no_audit_that_passed_without_it(box, needs):
    for operation in LOOK_UPS:
        box.faults.deny(operation)
    text = steady_ecs(box, "audit").out
    assert [text.count(f"{operation} answered") for operation in LOOK_UPS[:1] + LOOK_UPS[3:]] == [1, 1, 1]
    assert "MEDIUM  unreadable" in text and "Some parts were not checked." in text and "hunter2" not in text
    steady_ecs(box, "audit", "--fail-on", "medium", code=9)


def test_many_parameters_take_few_calls_whether_or_not_they_may_be_read(box):
    names = [f"/shop/web/p{number}" for number in range(70)]
    for name in names[1:]:
        box.client("ssm").put_parameter(Name=name, Value="x", Type="String")
    secrets = [{"name": f"P{number}", "valueFrom": name} for number, name in enumerate(names)]
    app = {"image": box.push("app:v1").pinned, "secrets": secrets}
    foreign(box, "web", {"app": app}, task={"executionRoleArn": "web-execution"}, desiredCount=0)
    box.calls.clear()
    findings = steady_ecs(box, "audit", "--json", code=9).json["findings"]
    lost = [one["problem"] for one in findings if one["check"] == "secret-gone"]
    assert lost == ["Secret /shop/web/p0 does not exist."]
    assert sum("NextToken" not in call.params for call in box.calls.of("DescribeParameters")) == 3

    box.faults.deny("DescribeParameters")
    box.calls.clear()
    assert "70 secrets in account" in steady_ecs(box, "audit", code=None).out
    assert len(box.calls.of("DescribeParameters")) < 40
