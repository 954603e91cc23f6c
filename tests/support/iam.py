"""A small IAM evaluator, written from the Service Authorization Reference, with none of the product's code.

It knows Allow statements and a few condition operators. A call or an operator that it does not know is an error.
"""

import json
import threading
from contextlib import contextmanager
from fnmatch import fnmatchcase

_PREFIXES = {"elbv2": "elasticloadbalancing"}
_NO_RESOURCE = {
    "DescribeAlarms",
    "DescribeListeners",
    "DescribeLoadBalancers",
    "DescribeLogGroups",
    "DescribeParameters",
    "DescribePullThroughCacheRules",
    "DescribeRepositories",
    "DescribeRules",
    "DescribeScalableTargets",
    "DescribeTargetGroupAttributes",
    "DescribeTargetGroups",
    "DescribeTargetHealth",
    "DescribeTaskDefinition",
    "ListClusters",
    "ListTaskDefinitions",
}


def allows(policies, action, resource, context=None):
    return any(
        statement["Effect"] == "Allow"
        and any(fnmatchcase(action, pattern) for pattern in _listed(statement["Action"]))
        and any(fnmatchcase(resource, pattern) for pattern in _listed(statement["Resource"]))
        and all(
            _holds(operator, (context or {}).get(key), _listed(wanted))
            for operator, keys in statement.get("Condition", {}).items()
            for key, wanted in keys.items()
        )
        for policy in policies
        for statement in (json.loads(policy) if isinstance(policy, str) else policy)["Statement"]
    )


def _listed(value):
    return value if isinstance(value, list) else [value]


def _holds(operator, value, wanted):
    if operator == "ForAllValues:StringEquals":
        return set(value or ()) <= set(wanted)
    if value is None:
        return operator.endswith("IfExists")
    if operator in ("StringEquals", "BoolIfExists"):
        return value in wanted
    assert operator.removesuffix("IfExists") in ("ArnEquals", "ArnLike", "StringLike"), operator
    return any(fnmatchcase(value, pattern) for pattern in wanted)


@contextmanager
def only_allowed_by(box, policies):
    """Denies every call that the policies do not allow. Yields the (action, resource) pairs that were denied."""
    denied, own = [], threading.local()

    def is_denied(call):
        if getattr(own, "looking", False):
            return False
        own.looking = True
        try:
            refused = [need[:2] for need in _needs(box, call) if not allows(policies, *need)]
        except (AssertionError, KeyError) as error:
            refused = [(f"the evaluator does not know {call.operation}", repr(error))]
        finally:
            own.looking = False
        denied.extend(refused)
        return bool(refused)

    rule = box.faults.deny("*", when=is_denied)
    try:
        yield denied
    finally:
        rule.remove()


def _needs(box, call):
    """Each (action, resource, context) that IAM checks for this call."""
    given, operation = call.params, call.operation
    action = f"{_PREFIXES.get(call.service, call.service)}:{operation}"
    here = f"arn:aws:{call.service}:{call.region}:{given.get('registryId', call.account)}:"
    if operation == "GetCallerIdentity":
        return []
    if operation in _NO_RESOURCE:
        return [(action, "*", {})]
    if call.service == "ecs":
        return _ecs_needs(box, action, given, here)
    if operation == "StartSession":
        cluster, task, _ = given["Target"].removeprefix("ecs:").rsplit("_", 2)
        document = f"arn:aws:ssm:{call.region}::document/{given['DocumentName']}"
        return [(action, f"{here.replace('ssm', 'ecs')}task/{cluster}/{task}", {}), (action, document, {})]
    resources = {
        "ecr": lambda: f"{here}repository/{given['repositoryName']}",
        "iam": lambda: f"arn:aws:iam::{call.account}:role/{given['RoleName']}",
        "logs": lambda: (
            f"{here}log-group:{given['logGroupName']}:log-stream:{given.get('logStreamName', '')}"
        ),
        "secretsmanager": lambda: given["SecretId"],
    }
    return [(action, resources[call.service](), {})]


def _ecs_needs(box, action, given, here):
    ecs, operation = box.client("ecs"), action.removeprefix("ecs:")
    cluster = given.get("cluster", "default").rpartition("/")[2]
    context = {"ecs:cluster": f"{here}cluster/{cluster}"}

    def arn(kind, name):
        return name if name.startswith("arn:") else f"{here}{kind}/{cluster}/{name}"

    needs, definition = [], given if operation == "RegisterTaskDefinition" else {}
    if operation in ("RunTask", "UpdateService") and "taskDefinition" in given:
        definition = ecs.describe_task_definition(taskDefinition=given["taskDefinition"])["taskDefinition"]
        context["ecs:task-definition"] = definition["taskDefinitionArn"]
    for key in ("taskRoleArn", "executionRoleArn"):
        if definition.get(key):
            needs.append(
                ("iam:PassRole", definition[key], {"iam:PassedToService": "ecs-tasks.amazonaws.com"})
            )
    for volume in given.get("volumeConfigurations", ()):
        role = volume["managedEBSVolume"]["roleArn"]
        needs.append(("iam:PassRole", role, {"iam:PassedToService": "ecs.amazonaws.com"}))
    if operation == "StopTask":
        (task,) = ecs.describe_tasks(cluster=cluster, tasks=[given["task"]], include=["TAGS"])["tasks"]
        context |= {f"aws:ResourceTag/{tag['key']}": tag["value"] for tag in task.get("tags", [])}
    context["aws:TagKeys"] = given.get("tagKeys") or [tag["key"] for tag in given.get("tags", [])]
    resources = {
        "ContinueServiceDeployment": lambda: [given["serviceDeploymentArn"]],
        "DescribeContainerInstances": lambda: given["containerInstances"],
        "DescribeServiceDeployments": lambda: given["serviceDeploymentArns"],
        "DescribeServiceRevisions": lambda: given["serviceRevisionArns"],
        "DescribeServices": lambda: [arn("service", name) for name in given["services"]],
        "DescribeTasks": lambda: [arn("task", name) for name in given["tasks"]],
        "ExecuteCommand": lambda: [context["ecs:cluster"], arn("task", given["task"])],
        "ListServiceDeployments": lambda: [arn("service", given["service"])],
        "ListServices": lambda: ["*"],
        "ListTasks": lambda: ["*"],
        "RegisterTaskDefinition": lambda: [f"{here}task-definition/{given['family']}:*"],
        "RunTask": lambda: [context["ecs:task-definition"]],
        "StopServiceDeployment": lambda: [given["serviceDeploymentArn"]],
        "StopTask": lambda: [arn("task", given["task"])],
        "TagResource": lambda: [given["resourceArn"]],
        "UntagResource": lambda: [given["resourceArn"]],
        "UpdateService": lambda: [arn("service", given["service"])],
    }[operation]()
    if operation in ("RegisterTaskDefinition", "RunTask") and given.get("tags"):
        created = arn("task", "*") if operation == "RunTask" else resources[0]
        needs.append(("ecs:TagResource", created, {"ecs:CreateAction": operation}))
    return [*needs, *((action, resource, context) for resource in resources)]
