import pytest

from steady_ecs.aws.session import Aws
from steady_ecs.fleet.protect import protect
from steady_ecs.fleet.scan import Scanner
from tests.support.cli import steady_ecs
from tests.support.fleet import foreign, kept, stored, writes
from tests.support.quick_stack import pipeline_stack


def deleted_service(box, name, repository="pr", **where):
    """Returns its image, which only its keep-tag still holds."""
    image = box.push(f"{repository}:head")
    seen = foreign(box, name, {"app": image.pinned}, **where)
    session = box.session(where.get("account"), where.get("region"))
    protect(Scanner([Aws(session._session, clock=box.clock)]))
    seen.delete()
    box.push(f"{repository}:head")
    return image


def prune(box, *arguments, code=0):
    return steady_ecs(box, "prune", "--deleted-services", "--yes", *arguments, code=code)


def test_it_frees_only_the_unused_images_of_deleted_services_of_this_account_and_region(box):
    alone = deleted_service(box, "pr-1", "unused")
    gone, shared = deleted_service(box, "pr-2"), deleted_service(box, "pr-3")
    abroad = deleted_service(box, "pr-4", region="eu-west-1")
    theirs = deleted_service(box, "pr-5", account="210987654321")
    foreign(box, "user", {"app": shared.pinned})
    assert "nothing to prune" in steady_ecs(box, "prune", "--yes").out
    start = len(box.calls)
    text = steady_ecs(box, "prune", "--deleted-services").out
    assert text.count("(deleted)") == text.count("DELETES THE IMAGE") == 2
    assert writes(box.calls[start:]) == []

    removed = prune(box, "--json").json["done"]["keep_tags"]
    assert {(one["digest"], one["service"]) for one in removed} == {(alone.digest, None), (gone.digest, None)}
    assert kept(box, "pr").keys() == {shared.digest, abroad.digest, theirs.digest}
    assert alone.digest not in stored(box, "unused")


def test_cluster_limits_it_and_may_name_a_cluster_that_is_deleted_too(box):
    deleted_service(box, "web", cluster="pr-1")
    other = deleted_service(box, "web", cluster="pr-2")
    box.client("ecs").delete_cluster(cluster="pr-1")
    prune(box, "--cluster", "pr-1")
    assert kept(box, "pr") == {other.digest: 1}


def test_a_service_that_its_stack_would_bring_back_keeps_its_image(box):
    stack = pipeline_stack(box)
    stack.seen.delete()
    assert "nothing to prune" in prune(box).out
    box.client("ecs").deregister_task_definition(taskDefinition="web-template:1")
    prune(box)
    assert kept(box, "web") == {}


@pytest.mark.parametrize(
    "operation", ["ListServices", "DescribeRepositories", "ListTaskDefinitionFamilies", "DescribeImages"]
)
def test_a_partial_scan_frees_nothing(box, operation):
    deleted_service(box, "pr-1")
    box.faults.deny(operation)
    box.calls.clear()
    assert "Nothing was removed" in prune(box, code=3).err
    assert writes(box.calls) == []


@pytest.mark.parametrize("operation", ["ListTaskDefinitionFamilies", "BatchDeleteImage"])
def test_a_service_that_is_created_again_meanwhile_keeps_its_image(box, operation):
    image = deleted_service(box, "pr-1")
    again = []
    box.faults.before(
        operation, lambda: again.append(foreign(box, "pr-1", {"app": image.pinned}, settle=False))
    )
    assert "Note:" in prune(box).out
    box.settle()
    assert again[0].digests() == [image.digest] * 2 and kept(box, "pr") == {image.digest: 1}
