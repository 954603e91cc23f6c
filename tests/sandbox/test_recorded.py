"""What real ECS and ECR did in public recordings from September 2026.

They are in the repository radkawar/stackd, under testdata/aws. Each test names the file, and the
sequence numbers of the calls where it has them.
"""

import json

import pytest
from botocore.exceptions import ClientError


def refused(code, words=""):
    return pytest.raises(ClientError, match=rf"\({code}\).*{words}")


def revision_arn(web, service="web"):
    listed = web.ecs.list_service_deployments(cluster="sandbox", service=service)["serviceDeployments"]
    return listed[0]["targetServiceRevisionArn"]


def revisions(web, *arns):
    return web.ecs.describe_service_revisions(serviceRevisionArns=list(arns))


def changes(box, read, seconds):
    """The different values that `read` gives, looking every second."""
    seen = [read()]
    for _ in range(seconds):
        box.clock.advance(1)
        if (now := read()) != seen[-1]:
            seen.append(now)
    return seen


def test_revisions_are_described_for_one_service_and_once_each(web):
    """service_revisions.json: 2, 3, 5, 10, 13 to 16, 19, 20."""
    web.create(web.create(desiredCount=0), name="other", desiredCount=0)
    arn = revision_arn(web)
    absent = arn.rpartition("/")[0] + "/1"
    for arns, code, words in [
        ([arn, revision_arn(web, "other")], "InvalidParameterException", "single service"),
        ([arn, arn], "ServerException", ""),
        ([], "InvalidParameterException", ""),
        (["web"], "InvalidParameterException", ""),
        ([arn] * 21, "InvalidParameterException", "20"),
        ([arn.replace("us-east-1", "us-west-2")], "InvalidParameterException", ""),
        ([absent + "x"], "InvalidParameterException", ""),
        ([arn.replace("/web/", "/gone/")], "ServiceNotFoundException", ""),
        ([arn.replace("/sandbox/", "/gone/")], "ClusterNotFoundException", ""),
    ]:
        with refused(code, words):
            revisions(web, *arns)
    answer = revisions(web, absent, arn, absent)
    assert (len(answer["serviceRevisions"]), len(answer["failures"])) == (1, 2)


def test_revisions_end_with_their_service(box, web):
    """service_revisions.json: 23 to 27. services.json: 93, 162."""
    definition, arn = web.create(desiredCount=0), revision_arn(web)
    web.ecs.delete_service(cluster="sandbox", service="web")
    assert revisions(web, arn)["serviceRevisions"]
    assert web.ecs.list_services(cluster="sandbox")["serviceArns"] == []
    box.settle()
    gone = web.describe()
    assert (gone["status"], gone["events"], gone["deployments"][0]["status"]) == ("INACTIVE", [], "PRIMARY")
    with refused("InvalidParameterException", "INACTIVE"):
        revisions(web, arn)
    web.create(definition, desiredCount=0)
    assert revisions(web, arn)["failures"] == [{"arn": arn, "reason": "MISSING"}]


def test_a_deployment_without_tasks_takes_time_and_lists_its_images_late(box, web):
    """service_revisions.json: 8, 17, 18, 23, 24, 28."""
    web.create(desiredCount=0, settle=False)
    box.clock.advance(13)
    assert web.states()[0][1] == "IN_PROGRESS"
    box.clock.advance(7)
    (before,) = web.describe()["deployments"]
    assert before["rolloutState"] == "COMPLETED"
    assert web.events().index("steady state") < web.events().index("deployment completed")
    _, old = web.update(forceNewDeployment=True)["deployments"]
    assert old["updatedAt"] > before["updatedAt"]
    assert "containerImages" not in revisions(web, revision_arn(web))["serviceRevisions"][0]
    box.clock.advance(14)
    assert [state for _, state in web.states()] == ["IN_PROGRESS", "COMPLETED"]
    box.clock.advance(14)
    assert [state for _, state in web.states()] == ["COMPLETED"]
    assert revisions(web, revision_arn(web))["serviceRevisions"][0]["containerImages"]


@pytest.mark.parametrize("old_completed", [True, False])
def test_a_count_that_rises_during_a_deployment_starts_the_old_revision(box, web, old_completed):
    """services.json: 56 to 75, where the old deployment had not completed, and 142 to 153."""
    old = web.create(desiredCount=0, settle=old_completed)
    new = web.release()
    box.clock.advance(5)
    web.update(desiredCount=1)
    box.clock.advance(5)
    assert sorted(task["taskDefinitionArn"] for task in web.tasks()) == [old, new]
    box.settle()
    assert [task["taskDefinitionArn"] for task in web.tasks()] == [new]


def test_a_deployments_count_lags_behind_the_services(box, web):
    """services.json: 59."""
    web.create(desiredCount=0)
    web.update(desiredCount=1)
    assert (web.describe()["desiredCount"], web.describe()["deployments"][0]["desiredCount"]) == (1, 0)
    box.clock.advance(3)
    assert web.describe()["deployments"][0]["desiredCount"] == 1


