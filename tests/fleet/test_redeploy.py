import pytest

from tests.support.cli import on_service, steady_ecs
from tests.support.fleet import delete, foreign, writes
from tests.support.quick_stack import QuickStack, pipeline_stack
from tests.support.shop import MIGRATION, Shop, migrations


def with_sidecar(box, name, image, mode):
    return pipeline_stack(box, name, sidecars={"otel": {"image": image, "image_mode": mode}})


def rebuild(box, old, **options):
    new = box.push("otel:stable", **options)
    delete(box, "otel", old.digest)
    return new


def test_services_whose_shared_sidecar_was_deleted_are_listed_and_then_moved_in_waves(box):
    old, app = box.push("otel:stable"), box.push("app:v1")
    spellings = {"a": old.reference, "b": f"{old.reference}@{old.digest}", "c": old.reference}
    services = [
        foreign(box, name, {"app": app.reference, "otel": image}) for name, image in spellings.items()
    ]
    services += [with_sidecar(box, "dd", old.reference, "locked").seen]
    bystander = foreign(box, "e", {"otel": box.push("otel:edge").reference})
    untouched = bystander.history
    new = rebuild(box, old)

    findings = steady_ecs(box, "audit", "--json", code=9).json["findings"]
    assert [(one["check"], one["service"]["name"]) for one in findings] == [
        ("image-gone", n) for n in ("a", "b", "c", "dd")
    ]
    assert {one["fix"] for one in findings} == {f"steady-ecs redeploy {old.reference}"}

    start = len(box.calls)
    assert (
        "Wave 2: sandbox/b, sandbox/c\n"
        in steady_ecs(box, "redeploy", old.reference, "--wave-size", 2, "--dry-run").out
    )
    assert writes(box.calls[start:]) == []

    unfinished = {}

    def note_unfinished(call):
        others = [seen for seen in services if set(seen.digests("otel")) != {new.digest}]
        unfinished[call.params["service"]] = "".join(seen.name for seen in others)

    box.faults.before("UpdateService", note_unfinished, times=None)
    steady_ecs(box, "redeploy", old.reference, "--wave-size", 2)
    assert (unfinished["a"], unfinished["dd"]) == ("abcdd", "dd")
    assert "a" not in unfinished["b"] + unfinished["c"]
    assert [seen.digests("otel") for seen in services] == [[new.digest] * 2] * 4
    assert [seen.container("otel")["image"] for seen in services[:2]] == [
        old.reference,
        f"{old.reference}@{new.digest}",
    ]
    assert "dockerLabels" not in services[1].container("otel")
    assert bystander.history == untouched
    steady_ecs(box, "audit", "--fail-on", "medium")

    start = len(box.calls)
    assert "Already on it: 4 services" in steady_ecs(box, "redeploy", old.reference).out
    assert writes(box.calls[start:]) == []


@pytest.mark.parametrize("pinned", [False, True])
def test_a_failed_wave_is_rolled_back_and_stops_the_rest_though_the_old_image_is_gone(box, pinned):
    old = box.push("otel:stable")
    image = f"{old.reference}@{old.digest}" if pinned else old.reference
    first, second = (foreign(box, name, {"otel": image}) for name in "ab")
    untouched = second.history
    rebuild(box, old, behaviour="crash")
    result = steady_ecs(box, "redeploy", old.reference, "--json", code=4).json
    assert [outcome["verdict"] for outcome in result["outcomes"]] == ["rolled-back"]
    assert [service["name"] for service in result["not_started"]] == ["b"]
    assert first.digests("otel") == [old.digest] * 2
    assert second.history == untouched


@pytest.mark.parametrize("mode", ["follow", "locked", "floating", "pipeline"])
def test_the_next_up_neither_deploys_again_nor_goes_back(box, mode):
    old = box.push("otel:stable")
    stack = with_sidecar(box, "web", old.reference, mode)
    new = rebuild(box, old)
    steady_ecs(box, "redeploy", old.reference)
    history = stack.seen.history
    stack.up()
    assert stack.seen.history == history
    assert stack.preview().changed == []
    stack.args["memory"] = 1024
    stack.up()
    assert stack.seen.digests("otel") == [new.digest] * 2
    assert stack.seen.digests() == [stack.first.digest] * 2


def test_a_pipeline_release_before_the_next_up_keeps_the_new_sidecar(box):
    old = box.push("otel:stable")
    stack = with_sidecar(box, "web", old.reference, "locked")
    new = rebuild(box, old)
    steady_ecs(box, "redeploy", old.reference)
    on_service(box, "deploy", "--image", f"app={box.push('web:v2').reference}")
    assert stack.seen.digests("otel") == [new.digest] * 2


