"""`audit`, `protect` and `prune` against what `rollback` really does."""

import random

import pytest

from steady_ecs.fleet.audit import audit
from steady_ecs.fleet.model import Role
from steady_ecs.fleet.scan import Scanner
from tests.support.cli import on_service, ship, steady_ecs, unmanaged
from tests.support.fleet import DAY, NEWEST_ONLY, SHIELD, delete, expire, replace_service
from tests.support.quick_stack import aws_of, pipeline_stack


def prune_and_expire(box, *arguments):
    steady_ecs(box, "prune", "--keep", 1, "--yes", *arguments)
    box.push("web:newest")
    expire(box, "web", SHIELD, NEWEST_ONLY)
    box.clock.advance(2 * DAY)
    box.run_lifecycle()


def deploy(box, image, *arguments):
    on_service(box, "deploy", "--image", f"app={image.pinned}", *arguments)


def test_the_target_survives_after_an_image_was_released_twice(box):
    stack = pipeline_stack(box)
    second, third = ship(box, "v2"), ship(box, "v3")
    deploy(box, second)
    for tag in ("v4", "v5"):
        ship(box, tag)
        on_service(box, "rollback")
    prune_and_expire(box)
    on_service(box, "rollback")
    assert stack.seen.digests() == [third.digest] * 2


def test_audit_reports_the_target_and_not_the_release_that_was_left(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    left = ship(box, "v3")
    on_service(box, "rollback")
    for image in (left, stack.first):
        delete(box, "web", image.digest)
    (finding,) = steady_ecs(box, "audit", "--json").json["findings"]
    assert (finding["check"], finding["digests"]) == ("rollback-gone", [stack.first.digest])


def test_the_old_services_keep_tags_stay_while_its_replacement_would_roll_back_to_them(box):
    seen = unmanaged(box, app=box.push("web:v1").pinned)
    second, _ = ship(box, "v2"), ship(box, "v3")
    seen = replace_service(seen, "site", "sandbox")
    prune_and_expire(box, "--deleted-services")
    on_service(box, "rollback", service="site")
    assert seen.digests() == [second.digest] * 2


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 16))]
)
def test_after_any_history_the_commands_agree_with_rollback(box, seed):
    rng, is_managed = random.Random(seed), seed % 2
    images = [box.push(f"web:r{number}") for number in range(4)]
    if is_managed:
        seen = pipeline_stack(box, app={"pipeline_env": ["FLAG"]}).seen
    else:
        seen = unmanaged(box, app=box.push("web:v1").pinned)
    for _ in range(9):
        image, flag = rng.choice(images), rng.choice("01")
        match rng.choice(["deploy", "deploy", "other tool", "variable", "rollback", "rollback", "to"]):
            case "deploy":
                deploy(box, image)
            case "other tool":
                seen.deploy({"app": image.reference})
            case "variable":
                on_service(box, "deploy", "--env", f"app:FLAG={flag}")
            case "rollback":
                on_service(box, "rollback", code=None)
            case "to":
                on_service(box, "rollback", "--to", rng.randint(1, seen.revision["revision"]), code=None)

    (service,) = audit(Scanner([aws_of(box)])).fleet.services
    audited = {digest for use in service.using(Role.ROLLBACK) for digest in use.digests}
    protected = {image["digest"] for image in steady_ecs(box, "protect", "--json").json["images"]}
    prune_and_expire(box)
    result = on_service(box, "rollback", code=None)
    if audited:
        assert result.code == 0, result.text
        assert set(seen.digests()) == audited <= protected
    else:
        assert "no earlier release" in result.err


def test_the_target_is_found_when_ecs_recorded_no_digest_for_the_present_release(box):
    first = box.push("web:v1")
    seen = unmanaged(box, app=first.pinned)
    box.faults.no_digests()
    seen.deploy({"app": box.push("web:v2").reference})
    (service,) = audit(Scanner([aws_of(box)])).fleet.services
    assert [use.digests for use in service.using(Role.ROLLBACK)] == [{first.digest}]
