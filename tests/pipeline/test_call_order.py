"""A deploy overlaps its calls. What safety needs in order stays in order."""

from collections import Counter

from tests.support.cli import on_service, ship, writes
from tests.support.quick_stack import pipeline_stack


def delete(box, repository, image):
    box.client("ecr").batch_delete_image(repositoryName=repository, imageIds=[{"imageDigest": image.digest}])


def test_the_tag_is_resolved_once_and_each_image_is_read_once_to_check_it_and_once_to_keep_it(box):
    pipeline_stack(box, sidecars={"otel": {"image": box.push("otel:1").reference}})
    image = box.push("web:v2")
    box.calls.clear()
    on_service(box, "deploy", "--image", f"app={image.reference}", "--no-wait")
    order = [call.operation for call in box.calls]
    assert Counter(order)["BatchGetImage"] == 5
    update = order.index("UpdateService")
    assert set(order[update - 3 : update]) == {
        "DescribeServices",
        "DescribeTaskDefinition",
        "ListServiceDeployments",
    }
    first_write = min(order.index("PutImage"), order.index("RegisterTaskDefinition"))
    assert not {"GetDownloadUrlForLayer", "DescribeLogGroups"} & set(order[first_write:])
    assert "PutImage" not in order[update:]


def test_a_sidecar_that_is_gone_refuses_before_any_write(box):
    sidecar = box.push("otel:1")
    pipeline_stack(box, sidecars={"otel": {"image": sidecar.reference}})
    image = box.push("web:v2")
    delete(box, "otel", sidecar)
    box.calls.clear()
    ran = on_service(box, "deploy", "--image", f"app={image.reference}", code=None)
    assert ran.code and f"{sidecar.pinned}' does not exist" in ran.text
    assert writes(box) == []


def test_an_image_that_goes_while_another_deployment_is_awaited_is_refused(box):
    stack = pipeline_stack(box, app={"pipeline_env": ["THEIRS"]})
    stack.seen.deploy(env={"app": {"THEIRS": "1"}}, wait=False)
    image = box.push("web:v2")
    box.faults.after("BatchGetImage", lambda: delete(box, "web", image))
    box.calls.clear()
    ran = on_service(box, "deploy", "--image", f"app={image.reference}", code=None)
    assert ran.code and f"{image.pinned}' does not exist" in ran.text
    assert not box.calls.of("RegisterTaskDefinition", "UpdateService")


def test_ownership_that_changes_while_the_revision_is_registered_is_respected(box):
    stack = pipeline_stack(box)
    ecs, before = stack.seen.ecs, stack.seen.service["taskDefinition"]
    reply = ecs.describe_task_definition(taskDefinition="web-template", include=["TAGS"])
    containers = reply["taskDefinition"]["containerDefinitions"]
    containers[0]["dockerLabels"]["steady-ecs.ownership"] = '{"image":"follow","version":1}'
    box.faults.after(
        "RegisterTaskDefinition",
        lambda: ecs.register_task_definition(
            family="web-template", memory="512", containerDefinitions=containers, tags=reply["tags"]
        ),
    )
    ship(box, "v2", code=None)
    assert stack.seen.service["taskDefinition"] == before
