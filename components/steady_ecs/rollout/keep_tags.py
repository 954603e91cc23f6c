"""Put keep-tags on the images that a service needs, and say which of them are then safe."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress

from steady_ecs.aws.ecr import Ecr
from steady_ecs.aws.session import Aws
from steady_ecs.errors import ImageNotFoundError, RemoteError, SteadyEcsError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.image_ref import EcrRepository, Reference
from steady_ecs.model.keep_tags import keep_tag
from steady_ecs.model.lifecycle import can_remove_images, is_shielded, threat_to_kept
from steady_ecs.model.lifecycle_policy import Policy
from steady_ecs.model.manifest import Manifest
from steady_ecs.threads import both, each


@frozen
class Protection:
    image: str
    """`repository@digest`."""
    protected: bool
    reason: str


def keep_images(aws: Aws, service: ServiceId, images: Iterable[tuple[Reference, str]]) -> list[Protection]:
    """Tag each (reference, digest) that is in private ECR. Failures are reported, never raised.

    It takes two calls for each repository and one for each new tag.
    """
    wanted: dict[EcrRepository, dict[str, str]] = {}
    for reference, digest in images:
        if repository := reference.ecr:
            wanted.setdefault(repository, {}).setdefault(digest, reference.pinned(digest))

    def keep_in(repository: EcrRepository) -> list[Protection]:
        ecr, names = Ecr(aws, repository), wanted[repository]
        tags = {digest: keep_tag(service, digest) for digest in names}
        failures, policy = both(lambda: _add_tags(ecr, tags), lambda: _read_policy(ecr))
        return [
            Protection(name, *_judge(ecr, policy, digest, tags[digest], failures.get(digest)))
            for digest, name in names.items()
        ]

    return [protection for found in each(keep_in, list(wanted)) for protection in found]


def hand_over(aws: Aws, image: Reference, digest: str, owner: ServiceId, heir: ServiceId) -> None:
    """Replace one owner's keep-tag with another's. The new tag is added first, so the image is never deleted."""
    assert image.ecr is not None
    ecr, tag = Ecr(aws, image.ecr), keep_tag(owner, digest)
    with suppress(ImageNotFoundError):
        if manifest := ecr.manifest(tag):
            ecr.add_tag(manifest, keep_tag(heir, digest))
            for reason in ecr.remove_tags([tag]).values():
                raise RemoteError(f"ECR kept {tag}: {reason}")


def _add_tags(ecr: Ecr, tags: Mapping[str, str]) -> dict[str, SteadyEcsError]:
    """Returns, by digest, why an image has no keep-tag."""
    try:
        manifests = ecr.manifests([*tags, *tags.values()])
    except SteadyEcsError as error:
        return dict.fromkeys(tags, error)
    failures: dict[str, SteadyEcsError] = {}
    for digest, tag in tags.items():
        manifest, holder = manifests.get(digest), manifests.get(tag)
        if not isinstance(manifest, Manifest):
            failures[digest] = manifest or ImageNotFoundError("the image is no longer in its repository.")
        elif not isinstance(holder, Manifest) or holder.digest != digest:
            try:
                ecr.add_tag(manifest, tag)
            except SteadyEcsError as error:
                failures[digest] = error
    return failures


def _read_policy(ecr: Ecr) -> Policy | SteadyEcsError:
    try:
        return ecr.lifecycle_policy() or Policy()
    except SteadyEcsError as error:
        return error


def _judge(
    ecr: Ecr, policy: Policy | SteadyEcsError, digest: str, tag: str, failure: SteadyEcsError | None
) -> tuple[bool, str]:
    if isinstance(failure, ImageNotFoundError):
        return False, str(failure)
    if failure:
        if isinstance(policy, Policy) and not can_remove_images(policy):
            return True, f"no lifecycle rule removes images, but it has no keep-tag. {failure}"
        return False, f"it has no keep-tag. {failure}"
    if isinstance(policy, SteadyEcsError):
        return False, f"it has a keep-tag, but whether that shields it is unknown. {policy}"
    if is_shielded(policy):
        return True, "it has a keep-tag, and no lifecycle rule can remove an image that has one."
    return _judge_by_other_tags(ecr, policy, digest, tag)


def _judge_by_other_tags(ecr: Ecr, policy: Policy, digest: str, tag: str) -> tuple[bool, str]:
    rule = threat_to_kept(policy, tag, ())
    if rule is None:
        try:
            others = [other for image in ecr.describe([digest]) for other in image.tags]
        except SteadyEcsError as error:
            return False, f"its repository has no shield rule, and its other tags are unknown. {error}"
        rule = threat_to_kept(policy, tag, others)
    if rule is None:
        return True, "it has a keep-tag, and no lifecycle rule can remove an image with its tags."
    return False, (
        f"lifecycle {rule} can remove it. Put the shield rule first, with steady_ecs.Repository "
        "or steady_ecs.with_shield."
    )
