import json
import shlex

import pytest

from tests.support.cli import on_service, ship, steady_ecs, unmanaged, writes
from tests.support.ecs import target_group
from tests.support.quick_stack import Killed, QuickStack, pipeline_stack


def revision_tags(seen):
    reply = seen.ecs.describe_task_definition(taskDefinition=seen.service["taskDefinition"], include=["TAGS"])
    return {tag["key"]: tag["value"] for tag in reply["tags"]}


def empty_repository(box, name):
    return box.client("ecr").create_repository(repositoryName=name)["repository"]["repositoryUri"]


def test_a_release_is_pinned_protected_and_not_repeated(box):
    stack = pipeline_stack(box)
    seen, before = stack.seen, stack.seen.history
    image = ship(box, "v2")
    assert seen.container()["image"] == image.pinned
    assert seen.variables()["STEADY_ECS_IMAGE"] == image.reference
    assert seen.digests() == [image.digest] * 2
    stored = box.client("ecr").describe_images(repositoryName="web", imageIds=[{"imageDigest": image.digest}])
    assert len(stored["imageDetails"][0]["imageTags"]) == 2
    again = on_service(box, "deploy", "--image", f"app={image.reference}", "--json", "--note", "again").json
    assert again["verdict"] == "unchanged"
    assert "note was not kept" in again["notes"][0]
    assert seen.since(before) == (1, 1)
    assert stack.preview().changed == []


def test_a_deploy_never_ships_a_change_of_code_that_failed(box):
    stack = pipeline_stack(box)
    stack.container()["environment"] = {"SANDBOX_BEHAVIOUR": "crash"}
    stack.up(fails=True)
    image = ship(box, "v2")
    assert "SANDBOX_BEHAVIOUR" not in stack.seen.variables()
    assert stack.seen.digests() == [image.digest] * 2


def test_a_tag_is_resolved_once_though_it_moves_while_waiting(box):
    stack = pipeline_stack(box, app={"pipeline_env": ["THEIRS"]})
    stack.seen.deploy(env={"app": {"THEIRS": "1"}}, wait=False)
    asked = box.push("web:latest")
    box.faults.after("BatchGetImage", lambda: box.push("web:latest"))
    on_service(box, "deploy", "--image", f"app={asked.reference}")
    assert stack.seen.digests() == [asked.digest] * 2
    assert stack.seen.variables()["THEIRS"] == "1"


def test_what_code_owns_is_refused_with_its_owner_and_the_fix(box):
    proxy = box.push("proxy:v1")
    pipeline_stack(box, app={"pipeline_env": ["GIT_*"]}, sidecars={"proxy": {"image": proxy.reference}})
    box.calls.clear()
    asked = ("--image", f"proxy={proxy.reference}", "--env", "app:TOKEN=hunter2", "--env", "app:GIT_HASH=1")
    text = on_service(box, "deploy", *asked, code=3).text
    assert "image of container 'proxy' is owned by the Pulumi code (image_mode 'follow')" in text
    assert "'TOKEN' of container 'app' is owned by the Pulumi code" in text
    assert "pipeline_env" in text
    assert "GIT_HASH" not in text and "hunter2" not in text
    assert writes(box) == []


def test_handed_over_variables_are_set_and_removed_but_never_printed(box):
    stack = pipeline_stack(box, app={"pipeline_env": ["GIT_*"]})
    asked = ("--env", "app:GIT_A=hunter2=x:y", "--env", "app:GIT_B=")
    printed = [on_service(box, "deploy", *asked, *more).text for more in (["--dry-run"], ["--json"])]
    printed.append(on_service(box, "status", "--json").text)
    assert "hunter2" not in "".join(printed)
    assert (stack.seen.variables()["GIT_A"], stack.seen.variables()["GIT_B"]) == ("hunter2=x:y", "")
    on_service(box, "deploy", "--unset-env", "app:GIT_A")
    assert "GIT_A" not in stack.seen.variables()
    assert stack.preview().changed == []


def test_services_that_share_a_family_keep_their_own_owners(box):
    pipeline_stack(box, family="shared")
    image = box.push("worker:v1")
    QuickStack(box, "worker", family="shared", containers={"app": {"image": image.reference}}).up()
    unmanaged(box, "other", family="shared", app=image.reference)
    ship(box, "v2")
    ship(box, "v2", service="worker", code=3)
    ship(box, "v2", service="other")


def test_a_managed_service_without_its_template_is_not_taken_for_unmanaged(box):
    stack = pipeline_stack(box)
    stack.seen.ecs.deregister_task_definition(taskDefinition="web-template:1")
    assert "pulumi up --refresh" in on_service(box, "deploy", "--env", "app:A=b", code=3).err
    text = on_service(box, "status").out
    assert "template in family web-template is gone" in text
    assert "Template: missing" in text and "not managed" not in text
    assert on_service(box, "status", "--json").json["managed"] is True


