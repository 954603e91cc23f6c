"""The time that ECS spends waiting on purpose neither delays a first start nor fails a release."""

import pytest

from tests.support.cli import ship
from tests.support.networks import shifting_balancer
from tests.support.quick_stack import pipeline_stack

STRATEGIES = {
    "BLUE_GREEN": {"bakeTimeInMinutes": 3},
    "CANARY": {"canaryConfiguration": {"canaryBakeTimeInMinutes": 3}},
    "LINEAR": {"linearConfiguration": {"stepPercent": 50, "stepBakeTimeInMinutes": 3}},
}


def configuration(strategy):
    return {"deploymentConfiguration": {"strategy": strategy, **STRATEGIES[strategy]}}


def behind(box, kind, **settings):
    return pipeline_stack(box, settings={"loadBalancers": [shifting_balancer(box, kind, 3000)], **settings})


@pytest.mark.parametrize(
    ("strategy", "empty_waits", "first_waits"),
    [
        *((strategy, True, False) for strategy in STRATEGIES),
        ("LINEAR", True, True),
        ("LINEAR", False, False),
    ],
)
def test_a_first_start_asks_for_its_tasks_at_once(box, strategy, empty_waits, first_waits):
    box.unknowns.empty_deployments_wait, box.unknowns.first_deployments_wait = empty_waits, first_waits
    stack = behind(box, "application", **configuration(strategy))
    asked = next(call for call in box.calls.of("UpdateService") if call.params.get("desiredCount"))
    assert stack.seen.service["deploymentConfiguration"]["strategy"] == strategy
    assert asked.time - box.calls.of("CreateService")[0].time < 120


@pytest.mark.parametrize(
    ("kind", "strategy", "each_step"),
    [
        ("application", "LINEAR", True),
        ("network", "LINEAR", True),
        pytest.param("network", "LINEAR", False, marks=pytest.mark.slow),
        pytest.param("network", "CANARY", True, marks=pytest.mark.slow),
        pytest.param("network", "BLUE_GREEN", True, marks=pytest.mark.slow),
    ],
)
def test_the_deadline_leaves_room_for_the_waits_of_ecs(box, kind, strategy, each_step):
    box.unknowns.network_balancers_delay_each_step = each_step
    stack = behind(box, kind)
    stack.seen.update(**configuration(strategy))
    image = ship(box, "v2", "--timeout", 450)
    assert stack.seen.digests() == [image.digest] * 2
