"""Roles, secrets, credentials and accounts, through the engine."""

import json

import pytest

from tests.support.ecs import Seen
from tests.support.shared_stack import SharedStack
from tests.support.stacks import Stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]

OTHER_ACCOUNT = "210987654321"
TRUST = {
    "Version": "2012-10-17",
    "Statement": [
        {"Effect": "Allow", "Principal": {"Service": "ecs-tasks.amazonaws.com"}, "Action": "sts:AssumeRole"}
    ],
}


def grants_of(box, role_arn):
    iam, name = box.client("iam"), role_arn.rpartition("/")[2]
    documents = [
        iam.get_role_policy(RoleName=name, PolicyName=p)
        for p in iam.list_role_policies(RoleName=name)["PolicyNames"]
    ]
    statements = [
        statement for document in documents for statement in document["PolicyDocument"]["Statement"]
    ]
    return {action: statement["Resource"] for statement in statements for action in statement["Action"]}


def test_secrets_bring_narrow_grants_and_given_resources_are_left_alone(live_box, tmp_path):
    box = live_box
    box.client("ssm").put_parameter(Name="/web/token", Value="x", Type="SecureString")
    secret = box.client("secretsmanager").create_secret(Name="db-secret", SecretString="{}")["ARN"]
    role = box.client("iam").create_role(RoleName="mine", AssumeRolePolicyDocument=json.dumps(TRUST))["Role"][
        "Arn"
    ]
    group = box.client("ec2").create_security_group(GroupName="mine", Description="d", VpcId=box.vpc_id)[
        "GroupId"
    ]
    box.client("logs").create_log_group(logGroupName="mine")
    shared = SharedStack(box, tmp_path)
    secrets = {
        "TOKEN": "/web/token",
        "PASSWORD": {"secrets_manager": "db-secret", "key": "password"},
        "ALL": secret,
    }
    passed_through = {
        "app": {
            "secrets": secrets,
            "health_check": {"command": "curl -f localhost", "retries": 5},
            "container_args": {"stop_timeout": 90, "linuxParameters": {"init_process_enabled": True}},
        },
        "task_definition_args": {"ephemeral_storage": {"size_in_gib": 40}},
        "service_args": {"platform_version": "1.4.0", "propagate_tags": "SERVICE"},
    }
    shared.add("made", **passed_through)
    shared.add("given", task_role=role, execution_role=role, security_groups=[group], log_group="mine")
    result = shared.up()

    made, here = shared.seen("made"), f"{box.region}:{box.account}"
    repository = [f"arn:aws:ecr:{here}:repository/made"]
    agent = "arn:aws:ecr:us-east-1:593207742271:repository/aws-guardduty-agent-fargate"
    pulled = [*repository, agent]
    streams = [f"arn:aws:logs:{here}:log-group:/ecs/test/dev/made:log-stream:*"]
    assert grants_of(box, made.revision["executionRoleArn"]) == {
        **dict.fromkeys(
            ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"],
            pulled,
        ),
        "ecr:BatchImportUpstreamImage": repository,
        "ecr:GetAuthorizationToken": ["*"],
        **dict.fromkeys(["logs:CreateLogStream", "logs:PutLogEvents"], streams),
        "ssm:GetParameters": [f"arn:aws:ssm:{here}:parameter/web/token"],
        "secretsmanager:GetSecretValue": [secret],
    }
    assert grants_of(box, made.revision["taskRoleArn"]) == {}
    container = made.container()
    assert {"name": "PASSWORD", "valueFrom": f"{secret}:password::"} in container["secrets"]
    assert (container["stopTimeout"], container["linuxParameters"]["initProcessEnabled"]) == (90, True)
    assert (container["healthCheck"]["command"], made.revision["ephemeralStorage"]) == (
        ["CMD-SHELL", "curl -f localhost"],
        {"sizeInGiB": 40},
    )
    assert (made.service["platformVersion"], made.service["propagateTags"]) == ("1.4.0", "SERVICE")
    network = made.service["networkConfiguration"]["awsvpcConfiguration"]
    (own_group,) = box.client("ec2").describe_security_groups(GroupIds=network["securityGroups"])[
        "SecurityGroups"
    ]
    assert (network["assignPublicIp"], own_group["IpPermissions"]) == ("DISABLED", [])
    breaker = made.service["deploymentConfiguration"]["deploymentCircuitBreaker"]
    assert breaker["enable"] and breaker["rollback"]

    given = {kind for _, kind, name in result.steps if name.startswith("given") and kind.startswith("aws:")}
    assert given == {"aws:ecs/service:Service", "aws:ecs/taskDefinition:TaskDefinition"}
    assert len(shared.seen("given").tasks) == 2
    assert shared.preview(refresh=True).steps == []


def test_a_secret_variable_reaches_ecs_and_no_output_or_plain_state(live_box, tmp_path):
    secret = "correct-horse-battery"
    program = f"""
        import pulumi
        from steady_ecs import Service
        config = pulumi.Config()
        variables = {{"KEY": pulumi.Output.secret("-".join({secret.split("-")!r})), "LEVEL": "info"}}
        Service("web", service_name="web", cluster="sandbox", subnets={live_box.subnets!r},
                containers={{"app": {{"image": config.require("image"), "environment": variables}}}})
    """
    stack = Stack(live_box, tmp_path, program)
    stack.set_config("image", live_box.push("web:v1").reference)
    output = stack.up().output
    assert Seen(live_box).variables()["KEY"] == secret
    Seen(live_box).deploy(env={"app": {"KEY": "edited-by-hand"}})
    output += stack.preview().output
    stack.set_config(
        "image", live_box.push("web:v2", behaviour="crash", logs=[f"bad key {secret}"]).reference
    )
    output += stack.up(expect_failure=True).output
    assert "containers.app.environment.KEY: changed" in output
    assert "bad key [secret]" in output
    assert secret not in output + json.dumps(stack.export())


