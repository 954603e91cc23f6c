"""The Step Functions state machine that runs a command on a service's release, and its grants."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from steady_ecs.aws.shapes import shape_named
from steady_ecs.model import volumes
from steady_ecs.model.identity import Arn
from steady_ecs.model.names import ONE_OFF_SUFFIX, PLACEHOLDER_LABEL, TAG_PREFIX
from steady_ecs.model.one_off import RESTART_SECONDS
from steady_ecs.resources.iam import grants

_PAUSE_SECONDS = 30
_MOST_PAUSES = 40
_MOST_RETRIES = 3
_REVISION = "$.described.TaskDefinition"
_RETRY = [{"ErrorEquals": ["States.TaskFailed"], "IntervalSeconds": 2, "MaxAttempts": 5}]


@dataclass(frozen=True)
class Followed:
    """The service whose release the command runs on."""

    here: Arn
    cluster: str
    name: str
    family: str
    container_count: int
    uses_task_sets: bool
    scheduled_containers: Sequence[str]
    """A copy of a revision has no restart policy on any of these, so that all the service's schedules can share it."""

    def arn(self, resource: str, service: str = "ecs") -> str:
        return str(replace(self.here, service=service, resource=resource))

    def integration(self, name: str) -> str:
        return f"arn:{self.here.partition}:states:::{name}"


@dataclass(frozen=True)
class Job:
    container: str
    overrides: Mapping[str, Any]
    """As RunTask takes them."""
    timeout: int
    needs_copy: bool = False
    """The container's restart policy could repeat the command, so it runs on a copy of the revision without that."""


def definition(service: Followed, job: Job, launch: Mapping[str, Any]) -> dict[str, Any]:
    states = _find_release(service) | _check_release(service, job) | _pause() | _limit_time(job)
    states |= _copy_release(service) if job.needs_copy else {}
    states |= {"Run": _run(service, job, launch)} | _judge_by_own_container(job)
    return {
        "Comment": f"Runs a command on the release of {service.cluster}/{service.name}",
        "StartAt": "Start",
        "States": states,
    }


def grants_for(
    service: Followed, needs_copy: bool, roles: Sequence[str], launch: Mapping[str, Any]
) -> list[grants.Statement]:
    """For the state machine's role. `roles` are the task role and the execution role."""
    in_cluster = {"ArnEquals": {"ecs:cluster": service.arn(f"cluster/{service.cluster}")}}
    # The ARN of an old service has no cluster in it.
    services = [
        service.arn(f"service/{service.cluster}/{service.name}"),
        service.arn(f"service/{service.name}"),
    ]
    tasks = [service.arn(f"task/{service.cluster}/*")]
    revisions = [service.arn(f"task-definition/{service.family}:*")]
    copies = [service.arn(f"task-definition/{service.family}{ONE_OFF_SUFFIX}:*")] if needs_copy else []
    return [
        *grants.allow(["ecs:DescribeServices"], services),
        *grants.allow(["ecs:DescribeTaskDefinition"], ["*"]),  # IAM cannot limit it to a resource.
        *grants.allow(["ecs:RunTask"], [*revisions, *copies], in_cluster),
        *grants.allow(["ecs:RegisterTaskDefinition"], copies),
        *grants.allow(
            ["ecs:TagResource"], copies, {"StringEquals": {"ecs:CreateAction": "RegisterTaskDefinition"}}
        ),
        *grants.allow(["ecs:DescribeTasks", "ecs:StopTask"], tasks),
        *grants.allow(
            ["ecs:TagResource"],
            tasks if launch.keys() & {"tags", "propagateTags", "enableECSManagedTags"} else [],
            {"StringEquals": {"ecs:CreateAction": "RunTask"}},
        ),
        *grants.pass_roles(roles, grants.infrastructure_roles(launch)),
        # Step Functions learns through this rule that the task has ended.
        *grants.allow(
            ["events:DescribeRule", "events:PutRule", "events:PutTargets"],
            [service.arn("rule/StepFunctionsGetEventsForECSTaskRule", "events")],
        ),
    ]


