"""From the inputs of pulumi-aws, aws-native and steady-ecs resources to the model."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from steady_ecs.model.identity import family_of, short_name
from steady_ecs_policies import model
from steady_ecs_policies.containers import definitions_in, read_container
from steady_ecs_policies.values import (
    UNKNOWN,
    Maybe,
    any_of,
    decoded,
    dig,
    enabled,
    entries,
    number,
    plain,
    present,
    text,
)

_MAX_USER_DATA = 1024 * 1024
_COMPONENTS = ("Service", "TaskDefinition", "Repository")

Props = dict[str, Any]


class Declared(Protocol):
    """What the SDK hands over for one resource, in either phase."""

    resource_type: str
    urn: str
    name: str
    props: Mapping[str, Any]

    @property
    def opts(self) -> Any: ...

    @property
    def provider(self) -> Any: ...


def read(declared: Declared) -> model.Resource | None:
    reader = READERS.get(declared.resource_type)
    if reader is None:
        return None
    props = plain(declared.props)
    resource = reader(props)
    if resource is None:
        return None
    provider = plain(declared.provider.props) if declared.provider else {}
    resource.urn, resource.name = declared.urn, declared.name
    resource.region = text(props.get("region") or provider.get("region"))
    resource.component, resource.made_by = _component(declared, props), _made_by(declared)
    resource.ignored = frozenset(declared.opts.ignore_changes)
    if isinstance(resource, model.Tagged):
        resource.tagged = any_of(
            map(present, (props.get("tags"), props.get("tagsAll"), _default_tags(provider)))
        )
    if isinstance(resource, model.Service):
        _drop_ignored_inputs(resource)
    if isinstance(resource, model.Scaler) and resource.steady and "minCapacity" in resource.ignored:
        resource.limits = ()  # The ScalingRange resource has the current ones.
    return resource


def _default_tags(provider: Props) -> Any:
    # A provider's nested settings reach the engine as JSON text.
    return dig(decoded(provider.get("defaultTags")), "tags")


def _parent(declared: Declared) -> str:
    """The parent's URN, without its name. Not every engine names a parent, but a URN has its type."""
    return declared.urn.removesuffix(f"${declared.resource_type}::{declared.name}")


def _made_by(declared: Declared) -> str:
    return next((name for name in _COMPONENTS if _parent(declared).endswith(f"steady-ecs:index:{name}")), "")


def _component(declared: Declared, props: Props) -> str:
    """The Service's URN. Its children have its name, followed by `/<cluster>/<service>` after a start-first move."""
    name, service = declared.name, text(_either(props, "service_name", "name"))
    if name.count("/") >= 2 and name.rpartition("/")[2] == service:
        name = name.rsplit("/", 2)[0]
    return f"{_parent(declared)}::{name}" if _made_by(declared) == "Service" else ""


def _drop_ignored_inputs(service: model.Service) -> None:
    """Inputs in `ignore_changes` keep their first values, so they say nothing of the program as it is now."""
    service.owns_count = service.owns_count and not service.ignored & {"desiredCount", "*"}
    if service.steady:
        # The Rollout resource comes later, with the current values.
        service.count, service.owns_count, service.keeps_images = 0, False, True
        # An unknown task definition means that the service is being created, so its inputs are current.
        if service.family is not UNKNOWN:
            classic = service.placement.classic_load_balancer  # The breaker rule needs this at once.
            service.placement = model.Placement(load_balanced=UNKNOWN, classic_load_balancer=classic)


def _cluster_name(value: Any) -> Maybe[str]:
    name = text(value, "default")
    return UNKNOWN if name is UNKNOWN else short_name(name)


def _family(value: Any) -> Maybe[str]:
    revision = text(value)
    return UNKNOWN if revision is UNKNOWN else family_of(revision)


def _either(value: Any, *keys: str) -> Any:
    """The first of several spellings that is set."""
    return next((found for key in keys if (found := dig(value, key)) is not None), None)


def _placement(props: Any) -> model.Placement:
    network = dig(props, "networkConfiguration")
    balancers = entries(dig(props, "loadBalancers"))
    return model.Placement(
        public_ip=enabled(dig(dig(network, "awsvpcConfiguration") or network, "assignPublicIp")),
        platform_version=text(dig(props, "platformVersion")),
        load_balanced=any_of(map(present, balancers + entries(dig(props, "vpcLatticeConfigurations")))),
        classic_load_balancer=any_of(present(_either(b, "elbName", "loadBalancerName")) for b in balancers),
    )


