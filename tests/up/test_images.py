"""Tags that move, vanish or cannot be read, through the engine."""

from types import SimpleNamespace

import pytest

from tests.support.shared_stack import SharedStack, fresh, steps_of

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def story(sandbox, tmp_path_factory):
    box = fresh(sandbox)
    shared = SharedStack(box, tmp_path_factory.mktemp("images"))
    s = SimpleNamespace(shared=shared, box=box, seen=shared.seen)
    s.first = {mode: shared.add(mode, mode=mode) for mode in ("follow", "locked", "floating", "pipeline")}
    s.first["with-tag"] = shared.add("with-tag", mode="follow", app={"pin_with_tag": True})
    s.index = box.push("index:stable", platforms=["linux/amd64", "linux/arm64"])
    shared.add("index", mode="follow", architecture="ARM64", app={"image": s.index.reference})
    box.registry.bearer = True
    s.outside = box.registry.push("team/app:v1")
    shared.add("outside", mode="locked", app={"image": s.outside.reference})
    job = s.first["follow"].reference
    shared.extra = (
        f"pulumi.export('pinned', Image('image', image={job!r}).pinned)\n"
        f"pulumi.export('job', TaskDefinition('job', containers={{'job': {{'image': {job!r}}}}}).arn)"
    )
    s.first_up = shared.up()

    s.moved = {mode: box.push(f"{mode}:v1") for mode in ("follow", "locked", "floating")}
    shared.services["locked"]["memory"] = 1024
    s.preview = shared.preview()
    s.up = shared.up()
    box.faults.stop_task(s.seen("floating").tasks[0]["taskArn"])
    box.settle()

    s.release = box.push("pipeline:v2")
    s.seen("pipeline").deploy({"app": s.release.reference})
    starting = [{"imageDigest": s.first["pipeline"].digest}]
    assert box.client("ecr").batch_delete_image(repositoryName="pipeline", imageIds=starting)["imageIds"]
    box.registry.down = True
    s.up_in_outage = shared.up()
    box.registry.down = False

    before = shared.histories()
    shared.app("follow")["image"] = s.first["follow"].reference.replace(":v1", ":vl")
    s.missing_tag = shared.preview(expect_failure=True)
    shared.app("follow")["image"] = s.first["follow"].reference.replace("/follow:", "/folow:")
    s.missing_repository = shared.up(expect_failure=True, skip_preview=False)
    shared.app("follow")["image"] = box.push("follow:arm", platforms=["linux/arm64"]).reference
    s.wrong_architecture = shared.preview(expect_failure=True)
    s.by_refusals = shared.since(before)
    return s


def test_a_followed_tag_that_moves_shows_both_digests_and_is_rolled_out(story):
    old, new = story.first["follow"], story.moved["follow"]
    assert (
        f"follow: containers.app.image: the tag has moved from {old.digest} to {new.digest}"
        in story.preview.output
    )
    assert story.seen("follow").digests() == [new.digest] * 2


def test_a_locked_digest_stays_when_its_tag_moves_and_something_else_changes(story):
    assert story.seen("locked").revision["memory"] == "1024"
    assert story.seen("locked").digests() == [story.first["locked"].digest] * 2


def test_a_floating_tag_is_no_diff_and_a_new_task_pulls_what_it_names_then(story):
    assert steps_of(story.preview, "floating") == set()
    assert sorted(story.seen("floating").digests()) == sorted(
        [story.first["floating"].digest, story.moved["floating"].digest]
    )


def test_a_pinned_images_tag_stays_visible(story):
    seen, image = story.seen("locked"), story.first["locked"]
    assert seen.container()["image"] == image.pinned
    assert (
        seen.container()["dockerLabels"]["steady-ecs.image"]
        == seen.variables()["STEADY_ECS_IMAGE"]
        == image.reference
    )
    with_tag = story.first["with-tag"]
    assert story.seen("with-tag").container()["image"] == f"{with_tag.reference}@{with_tag.digest}"


def test_a_missing_tag_or_repository_fails_in_preview_with_the_nearest_names(story):
    assert "follow: containers.app.image: image" in story.missing_tag.output
    assert "Nearest tags: 'v1'" in story.missing_tag.output
    assert "Nearest repositories: 'follow'" in story.missing_repository.output
    assert "Traceback" not in story.missing_tag.output + story.missing_repository.output
    assert set(story.by_refusals.values()) == {(0, 0)}


def test_an_index_is_pinned_and_an_image_of_another_architecture_is_refused(story):
    assert story.seen("index").container()["image"] == story.index.pinned
    assert "is built for linux/arm64, and the task runs on linux/amd64" in story.wrong_architecture.output


def test_a_tag_resolves_in_a_registry_with_bearer_auth(story):
    assert story.seen("outside").container()["image"] == story.outside.pinned


def test_up_needs_neither_the_registry_nor_the_starting_image_when_nothing_changed(story):
    assert story.up_in_outage.steps == []
    assert story.seen("pipeline").digests() == [story.release.digest] * 2


def test_image_and_task_definition_follow_a_tag_by_themselves(story):
    ecs = story.box.client("ecs")
    for run, image in ((story.first_up, story.first["follow"]), (story.up, story.moved["follow"])):
        described = ecs.describe_task_definition(taskDefinition=run.outputs["job"])["taskDefinition"]
        assert run.outputs["pinned"] == described["containerDefinitions"][0]["image"] == image.pinned
        assert (described["family"], described["status"]) == ("test-dev-job", "ACTIVE")
