"""A release that passes its health checks and answers with errors is taken back."""

import json

import cfnlint.api
import pytest

from steady_ecs.resources.traffic import error_alarms
from tests.support.cli import on_service, ship
from tests.support.networks import alarm_in_api_shape, guarded
from tests.support.quick_stack import QuickStack, pipeline_stack
from tests.support.shop import FAILS, Shop, during_verification


def web_with_alarms(box, strategy="BLUE_GREEN"):
    return pipeline_stack(box, settings=guarded(box, "web", strategy, max_error_percent=2))


@pytest.mark.parametrize("strategy", ["ROLLING", "BLUE_GREEN", "CANARY", "LINEAR"])
def test_errors_take_a_release_back_and_the_report_has_the_numbers(box, strategy):
    web = web_with_alarms(box, strategy)
    box.push("web:v2", behaviour="errors", error_percent=20)
    diagnosis = on_service(box, "deploy", "--tag", "v2", "--json", code=4).json["diagnosis"]
    assert diagnosis["cause"] == "alarm" and "alarm web-errors-" in diagnosis["summary"]
    assert "answered with 5xx, and 2% is allowed" in diagnosis["summary"]
    assert web.seen.digests() == [web.first.digest] * 2
    assert "alarm web-errors-" in " ".join(on_service(box, "status").out.split())


def test_a_canary_is_taken_back_in_its_first_step(box):
    web_with_alarms(box, "CANARY")
    began = box.clock.monotonic()
    box.push("web:v2", behaviour="errors", error_percent=20)  # That is 1% of all requests.
    box.faults.after("DescribeAlarms", lambda: times.append(box.clock.monotonic()), times=None)
    times = []
    on_service(box, "deploy", "--tag", "v2", code=4)
    assert times[-1] - began < 400


@pytest.mark.parametrize(("per_minute", "error_percent"), [(9, 100), (20, 5), (600, 1)])
def test_a_quiet_minute_a_single_error_and_a_small_share_do_not(box, per_minute, error_percent):
    web = web_with_alarms(box)
    box.send_requests(per_minute)
    image = box.push("web:v2", behaviour="errors", error_percent=error_percent)
    on_service(box, "deploy", "--tag", "v2")
    assert web.seen.digests() == [image.digest] * 2


def test_an_alarm_that_already_fires_is_named_before_the_hotfix_starts(box):
    web = web_with_alarms(box)
    box.send_requests(0)
    ship(box, "v2", behaviour="errors")
    box.send_requests(600)
    box.clock.advance(300)
    hotfix = box.push("web:v3")
    assert "already firing" in on_service(box, "deploy", "--tag", "v3", "--dry-run").out
    progress = on_service(box, "deploy", "--tag", "v3").err
    assert progress.index("already firing") < progress.index("deploying")
    assert web.seen.digests() == [hotfix.digest] * 2


def test_one_members_errors_take_the_application_back(box):
    shop = Shop(box, settings=guarded(box, "web", max_error_percent=2), app={"port": 3000})
    shop.release("v2", behaviour="errors", code=4)
    assert shop.runs(shop.first) and "alarm web-errors-" in shop.ran.out


def test_the_alarms_and_hooks_leave_the_service_with_the_code_and_nothing_is_deployed(box):
    web = web_with_alarms(box)
    history = web.seen.history
    del web.args["settings"]["deploymentConfiguration"]
    assert "will change its strategy without deploying" in web.preview().output
    web.up()
    found = web.seen.service["deploymentConfiguration"]
    assert (found["strategy"], found["alarms"]["enable"], found["deploymentCircuitBreaker"]["enable"]) == (
        "ROLLING",
        False,
        True,
    )
    assert web.seen.since(history) == (0, 0) and web.preview().changed == []


def test_cfn_lint_accepts_the_alarm():
    arn = "arn:aws:elasticloadbalancing:us-east-1:123456789012"
    queries = error_alarms.queries("site", f"{arn}:loadbalancer/app/web/1", f"{arn}:targetgroup/web/2", 10)
    properties = alarm_in_api_shape(error_alarms.arguments("site", 2), queries)

    def findings(**changes):
        alarm = {"Type": "AWS::CloudWatch::Alarm", "Properties": properties | changes}
        return cfnlint.api.lint(json.dumps({"Resources": {"Errors": alarm}}))

    assert findings() == [] and findings(Statistic="Sum")