def _service(props: Props, breaker: Any, minimum: Any, maximum: Any, *, absent_count: int) -> model.Service:
    scheduling = text(props.get("schedulingStrategy"))
    daemon = scheduling == "DAEMON"
    return model.Service(
        key=text(_either(props, "name", "serviceName")),
        cluster=_cluster_name(props.get("cluster")),
        family=_family(props.get("taskDefinition")),
        controller=text(dig(props, "deploymentController", "type"), "ECS"),
        strategy=text(dig(props, "deploymentConfiguration", "strategy"), "ROLLING"),
        daemon=UNKNOWN if scheduling is UNKNOWN else daemon,
        breaker=enabled(dig(breaker, "enable")),
        rollback=enabled(dig(breaker, "rollback")),
        minimum_percent=0 if daemon and minimum is None else number(minimum, 100),
        maximum_percent=100 if daemon else number(maximum, 200),
        count=number(props.get("desiredCount"), absent_count),
        owns_count=True,
        grace_period=number(props.get("healthCheckGracePeriodSeconds"), 0),
        placement=_placement(props),
    )


def _aws_service(props: Props) -> model.Service:
    minimum = props.get("deploymentMinimumHealthyPercent")
    if props.get("schedulingStrategy") == "DAEMON" and minimum == 100:
        minimum = None  # The provider fills in this default for a daemon too, and then does not send it.
    breaker, maximum = props.get("deploymentCircuitBreaker"), props.get("deploymentMaximumPercent")
    return _service(props, breaker, minimum, maximum, absent_count=0)


def _native_service(props: Props) -> model.Service:
    breaker, minimum, maximum = (
        dig(props, "deploymentConfiguration", key)
        for key in ("deploymentCircuitBreaker", "minimumHealthyPercent", "maximumPercent")
    )
    service = _service(props, breaker, minimum, maximum, absent_count=1)
    service.owns_count = props.get("desiredCount") is not None
    return service


def _rollout(props: Props) -> model.Rollout:
    count, settings = props.get("desired_count"), props.get("settings")
    return model.Rollout(
        count=None if count is None else number(count, 0),
        placement=None if settings is UNKNOWN else _placement(settings),
        keeps_images=props.get("keep_images") is not False,
    )


def _task_set(props: Props) -> model.TaskSet:
    return model.TaskSet(family=_family(props.get("taskDefinition")), placement=_placement(props))


def _task_definition(props: Props, *, deregisters: bool) -> model.TaskDefinition:
    definitions = definitions_in(props.get("containerDefinitions"))
    known = [(each, n) for n, each in enumerate(definitions or [], start=1) if each is not UNKNOWN]
    system = text(dig(props, "runtimePlatform", "operatingSystemFamily"))
    return model.TaskDefinition(
        key=text(props.get("family")),
        containers=tuple(read_container(*each) for each in known),
        partly_unknown=len(known) < len(definitions or []),
        unreadable=definitions is None,
        windows=UNKNOWN if system is UNKNOWN else system.startswith("WINDOWS"),
        managed_instances="MANAGED_INSTANCES" in entries(props.get("requiresCompatibilities")),
        execution_role=present(props.get("executionRoleArn")),
        host_namespaces=tuple(
            key for key in ("networkMode", "pidMode", "ipcMode") if props.get(key) == "host"
        ),
        unencrypted_volumes=_known(
            text(dig(volume, "name"))
            for volume in entries(props.get("volumes"))
            if (efs := dig(volume, "efsVolumeConfiguration")) and not enabled(dig(efs, "transitEncryption"))
        ),
        tracks_latest=props.get("trackLatest") is True,
        deregisters=deregisters,
    )


def _known(values: Iterable[Maybe[str]]) -> tuple[str, ...]:
    return tuple(value for value in values if value is not UNKNOWN)


def _repository(props: Props) -> model.Repository:
    encryption = entries(props.get("encryptionConfigurations")) or [props.get("encryptionConfiguration")]
    key = text(dig(encryption[0], "kmsKey"))
    return model.Repository(
        key=text(_either(props, "name", "repositoryName")),
        mutability=text(props.get("imageTagMutability"), "MUTABLE"),
        exclusions=tuple(
            text(_either(each, "filter", "imageTagMutabilityExclusionFilterValue"))
            for each in entries(props.get("imageTagMutabilityExclusionFilters"))
        ),
        scan_on_push=enabled(dig(props, "imageScanningConfiguration", "scanOnPush")),
        customer_key=UNKNOWN if key is UNKNOWN else bool(key) and not key.endswith("alias/aws/ecr"),
        lifecycle=text(dig(props, "lifecyclePolicy", "lifecyclePolicyText")),
    )


def _lifecycle_policy(props: Props) -> model.LifecyclePolicy:
    policy = props.get("policy")
    if isinstance(policy, dict):  # pulumi-aws takes a document as well as its text.
        try:
            policy = json.dumps(policy)
        except TypeError:
            policy = UNKNOWN
    return model.LifecyclePolicy(key=text(props.get("repository")), text=text(policy))


