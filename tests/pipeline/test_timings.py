"""Where a rollout's time went, and the settings that cost it."""

import pytest

from tests.support.cli import on_service
from tests.support.networks import guarded, pause_hook
from tests.support.quick_stack import QuickStack, pipeline_stack
from tests.support.shop import MIGRATION, PASSES, Shop, during_verification


def release(box, *arguments, tag="v2", code=0, **behaviour):
    """Returns the JSON, and the seconds that the command took."""
    box.push(f"web:{tag}", **behaviour)
    began = box.clock.monotonic()
    return on_service(
        box, "deploy", "--tag", tag, "--json", *arguments, code=code
    ).json, box.clock.monotonic() - began


def said(document):
    return " ".join(document["notes"])


def target_groups(web):
    (entry,) = web.args["settings"]["loadBalancers"]
    return [
        entry["targetGroupArn"],
        *filter(None, [entry.get("advancedConfiguration", {}).get("alternateTargetGroupArn")]),
    ]


def set_delay(box, web, seconds):
    for arn in target_groups(web):
        attribute = {"Key": "deregistration_delay.timeout_seconds", "Value": str(seconds)}
        box.client("elbv2").modify_target_group_attributes(TargetGroupArn=arn, Attributes=[attribute])


def test_the_phases_add_up_and_a_quick_release_gets_no_advice(box, monkeypatch):
    pipeline_stack(box)
    during_verification(monkeypatch, lambda: box.clock.advance(70))
    document, took = release(box, "--before", "migrate", "--verify", PASSES, "--stable-for", 30)
    timings = document["timings"]
    assert list(timings) == [
        "checks",
        "migration",
        "provision",
        "pull",
        "start",
        "healthy",
        "bake",
        "drain",
        "verify",
    ]
    assert (round(timings["provision"], -1), round(timings["pull"]), timings["bake"]) == (20, 10, 0)
    assert timings["migration"] >= 40 and timings["drain"] >= 19 and 100 <= timings["verify"] < 115
    assert 0.85 * took <= sum(timings.values()) <= took + 1 and document["notes"] == []


def test_a_large_image_is_named_even_if_time_runs_out(box):
    pipeline_stack(box)
    document, _ = release(box, pull_seconds=180)
    assert round(document["timings"]["pull"]) == 190 and "pulling web:v2 took 3m10s" in said(document)
    document, _ = release(box, "--timeout", 200, tag="v3", pull_seconds=900, code=7)
    assert document["timings"]["pull"] > 170 and "pulling web:v3" in said(document)
    box.push("web:v4")
    assert "Time:     provisioning 2" in on_service(box, "deploy", "--tag", "v4").out


@pytest.mark.parametrize(("delay", "is_named"), [(300, True), (30, False)])
def test_a_long_deregistration_delay_is_named(box, delay, is_named):
    web = pipeline_stack(box, settings=guarded(box, "web", "ROLLING"))
    set_delay(box, web, delay)
    release(box)
    document, _ = release(box, tag="v3")
    assert delay <= document["timings"]["drain"] <= delay + 20
    assert ("is 300 s" in said(document) and "draining_seconds" in said(document)) == is_named


@pytest.mark.parametrize(("stop_seconds", "is_named"), [(1000, True), (100, False)])
def test_a_container_that_ignores_sigterm_is_named_and_the_delay_is_not_blamed(box, stop_seconds, is_named):
    web = pipeline_stack(box, settings=guarded(box, "web", "ROLLING"))
    web.container()["stop_timeout"] = 120
    web.up()
    set_delay(box, web, 30)
    release(box, stop_seconds=stop_seconds)
    document, _ = release(box, tag="v3")
    assert ("did not exit on SIGTERM" in said(document)) == is_named and "deregistration" not in said(
        document
    )


@pytest.mark.parametrize(("interval", "start_seconds", "is_named"), [(120, 0, True), (15, 200, False)])
def test_a_slow_health_check_is_named_but_not_for_a_slow_start(box, interval, start_seconds, is_named):
    web = pipeline_stack(box, settings=guarded(box, "web", "ROLLING"))
    box.client("elbv2").modify_target_group(
        TargetGroupArn=target_groups(web)[0],
        HealthCheckIntervalSeconds=interval,
        HealthyThresholdCount=2,
        UnhealthyThresholdCount=10,
    )
    box.client("ecs").update_service(cluster="sandbox", service="web", healthCheckGracePeriodSeconds=600)
    document, _ = release(box, start_seconds=start_seconds)
    assert 0 <= document["timings"]["healthy"] - max(interval, start_seconds) < 20
    assert (f"only every {interval} s" in said(document)) == is_named


def test_a_pause_is_not_counted_and_a_bake_is_not_blamed_on_health(box):
    web = pipeline_stack(box, settings=guarded(box, "web", hooks=[pause_hook()]))
    web.args["settings"]["deploymentConfiguration"]["bakeTimeInMinutes"] = 4
    web.up()
    bake = 240
    paused, _ = release(box, code=10)
    assert paused["timings"]["pull"] and not paused["timings"]["bake"] and paused["timings"]["healthy"] < 60
    box.clock.advance(5000)
    timings = on_service(box, "continue", "--json").json["timings"]
    assert bake - 15 <= timings["bake"] <= bake and timings["healthy"] < 15 and not timings["pull"]


def test_each_member_has_a_line_with_the_releases_migration(box):
    shop = Shop(box, before_rollout=MIGRATION)
    shop.release("v2")
    assert [line.split()[1] for line in shop.ran.out.splitlines() if "Time:" in line] == ["migration"] * 2


def test_up_reports_its_time_too(box):
    web = QuickStack(box, containers={"app": {"image": box.push("web:v1", pull_seconds=100).reference}})
    assert "pull 1m50s" in web.up().output


def test_scaling_is_no_deployment_and_has_no_phases(box):
    pipeline_stack(box)
    box.clock.advance(9000)
    assert "Time:" not in on_service(box, "scale", "--count", 4).out
