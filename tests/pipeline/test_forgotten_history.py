"""A release that has run for longer than the 90 days for which ECS lists its deployment."""

import pytest

from tests.support.cli import on_service, ship, steady_ecs
from tests.support.fleet import DAY
from tests.support.quick_stack import pipeline_stack


@pytest.fixture
def stack(box):
    stack = pipeline_stack(box)
    box.clock.advance(91 * DAY)
    return stack


@pytest.mark.parametrize("arguments", [(), ("--to", "web:1")], ids=["previous", "named"])
def test_rollback_returns_to_it(box, stack, arguments):
    ship(box, "v2")
    on_service(box, "rollback", *arguments)
    assert stack.seen.digests() == [stack.first.digest] * 2


@pytest.mark.parametrize("days", [89, 91])
def test_prune_keeps_it_as_the_release_before(box, days):
    stack = pipeline_stack(box)
    box.clock.advance(days * DAY)
    revision = stack.seen.service["taskDefinition"]
    ship(box, "v2")
    steady_ecs(box, "prune", "--keep", 1, "--yes")
    assert (
        stack.seen.ecs.describe_task_definition(taskDefinition=revision)["taskDefinition"]["status"]
        == "ACTIVE"
    )


def test_a_failed_release_goes_back_to_it(box, stack):
    ship(box, "v2", behaviour="crash", code=4)
    assert stack.seen.digests() == [stack.first.digest] * 2


def test_status_lists_it_and_no_release_that_failed_since(box, stack):
    ship(box, "v2", behaviour="crash", code=4)
    ship(box, "v3")
    releases = str(on_service(box, "status", "--json").json["releases"])
    assert "web:1" in releases and "web:2" not in releases
