"""What `pulumi up` will do to one service, for whoever approves its preview. The rollout's own planner decides."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from steady_ecs.model.diff import Difference, differences
from steady_ecs.model.hold import describe_hold
from steady_ecs.model.ownership import merge, ownership_of, pipeline_containers
from steady_ecs.model.renames import followed
from steady_ecs.model.revision import (
    Container,
    Definition,
    Revision,
    containers_of,
    has_placeholder,
    image_if_valid,
    short_image,
)
from steady_ecs.report.dry_run import besides_images
from steady_ecs.report.outcome import image_lines
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.plan import (
    Forecast,
    Step,
    forecast,
    image_moves,
    is_barred_by_hold,
    is_due,
    will_pause,
)
from steady_ecs.text import printable
from steady_ecs.up.draft import STAND_IN, fields_with_stand_ins, has_stand_in, is_within
from steady_ecs.up.last_run import kept_containers
from steady_ecs.up.members import changes_release
from steady_ecs.up.plan import Desired, desired_definition, plan

Action = Literal[
    "create",
    "deploy",
    "maybe-deploy",
    "resume",
    "register",
    "rescale",
    "configure",
    "stop",
    "nothing",
    "refused",
]

NOT_KNOWN = "not known until `up`"
_MIGRATES = "its before_rollout command runs first"
_HEADLINES: dict[Action, str] = {
    "create": "will be created",
    "deploy": "will deploy",
    "maybe-deploy": "may deploy",
    "resume": "will follow the deployment that is under way",
    "register": "will register a revision for its controller to deploy",
    "rescale": "will change its count without deploying",
    "configure": "will change its strategy without deploying",
    "stop": "will stop the deployment that is paused",
    "nothing": "will not deploy",
    "refused": "cannot be updated",
}
_ACTIONS: dict[Step, Action] = {
    Step.DEPLOY: "deploy",
    Step.RESUME: "resume",
    Step.REGISTER: "register",
    Step.RESCALE: "rescale",
    Step.CONFIGURE: "configure",
    Step.STOP: "stop",
}


@dataclass(frozen=True)
class ServicePreview:
    """What `pulumi up` will do to one service. It holds no secret's or variable's value."""

    service: str
    """`cluster/service`, or the name in the program while those are unknown."""
    action: Action
    """"maybe-deploy" means that only values which are not known yet can differ."""
    differences: tuple[Difference, ...] = ()
    """From what runs to what will run."""
    images: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each container whose image changes: "from" and "to", in short unless the repository changes."""
    keeps: Mapping[str, str] = field(default_factory=dict)
    """The pipeline's release, as `repository:tag` by container."""
    ignored: tuple[str, ...] = ()
    """The fields whose edit has no effect, because the pipeline owns them."""
    stopped_by_hold: str | None = None
    """The reason for a hold, if it will stop the update. It may be empty."""
    notes: tuple[str, ...] = ()
    joint_release: str | None = None
    """`account/region/cluster/application`, if the service's images change in a release of its application."""
    joint_notes: tuple[str, ...] = ()
    """Those of the `notes` that are about the other members of that release."""

    @property
    def is_blocked(self) -> bool:
        return self.action == "refused" or self.stopped_by_hold is not None

    @property
    def headline(self) -> str:
        if self.stopped_by_hold is not None and self.action != "maybe-deploy":
            return _HEADLINES[self.action].replace("will", "would", 1) + ", but is on hold"
        return _HEADLINES[self.action]

    @property
    def release(self) -> str:
        """A phrase, or nothing if the pipeline has released nothing."""
        return f"keeps release {', '.join(dict.fromkeys(self.keeps.values()))}" if self.keeps else ""

    def details(self) -> list[str]:
        lines = image_lines(self.images)
        lines += besides_images(self.images, self.differences)
        lines += map(_ignored_line, self.ignored)
        if self.stopped_by_hold is not None:
            stops = "will stop `up` if it does" if self.action == "maybe-deploy" else "will stop `up`"
            lines.append(f"the hold {stops}: {describe_hold(self.stopped_by_hold, None)}")
        return [*lines, *self.notes]

    def report(self) -> str:
        """Each line names the service, because Pulumi mixes the lines of all services."""
        lines = ["; ".join(filter(None, (self.headline, self.release))), *self.details()]
        return "\n".join(printable(f"{self.service}: {line}") for line in lines)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> ServicePreview:
        found = tuple(Difference(**each) for each in data["differences"])
        lists = {key: tuple(value) for key, value in data.items() if isinstance(value, list)}
        return cls(**{**data, **lists, "differences": found})


