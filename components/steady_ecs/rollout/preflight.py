"""Everything that can be known about a revision without starting a task."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from steady_ecs.aws import lookups
from steady_ecs.aws.unknown_fields import check_request
from steady_ecs.errors import ImageNotFoundError, InputError, RefusedError, RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.model import checks
from steady_ecs.model.identity import Arn, ServiceId
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.needs import Dependency, Kind, needs_of
from steady_ecs.model.revision import Container, containers_of, floats, image_of, is_placeholder
from steady_ecs.model.settings import restoring, settings_of
from steady_ecs.rollout.alarms import unguarded_notes
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import Plan
from steady_ecs.threads import each

Check = Callable[[], str | None]
"""Returns the problem. Raises RemoteError if the check cannot be made."""
_MOST_LISTED = 20
_AT_ONCE = 8


@frozen
class Checked:
    digests: Mapping[str, str]
    """What each container must run. Floating ones are left out."""
    notes: tuple[str, ...]
    """The checks that could not be made."""
    warnings: Sequence[str] = ()
    """What is worth knowing before the deployment starts."""


def check(context: Context, live: Live, plan: Plan) -> Checked:
    """Raises RefusedError with every problem found."""
    undo = restoring(settings_of(live.service), plan.settings)
    check_request(context.aws.client("ecs"), "UpdateService", undo)
    check_request(
        context.aws.client("ecs"), "RegisterTaskDefinition", plan.definition if plan.differences else {}
    )
    problems, checked = problems_of(context, live, plan, lookups.deadline_for_new(context.aws))
    if problems:
        raise refusal(live.service.id, problems)
    if plan.is_rollback or not live.service.desired_count:
        return checked
    return replace(
        checked, warnings=unguarded_notes(context.aws, plan.strategy or live.service.configuration)
    )


def problems_of(context: Context, live: Live, plan: Plan, deadline: float) -> tuple[list[str], Checked]:
    checks = _Checks(context, live, plan, deadline)
    named = dict(checks.all())

    def run(name: str) -> tuple[str | None, str | None]:
        """The problem, and why the check was skipped."""
        try:
            return named[name](), None
        except InputError as error:
            return str(error), None
        except RemoteError as error:
            return None, f"skipped the check of {name}. {error}"

    results = each(run, list(named), _AT_ONCE)
    problems = [*checks.without_look_ups(), *(problem for problem, _ in results)]
    skipped = [note for _, note in results if note]
    return list(filter(None, problems)), Checked(dict(sorted(checks.digests.items())), tuple(skipped))


def refusal(service: ServiceId, problems: Sequence[str], verb: str = "deployed") -> RefusedError:
    more = [f"and {len(problems) - _MOST_LISTED} more"] if len(problems) > _MOST_LISTED else []
    listed = "".join(f"\n  - {problem}" for problem in [*problems[:_MOST_LISTED], *more])
    return RefusedError(f"{service} cannot be {verb}, because:{listed}")


class _Checks:
    def __init__(self, context: Context, live: Live, plan: Plan, deadline: float) -> None:
        self.digests: dict[str, str] = {}
        self._context = context
        self._aws = context.aws
        self._live = live
        self._plan = plan
        self._deadline = deadline
        self._definition = plan.definition
        self._balancers = plan.settings.get("loadBalancers", live.service.described.get("loadBalancers", []))

    def without_look_ups(self) -> list[str | None]:
        service = self._live.service
        problems: list[str | None] = [*checks.port_problems(self._definition, self._balancers)]
        if service.is_rolling and not service.is_daemon:
            count = service.desired_count if self._plan.count is None else self._plan.count
            problems.append(checks.deadlock_problem(range(count, count + 1), *service.percentages))
        return problems

    def all(self) -> Iterator[tuple[str, Check]]:
        for name, container in containers_of(self._definition).items():
            if not is_placeholder(container):
                yield (
                    f"the image of {name}",
                    partial(self._image, container, self._running_under_its_tag(container)),
                )
        service = self._live.service.id
        for need in needs_of(self._definition, service.account, service.region):
            subject = need.shown + (f" of container {need.container!r}" if need.kind is Kind.SECRET else "")
            yield (
                subject,
                partial(self._role, need.written)
                if need.kind is Kind.ROLE
                else partial(self._exists, need, subject),
            )
        for balancer in self._balancers:
            if arn := balancer.get("targetGroupArn"):
                yield f"target group {arn}", partial(self._target_group, arn)

    def _running_under_its_tag(self, container: Container) -> frozenset[str]:
        """The digests that run under a tag which this rollout carries over, and which ECS would resolve again."""
        current = self._live.released.get(container["name"])
        carried_over = current and current["image"] == container["image"] and not floats(current)
        if not carried_over or floats(container) or self._plan.force or "@" in container["image"]:
            return frozenset()
        return self._live.running(container["name"])

    def _image(self, container: Container, running: frozenset[str]) -> str | None:
        name, reference = container["name"], image_of(container)
        if known := reference.digest or (self._live.digest(name) if running else None):
            self.digests[name] = known  # Still verified afterwards if the registry is down now.
        try:
            digest = self._context.digest(container)
        except ImageNotFoundError:
            if not running:
                raise
            return self._moved(container, "has been deleted", "push it again")
        if running and not self._context.is_among(container, digest, running):
            return self._moved(container, f"has moved to {digest}", f"deploy it: {self._command(container)}")
        if not floats(container):
            self.digests[name] = digest
        if (needed := checks.platform_of(self._definition)) and not self._is_running(name, digest, needed):
            pinned = parse_reference(reference.pinned(digest))
            offered = self._context.images.inspect(pinned, login=self._context.login(container)).platforms
            if not offered:
                raise RemoteError("Its architecture could not be read.")
            return checks.platform_problem(str(reference), offered, needed)
        return None

    def _is_running(self, container: str, digest: str, platform: str) -> bool:
        """Whether the image already runs on this platform. If so, its architecture need not be looked up."""
        live, release = self._live, self._live.release
        has_tasks = any(one.running for one in live.service.deployments if one.id == live.deployment_id)
        is_same = release is not None and checks.platform_of(release.definition) == platform
        return has_tasks and is_same and digest in live.running(container)

    def _moved(self, container: Container, what: str, other_way: str) -> str:
        running = self._live.digests[container["name"]]
        pinned = image_of(container).pinned(running)
        return (
            f"container {container['name']!r} runs {running}, but its tag {container['image']} {what}, "
            f"and a new deployment would resolve the tag again.\n"
            f"    Either {other_way}\n"
            f"    or pin what runs: {self._command(container, pinned)}"
        )

    def _command(self, container: Container, image: str | None = None) -> str:
        service = self._live.service.id
        return (
            f"steady-ecs deploy --cluster {service.cluster} --service {service.name} "
            f"--image {container['name']}={image or container['image']}"
        )

    def _exists(self, need: Dependency, subject: str) -> str | None:
        if lookups.exists(self._aws, need, deadline=self._deadline):
            return None
        return f"{subject} does not exist. Create it, or correct its name."

    def _role(self, name_or_arn: str) -> str | None:
        arn = Arn.parse(name_or_arn)
        if arn and arn.account != self._live.service.id.account:
            return f"role {name_or_arn} is in another account than the service. Use a role of this account."
        role = lookups.role(self._aws, name_or_arn, deadline=self._deadline)
        if role is None:
            return f"role {name_or_arn} does not exist. Create it, or correct its name."
        if "ecs-tasks.amazonaws.com" not in str(
            role.get("AssumeRolePolicyDocument", "ecs-tasks.amazonaws.com")
        ):
            return f"role {name_or_arn} cannot be assumed by tasks. Let it trust ecs-tasks.amazonaws.com."
        return None

    def _target_group(self, arn: str) -> str | None:
        group: Mapping[str, Any] | None = lookups.target_group(self._aws, arn, deadline=self._deadline)
        if group is None:
            return f"target group {arn} does not exist. Create it, or correct its ARN."
        return checks.target_type_problem(self._definition, group)
