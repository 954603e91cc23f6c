"""Rules on whether a deployment starts, ends, and can be undone."""

from __future__ import annotations

from typing import Any

from pulumi_policy import Severity

from steady_ecs.model.capacity import first_deadlock
from steady_ecs.text import plural, shown
from steady_ecs_policies.model import Scaler, Service, TaskDefinition
from steady_ecs_policies.rule import Finding, Undecided, Verdicts, rule
from steady_ecs_policies.stack import Stack
from steady_ecs_policies.values import UNKNOWN, any_of

_ANY_COUNT = range(1, 5001)
# For what no argument of a component can cause.
_NO_TRANSFORM = "Remove the transform that does this to the component's task definition."


def _enable_breaker(props: Any, service: Service) -> None:
    path = ["deploymentCircuitBreaker"]
    if "aws-native:ecs:Service::" in service.urn:
        path.insert(0, "deploymentConfiguration")
    for key in path:
        if props.get(key) is None:
            props[key] = {}
        props = props[key]
    props["enable"] = props["rollback"] = True


@rule(
    "ecs-circuit-breaker",
    "A service has a deployment circuit breaker with rollback.",
    Service,
    mandatory=True,
    remediate=_enable_breaker,
    severity=Severity.HIGH,
    steps="Set `enable` and `rollback` to true in the service's `deploymentCircuitBreaker`. A "
    "`steady_ecs.Service` does so unless `service_args` says otherwise.",
)
def circuit_breaker(service: Service, _: Stack) -> Verdicts:
    classic = service.placement.classic_load_balancer
    if service.controller not in ("ECS", UNKNOWN) or classic is True:
        return
    if service.breaker is True and service.rollback is True:
        return
    fix = "Set `enable` and `rollback` to true in `deploymentCircuitBreaker`."
    if service.made_by:
        fix = 'Set `service_args={"deployment_circuit_breaker": {"enable": True, "rollback": True}}`.'
    if service.controller is UNKNOWN or classic is UNKNOWN:
        yield Undecided("whether ECS allows this service a breaker")
    elif service.breaker is False:
        yield Finding(f"has no circuit breaker, so ECS retries a failing release for ever. {fix}")
    elif service.rollback is False:
        yield Finding(f"does not roll back, so it stays on a failed release and replaces no task. {fix}")
    else:
        yield Undecided("the circuit breaker's settings")


@rule(
    "ecs-deployment-progress",
    "Deployment percentages leave room to replace a task at every count the service can have.",
    Service,
    mandatory=True,
    also_reads=(Scaler,),
    severity=Severity.HIGH,
    steps="Lower the minimum healthy percent or raise the maximum percent, until one task can stop or start "
    "at the lowest count. In a `steady_ecs.Service` they are `minimum_healthy_percent` and "
    "`maximum_percent`.",
)
def deployment_progress(service: Service, stack: Stack) -> Verdicts:
    if service.controller not in ("ECS", UNKNOWN) or service.strategy not in ("ROLLING", UNKNOWN):
        return
    minimum, maximum = service.minimum_percent, service.maximum_percent
    if minimum is UNKNOWN or maximum is UNKNOWN:
        yield Undecided("the deployment percentages")
        return
    if first_deadlock(_ANY_COUNT, minimum, maximum) is None:
        return
    if UNKNOWN in (service.controller, service.strategy, service.daemon):
        yield Undecided("the kind of deployment")
        return
    never_moves = minimum >= 100 and maximum <= 100
    for counts, why, scaler in [(_ANY_COUNT, "", None)] if never_moves else _counts(service, stack):
        if counts is None:
            yield Undecided("the number of tasks")
        elif count := first_deadlock(counts, minimum, maximum):
            yield Finding(
                f"can neither stop nor start a task at {minimum}% to {maximum}% of {plural(count, 'task')}"
                f"{why}, so a deployment would hang. {_make_room(service, count)}.",
                cause=scaler,
            )


def _make_room(service: Service, count: int) -> str:
    minimum, maximum = 100 * (count - 1) // count, -(-100 * (count + 1) // count)
    ways = [f"Lower the minimum to {minimum}%", f"raise the maximum to {maximum}%"]
    if service.made_by:
        ways = [f"Set `minimum_healthy_percent={minimum}`", f"`maximum_percent={maximum}`"]
    return ways[0] if service.daemon else " or ".join(ways)


def _counts(service: Service, stack: Stack) -> list[tuple[range | None, str, Scaler | None]]:
    """The counts that the service can have (None if unknown), each with its source."""
    if service.daemon:
        return [(_ANY_COUNT, " (one for each host)", None)]
    found: list[tuple[range | None, str, Scaler | None]] = []
    if service.owns_count:
        count = service.count
        found.append((None if count is UNKNOWN else range(count, count + 1), "", None))
    scalers = stack.scalers(service)
    for scaler in scalers:
        known = [limit for limit in scaler.limits if limit is not UNKNOWN]
        if known:
            why = f" (which {shown(scaler.name)} can scale it to)"
            found.append((range(min(known), max(known) + 1), why, scaler))
    if stack.complete and not service.owns_count and not scalers and not stack.has_unmatched_scalers():
        found.append((_ANY_COUNT, " (nothing in this stack limits its count)", None))
    return found