def _registry_scanning(props: Props) -> model.RegistryScanning:
    rules = [rule for rule in entries(props.get("rules")) if dig(rule, "scanFrequency") != "MANUAL"]
    filters = [each for rule in rules for each in entries(dig(rule, "repositoryFilters"))]
    return model.RegistryScanning(patterns=tuple(text(dig(each, "filter")) for each in filters))


def _scaler(props: Props) -> model.Scaler | None:
    if props.get("serviceNamespace") not in ("ecs", UNKNOWN):
        return None
    target = text(props.get("resourceId"))
    cluster, _, service = (
        (UNKNOWN,) * 3 if target is UNKNOWN else target.removeprefix("service/").rpartition("/")
    )
    actions = [props, *entries(props.get("scheduledActions"))]
    ranges = [props, *(dig(action, "scalableTargetAction") for action in actions)]
    limits = (dig(each, key) for each in ranges for key in ("minCapacity", "maxCapacity"))
    return model.Scaler(
        key=service,
        cluster=_cluster_name(cluster),
        limits=tuple(number(limit, 0) for limit in limits if limit is not None),
    )


def _scaling_range(props: Props) -> model.Scaler | None:
    names = {"resourceId": "resource_id", "minCapacity": "min", "maxCapacity": "max"}
    return _scaler({"serviceNamespace": "ecs"} | {theirs: props.get(ours) for theirs, ours in names.items()})


def _cluster(props: Props) -> model.Cluster:
    settings = entries(_either(props, "settings", "clusterSettings"))
    values = [dig(each, "value") for each in settings if dig(each, "name") in ("containerInsights", UNKNOWN)]
    return model.Cluster(insights=any_of(value == "enhanced" or enabled(value) for value in values))


def _capacity_provider(props: Props) -> model.CapacityProvider | None:
    group = props.get("autoScalingGroupProvider")
    protects = enabled(dig(group, "managedTerminationProtection"))
    return model.CapacityProvider(protects_instances=protects) if group else None


def _host(props: Props) -> model.Host | None:
    data = _either(props.get("launchTemplateData") or props, "userDataBase64", "userData")
    return model.Host(user_data=_unpacked(data)) if isinstance(data, str) else None


def _unpacked(user_data: str) -> str:
    """User data is plain text, base64, or gzip inside base64."""
    try:
        raw = base64.b64decode("".join(user_data.split()), validate=True)
        if raw.startswith(b"\x1f\x8b"):
            raw = zlib.decompressobj(wbits=31).decompress(raw, _MAX_USER_DATA)
    except (ValueError, zlib.error):
        return user_data
    return raw.decode(errors="replace")


READERS: dict[str, Callable[[Props], model.Resource | None]] = {
    "aws:ecs/service:Service": _aws_service,
    "aws-native:ecs:Service": _native_service,
    "pulumi-python:dynamic/steady-ecs:Rollout": _rollout,
    "pulumi-python:dynamic/steady-ecs:ScalingRange": _scaling_range,
    "aws:ecs/taskDefinition:TaskDefinition": lambda props: _task_definition(
        props, deregisters=not enabled(props.get("skipDestroy"))
    ),
    "aws-native:ecs:TaskDefinition": lambda props: _task_definition(props, deregisters=False),
    "aws:ecs/taskSet:TaskSet": _task_set,
    "aws-native:ecs:TaskSet": _task_set,
    "aws:ecs/cluster:Cluster": _cluster,
    "aws-native:ecs:Cluster": _cluster,
    "aws:ecs/capacityProvider:CapacityProvider": _capacity_provider,
    "aws-native:ecs:CapacityProvider": _capacity_provider,
    "aws:ecr/repository:Repository": _repository,
    "aws-native:ecr:Repository": _repository,
    "aws:ecr/lifecyclePolicy:LifecyclePolicy": _lifecycle_policy,
    "aws:ecr/registryScanningConfiguration:RegistryScanningConfiguration": _registry_scanning,
    "aws-native:ecr:RegistryScanningConfiguration": _registry_scanning,
    "aws:ecrpublic/repository:Repository": lambda _: model.PublicRepository(),
    "aws:appautoscaling/target:Target": _scaler,
    "aws:appautoscaling/scheduledAction:ScheduledAction": _scaler,
    "aws-native:applicationautoscaling:ScalableTarget": _scaler,
    "aws:ec2/instance:Instance": _host,
    "aws:ec2/launchConfiguration:LaunchConfiguration": _host,
    "aws:ec2/launchTemplate:LaunchTemplate": _host,
    "aws:ec2/spotInstanceRequest:SpotInstanceRequest": _host,
    "aws-native:autoscaling:LaunchConfiguration": _host,
    "aws-native:ec2:Instance": _host,
    "aws-native:ec2:LaunchTemplate": _host,
}