def _ignored_line(name: str) -> str:
    line = f"{name}: the edit is ignored, because the pipeline owns it"
    is_image = name.split(".")[2:] == ["image"]
    return f"{line}; the code gives only the starting image" if is_image else line


@dataclass(frozen=True)
class Edit:
    """What a preview knows of the code besides `Desired`. Fields are named as in a `Difference`."""

    service: str
    options: RolloutOptions
    unknown: Sequence[str]
    """The fields whose value is unknown, and for which the draft has no stand-in value."""
    secret: Sequence[str]
    ignored_images: Collection[str]
    """The containers whose image was edited, though the pipeline has released one."""
    creates_service: bool
    release_notes: Callable[[Definition], Sequence[str]]
    """What to say of the application's other members, if this one's images change to those of the definition."""
    earlier_template: Revision | None = None


def preview_new(template: Revision, edit: Edit) -> ServicePreview:
    """For a service that has never run."""
    definition = merge(template, {})
    if has_placeholder(definition):
        note = "it has no tasks until an image is pushed and deployed"
        return ServicePreview(edit.service, "create", notes=(note,))
    containers = containers_of(definition).values()
    notes = [f"it starts on {', '.join(_image_name(container, edit) for container in containers)}"]
    if edit.options.before_rollout:
        notes.append(_MIGRATES)
    together = tuple(edit.release_notes(definition))
    return ServicePreview(edit.service, "create", notes=(*notes, *together), joint_notes=together)


def preview_returning(context: Context, desired: Desired, edit: Edit) -> ServicePreview:
    """For a service that does not exist now, and returns on the release that it ran before."""
    assert desired.earlier is not None
    ran = desired.earlier.revision
    definition, _ = desired_definition(context, desired, None)
    found = differences(ran.definition, definition)
    return _preview("deploy", found, _unknown(definition, edit), desired, ran.released, edit)


def preview_existing(context: Context, desired: Desired, live: Live, edit: Edit) -> ServicePreview:
    ahead = forecast(live, partial(plan, context, desired))
    unknown = _unknown(ahead.plan.definition, edit)
    unknown += [key for key, value in ahead.plan.settings.items() if has_stand_in(value)]
    found = ahead.changes(waits=edit.options.wait == "complete")
    action = "deploy" if edit.creates_service else _action(ahead, found, unknown)
    earlier = desired.release_to_restore(ahead.live)
    released = (earlier.revision.released if earlier else {}) | kept_containers(ahead.live)
    preview = _preview(action, found, unknown, desired, released, edit)
    notes = list(ahead.plan.notes)
    if ahead.step is Step.WAIT and live.coming and live.coming.revision and action != "nothing":
        notes.insert(
            0, f"it first waits for {live.coming.revision.name}, which is {live.pause or 'being deployed'}"
        )
    if will_pause(live, ahead.plan, ahead.then):
        notes.append("`up` will wait at its pause until somebody runs `steady-ecs continue`")
    if (command := edit.options.before_rollout) and is_due(command, ahead.then, ahead.plan):
        notes.insert(0, _MIGRATES)
    elif command and ahead.plan.is_return:
        notes.insert(0, "its before_rollout command does not run, because it has run this image before")
    together = tuple(edit.release_notes(ahead.plan.definition)) if changes_release(ahead.plan) else ()
    is_barred = is_barred_by_hold(ahead.plan, ahead.then) or action == "maybe-deploy"
    images = {
        name: _across_repositories(ahead, name) or move
        for name, move in image_moves(ahead.live, ahead.plan).items()
        if found and not is_within(f"containers.{name}.image", [*unknown, *edit.secret])
    }
    hold = live.service.hold if is_barred else None
    return replace(
        preview, images=images, stopped_by_hold=hold, notes=(*notes, *together), joint_notes=together
    )