def test_services_that_may_not_move_are_named_and_the_others_move(box):
    old, app = box.push("otel:stable"), box.push("app:main")
    controlled = {"deploymentController": {"type": "CODE_DEPLOY"}, "deploymentConfiguration": None}
    fixed = QuickStack(box, "fixed", containers={"otel": {"image": f"{old.reference}@{old.digest}"}})
    fixed.up()
    staying = {
        "pins container 'otel' to a digest": fixed.seen,
        "on hold": foreign(box, "held", {"otel": old.reference}),
        "app:main, has moved": foreign(box, "unreleased", {"otel": old.reference, "app": app.reference}),
        "CODE_DEPLOY controller": foreign(box, "blue", {"otel": old.reference}, **controlled),
        "bare digest does not say its tag: sandbox/bare": foreign(box, "bare", {"otel": old.pinned}),
    }
    free = foreign(box, "free", {"otel": old.reference})
    on_service(box, "hold", "--reason", "incident", service="held")
    box.push("app:main")
    new = box.push("otel:stable")
    text = steady_ecs(box, "redeploy", old.reference, code=3).out
    for reason, seen in staying.items():
        assert reason in text
        assert seen.digests("otel") == [old.digest] * 2
    assert free.digests("otel") == [new.digest] * 2


@pytest.mark.parametrize("change", ["hold", "push"])
def test_a_hold_or_another_push_during_the_waves_stops_them(box, change):
    old = box.push("otel:stable")
    _, second = (foreign(box, name, {"otel": old.reference}) for name in "ab")
    box.push("otel:stable")
    arn = second.service["serviceArn"]
    actions = {
        "hold": lambda: second.ecs.tag_resource(
            resourceArn=arn, tags=[{"key": "steady-ecs:hold", "value": "x"}]
        ),
        "push": lambda: box.push("otel:stable"),
    }
    box.faults.before(
        "DescribeServices",
        actions[change],
        when=lambda call: call.params["services"] == ["b"] and any(box.calls.of("UpdateService")),
    )
    assert "Failed: sandbox/b." in steady_ecs(box, "redeploy", old.reference, code=3).out
    assert second.digests("otel") == [old.digest] * 2


def test_a_digest_an_unused_tag_and_a_missing_tag_are_refused(box):
    old = box.push("otel:stable")
    foreign(box, "web", {"otel": old.reference})
    assert "has a digest" in steady_ecs(box, "redeploy", old.pinned, code=2).err
    assert "no scanned service uses" in steady_ecs(box, "redeploy", f"{old.reference}x", code=2).err
    delete(box, "otel", old.digest)
    assert "does not exist" in steady_ecs(box, "redeploy", old.reference, code=2).err


def test_a_daemon_and_an_image_from_another_registry_move_too(box):
    old = box.registry.push("acme/agent:stable")
    box.add_hosts(2)
    daemon = {"launchType": "EC2", "schedulingStrategy": "DAEMON", "desiredCount": None}
    seen = foreign(box, "agent", {"app": old.reference}, **daemon)
    new = box.registry.push("acme/agent:stable")
    box.registry.delete(old)
    steady_ecs(box, "redeploy", old.reference)
    assert seen.digests() == [new.digest] * 2


@pytest.mark.parametrize("is_by_tag", [False, True])
def test_an_applications_own_image_moves_as_one_after_its_migration(box, is_by_tag):
    shop = Shop(box, before_rollout=MIGRATION)
    old = shop.release("v2")
    if is_by_tag:
        shop.web.seen.deploy({"app": old.reference})
    image, before = box.push("shop:v2"), migrations(box)
    document = steady_ecs(box, "redeploy", image.reference, "--json").json
    assert [[one["name"] for one in wave] for wave in document["waves"]] == [["web", "worker"]]
    assert shop.runs(image) and migrations(box) == before + 1


def test_one_members_failure_takes_the_application_back(box):
    shop = Shop(box)
    shop.worker.container()["health_check"] = {"command": ["CMD", "check"]}
    shop.worker.up()
    old = shop.release("v2")
    steady_ecs(box, "redeploy", box.push("shop:v2", behaviour="unhealthy").reference, code=4)
    assert shop.runs(old)


def test_one_members_hold_keeps_the_application_where_it_is(box):
    shop = Shop(box)
    old = shop.release("v2")
    on_service(box, "hold", "--reason", "incident", service="worker")
    said = steady_ecs(box, "redeploy", box.push("shop:v2").reference, code=3).out
    assert "sandbox/web moves only together with sandbox/worker" in said
    assert shop.runs(old)


def test_a_sidecar_of_an_application_moves_by_itself_and_needs_no_migration(box):
    shop = Shop(box, before_rollout=MIGRATION)
    for member in (shop.web, shop.worker):
        member.args["containers"]["otel"] = {"image": box.push("otel:stable").reference}
        member.up()
    image, before = box.push("otel:stable"), migrations(box)
    assert len(steady_ecs(box, "redeploy", image.reference, "--json").json["waves"]) == 2
    assert migrations(box) == before
