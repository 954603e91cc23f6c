import json

import pytest

from steady_ecs.model.keep_tags import PREFIX
from tests.policies.harness import (
    APP,
    BREAKER,
    DIGEST,
    END,
    UNKNOWN,
    Declared,
    container,
    lifecycle,
    lifecycle_document,
    native_repository,
    native_service,
    native_task,
    repository,
    scaler,
    service,
    steady,
    task,
    task_set,
    verdicts,
    violations,
)

SHIELD = ([f"{PREFIX}*"], 9999)
V1 = container(f"{APP}:v1")


def refused_at(rule, *resources):
    found = violations(rule, *resources)
    assert all(each.blocks for each in found)
    return [each.at for each in found]


@pytest.mark.parametrize(
    ("resource", "problem"),
    [
        (service(), None),
        (service(deploymentCircuitBreaker=None), "no circuit breaker"),
        (service(deploymentCircuitBreaker={"enable": False, "rollback": True}), "no circuit breaker"),
        (service(deploymentCircuitBreaker={"enable": True, "rollback": False}), "does not roll back"),
        (service(deploymentCircuitBreaker={"enable": UNKNOWN, "rollback": False}), "does not roll back"),
        (service(deploymentCircuitBreaker=None, schedulingStrategy="DAEMON"), "no circuit breaker"),
        (
            service(deploymentCircuitBreaker=None, deploymentConfiguration={"strategy": "CANARY"}),
            "no circuit",
        ),
        (service(deploymentCircuitBreaker=None, loadBalancers=[{"targetGroupArn": UNKNOWN}]), "no circuit"),
        (service(deploymentCircuitBreaker=None, deploymentController={"type": "CODE_DEPLOY"}), None),
        (service(deploymentCircuitBreaker=None, deploymentController={"type": "EXTERNAL"}), None),
        (service(deploymentCircuitBreaker=None, loadBalancers=[{"elbName": "classic"}]), None),
        (native_service({"deploymentCircuitBreaker": BREAKER}), None),
        (native_service({"maximumPercent": 200}), "no circuit breaker"),
        (native_service(loadBalancers=[{"loadBalancerName": "classic"}]), None),
    ],
)
def test_a_breaker_with_rollback_is_required_wherever_ecs_allows_one(resource, problem):
    found = verdicts("ecs-circuit-breaker", resource)
    assert [(each.blocks, problem in each.message) for each in found] == ([(True, True)] if problem else [])


def test_a_component_behind_a_classic_load_balancer_needs_no_breaker_until_it_leaves_it():
    def web(today):
        classic = [{"elbName": "classic"}]
        return steady(
            deploymentCircuitBreaker=None, loadBalancers=classic, settings={"loadBalancers": [today]}
        )

    assert refused_at("ecs-circuit-breaker", *web({"loadBalancerName": "classic"})) == []
    assert refused_at("ecs-circuit-breaker", *web({"targetGroupArn": "arn"})) == ["web"]


@pytest.mark.parametrize("make", [repository, native_repository])
@pytest.mark.parametrize(
    ("settings", "passes"),
    [
        (["IMMUTABLE"], True),
        ([None], False),
        (["MUTABLE"], False),
        (["MUTABLE_WITH_EXCLUSION", "v*"], False),
        (["MUTABLE_WITH_EXCLUSION", "*"], True),
        (["IMMUTABLE_WITH_EXCLUSION", "latest", "dev-*", "*cache*", "pr-*", "*-snapshot"], True),
        *(
            (["IMMUTABLE_WITH_EXCLUSION", pattern], True)
            for pattern in (
                "sha256-*",
                "sha256*",
                "sha512-*",
                "sha256-*.sig",
                "*.att",
                "*.sbom",
                "buildcache*",
                "cache-*",
            )
        ),
        *(
            (["IMMUTABLE_WITH_EXCLUSION", "latest", pattern], False)
            for pattern in ("*", "v*", "v2*", "*.*", "1.4.2", "a*", "release-*", "sha-*", "sha*", "prod*")
        ),
        (["IMMUTABLE_WITH_EXCLUSION", UNKNOWN, "v*"], False),
    ],
)
def test_mutability_is_judged_by_what_it_lets_move(make, settings, passes):
    assert refused_at("ecr-immutable-tags", make(*settings)) == ([] if passes else ["repo"])