def test_a_replaced_deployment_drains(box, web):
    """services.json: 157."""
    web.create()
    web.release()
    statuses = changes(box, lambda: [one["status"] for one in web.describe()["deployments"]], 100)
    assert statuses[:2] == [["PRIMARY", "ACTIVE"], ["PRIMARY", "DRAINING"]]
    assert statuses[-1] == ["PRIMARY"]


def test_a_service_is_described_with_defaults(web):
    """service_revisions.json: 8."""
    web.create(rollback=True, desiredCount=0)
    service = web.describe()
    assert service["availabilityZoneRebalancing"] == "ENABLED"
    assert service["deploymentConfiguration"] == {
        "deploymentCircuitBreaker": {
            "enable": True,
            "rollback": True,
            "resetOnHealthyTask": True,
            "thresholdConfiguration": {"type": "BOUNDED_PERCENT", "value": 50},
        },
        "maximumPercent": 200,
        "minimumHealthyPercent": 100,
        "strategy": "ROLLING",
        "bakeTimeInMinutes": 0,
    }


def test_what_creating_a_service_refuses(web):
    """services.json: 12, 14, 35, 47, 90, 131 to 133."""
    definition = web.register("app")
    with refused("InvalidParameterException", "DesiredCount is missing"):
        web.create(definition, desiredCount=None)
    with refused("InvalidParameterException", "36"):
        web.create(definition, clientToken="x" * 37)
    for kind, value in [("COUNT", 0), ("BOUNDED_PERCENT", 101), ("OTHER", 1)]:
        breaker = {"enable": True, "rollback": True, "thresholdConfiguration": {"type": kind, "value": value}}
        with refused("InvalidParameterException", "threshold"):
            web.create(definition, settings={"deploymentCircuitBreaker": breaker})
    web.create(definition, clientToken="once")
    web.create(definition, clientToken="once", tags=[{"key": "a", "value": "b"}])
    assert web.ecs.list_tags_for_resource(resourceArn=web.describe()["serviceArn"])["tags"] == []
    with refused("InvalidParameterException", "not idempotent"):
        web.create(definition, clientToken="once", desiredCount=2)


def test_a_cluster_outlives_its_tasks(box, web):
    """services.json: 168."""
    web.create()
    web.ecs.delete_service(cluster="sandbox", service="web", force=True)
    with refused("ClusterContainsTasksException"):
        web.ecs.delete_cluster(cluster="sandbox")
    box.settle()
    assert web.ecs.delete_cluster(cluster="sandbox")["cluster"]["status"] == "INACTIVE"


def test_timeouts_and_compatibilities(web):
    """controls.json: its findings on timeouts, and 70, 71."""

    def compatible(*arguments, **fields):
        answer = web.ecs.describe_task_definition(taskDefinition=web.register("app", *arguments, **fields))
        return set(answer["taskDefinition"]["compatibilities"])

    fargate = {"requiresCompatibilities": ["FARGATE"]}
    assert compatible({"stopTimeout": 120, "startTimeout": 121}, **fargate) == {
        "EC2",
        "FARGATE",
        "MANAGED_INSTANCES",
    }
    assert "FARGATE" not in compatible({"stopTimeout": 121})
    assert compatible(networkMode="bridge") == {"EC2", "EXTERNAL"}
    windows = {"operatingSystemFamily": "WINDOWS_SERVER_2022_CORE"}
    assert compatible(cpu="1024", memory="2048", runtimePlatform=windows) == {"EC2", "FARGATE"}
    for container, fields in [
        ({"stopTimeout": 121}, fargate),
        ({"stopTimeout": 1}, {}),
        ({"startTimeout": 0}, {}),
    ]:
        with refused("ClientException", "(?i:timeout)"):
            web.register("app", container, **fields)


def test_a_tag_needs_a_value_and_deregistering_a_revision(web):
    """controls.json: 38, 51."""
    with refused("ClientException", "null"):
        web.ecs.tag_resource(resourceArn=web.register("app"), tags=[{"key": "bare"}])
    with refused("InvalidParameterException", "Revision is missing"):
        web.ecs.deregister_task_definition(taskDefinition="web")


def test_a_container_exits_before_its_task_is_stopped(box, web):
    """task_log_startup.json, and the times of the last task in task_runtime_bounds.json."""
    arn = web.run(web.register(box.push("app:v1")))

    def state():
        task = web.task(arn)
        return task["desiredStatus"], task["lastStatus"], task["containers"][0].get("exitCode")

    assert changes(box, state, 70) == [
        ("RUNNING", "PROVISIONING", None),
        ("RUNNING", "PENDING", None),
        ("RUNNING", "RUNNING", None),
        ("RUNNING", "RUNNING", 0),
        ("STOPPED", "DEPROVISIONING", 0),
        ("STOPPED", "STOPPED", 0),
    ]
    assert web.task(arn)["overrides"]["containerOverrides"] == [{"name": "app"}]


