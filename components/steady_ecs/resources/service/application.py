"""Makes a service a member of an application, and tells its Rollout of the other members."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi import Input, Output

from steady_ecs.model.identity import short_name
from steady_ecs.model.names import APPLICATION_TAG, MEMBER_TAG
from steady_ecs.model.tag_text import fitted
from steady_ecs.pipeline.application import check_application_name
from steady_ecs.pulumi_sdk import Resolved, is_mocked, output_of
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base import program
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.outputs import gathered
from steady_ecs.resources.base.tags import check_room_for_tags
from steady_ecs.up import members


def member_tags(checker: Checker, args: ServiceArgs, resource_name: str) -> dict[str, Input[str]]:
    if "application" not in args:
        return {}
    check_room_for_tags(checker, args.get("tags", {}), ours=4)
    return {
        APPLICATION_TAG: checker.when_known(check_application_name, args["application"]),
        MEMBER_TAG: fitted(resource_name),
    }


def other_members(
    name: str, args: ServiceArgs, here: Input[Any], rollout: Mapping[str, Any], pauses: Input[bool]
) -> Output[str] | None:
    """The Rollout's input `members`, from its other inputs. It is a secret, and depends on no resource.

    It holds the Rollout back until the other members have only their rollouts left, so that they can go together.
    """
    if "application" not in args or is_mocked():
        return None
    everyone, own = program.declared(_Member), _Member(name, args, here, rollout, pauses)
    everyone.append(own)

    def are_ready() -> bool:
        return all(one.is_placed and (one.inputs.done() or not one.is_beside(own)) for one in everyone)

    async def text() -> Resolved:
        await asyncio.wait([own.inputs])
        await program.until(are_ready)
        others = (one.described_to(own) for one in everyone if one is not own and one.is_beside(own))
        return Resolved(members.to_text(others), is_secret=True)

    return output_of(text())


class _Member:
    """Each of its values is awaited by itself, because any of them may depend on another member's rollout."""

    def __init__(
        self, name: str, args: ServiceArgs, here: Input[Any], rollout: Mapping[str, Any], pauses: Input[bool]
    ) -> None:
        self._name, self._args, self._pauses = name, args, _awaited(pauses)
        self.inputs = _awaited({key: value for key, value in rollout.items() if key != "draft"})
        self._application, self._here = _awaited(args["application"]), _awaited(here)
        keys = ("cluster", "service_name", "before_rollout", "logins")
        self._values = {key: _awaited(rollout.get(key)) for key in keys}
        self._images = {
            key: (_awaited(found["image"]), mode)
            for key, found in args["containers"].items()
            if (mode := found.get("image_mode", "follow")) != "pipeline"
        }

    @property
    def is_placed(self) -> bool:
        return all(one.done() for one in (self._application, self._here, self._values["cluster"]))

    def is_beside(self, other: _Member) -> bool:
        return self._place() == other._place()

    def _place(self) -> tuple[Any, Any, str | None]:
        cluster = _value(self._values["cluster"])
        return _value(self._application), _value(self._here), cluster and short_name(cluster)

    def described_to(self, asking: _Member) -> members.OtherMember:
        values = {key: _value(task) for key, task in self._values.items()}
        migration = self._args.get("before_rollout")
        has_failed = self.inputs.done() and _value(self.inputs) is None and not pulumi.runtime.is_dry_run()
        shares_pause = any(_value(one._pauses) for one in (self, asking))
        inputs = _value(self.inputs) if shares_pause and not pulumi.runtime.is_dry_run() else None
        return members.OtherMember(
            self._name,
            self._place()[2],
            values["service_name"],
            "failed" if has_failed else "ready" if self.inputs.done() else "later",
            {key: (_value(image), mode) for key, (image, mode) in self._images.items()},
            migration and (values["before_rollout"] or {"command": []}),
            values["logins"],
            shares_pause,
            inputs,
        )


def _awaited(value: Any) -> asyncio.Task[Resolved | None]:
    async def resolved() -> Resolved | None:
        try:
            return await gathered(value)
        except Exception:  # The resource that takes the value reports it.
            return None

    return asyncio.ensure_future(resolved())


def _value(task: asyncio.Task[Resolved | None]) -> Any:
    """None while it is pending or unknown."""
    found = task.result() if task.done() else None
    return found.value if found else None
