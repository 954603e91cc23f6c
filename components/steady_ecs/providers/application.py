"""Rolls out an application's members as one release. `up.joint_release` says how."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from steady_ecs.errors import RefusedError, SteadyEcsError
from steady_ecs.model.revision import Definition, Revision, containers_of
from steady_ecs.providers import reports, run
from steady_ecs.providers.host import Failed, is_known, plain, say, warn
from steady_ecs.providers.new_member import release_to_join
from steady_ecs.release.split import split_note
from steady_ecs.release.value import Image
from steady_ecs.report.outcome import Outcome
from steady_ecs.report.report import Report
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import member_of
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.rollout.read import live_of
from steady_ecs.rollout.writer import refuse_if_held
from steady_ecs.threads import each
from steady_ecs.up import members
from steady_ecs.up.joint_release import JointRelease, Part
from steady_ecs.up.members import OtherMember, Outlook, changes_release
from steady_ecs.up.plan import Desired

# Pulumi checks the members that are ready within moments, unless `--parallel` holds it up. A member that has not
# been checked in this time goes into a later wave, unless it must reach a pause with the others.
_SECONDS_FOR_CHECKS = 3

PartOf = Callable[[dict[str, Any], dict[str, Any], Sequence[str | None]], Part | None]
"""Makes a member's `Part` from its Rollout's old and new inputs, and the images that the code gives the other members.

None for a service that is being replaced.
"""


def release_together(news: Mapping[str, Any], own: Part, part_of: PartOf) -> Outcome | None:
    """For a member of an application. None if its images stay, so that it is not part of a release."""
    service = run.service_run(news)
    release = run.releases.setdefault(service.declared.release_key, JointRelease())
    if not (changes_release(own.plan) or own.service in release.taken_along):
        # An earlier wave may have expected this member's images to change, and would go on waiting for it.
        release.awaited.discard(str(own.service))
        return None
    others = service.other_members
    ready = [_run_of(news, one) for one in others if one.progress == "ready"]
    expected = [found for found in ready if found]
    with run.checking:
        run.checking.wait_for(lambda: all(found.checked for found in expected), _SECONDS_FOR_CHECKS)
    with release.turn:
        if own.service not in release.taken_along:
            release.refuse_if_failed(own.service)
            report = _lead_wave(news, release, own, others, part_of)
            if release.has_failed:
                raise Failed(_with_split(own.context, report, others))
            if release.awaited:
                say(
                    service.owner,
                    f"The release goes on with {', '.join(sorted(release.awaited))}. If this update ends before "
                    "that, the application is split until the next `pulumi up`.",
                )
        if release.has_failed:
            raise Failed(
                f"{own.service}: the application's release failed. Another member's error has the report."
            )
        return release.outcomes[own.service]


def _lead_wave(
    news: Mapping[str, Any], release: JointRelease, own: Part, others: Sequence[OtherMember], part_of: PartOf
) -> Report:
    waiting = [one for one in others if one.place not in map(str, release.taken_along)]
    inputs = {one.place: found for one in waiting if (found := _inputs_of(news, one))}
    unchecked = [one for one in waiting if one.place not in inputs]
    own_images = [pin.declared for pin in run.service_run(news).asked.values() if pin.mode != "pipeline"]

    def part_for(place: str) -> Part | None:
        images = [*own_images, *members.images_of(one for one in others if one.place != place)]
        return part_of(*inputs[place], images)

    try:
        ready = each(part_for, list(inputs))
        parts = [own, *(part for part in ready if part and changes_release(part.plan))]
        later = _outlooks(news, unchecked, [part.plan.definition for part in parts], writing=True)
        release.awaited |= {one.member.place for one in later if one.moves and _is_targeted(news, one.member)}
        parts += filter(None, (_deferred(news, one) for one in later if one.moves))
        if release.awaited and run.failed.is_set():
            raise RefusedError(
                f"{own.service} was not deployed, because the rest of its release could not follow."
            )
        if note := members.separate_pause_note([one for one in unchecked if one.place in release.awaited]):
            warn(news["owner"], f"{own.service}: {note}.")
    except SteadyEcsError as error:
        text = str(error)
        if report := release.call_off(f"{own.service} could not be deployed"):
            text += f"\n\n{_written(report, run.area_of(news)).text()}"
        raise Failed(text) from None
    return _written(release.carry_out(parts), run.area_of(news))


def _inputs_of(news: Mapping[str, Any], member: OtherMember) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The old and new inputs of the member's Rollout. None if it cannot be deployed now.

    While `--parallel` rollouts wait at a pause, Pulumi checks no further one. The program has its new inputs anyway.
    """
    service = _run_of(news, member)
    if service and service.checked:
        return service.checked.olds, service.checked.news
    if service is None or member.rollout is None:
        return None
    service.was_planned_unchecked = True
    return {}, plain(member.rollout)