def test_a_log_line_can_be_read_five_seconds_late(box, web):
    """task_log_startup.json: the ingestion times of its events."""
    arn = web.run(web.register(box.push("app:v1"), web.logging()))
    box.clock.advance(34)
    assert (web.task(arn)["lastStatus"], web.log_lines(web.task(arn))) == ("RUNNING", [])
    box.clock.advance(1)
    assert web.log_lines(web.task(arn)) == ["Started"]


def test_fargate_reports_the_digest_of_an_index(box, web):
    """The digest in execution.json is the index that task_runtime_bounds.json shows."""
    image = box.push("app:v1", platforms=["linux/amd64", "linux/arm64"])
    web.create(web.register(image))
    assert web.digests() == [image.digest]


def test_a_failed_init_container_keeps_the_task_from_starting(box, web):
    """task_dependency_transitions.json: 18 to 31."""
    init = {"name": "init", "image": box.push("init:v1", "crash", exit_code=7).reference, "essential": False}
    waits = {"dependsOn": [{"containerName": "init", "condition": "SUCCESS"}]}
    arn = web.run(web.register(box.push("app:v1"), waits, [init]))
    box.settle()
    task = web.task(arn)
    assert (task["stopCode"], task["stoppedReason"]) == ("TaskFailedToStart", "Task failed to start")
    assert "startedAt" not in task
    assert {one["name"]: one.get("exitCode") for one in task["containers"]} == {"app": None, "init": 7}
    assert all(one["runtimeId"] and one["imageDigest"] and "reason" not in one for one in task["containers"])


def test_a_token_repeats_only_the_very_same_run(box, web):
    """task_tokens.json: 10 to 18. task_tags.json: 23, 34 to 42."""
    definition, request = web.register("app"), {"clientToken": "once", "tags": [{"key": "a", "value": "b"}]}
    arn = web.run(definition, **request)
    assert web.run(definition, **request) == arn
    with refused("ConflictException") as conflict:
        web.run(definition, **request, count=1)
    assert conflict.value.response["resourceIds"] == [arn]
    stopping = web.ecs.stop_task(cluster="sandbox", task=arn)["task"]
    assert (stopping["desiredStatus"], stopping["lastStatus"]) == ("STOPPED", "PROVISIONING")
    box.settle()
    assert web.run(definition, **request) == arn
    assert web.task(arn, include=["TAGS"])["tags"] == request["tags"]
    assert web.ecs.stop_task(cluster="sandbox", task=arn)["task"]["containers"] == []
    with refused("InvalidParameterException", "stopped"):
        web.ecs.list_tags_for_resource(resourceArn=arn)
    web.ecs.deregister_task_definition(taskDefinition=definition)
    with refused("InvalidParameterException", "inactive"):
        web.run(definition, **request)


def test_an_ordinary_image_has_an_artifact_type_and_a_repeated_tag_is_no_conflict(box):
    """ECR's authoritative capture, named in its capture_summary.json."""
    ecr, named = box.client("ecr"), {"repositoryName": "app"}
    box.push("app:v1")
    (detail,) = ecr.describe_images(**named)["imageDetails"]
    assert detail["artifactMediaType"] == "application/vnd.oci.image.config.v1+json"
    ecr.put_image_tag_mutability(**named, imageTagMutability="IMMUTABLE")
    answer = ecr.batch_get_image(**named, imageIds=[{"imageTag": "v1"}, {"imageTag": "absent"}])
    assert [failure["failureCode"] for failure in answer["failures"]] == ["ImageNotFound"]
    manifest = answer["images"][0]["imageManifest"]
    with refused("ImageAlreadyExistsException"):
        ecr.put_image(**named, imageManifest=manifest, imageTag="v1")
    with refused("ImageTagAlreadyExistsException"):
        ecr.put_image(**named, imageManifest=manifest + " ", imageTag="v1")


def test_a_lifecycle_policy_comes_back_without_its_spaces(box):
    """The same capture's lifecycle cases."""
    box.push("app:v1")
    selection = {"tagStatus": "any", "countType": "imageCountMoreThan", "countNumber": 1}
    text = json.dumps({"rules": [{"rulePriority": 1, "selection": selection, "action": {"type": "expire"}}]})
    stored = box.client("ecr").put_lifecycle_policy(repositoryName="app", lifecyclePolicyText=text)
    assert stored["lifecyclePolicyText"] == text.replace(" ", "")


def test_a_runs_own_tags_win_over_its_definitions(web):
    """task_tags.json: 10 to 12."""
    definition = web.register("app", tags=[{"key": key, "value": "definition"} for key in "ab"])
    arn = web.run(definition, propagateTags="TASK_DEFINITION", tags=[{"key": "b", "value": "run"}])
    assert {tag["key"]: tag["value"] for tag in web.task(arn, include=["TAGS"])["tags"]} == {
        "a": "definition",
        "b": "run",
    }
