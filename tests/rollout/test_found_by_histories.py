"""Races that the random histories found, each reduced to its cause."""

import pytest

from tests.support.quick_stack import pipeline_stack


@pytest.fixture(autouse=True)
def _slow_polls(monkeypatch):
    monkeypatch.setattr("steady_ecs.rollout.watch.POLL_SECONDS", 10)


@pytest.mark.parametrize("theirs", [0, 2, 4])
def test_a_count_that_someone_changes_right_after_ours_is_not_taken_for_a_stale_read(box, theirs):
    stack = pipeline_stack(box)
    box.faults.after("UpdateService", lambda: stack.seen.update(desiredCount=theirs))
    stack.args["desired_count"] = 3
    stack.up()
    assert len(stack.seen.tasks) == theirs