@pytest.mark.parametrize("make", [task, native_task])
@pytest.mark.parametrize(
    ("image", "repo", "passes"),
    [
        (f"nginx@{DIGEST}", repository(), True),
        (f"{APP}:v1@{DIGEST}", repository("MUTABLE"), True),
        ("nginx:1.27", repository(), False),
        ("ghcr.io/app:v1", repository(), False),
        ("nginx@sha256:abc", repository(), False),
        ("{{image}}", repository(), False),
        (f"{APP}:v1", repository(), True),
        (f"{APP}:v1", native_repository(), True),
        (f"{APP}:v1", repository("MUTABLE"), False),
        (f"{APP}:v1", repository("IMMUTABLE_WITH_EXCLUSION", "latest"), True),
        (APP, repository("IMMUTABLE_WITH_EXCLUSION", "latest"), False),
        (f"{APP}:v1", repository("MUTABLE_WITH_EXCLUSION", "v*"), True),
        (f"{APP}:main", repository("MUTABLE_WITH_EXCLUSION", "v*"), False),
    ],
)
def test_an_image_needs_a_digest_or_an_immutable_tag(make, image, repo, passes):
    assert refused_at("ecs-pinned-images", repo, make(container(image))) == ([] if passes else ["task"])


@pytest.mark.parametrize(
    ("resources", "at"),
    [
        ([task(V1), repository(), service()], []),
        ([task(V1), repository("MUTABLE")], ["repo"]),
        ([task(V1), service()], ["web"]),
        ([task(V1), task_set()], ["blue"]),
        ([task(V1)], [END]),
        ([repository(region="eu-west-1"), task(V1), service()], ["web"]),
        ([repository().but(provider={"region": "eu-west-1"}), task(V1)], [END]),
        ([repository().but(outputs={"repositoryUrl": APP.replace("12", "99")}), task(V1)], [END]),
        ([repository().but(outputs={"repositoryUrl": APP}), task(V1)], []),
    ],
)
def test_a_tag_outside_the_stack_is_refused_before_a_service_runs_it(resources, at):
    assert refused_at("ecs-pinned-images", *resources) == at


def test_only_a_real_template_may_wait_for_its_pipeline_with_a_bare_tag():
    def owned_by(mode):
        return container(f"{APP}:v1", dockerLabels={"steady-ecs.ownership": json.dumps({"image": mode})})

    assert refused_at("ecs-pinned-images", *steady(owned_by("pipeline"))) == []
    assert refused_at("ecs-pinned-images", *steady(owned_by("floating"))) == ["web"]
    assert refused_at("ecs-pinned-images", task(owned_by("pipeline")), service()) == ["web"]


@pytest.mark.parametrize(
    "definitions",
    ["", "{", "{}", "[]", "[1]", "null", "[" * 100_000, " " * 2**20 + json.dumps([container()])],
    ids=lambda value: value[:4],
)
def test_unreadable_container_definitions_are_refused(definitions):
    (found,) = [each for each in verdicts(None, task(containerDefinitions=definitions)) if each.blocks]
    assert "cannot be read" in found.message


def test_container_json_is_read_as_the_provider_reads_it():
    pinned = f'\ufeff[\r\n{{"Name": "app", "Image": "nginx@{DIGEST}"}}]'
    overridden = f'[{{"name": "app", "image": "nginx@{DIGEST}", "IMAGE": "nginx"}}]'
    assert refused_at("ecs-pinned-images", task(containerDefinitions=pinned)) == []
    assert refused_at("ecs-pinned-images", task(containerDefinitions=overridden)) == ["task"]


def percents(minimum, maximum):
    return {"deploymentMinimumHealthyPercent": minimum, "deploymentMaximumPercent": maximum}


