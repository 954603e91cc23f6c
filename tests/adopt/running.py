"""Services made without steady-ecs, and the command that adopts them."""

import ast
import json
import shlex
from contextlib import suppress
from pathlib import Path

import jmespath

from tests.support.cli import on_service
from tests.support.ecs import Seen

EXAMPLES = Path(__file__).parents[2] / "examples"
BREAKER = {"deploymentCircuitBreaker": {"enable": True, "rollback": True}}


def role(box, name):
    statement = {
        "Effect": "Allow",
        "Action": "sts:AssumeRole",
        "Principal": {"Service": "ecs-tasks.amazonaws.com"},
    }
    trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    iam = box.client("iam")
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)
    return f"arn:aws:iam::{box.account}:role/{name}"


def network(box, **options):
    return {"awsvpcConfiguration": {"subnets": box.subnets[:2], **options}}


def by_hand(box, name="web", containers=None, *, task=None, settle=True, **service):
    """On Fargate, unless `task` and `service` say otherwise. None leaves a field out."""
    containers = containers or [{"name": "app", "image": box.push(f"{name}:v1").reference}]
    definition = {
        "family": f"{name}-tasks",
        "requiresCompatibilities": ["FARGATE"],
        "networkMode": "awsvpc",
        "cpu": "256",
        "memory": "512",
        "executionRoleArn": role(box, "execution"),
        "containerDefinitions": containers,
    } | (task or {})
    ecs = box.client("ecs")
    revision = ecs.register_task_definition(**_given(definition))["taskDefinition"]["taskDefinitionArn"]
    defaults = {"launchType": "FARGATE", "desiredCount": 1, "networkConfiguration": network(box)}
    ecs.create_service(
        cluster="sandbox", serviceName=name, taskDefinition=revision, **_given(defaults | service)
    )
    if settle:
        box.settle()
    return Seen(box, name)


def adopt(box, name="web", *arguments, code=0):
    return on_service(box, "adopt", *arguments, service=name, code=code)


def config_from(box, printed):
    """What the printed commands would set. The AWS CLI is boto3 with a JMESPath query."""
    config = {}
    for line in printed.splitlines():
        if line.startswith("  aws ecs "):
            words = shlex.split(line)
            pipe = len(words) - 6
            assert words[pipe:-1] == ["|", "pulumi", "config", "set", "--secret"]
            flags = dict(zip(words[3:pipe:2], words[4:pipe:2], strict=True))
            if words[2] == "describe-services":
                reply = box.client("ecs").describe_services(
                    cluster=flags["--cluster"], services=[flags["--services"]]
                )
            else:
                reply = box.client("ecs").describe_task_definition(taskDefinition=flags["--task-definition"])
            config[words[-1]] = jmespath.search(flags["--query"], reply)
    return config


def arguments_in(program, config=None):
    """The keywords of the program's `Service`. It fails if any of them is code, other than a read of config."""

    class ReadConfig(ast.NodeTransformer):
        def visit_Call(self, node):
            assert ast.unparse(node.func) == "config.require_secret"
            return ast.Constant(config[node.args[0].value])

    call = ast.parse(program).body[-1].value
    return {keyword.arg: ast.literal_eval(ReadConfig().visit(keyword.value)) for keyword in call.keywords}


def snapshot(seen):
    """All that a deployment or a replacement would change."""
    service = seen.service
    tasks = sorted(task["taskArn"] for task in seen.tasks)
    return service["createdAt"], service["taskDefinition"], seen.deployment, seen.history, tasks


def settings(seen):
    changing = ("events", "tags", "deployments")
    return {key: value for key, value in seen.service.items() if key not in changing}


def tags(seen):
    return {tag["key"]: tag["value"] for tag in seen.service.get("tags", [])}


def _given(fields):
    return {key: value for key, value in fields.items() if value is not None}
