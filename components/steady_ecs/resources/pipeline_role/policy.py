"""The IAM policies that the command needs for chosen services, and no more."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.model import usual_strategy
from steady_ecs.model.identity import Arn
from steady_ecs.model.names import (
    BUILT_FOR_TAG,
    ENDING_TAG,
    FIRST_START_TAG,
    HELD_BY_TAG,
    HOLD_TAG,
    ONE_OFF_SUFFIX,
    SEQUENCE_TAG,
    SERVICE_TAG,
    START_COUNT_TAG,
)
from steady_ecs.model.needs import whole_secret
from steady_ecs.model.tag_text import LONGEST_VALUE
from steady_ecs.resources.iam.grants import (
    IMPORT_FROM_UPSTREAM,
    LARGEST_POLICY,
    Statement,
    allow,
    create_caches,
    document,
    pass_roles,
    repositories_of,
    role_arn,
    size_of,
)

SERVICES_PER_POLICY = 2
MOST_SERVICES = 10 * SERVICES_PER_POLICY
"""A role takes ten managed policies, unless that quota was raised."""

_READ_IMAGES = (
    "ecr:BatchGetImage",
    "ecr:DescribeImages",
    "ecr:GetDownloadUrlForLayer",
    "ecr:GetLifecyclePolicy",
)
_UPLOAD = (
    "ecr:BatchCheckLayerAvailability",
    "ecr:CompleteLayerUpload",
    "ecr:InitiateLayerUpload",
    "ecr:UploadLayerPart",
)
_DESCRIBE_SECRET = "secretsmanager:DescribeSecret"
_DESCRIBING = ("ecs:Describe", "ecr:Describe", "iam:GetRole", _DESCRIBE_SECRET)
# With a `*` added, each prefix stands for several actions that the command uses, which shortens a policy.
_STEMS = ("ecs:DescribeService", "ecs:DescribeTask", "elasticloadbalancing:Describe")
_PORT_FORWARDING = ("AWS-StartPortForwardingSession", "AWS-StartPortForwardingSessionToRemoteHost")
_RECONNECTING = ["ssm:ResumeSession", "ssm:TerminateSession"]
# IAM cannot narrow these to a resource.
_ANYWHERE = (
    "application-autoscaling:DescribeScalableTargets",
    "ecr:DescribePullThroughCacheRules",
    "ecs:DescribeTaskDefinition",
    "ecs:ListClusters",
    "ecs:ListTaskDefinitions",
    "elasticloadbalancing:DescribeTargetGroupAttributes",
    "elasticloadbalancing:DescribeTargetGroups",
    "elasticloadbalancing:DescribeTargetHealth",
    "logs:DescribeLogGroups",
)


@dataclass(frozen=True)
class Target:
    """A service, and what its task refers to."""

    service: Arn
    cluster: str
    family: str
    roles: Sequence[str] = ()
    """The task role and execution role, by name or ARN."""
    infrastructure_roles: Sequence[str] = ()
    """The roles that ECS itself assumes, by name or ARN."""
    images: Sequence[str] = ()
    pushed: Sequence[str] = ()
    """The images whose repositories the pipeline may push to."""
    secrets: Sequence[str] = ()
    """`valueFrom` values."""
    log_groups: Sequence[tuple[str, str | None]] = ()
    """Each with its region, if that is not the service's."""
    in_application: bool = False
    allows_exec: bool = False
    pauses: bool = False
    has_alarms: bool = False
    has_strategy: bool = False
    """It has steps, hooks or alarms, which some deployments go without."""
    has_test_listener: bool = False

    @property
    def name(self) -> str:
        return f"{self.cluster}/{self.service.resource.rpartition('/')[2]}"

    def ecs(self, resource: str) -> str:
        return str(replace(self.service, resource=resource))


def policy_for(targets: Sequence[Target]) -> str:
    """One managed policy, which is all that these services need."""
    recording = _recording_strategies([target for target in targets if target.has_strategy])
    statements = [
        *_services(targets),
        *recording,
        *_traffic(targets),
        *_members([target for target in targets if target.in_application]),
        *_tasks(targets),
        *_sessions([target for target in targets if target.allows_exec]),
        *_images(targets),
        *_roles(targets),
        *_look_ups(targets),
    ]
    secrets = [arn for target in targets for arn in _secret_arns(target)]
    of_account = [":".join([*arn.split(":")[:6], "*"]) for arn in secrets]
    named, widened = ([*statements, *allow([_DESCRIBE_SECRET], arns)] for arns in (secrets, of_account))
    # Take the narrowest policy that fits. Only describe actions are widened: they write nothing and read no secret.
    short = _describing_anywhere(named)
    # The command can work without these two grants.
    shorter = [one for one in short if one["Action"] != _RECONNECTING]
    for candidate in (named, widened, short, shorter, [one for one in shorter if one not in recording]):
        text = document(candidate)
        size = size_of(text)
        if size <= LARGEST_POLICY:
            return text
    raise InputError(
        f"the policy for {' and '.join(target.name for target in targets)} takes {size} characters, and IAM allows "
        f"{LARGEST_POLICY}. Give each service a PipelineRole of its own; they can share one `role`.",
        path="services",
    )