TIGHT = percents(100, 125)  # Stuck at 1 to 3 tasks.
FREE = service(ignore=["desiredCount"], desiredCount=8, **TIGHT)
NIGHT = {"scalableTargetAction": {"minCapacity": 1}}
NATIVE_TARGET = "aws-native:applicationautoscaling:ScalableTarget"
SCHEDULE = "aws:appautoscaling/scheduledAction:ScheduledAction"


@pytest.mark.parametrize(
    ("resources", "at"),
    [
        ([service()], []),
        ([service(desiredCount=4, **TIGHT)], []),
        ([service(desiredCount=3, **TIGHT)], ["web"]),
        ([service(desiredCount=0, **TIGHT)], []),
        ([service(desiredCount=0, **percents(100, 100))], ["web"]),
        ([service(desiredCount=UNKNOWN, **percents(100, 100))], ["web"]),
        ([service(desiredCount=1, **percents(0, 100))], []),
        ([service(deploymentController={"type": "CODE_DEPLOY"}, **TIGHT)], []),
        ([service(schedulingStrategy="DAEMON", **percents(100, 200))], []),
        ([service(schedulingStrategy="DAEMON", **percents(50, 200))], ["web"]),
        ([native_service({"minimumHealthyPercent": 50, "maximumPercent": 150})], []),
        ([native_service({"minimumHealthyPercent": 75, "maximumPercent": 125})], ["web"]),
        ([FREE, scaler(4, 20)], []),
        ([FREE, scaler(0, 20)], ["scaler"]),
        ([scaler(2, 20), FREE], ["web"]),
        ([FREE], [END]),
        ([FREE, scaler(4, 20, resourceId="service/other/web")], [END]),
        ([FREE, scaler(2, 20, resourceId=UNKNOWN).but(links={"resourceId": FREE})], [END]),
        ([FREE, scaler(4, 20, resourceId=UNKNOWN).but(links={"resourceId": FREE})], []),
        ([FREE, scaler(4, 20, resourceId=UNKNOWN)], []),
        ([FREE, scaler(4, 20), scaler(None, None, kind=SCHEDULE, **NIGHT).but(name="night")], ["night"]),
        ([FREE, scaler(4, 20, kind=NATIVE_TARGET, scheduledActions=[NIGHT])], ["scaler"]),
        (steady(count=4, **TIGHT), []),
        (steady(count=3, **TIGHT), ["web"]),
        ([*steady(count=None, **TIGHT), scaler(4, 9)], []),
        ([*steady(count=None, **TIGHT), scaler(2, 9)], ["scaler"]),
    ],
)
def test_percentages_must_make_progress_at_every_count(resources, at):
    assert refused_at("ecs-deployment-progress", *resources) == at


@pytest.mark.parametrize(("stale", "today", "at"), [(1, 4, []), (4, 1, ["web"])])
def test_a_range_that_schedules_move_is_judged_as_the_code_has_it_today(stale, today, at):
    target = scaler(stale, 9).but(name="web", ignore=("minCapacity", "maxCapacity"))
    limits = {"resource_id": "service/main/web", "min": today, "max": 9}
    written = Declared("pulumi-python:dynamic/steady-ecs:ScalingRange", "web", limits)
    children = [child.but(parent="steady-ecs:index:Service$") for child in (target, written)]
    assert refused_at("ecs-deployment-progress", *steady(count=None, **TIGHT), *children) == at


def test_a_components_schedule_counts_towards_its_range():
    night = scaler(None, None, kind=SCHEDULE, **NIGHT).but(name="web/night")
    children = [child.but(parent="steady-ecs:index:Service$") for child in (scaler(4, 9), night)]
    assert refused_at("ecs-deployment-progress", *steady(count=None, **TIGHT), *children) == ["web/night"]


def test_the_offered_percentages_do_make_progress():
    (found,) = violations("ecs-deployment-progress", service(desiredCount=3, **TIGHT))
    assert "Lower the minimum to 66% or raise the maximum to 134%" in found.message
    for offered in (percents(66, 125), percents(100, 134)):
        assert violations("ecs-deployment-progress", service(desiredCount=3, **offered)) == []


