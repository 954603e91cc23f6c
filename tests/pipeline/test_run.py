from tests.support.cli import on_service, ship
from tests.support.quick_stack import pipeline_stack


def task_of(box, ran):
    return box.client("ecs").describe_tasks(cluster="sandbox", tasks=[ran.json["task"]])["tasks"][0]


def test_it_streams_the_log_and_exits_with_the_commands_code(box):
    pipeline_stack(box, app={"environment": {"TOKEN": "hunter2"}, "hidden": ("TOKEN",)})
    image = box.push("web:v2", behaviour="crash", exit_code=42, logs=["using hunter2"])
    box.calls.clear()
    ran = on_service(box, "run", "--image", f"app={image.reference}", "--", "migrate", "--json", code=42)
    assert "using [secret]" in ran.out.splitlines() and "exited with code 42" in ran.err
    (started,) = box.calls.of("RunTask")
    assert started.params["overrides"]["containerOverrides"][0]["command"] == ["migrate", "--json"]
    assert started.params["networkConfiguration"]["awsvpcConfiguration"]["subnets"] == box.subnets


def test_a_pinned_service_needs_no_new_revision(box):
    pipeline_stack(box)
    ship(box, "v2")
    assert task_of(box, on_service(box, "run", "--json", "--", "true"))["taskDefinitionArn"].endswith(
        "/web:2"
    )


def test_a_new_image_runs_outside_the_services_family(box):
    stack = pipeline_stack(box)
    image, before = box.push("web:v2"), stack.seen.history
    tasks = [
        task_of(box, on_service(box, "run", "--image", f"app={image.reference}", "--json", "--", "true"))
        for _ in range(2)
    ]
    assert tasks[0]["containers"][0]["imageDigest"] == image.digest
    assert tasks[0]["taskDefinitionArn"] == tasks[1]["taskDefinitionArn"]
    assert stack.seen.since(before) == (0, 0)


def test_it_runs_the_services_digest_though_the_tag_moved(box):
    stack = pipeline_stack(box)
    box.push("web:v1")
    task = task_of(box, on_service(box, "run", "--json", "--", "true"))
    assert task["containers"][0]["imageDigest"] == stack.first.digest


def test_it_works_when_the_live_revision_was_deregistered(box):
    stack = pipeline_stack(box)
    image = ship(box, "v2")
    stack.seen.ecs.deregister_task_definition(taskDefinition="web:2")
    assert (
        task_of(box, on_service(box, "run", "--json", "--", "true"))["containers"][0]["imageDigest"]
        == image.digest
    )


def test_a_command_that_outlasts_its_timeout_is_stopped(box):
    pipeline_stack(box)
    ran = on_service(box, "run", "--timeout", 5, "--json", "--", "sleep", "99", code=7)
    assert ran.json["command_exit_code"] is None
    assert task_of(box, ran)["desiredStatus"] == "STOPPED"
