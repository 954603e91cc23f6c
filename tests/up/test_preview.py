"""What a preview says of a service, checked against what the `up` then does."""

import re

import pytest
from pulumi.output import UNKNOWN

from tests.support.quick_stack import QuickStack, pipeline_stack


def said(stack):
    return [line.partition(": ")[2] for line in stack.preview().output.splitlines()]


def hold(stack, reason):
    tags = [{"key": "steady-ecs:hold", "value": reason}]
    stack.seen.ecs.tag_resource(resourceArn=stack.seen.service["serviceArn"], tags=tags)


@pytest.fixture
def web(box):
    stack = pipeline_stack(box, app={"environment": {"FLAG": "a"}, "pipeline_env": ["FLAG"]})
    stack.seen.deploy({"app": box.push("web:v2").reference})
    return stack


def test_an_edit_that_the_pipeline_owns_deploys_nothing_and_is_named_once(box, web):
    web.container()["environment"]["FLAG"] = "b"
    web.container()["image"] = box.push("web:v3").reference
    assert said(web) == [
        "will not deploy; keeps release web:v2",
        "containers.app.environment.FLAG: the edit is ignored, because the pipeline owns it",
        "containers.app.image: the edit is ignored, because the pipeline owns it; "
        "the code gives only the starting image",
    ]
    history = web.seen.history
    web.up()
    assert (web.seen.since(history), said(web)) == ((0, 0), [])


def test_an_image_edit_alone_is_named_though_no_resource_changes(box, web):
    web.container()["image"] = box.push("web:v3").reference
    preview = web.preview()
    assert preview.changed == []
    assert "containers.app.image: the edit is ignored" in preview.output


def test_taking_a_variable_back_from_the_pipeline_is_no_ignored_edit(web):
    web.container().update(environment={"FLAG": "b"}, pipeline_env=[])
    lines = said(web)
    assert lines[:2] == ["will deploy; keeps release web:v2", "containers.app.environment.FLAG: changed"]
    assert "ignored" not in "".join(lines)


def test_a_count_alone_deploys_nothing(web):
    web.args["desired_count"] = 3
    assert said(web) == [
        "will change its count without deploying; keeps release web:v2",
        "desiredCount: 2 -> 3",
    ]


def test_a_count_that_an_autoscaler_owns_is_said_to_stay(web):
    web.seen.autoscale(5)
    assert said(web) == []
    web.args["desired_count"] = 3
    headline, note = said(web)
    assert headline.startswith("will not deploy")
    assert note.startswith("an autoscaler owns the count, so it stays at 5")


@pytest.mark.parametrize(
    ("edit", "stops"),
    [
        (lambda web: web.args.update(memory=1024), True),
        (lambda web: web.args.update(desired_count=3), True),
        (lambda web: web.container()["environment"].update(FLAG="b"), False),
        (lambda web: None, False),
    ],
)
def test_a_hold_is_said_to_stop_the_up_exactly_when_it_does(web, edit, stops):
    hold(web, "incident 7")
    edit(web)
    output = web.preview().output
    assert "is on hold" in output
    assert ("the hold will stop `up`: incident 7" in output) == stops
    web.up(fails=stops)


def test_the_release_that_is_on_its_way_is_the_one_that_is_kept(box, web):
    web.seen.deploy({"app": box.push("web:v3").reference}, wait=False)
    assert said(web) == []
    web.args["memory"] = 1024
    lines = said(web)
    assert lines[:2] == ["will deploy; keeps release web:v3", "memory: 512 -> 1024"]
    assert lines[2] == "it first waits for web:3, which is being deployed"
    web.up()
    assert web.seen.container()["image"].endswith("web:v3")


def test_a_renamed_service_is_compared_with_the_one_that_it_replaces(web):
    web.args.update(service_name="shop", family="web", memory=1024, replacement="stop_first")
    lines = said(web)
    assert {"will deploy; keeps release web:v2", "memory: 512 -> 1024"} <= set(lines)


def test_a_new_service_with_an_empty_repository_says_that_it_waits(box):
    repository = box.client("ecr").create_repository(repositoryName="web")["repository"]["repositoryUri"]
    stack = QuickStack(box, containers={"app": {"image": f"{repository}:v1", "image_mode": "pipeline"}})
    assert said(stack) == ["will be created", "it has no tasks until an image is pushed and deployed"]


def test_an_up_that_repairs_drift_does_not_list_it_again(web):
    web.seen.deploy(edit=lambda definition: definition.update(memory="2048"))
    assert said(web) == ["will deploy; keeps release web:v2", "memory: 2048 -> 512"]
    assert "2048 -> 512" not in web.up().output


def test_an_image_that_the_code_owns_is_named_by_its_tags(box):
    stack = pipeline_stack(box, sidecars={"otel": {"image": box.push("otel:v1").reference}})
    stack.container("otel")["image"] = box.push("otel:v2").reference
    assert said(stack) == ["will deploy; keeps release web:v1", "otel: otel:v1 -> otel:v2"]


def test_an_image_from_another_repository_is_named_in_full(box):
    stack = pipeline_stack(box, sidecars={"otel": {"image": box.push("ours/otel:v1").reference}})
    stack.container("otel")["image"] = box.push("theirs/otel:v2").reference
    _, move = said(stack)
    assert re.fullmatch(r"otel: \S+/ours/otel@\S+ -> \S+/theirs/otel@\S+", move)


def test_the_starting_image_is_mentioned_only_in_the_change_that_edits_it(box, web):
    web.args["memory"] = 1024
    assert said(web) == ["will deploy; keeps release web:v2", "memory: 512 -> 1024"]
    web.container()["image"] = box.push("web:v3").reference
    assert web.preview().output.count("only the starting image") == 1
    web.up()
    web.args["memory"] = 2048
    assert said(web) == ["will deploy; keeps release web:v2", "memory: 1024 -> 2048"]


def test_an_image_that_is_not_known_yet_is_not_called_edited(web):
    web.container()["image"] = UNKNOWN
    web.args["memory"] = 1024
    assert said(web) == ["will deploy; keeps release web:v2", "memory: 512 -> 1024"]


def test_an_image_that_is_edited_as_it_is_handed_to_the_pipeline_is_said_to_be_ignored(box):
    stack = pipeline_stack(box, app={"image_mode": "follow"})
    stack.container().update(image=box.push("web:v2").reference, image_mode="pipeline")
    assert "only the starting image" in stack.preview().output
    stack.up()
    assert stack.seen.digests() == [stack.first.digest] * 2
