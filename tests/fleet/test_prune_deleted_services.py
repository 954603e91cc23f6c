import pytest

from steady_ecs.aws.ecs import Ecs
from steady_ecs.aws.session import Aws
from steady_ecs.fleet.protect import protect
from steady_ecs.fleet.scan import Scanner
from tests.support.cli import steady_ecs
from tests.support.fleet import foreign, kept, stored, writes
from tests.support.quick_engine import Update
from tests.support.quick_stack import QuickStack, aws_of, pipeline_stack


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


def environment(box, name, image, **args):
    """A service with two releases and a one-off revision."""
    stack = QuickStack(
        box, name, containers={"app": {"image": image.reference, "image_mode": "pipeline"}}, **args
    )
    stack.up()
    where = ("--cluster", stack.args["cluster"], "--service", name)
    steady_ecs(box, "deploy", *where, "--image", f"app={box.push(f'app:{name}').reference}")
    steady_ecs(box, "run", *where, "--image", f"app={image.reference}", "--", "true")
    return stack


def destroy(stack):
    Update(stack.box).run([stack.remove])
    stack.box.clock.advance(7200)


def active(box):
    return {arn.rpartition("/")[2] for arn in box.client("ecs").list_task_definitions()["taskDefinitionArns"]}


def copy(box, name, *, tagged=False, image=None, **changes):
    """Registers a revision again, as another tool does."""
    ecs = Ecs(aws_of(box))
    revision = ecs.revision(name)
    if image:
        revision.containers["app"]["image"] = image
    return ecs.register(revision.definition | changes, revision.tags if tagged else {}).name


def test_destroyed_environments_lose_their_revisions_and_their_keep_tags_on_a_shared_image(box):
    base = box.push("app:main")
    environment(box, "web", base)
    needed = active(box)
    for name in ("pr-1", "pr-2"):
        destroy(environment(box, name, base))
    assert {"pr-1:2", "pr-2-one-off:1"} < active(box) and kept(box, "app")[base.digest] == 3
    assert "nothing to prune" in steady_ecs(box, "prune", "--yes").out
    prune(box)
    assert active(box) == needed and list(kept(box, "app").values()) == [1, 1]
    assert "nothing to prune" in prune(box).out


def test_revisions_of_others_and_those_that_will_still_run_stay(box):
    stack = environment(box, "pr-1", box.push("app:main"))
    others = {
        copy(box, "pr-1:1"),  # A TaskDefinition's revision has our labels too, and no tag.
        copy(box, "pr-1:1", tagged=True, image=box.push("app:hotfix").reference),
        copy(box, "pr-1:1", tagged=True, family="batch"),
        copy(box, "pr-1:1", family="pr-1-one-off", taskRoleArn="arn:aws:iam::123456789012:role/mine"),
    }
    network = stack.seen.service["networkConfiguration"]
    destroy(stack)
    box.client("ecs").run_task(
        cluster="sandbox", taskDefinition="pr-1:2", launchType="FARGATE", networkConfiguration=network
    )
    box.client("events").put_rule(Name="nightly", ScheduleExpression="rate(1 day)")
    target = {"Id": "1", "Arn": box.cluster_arn, "Input": '{"taskDefinition": "pr-1-one-off:1"}'}
    box.client("events").put_targets(Rule="nightly", Targets=[target])
    prune(box)
    assert active(box) == others | {"pr-1:2", "pr-1-one-off:1"}


def test_a_template_that_no_state_holds_goes_and_one_that_may_be_held_keeps_everything(box):
    base = box.push("app:main")
    for name, deregistered in (("pr-1", 2), ("pr-2", 1)):
        environment(box, name, base).seen.delete()
        copy(box, f"{name}-template:1", tagged=True)
        box.client("ecs").deregister_task_definition(taskDefinition=f"{name}-template:{deregistered}")
    box.clock.advance(7200)
    prune(box)
    assert active(box) == {"pr-2:1", "pr-2:2", "pr-2-one-off:1", "pr-2-template:2"}


def test_in_a_shared_family_a_service_that_is_being_replaced_keeps_what_it_ran(box):
    base = box.push("app:main")
    destroy(environment(box, "gone", base, family="shop"))
    environment(box, "replaced", base, family="shop").seen.delete()
    environment(box, "live", base, family="shop")
    prune(box, "--keep", 1)
    assert {name for name in active(box) if name.startswith("shop:")} == {f"shop:{n}" for n in (3, 4, 5, 6)}
    assert kept(box, "app")[base.digest] == 2


def test_cluster_limits_the_revisions_too(box):
    for name in ("pr-1", "pr-2"):
        box.client("ecs").create_cluster(clusterName=name)
        destroy(environment(box, name, box.push("app:main"), cluster=name))
    prune(box, "--cluster", "pr-1")
    assert active(box) == {"pr-2:1", "pr-2:2", "pr-2-one-off:1"}


def test_it_stops_deregistering_when_the_environment_is_being_created_again(box):
    destroy(environment(box, "pr-1", box.push("app:main")))
    box.faults.before("BatchDeleteImage", lambda: copy(box, "pr-1-template:1", tagged=True))
    assert "Note:" in prune(box).out
    assert active(box) == {"pr-1:1", "pr-1:2", "pr-1-one-off:1", "pr-1-template:2"}
