import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from steady_ecs.aws.session import Aws
from steady_ecs.fleet.audit import audit
from steady_ecs.fleet.scan import Scanner
from tests.support.cli import steady_ecs
from tests.support.fleet import NEWEST_ONLY, SHIELD, UNTAGGED, delete, expire, foreign, writes
from tests.support.quick_stack import aws_of, pipeline_stack

BOTH = ["linux/amd64", "linux/arm64"]


def found(box, *arguments, code=None):
    findings = steady_ecs(box, "audit", "--json", *arguments, code=code).json["findings"]
    return [(one["severity"], one["check"], one["service"] and one["service"]["name"]) for one in findings]


def test_a_healthy_fleet_has_no_findings_and_is_neither_changed_nor_pulled_from(box):
    pipeline_stack(box)
    foreign(box, "api", {"app": box.push("api:v1", platforms=BOTH).reference})
    expire(box, "web", SHIELD, NEWEST_ONLY)
    start = len(box.calls)
    assert "2 services in 1 cluster (123456789012, us-east-1): no findings." in steady_ecs(box, "audit").out
    assert writes(box.calls[start:]) == []
    assert "BatchGetImage" not in [call.operation for call in box.calls[start:]]


def test_findings_come_worst_first_and_the_threshold_sets_the_exit_code(box):
    foreign(box, "bare", {"app": box.push("bare:v1").reference}, deploymentConfiguration=None)
    assert found(box, code=0) == found(box, "--fail-on", "low", code=9) == [("low", "no-breaker", "bare")]
    foreign(box, "moved", {"app": box.push("moved:v1").reference})
    box.push("moved:v1")
    foreign(box, "old", {"app": box.push("old:v1").pinned}).ecs.deregister_task_definition(
        taskDefinition="old:1"
    )
    foreign(box, "stuck", {"app": box.push("stuck:v1", behaviour="crash").reference})
    gone = box.push("gone:v1")
    foreign(box, "gone", {"app": gone.reference})
    delete(box, "gone", gone.digest)
    assert found(box, code=9) == [
        ("critical", "image-gone", "gone"),
        ("high", "stuck-rollout", "stuck"),
        ("medium", "tag-moved", "moved"),
        ("medium", "inactive-revision", "old"),
        ("low", "no-breaker", "bare"),
    ]
    text = steady_ecs(box, "audit", "--fail-on", "never", "--cluster", "sandbox").out
    assert f"gone:v1 at {gone.digest[:19]} was deleted." in text
    assert "/moved:v1 --cluster sandbox\n" in text
    assert text.endswith("1 critical, 1 high, 2 medium, 1 low, in 5 services.\n")


@pytest.mark.parametrize(
    ("rules", "pushed", "immutable", "severity"),
    [
        ([NEWEST_ONLY], "app:v2", False, "critical"),
        ([NEWEST_ONLY], None, False, "high"),
        ([UNTAGGED], "app:v1", False, "high"),
        ([UNTAGGED], None, False, "medium"),
        ([UNTAGGED], None, True, None),
        ([SHIELD, NEWEST_ONLY], None, True, "high"),
    ],
)
def test_an_image_that_a_rule_can_expire_is_reported_with_the_rule(box, rules, pushed, immutable, severity):
    foreign(box, "web", {"app": box.push("app:v1").pinned})
    expire(box, "app", *rules)
    if pushed:
        box.push(pushed)
    if immutable:
        box.client("ecr").put_image_tag_mutability(repositoryName="app", imageTagMutability="IMMUTABLE")
    findings = steady_ecs(box, "audit", "--json", code=None).json["findings"]
    expected = [(severity, "image-expiring", len(rules))] if severity else []
    assert [(one["severity"], one["check"], one["rule"]) for one in findings] == expected


def test_a_keep_tag_counts_only_behind_the_shield(box):
    pipeline_stack(box)
    box.push("web:v2")
    expire(box, "web", NEWEST_ONLY)
    assert found(box) == [("critical", "image-expiring", "web")]
    assert "Put the shield first" in steady_ecs(box, "audit", code=9).out
    expire(box, "web", SHIELD, NEWEST_ONLY)
    assert found(box) == []