@pytest.mark.parametrize(
    ("image", "mutability", "policy", "passes"),
    [
        (V1, "IMMUTABLE", lifecycle("any"), False),
        (V1, "IMMUTABLE", lifecycle("any", action="transition"), False),
        (V1, "IMMUTABLE", lifecycle(["v*"]), False),
        (V1, "IMMUTABLE", lifecycle(["dev-*"], "untagged"), True),
        (V1, "IMMUTABLE", lifecycle(["v*", "dev-*"]), True),
        (V1, "IMMUTABLE", lifecycle((["v*"], 9999), "any"), True),
        (V1, "IMMUTABLE", lifecycle(["v1*"], (["v*"], 9999)), False),
        (V1, "IMMUTABLE", lifecycle(SHIELD, "any"), False),
        (V1, "IMMUTABLE", lifecycle("any", repository="other"), True),
        (V1, "IMMUTABLE", lifecycle("any", region="eu-west-1"), True),
        (V1, "IMMUTABLE", lifecycle(policy=lifecycle_document("any")), False),
        (V1, "IMMUTABLE", lifecycle(policy=lifecycle_document(("untagged", UNKNOWN))), True),
        (V1, "IMMUTABLE", lifecycle(policy="{"), False),
        (V1, "MUTABLE", lifecycle("untagged"), False),
        (V1 | {"versionConsistency": "disabled"}, "MUTABLE", lifecycle("untagged"), True),
        (container(), "IMMUTABLE", lifecycle("untagged"), False),
        (container(), "IMMUTABLE", lifecycle(["dev-*"]), False),
        (container(), "IMMUTABLE", lifecycle(["sha256-*"], ["*.sbom"]), True),
        (container(), "IMMUTABLE", lifecycle((["*"], 9999), ("untagged", 9999), "any"), True),
        (container(f"{APP}:v1@{DIGEST}"), "IMMUTABLE", lifecycle(["dev-*"], "untagged"), True),
    ],
)
def test_lifecycle_rules_are_evaluated_as_ecr_does(image, mutability, policy, passes):
    resources = [repository(mutability, region="us-east-1"), policy, task(image), service()]
    assert refused_at("ecr-lifecycle-keeps-images", *resources) == ([] if passes else ["web"])


@pytest.mark.parametrize(
    ("image", "policy", "passes"),
    [
        (container(), lifecycle(SHIELD, "any"), True),
        (container(), lifecycle("untagged"), True),
        (container(), lifecycle("any"), False),
        (container(), lifecycle(["dev-*"], SHIELD), False),
        (container(), lifecycle(["*.sig"], SHIELD, "any"), True),
        (container(), lifecycle(["*.sig"], "any"), False),
        (container(), lifecycle([f"{PREFIX}*"]), False),
        (V1 | {"versionConsistency": "disabled"}, lifecycle(SHIELD, "any"), False),
    ],
)
def test_keep_tags_help_only_behind_a_shield(image, policy, passes):
    found = refused_at("ecr-lifecycle-keeps-images", repository(), policy, *steady(image))
    assert found == ([] if passes else ["web"])


def test_a_shield_does_nothing_for_a_service_without_keep_tags():
    resources = [repository(), lifecycle(SHIELD, "any"), *steady(keep_images=False)]
    assert refused_at("ecr-lifecycle-keeps-images", *resources) == ["web"]


def test_a_service_on_managed_instances_passes_every_mandatory_rule():
    provider = Declared(
        "aws:ecs/capacityProvider:CapacityProvider",
        "managed",
        {"managedInstancesProvider": {"infrastructureRoleArn": "arn"}},
    )
    resources = [
        provider,
        task(
            container(healthCheck={"command": ["/healthcheck"]}),
            requiresCompatibilities=["MANAGED_INSTANCES"],
        ),
        service(capacityProviderStrategies=[{"capacityProvider": "managed"}]),
    ]
    found = verdicts(None, *resources)
    assert not [
        each
        for each in found
        if each.blocks or each.rule in ("ecs-termination-protection", "ecs-health-check")
    ]


