"""Runs that are cut short while a service has another strategy for the one call that starts a deployment."""

import pytest

from steady_ecs.model import usual_strategy
from tests.support.cli import on_service, ship, writes
from tests.support.networks import guarded, pause_hook, weights_of
from tests.support.quick_stack import pipeline_stack
from tests.support.shop import PASSES, killed_after


@pytest.fixture
def web(box):
    stack = pipeline_stack(
        box, settings=guarded(box, "web", "CANARY", hooks=[pause_hook()], max_error_percent=2)
    )
    ship(box, "v2", "--verify", PASSES)
    return stack


def strategy(stack):
    return stack.seen.service["deploymentConfiguration"]


def record(stack):
    tags = stack.seen.ecs.list_tags_for_resource(resourceArn=stack.seen.service["serviceArn"])["tags"]
    return [tag for tag in tags if tag["key"] in usual_strategy.KEYS]


def kill(box, verb, after="UpdateService"):
    with killed_after(box, after):
        on_service(box, verb)
    box.settle()


@pytest.mark.parametrize("verb", ["restart", "rollback"])
def test_a_killed_restart_or_rollback_waits_for_nobody(box, web, verb):
    before = web.seen.service["deployments"][0]["id"]
    kill(box, verb)
    (deployment,) = web.seen.service["deployments"]
    assert deployment["id"] != before and deployment["rolloutState"] == "COMPLETED"


@pytest.mark.parametrize("then", ["restart", "rollback --from v2", "scale --count 2", "up"])
def test_the_next_rollout_restores_the_strategy(box, web, then):
    usual = strategy(web)
    kill(box, "rollback")
    assert strategy(web) != usual and web.preview().changed
    web.up() if then == "up" else on_service(box, *then.split())
    assert (strategy(web), record(web)) == (usual, [])


@pytest.mark.parametrize("verbs", [("restart", "rollback"), ("rollback", "restart")])
@pytest.mark.parametrize("after", ["TagResource", "UpdateService"])
def test_a_second_run_that_is_killed_does_not_lose_the_record(box, web, verbs, after):
    usual = strategy(web)
    kill(box, verbs[0])
    kill(box, verbs[1], after)
    on_service(box, "scale", "--count", 2)
    assert strategy(web) == usual


def test_a_run_that_changes_nothing_leaves_the_record_of_one_that_is_about_to_write(box, web):
    usual = strategy(web)
    kill(box, "restart", "TagResource")
    assert "usual strategy" not in on_service(box, "status").out and not web.preview().changed
    on_service(box, "deploy", "--tag", "v2")
    assert record(web) and strategy(web) == usual
    ship(box, "v3", code=10)
    assert not record(web)


def test_a_release_pauses_though_the_pause_is_left_out_just_before_its_write(box, web):
    box.faults.before(
        "UpdateService", lambda: web.seen.update(deploymentConfiguration={"lifecycleHooks": []})
    )
    ship(box, "v3", code=10)


def test_a_release_does_not_undo_a_change_of_strategy_that_came_while_it_got_ready(box, web):
    change = {"bakeTimeInMinutes": 7}
    box.faults.after("RegisterTaskDefinition", lambda: web.seen.update(deploymentConfiguration=change))
    ship(box, "v3", code=10)
    assert strategy(web)["bakeTimeInMinutes"] == 7


def test_restart_does_not_continue_a_paused_change_of_settings(box, web):
    web.seen.ecs.update_service(cluster="sandbox", service="web", platformVersion="1.3.0")
    box.calls.clear()
    assert "steady-ecs continue" in on_service(box, "restart", code=3).text
    assert not box.calls.of("ContinueServiceDeployment", "UpdateService")


@pytest.mark.parametrize("count", [0, 2])
def test_with_no_room_for_the_record_a_kill_keeps_the_pause_and_a_hold_still_fits(box, web, count):
    on_service(box, "scale", "--count", count)
    arn = web.seen.service["serviceArn"]
    room = 48 - len(web.seen.ecs.list_tags_for_resource(resourceArn=arn)["tags"])
    web.seen.ecs.tag_resource(resourceArn=arn, tags=[{"key": f"k{one}", "value": ""} for one in range(room)])
    kill(box, "rollback")
    assert [hook["targetType"] for hook in strategy(web)["lifecycleHooks"]] == ["PAUSE"]
    on_service(box, "hold", "--reason", "incident")
    on_service(box, "rollback")
    assert web.seen.container()["image"] == web.first.pinned


def test_the_next_release_pauses_and_its_errors_take_it_back(box, web):
    kill(box, "rollback")
    ship(box, "v3", behaviour="errors", code=10)
    assert "alarm web-errors-" in on_service(box, "continue", code=4).out
    assert web.seen.digests() == [web.first.digest] * 2


def test_a_killed_deployment_of_no_tasks_does_not_let_the_next_release_past_the_pause(box, web):
    usual = strategy(web)
    on_service(box, "scale", "--count", 0)
    kill(box, "rollback")
    assert strategy(web)["strategy"] == "ROLLING"
    on_service(box, "scale", "--count", 2)
    assert strategy(web) == usual
    before = weights_of(box, web.args["settings"]["loadBalancers"][0])
    ship(box, "v3", code=10)
    assert weights_of(box, web.args["settings"]["loadBalancers"][0]) == before


def test_commands_that_only_read_say_so_and_write_nothing(box, web):
    kill(box, "rollback")
    box.calls.clear()
    assert "without its usual strategy" in " ".join(on_service(box, "status", "--watch").out.split())
    on_service(box, "deploy", "--tag", "v1", "--dry-run")
    assert not writes(box) and record(web)


def test_a_strategy_that_was_changed_since_is_not_replaced_by_the_recorded_one(box, web):
    kill(box, "rollback")
    web.seen.update(deploymentConfiguration={"strategy": "BLUE_GREEN", "bakeTimeInMinutes": 1})
    on_service(box, "restart")
    assert (strategy(web)["strategy"], record(web)) == ("BLUE_GREEN", [])


def test_code_that_drops_the_pause_wins_over_the_record(box, web):
    kill(box, "restart")
    web.args["settings"]["deploymentConfiguration"]["lifecycleHooks"] = []
    web.up()
    ship(box, "v3")


def test_a_role_that_may_not_tag_keeps_the_pause_and_is_told_of_alarms_that_stay_off(box, web):
    hooks = strategy(web)["lifecycleHooks"]
    box.faults.deny("TagResource")
    kill(box, "rollback")
    assert strategy(web)["lifecycleHooks"] == hooks
    on_service(box, "rollback")
    assert web.seen.digests() == [web.first.digest] * 2
    assert "is switched off" in on_service(box, "deploy", "--tag", "v2", "--dry-run").out
    web.up()
    assert strategy(web)["alarms"]["enable"]


@pytest.mark.parametrize("value", ["", "not base 64", "AAAA", "eJyLjgUAARUAuQ==", "eJyrrgUAAXUA+Q=="])
def test_a_damaged_record_is_ignored(value):
    assert usual_strategy.from_tags({usual_strategy.KEYS[0]: value}, {}) == {}


def test_a_long_record_is_split_and_one_that_cannot_fit_is_not_written():
    def with_alarms(count):
        return {"alarms": {"alarmNames": [f"{number**9:x}" for number in range(count)], "enable": True}}

    tags = usual_strategy.to_tags(with_alarms(60))
    assert len(tags) > 1 and usual_strategy.from_tags(tags, {}) == with_alarms(60)
    assert usual_strategy.to_tags(with_alarms(600)) == {}