def test_a_service_still_on_its_template_is_refused(box):
    stack = QuickStack(
        box, containers={"app": {"image": box.push("web:v1").reference, "image_mode": "pipeline"}}
    )

    def kill():
        raise Killed

    box.faults.after("CreateService", kill)
    with pytest.raises(Killed):
        stack.up()
    box.settle()
    assert "still on its template" in on_service(box, "deploy", "--image", "app=nginx", code=3).err


def test_tasks_start_once_every_pipeline_container_has_an_image(box):
    containers = {
        name: {"image": f"{empty_repository(box, name)}:v1", "image_mode": "pipeline"}
        for name in ("app", "job")
    }
    stack = QuickStack(box, containers=containers, desired_count=3)
    stack.up()
    app, job = box.push("app:v7"), box.push("job:v7")
    first = on_service(box, "deploy", "--image", f"app={app.reference}", "--json").json
    assert (first["verdict"], stack.seen.service["desiredCount"]) == ("awaiting-image", 0)
    assert "'job' still waits" in first["notes"][0]
    on_service(box, "deploy", "--image", f"job={job.reference}")
    assert (stack.seen.digests("app"), stack.seen.digests("job")) == ([app.digest] * 3, [job.digest] * 3)
    assert stack.preview().changed == []


def test_a_deploy_starts_a_service_whose_first_rollout_failed(box):
    app = {"image": box.push("web:v1", behaviour="crash").reference, "image_mode": "pipeline"}
    stack = QuickStack(box, containers={"app": app, "proxy": {"image": box.push("proxy:v1").reference}})
    stack.up(fails=True)
    ship(box, "still-bad", behaviour="crash", code=5)
    image = ship(box, "v2")
    assert stack.seen.digests() == [image.digest] * 2
    before = stack.seen.history
    stack.up()
    assert stack.seen.since(before) == (0, 0)


def test_a_service_scaled_to_nothing_stays_there(box):
    stack = pipeline_stack(box)
    stack.seen.update(desiredCount=0)
    ship(box, "v2")
    assert stack.seen.service["desiredCount"] == 0


def test_an_unmanaged_service_keeps_its_tags_and_takes_any_variable(box):
    seen = unmanaged(box, app=box.push("web:v1").reference)
    image = ship(box, "v2", "--env", "app:ANY=1")
    assert (seen.digests(), seen.variables()["ANY"]) == ([image.digest] * 2, "1")
    assert revision_tags(seen) == {"team": "payments"}


def test_an_unmanaged_service_that_never_ran_can_be_repaired(box):
    seen = unmanaged(box, app=box.push("web:v1", behaviour="crash").reference)
    image = ship(box, "v2")
    assert seen.digests() == [image.digest] * 2


@pytest.mark.parametrize("way", [0, 1])
def test_a_sidecar_whose_tag_moved_is_refused_and_both_ways_on_work(box, way):
    old = box.push("proxy:stable")
    seen = unmanaged(box, app=box.push("web:v1").reference, proxy=old.reference)
    new, image = box.push("proxy:stable"), box.push("web:v2")
    release = ("deploy", "--image", f"app={image.reference}")
    refusal = on_service(box, *release, code=3).err
    offered = [
        line.partition("steady-ecs ")[2] for line in refusal.splitlines() if "steady-ecs deploy" in line
    ]
    steady_ecs(box, *shlex.split(offered[way]))
    on_service(box, *release)
    assert seen.digests("proxy") == [(new, old)[way].digest] * 2
    assert seen.variables("proxy")["STEADY_ECS_IMAGE"] == old.reference


@pytest.mark.parametrize("more", [(), ("--dry-run",)])
def test_a_missing_image_or_another_architecture_changes_nothing(box, more):
    stack = pipeline_stack(box)
    arm = box.push("web:arm", platforms=["linux/arm64"])
    box.calls.clear()
    missing = on_service(box, "deploy", "--image", f"app={stack.first.reference}1", *more, code=2)
    assert "Nearest tags: 'v1'" in missing.err
    assert "arm64" in on_service(box, "deploy", "--image", f"app={arm.reference}", *more, code=3).err
    assert writes(box) == []


def test_an_image_that_cannot_be_protected_is_reported(box):
    pipeline_stack(box)
    selection = {"tagStatus": "any", "countType": "imageCountMoreThan", "countNumber": 1}
    rule = json.dumps({"rulePriority": 1, "selection": selection, "action": {"type": "expire"}})
    box.client("ecr").put_lifecycle_policy(repositoryName="web", lifecyclePolicyText=f'{{"rules":[{rule}]}}')
    image = box.push("web:v2")
    assert (
        f"{image.pinned} is unprotected" in on_service(box, "deploy", "--image", f"app={image.reference}").out
    )


