"""What `status` prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC

from steady_ecs.cli.layout import columns, labelled, wrapped
from steady_ecs.model.hold import describe_hold
from steady_ecs.model.identity import short_name
from steady_ecs.pipeline.overview import Overview, Summary
from steady_ecs.pipeline.standing import RolloutStatus
from steady_ecs.pipeline.status import ContainerStatus, PastRelease, Status
from steady_ecs.report.outcome import Outcome, Row
from steady_ecs.text import plural

_SHORT_DIGEST = len("sha256:") + 12
_LONGEST_IMAGE = 24


def service_lines(status: Status) -> Iterator[str]:
    revision = short_name(status.revision) if status.revision else "no deployment has completed"
    yield from wrapped(f"{status.service}: {revision}, {status.running} of {status.desired} tasks running")
    yield from labelled(_facts(status))
    if status.containers:
        yield "Containers"
        for container in status.containers:
            yield from _container_lines(container)
    if status.releases:
        yield "Releases"
        earlier = [*status.releases[1:], None]
        yield from columns(list(map(_release_row, status.releases, earlier)))


def outcome_lines(outcome: Outcome) -> Iterator[str]:
    yield from wrapped(f"{outcome.service}: {outcome.headline}.")
    yield from labelled(outcome.rows())


def _facts(status: Status) -> Iterator[Row]:
    yield from status.diagnosis.rows() if status.diagnosis else ()
    if status.diagnosis is None and status.running < status.desired:
        yield "Tasks", [f"{status.pending} starting. No failure or obstacle was found"]
    if status.rollout:
        yield "Rollout", [_rollout(status.rollout, status.desired)]
    if status.last_try:
        yield "Last try", [status.last_try]
    if status.hold is not None:
        yield "On hold", [describe_hold(status.hold, status.held)]
    if status.autoscaler:
        yield "Scaling", [status.autoscaler.describe()]
    if status.application:
        yield "Part of", [f"application {status.application}"]
    if status.template:
        yield "Template", [short_name(status.template)]
        yield "Drift", [str(found) for found in status.drift] or ["none"]
    else:
        yield "Template", ["missing; see the note" if status.managed else "none; not managed by steady-ecs"]
    yield "Note", status.notes


def _rollout(rollout: RolloutStatus, desired: int) -> str:
    """`desired` is the service's count. The deployment's own lags behind it."""
    name, progress = short_name(rollout.revision), f"{rollout.running} of {desired} running"
    if rollout.state == "FAILED":
        return f"{name} failed, {progress}"
    if rollout.pause:
        return f"{name} is {rollout.pause}"
    return f"{'rolling back to' if rollout.is_rollback else 'deploying'} {name}, {progress}"


def _container_lines(container: ContainerStatus) -> Iterator[str]:
    owner = ""
    if container.image_mode:
        image = ["image"] if container.image_mode == "pipeline" else []
        handed_over = ", ".join([*image, *container.pipeline_env, *container.pipeline_fields])
        owners = [f"pipeline owns {handed_over}"] if handed_over else []
        owner = "; ".join(owners if image else [f"code owns image ({container.image_mode})", *owners])
    yield from wrapped(container.name + (f": {owner}" if owner else ""), "  ", " " * 6)
    digests = ["not released yet"] if container.awaiting_image else sorted(container.digests)
    for text in (container.tag or container.image.partition("@")[0], *(digests or ["digest unknown"])):
        yield from wrapped(text, " " * 4, " " * 6)


def _release_row(release: PastRelease, earlier: PastRelease | None) -> tuple[list[str], list[str]]:
    cells = [short_name(release.revision), f"{release.finished_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"]
    if earlier and (earlier.revision, earlier.digests) == (release.revision, release.digests):
        return cells, ["deployed again, as by `restart`"]
    images = " ".join(
        f"{name}={short_name(tag or '')}"
        + (f"@{release.digests[name][:_SHORT_DIGEST]}" if name in release.digests else "")
        for name, tag in release.tags.items()
    )
    remarks = [f"rollback from {release.rolled_back_from}" if release.rolled_back_from else "", release.note]
    return cells, list(filter(None, [images, ": ".join(filter(None, remarks))]))


def together_lines(
    application: str | None, count: int, split: Sequence[str], *, is_paused: bool = False
) -> Iterator[str]:
    subject = f"Application {application}" if application else f"This set of {plural(count, 'service')}"
    if not split:
        yield from wrapped(f"{subject} is not split between releases.")
        return
    yield from wrapped(f"{subject} is split between releases.")
    advice = "Run its last `deploy` or `pulumi up` again, or go back with `rollback` or a revert of the code."
    if is_paused:
        advice = "A release is paused. End that with `continue` or `rollback`."
    yield from labelled([("Runs", split), ("Try", [advice])])


def cluster_lines(overview: Overview) -> Iterator[str]:
    services = overview.services
    counts = {
        "unwell": sum(one.is_unwell for one in services),
        "rolling out": sum(bool(one.rollout and one.rollout.state != "FAILED") for one in services),
        "on hold": sum(one.hold is not None for one in services),
    }
    remarks = "".join(f", {count} {what}" for what, count in counts.items() if count)
    yield from wrapped(f"{overview.cluster}: {plural(len(services), 'service')}{remarks}")
    if services:
        yield from columns(list(map(_summary_row, services)), ["SERVICE", "RELEASE", "TASKS", "STATE"])
    for application, split in overview.split.items():
        yield from together_lines(application, 0, split)


def _summary_row(summary: Summary) -> tuple[list[str], list[str]]:
    image = next(iter(summary.images.values()), "none")
    if len(image) > _LONGEST_IMAGE and ":" in image:  # The tag says more than the repository.
        image = image.partition("@")[2] or image.partition(":")[2]
    if len(image) > _LONGEST_IMAGE:  # Such as a tag that is a whole commit id.
        image = f"{image[: _LONGEST_IMAGE - 3]}..."
    states = []
    if summary.is_unwell:
        missing = f"{plural(summary.desired - summary.running, 'task')} not running yet"
        states.append(f"UNWELL: {summary.diagnosis.summary if summary.diagnosis else missing}")
    if summary.rollout:
        states.append(_rollout(summary.rollout, summary.desired))
    if summary.hold is not None:
        states.append(f"on hold: {describe_hold(summary.hold, summary.held)}")
    if summary.error:
        states.append(f"unknown. {summary.error}")
    return [summary.service.name, image, f"{summary.running}/{summary.desired}"], states