def test_whichever_part_of_a_lifecycle_violation_comes_last_is_refused():
    rule = "ecr-lifecycle-keeps-images"
    inline = native_repository(lifecyclePolicy={"lifecyclePolicyText": json.dumps(lifecycle_document("any"))})
    assert refused_at(rule, repository(), task(V1), service(), lifecycle("any")) == ["cleanup"]
    assert refused_at(rule, native_task(V1), native_service(), inline) == ["repo"]
    assert refused_at(rule, repository(), task(V1), lifecycle("any")) == []


@pytest.mark.parametrize(
    ("resources", "at"),
    [
        ([lifecycle("any"), task(), service()], ["web"]),
        ([task(), service(), lifecycle("any")], ["cleanup"]),
        ([lifecycle("untagged"), task(container(f"{APP}:v1@{DIGEST}")), service()], ["web"]),
        ([repository(name=UNKNOWN), lifecycle("any"), task(), service()], ["web"]),
        ([lifecycle("any"), *steady()], ["web"]),
        ([lifecycle(SHIELD, "any"), *steady()], []),
        ([lifecycle("any", repository="other"), task(), service()], []),
        ([lifecycle("any", region="eu-west-1"), task(), service()], []),
    ],
)
def test_a_lifecycle_policy_is_judged_even_if_its_repository_is_declared_elsewhere(resources, at):
    assert refused_at("ecr-lifecycle-keeps-images", *resources) == at


@pytest.mark.parametrize("kind", ["aws:ecs/taskSet:TaskSet", "aws-native:ecs:TaskSet"])
@pytest.mark.parametrize(("selection", "at"), [("any", ["blue"]), ("untagged", [])])
def test_an_external_controllers_image_is_found_through_its_task_set(kind, selection, at):
    external = service(taskDefinition=None, deploymentController={"type": "EXTERNAL"})
    resources = [repository(), lifecycle(selection), task(V1), external, task_set(kind)]
    assert refused_at("ecr-lifecycle-keeps-images", *resources) == at


def test_preview_follows_dependencies_where_names_are_unknown():
    policy = lifecycle("any", repository=UNKNOWN).but(links={"repository": repository()})
    web = service(taskDefinition=UNKNOWN).but(links={"taskDefinition": task()})
    assert refused_at("ecr-lifecycle-keeps-images", repository(), policy, task(V1), web) == [END]


@pytest.mark.parametrize(
    ("rule", "resources"),
    [
        ("ecs-circuit-breaker", [service(deploymentCircuitBreaker=UNKNOWN)]),
        ("ecr-immutable-tags", [repository(UNKNOWN)]),
        ("ecs-pinned-images", [task(containerDefinitions=UNKNOWN)]),
        ("ecs-pinned-images", [repository(UNKNOWN), task(V1)]),
        ("ecs-deployment-progress", [service(desiredCount=UNKNOWN, **TIGHT)]),
        ("ecr-lifecycle-keeps-images", [repository(), lifecycle(policy=UNKNOWN), task(V1), service()]),
    ],
)
def test_what_preview_cannot_judge_is_said_and_does_not_block(rule, resources):
    assert [(each.undecided, each.blocks) for each in verdicts(rule, *resources)] == [(True, False)]


def test_an_unknown_container_does_not_hide_the_verdict_on_the_next():
    found = verdicts(
        "ecs-pinned-images", native_task(UNKNOWN, container(UNKNOWN), container("nginx", "proxy"))
    )
    assert [(each.blocks, "'proxy'" in each.message) for each in found] == [(True, True), (False, False)]


def test_a_service_that_has_moved_start_first_is_still_linked_to_its_template():
    template, *moved = steady()
    moved = [child.but(name="web/main/web") for child in moved]
    assert len(violations("ecs-health-check", template, *moved)) == 1
