"""Says in a preview what the rollout will do. It runs in `check`, because a new resource gets no `diff`."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from steady_ecs.errors import SteadyEcsError
from steady_ecs.model.identity import name_in
from steady_ecs.model.ownership import ownership_of
from steady_ecs.model.revision import Revision
from steady_ecs.providers import application, reports, run
from steady_ecs.providers.desired import WANTED, desired_of
from steady_ecs.providers.host import differ, is_known, say, warn
from steady_ecs.providers.inputs import RolloutInputs
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.options import RolloutOptions
from steady_ecs.text import printable
from steady_ecs.up.draft import Draft
from steady_ecs.up.preview import Edit, ServicePreview, preview_existing, preview_new, preview_returning


def announce(checked: run.RolloutCheck) -> None:
    """A service that is not affected gets no lines."""
    olds, news = checked.olds, checked.news
    draft = Draft.from_text(news["draft"]) if "draft" in news else None
    service = run.service_run(news)
    live = service.last_run.live
    if live is None and olds and is_known(news["service_arn"]):
        return  # The service was deleted behind Pulumi's back, which `diff` reports.
    if draft is None and not is_known(news["template"]):
        return
    is_edited = not olds or differ(olds, news, *WANTED)
    try:
        preview = _preview(olds, news, draft, is_edited)
    except SteadyEcsError as error:
        # Only `diff` fails a preview. The rest of this update may remove the cause, as by granting access.
        preview = ServicePreview(_name(news), "refused", notes=(str(error),))
    checked.secret_fields = draft.secret if draft else ()
    checked.has_nothing_to_do = preview.action == "nothing"
    if is_edited or preview.action != "nothing" or preview.ignored:
        (warn if preview.is_blocked else say)(service.owner, preview.report())
        if service.replacing and service.replacing.announcement:  # Replacement has printed it already.
            preview = replace(preview, notes=(service.replacing.announcement, *preview.notes))
        if preview.joint_notes:
            preview = replace(preview, joint_release="/".join(service.declared.release_key))
        reports.write(news["owner"], "preview", preview=asdict(preview))
    if live and preview.stopped_by_hold is None:
        mention_hold(service.owner, live)


def mention_hold(owner: str, live: Live) -> None:
    if live.service.hold is not None:
        warn(owner, printable(f"{live.service.id} is on hold: {live.service.hold}"))


def _preview(
    olds: dict[str, Any], news: dict[str, Any], draft: Draft | None, is_edited: bool
) -> ServicePreview:
    service, inputs = run.service_run(news), RolloutInputs.parse(news)
    last_run, known = service.last_run, {key: value for key, value in news.items() if is_known(value)}
    edit = Edit(
        _name(news),
        RolloutOptions.from_arguments(known),
        unknown=[
            *(draft.unknown if draft else ()),
            *([] if is_known(inputs.desired_count) else ["desiredCount"]),
        ],
        secret=draft.secret if draft else (),
        ignored_images=service.containers_with(run.ImageState.EDIT_IGNORED),
        creates_service=not is_known(inputs.service_arn),
        release_notes=partial(application.preview_notes, news),
    )
    if draft and not (last_run.live or last_run.earlier_release):
        return preview_new(draft.template({}), edit)
    context = run.context_of(news if is_known(inputs.connection) else olds)

    # What is not known yet is taken to stay as it is. `edit.unknown` says that it may not.
    settings = draft.settings if draft and draft.settings else olds.get("settings", {})
    assumed = (
        news | {"settings": settings, "desired_count": None, "start_count": 1, "first_revision": None} | known
    )

    def preview_of(template: Revision) -> ServicePreview:
        desired = replace(
            desired_of(context, olds, assumed, last_run.live, template), migration=edit.options.before_rollout
        )
        if last_run.live:
            return preview_existing(context, desired, last_run.live, edit)
        return preview_returning(context, desired, edit) if desired.earlier else preview_new(template, edit)

    if draft and not is_edited and not draft.unknown:
        # With no edit, the draft equals the registered template. That is read only if the draft shows a change.
        preview = preview_of(draft.template({}))
        if preview.action == "nothing":
            return preview
    if draft is None or is_known(inputs.template):
        edit = replace(edit, unknown=[name for name in edit.unknown if name in ("settings", "desiredCount")])
        template = context.ecs.revision(inputs.template)
    else:
        template = draft.template({})
    hands_over = any(owner.env or owner.fields for owner in ownership_of(template).values())
    if olds and differ(olds, news, "template") and (hands_over or edit.unknown):
        earlier = context.ecs.revision_if_any(olds["template"])
        edit = replace(edit, earlier_template=earlier)
        if earlier and draft and not is_known(inputs.template):
            template = draft.template(earlier.containers)
    return preview_of(template)


def _name(news: dict[str, Any]) -> str:
    return run.place_of(news) or name_in(news["owner"])
