"""Images behind an ECR pull-through cache."""

import pytest

from steady_ecs.aws.session import Aws
from steady_ecs.errors import EmptyRepositoryError, ImageNotFoundError, RepositoryNotFoundError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.registry.resolver import Images

HOST = "123456789012.dkr.ecr.us-east-1.amazonaws.com"


@pytest.fixture
def digest(box):
    images = Images(Aws(box.session()._session, clock=box.clock))
    return lambda name: images.digest(parse_reference(f"{HOST}/{name}"))


def test_an_uncached_tag_resolves_although_its_repository_appears_only_later(box, digest):
    image = box.push_upstream("hub/nginx:1")
    box.faults.fail("BatchGetImage", "RepositoryNotFoundException", times=2)
    assert digest("hub/nginx:1") == image.digest


@pytest.mark.parametrize("repository_exists", [True, False])
def test_a_tag_that_is_not_imported_is_not_mistaken_for_an_empty_repository(box, digest, repository_exists):
    box.push_upstream("hub/nginx:1")
    if repository_exists:
        box.client("ecr").create_repository(repositoryName="hub/nginx")
    with pytest.raises(
        ImageNotFoundError, match=r"pull-through cache.*ecr:BatchImportUpstreamImage"
    ) as raised:
        digest("hub/nginx:2")
    assert type(raised.value) is ImageNotFoundError


def test_a_repository_that_is_no_cache_is_still_empty_or_missing(box, digest):
    ecr = box.client("ecr")
    box.push_upstream("hub/nginx:1")
    ecr.create_repository(repositoryName="hubcap")
    with pytest.raises(RepositoryNotFoundError):
        digest("hubbub:1")
    ecr.create_pull_through_cache_rule(ecrRepositoryPrefix="ROOT", upstreamRegistryUrl="upstream.invalid")
    with pytest.raises(EmptyRepositoryError):
        digest("hubcap:1")
    box.faults.deny("DescribePullThroughCacheRules")
    with pytest.raises(EmptyRepositoryError):
        digest("hubcap:1")


def test_a_busy_upstream_is_asked_again(box):
    image, session = box.push_upstream("hub/nginx:1"), box.session()._session
    busy = [
        {"imageId": {"imageTag": "1"}, "failureCode": code}
        for code in ("UpstreamTooManyRequests", "UpstreamUnavailable")
    ]

    def answer_busy(parsed_response, **_):
        if busy:
            parsed_response.update(images=[], failures=[busy.pop()])

    session.register("response-received.ecr.BatchGetImage", answer_busy)
    assert Images(Aws(session, clock=box.clock)).digest(parse_reference(image.reference)) == image.digest
    assert len(box.calls.of("BatchGetImage")) == 3