def test_an_untagged_child_is_as_safe_as_its_index(box):
    index = box.push("app:v1", platforms=BOTH)
    child = index.children[0]
    foreign(box, "web", {"app": index.pinned.replace(index.digest, child)})
    expire(box, "app", UNTAGGED)
    box.client("ecr").put_image_tag_mutability(repositoryName="app", imageTagMutability="IMMUTABLE")
    assert found(box) == []
    delete(box, "app", index.digest)
    assert found(box) == [("high", "image-expiring", "web")]


def test_archived_images_deleted_repositories_and_deleted_tags_are_told_apart(box):
    ecr = box.client("ecr")
    images = {name: box.push(f"{name}:v1") for name in ("cold", "lost", "nameless")}
    for name, image in images.items():
        foreign(box, name, {"app": image.reference})
    cold = {"imageDigest": images["cold"].digest}
    ecr.update_image_storage_class(repositoryName="cold", imageId=cold, targetStorageClass="ARCHIVE")
    ecr.delete_repository(repositoryName="lost", force=True)
    delete(box, "nameless", box.push("nameless:v1").digest)
    assert found(box) == [
        ("critical", "image-gone", "cold"),
        ("critical", "image-gone", "lost"),
        ("medium", "tag-gone", "nameless"),
    ]
    text = steady_ecs(box, "audit", code=9).out
    assert "is archived." in text and "update-image-storage-class" in text
    assert "was deleted with its repository." in text


def test_mixed_digests_are_severe_unless_the_image_floats(box):
    image = box.push("app:v1")
    floating = foreign(box, "floats", {"app": {"image": image.reference, "versionConsistency": "disabled"}})
    box.add_hosts(1)
    held = foreign(box, "held", {"app": image.reference}, launchType="EC2", desiredCount=1)
    box.faults.stale_host(box.add_hosts(1)[0], box.push("app:v1").digest)
    held.update(desiredCount=3)
    floating.update(desiredCount=3)
    box.settle()
    assert len(set(held.digests())) == len(set(floating.digests())) == 2
    assert found(box) == [("high", "mixed-digests", "held"), ("low", "mixed-digests", "floats")]


def test_a_rollout_is_stuck_only_after_half_an_hour(box):
    box.faults.no_capacity()
    foreign(box, "web", {"app": box.push("app:v1").reference}, settle=False, deploymentConfiguration=None)
    box.clock.advance(60)

    def stuck(minutes):
        now = datetime.now(UTC) + timedelta(minutes=minutes)
        findings = audit(Scanner([aws_of(box)]), now=now).findings
        return [finding.problem for finding in findings if finding.check == "stuck-rollout"]

    assert stuck(20) == []
    (problem,) = stuck(200)
    assert "has taken 3 hours, with 0 of 2 tasks running" in problem and "unable to place a task" in problem


def test_a_rollback_target_that_is_gone_is_reported(box):
    first = box.push("app:v1")
    foreign(box, "web", {"app": first.reference}).deploy({"app": box.push("app:v2").reference})
    box.client("ecs").delete_task_definitions(taskDefinitions=["web:1"])
    delete(box, "app", first.digest)
    assert found(box) == [("low", "rollback-gone", "web")]


def test_daemons_codedeploy_services_and_other_registries_are_audited_too(box):
    image, outside = box.push("app:v1"), box.registry.push("acme/proxy:v1")
    box.add_hosts(2)
    daemon = {"launchType": "EC2", "schedulingStrategy": "DAEMON", "desiredCount": None}
    foreign(box, "agent", {"app": image.reference}, **daemon)
    controlled = {"deploymentController": {"type": "CODE_DEPLOY"}, "deploymentConfiguration": None}
    foreign(box, "blue", {"app": image.reference}, **controlled)
    foreign(box, "proxy", {"app": outside.reference})
    assert found(box) == []
    box.push("app:v1")
    delete(box, "app", image.digest)
    box.registry.push("acme/proxy:v1")
    assert found(box)[2:] == [("medium", "tag-moved", "proxy")]
    box.registry.delete(outside)
    assert found(box) == [("critical", "image-gone", name) for name in ("agent", "blue", "proxy")]
    box.registry.down = True
    assert found(box, code=9)[2:] == [("medium", "unreadable", None)]