def slow_to_clear(box, minutes):
    """Makes each alarm look back over more minutes, of which one bad one is enough."""
    watch = box.client("cloudwatch")
    accepted = watch.meta.service_model.shape_for("PutMetricAlarmInput").members
    for alarm in watch.describe_alarms()["MetricAlarms"]:
        given = {key: value for key, value in alarm.items() if key in accepted and value not in ([], "")}
        watch.put_metric_alarm(**given | {"EvaluationPeriods": minutes, "DatapointsToAlarm": 1})


def test_a_retry_waits_for_the_alarm_that_took_it_back_and_is_taken_back_again(box):
    web = web_with_alarms(box)
    slow_to_clear(box, 7)
    ship(box, "v2", behaviour="errors", code=4)
    assert "still fires from the failed deployment" in on_service(box, "deploy", "--tag", "v2", code=4).err
    assert web.seen.digests() == [web.first.digest] * 2


def test_if_that_alarm_goes_on_firing_only_another_release_goes_ahead(box):
    web = web_with_alarms(box)
    slow_to_clear(box, 30)
    ship(box, "v2", behaviour="errors", code=4)
    assert "would first wait" in on_service(box, "deploy", "--tag", "v2", "--dry-run").out
    assert "once the alarm has cleared" in on_service(box, "deploy", "--tag", "v2", code=3).text
    assert ship(box, "v3").digest == web.seen.digests()[0]


def alarms_of(stack):
    return stack.seen.service["deploymentConfiguration"]["alarms"]


def errors_begin_after(box, release):
    """The release completes with no requests. Its alarm fires a few minutes after this returns."""
    box.send_requests(0)
    release()
    box.send_requests(600)


@pytest.mark.parametrize("strategy", ["ROLLING", "BLUE_GREEN", "CANARY"])
def test_the_late_alarm_of_a_bad_release_does_not_undo_its_rollback(box, strategy):
    web = web_with_alarms(box, strategy)
    guards = alarms_of(web)
    errors_begin_after(box, lambda: ship(box, "v2", behaviour="errors"))
    on_service(box, "rollback")
    assert (web.seen.digests(), alarms_of(web)) == ([web.first.digest] * 2, guards)


def test_nor_does_it_undo_going_back_after_a_failed_smoke_test(box, monkeypatch):
    shop = Shop(box, settings=guarded(box, "web", "CANARY", max_error_percent=2), app={"port": 3000})
    box.push("shop:v2", behaviour="errors")
    box.send_requests(0)
    during_verification(monkeypatch, lambda: box.send_requests(600))
    shop.run("deploy", "--tag", "v2", "--verify", FAILS, code=4)
    assert shop.runs(shop.first) and alarms_of(shop.web)["enable"]


def test_reverted_code_stays_and_the_release_that_it_left_is_watched_when_it_returns(box):
    good, bad = box.push("web:v1"), box.push("web:v2", behaviour="errors")
    settings = guarded(box, "web", "CANARY", max_error_percent=2)
    web = QuickStack(box, containers={"app": {"image": good.reference, "port": 3000}}, settings=settings)
    web.up()
    web.container()["image"] = bad.reference
    errors_begin_after(box, web.up)
    web.container()["image"] = good.reference
    web.up()
    box.clock.advance(600)
    web.container()["image"] = bad.reference
    assert "alarm web-errors-" in web.up(fails=True).output
    assert web.seen.digests() == [good.digest] * 2


def test_a_hotfix_that_was_blamed_for_the_errors_of_what_serves_can_be_deployed_again(box):
    web = web_with_alarms(box, "CANARY")
    errors_begin_after(box, lambda: ship(box, "v2", behaviour="errors"))
    hotfix = box.push("web:v3")
    on_service(box, "deploy", "--tag", "v3", code=4)
    assert "already firing" in on_service(box, "deploy", "--tag", "v3").err
    assert web.seen.digests() == [hotfix.digest] * 2
