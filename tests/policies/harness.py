"""Shows resources to the pack as the engine does, through pulumi-policy's own servicer."""

import json
from dataclasses import dataclass, field

from google.protobuf.json_format import MessageToDict
from pulumi.runtime import proto
from pulumi_policy import EnforcementLevel
from pulumi_policy.policy import _PolicyAnalyzerServicer
from pulumi_policy.proxy import UNKNOWN_STRING_VALUE

from steady_ecs_policies import policies

UNKNOWN = UNKNOWN_STRING_VALUE
DIGEST = "sha256:" + "a" * 64
APP = "123456789012.dkr.ecr.us-east-1.amazonaws.com/app"
BREAKER = {"enable": True, "rollback": True}
END = "<end of the run>"


@dataclass
class Declared:
    type: str
    name: str
    props: dict
    ignore: tuple = ()
    parent: str = ""
    links: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    provider: dict | None = None

    @property
    def urn(self):
        return f"urn:pulumi:dev::shop::{self.parent}{self.type}::{self.name}"

    def but(self, **changes):
        return Declared(**{**vars(self), **changes})

    def fill(self, request, props):
        request.type, request.name, request.urn = self.type, self.name, self.urn
        request.properties.update(props)
        request.options.ignoreChanges.extend(self.ignore)
        if self.provider:
            request.provider.properties.update(self.provider)
        return request


@dataclass
class Verdict:
    rule: str
    message: str
    blocks: bool
    at: str
    """The resource that the engine was about to touch."""

    @property
    def undecided(self):
        return "not known yet" in self.message


def analyzer(rule=None, level=None, exemptions=()):
    chosen = [policy for policy in policies() if rule in (None, policy.name)]
    servicer = _PolicyAnalyzerServicer("test", "1", chosen, EnforcementLevel.ADVISORY)
    request = proto.ConfigureAnalyzerRequest()
    for policy in chosen:
        config = request.policyConfig[policy.name]
        config.enforcementLevel = proto.EnforcementLevel.Value(level or policy.enforcement_level.name)
        config.properties.update({"exemptions": list(exemptions)})
    servicer.Configure(request, None)
    return servicer


def verdicts(rule, *resources, **config):
    servicer = analyzer(rule, **config)
    responses, last = [], proto.AnalyzeStackRequest()
    for resource in resources:
        request = resource.fill(proto.AnalyzeRequest(), resource.props)
        responses.append((resource.name, servicer.Analyze(request, None)))
        final = resource.fill(last.resources.add(), {**resource.props, **resource.outputs})
        for key, source in resource.links.items():
            final.propertyDependencies[key].urns.append(source.urn)
    responses.append((END, servicer.AnalyzeStack(last, None)))
    return [
        Verdict(each.policyName, each.message, each.enforcementLevel == proto.MANDATORY, at)
        for at, response in responses
        for each in response.diagnostics
    ]


def violations(rule, *resources, **config):
    return [each for each in verdicts(rule, *resources, **config) if not each.undecided]


def remediated(rule, resource, **config):
    request = resource.fill(proto.AnalyzeRequest(), resource.props)
    remediations = analyzer(rule, "REMEDIATE", **config).Remediate(request, None).remediations
    return MessageToDict(remediations[-1].properties) if remediations else None


def secret(value):
    return {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", "value": value}


def _without_none(props):
    return {key: value for key, value in props.items() if value is not None}


def service(name="web", *, ignore=(), **props):
    defaults = {
        "name": name,
        "cluster": "arn:aws:ecs:us-east-1:123456789012:cluster/main",
        "taskDefinition": "arn:aws:ecs:us-east-1:123456789012:task-definition/web:3",
        "desiredCount": 2,
        "deploymentCircuitBreaker": BREAKER,
    }
    return Declared("aws:ecs/service:Service", name, _without_none(defaults | props), ignore)


def native_service(configuration=None, **props):
    defaults = {"serviceName": "web", "cluster": "main", "taskDefinition": "web:3", "desiredCount": 2}
    defaults["deploymentConfiguration"] = configuration
    return Declared("aws-native:ecs:Service", "web", _without_none(defaults | props))


def task_set(kind="aws:ecs/taskSet:TaskSet"):
    return Declared(kind, "blue", {"service": "web", "cluster": "main", "taskDefinition": "web:3"})


def container(image=f"{APP}@{DIGEST}", name="app", **fields):
    return {"name": name, "image": image, **fields}


def task(*containers, ignore=(), **props):
    defaults = {"family": "web", "containerDefinitions": json.dumps(list(containers) or [container()])}
    return Declared("aws:ecs/taskDefinition:TaskDefinition", "task", defaults | props, ignore)


def native_task(*containers, **props):
    defaults = {"family": "web", "containerDefinitions": list(containers) or [container()]}
    return Declared("aws-native:ecs:TaskDefinition", "task", defaults | props)


def repository(mutability="IMMUTABLE", *filters, **props):
    exclusions = [{"filter": each, "filterType": "WILDCARD"} for each in filters] or None
    defaults = {
        "name": "app",
        "imageTagMutability": mutability,
        "imageTagMutabilityExclusionFilters": exclusions,
    }
    return Declared("aws:ecr/repository:Repository", "repo", _without_none(defaults | props))


def native_repository(mutability="IMMUTABLE", *filters, **props):
    stem = "imageTagMutabilityExclusionFilter"
    exclusions = [{f"{stem}Value": each, f"{stem}Type": "WILDCARD"} for each in filters] or None
    defaults = {"repositoryName": "app", "imageTagMutability": mutability, f"{stem}s": exclusions}
    return Declared("aws-native:ecr:Repository", "repo", _without_none(defaults | props))


def lifecycle_document(*selections, action="expire"):
    """A selection is 'any', 'untagged' or a list of tag patterns; with a count, if that is not 10."""
    rules = []
    for priority, each in enumerate(selections, start=1):
        tags, count = each if isinstance(each, tuple) else (each, 10)
        which = (
            {"tagStatus": tags} if isinstance(tags, str) else {"tagStatus": "tagged", "tagPatternList": tags}
        )
        selection = {**which, "countType": "imageCountMoreThan", "countNumber": count}
        rules.append({"rulePriority": priority, "selection": selection, "action": {"type": action}})
    return {"rules": rules}


def lifecycle(*selections, action="expire", **props):
    defaults = {"repository": "app", "policy": json.dumps(lifecycle_document(*selections, action=action))}
    return Declared("aws:ecr/lifecyclePolicy:LifecyclePolicy", "cleanup", defaults | props)


def scaler(low, high, *, kind="aws:appautoscaling/target:Target", **props):
    defaults = {
        "serviceNamespace": "ecs",
        "resourceId": "service/main/web",
        "minCapacity": low,
        "maxCapacity": high,
    }
    return Declared(kind, "scaler", _without_none(defaults | props))


def steady(*containers, count=2, settings=None, keep_images=True, **props):
    """The children of a `steady_ecs.Service`, in the order that the engine shows them."""
    ignore = ("taskDefinition", "desiredCount", "networkConfiguration", "loadBalancers")
    template = "arn:aws:ecs:us-east-1:123456789012:task-definition/web-template:1"
    rollout = {"cluster": "main", "service_name": "web", "desired_count": count, "settings": settings or {}}
    rollout["keep_images"] = keep_images
    children = [
        task(*containers, family="web-template").but(name="web"),
        service(ignore=ignore, desiredCount=0, **{"taskDefinition": template} | props),
        Declared("pulumi-python:dynamic/steady-ecs:Rollout", "web", rollout),
    ]
    return [child.but(parent="steady-ecs:index:Service$") for child in children]
