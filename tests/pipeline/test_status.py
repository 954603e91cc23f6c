import pytest

from tests.support.cli import on_service, ship, steady_ecs, unmanaged, writes
from tests.support.ecs import target_group
from tests.support.networks import guarded
from tests.support.quick_stack import pipeline_stack


def test_it_shows_tags_digests_owners_and_releases_and_writes_nothing(box):
    proxy = box.push("proxy:v1")
    pipeline_stack(box, app={"pipeline_env": ["GIT_*"]}, sidecars={"proxy": {"image": proxy.reference}})
    image = ship(box, "v2", "--note", "the second")
    box.calls.clear()
    rows = [" ".join(line.split()) for line in on_service(box, "status").out.splitlines()]
    assert rows[0] == "sandbox/web: web:2, 2 of 2 tasks running"
    assert rows[rows.index("Containers") + 1 : rows.index("Releases")] == [
        *("app: pipeline owns image, GIT_*", image.reference, image.digest),
        *("proxy: code owns image (follow)", proxy.reference, proxy.digest),
    ]
    assert "Drift: none" in rows
    assert rows[-3].startswith("web:2 ") and rows[-2] == "the second"
    assert rows[-1].startswith("web:1 ")
    assert writes(box) == []


def test_a_whole_json_file_keeps_its_image_and_shows_as_drift(box):
    stack = pipeline_stack(box, app={"environment": {"LEVEL": "info"}})
    image = box.push("web:v2")
    container = {
        "name": "app",
        "image": image.reference,
        "environment": [{"name": "LEVEL", "value": "hunter2"}],
    }
    stack.seen.ecs.register_task_definition(
        family="web", networkMode="awsvpc", cpu="256", memory="1024", containerDefinitions=[container]
    )
    stack.seen.update(taskDefinition="web")
    box.settle()
    status = on_service(box, "status", "--json")
    fields = {found["field"] for found in status.json["drift"]}
    assert {"memory", "containers.app.environment.LEVEL"} <= fields and "containers.app.image" not in fields
    assert "hunter2" not in status.text
    stack.up()
    assert stack.seen.digests() == [image.digest] * 2
    assert on_service(box, "status", "--json").json["drift"] == []


def test_a_release_built_on_the_familys_newest_revision_keeps_its_image_and_shows_as_drift(box):
    stack = pipeline_stack(box)
    stack.args["memory"] = 1024
    stack.container()["environment"] = {"SANDBOX_BEHAVIOUR": "crash"}
    stack.up(fails=True)
    stack.args["memory"] = 512
    del stack.container()["environment"]
    stack.up()
    newest = stack.seen.ecs.describe_task_definition(taskDefinition="web")["taskDefinition"]
    image = box.push("web:v2")
    container = newest["containerDefinitions"][0] | {"image": image.reference, "environment": []}
    copied = {
        key: newest[key] for key in ("family", "networkMode", "cpu", "memory", "requiresCompatibilities")
    }
    stack.seen.ecs.register_task_definition(**copied, containerDefinitions=[container])
    stack.seen.update(taskDefinition="web")
    box.settle()
    assert [found["field"] for found in on_service(box, "status", "--json").json["drift"]] == ["memory"]
    stack.up()
    assert (stack.seen.digests(), stack.seen.revision["memory"]) == ([image.digest] * 2, "512")


def test_an_unmanaged_service_is_shown_though_its_history_is_denied(box):
    image = box.push("web:v1")
    unmanaged(box, app=image.reference)
    box.faults.deny("ListServiceDeployments")
    text = on_service(box, "status").out
    assert image.digest in text and "not managed" in text and "past releases could not be read" in text


@pytest.mark.parametrize(
    ("behaviour", "code", "verdict"), [("healthy", 0, "succeeded"), ("crash", 4, "rolled-back")]
)
def test_watch_follows_a_rollout_without_interfering(box, behaviour, code, verdict):
    pipeline_stack(box)
    ship(box, "v2", "--no-wait", behaviour=behaviour)
    assert on_service(box, "status", "--json").json["rollout"]["state"] == "IN_PROGRESS"
    box.calls.clear()
    result = on_service(box, "status", "--watch", "--json", code=code).json
    assert (result["outcome"]["verdict"], result["rollout"]) == (verdict, None)
    assert writes(box) == []


