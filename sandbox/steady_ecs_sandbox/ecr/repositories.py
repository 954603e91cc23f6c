"""ECR's operations on repositories and their policies."""

from __future__ import annotations

import base64
import json
from typing import TYPE_CHECKING

from steady_ecs_sandbox.ecr import lifecycle
from steady_ecs_sandbox.ecr.state import Repository
from steady_ecs_sandbox.images import REPOSITORY_NAME
from steady_ecs_sandbox.protocol import AwsError, Json, invalid, page

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region


def registry_of(region: Region, params: Json) -> Region:
    return region.world.region(params.get("registryId") or region.account, region.name)


def find_repository(region: Region, params: Json) -> Repository:
    registry, name = registry_of(region, params), params["repositoryName"]
    if name not in registry.repositories:
        raise AwsError(
            "RepositoryNotFoundException",
            f"The repository with name '{name}' does not exist in the registry with id '{registry.account}'",
        )
    return registry.repositories[name]


def _mutability(params: Json) -> Json:
    mode, filters = (
        params.get("imageTagMutability", "MUTABLE"),
        params.get("imageTagMutabilityExclusionFilters"),
    )
    if mode.removesuffix("_WITH_EXCLUSION") not in ("MUTABLE", "IMMUTABLE"):
        raise invalid(f"Invalid imageTagMutability: {mode}")
    if mode.endswith("_WITH_EXCLUSION") != bool(filters) or len(filters or ()) > 5:
        raise invalid("A mode with exclusion takes 1 to 5 filters, and the other modes take none.")
    return {
        "imageTagMutability": mode,
        **({"imageTagMutabilityExclusionFilters": filters} if filters else {}),
    }


def create_repository(region: Region, params: Json) -> Json:
    registry, name = registry_of(region, params), params["repositoryName"]
    if not REPOSITORY_NAME.fullmatch(name):
        raise invalid(f"Invalid parameter at 'repositoryName': {name}")
    if name in registry.repositories:
        raise AwsError(
            "RepositoryAlreadyExistsException", f"The repository with name '{name}' already exists"
        )
    fields = {
        "repositoryArn": registry.arn("ecr", f"repository/{name}"),
        "registryId": registry.account,
        "repositoryName": name,
        "repositoryUri": f"{registry.account}.dkr.ecr.{registry.name}.amazonaws.com/{name}",
        "createdAt": region.timeline.stamp(),
        "imageScanningConfiguration": {"scanOnPush": False, **params.get("imageScanningConfiguration", {})},
        "encryptionConfiguration": params.get("encryptionConfiguration", {"encryptionType": "AES256"}),
        **_mutability(params),
    }
    registry.repositories[name] = Repository(fields, {t["Key"]: t["Value"] for t in params.get("tags", [])})
    return {"repository": fields}


def describe_repositories(region: Region, params: Json) -> Json:
    if params.get("repositoryNames") and ("maxResults" in params or "nextToken" in params):
        raise invalid("maxResults and nextToken cannot be used with repositoryNames.")
    names = params.get("repositoryNames") or list(registry_of(region, params).repositories)
    found = [find_repository(region, {**params, "repositoryName": name}).fields for name in names]
    return page("repositories", found, params, 100, 1000)


def delete_repository(region: Region, params: Json) -> Json:
    repository, name = find_repository(region, params), params["repositoryName"]
    if repository.images and not params.get("force"):
        message = f"The repository with name '{name}' cannot be deleted because it still contains images"
        raise AwsError("RepositoryNotEmptyException", message)
    del registry_of(region, params).repositories[name]
    return {"repository": repository.fields}


def put_image_tag_mutability(region: Region, params: Json) -> Json:
    repository, mutability = find_repository(region, params), _mutability(params)
    repository.fields.pop("imageTagMutabilityExclusionFilters", None)
    repository.fields.update(mutability)
    return {**repository.identity, **mutability}


def put_image_scanning_configuration(region: Region, params: Json) -> Json:
    repository = find_repository(region, params)
    setting = {"imageScanningConfiguration": {"scanOnPush": False, **params["imageScanningConfiguration"]}}
    repository.fields.update(setting)
    return {**repository.identity, **setting}


def put_lifecycle_policy(region: Region, params: Json) -> Json:
    repository = find_repository(region, params)
    lifecycle.parse(params["lifecyclePolicyText"])
    repository.lifecycle_policy = json.dumps(json.loads(params["lifecyclePolicyText"]), separators=(",", ":"))
    return get_lifecycle_policy(region, params)


def get_lifecycle_policy(region: Region, params: Json) -> Json:
    repository = find_repository(region, params)
    if repository.lifecycle_policy is None:
        raise AwsError(
            "LifecyclePolicyNotFoundException", "Lifecycle policy does not exist for the repository"
        )
    return {**repository.identity, "lifecyclePolicyText": repository.lifecycle_policy}


def delete_lifecycle_policy(region: Region, params: Json) -> Json:
    answer = get_lifecycle_policy(region, params)
    find_repository(region, params).lifecycle_policy = None
    return answer


def set_repository_policy(region: Region, params: Json) -> Json:
    find_repository(region, params).policy = params["policyText"]
    return get_repository_policy(region, params)


def get_repository_policy(region: Region, params: Json) -> Json:
    repository = find_repository(region, params)
    if repository.policy is None:
        raise AwsError(
            "RepositoryPolicyNotFoundException", "Repository policy does not exist for the repository"
        )
    return {**repository.identity, "policyText": repository.policy}


def delete_repository_policy(region: Region, params: Json) -> Json:
    answer = get_repository_policy(region, params)
    find_repository(region, params).policy = None
    return answer


def _tags(region: Region, params: Json) -> dict[str, str]:
    *_, account, resource = params["resourceArn"].split(":")
    return find_repository(region, {"registryId": account, "repositoryName": resource.partition("/")[2]}).tags


def list_tags_for_resource(region: Region, params: Json) -> Json:
    return {"tags": [{"Key": key, "Value": value} for key, value in _tags(region, params).items()]}


def tag_resource(region: Region, params: Json) -> Json:
    _tags(region, params).update({tag["Key"]: tag["Value"] for tag in params["tags"]})
    return {}


def untag_resource(region: Region, params: Json) -> Json:
    for key in params["tagKeys"]:
        _tags(region, params).pop(key, None)
    return {}


def get_authorization_token(region: Region, params: Json) -> Json:
    token = base64.b64encode(b"AWS:sandbox").decode()
    expires = region.timeline.stamp() + 12 * 3600
    data = {"authorizationToken": token, "expiresAt": expires, "proxyEndpoint": region.world.endpoint}
    return {"authorizationData": [data]}


OPERATIONS = (
    create_repository,
    describe_repositories,
    delete_repository,
    put_image_tag_mutability,
    put_image_scanning_configuration,
    put_lifecycle_policy,
    get_lifecycle_policy,
    delete_lifecycle_policy,
    set_repository_policy,
    get_repository_policy,
    delete_repository_policy,
    list_tags_for_resource,
    tag_resource,
    untag_resource,
    get_authorization_token,
)
