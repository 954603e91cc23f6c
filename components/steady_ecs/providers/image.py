"""Resolves a tag to a digest, in `check`, so that previews and policies see it.

For a `TaskDefinition` or an `Image` it also holds a keep-tag on that digest.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from typing import Any

from pulumi import UNKNOWN
from pulumi.dynamic import DiffResult

from steady_ecs.aws.session import Aws
from steady_ecs.errors import InputError, SteadyEcsError
from steady_ecs.model.image_ref import EcrRepository, parse_reference
from steady_ecs.model.keep_tags import former_owner, resource_owner
from steady_ecs.model.revision import Container
from steady_ecs.providers import application, log_group, run
from steady_ecs.providers.host import Provider, differ, is_known, only, say, warn
from steady_ecs.providers.new_member import release_to_join
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.keep_tags import hand_over, keep_images
from steady_ecs.text import printable
from steady_ecs.up.pins import Pin, choose, former_name, in_place_of_declared


class ImageProvider(Provider):
    state_id = "image"
    tracked = ("reference", "digest", log_group.KEEPS)

    def after_refusal(self, news: dict[str, Any]) -> str:
        return application.call_off(news)

    def derive(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        return _pinned(olds, news) | log_group.derive(olds, news)

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        before, after = _olds.get("digest"), _news.get("digest")
        if before and after and is_known(after) and before != after and not differ(_olds, _news, "reference"):
            say(
                _news.get("owner", ""),
                printable(f"{_news['path']}: the tag has moved from {before} to {after}"),
            )
        is_kept = "kept_by" in _olds
        return DiffResult(changes=differ(_olds, _news, *self.tracked) or is_kept != bool(_to_keep(_news)))

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        outputs = only(news, *self.tracked) | _keep(news, olds)
        if _kept(olds) != _kept(outputs):
            _stop_keeping(olds | only(news, "connection"))
        return outputs

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        _stop_keeping(_props)


def _pinned(olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Pin`, as inputs."""
    old = Pin(**{field.name: olds.get(field.name, "") for field in fields(Pin)}) if olds else None
    service = run.service_run(news) if news.get("owner") else None
    name, platform = news["container"], news.get("platform", "")
    if "declared" not in news:
        raise InputError("has no value, because the resource that it comes from has failed.")
    ignores_edits = old and service and news["mode"] == "pipeline" and name in service.last_run.released
    # An image that a preview does not know yet may well be unchanged, so it does not count as an edit.
    if service and ignores_edits and is_known(news["declared"]) and differ(olds, news, "declared"):
        service.images[name] = run.ImageState.EDIT_IGNORED
    if not is_known(news["declared"], news["connection"], news.get("logins"), news.get("credentials")):
        # A saved plan must have every key that its update will have.
        others = {"chosen_after": "", "platform": platform}
        return others | (only(olds, "reference", "digest") if ignores_edits else {"digest": UNKNOWN})
    asked = Pin(
        news["mode"], news["declared"], news["declared"], platform=platform if is_known(platform) else ""
    )
    container = {"name": name, "repositoryCredentials": {"credentialsParameter": news.get("credentials")}}
    context = run.context_of(news)
    if service is None:
        return asdict(choose(context, container, asked, old, None))
    service.asked[name] = asked
    ran_as = former_name(name, asked, service.last_run, service.declared.containers)
    is_released = ran_as in service.last_run.released
    if not is_released and (joined := _as_new_member(context, service, container, asked, old)):
        line = (
            f"{news['path']}: as a new member of application {service.declared.application}, it starts on that "
            f"application's present release, {joined.reference}, with the pipeline's variables."
        )
        say(service.owner, printable(line))
        return asdict(joined)
    chosen = service.asked[name] = choose(context, container, asked, old, service.last_run, ran_as)
    if chosen.mode == "pipeline" and not (chosen.digest or is_released):
        service.images[name] = run.ImageState.AWAITED
    return asdict(chosen)


def _as_new_member(
    context: Context, service: run.ServiceRun, container: Container, asked: Pin, old: Pin | None
) -> Pin | None:
    if asked.mode != "pipeline":
        return None
    present = release_to_join(context, service)
    image = present and present.image_for(parse_reference(asked.declared))
    return in_place_of_declared(context, container, asked, old, image) if image else None


def _to_keep(inputs: dict[str, Any]) -> EcrRepository | None:
    """The repository in which this resource keeps its digest. A service's images are kept by its rollout."""
    has_digest = inputs.get("digest") and is_known(inputs["digest"], inputs["reference"])
    return parse_reference(inputs["reference"]).ecr if inputs.get("keep") and has_digest else None


def _kept(outputs: dict[str, Any]) -> tuple[EcrRepository | None, str] | None:
    return (parse_reference(outputs["reference"]).ecr, outputs["digest"]) if "kept_by" in outputs else None


def _keep(inputs: dict[str, Any], olds: dict[str, Any]) -> dict[str, Any]:
    """Puts the keep-tag on, and returns the outputs that are needed to take it off. A failure is a warning."""
    repository = _to_keep(inputs)
    if repository is None:
        return {}
    with _warning(f"{inputs['path']} has no keep-tag."):
        aws = _aws(inputs, repository.region)
        # A random id, because a URN changes with an alias and repeats in another organisation's stack.
        owner = olds.get("kept_by") or {
            "account": aws.account,
            "region": aws.region,
            "resource_id": uuid.uuid4().hex,
        }
        image = parse_reference(inputs["reference"])
        (protection,) = keep_images(aws, resource_owner(**owner), [(image, inputs["digest"])])
        if not protection.protected:
            warn("", printable(f"{inputs['path']} is not protected from removal: {protection.reason}"))
        return {"kept_by": owner, "connection": inputs["connection"]}
    return {}


def _stop_keeping(outputs: dict[str, Any]) -> None:
    """Leaves the image to `prune --deleted-services`, which first checks that no service or task still runs it."""
    if owner := outputs.get("kept_by"):
        with _warning(f"the keep-tag on {outputs['digest']} stays until you remove it."):
            aws, heir = _aws(outputs, owner["region"]), former_owner(owner["account"], owner["region"])
            hand_over(
                aws, parse_reference(outputs["reference"]), outputs["digest"], resource_owner(**owner), heir
            )


def _aws(props: dict[str, Any], default_region: str) -> Aws:
    """An `Image` has no region of its own, so it takes its repository's."""
    record = json.loads(props["connection"])
    connection = json.dumps(record | {"region": record["region"] or default_region})
    return run.context_of({"connection": connection}, writing=True).aws


@contextmanager
def _warning(consequence: str) -> Iterator[None]:
    try:
        yield
    except SteadyEcsError as error:
        warn("", printable(f"{consequence} {error}"))
