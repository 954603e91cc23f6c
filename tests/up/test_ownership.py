"""Pulumi and the real `ecs deploy` share a dozen services. Each service is one situation."""

from types import SimpleNamespace

import pytest

from tests.support.shared_stack import SharedStack, fresh, steps_of

pytestmark = pytest.mark.engine

PLAIN = (
    "untouched",
    "memory",
    "count",
    "rolled-back",
    "by-hand",
    "scaled",
    "tagged",
    "edited",
    "late",
    "taken-back",
)


@pytest.fixture(scope="module")
def story(sandbox, tmp_path_factory):
    box = fresh(sandbox)
    shared = SharedStack(box, tmp_path_factory.mktemp("ownership"))
    s = SimpleNamespace(shared=shared, box=box, seen=shared.seen)
    s.v1 = {name: shared.add(name, app={"environment": {"LEVEL": "info"}}) for name in PLAIN}
    handed_over = {"pipeline_env": ["GIT_*"], "pipeline_fields": ["command", "docker_labels"]}
    s.v1["handed"] = shared.add("handed", app=handed_over)
    s.sidecar, worker = box.push("sidecar:stable"), box.push("worker:v1")
    others = {
        "worker": {"image": worker.reference, "image_mode": "pipeline"},
        "logs": {"image": s.sidecar.reference},
        "old": {"image": s.sidecar.reference},
    }
    s.v1["several"] = shared.add("several", containers=others)
    s.v1["given-away"] = shared.add("given-away", mode="follow")

    shared.up()
    s.started = {name: s.seen(name).digests() for name in shared.services}
    before = shared.histories()
    s.second_up = shared.up()
    s.by_second_up = shared.since(before)

    s.v2 = {name: box.push(f"{name}:v2") for name in shared.services if name != "given-away"}
    s.worker = box.push("worker:v2")
    deploys = {name: ["-i", "app", image.reference] for name, image in s.v2.items()}
    deploys["handed"] += [
        "-e",
        "app",
        "GIT_HASH",
        "abc",
        "-c",
        "app",
        "serve --fast",
        "-d",
        "app",
        "team",
        "blue",
    ]
    deploys["several"] += ["-i", "worker", s.worker.reference]
    shared.ecs_deploy(deploys)
    s.seen("rolled-back").deploy({"app": box.push("rolled-back:v3", behaviour="crash").reference})
    s.seen("scaled").autoscale(5)
    before = shared.histories()
    s.quiet = [shared.preview(), shared.up(), shared.preview(refresh=True), shared.up(refresh=True)]
    s.by_quiet_runs = shared.since(before)

    s.seen("by-hand").deploy(env={"app": {"DEBUG": "s3cr3t"}}, edit=lambda found: found.update(memory="2048"))
    for name in ("memory", "rolled-back", "handed", "scaled", "late"):
        shared.services[name]["memory"] = 1024
    shared.services["count"]["desired_count"] = 3
    shared.services["tagged"]["tags"] = {"team": "blue"}
    shared.extra = "aws.cloudwatch.LogGroup('unrelated')"
    shared.app("edited")["image"] = box.push("edited:v9").reference
    shared.app("given-away")["image_mode"] = "pipeline"
    shared.app("taken-back").update(image_mode="locked", image=s.v2["taken-back"].reference)
    containers = shared.services["several"]["containers"]
    del containers["old"]
    shared.services["several"]["containers"] = {"aaa": {"image": s.sidecar.reference}} | dict(
        reversed(containers.items())
    )
    s.preview = shared.preview()

    s.late = box.push("late:v3")
    s.seen("late").ecs_deploy("-i", "app", s.late.reference)
    before = shared.histories()
    s.up = shared.up()
    s.by_up = shared.since(before)
    s.last_preview = shared.preview()
    return s


def runs(story, name, *, memory="512", count=2, image=None):
    seen = story.seen(name)
    return (seen.digests(), seen.revision["memory"]) == ([(image or story.v2[name]).digest] * count, memory)


def test_an_empty_account_needs_one_up_and_the_second_changes_nothing(story):
    assert story.started == {name: [image.digest] * 2 for name, image in story.v1.items()}
    assert story.second_up.steps == []
    assert set(story.by_second_up.values()) == {(0, 0)}


def test_a_pipeline_deploy_is_no_diff_with_or_without_refresh(story):
    assert [run.steps for run in story.quiet[:3]] == [[], [], []]
    assert [
        step for step in story.quiet[3].steps if "steady-ecs" in step[1] or "TaskDefinition" in step[1]
    ] == []
    assert set(story.by_quiet_runs.values()) == {(0, 0)}
    assert runs(story, "untouched")


def test_a_memory_change_keeps_the_release_in_one_revision_and_one_deployment(story):
    assert runs(story, "memory", memory="1024")
    assert story.seen("memory").container()["image"] == story.v2["memory"].reference
    assert story.by_up["memory"] == (1, 1)


def test_a_count_change_after_a_release_makes_no_revision_and_no_deployment(story):
    assert runs(story, "count", count=3)
    assert story.by_up["count"] == (0, 0)


def test_a_code_change_builds_on_what_runs_not_on_a_revision_that_was_rolled_back(story):
    assert runs(story, "rolled-back", memory="1024")


def test_variables_and_fields_handed_to_the_pipeline_are_kept(story):
    seen = story.seen("handed")
    assert runs(story, "handed", memory="1024")
    assert seen.variables()["GIT_HASH"] == "abc"
    assert seen.container()["command"] == ["serve", "--fast"]
    assert seen.container()["dockerLabels"]["team"] == "blue"


def test_a_hand_edit_is_named_in_preview_and_repaired(story):
    assert "sandbox/by-hand: memory: 2048 -> 512" in story.preview.output
    assert "sandbox/by-hand: containers.app.environment.DEBUG: removed" in story.preview.output
    assert "s3cr3t" not in story.preview.output + story.up.output
    assert runs(story, "by-hand")
    assert "DEBUG" not in story.seen("by-hand").variables()


def test_containers_keep_their_owners_images_when_others_come_go_and_move(story):
    containers = story.seen("several").tasks[0]["containers"]
    assert {found["name"]: found["imageDigest"] for found in containers} == {
        "app": story.v2["several"].digest,
        "worker": story.worker.digest,
        "logs": story.sidecar.digest,
        "aaa": story.sidecar.digest,
    }


def test_a_deploy_between_preview_and_up_survives(story):
    assert runs(story, "late", memory="1024", image=story.late)


def test_the_autoscalers_count_stays(story):
    assert runs(story, "scaled", memory="1024", count=5)


def test_a_tag_or_an_unrelated_resource_starts_no_deployment(story):
    assert {"key": "team", "value": "blue"} in story.seen("tagged").service["tags"]
    assert story.by_up["tagged"] == story.by_up["untouched"] == (0, 0)


@pytest.mark.parametrize("name", ["given-away", "taken-back"])
def test_switching_image_mode_is_in_place_and_deploys_nothing(story, name):
    assert story.by_up[name] == (0, 0)
    assert not {step for step in steps_of(story.up, name) if step[1] == "Service"}


def test_editing_a_pipelines_declared_image_is_no_diff(story):
    assert steps_of(story.preview, "edited") == steps_of(story.up, "edited") == set()
    assert runs(story, "edited")


def test_after_all_that_the_preview_is_empty(story):
    assert story.last_preview.steps == []