def _find_release(service: Followed) -> dict[str, Any]:
    """States that read the revision of the primary deployment if it has completed, or else of the one before."""
    if service.uses_task_sets:
        filters = {"Primary": "TaskSets[?(@.Status == 'PRIMARY')]"}
    else:
        filters = {
            "Primary": "Deployments[?(@.Status == 'PRIMARY' && @.RolloutState == 'COMPLETED')]",
            "Previous": "Deployments[?(@.Status == 'ACTIVE' && @.RolloutState == 'COMPLETED')]",
        }
    states: dict[str, Any] = {
        "Start": {
            "Type": "Pass",
            "Result": {"pauses": {"count": 0}, "retries": {"count": 0}},
            "Next": "ReadService",
        },
        "ReadService": {
            "Type": "Task",
            "Resource": service.integration("aws-sdk:ecs:describeServices"),
            "Parameters": {"Cluster": service.cluster, "Services": [service.name]},
            "ResultSelector": {f"{key}.$": f"$.Services[0].{path}" for key, path in filters.items()},
            "ResultPath": "$.found",
            "Retry": _RETRY,
            "Next": "Choose",
        },
        "Choose": {
            "Type": "Choice",
            "Choices": [
                {"Variable": f"$.found.{key}[0]", "IsPresent": True, "Next": f"Read{key}"} for key in filters
            ],
            "Default": "MayPause",
        },
    }
    for key in filters:
        states[f"Read{key}"] = {
            "Type": "Task",
            "Resource": service.integration("aws-sdk:ecs:describeTaskDefinition"),
            "Parameters": {"TaskDefinition.$": f"$.found.{key}[0].TaskDefinition", "Include": ["TAGS"]},
            "ResultPath": "$.described",
            "Retry": _RETRY,
            "Next": "Check",
        }
    return states


def _check_release(service: Followed, job: Job) -> dict[str, Any]:
    choices: list[dict[str, Any]] = []
    for index in range(service.container_count):
        container = f"{_REVISION}.ContainerDefinitions[{index}]"
        label = f"{container}.DockerLabels['{PLACEHOLDER_LABEL}']"
        is_placeholder = [
            {"Variable": label, "IsPresent": True},
            {"Variable": label, "StringEqualsPath": f"{container}.Image"},
        ]
        choices.append({"And": is_placeholder, "Next": "NotReleasedYet"})
    # A deploy tool may deregister the old revision before the new one's deployment has completed.
    can_run = [
        {"Variable": f"{_REVISION}.Status", "StringEquals": "ACTIVE"},
        {"Variable": f"{_REVISION}.Family", "StringEquals": service.family},
    ]
    return {
        "Check": {
            "Type": "Choice",
            "Choices": [
                *choices,
                {"And": can_run, "Next": "ReadCopy" if job.needs_copy else "ReadContainer"},
            ],
            "Default": "MayPause",
        },
        "NotReleasedYet": {
            "Type": "Fail",
            "Error": "SteadyEcs.NotReleasedYet",
            "Cause": "The service is waiting for its first image.",
        },
    }


def _copy_release(service: Followed) -> dict[str, Any]:
    """States that exchange the revision for its copy in the one-off family, and register that if it is not the newest.

    They are in JSONata, because JSONPath cannot take a field out of a list's item.
    """
    family = service.family + ONE_OFF_SUFFIX
    wanted = _registration("$states.input.described", family, service.scheduled_containers)

    def going_on_with(reply: str) -> dict[str, Any]:
        output = f"{{% $merge([$states.input, {{'described': {reply}}}]) %}}"
        return {"QueryLanguage": "JSONata", "Output": output, "Next": "ReadContainer"}

    is_same = f"{{% {_registration('$states.input.copy', family, [])} = {wanted} %}}"
    return {
        "ReadCopy": {
            "Type": "Task",
            "Resource": service.integration("aws-sdk:ecs:describeTaskDefinition"),
            "Parameters": {"TaskDefinition": family, "Include": ["TAGS"]},
            "ResultPath": "$.copy",
            # ECS has no error of its own for a family without revisions.
            "Catch": [{"ErrorEquals": ["States.TaskFailed"], "ResultPath": "$.copy", "Next": "RegisterCopy"}],
            "Next": "IsCopyCurrent",
        },
        "IsCopyCurrent": {
            "Type": "Choice",
            "QueryLanguage": "JSONata",
            "Choices": [{"Condition": is_same, "Next": "UseCopy"}],
            "Default": "RegisterCopy",
        },
        "UseCopy": {"Type": "Pass", **going_on_with("$states.input.copy")},
        "RegisterCopy": {
            "Type": "Task",
            "Resource": service.integration("aws-sdk:ecs:registerTaskDefinition"),
            "Arguments": f"{{% {wanted} %}}",
            "Retry": _RETRY,
            **going_on_with("$states.result"),
        },
    }


