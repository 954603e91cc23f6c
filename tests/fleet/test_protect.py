"""Lifecycle rules against running services: with keep-tags from `up`, `deploy` and `protect`, and with none."""

import pytest

from tests.support.cli import on_service, steady_ecs
from tests.support.fleet import (
    DAY,
    NEWEST_ONLY,
    SHIELD,
    UNTAGGED,
    delete,
    expire,
    foreign,
    kept,
    pull_failures,
    stored,
    writes,
)
from tests.support.quick_stack import QuickStack

BOTH = ["linux/amd64", "linux/arm64"]


def rebuild_and_expire(box):
    for repository, tag in (("app", "main"), ("otel", "stable")):
        box.push(f"{repository}:{tag}", platforms=BOTH)
        expire(box, repository, SHIELD, UNTAGGED, NEWEST_ONLY)
    box.clock.advance(2 * DAY)
    box.run_lifecycle()


def release_twice(box, by):
    """Returns the service, its two releases and its sidecar, once all their tags have moved and rules have run."""
    first, sidecar = box.push("app:main"), box.push("otel:stable", platforms=BOTH)
    if by == "up":
        containers = {"app": {"image": first.reference}, "otel": {"image": sidecar.reference}}
        stack = QuickStack(box, containers=containers)
        stack.up()
        seen = stack.seen
    else:
        seen = foreign(box, "web", {"app": first.pinned, "otel": sidecar.reference})
    second = box.push("app:main", platforms=BOTH)
    if by == "up":
        stack.up()
    elif by == "deploy":
        on_service(box, "deploy", "--image", f"app={second.reference}")
    else:
        seen.deploy({"app": second.reference})
        steady_ecs(box, "protect")
    rebuild_and_expire(box)
    return seen, first, second, sidecar


@pytest.mark.parametrize("by", ["up", "deploy", "protect"])
def test_every_image_still_pulls_after_its_tag_moves_and_lifecycle_rules_run(box, by):
    seen, first, second, sidecar = release_twice(box, by)
    seen.update(desiredCount=4)
    box.settle()
    assert (seen.digests(), seen.digests("otel")) == ([second.digest] * 4, [sidecar.digest] * 4)
    assert set(sidecar.children) < stored(box, "otel").keys()

    seen.deploy({"app": box.push("app:bad", behaviour="crash").reference}, wait=False)
    for task in seen.tasks:
        box.faults.stop_task(task["taskArn"])
    box.settle()
    assert (seen.digests(), seen.digests("otel")) == ([second.digest] * 4, [sidecar.digest] * 4)

    seen.deploy({"app": first.pinned, "otel": sidecar.pinned})
    assert seen.digests() == [first.digest] * 4
    assert pull_failures(seen) == []


@pytest.mark.parametrize("by", ["up", "deploy"])
def test_without_keep_tags_the_same_service_cannot_pull(box, by):
    box.faults.deny("PutImage")
    seen, first, *_ = release_twice(box, by)
    seen.update(desiredCount=4)
    box.clock.advance(600)
    assert len(seen.tasks) == 2 and pull_failures(seen)
    assert first.digest not in stored(box, "app")


def test_protect_changes_no_service_and_a_second_run_writes_nothing(box):
    releases = [box.push(f"app:v{number}") for number in range(3)]
    seen = foreign(box, "web", {"app": releases[0].reference})
    for release in releases[1:]:
        seen.deploy({"app": release.reference})
    seen.deploy(env={"app": {"LEVEL": "debug"}})
    start = len(box.calls)
    assert "Protected 2 of 2 images" in steady_ecs(box, "protect").out
    assert kept(box, "app") == {releases[1].digest: 1, releases[2].digest: 1}
    steady_ecs(box, "protect")
    assert writes(box.calls[start:]) == ["PutImage"] * 2


def test_protect_says_what_stays_unprotected_and_why(box):
    images = {name: box.push(f"{name}:v1") for name in ("denied", "gone", "unshielded")}
    outside = box.registry.push("acme/proxy:v1")
    foreign(box, "web", {name: image.reference for name, image in (images | {"outside": outside}).items()})
    delete(box, "gone", images["gone"].digest)
    expire(box, "unshielded", NEWEST_ONLY)
    expire(box, "denied", SHIELD, UNTAGGED)
    box.faults.deny("PutImage", when=lambda call: call.params["repositoryName"] == "denied")
    listed = steady_ecs(box, "protect", "--json", code=9).json["images"]
    reasons = {image["container"]: image["reason"] for image in listed if not image["protected"]}
    expected = {"denied": "AccessDenied", "gone": "deleted", "unshielded": "rule 1", "outside": "outside"}
    assert {name: expected[name] in reason for name, reason in reasons.items()} == dict.fromkeys(
        expected, True
    )
    box.faults.deny("DescribeTasks")
    assert "Could not be read:" in steady_ecs(box, "protect", code=8).out