def test_a_service_that_cannot_be_read_gets_a_clear_error_and_keeps_its_release(live_box, tmp_path):
    shared = SharedStack(live_box, tmp_path)
    shared.add("web")
    shared.up()
    release = live_box.push("web:v2")
    shared.seen("web").deploy({"app": release.reference})
    shared.services["web"]["memory"] = 1024

    live_box.faults.deny("DescribeServices")
    denied = shared.up(expect_failure=True).output
    live_box.faults.clear()
    assert "Could not read service sandbox/web: DescribeServices answered AccessDeniedException" in denied

    def in_another_account():
        return shared.preview(expect_failure=True, env=live_box.credentials(OTHER_ACCOUNT)).output

    by_subnet = in_another_account()
    assert f"account {OTHER_ACCOUNT}" in by_subnet
    shared.services["web"]["vpc_id"] = live_box.vpc_id
    by_name = in_another_account()
    assert f"is in account {live_box.account}, but the credentials are for account {OTHER_ACCOUNT}" in by_name
    shared.services["web"]["cluster"] = live_box.cluster_arn
    by_arn = in_another_account()
    assert f"{live_box.cluster_arn} is in account {live_box.account}" in by_arn
    assert "Traceback" not in denied + by_subnet + by_name + by_arn
    assert shared.seen("web").digests() == [release.digest] * 2


def test_an_explicit_providers_region_keys_and_role_are_followed(live_box, tmp_path):
    there = {"account": OTHER_ACCOUNT, "region": "eu-west-1"}
    ecs = live_box.client("ecs", **there)
    ecs.create_cluster(clusterName="far")
    image = live_box.push("web:v1", **there)

    def program(credentials):
        return f"""
            import pulumi, pulumi_aws as aws
            from steady_ecs import Service
            provider = aws.Provider("far", region="eu-west-1", **{credentials!r})
            python = pulumi.ProviderResource("pulumi-python", "python")
            Service("web", cluster="far", assign_public_ip=True, containers={{"app": {{"image": {image.reference!r}}}}},
                    opts=pulumi.ResourceOptions(providers=[provider, python]))
        """

    keys = {"access_key": live_box.credentials(OTHER_ACCOUNT)["AWS_ACCESS_KEY_ID"], "secret_key": "hunter2"}
    stack = Stack(live_box, tmp_path, program(keys))
    stack.set_config("pulumi:disable-default-providers", ["*"])
    output = stack.preview().output + stack.up().output
    assert "hunter2" not in output + json.dumps(stack.export())
    (service,) = ecs.describe_services(cluster="far", services=["test-dev-web"])["services"]
    assert (service["runningCount"], service["taskDefinition"].rpartition("/")[2]) == (1, "test-dev-web:1")

    role = {
        "role_arn": f"arn:aws:iam::{OTHER_ACCOUNT}:role/deploy",
        "tags": {"Team": "shop"},
        "duration": "20m",
    }
    stack.write(program({"assume_roles": [role]}))
    assert [step for step in stack.preview().steps if not step[1].startswith("pulumi:providers:")] == []
    (ours, *_) = [call.params for call in live_box.calls.of("AssumeRole") if "steady-ecs" in str(call.params)]
    assert "shop" in str(ours) and "1200" in str(ours)


def test_keys_in_stack_config_are_followed_and_new_ones_change_nothing(live_box, tmp_path):
    live_box.client("ecs", account=OTHER_ACCOUNT).create_cluster(clusterName="far")
    image = live_box.push("web:v1", account=OTHER_ACCOUNT).reference
    program = f"""
        from steady_ecs import Service
        Service("web", cluster="far", assign_public_ip=True, containers={{"app": {{"image": {image!r}}}}})
    """
    stack = Stack(live_box, tmp_path, program)
    stack.set_config("aws:accessKey", live_box.credentials(OTHER_ACCOUNT)["AWS_ACCESS_KEY_ID"])
    stack.set_config("aws:secretKey", "hunter2", secret=True)
    assert "hunter2" not in stack.up().output + json.dumps(stack.export())
    stack.set_config("aws:secretKey", "hunter3", secret=True)
    assert stack.preview().steps == []


def test_a_refresh_does_not_reveal_a_secret_in_a_roles_statements(live_box, tmp_path):
    program = f"""
        import pulumi
        from steady_ecs import TaskDefinition
        condition = {{"StringEquals": {{"sts:ExternalId": pulumi.Config().require_secret("id")}}}}
        statement = {{"Effect": "Allow", "Action": "sts:AssumeRole", "Resource": "*", "Condition": condition}}
        TaskDefinition("job", containers={{"app": {{"image": "{live_box.push("job:v1").reference}"}}}},
                       task_role_statements=[statement], execution_role_statements=[statement])
    """
    stack = Stack(live_box, tmp_path, program)
    stack.set_config("id", "correct-horse-battery", secret=True)
    output = stack.up().output + stack.refresh().output
    assert "correct-horse" not in output + json.dumps(stack.export())