def test_watch_does_not_pass_a_rollout_that_had_already_failed(box):
    pipeline_stack(box)
    ship(box, "v2", "--no-wait", behaviour="crash")
    box.settle()
    assert "web:2 failed and was rolled back" in on_service(box, "status", "--watch", code=4).out
    on_service(box, "status")


def test_watch_gives_up_at_its_timeout_and_stops_nothing(box):
    stack = pipeline_stack(box)
    image = ship(box, "v2", "--no-wait", behaviour="slow")
    on_service(box, "status", "--watch", "--timeout", 10, code=7)
    box.settle()
    assert stack.seen.digests() == [image.digest] * 2


def test_watch_reports_a_failure_that_nothing_will_roll_back(box):
    unmanaged(box, breaker=False, app=box.push("web:v1").reference)
    ship(box, "v2", "--no-wait", behaviour="crash")
    assert "It was left alone" in on_service(box, "status", "--watch", code=5).out


def flat(ran):
    return " ".join(ran.out.split())


def listing(box, *arguments, code=0):
    return steady_ecs(box, "status", "--cluster", "sandbox", *arguments, code=code)


def test_the_json_of_one_service_keeps_its_keys_and_has_the_autoscalers_range(box):
    pipeline_stack(box).seen.autoscale(3, minimum=2, maximum=9)
    result = on_service(box, "status", "--json").json
    kept = "service revision template hold desired running containers drift rollout setback releases notes outcome"
    assert set(kept.split()) <= result.keys()
    assert (result["autoscaler"], result["diagnosis"]) == (
        {"minimum": 2, "maximum": 9, "suspended": []},
        None,
    )
    assert "an autoscaler keeps 2 to 9 tasks" in on_service(box, "status").out
    box.faults.deny("DescribeScalableTargets")
    assert "its autoscaler could not be read" in on_service(box, "status").out


def test_missing_tasks_get_the_diagnosis_of_a_rollout(box):
    stack = pipeline_stack(box)
    stack.seen.update(desiredCount=4)
    box.clock.advance(10)
    assert "2 starting. No failure" in on_service(box, "status").out
    box.settle()
    box.faults.deny_pulls()
    box.faults.stop_task(stack.seen.tasks[0]["taskArn"])
    box.clock.advance(300)
    diagnosis = on_service(box, "status", "--json").json["diagnosis"]
    of_rollout = on_service(box, "restart", "--timeout", 600, "--json", code=None).json["diagnosis"]
    assert (diagnosis["cause"], diagnosis["advice"]) == ("image-pull", of_rollout["advice"])


def test_failures_from_before_the_last_steady_state_are_not_blamed(box):
    stack = pipeline_stack(box)
    box.faults.deny_pulls(times=2)
    stack.seen.update(desiredCount=3)
    box.clock.advance(1200)
    assert on_service(box, "status", "--json").json["diagnosis"] is None
    box.faults.no_capacity()
    stack.seen.update(desiredCount=4)
    box.clock.advance(60)
    assert on_service(box, "status", "--json").json["diagnosis"]["cause"] == "no-capacity"


def test_a_crash_loop_shows_its_log_with_secrets_masked(box):
    stack = pipeline_stack(box, app={"environment": {"KEY": "hunter2"}, "hidden": ("KEY",)})
    image = box.push("web:v2", behaviour="crash", run_seconds=300, logs=["lost hunter2"])
    on_service(box, "deploy", "--image", f"app={image.reference}")
    while stack.seen.service["runningCount"]:
        box.clock.advance(5)
    box.clock.advance(15)
    text = flat(on_service(box, "status"))
    assert "Cause: container app exited with code 1" in text and "Log: lost [secret]" in text


def test_unhealthy_targets_are_explained(box):
    balancer = {"targetGroupArn": target_group(box, HealthCheckPath="/up"), "containerName": "app"}
    pipeline_stack(box, settings={"loadBalancers": [balancer | {"containerPort": 3000}]})
    ship(box, "v2", "--no-wait", behaviour="unhealthy")
    box.clock.advance(500)
    text = flat(on_service(box, "status"))
    assert "failed the load balancer's health checks" in text and "checks HTTP /up on port 3000" in text


