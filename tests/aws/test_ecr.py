import pytest

from steady_ecs.aws.ecr import Ecr
from steady_ecs.aws.session import Aws
from steady_ecs.errors import (
    AccessDeniedError,
    EmptyRepositoryError,
    ImageNotFoundError,
    InputError,
    RemoteError,
    RepositoryNotFoundError,
)
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.keep_tags import PREFIX
from steady_ecs.model.manifest import ImageFacts
from steady_ecs.registry.credentials import Login, login_from_secret
from steady_ecs.registry.resolver import Images


@pytest.fixture
def aws(box):
    return Aws(box.session()._session, clock=box.clock)


@pytest.fixture
def images(aws):
    return Images(aws)


def own(box, path):
    return parse_reference(f"{box.account}.dkr.ecr.{box.region}.amazonaws.com/{path}")


def test_a_tag_costs_one_call_and_is_resolved_again_each_time(box, images):
    for _ in range(2):
        pushed = box.push("app:v1")
        assert images.digest(own(box, "app:v1")) == pushed.digest
    assert [call.operation for call in box.calls] == ["BatchGetImage"] * 2


def test_the_hosts_account_and_region_are_asked_not_the_callers(box, images):
    box.push("app:v1")
    theirs = box.push("app:v1", account="210987654321", region="eu-north-1")
    assert images.digest(parse_reference("210987654321.dkr-ecr.eu-north-1.on.aws/app:v1")) == theirs.digest


def test_platforms_come_from_the_index_or_the_configuration(box, images):
    multi = box.push("app:multi", platforms=["linux/amd64", "linux/arm64/v8"])
    single = box.push("app:arm", platforms=["linux/arm64"])
    assert images.inspect(own(box, "app:multi")) == ImageFacts(
        multi.digest, frozenset(multi.children), frozenset({"linux/amd64", "linux/arm64"})
    )
    assert len(box.calls) == 1
    assert images.inspect(parse_reference(single.pinned)).platforms == {"linux/arm64"}


def test_a_platform_that_may_not_be_read_is_unknown(box, images):
    pushed = box.push("app:v1")
    box.faults.deny("GetDownloadUrlForLayer")
    assert images.inspect(own(box, "app:v1")) == ImageFacts(pushed.digest, frozenset(), None)


def test_a_missing_tag_names_the_nearest_or_else_the_newest(box, images):
    for tag in ("v1.2", "main", f"{PREFIX}1"):
        box.clock.advance(1)
        box.push(f"app:{tag}")
    with pytest.raises(ImageNotFoundError, match=r"/app:v1.3' does not exist.*Nearest tags: 'v1.2'\.$"):
        images.digest(own(box, "app:v1.3"))
    with pytest.raises(ImageNotFoundError, match=r"Other tags: 'main', 'v1.2'\.$"):
        images.digest(own(box, f"app:{PREFIX}2"))


def test_a_repository_is_called_empty_only_when_it_was_seen_to_be(box, images):
    box.client("ecr").create_repository(repositoryName="app")
    with pytest.raises(EmptyRepositoryError):
        images.digest(own(box, "app:v1"))
    box.faults.deny("DescribeImages")
    with pytest.raises(ImageNotFoundError) as refusal:
        images.digest(own(box, "app:v1"))
    assert refusal.type is ImageNotFoundError


def test_a_missing_repository_names_the_nearest_if_they_may_be_listed(box, images):
    box.push("shop/api:v1")
    with pytest.raises(RepositoryNotFoundError, match=r"shop/apy:v1.*Nearest repositories: 'shop/api'"):
        images.digest(own(box, "shop/apy:v1"))
    box.faults.deny("DescribeRepositories")
    with pytest.raises(RepositoryNotFoundError, match=f"region {box.region}.$"):
        images.digest(own(box, "shop/apy:v1"))


def test_a_digest_that_was_deleted_or_archived_is_not_found(box, images):
    deleted, archived, ecr = box.push("app:v1"), box.push("app:v2"), box.client("ecr")
    assert images.digest(parse_reference(deleted.pinned)) == deleted.digest
    ecr.batch_delete_image(repositoryName="app", imageIds=[{"imageDigest": deleted.digest}])
    box.push("app:v3")
    ecr.update_image_storage_class(
        repositoryName="app", imageId={"imageDigest": archived.digest}, targetStorageClass="ARCHIVE"
    )
    with pytest.raises(ImageNotFoundError, match="it was deleted"):
        images.digest(parse_reference(deleted.pinned))
    with pytest.raises(ImageNotFoundError, match="If it is archived, restore it"):
        images.digest(parse_reference(archived.reference))


@pytest.mark.parametrize(("fault", "error"), [("deny", AccessDeniedError), ("throttle", RemoteError)])
def test_a_refusal_is_never_taken_for_a_missing_image(box, images, fault, error):
    box.push("app:v1")
    getattr(box.faults, fault)("BatchGetImage")
    with pytest.raises(error, match=r"app:v1.*BatchGetImage"):
        images.digest(own(box, "app:v1"))


def test_a_large_repository_is_listed_and_untagged_in_batches(box, aws):
    pushed = [box.push(f"app:v{number}") for number in range(1001)]
    ecr = Ecr(aws, own(box, "app").ecr)
    assert {(image.digest, image.tags) for image in ecr.images()} == {(p.digest, (p.tag,)) for p in pushed}
    assert ecr.remove_tags([*(image.tag for image in pushed[1:]), "never-there"]) == {}
    assert [image.tags for image in ecr.images()] == [("v0",)]


def test_a_tag_that_ecr_will_not_remove_is_returned_with_the_reason(box, aws):
    child = box.push("app:multi", platforms=["amd64", "arm64"]).children[0]
    ecr = Ecr(aws, own(box, "app").ecr)
    ecr.add_tag(ecr.manifest(child), "child")
    assert "ImageReferencedByManifestList" in ecr.remove_tags(["child"])["child"]


def test_a_taken_immutable_tag_is_fine_only_on_the_same_image(box, aws):
    box.client("ecr").create_repository(repositoryName="app", imageTagMutability="IMMUTABLE")
    box.push("app:v1")
    box.push("app:v2")
    ecr = Ecr(aws, own(box, "app").ecr)
    ecr.add_tag(ecr.manifest("v1"), "v1")
    box.faults.fail("PutImage", "ImageTagAlreadyExistsException", times=1)
    ecr.add_tag(ecr.manifest("v1"), "v1")
    with pytest.raises(RemoteError, match="ImageTagAlreadyExistsException"):
        ecr.add_tag(ecr.manifest("v1"), "v2")


def test_repository_credentials_are_read_in_the_secrets_region_and_never_quoted(box, aws):
    create = box.client("secretsmanager", region="eu-north-1").create_secret
    good = create(Name="good", SecretString='{"username": "ada", "password": "hunter2"}')["ARN"]
    bad = create(Name="bad", SecretString="ada:hunter2")["ARN"]
    assert login_from_secret(aws, good) == Login("ada", "hunter2")
    with pytest.raises(InputError, match="does not hold registry credentials") as refusal:
        login_from_secret(aws, bad)
    assert "hunter2" not in str(refusal.value)
