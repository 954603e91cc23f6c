"""A service that has no pause, while the others of its release are at theirs.

`deploy` registers its revision and leaves it there. `continue` finds that revision by the release's id, and deploys
its release on whatever the service's configuration is by then.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import partial

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import SupersededError
from steady_ecs.model.author import Author
from steady_ecs.model.diff import differences
from steady_ecs.model.names import BUILT_ON_TAG, RELEASE_TAG
from steady_ecs.model.revision import Revision
from steady_ecs.model.tag_text import note_of
from steady_ecs.pipeline.changes import Changes
from steady_ecs.pipeline.deploy import Deploy
from steady_ecs.pipeline.rollback import undo_release
from steady_ecs.release.member import Member
from steady_ecs.release.value import Release
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.history import describe_records, revisions_newest_first
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.plan import AtPause, Goal, Plan
from steady_ecs.rollout.records import own_deployments
from steady_ecs.threads import Memo

_REVISIONS_TO_LOOK_BACK = 20


def waiting_goal(context: Context, live: Live, member: Member, joint: str) -> Goal | None:
    """None if no revision of the release `joint` waits for this service."""
    if member.coming or member.present.id == joint or not member.has_history:
        return None
    revision = _undeployed_revision(context.ecs, live, member, joint)
    if revision is None:
        return None
    wanted = Release.of(revision, {}, member.owners)
    if wanted.over(member.present) == member.present:
        return None
    base = Release.of(context.ecs.revision(revision.tags[BUILT_ON_TAG]), member.digests, member.owners)
    if base.over(member.present) != member.present:
        raise SupersededError(
            f"{member.service} has had another release since {revision.name} began to wait, so nothing was continued",
            "Deploy the release that you want to all the services.",
        )
    deploy = replace(Deploy.of(context, live, _changes(base, wanted), Memo()), release=joint)

    def plan(now: Live) -> Plan:
        found = replace(deploy.plan(now), at_pause=AtPause.CONTINUE)
        is_up_to_date = revision.active and not differences(revision.definition, found.definition)
        return replace(found, existing=revision) if is_up_to_date and found.differences else found

    return Goal(live, plan, undo=partial(undo_release, context, joint, (), deploy.plan, deploy.change))


def _undeployed_revision(ecs: Ecs, live: Live, member: Member, joint: str) -> Revision | None:
    recent = filter(None, revisions_newest_first(ecs.revision_if_any, member.present.revision.family))
    for revision in itertools.islice(recent, _REVISIONS_TO_LOOK_BACK):
        if revision.tags.get(RELEASE_TAG) == joint and BUILT_ON_TAG in revision.tags:
            since = revision.registered_at
            listed = own_deployments(ecs, live.service)
            later = [one for one in listed if not since or one["createdAt"] >= since]
            was_deployed = any(one.revision == revision.arn for one in describe_records(ecs, later))
            return None if was_deployed else revision
    return None


def _changes(base: Release, wanted: Release) -> Changes:
    variables = {}
    for name in wanted.values:
        old, new = base.variables(name), wanted.variables(name)
        if changed := {key: new.get(key) for key in {*old, *new} if old.get(key) != new.get(key)}:
            variables[name] = changed
    return Changes(
        {name: image.with_tag for name, image in wanted.images.items() if image != base.images.get(name)},
        variables,
        note_of(wanted.revision.tags),
        commit=Author.of_revision(wanted.revision.tags).commit,
        sequence=None if wanted.sequence == base.sequence else wanted.sequence,
    )
