"""ECR's operations on images."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from steady_ecs_sandbox.ecr import pull_through
from steady_ecs_sandbox.ecr.repositories import find_repository, registry_of
from steady_ecs_sandbox.ecr.state import Repository, StoredImage
from steady_ecs_sandbox.images import TAG, Manifest
from steady_ecs_sandbox.protocol import AwsError, Json, batch, invalid, page, present

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region


def _look_up(repository: Repository, image_id: Json) -> StoredImage:
    tag, digest = image_id.get("imageTag"), image_id.get("imageDigest")
    if not tag and not digest:
        raise AwsError(
            "MissingDigestAndTag", "Invalid request parameters: both tag and digest cannot be null"
        )
    if digest and not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        raise AwsError("InvalidImageDigest", "Invalid request parameters: image digest is malformed")
    image = repository.find(tag, digest)
    if image is None:
        raise AwsError("ImageNotFound", "Requested image not found")
    if tag and tag not in image.tags:
        raise AwsError("ImageTagDoesNotMatchDigest", "The tag does not name the image with this digest")
    return image


def _for_each(
    repository: Repository, params: Json, key: str, act: Callable[[StoredImage, str | None], list[Json]]
) -> Json:
    answer: Json = {key: [], "failures": []}
    for image_id in batch(params, "imageIds", 100):
        try:
            answer[key] += act(_look_up(repository, image_id), image_id.get("imageTag"))
        except AwsError as error:
            failure = {"imageId": image_id, "failureCode": error.code, "failureReason": error.message}
            answer["failures"].append(failure)
    return answer


def _view(repository: Repository, image: StoredImage, tag: str | None) -> Json:
    return {
        **repository.identity,
        "imageId": present(imageDigest=image.digest, imageTag=tag),
        "imageManifest": image.manifest.text,
        "imageManifestMediaType": image.manifest.media_type,
    }


def _ids(image: StoredImage) -> list[Json]:
    tagged = [{"imageDigest": image.digest, "imageTag": tag} for tag in image.tags]
    return tagged or [{"imageDigest": image.digest}]


def batch_get_image(region: Region, params: Json) -> Json:
    registry, name = registry_of(region, params), params["repositoryName"]
    cached, fetched = registry.repositories.get(name), {}
    for image_id in batch(params, "imageIds", 100):
        wanted = image_id.get("imageTag"), image_id.get("imageDigest")
        if not (cached and cached.find(*wanted)) and (image := pull_through.pull(registry, name, *wanted)):
            fetched[image.digest] = image
    repository = find_repository(region, params)
    repository = replace(repository, images={**repository.images, **fetched})

    def get(image: StoredImage, tag: str | None) -> list[Json]:
        if image.archived_at:
            raise AwsError("ImageInaccessible", "The image is archived")
        image.pulled_at = region.timeline.stamp()
        return [_view(repository, image, tag)]

    return _for_each(repository, params, "images", get)


def batch_delete_image(region: Region, params: Json) -> Json:
    repository = find_repository(region, params)

    def delete(image: StoredImage, tag: str | None) -> list[Json]:
        if tag and len(image.tags) > 1:
            image.tags.remove(tag)
            return [{"imageDigest": image.digest, "imageTag": tag}]
        if repository.is_child(image):
            raise AwsError("ImageReferencedByManifestList", "Requested image referenced by manifest list")
        return _ids(repository.images.pop(image.digest))

    return _for_each(repository, params, "imageIds", delete)


def put_image(region: Region, params: Json) -> Json:
    repository, text, tag = find_repository(region, params), params["imageManifest"], params.get("imageTag")
    try:
        media_type = json.loads(text).get("mediaType") or params["imageManifestMediaType"]
    except (ValueError, KeyError, AttributeError):
        raise invalid("Invalid parameter at 'ImageManifest': it must be JSON with a media type") from None
    if tag and not TAG.fullmatch(tag):
        raise invalid(f"Invalid parameter at 'imageTag': {tag}")
    manifest = Manifest(text, media_type)
    if params.get("imageDigest", manifest.digest) != manifest.digest:
        raise AwsError("ImageDigestDoesNotMatchException", f"The manifest's digest is {manifest.digest}")
    return {"image": _view(repository, repository.put(manifest, tag, region.timeline.stamp()), tag)}


def _status(image: StoredImage) -> str:
    return "ARCHIVED" if image.archived_at else "ACTIVE"


def _filtered(repository: Repository, params: Json) -> list[StoredImage]:
    wanted = params.get("filter", {})
    return [
        image
        for image in repository.images.values()
        if wanted.get("tagStatus", "ANY") in ("ANY", "TAGGED" if image.tags else "UNTAGGED")
        and wanted.get("imageStatus", "ACTIVE") in ("ANY", _status(image))
    ]


def _require(repository: Repository, image_id: Json) -> StoredImage:
    try:
        return _look_up(repository, image_id)
    except AwsError:
        name = repository.fields["repositoryName"]
        message = f"The image with imageId {image_id} does not exist within the repository with name '{name}'"
        raise AwsError("ImageNotFoundException", message) from None


def describe_images(region: Region, params: Json) -> Json:
    repository = find_repository(region, params)
    if "imageIds" not in params:
        images = _filtered(repository, params)
    elif "maxResults" in params or "nextToken" in params:
        raise invalid("maxResults and nextToken cannot be used with imageIds.")
    else:
        named = (_require(repository, image_id) for image_id in batch(params, "imageIds", 100))
        images = list({image.digest: image for image in named}.values())
    details = [
        present(
            **repository.identity,
            imageDigest=image.digest,
            imageTags=image.tags or None,
            imageSizeInBytes=len(image.manifest.text),
            imagePushedAt=image.pushed_at,
            imageManifestMediaType=image.manifest.media_type,
            artifactMediaType=json.loads(image.manifest.text).get("config", {}).get("mediaType"),
            lastRecordedPullTime=image.pulled_at,
            lastArchivedAt=image.archived_at,
            imageStatus=_status(image),
        )
        for image in images
    ]
    return page("imageDetails", details, params, 100, 1000)


def list_images(region: Region, params: Json) -> Json:
    images = _filtered(find_repository(region, params), params)
    return page("imageIds", [image_id for image in images for image_id in _ids(image)], params, 100, 1000)


def update_image_storage_class(region: Region, params: Json) -> Json:
    repository = find_repository(region, params)
    image = _require(repository, params["imageId"])
    image.archived_at = region.timeline.stamp() if params["targetStorageClass"] == "ARCHIVE" else None
    return {**repository.identity, "imageId": params["imageId"], "imageStatus": _status(image)}


def get_download_url_for_layer(region: Region, params: Json) -> Json:
    repository, digest = find_repository(region, params), params["layerDigest"]
    upstream = registry_of(region, params).upstream.get(params["repositoryName"], repository)
    if not any(
        digest in image.manifest.text for one in (repository, upstream) for image in one.images.values()
    ):
        raise AwsError("LayersNotFoundException", f"The layer {digest} does not exist in the repository")
    return {"layerDigest": digest, "downloadUrl": f"{region.world.endpoint}/_sandbox/blobs/{digest}"}


OPERATIONS = (
    batch_get_image,
    batch_delete_image,
    put_image,
    describe_images,
    list_images,
    update_image_storage_class,
    get_download_url_for_layer,
)
