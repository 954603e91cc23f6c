"""The calls that the command really makes, against the policy that PipelineRole gives."""

import json

import pytest

from steady_ecs.model.identity import Arn
from steady_ecs.resources.pipeline_role.policy import Target, policy_for
from tests.docs.pages import block_with
from tests.support.cli import on_service, ship, steady_ecs, unmanaged
from tests.support.ecs import Seen, target_group
from tests.support.iam import only_allowed_by
from tests.support.quick_stack import LOG_GROUP, QuickStack, pipeline_stack

TRUST = {"Effect": "Allow", "Principal": {"Service": "ecs-tasks.amazonaws.com"}, "Action": "sts:AssumeRole"}


@pytest.fixture
def policy(box):
    """For service web, which has roles, secrets, a log group and a load balancer."""
    trust = json.dumps({"Version": "2012-10-17", "Statement": [TRUST]})
    roles = {
        key: box.client("iam").create_role(RoleName=key, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
        for key in ("taskRoleArn", "executionRoleArn")
    }
    secret = box.client("secretsmanager").create_secret(Name="database", SecretString="x")["ARN"]
    box.client("ssm").put_parameter(Name="/web/key", Value="x", Type="String")
    secrets = {"DATABASE": f"{secret}:password::", "KEY": "/web/key"}
    balancer = {"targetGroupArn": target_group(box), "containerName": "app", "containerPort": 3000}
    stack = pipeline_stack(
        box, app={"secrets": secrets}, task_definition=roles, settings={"loadBalancers": [balancer]}
    )
    target = Target(
        Arn.parse(stack.seen.service["serviceArn"]),
        "sandbox",
        "web",
        roles=list(roles.values()),
        images=[stack.first.reference],
        secrets=list(secrets.values()),
        log_groups=[(LOG_GROUP, None)],
    )
    return policy_for([target])


def test_the_policy_allows_every_call_of_every_verb(box, policy):
    behaviours = {"v2": "healthy", "v3": "healthy", "crash": "crash", "sick": "unhealthy", "slow": "slow"}
    image = {tag: f"app={box.push(f'web:{tag}', behaviour=how).reference}" for tag, how in behaviours.items()}
    steps = [
        (0, "deploy", "--image", image["v2"], "--before", "migrate", "--note", "n"),
        (0, "deploy", "--image", image["v3"], "--wait", "serving"),
        (4, "deploy", "--image", image["crash"]),
        (4, "deploy", "--image", image["sick"]),
        (2, "deploy", "--image", image["v2"] + "x"),
        (0, "deploy", "--image", image["slow"], "--no-wait"),
        (0, "rollback"),
        (0, "hold", "--reason", "r"),
        (0, "rollback", "--to", "1", "--no-wait"),
        (0, "status", "--watch"),
        (0, "release"),
        (0, "logs"),
        (0, "restart"),
        (0, "scale", "--count", "3"),
        (0, "status"),
        (0, "run", "--image", image["v3"], "--", "true"),
        (7, "run", "--timeout", "3", "--", "sleep", "99"),
    ]
    with only_allowed_by(box, [policy]) as denied:
        ran = [on_service(box, *arguments, code=None) for _, *arguments in steps]
    assert denied == []
    assert [found.code for found in ran] == [code for code, *_ in steps]
    assert "skipped" not in "".join(found.text for found in ran)
    assert "could not" not in ran[steps.index((0, "status"))].text.lower()


def test_a_shell_and_a_forwarded_port_need_ecs_exec(box, policy, tmp_path, monkeypatch):
    plugin, seen = tmp_path / "session-manager-plugin", Seen(box)
    plugin.write_text("#!/bin/sh\necho 1.2.707.0\n")
    plugin.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    seen.update(enableExecuteCommand=True, forceNewDeployment=True)
    box.settle()
    wider = policy_for([Target(Arn.parse(seen.service["serviceArn"]), "sandbox", "web", allows_exec=True)])
    for given, code in ((policy, 8), (wider, 0)):
        with only_allowed_by(box, [given]) as denied:
            on_service(box, "exec", "--", "ls", code=code)
            on_service(box, "exec", "--port", "3000", code=code)
        assert [action for action, _ in denied] == (
            ["ecs:ExecuteCommand"] * 2 + ["ssm:StartSession"] * 2 if code else []
        )


def test_the_policy_allows_nothing_on_another_service(box, policy):
    other = unmanaged(box, "other", app=box.push("other:v1").reference)
    image, ecs, task = box.push("other:v2"), other.ecs, other.tasks[0]["taskArn"]
    web = ecs.describe_services(cluster="sandbox", services=["web"])["services"][0]["serviceArn"]
    containers = [{"name": "app", "image": "nginx", "memory": 64}]
    attempts = [
        lambda: other.update(desiredCount=0),
        lambda: ecs.stop_task(cluster="sandbox", task=task),
        lambda: ecs.run_task(cluster="sandbox", taskDefinition="other"),
        lambda: ecs.update_service(cluster="sandbox", service="web", taskDefinition="other"),
        lambda: ecs.register_task_definition(family="web-template", containerDefinitions=containers),
        lambda: ecs.register_task_definition(
            family="web", containerDefinitions=containers, taskRoleArn="arn:aws:iam::123456789012:role/admin"
        ),
        lambda: ecs.untag_resource(resourceArn=web, tagKeys=["steady-ecs:template"]),
    ]
    with only_allowed_by(box, [policy]):
        on_service(box, "deploy", "--image", f"app={image.reference}", service="other", code=8)
        on_service(box, "deploy", "--image", f"app={image.reference}", code=8)
        for attempt in attempts:
            with pytest.raises(ecs.exceptions.ClientError, match="AccessDenied"):
                attempt()
    ship(box, "v3", service="other")


MIGRATION = {
    "command": ["migrate"],
    "when": "release",
    "cpu": 512,
    "memory": 4096,
    "environment": {"ROLE": "owner"},
    "capacity_providers": [{"name": "FARGATE_SPOT"}],
}


def application(box, cluster, image):
    """Makes web and worker, and returns their policy."""
    box.client("ecs").create_cluster(clusterName=cluster, capacityProviders=["FARGATE", "FARGATE_SPOT"])
    app, targets = {"image": image.reference, "image_mode": "pipeline", "pipeline_env": ["GIT_SHA"]}, []
    for name, own in (("web", {"before_rollout": MIGRATION}), ("worker", {})):
        family = f"{cluster}-{name}"
        stack = QuickStack(
            box, name, cluster=cluster, family=family, application="shop", containers={"app": app}, **own
        )
        stack.up()
        facts = {"images": [image.reference], "log_groups": [(LOG_GROUP, None)], "in_application": True}
        targets.append(Target(Arn.parse(stack.seen.service["serviceArn"]), cluster, family, **facts))
    return policy_for(targets)


def denials(box, policies, cluster, steps):
    """Each step is an exit code, a verb and its options."""
    with only_allowed_by(box, policies) as denied:
        for code, verb, *options in steps:
            ran = steady_ecs(box, verb, "--cluster", cluster, "--application", "shop", *options, code=None)
            assert (ran.code, denied) == (code, []) or code == 8 == ran.code, (verb, denied, ran.text)
    return denied


def test_an_applications_policy_allows_every_verb_on_it_in_a_shared_cluster(box):
    policy = application(box, "sandbox", box.push("shop:v1"))
    unmanaged(box, "other", app=box.push("other:v1").reference)
    for tag, behaviour in {"v2": "healthy", "v3": "healthy", "crash": "crash"}.items():
        box.push(f"shop:{tag}", behaviour=behaviour)
    steps = [
        (0, "deploy", "--tag", "v2", "--sequence", "2", "--stable-for", "20"),
        (0, "deploy", "--tag", "v2", "--sequence", "3"),
        (5, "deploy", "--tag", "crash", "--sequence", "4"),  # In its migration.
        (4, "deploy", "--tag", "v3", "--verify", "false"),
        (0, "status"),
        (0, "hold", "--reason", "r"),
        (0, "rollback", "--from", "v2"),
        (0, "release"),
        (0, "logs"),
        (0, "restart"),
    ]
    denials(box, [policy], "sandbox", steps)


def test_promotion_needs_the_targets_policy_and_what_the_manual_adds_for_the_source(box):
    first, second = box.push("shop:v1"), box.push("shop:v2")
    staging, production = (application(box, cluster, first) for cluster in ("staging", "production"))
    reading = {"Statement": [json.loads(block_with("docs/pipelines.md", '"Effect"').text)]}
    promote = ("promote", "--from-cluster", "staging")
    assert denials(box, [production], "production", [(8, *promote)])
    denials(box, [production, reading], "production", [(0, *promote, "--dry-run")])  # The source runs a tag.
    denials(box, [staging], "staging", [(0, "deploy", "--tag", "v2", "--env", "app:GIT_SHA=b2")])
    denials(box, [production, staging], "production", [(0, *promote, "--dry-run")])
    denials(box, [production, reading], "production", [(0, *promote)])
    assert Seen(box, "worker", "production").digests() == [second.digest] * 2
