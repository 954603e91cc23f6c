"""Shapes of DescribeServices and DescribeTasks that the sandbox never produces, and ECS may."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steady_ecs.model.capacity import can_progress, first_deadlock
from steady_ecs.model.service import ServiceView
from steady_ecs.model.strategy import built_in_waiting
from steady_ecs.rollout.failures import failure_limit
from steady_ecs.rollout.state import DeploymentState, Watch, judge
from steady_ecs.rollout.verification import verify
from tests.support.definitions import quick

START = datetime(2026, 1, 1, tzinfo=UTC)


def deployment(id, revision, state, created, updated=None, *, running=2, reason=""):
    return {
        "id": id,
        "taskDefinition": revision,
        **({"rolloutState": state} if state else {}),
        "rolloutStateReason": reason,
        "desiredCount": 2,
        "runningCount": running,
        "createdAt": START + timedelta(seconds=created),
        "updatedAt": START + timedelta(seconds=updated or created),
    }


def service(primary, *others):
    listed = [primary | {"status": "PRIMARY"}, *(other | {"status": "ACTIVE"} for other in others)]
    return ServiceView({"status": "ACTIVE", "desiredCount": 2, "deployments": listed})


OLD = deployment("old", "web:1", "COMPLETED", 0, 50)
WATCH = Watch(service(deployment("ours", "web:2", "IN_PROGRESS", 100)).primary, frozenset({"old"}), "web:1")


def ours(state, **fields):
    return deployment("ours", "web:2", state, 100, 200, **fields)


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (service(OLD), DeploymentState.UNDER_WAY),
        (service(deployment("older", "web:0", "COMPLETED", -10)), DeploymentState.UNDER_WAY),
        (service(ours("COMPLETED")), DeploymentState.COMPLETE),
        (
            service(ours("COMPLETED"), deployment("earlier", "web:0", "FAILED", 10, running=0)),
            DeploymentState.COMPLETE,
        ),
        (service(ours("COMPLETED"), OLD), DeploymentState.UNDER_WAY),
        (service(ours("COMPLETED", running=1)), DeploymentState.UNDER_WAY),
        (service(ours(None), OLD), DeploymentState.UNDER_WAY),
        (service(ours(None)), DeploymentState.COMPLETE),
        (service(ours("FAILED"), OLD), DeploymentState.FAILING),
        (
            service(deployment("old", "web:1", "IN_PROGRESS", 0, 300), ours("IN_PROGRESS")),
            DeploymentState.ROLLING_BACK,
        ),
        (service(deployment("old", "web:1", "COMPLETED", 0, 300)), DeploymentState.ROLLING_BACK),
        (
            service(deployment("new", "web:1", "IN_PROGRESS", 300), ours("FAILED")),
            DeploymentState.ROLLING_BACK,
        ),
        (
            service(deployment("new", "web:1", "COMPLETED", 300, reason="rolling back to x")),
            DeploymentState.ROLLING_BACK,
        ),
        (
            service(deployment("new", "web:1", "IN_PROGRESS", 300), ours("IN_PROGRESS")),
            DeploymentState.SUPERSEDED,
        ),
        (service(deployment("new", "web:2", "COMPLETED", 300)), DeploymentState.SUPERSEDED),
    ],
)
def test_only_our_own_deployment_is_judged(seen, expected):
    assert judge(WATCH, seen) is expected


def test_the_limit_grows_with_the_service_unless_it_is_given():
    assert [failure_limit(count, None) for count in (1, 8, 9, 100)] == [2, 2, 3, 25]
    assert failure_limit(100, 1) == 1


def test_a_platforms_digest_passes_for_its_index_and_an_unreadable_index_is_unverified():
    tasks = [{"taskArn": "t", "lastStatus": "RUNNING", "taskDefinitionArn": "web:2"}]
    tasks[0]["containers"] = [{"name": "app", "imageDigest": "child"}]
    results = [
        verify(tasks, "web:2", {"app": "index"}, lambda *_, a=answer: a) for answer in (True, None, False)
    ]
    assert [(len(found.mismatches), len(found.unverified)) for found in results] == [(0, 0), (0, 1), (1, 0)]
    assert verify(tasks, "web:3", {}, lambda *_: True).mismatches == ("task t runs web:2, not web:3",)


def test_bake_and_step_times_do_not_count_against_the_deadline():
    linear = {"strategy": "LINEAR", "bakeTimeInMinutes": 5, "linearConfiguration": {"stepPercent": 25}}
    services = (
        ServiceView({"deploymentConfiguration": found}) for found in ({}, {"strategy": "CANARY"}, linear)
    )
    assert list(map(built_in_waiting, services)) == [0, 600, 29 * 60]


@quick
@given(st.integers(0, 300), st.integers(0, 300), st.integers(90, 100), st.integers(100, 110))
def test_the_search_for_a_deadlock_misses_none(start, length, minimum, maximum):
    counts = range(start, start + length)
    stuck = [count for count in counts if not can_progress(count, minimum, maximum)]
    assert first_deadlock(counts, minimum, maximum) == (stuck[0] if stuck else None)