def _describing_anywhere(statements: Sequence[Statement]) -> list[Statement]:
    """The same grants in fewer characters: the actions that only describe name no resource."""
    anywhere, others = set(), []
    for statement in statements:
        is_open = statement["Resource"] == ["*"] and "Condition" not in statement
        moved = {each for each in statement["Action"] if is_open or each.startswith(_DESCRIBING)}
        anywhere |= moved
        if actions := [each for each in statement["Action"] if each not in moved]:
            resources = [arn for arn in statement["Resource"] if ":service-revision/" not in arn]
            others += allow(actions, resources, statement.get("Condition"))
    shortened = {next((f"{stem}*" for stem in _STEMS if each.startswith(stem)), each) for each in anywhere}
    return [*others, *allow(sorted(shortened), ["*"])]


def _when(statements: list[Statement], operator: str, key: str, values: Iterable[str]) -> list[Statement]:
    condition: dict[str, Any] = {operator: {key: sorted(set(values))}}
    return [
        {**statement, "Condition": {**statement.get("Condition", {}), **condition}}
        for statement in statements
    ]


def _recording_strategies(targets: Sequence[Target]) -> list[Statement]:
    tagging = allow(["ecs:TagResource", "ecs:UntagResource"], [str(target.service) for target in targets])
    return _when(tagging, "ForAllValues:StringEquals", "aws:TagKeys", usual_strategy.KEYS)