def _registration(reply: str, family: str, without_restarts: Sequence[str]) -> str:
    """A JSONata expression for the arguments that register a described revision in `family`, with the user's tags."""
    described, accepted = (
        shape_named(one).members for one in ("TaskDefinition", "RegisterTaskDefinitionRequest")
    )
    read_only = list(_capitalized(dict.fromkeys(sorted(described.keys() - accepted.keys()))))
    expression = f"""(
        $without := function($object, $keys) {{ $sift($object, function($value, $key) {{ $not($key in $keys) }}) }};
        $containers := $map({reply}.TaskDefinition.ContainerDefinitions, function($one) {{
            $one.Name in {json.dumps(without_restarts)} ? $without($one, ["RestartPolicy"]) : $one
        }});
        $tags := $filter({reply}.Tags, function($tag) {{
            $not($contains($tag.Key, /^(aws:|{TAG_PREFIX})/i))
        }});
        $merge([
            $without({reply}.TaskDefinition, {json.dumps(read_only)}),
            {{"Family": {json.dumps(family)}, "ContainerDefinitions": [$containers]}},
            $count($tags) > 0 ? {{"Tags": [$sort($tags, function($a, $b) {{ $a.Key > $b.Key }})]}} : {{}}
        ])
    )"""
    return " ".join(expression.split())


def _pause() -> dict[str, Any]:
    return {
        "MayPause": {
            "Type": "Choice",
            "Choices": [{"Variable": "$.pauses.count", "NumericLessThan": _MOST_PAUSES, "Next": "Pause"}],
            "Default": "NoRelease",
        },
        "Pause": {"Type": "Wait", "Seconds": _PAUSE_SECONDS, "Next": "Count"},
        "Count": {
            "Type": "Pass",
            "Parameters": {"count.$": "States.MathAdd($.pauses.count, 1)"},
            "ResultPath": "$.pauses",
            "Next": "ReadService",
        },
        "NoRelease": {
            "Type": "Fail",
            "Error": "SteadyEcs.NoRelease",
            "Cause": "The service has no completed deployment whose revision is still registered.",
        },
    }


def _limit_time(job: Job) -> dict[str, Any]:
    """States that end the task before a restart policy could repeat its command.

    They are for a policy that another tool has released. For the code's own, the command runs on a copy.
    """
    enabled, period = (f"$.limit.own[0].RestartPolicy.{key}" for key in ("Enabled", "RestartAttemptPeriod"))
    restarts = [{"Variable": enabled, "IsPresent": True}, {"Variable": enabled, "BooleanEquals": True}]
    is_shorter = [
        {"Variable": period, "IsPresent": True},
        {"Variable": period, "NumericLessThan": job.timeout},
    ]

    def limit(seconds: Mapping[str, Any], then: str = "Run") -> dict[str, Any]:
        return {"Type": "Pass", "Parameters": seconds, "ResultPath": "$.limit", "Next": then}

    own = f"{_REVISION}.ContainerDefinitions[?(@.Name == '{job.container}')]"
    return {
        "ReadContainer": limit({"seconds": job.timeout, "own.$": own}, "DoesItRestart"),
        "DoesItRestart": {
            "Type": "Choice",
            "Choices": [
                {"And": [*restarts, *is_shorter], "Next": "EndWithinPeriod"},
                {
                    "And": [*restarts, {"Variable": period, "IsPresent": False}],
                    "Next": "EndWithinUsualPeriod",
                },
            ],
            "Default": "Run",
        },
        "EndWithinPeriod": limit({"seconds.$": period}),
        "EndWithinUsualPeriod": limit({"seconds": min(job.timeout, RESTART_SECONDS)}),
    }