def test_our_own_rollbacks_are_called_what_they_are(box):
    pipeline_stack(box)
    ship(box, "v2", behaviour="crash", code=4)
    text = flat(on_service(box, "status"))
    assert "web:2 failed and was rolled back: container app exited with code 1" in text and "user" not in text
    ship(box, "v3", "--no-wait", behaviour="slow")
    assert "Rollout: deploying web:3" in flat(on_service(box, "status"))
    on_service(box, "rollback")
    text = flat(on_service(box, "status"))
    assert "web:3 was rolled back, as a failed `deploy`" in text and "user" not in text
    ship(box, "v4")
    on_service(box, "rollback", "--no-wait")
    assert "Rollout: rolling back to web:5" in flat(on_service(box, "status"))
    assert "rolling back to web:5" in listing(box).out


@pytest.mark.parametrize(("columns", "widest"), [(60, 60), (80, 80), (120, 100), (None, 100)])
def test_it_fits_the_terminal_and_100_columns(box, monkeypatch, columns, widest):
    monkeypatch.setenv("COLUMNS", str(columns or ""))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("CI", raising=False)
    name = "payments-production-" + "x" * 100
    pipeline_stack(box, name, app={"pipeline_env": [f"VARIABLE_{index}" for index in range(20)]})
    ship(box, "a" * 40, "--note", "why " * 100, service=name)
    on_service(box, "hold", "--reason", "because " * 25, service=name)
    for chosen in (["--service", name], []):
        ran = steady_ecs(box, "status", "--cluster", "sandbox", *chosen, terminals=("out", "err"))
        assert max(map(len, ran.out.splitlines())) <= widest and flat(ran).count("because") == 25


@pytest.mark.parametrize(
    ("terminals", "ci"), [((), ""), (("err",), ""), (("out",), ""), (("out", "err"), "true")]
)
def test_nothing_is_folded_for_a_pipe_or_a_ci_log(box, monkeypatch, terminals, ci):
    for name, value in {"COLUMNS": "60", "TERM": "xterm", "CI": ci}.items():
        monkeypatch.setenv(name, value)
    pipeline_stack(box)
    reason = " ".join(["because"] * 25)
    on_service(box, "hold", "--reason", reason)
    for chosen in (["--service", "web"], []):
        assert reason in steady_ecs(box, "status", "--cluster", "sandbox", *chosen, terminals=terminals).out


def test_a_cluster_is_listed_with_releases_rollouts_holds_and_what_is_unwell(box):
    assert listing(box).out == "sandbox: 0 services\n"
    pipeline_stack(box)
    api = unmanaged(box, "api", app=box.push("api:v7").reference)
    unmanaged(box, "jobs", app=box.push("jobs:v1").reference)
    on_service(box, "hold", "--reason", "freeze\x1b[2J", service="jobs")
    box.faults.deny_pulls("api")
    api.update(desiredCount=3)
    box.clock.advance(60)
    ship(box, "v2", "--no-wait", behaviour="slow")
    box.calls.clear()
    assert [" ".join(line.split()).partition(" since")[0] for line in listing(box).out.splitlines()] == [
        "sandbox: 3 services, 1 unwell, 1 rolling out, 1 on hold",
        "SERVICE RELEASE TASKS STATE",
        "api api:v7 2/3 UNWELL: an image could not be pulled (1 task failed)",
        "jobs jobs:v1 2/2 on hold: freeze\\x1b[2J (held by user/moto",
        "web web:v1 2/2 deploying web:2, 0 of 2 running",
    ]
    assert listing(box, "--json").json["services"][0]["diagnosis"]["cause"] == "image-pull"
    assert writes(box) == []
    listing(box, "--watch", code=2)
    assert "Did you mean 'sandbox'" in steady_ecs(box, "status", "--cluster", "sandbx", code=2).err
    box.faults.deny("DescribeTaskDefinition", when=lambda call: "api" in call.params["taskDefinition"])
    assert "unknown. Could not read task definition api:1" in flat(listing(box))


def test_a_cluster_costs_one_call_for_each_service_that_is_well(box):
    image = box.push("web:v1")
    for index in range(12):
        unmanaged(box, f"web-{index}", app=image.reference)
    box.calls.clear()
    assert len(listing(box, "--json").json["services"]) == 12
    assert len(box.calls) == 1 + 2 + 12


def test_an_application_that_is_split_is_shown_as_such(box):
    first = box.push("shop:v1")
    for name in ("web", "worker"):
        proxy = {"proxy": {"image": box.push(f"proxy:{name}").reference}}
        pipeline_stack(box, name, application="shop", app={"image": first.reference}, sidecars=proxy)
    forms = [(), ("--application", "shop"), ("--service", "web", "--service", "worker")]
    assert not any(listing(box, *form, "--json").json["split"] for form in forms)
    on_service(box, "deploy", "--image", f"app={box.push('shop:v2').reference}")
    for form in forms:
        text = flat(listing(box, *form))
        assert "is split between releases" in text and "shop:v2 on web; shop:v1 on worker" in text