@pytest.mark.parametrize(
    "operation",
    [
        "ListClusters",
        "ListServices",
        "DescribeServices",
        "ListTasks",
        "DescribeTasks",
        "DescribeTaskDefinition",
        "ListServiceDeployments",
        "DescribeServiceRevisions",
        "DescribeImages",
        "GetLifecyclePolicy",
    ],
)
def test_a_part_that_cannot_be_read_fails_the_audit_whatever_the_threshold(box, operation):
    foreign(box, "web", {"app": box.push("app:v1").reference})
    box.faults.deny(operation)
    text = steady_ecs(box, "audit", "--fail-on", "never", code=8).out
    assert "HIGH  unreadable" in text and operation in text and "The audit is incomplete." in text


def test_an_unknown_cluster_is_an_error_not_a_clean_audit(box):
    assert "there is no cluster 'prod'" in steady_ecs(box, "audit", "--cluster", "prod", code=2).err


@pytest.mark.parametrize("command", [("audit",), ("protect",), ("prune",), ("redeploy", "nginx:1")])
def test_an_empty_cluster_name_is_not_taken_for_the_default_cluster(box, command):
    box.client("ecs").create_cluster(clusterName="default")
    assert "not a cluster's name" in steady_ecs(box, *command, "--cluster", "", code=2).err


def test_regions_in_one_option_are_bad_input_and_not_a_part_that_cannot_be_read(box):
    assert "Repeat the option" in steady_ecs(box, "audit", "--region", "us-east-1,eu-west-1", code=2).err


def test_each_profile_is_scanned_in_each_region(box, tmp_path):
    image, accounts = box.push("app:v1"), {"dev": box.account, "prod": "210987654321"}
    foreign(box, "web", {"app": image.reference})
    foreign(box, "web", {"app": image.reference}, account=accounts["prod"], region="eu-west-1")
    delete(box, "app", image.digest)
    profiles = tmp_path / "credentials"
    profiles.write_text(
        "".join(
            f"[{profile}]\n"
            + "".join(f"{key.lower()}={value}\n" for key, value in box.credentials(account).items())
            for profile, account in accounts.items()
        )
    )
    where = ["--profile", "dev", "--profile", "prod", "--region", "us-east-1", "--region", "eu-west-1"]
    env = box.aws_env | {"AWS_SHARED_CREDENTIALS_FILE": str(profiles)}
    command = [sys.executable, "-m", "steady_ecs.cli", "audit", *where]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 9, done.stdout + done.stderr
    assert "123456789012/us-east-1/sandbox/web" in done.stdout
    assert "210987654321/eu-west-1/sandbox/web" in done.stdout


def test_a_scan_of_many_places_batches_reads_each_thing_once_and_is_never_throttled(box):
    image = box.push("app:v1")
    places = [(None, None), (None, "eu-west-1"), ("210987654321", None)]
    for account, region in places:
        ecs = foreign(box, "s0", {"app": image.reference}, account=account, region=region, desiredCount=1).ecs
        (first,) = ecs.describe_services(cluster="sandbox", services=["s0"])["services"]
        same = {key: first[key] for key in ("taskDefinition", "networkConfiguration", "launchType")}
        for number in range(1, 110 if (account, region) == places[0] else 1):
            ecs.create_service(cluster="sandbox", serviceName=f"s{number}", desiredCount=1, **same)
    box.settle()
    accounts = [Aws(box.session(*place)._session, clock=box.clock) for place in [*places, places[0]]]
    throttling, start, progress = box.faults.rate_limits(), len(box.calls), []
    result = audit(Scanner(accounts, lambda *step: progress.append(step)))
    assert (len(result.fleet.services), result.is_complete, throttling.hits) == (112, True, 0)
    assert ("services read", 112, 112) in progress
    assert Counter(call.operation for call in box.calls[start:]) == {
        "GetCallerIdentity": 4,
        "ListClusters": 3,
        "ListServices": 4,
        "DescribeServices": 13,
        "ListTasks": 4,
        "DescribeTasks": 4,
        "DescribeTaskDefinition": 3,
        "ListServiceDeployments": 112,
        "DescribeServiceRevisions": 112,
        "DescribeImages": 1,
        "GetLifecyclePolicy": 1,
    }
    text = steady_ecs(box, "audit").out
    assert "... and 89 more" in text
    assert steady_ecs(box, "audit", "--all").out.count("It has no circuit breaker.") == 109