def _run(service: Followed, job: Job, launch: Mapping[str, Any]) -> dict[str, Any]:
    if "volumeConfigurations" in launch:
        launch = {**launch, "volumeConfigurations": volumes.for_one_task(launch["volumeConfigurations"])}
    return {
        "Type": "Task",
        "Resource": service.integration("ecs:runTask.sync"),
        "Parameters": {
            "Cluster": service.arn(f"cluster/{service.cluster}"),
            "TaskDefinition.$": f"{_REVISION}.TaskDefinitionArn",
            "Overrides": _capitalized(job.overrides),
            **_capitalized(launch),
        },
        "TimeoutSecondsPath": "$.limit.seconds",
        # Only when no task could be placed: a command that has started must not run twice.
        "Retry": [
            {"ErrorEquals": ["AmazonECS.Unknown"], "IntervalSeconds": _PAUSE_SECONDS, "MaxAttempts": 3}
        ],
        "Catch": [{"ErrorEquals": ["States.TaskFailed"], "ResultPath": "$.failure", "Next": "DidItStop"}],
        "End": True,
    }


def _judge_by_own_container(job: Job) -> dict[str, Any]:
    """States that let the command's exit code decide.

    Step Functions fails a task for any of its containers, also for one that GuardDuty added and could not pull.
    """
    exit_code, stop_code = "$.stopped.own[0].ExitCode", "$.stopped.task.StopCode"
    has_succeeded = [
        {"Variable": exit_code, "IsPresent": True},
        {"Variable": exit_code, "IsNumeric": True},
        {"Variable": exit_code, "NumericEquals": 0},
        # A command that was stopped from outside may exit with 0 too.
        {"Variable": stop_code, "IsPresent": True},
        {"Variable": stop_code, "StringEquals": "EssentialContainerExited"},
    ]
    # A pull may be denied or time out once. The command has not begun then, so it cannot run twice.
    never_began = [
        {"Variable": exit_code, "IsPresent": False},
        {"Variable": stop_code, "IsPresent": True},
        {"Variable": stop_code, "StringEquals": "TaskFailedToStart"},
        {"Variable": "$.retries.count", "NumericLessThan": _MOST_RETRIES},
    ]
    # If the task ran, `Cause` is the task as JSON. If RunTask was refused, it is a sentence.
    has_stopped = [
        {"Variable": "$.failure.Error", "StringEquals": "States.TaskFailed"},
        {"Variable": "$.failure.Cause", "StringMatches": "{*"},
    ]
    return {
        "DidItStop": {
            "Type": "Choice",
            "Choices": [{"And": has_stopped, "Next": "ReadTask"}],
            "Default": "Failed",
        },
        "ReadTask": {
            "Type": "Pass",
            "Parameters": {"task.$": "States.StringToJson($.failure.Cause)"},
            "ResultPath": "$.stopped",
            "Next": "FindContainer",
        },
        "FindContainer": {
            "Type": "Pass",
            "Parameters": {
                "task.$": "$.stopped.task",
                "own.$": f"$.stopped.task.Containers[?(@.Name == '{job.container}')]",
            },
            "ResultPath": "$.stopped",
            "Next": "DidItSucceed",
        },
        "DidItSucceed": {
            "Type": "Choice",
            "Choices": [
                {"And": has_succeeded, "Next": "Succeeded"},
                {"And": never_began, "Next": "TryAgain"},
            ],
            "Default": "Failed",
        },
        "TryAgain": {
            "Type": "Pass",
            "Parameters": {"count.$": "States.MathAdd($.retries.count, 1)"},
            "ResultPath": "$.retries",
            "Next": "Pause",
        },
        "Succeeded": {"Type": "Succeed", "OutputPath": "$.stopped.task"},
        "Failed": {"Type": "Fail", "ErrorPath": "$.failure.Error", "CausePath": "$.failure.Cause"},
    }


def _capitalized(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key[0].upper() + key[1:]: _capitalized(item) for key, item in value.items()}
    return [_capitalized(item) for item in value] if isinstance(value, list) else value
