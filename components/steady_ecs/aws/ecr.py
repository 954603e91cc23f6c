"""Private ECR repositories, each called in its own region and account."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from steady_ecs.aws.ecs import batches
from steady_ecs.aws.paging import listed
from steady_ecs.aws.session import Aws
from steady_ecs.errors import (
    AccessDeniedError,
    ImageNotFoundError,
    RemoteError,
    RepositoryNotFoundError,
    SteadyEcsError,
)
from steady_ecs.model.image_ref import EcrRepository, is_digest
from steady_ecs.model.lifecycle import StoredImage
from steady_ecs.model.lifecycle_policy import Policy, parse_policy
from steady_ecs.model.manifest import INDEX_TYPES, MEDIA_TYPES, Manifest
from steady_ecs.text import printable

ANY_PREFIX = "ROOT"
"""The prefix of a pull-through cache rule that covers every repository."""

_BATCH = 100
_PAGE = 1000
_RETRY_FOR = 60
_ABSENT = frozenset({"ImageNotFound", "ImageTagDoesNotMatchDigest"})


class Ecr:
    """One repository. Every method raises RepositoryNotFoundError if it does not exist."""

    def __init__(self, aws: Aws, repository: EcrRepository) -> None:
        self._aws = aws.retrying_at_most(_RETRY_FOR)
        self._repository = repository

    def manifest(self, version: str) -> Manifest | None:
        """The image with this tag or digest, if there is one."""
        answer = self.manifests([version]).get(version)
        if isinstance(answer, SteadyEcsError):
            raise answer
        return answer

    def manifests(self, versions: Iterable[str]) -> dict[str, Manifest | SteadyEcsError]:
        """The manifests of these tags or digests. An absent one is left out, and an unreadable one is an error."""
        found: dict[str, Manifest | SteadyEcsError] = {}
        for batch in batches(list(dict.fromkeys(versions)), _BATCH):
            wanted = {"imageIds": list(map(_image_id, batch)), "acceptedMediaTypes": list(MEDIA_TYPES)}
            reply = self._call("read an image in", "batch_get_image", **wanted)
            for failure in reply.get("failures", []):
                if failure.get("failureCode") not in _ABSENT:
                    found |= dict.fromkeys(failure.get("imageId", {}).values(), self._unreadable(failure))
            for image in reply.get("images", []):
                digest, content = image["imageId"]["imageDigest"], image["imageManifest"].encode()
                manifest = Manifest(digest, content, image.get("imageManifestMediaType"))
                found |= dict.fromkeys(image["imageId"].values(), manifest)
        return found

    def blob_url(self, digest: str) -> str:
        reply = self._call(
            "read an image's configuration in", "get_download_url_for_layer", layerDigest=digest
        )
        return str(reply["downloadUrl"])

    def images(self, *, limit: int | None = None, archived_too: bool = False) -> list[StoredImage]:
        """Every image that can be pulled, with its tags and push time. ECR does not count it as a pull."""
        query: dict[str, Any] = {"filter": {"imageStatus": "ANY"}} if archived_too else {}
        call = partial(self._call, "list the images in", "describe_images", maxResults=_PAGE, **query)
        return list(map(_stored, itertools.islice(listed(call, "imageDetails"), limit)))

    def describe(self, digests: Iterable[str]) -> list[StoredImage]:
        """The tags and push times of these images, all of which must exist."""
        found: list[StoredImage] = []
        for batch in batches(list(dict.fromkeys(digests)), _BATCH):
            reply = self._call("describe images in", "describe_images", imageIds=list(map(_image_id, batch)))
            found += map(_stored, reply["imageDetails"])
        return found

    def neighbours(self) -> list[str]:
        """The names of the first thousand repositories in the same registry."""
        listed = self._repositories("list the repositories beside", maxResults=_PAGE)
        return [repository["repositoryName"] for repository in listed]

    def cache_rule(self) -> Mapping[str, Any] | None:
        """The pull-through cache rule that covers this repository, which need not exist yet."""
        # A registry has at most 50 rules.
        reply = self._call_registry(
            "read the pull-through cache rules for", "describe_pull_through_cache_rules", maxResults=_PAGE
        )
        rules = {rule["ecrRepositoryPrefix"].rstrip("/"): rule for rule in reply["pullThroughCacheRules"]}
        prefixes = [prefix for prefix in rules if self._repository.name.startswith(f"{prefix}/")]
        return rules.get(max(prefixes, key=len, default=ANY_PREFIX))

    def movable(self, tags: Iterable[str]) -> frozenset[str]:
        """Those of the tags that a push can move to another image."""
        (settings,) = self._repositories("read the settings of", repositoryNames=[self._repository.name])
        is_mutable = settings.get("imageTagMutability", "MUTABLE").startswith("MUTABLE")
        exceptions = [entry["filter"] for entry in settings.get("imageTagMutabilityExclusionFilters", [])]
        return frozenset(tag for tag in tags if is_mutable != any(fnmatchcase(tag, e) for e in exceptions))

    def lifecycle_policy(self) -> Policy | None:
        try:
            text = self._call("read the lifecycle policy of", "get_lifecycle_policy")["lifecyclePolicyText"]
        except RemoteError as error:
            if error.code == "LifecyclePolicyNotFoundException":
                return None
            raise
        return parse_policy(text, path=f"lifecycle policy of {self._repository.arn}")

    def add_tag(self, manifest: Manifest, tag: str) -> None:
        """Tag an image by putting its manifest again. The digest is sent too, so that no new image can result."""
        media_type = {"imageManifestMediaType": manifest.media_type} if manifest.media_type else {}
        try:
            self._call(
                "tag an image in",
                "put_image",
                **media_type,
                imageManifest=manifest.content.decode(),
                imageDigest=manifest.digest,
                imageTag=tag,
            )
        except RemoteError as error:
            if error.code == "ImageAlreadyExistsException":
                return
            # An immutable repository may say that the tag is taken even when this image has it.
            holder = self.manifest(tag) if error.code == "ImageTagAlreadyExistsException" else None
            if holder is None or holder.digest != manifest.digest:
                raise

    def remove_tags(self, tags: Iterable[str]) -> dict[str, str]:
        """Remove tags, and return those that ECR kept, with why. ECR DELETES an image when its last tag goes."""
        refused: dict[str, str] = {}
        for batch in batches(list(dict.fromkeys(tags)), _BATCH):
            reply = self._call(
                "remove tags from", "batch_delete_image", imageIds=[{"imageTag": tag} for tag in batch]
            )
            for failure in reply.get("failures", []):
                if failure.get("failureCode") not in _ABSENT:
                    refused[failure["imageId"]["imageTag"]] = _reason(failure)
        return refused

    def _call(self, purpose: str, operation: str, **arguments: Any) -> Any:
        return self._call_registry(purpose, operation, repositoryName=self._repository.name, **arguments)

    def _repositories(self, purpose: str, **arguments: Any) -> Any:
        return self._call_registry(purpose, "describe_repositories", **arguments)["repositories"]

    def _call_registry(self, purpose: str, operation: str, **arguments: Any) -> Any:
        repository = self._repository
        arguments |= {"region": repository.region, "registryId": repository.account}
        try:
            return self._aws.call(f"{purpose} {repository.arn}", "ecr", operation, **arguments)
        except RemoteError as error:
            if error.code != "RepositoryNotFoundException":
                raise
            raise RepositoryNotFoundError(
                f"there is no ECR repository {repository.name!r} in account {repository.account}, "
                f"region {repository.region}."
            ) from None

    def _unreadable(self, failure: Mapping[str, Any]) -> SteadyEcsError:
        code = failure.get("failureCode", "")
        image = f"{' '.join(failure.get('imageId', {}).values())} in {self._repository.arn}"
        if code == "ImageInaccessible":
            return ImageNotFoundError(
                f"{image} cannot be pulled ({_reason(failure)}). If it is archived, restore it with "
                "`aws ecr update-image-storage-class`."
            )
        kind = AccessDeniedError if code == "UpstreamAccessDenied" else RemoteError
        return kind(f"Could not read {image}: {_reason(failure)}", code=code)


def _reason(failure: Mapping[str, Any]) -> str:
    return printable(f"{failure.get('failureCode')}: {failure.get('failureReason', '')}")


def _image_id(version: str) -> dict[str, str]:
    return {"imageDigest" if is_digest(version) else "imageTag": version}


def _stored(detail: Mapping[str, Any]) -> StoredImage:
    pushed_at = detail["imagePushedAt"]
    is_active = detail.get("imageStatus", "ACTIVE") == "ACTIVE"
    return StoredImage(
        digest=detail["imageDigest"],
        tags=tuple(detail.get("imageTags", ())),
        pushed_at=pushed_at,
        pulled_at=detail.get("lastRecordedPullTime"),
        archived_at=None if is_active else detail.get("lastArchivedAt", pushed_at),
        is_index=detail.get("imageManifestMediaType") in INDEX_TYPES,
    )


def repositories_of(aws: Aws) -> list[EcrRepository]:
    """Every repository of the identity's own account and region."""
    purpose = f"list the repositories of account {aws.account}"
    call = partial(aws.call, purpose, "ecr", "describe_repositories", maxResults=_PAGE)
    return [
        EcrRepository(aws.account, aws.region, one["repositoryArn"].split(":")[1], one["repositoryName"])
        for one in listed(call, "repositories")
    ]
