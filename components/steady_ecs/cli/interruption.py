"""What to tell someone who has interrupted the command. ECS carries on without us."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from threading import Thread

from steady_ecs.aws.ecs import Ecs
from steady_ecs.aws.session import Aws
from steady_ecs.errors import SteadyEcsError
from steady_ecs.model.identity import ServiceId, short_name
from steady_ecs.rollout.one_off import is_one_off_of, running_one_offs
from steady_ecs.rollout.read import read_live
from steady_ecs.rollout.watch import serving_now

# CI runners kill a cancelled job some seconds after the first signal.
_SECONDS_TO_LOOK = 5


def explain(aws: Callable[[], Aws], services: Sequence[ServiceId], identity: Sequence[str]) -> str:
    """`identity` holds the --region and --profile to repeat in the commands that it suggests."""
    found: Future[list[str]] = Future()

    def look() -> None:
        try:
            found.set_result([line for service in services for line in _activity(aws(), identity, service)])
        except SteadyEcsError as error:
            found.set_exception(error)

    Thread(target=look, daemon=True).start()
    try:
        lines = found.result(_SECONDS_TO_LOOK)
    except (SteadyEcsError, TimeoutError, KeyboardInterrupt):
        lines = ["ECS could not be asked what it is doing. A rollout that had started goes on."]
        lines += [_how_to_follow(identity, service) for service in services]
    return "\n".join(["interrupted.", *lines])


def _activity(aws: Aws, identity: Sequence[str], service: ServiceId) -> Iterator[str]:
    ecs = Ecs(aws.limited(retry_for=0))
    live = read_live(ecs, service.cluster, service.name)
    coming = live if live.is_starting else live.coming
    if coming is None or coming.revision is None:
        yield f"{service}: no rollout is in progress. Serving: {serving_now(live.service)}."
    elif live.is_rolling_back:
        yield f"{service}: ECS is still rolling back to {coming.revision.name}."
        yield _how_to_follow(identity, service)
    else:
        guard = "Its circuit breaker" if live.service.rolls_back_by_itself and live.release else "Nothing"
        yield f"{service}: ECS is still deploying {coming.revision.name}. {guard} will roll it back if it fails."
        yield _how_to_follow(identity, service)
        back = ("--to", live.release.name) if live.release else ()
        yield f"  Stop it:   {_command(identity, service, 'rollback', *back)}"
    for task in (one for one in running_one_offs(ecs, service.cluster) if is_one_off_of(one, live.service)):
        name = short_name(task["taskArn"])
        stop_options = shlex.join(["--cluster", service.cluster, "--task", name, *identity])
        yield f"{service}: one-off task {name} is still running, on {short_name(task['taskDefinitionArn'])}."
        yield f"  Stop it:   aws ecs stop-task {stop_options}"


def _how_to_follow(identity: Sequence[str], service: ServiceId) -> str:
    return f"  Follow it: {_command(identity, service, 'status', '--watch')}"


def _command(identity: Sequence[str], service: ServiceId, verb: str, *options: str) -> str:
    target = ("--cluster", service.cluster, "--service", service.name)
    return shlex.join(["steady-ecs", verb, *target, *options, *identity])