def test_a_dry_run_shows_the_change_and_writes_nothing(box):
    pipeline_stack(box)
    image = box.push("web:v2")
    box.calls.clear()
    plan = on_service(
        box, "deploy", "--image", f"app={image.reference}", "--before", "migrate", "--dry-run", "--json"
    ).json
    assert [found["field"] for found in plan["differences"]] == ["containers.app.image"]
    assert plan["digests"] == {"app": image.digest}
    assert writes(box) == []


def test_a_note_is_kept_whole_on_its_own_release_only(box):
    pipeline_stack(box)
    note = 'aws: Fix "café", [bold]again[/] (#12)\n' + "x " * 200
    ship(box, "v2", "--note", note)
    ship(box, "v3")
    assert [found["note"] for found in on_service(box, "status", "--json").json["releases"]] == ["", note, ""]
    box.calls.clear()
    assert "too long" in on_service(box, "deploy", "--image", "app=nginx", "--note", "," * 999, code=2).err
    assert writes(box) == []


def test_a_failed_migration_shows_its_code_and_log_and_leaves_the_service(box):
    stack = pipeline_stack(box, app={"environment": {"TOKEN": "hunter2"}, "hidden": ("TOKEN",)})
    image = box.push("web:v2", behaviour="crash", exit_code=7, logs=["login with hunter2"])
    deployment = stack.seen.deployment
    ran = on_service(box, "deploy", "--image", f"app={image.reference}", "--before", "migrate", code=5)
    assert "exited with code 7" in ran.out
    assert "login with [secret]" in ran.out and "hunter2" not in ran.text
    assert (stack.seen.deployment, stack.seen.digests()) == (deployment, [stack.first.digest] * 2)


def test_a_migration_runs_on_the_new_revision_before_the_rollout(box):
    stack = pipeline_stack(box)
    box.calls.clear()
    ship(box, "v2", "--before", "migrate --to 'a b'")
    migration, update = box.calls.of("RunTask", "UpdateService")
    assert migration.params["overrides"]["containerOverrides"][0]["command"] == ["migrate", "--to", "a b"]
    assert (
        migration.params["taskDefinition"]
        == update.params["taskDefinition"]
        == stack.seen.service["taskDefinition"]
    )


def test_each_ending_has_its_own_exit_code(box):
    stack = pipeline_stack(box)
    ship(box, "crash", behaviour="crash", code=4)
    ship(box, "slow", "--timeout", 60, behaviour="slow", code=7)
    assert stack.seen.digests() == [stack.first.digest] * 2
    theirs = box.push("web:theirs")
    box.faults.before(
        "ListTasks",
        lambda: stack.seen.deploy({"app": theirs.reference}, wait=False),
        when=lambda call: call.params.get("desiredStatus") == "STOPPED",
    )
    ship(box, "ours", code=6)
    box.faults.deny("DescribeServices")
    ship(box, "denied", code=8)


def test_the_wait_modes_return_one_after_another(box):
    pipeline_stack(box)
    taken = []
    for mode in ("none", "serving", "complete"):
        began = box.clock.monotonic()
        ship(box, mode, "--wait", mode)
        taken.append(box.clock.monotonic() - began)
        box.settle()
    assert 0 == taken[0] < taken[1] < taken[2]


def test_max_failed_tasks_sets_how_long_a_crash_is_borne(box):
    pipeline_stack(box)
    taken = []
    for count in (1, 3):
        began = box.clock.monotonic()
        ship(box, f"crash-{count}", "--max-failed-tasks", count, behaviour="crash", code=4)
        taken.append(box.clock.monotonic() - began)
    assert taken[0] < taken[1]


def test_a_service_of_another_controller_gets_a_revision_and_is_not_updated(box):
    ecs = box.client("ecs")
    containers = [
        {"name": "app", "image": box.push("web:v1").reference, "portMappings": [{"containerPort": 80}]}
    ]
    ecs.register_task_definition(
        family="web", networkMode="awsvpc", cpu="256", memory="512", containerDefinitions=containers
    )
    ecs.create_service(
        cluster="sandbox",
        serviceName="web",
        taskDefinition="web",
        desiredCount=1,
        launchType="FARGATE",
        deploymentController={"type": "CODE_DEPLOY"},
        loadBalancers=[{"targetGroupArn": target_group(box), "containerName": "app", "containerPort": 80}],
        networkConfiguration={"awsvpcConfiguration": {"subnets": box.subnets}},
    )
    box.settle()
    image = ship(box, "v2")
    newest = ecs.describe_task_definition(taskDefinition="web")["taskDefinition"]
    assert newest["containerDefinitions"][0]["image"] == image.pinned
    assert box.calls.of("UpdateService") == []
    assert "web:1" in on_service(box, "status", "--watch").out
    assert "roll back there" in on_service(box, "rollback", code=3).err
