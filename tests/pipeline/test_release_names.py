"""What `--to` and `--from` mean where several containers share a tag, or several services a release."""

import pytest

from tests.support.cli import on_service, ship, steady_ecs, unmanaged, writes
from tests.support.networks import guarded, pause_hook
from tests.support.quick_stack import pipeline_stack
from tests.support.shop import FAILS, Shop


def sidecar(box, tag):
    return {"image": box.push(f"side:{tag}").reference, "image_mode": "pipeline"}


def with_sidecar(box, **args):
    return pipeline_stack(box, sidecars={"side": sidecar(box, "v1")}, **args)


def release_both(box, tag, code=0):
    image, _ = box.push(f"web:{tag}"), box.push(f"side:{tag}")
    on_service(box, "deploy", "--tag", tag, code=code)
    return image


def test_to_a_tag_is_the_release_in_which_every_container_had_it(box):
    first = box.push("web:v1")
    seen = unmanaged(box, app=first.reference, otel=box.push("otel:v1").reference)
    ship(box, "v2")
    on_service(box, "rollback", "--to", "v1")
    assert seen.digests() == [first.digest] * 2


def test_to_a_tag_that_two_containers_had_at_different_times_is_refused(box):
    first = box.push("web:1.4")
    seen = unmanaged(box, app=first.reference, otel=box.push("otel:1.3").reference)
    ship(box, "1.5", "--image", f"otel={box.push('otel:1.4').reference}")
    box.calls.clear()
    assert "one of the images otel:1.4, web:1.4" in on_service(box, "rollback", "--to", "1.4", code=2).err
    assert writes(box) == []
    on_service(box, "rollback", "--to", "web:1.4")
    assert seen.digests() == [first.digest] * 2


@pytest.mark.parametrize(("container", "repository"), [("app", "web"), ("side", "side")])
def test_from_a_tag_that_one_container_has_left_is_refused(box, container, repository):
    with_sidecar(box)
    release_both(box, "v2")
    on_service(box, "deploy", "--image", f"{container}={box.push(f'{repository}:v3').reference}")
    box.calls.clear()
    assert "'v2' is ambiguous" in on_service(box, "rollback", "--from", "v2", code=2).err
    assert writes(box) == []


def test_from_a_tag_goes_back_to_a_release_that_had_fewer_containers(box):
    web = pipeline_stack(box)
    web.args["containers"]["side"] = sidecar(box, "v2")
    second = ship(box, "v2")
    web.up()
    assert web.seen.digests() == [second.digest] * 2
    on_service(box, "rollback", "--from", "v2")
    assert web.seen.digests() == [web.first.digest] * 2


def test_continue_to_a_tag_does_not_approve_another_image_beside_it(box):
    web = with_sidecar(box, settings=guarded(box, "web", hooks=[pause_hook()]))
    release_both(box, "v2", code=10)
    newer = ship(box, "v3", "--image", f"side={web.args['containers']['side']['image'][:-1]}2", code=10)
    on_service(box, "continue", "--to", "v2", code=6)
    on_service(box, "continue", "--to", "web:v3")
    assert web.seen.digests() == [newer.digest] * 2


@pytest.mark.parametrize("is_reconfigured", [False, True])
def test_from_one_members_revision_takes_back_a_joint_release_of_variables(box, is_reconfigured):
    shop = Shop(box)
    shop.run("deploy", "--env", "app:GIT_FLAG=on")
    for member in (shop.web, shop.worker) if is_reconfigured else ():
        member.args["memory"] = 1024
        member.up()
    shop.run("rollback", "--from", "web:2")
    assert "GIT_FLAG" not in shop.web.seen.variables() | shop.worker.seen.variables()


def test_the_printed_way_back_from_a_paused_forced_deployment_keeps_what_serves(box):
    web = pipeline_stack(box, settings=guarded(box, "web", hooks=[pause_hook()]))
    good = box.push("web:v2")
    web.seen.deploy({"app": good.reference}, wait=False)
    on_service(box, "continue")
    box.push("web:v2")
    said = steady_ecs(box, "redeploy", good.reference, code=10).out
    (line,) = (line for line in said.splitlines() if "To go back" in line)
    steady_ecs(box, *line.partition("steady-ecs ")[2].split())
    assert web.seen.digests() == [good.digest] * 2


def test_a_split_under_one_moved_tag_is_told_by_its_digests(box):
    shop = Shop(box)
    old, new = shop.release("v2"), box.push("shop:v2")
    on_service(box, "deploy", "--tag", "v2")
    said = steady_ecs(box, "status", "--cluster", "sandbox").out
    (line,) = (line for line in said.splitlines() if "on worker" in line)
    assert old.digest[:19] in line and new.digest[:19] in line


def test_rollback_names_the_variables_that_go_back(box):
    pipeline_stack(box, app={"pipeline_env": ["GIT_*"]})
    ship(box, "v2", "--env", "app:GIT_SHA=abc")
    assert "these variables of container 'app' go back too: GIT_SHA\n" in on_service(box, "rollback").out


def test_the_way_back_from_a_failed_proof_is_no_change_of_configuration(box):
    pipeline_stack(box)
    ship(box, "v2")
    ship(box, "v3", "--verify", FAILS, code=4)
    assert "configuration" not in on_service(box, "rollback", "--from", "v2").out


def test_a_repeated_job_that_fails_its_proof_says_which_image_it_took_out(box):
    pipeline_stack(box)
    ship(box, "v2")
    ran = on_service(box, "deploy", "--tag", "v2", "--verify", FAILS, code=4)
    assert "It went from web:v2 to web:v1." in " ".join(ran.out.split())