@rule(
    "ecs-grace-period",
    "A service behind a load balancer has a health check grace period.",
    Service,
    severity=Severity.MEDIUM,
    steps="Set `healthCheckGracePeriodSeconds` above the longest start-up. In a `steady_ecs.Service` it is "
    "`health_check_grace`.",
)
def grace_period(service: Service, _: Stack) -> Verdicts:
    if service.placement.load_balanced is True and service.grace_period == 0:
        fix = "Set `healthCheckGracePeriodSeconds` above the longest start-up."
        if service.made_by:
            fix = "Set `health_check_grace=60`, or more for a longer start-up, and none in `service_args`."
        yield Finding(
            f"has no grace period, so a task that starts slowly is killed as unhealthy, again and again. {fix}"
        )


@rule(
    "ecs-health-check",
    "A service has a load balancer or a health check on an essential container.",
    Service,
    also_reads=(TaskDefinition,),
    severity=Severity.MEDIUM,
    steps="Give an essential container a `healthCheck`. In a `steady_ecs.Service` it is the container's "
    "`health_check`.",
)
def health_check(service: Service, stack: Stack) -> Verdicts:
    if service.placement.load_balanced is not False:
        return
    for definition in stack.task_definitions(service):
        checked = any_of(each.health_check for each in definition.containers if each.essential)
        if checked is False and not (definition.partly_unknown or definition.unreadable):
            yield Finding(
                "has no health check, so a release that starts and then hangs counts as a success. "
                f"{_add_health_check(definition)}; ECS ignores a Dockerfile's HEALTHCHECK.",
                cause=definition,
            )


def _add_health_check(definition: TaskDefinition) -> str:
    if not definition.made_by:
        return "Add `healthCheck` to an essential container"
    # A service of pulumi-aws may run a `steady_ecs.TaskDefinition`.
    of = "" if definition.steady else f" of {shown(definition.name)}"
    fix = f'Give an essential container{of} `"health_check": {{"command": "./check"}}`, with your own command'
    is_off = any(each.health_check_is_off for each in definition.containers)
    return f"{fix}, in place of the check that is NONE" if is_off else fix


@rule(
    "ecs-autoscaled-count",
    "The count of an autoscaled service is left to the autoscaler.",
    Service,
    also_reads=(Scaler,),
    severity=Severity.MEDIUM,
    steps="Add `desiredCount` to the service's `ignore_changes`. In a `steady_ecs.Service`, leave out "
    "`desired_count`.",
)
def autoscaled_count(service: Service, stack: Stack) -> Verdicts:
    if service.owns_count and (scalers := stack.scalers(service)):
        fix = "Add `desiredCount` to `ignore_changes`."
        if service.made_by:
            fix = (
                "Leave out `desired_count` and `singleton`."
                if service.count == 1
                else "Leave out `desired_count`."
            )
        yield Finding(
            f"has both a fixed count and an autoscaler, so an update can scale it in under load. {fix}",
            cause=scalers[0],
        )


@rule(
    "ecs-no-track-latest",
    "A task definition does not follow its family's newest revision.",
    TaskDefinition,
    severity=Severity.MEDIUM,
    steps="Remove `trackLatest`. To keep a pipeline's image, use a `steady_ecs.Service` whose container has "
    "the `image_mode` 'pipeline'.",
)
def no_track_latest(definition: TaskDefinition, _: Stack) -> Verdicts:
    if definition.tracks_latest:
        fix = "Remove it; `steady_ecs.Service` with `image_mode='pipeline'` keeps a pipeline's image."
        yield Finding(
            "sets `trackLatest`, so a refresh adopts the newest revision, even one that failed or was never "
            f"deployed. {_NO_TRANSFORM if definition.made_by else fix}"
        )


@rule(
    "ecs-changes-roll-out",
    "Changes to a task definition reach its service.",
    Service,
    TaskDefinition,
    also_reads=(TaskDefinition,),
    severity=Severity.MEDIUM,
    steps="Take `taskDefinition` and `containerDefinitions` out of `ignore_changes`. To keep a pipeline's "
    "image, use a `steady_ecs.Service` whose container has the `image_mode` 'pipeline'.",
)
def changes_roll_out(resource: Service | TaskDefinition, stack: Stack) -> Verdicts:
    fix = "Stop ignoring it, or use `steady_ecs.Service` with `image_mode='pipeline'`."
    if isinstance(resource, TaskDefinition):
        if resource.ignored & {"containerDefinitions", "*"}:
            yield Finding(
                "ignores `containerDefinitions`, so edits to its containers never deploy, and any other "
                f"edit brings back an old image. {_NO_TRANSFORM if resource.made_by else fix}"
            )
    elif (
        resource.ignored & {"taskDefinition", "*"}
        and resource.controller == "ECS"
        and not resource.steady
        and stack.task_definitions(resource)
    ):
        yield Finding(
            f"ignores `taskDefinition`, so `pulumi up` succeeds without deploying changes to the task. {fix}"
        )


@rule(
    "ecs-revisions-stay-active",
    "A revision is not deregistered while it may still serve.",
    Service,
    also_reads=(TaskDefinition,),
    severity=Severity.MEDIUM,
    steps="Set `skipDestroy` on the task definition. A `steady_ecs.TaskDefinition` does so unless "
    "`task_definition_args` says otherwise.",
)
def revisions_stay_active(service: Service, stack: Stack) -> Verdicts:
    for definition in () if service.steady else stack.task_definitions(service):
        if definition.deregisters:
            fix = '`task_definition_args={"skip_destroy": True}`' if definition.made_by else "`skipDestroy`"
            yield Finding(
                f"runs {shown(definition.name)}, whose old revision is deregistered on every change while it "
                f"may still serve, and cannot be deployed again. Set {fix} on the task definition.",
                cause=definition,
            )