def _services(targets: Sequence[Target]) -> list[Statement]:
    services = [str(target.service) for target in targets]
    records = [
        target.ecs(f"service-{kind}/{target.name}/*")
        for target in targets
        for kind in ("deployment", "revision")
    ]
    actions = (
        "ecs:DescribeServiceDeployments",
        "ecs:DescribeServiceRevisions",
        "ecs:DescribeServices",
        "ecs:ListServiceDeployments",
        "ecs:StopServiceDeployment",
    )
    tagging = allow(["ecs:TagResource", "ecs:UntagResource"], services)
    # A first release removes two tags from its revision once its tasks serve. A deploy of the image that already
    # runs raises the running revision's sequence tag. A failure's cause is kept on its revision.
    revisions = [each.ecs(f"task-definition/{each.family}:*") for each in targets]
    # Services of one name in two clusters share a family. A revision from an older release or another tool may not
    # say whose it is.
    retagging = _when(
        allow(["ecs:TagResource", "ecs:UntagResource"], revisions),
        "StringLikeIfExists",
        f"aws:ResourceTag/{BUILT_FOR_TAG}",
        (f"{target.cluster}/"[: LONGEST_VALUE // 2] + "*" for target in targets),
    )
    statements = [
        *allow(actions, [*services, *records]),
        *_when(tagging, "ForAllValues:StringEquals", "aws:TagKeys", [HELD_BY_TAG, HOLD_TAG]),
        *_when(
            retagging,
            "ForAllValues:StringEquals",
            "aws:TagKeys",
            [ENDING_TAG, FIRST_START_TAG, SEQUENCE_TAG, START_COUNT_TAG],
        ),
    ]
    for target in targets:
        # A call that only changes the count names no revision.
        update = allow(["ecs:UpdateService"], [str(target.service)])
        statements += _when(
            update,
            "ArnLikeIfExists",
            "ecs:task-definition",
            [target.ecs(f"task-definition/{target.family}:*")],
        )
    return statements


def _traffic(targets: Sequence[Target]) -> list[Statement]:
    """IAM cannot narrow the reading of listeners, nor of composite alarms."""
    pausing = [target for target in targets if target.pauses]
    paused = [
        arn for one in pausing for arn in (str(one.service), one.ecs(f"service-deployment/{one.name}/*"))
    ]
    listeners = ["elasticloadbalancing:DescribeListeners", "elasticloadbalancing:DescribeLoadBalancers"]
    weights = ["elasticloadbalancing:DescribeListeners", "elasticloadbalancing:DescribeRules"]
    return [
        *allow(["ecs:ContinueServiceDeployment"], paused),
        *allow(listeners, ["*" for one in pausing if one.has_test_listener]),
        # Only a service with a role for ECS can have ECS move its traffic between two target groups.
        *allow(weights, ["*" for one in targets if one.infrastructure_roles]),
        *allow(["cloudwatch:DescribeAlarms"], ["*" for one in targets if one.has_alarms]),
    ]


def _members(targets: Sequence[Target]) -> list[Statement]:
    """Finding an application's members reads every service of the cluster.

    A condition limits that, because the ARN of an old service has no cluster in it.
    """
    clusters = [target.ecs(f"cluster/{target.cluster}") for target in targets]
    return _when(
        allow(["ecs:DescribeServices"], ["*"] if targets else []), "ArnEquals", "ecs:cluster", clusters
    )


def _sessions(targets: Sequence[Target]) -> list[Statement]:
    tasks = [target.ecs(f"task/{target.cluster}/*") for target in targets]
    clusters = [target.ecs(f"cluster/{target.cluster}") for target in targets]
    documents = [
        str(replace(target.service, service="ssm", account="", resource=f"document/{name}"))
        for target in targets
        for name in _PORT_FORWARDING
    ]
    # Without this condition, a call that names no document opens a shell that ECS Exec does not log.
    names_a_document = {"BoolIfExists": {"ssm:SessionDocumentAccessCheck": "true"}}
    # The plugin resumes a session after each lost connection, and ends it. A role's session ids lack its user id.
    sessions = [str(replace(target.service, service="ssm", resource="session/*")) for target in targets]
    own = allow(_RECONNECTING, sessions)
    return [
        *allow(["ecs:ExecuteCommand", "ssm:StartSession"], [*clusters, *tasks, *documents], names_a_document),
        *_when(own, "StringLike", "ssm:resourceTag/aws:ssmmessages:session-id", ["${aws:userid}*"]),
    ]


def _tasks(targets: Sequence[Target]) -> list[Statement]:
    families = [
        target.ecs(f"task-definition/{target.family}{suffix}:*")
        for target in targets
        for suffix in ("", ONE_OFF_SUFFIX)
    ]
    clusters = [target.ecs(f"cluster/{target.cluster}") for target in targets]
    tasks = [target.ecs(f"task/{target.cluster}/*") for target in targets]
    hosts = [target.ecs(f"container-instance/{target.cluster}/*") for target in targets]
    creating = ("RegisterTaskDefinition", "RunTask")
    return [
        *allow(["ecs:RegisterTaskDefinition"], families),
        # Tagging is allowed only as part of the two creating calls, which have their own limits.
        *_when(allow(["ecs:TagResource"], ["*"]), "StringEquals", "ecs:CreateAction", creating),
        *_when(allow(["ecs:RunTask"], families), "ArnEquals", "ecs:cluster", clusters),
        *_when(allow(["ecs:ListServices", "ecs:ListTasks"], ["*"]), "ArnEquals", "ecs:cluster", clusters),
        *allow(["ecs:DescribeContainerInstances", "ecs:DescribeTasks"], [*tasks, *hosts]),
        *_when(
            allow(["ecs:StopTask"], tasks),
            "StringEquals",
            f"aws:ResourceTag/{SERVICE_TAG}",
            (target.name for target in targets),
        ),
    ]


def _images(targets: Sequence[Target]) -> list[Statement]:
    used = repositories_of(image for target in targets for image in (*target.images, *target.pushed))
    pushed = repositories_of(image for target in targets for image in target.pushed)
    return [
        *allow([*_READ_IMAGES, IMPORT_FROM_UPSTREAM, "ecr:PutImage"], used),  # PutImage adds keep-tags.
        *create_caches(used),
        *allow(_UPLOAD, pushed),
        *allow(["ecr:GetAuthorizationToken"], ["*"] if pushed else []),
    ]


def _roles(targets: Sequence[Target]) -> list[Statement]:
    roles = [role_arn(target.service, role) for target in targets for role in target.roles]
    infrastructure = [role_arn(one.service, role) for one in targets for role in one.infrastructure_roles]
    return [*pass_roles(roles, infrastructure), *allow(["iam:GetRole"], roles)]


def _look_ups(targets: Sequence[Target]) -> list[Statement]:
    streams = [
        str(
            replace(
                target.service,
                service="logs",
                region=region or target.service.region,
                resource=f"log-group:{group}:*",
            )
        )
        for target in targets
        for group, region in target.log_groups
    ]
    has_parameters = any(":secretsmanager:" not in secret for target in targets for secret in target.secrets)
    return [
        *allow(["logs:FilterLogEvents", "logs:GetLogEvents"], streams),
        *allow([*_ANYWHERE, *(["ssm:DescribeParameters"] if has_parameters else [])], ["*"]),
    ]


def _secret_arns(target: Target) -> list[str]:
    arns = [whole_secret(secret) for secret in target.secrets if ":secretsmanager:" in secret]
    # The second form matches a reference that lacks the ARN's random suffix.
    return [form for arn in arns for form in (arn, f"{arn}-??????")]