def _deferred(news: Mapping[str, Any], outlook: Outlook) -> Part | None:
    """The part of a member that a later wave deploys, which this wave only checks and migrates.

    Refuses if the member is sure to fail. If its template is not known yet, it gets a part only for a migration.
    """
    member, goal = outlook.member, outlook.goal
    if member.progress == "failed" and _is_targeted(news, member):
        raise RefusedError(f"{member.name} could not be updated, so no member gets the new release.")
    if outlook.migrates and not (goal and goal.migrations):
        warn(
            news["owner"],
            f"The migration of {member.name} cannot run before this service starts, because {member.name} is new "
            "and must wait for this service.",
        )
    if goal is None or outlook.plan is None:
        return None
    if _is_targeted(news, member):
        refuse_if_held(goal.live.service)
    if not (outlook.migrates or member.progress == "ready"):
        return None
    return Part(
        _context_for(news, member, writing=True), goal, RolloutOptions(), outlook.plan, outlook.migrates
    )


def preview_notes(news: Mapping[str, Any], definition: Definition) -> list[str]:
    """For a member whose images change to those of `definition`."""
    service = run.service_run(news)
    if not (service.declared.application and is_known(news["connection"])):
        return []
    outlooks = _outlooks(news, service.other_members, [definition], writing=False)
    together = [one if _is_targeted(news, one.member) else replace(one, moves=False) for one in outlooks]
    return members.preview_notes(service.declared.application, together)


def _outlooks(
    news: Mapping[str, Any], others: Sequence[OtherMember], moving: Sequence[Definition], *, writing: bool
) -> list[Outlook]:
    """A member that `--target` leaves out counts only if its migration is for an image that is `moving`."""
    images = [
        Image.of(container) for definition in moving for container in containers_of(definition).values()
    ]

    def look(member: OtherMember) -> Outlook | None:
        if not (_is_targeted(news, member) or member.before_rollout):
            return None
        ask = partial(_outlook, news, _context_for(news, member, writing=writing), member)
        # In a preview every member asks about all the others, so the answers are shared.
        key = "outlook", run.area_of(news), member.name, member.place
        found = ask() if writing else run.memo().get(key, ask)
        return found if _is_targeted(news, member) or members.shares_migration_image(found, images) else None

    return [found for found in each(look, others) if found]


def _outlook(news: Mapping[str, Any], context: Context, member: OtherMember) -> Outlook:
    service = _run_of(news, member)
    if service is None:
        return members.outlook_for(context, member, None)
    known = Desired(
        Revision("", {}), earlier=service.last_run.earlier_release, joins=release_to_join(context, service)
    )
    return members.outlook_for(context, member, known)


def _is_targeted(news: Mapping[str, Any], member: OtherMember) -> bool:
    """False if `--target` leaves the member out, which shows in that Pulumi has not checked it.

    A member that comes later would not have been checked yet either way, so it counts as targeted.
    """
    return member.progress == "later" or member.cluster is None or _run_of(news, member) is not None


def _run_of(news: Mapping[str, Any], member: OtherMember) -> run.ServiceRun | None:
    """None unless Pulumi has checked the member's LastRun."""
    return run.service_at(run.area_of(news), member.place)


def _context_for(news: Mapping[str, Any], member: OtherMember, *, writing: bool) -> Context:
    return run.context_of({**news, "logins": member.logins}, writing=writing)


def call_off(news: Mapping[str, Any]) -> str:
    """Call it when a resource of any Service has failed. Returns what to add to that resource's error.

    Pulumi then starts no further step. So each release that still waits for a member can never end, and is taken back.
    """
    run.failed.set()
    service = run.services.get(news.get("owner", ""))
    place = service.declared.place if service else run.place_of(news)
    why = f"{place or 'another service'} could not be updated"
    texts = []
    for (area, _, _), release in list(run.releases.items()):
        if release.awaited:
            release.called_off.set()
            with release.turn:
                if report := release.call_off(why):
                    texts.append(f"\n\n{_written(report, area).text()}")
    return "".join(texts)


def _written(report: Report, area: str) -> Report:
    """Writes each member's outcome as data, over the success that a member of an earlier wave has already written."""
    for outcome in report.outcomes:
        if service := run.service_at(area, str(outcome.service)):
            reports.write(service.owner, "outcome", outcome=outcome.to_json())
    return report


def _with_split(context: Context, report: Report, others: Sequence[OtherMember]) -> str:
    """The report's text, with a note if the members now run different releases.

    An earlier update may have been killed after it had deployed a member that this update has left alone.
    """
    places = {str(outcome.service) for outcome in report.outcomes}
    left_alone = {one.place for one in others if one.cluster and one.service} - places
    with suppress(SteadyEcsError):
        names = sorted(place.partition("/")[2] for place in places | left_alone) if left_alone else []
        services = context.ecs.services(report.deciding.service.cluster, names)
        lives = [live_of(context.ecs, one) for one in services if one.is_active]
        note = split_note([member_of(context.ecs, live) for live in lives if live.release])
        if note and note not in report.notes:
            report = report.noting(note)
    return report.text() if len(report.outcomes) > 1 else report.alone().report()
