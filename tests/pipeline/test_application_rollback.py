"""Services that run one image still do after a rollback, however their histories differ."""

import pytest

from tests.support.cli import on_service, steady_ecs, writes
from tests.support.quick_stack import QuickStack
from tests.support.shop import Shop


def member(box, name, **images):
    containers = {
        container: {"image": image.reference, "image_mode": "pipeline", "pipeline_env": ["GIT_*"]}
        for container, image in images.items()
    }
    stack = QuickStack(box, name, application="shop", containers=containers)
    stack.up()
    return stack


def on_shop(box, verb, *arguments, code=0):
    return steady_ecs(box, verb, "--cluster", "sandbox", "--application", "shop", *arguments, code=code)


def test_a_variable_of_one_member_goes_back_alone_and_then_the_image_of_all(box):
    shop = Shop(box)
    second = shop.release("v2")
    on_service(box, "deploy", "--env", "app:GIT_A=1")
    shop.run("rollback")
    assert shop.runs(second) and "GIT_A" not in shop.web.seen.variables()
    said = shop.run("rollback").out
    assert shop.runs(shop.first)
    assert "stays" not in said and "release of worker:1" in said


@pytest.mark.parametrize("deploy", [on_shop, on_service])
def test_a_sidecar_of_one_member_goes_back_alone_and_then_the_image_of_all(box, deploy):
    first, proxy = box.push("shop:v1"), box.push("nginx:v1")
    web, worker = member(box, "web", app=first, nginx=proxy), member(box, "worker", app=first)
    second = box.push("shop:v2")
    on_shop(box, "deploy", "--image", f"app={second.reference}")
    deploy(box, "deploy", "--image", f"nginx={box.push('nginx:v2').reference}")
    for image in (second, first):
        on_shop(box, "rollback")
        assert web.seen.digests() == worker.seen.digests() == [image.digest] * 2
        assert web.seen.digests("nginx") == [proxy.digest] * 2


def test_members_with_a_repository_each_go_back_together_by_their_tag(box):
    firsts = {name: box.push(f"shop-{name}:v1") for name in ("web", "worker")}
    stacks = {name: member(box, name, app=image) for name, image in firsts.items()}
    for name in firsts:
        box.push(f"shop-{name}:v2")
    on_shop(box, "deploy", "--tag", "v2")
    on_service(box, "deploy", "--env", "app:GIT_A=1")
    on_shop(box, "rollback")
    on_shop(box, "rollback")
    assert all(stacks[name].seen.digests() == [image.digest] * 2 for name, image in firsts.items())


def test_for_several_services_a_number_is_a_tag(box):
    shop = Shop(box)
    shop.worker.args["memory"] = 1024
    shop.worker.up()
    first, _, third = (shop.release(tag) for tag in ("1", "20", "30"))
    assert "not a release" in shop.run("rollback", "--to", "3", code=2).err
    shop.run("rollback", "--from", "4")
    assert shop.runs(third)
    shop.run("rollback", "--to", "1")
    assert shop.runs(first)


def test_a_tag_that_would_split_the_members_is_refused(box):
    shop = Shop(box)
    shop.release("v2")
    box.push("shop:v2")
    on_service(box, "deploy", "--tag", "v2")
    shop.release("v3")
    box.calls.clear()
    assert "would split" in shop.run("rollback", "--to", "v2", code=3).err
    assert writes(box) == []
    shop.run("rollback", "--to", "worker:2")
    assert shop.web.seen.digests() == shop.worker.seen.digests()


@pytest.mark.parametrize("changed", [("web",), ("web", "worker")])
def test_from_leaves_the_release_though_a_variable_was_deployed_on_it(box, changed):
    shop = Shop(box)
    good = shop.release("v2")
    shop.release("v3")
    for name in changed:
        on_service(box, "deploy", "--env", "app:GIT_A=1", service=name)
    for _ in range(2):
        shop.run("rollback", "--from", "v3")
        assert shop.runs(good)


def test_the_revision_that_a_refusal_advises_takes_all_back(box):
    shop = Shop(box)
    shop.release("v2")
    shop.release("v3", behaviour="crash", code=4)
    assert "add --to web:1" in shop.run("rollback", code=3).err
    shop.run("rollback", "--to", "web:1")
    assert shop.runs(shop.first)


def test_one_members_revision_names_the_joint_release_and_leaves_a_member_outside_it(box):
    shop = Shop(box)
    other = box.push("mailer:a")
    for value in "12":
        shop.run("deploy", "--env", f"app:GIT_A={value}")
    mailer = shop.add("mailer", other)
    assert "stays on mailer:a" in shop.run("rollback", "--to", "web:2").out
    assert shop.web.seen.variables()["GIT_A"] == shop.worker.seen.variables()["GIT_A"] == "1"
    assert mailer.seen.digests() == [other.digest] * 2


def test_a_members_own_hold_is_kept_and_named_when_it_is_lifted(box):
    shop = Shop(box)
    on_service(box, "hold", "--reason", "backfill", service="worker")
    assert "already on hold, and keeps" in shop.run("hold", "--reason", "freeze").out
    assert on_service(box, "status", "--json", service="worker").json["hold"] == "backfill"
    lifted = shop.run("release").out
    assert "web is no longer on hold. The reason was: freeze" in lifted
    assert "worker is no longer on hold. The reason was: backfill" in lifted


@pytest.mark.parametrize("alone", ["web", "worker"])
def test_members_go_back_to_an_image_that_all_have_run_before_one_that_only_one_has(box, alone):
    shop = Shop(box)
    box.push("shop:own")
    on_service(box, "deploy", "--tag", "own", service=alone)
    shop.release("v2")
    shop.run("rollback")
    assert shop.runs(shop.first)


def test_a_release_that_replaces_the_newest_while_rollback_reads_does_not_send_another_member_back(box):
    shop = Shop(box)
    second = box.push("shop:v2")
    on_service(box, "deploy", "--tag", "v2", service="worker")
    third, fourth = ({"app": box.push(f"shop:{tag}").reference} for tag in ("v3", "v4"))
    shop.web.seen.deploy(third, wait=False)
    box.faults.before("ListServiceDeployments", lambda: shop.web.seen.deploy(fourth, wait=False))
    shop.run("rollback", code=None)
    box.settle()
    assert shop.worker.seen.digests() == [second.digest] * 2