def _across_repositories(ahead: Forecast, name: str) -> dict[str, str] | None:
    """Both images in full, if their repositories differ. Short names would hide another registry or account."""
    old, new = ahead.live.released[name], containers_of(ahead.plan.definition)[name]
    before, after = image_if_valid(old), image_if_valid(new)
    if before and after and not before.same_repository(after):
        return {"from": old["image"], "to": new["image"]}
    return None


def _action(ahead: Forecast, found: Sequence[Difference], unknown: Sequence[str]) -> Action:
    action = _ACTIONS.get(ahead.then, "nothing") if found else "nothing"
    if action == "nothing" and ahead.live.service.lacks_usual_strategy:
        action = _ACTIONS[Step.CONFIGURE]
    is_certain = any(each.field != "desiredCount" and not is_within(each.field, unknown) for each in found)
    if set(unknown) - {"desiredCount"} and not is_certain and ahead.live.service.controller == "ECS":
        return "maybe-deploy"
    return action


def _unknown(definition: Definition, edit: Edit) -> list[str]:
    return [*fields_with_stand_ins(definition), *edit.unknown]


def _preview(
    action: Action,
    found: Iterable[Difference],
    unknown: Sequence[str],
    desired: Desired,
    released: Mapping[str, Container],
    edit: Edit,
) -> ServicePreview:
    shown = [without_secret(each, edit.secret) for each in found if not is_within(each.field, unknown)]
    # A container that is being added is one line, whatever is unknown inside it.
    named = [each.field for each in shown]
    shown += [Difference(name, NOT_KNOWN) for name in dict.fromkeys(unknown) if not is_within(name, named)]
    released = followed(desired.template.containers, released)
    kept = [name for name in pipeline_containers(ownership_of(desired.template)) if name in released]
    keeps = {name: _image_name(released[name], edit) for name in kept}
    ignored = _ignored(desired.template, released, edit)
    return ServicePreview(edit.service, action, tuple(shown), keeps=keeps, ignored=ignored)


def without_secret(difference: Difference, secret: Sequence[str]) -> Difference:
    if not is_within(difference.field, secret):
        return difference
    change = difference.change if difference.change in ("added", "removed") else "changed"
    return Difference(difference.field, f"{change} (secret)")


def _ignored(template: Revision, released: Mapping[str, Container], edit: Edit) -> tuple[str, ...]:
    """The edited fields that the merge takes from the release instead."""
    ignored = {f"containers.{name}.image" for name in edit.ignored_images}
    if edit.earlier_template:
        edited = {each.field for each in differences(edit.earlier_template.definition, template.definition)}
        overridden = {each.field for each in differences(template.definition, merge(template, released))}
        containers = [f"containers.{name}" for name in released]
        images = {f"{container}.image" for container in containers}
        # An unknown map of variables differs in every key, which says nothing about any of them.
        unknown = [name for name in fields_with_stand_ins(template.definition) if name not in edited]
        ignored |= {
            name
            for name in (edited & overridden) - images
            if is_within(name, containers) and not is_within(name, unknown)
        }
    return tuple(sorted(ignored))


def _image_name(container: Container, edit: Edit) -> str:
    name = container["name"]
    if is_within(f"containers.{name}.image", edit.secret):
        return f"[secret] ({name})"
    return f"[unknown] ({name})" if STAND_IN in container["image"] else short_image(container)