def test_watching_several_services_ends_as_the_worst_did(box):
    for name in ("web", "worker"):
        pipeline_stack(box, name, application="shop")
    ship(box, "v2", "--no-wait")
    ship(box, "v2", "--no-wait", service="worker", behaviour="crash")
    result = listing(box, "--application", "shop", "--watch", "--json", code=4).json
    assert [one["outcome"]["verdict"] for one in result["services"]] == ["succeeded", "rolled-back"]


def test_services_with_a_repository_each_are_split_when_one_missed_a_joint_release(box):
    worker = [pipeline_stack(box, name, application="shop") for name in ("web", "worker")][1]
    for tag in ("v2", "v3"):
        box.push(f"web:{tag}"), box.push(f"worker:{tag}")
    steady_ecs(box, "deploy", "--cluster", "sandbox", "--application", "shop", "--tag", "v2")
    assert not listing(box, "--json").json["split"]
    behind = worker.seen.service["taskDefinition"]
    steady_ecs(box, "deploy", "--cluster", "sandbox", "--application", "shop", "--tag", "v3")
    worker.seen.update(taskDefinition=behind)
    box.settle()
    for form in ((), ("--application", "shop")):
        assert "web:v3 on web; worker:v2 on worker" in flat(listing(box, *form))
    box.push("worker:2026.1")
    on_service(box, "deploy", "--tag", "2026.1", service="worker")
    assert not listing(box, "--json").json["split"]


def test_tasks_that_keep_dying_are_seen_though_ecs_calls_the_service_steady(box):
    web = pipeline_stack(box)
    web.seen.deploy({"app": box.push("web:leak", behaviour="oom", run_seconds=900).reference})
    box.clock.advance(2400)
    assert (
        web.seen.service["runningCount"] == 2 and "steady state" in web.seen.service["events"][0]["message"]
    )
    for said in (on_service(box, "status"), steady_ecs(box, "status", "--cluster", "sandbox")):
        assert "keep failing: container app ran out of memory" in said.out
    on_service(box, "restart")
    assert "keep failing" in on_service(box, "status").out
    ship(box, "fixed")
    assert on_service(box, "status", "--json").json["diagnosis"] is None


@pytest.mark.parametrize(("kinds", "words"), [(3, "is suspended"), (1, "has suspended scaling out")])
def test_a_suspended_autoscaler_is_not_said_to_keep_a_count(box, kinds, words):
    pipeline_stack(box)
    suspended = ("DynamicScalingOutSuspended", "DynamicScalingInSuspended", "ScheduledScalingSuspended")[
        :kinds
    ]
    box.client("application-autoscaling").register_scalable_target(
        ServiceNamespace="ecs",
        ResourceId="service/sandbox/web",
        ScalableDimension="ecs:service:DesiredCount",
        MinCapacity=2,
        MaxCapacity=4,
        SuspendedState=dict.fromkeys(suspended, True),
    )
    for said in (on_service(box, "status").out, on_service(box, "scale", "--count", 0).out):
        assert words in said and "keeps" not in said and "goes up" not in said


@pytest.mark.parametrize(("weight", "share"), [(100, "all"), (30, "some")])
def test_traffic_that_goes_to_the_empty_target_group_is_seen(box, weight, share):
    web = pipeline_stack(box, settings=guarded(box, "web"))
    ship(box, "v2")
    assert on_service(box, "status", "--json").json["diagnosis"] is None
    (route,) = web.args["settings"]["loadBalancers"]
    empty, used = route["targetGroupArn"], route["advancedConfiguration"]["alternateTargetGroupArn"]
    groups = [{"TargetGroupArn": empty, "Weight": weight}, {"TargetGroupArn": used, "Weight": 100 - weight}]
    box.client("elbv2").modify_listener(
        ListenerArn=route["advancedConfiguration"]["productionListenerRule"],
        DefaultActions=[{"Type": "forward", "ForwardConfig": {"TargetGroups": groups}}],
    )
    for said in (on_service(box, "status"), steady_ecs(box, "status", "--cluster", "sandbox")):
        assert f"{share} traffic goes to target group" in said.out
