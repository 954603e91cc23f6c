"""Each report on the page about rollouts is what the product prints."""

import re
from pathlib import Path

import pytest

from tests.support.ecs import target_group
from tests.support.quick_stack import QuickStack, pipeline_stack

PAGE = Path(__file__).parents[2] / "docs" / "rollouts.md"


def release(stack, behaviour="healthy", **options):
    stack.container().update(
        image=stack.box.push("web:v2", behaviour=behaviour, **options).reference, image_mode="follow"
    )
    return stack


def resized(stack):
    stack.args["memory"] = 1024
    return stack


def balanced(box):
    group = target_group(box, HealthCheckPath="/healthz")
    balancers = [{"targetGroupArn": group, "containerName": "app", "containerPort": 3000}]
    return pipeline_stack(
        box, settings={"loadBalancers": balancers}, service={"healthCheckGracePeriodSeconds": 60}
    )


def exits(box):
    return release(
        pipeline_stack(box), "crash", logs=["Listening on :3000", "Error: connect ECONNREFUSED db:5432"]
    )


def unhealthy(box):
    return release(balanced(box), "unhealthy")


def no_capacity(box):
    stack = pipeline_stack(box, timeout=300)
    box.faults.no_capacity()
    return release(stack)


def first(box):
    return QuickStack(box, containers={"app": {"image": box.push("web:v1", behaviour="crash").reference}})


def stale_host(box):
    hosts = box.add_hosts(2, cpu=512)
    stack = pipeline_stack(box, launch_type="EC2")
    box.faults.stale_host(hosts[1], box.push("web:old").digest)
    return resized(stack)


def moved_tag(box):
    stack = pipeline_stack(box)
    box.push("web:v1")
    return resized(stack)


def refused(box):
    stack = balanced(box)
    stack.container().update(port=8080, secrets={"TOKEN": "/web/token"})
    return stack


def superseded(box):
    stack, image = pipeline_stack(box), box.push("web:v2")
    box.faults.after("UpdateService", lambda: stack.seen.deploy({"app": image.reference}, wait=False))
    return resized(stack)


SITUATIONS = [exits, unhealthy, moved_tag, refused]
QUOTED = {
    no_capacity: "there is no capacity for the new tasks",
    first: "There was nothing to roll back to",
    stale_host: "ECS reports a steady state, but not every task runs what was deployed",
    superseded: "was superseded by another deployment",
}


def without_ids(text):
    return re.sub(r"\b[0-9a-f]{16,}\b", "<id>", text.strip())


@pytest.mark.parametrize("situation", SITUATIONS)
def test_the_page_shows_the_real_report(box, situation):
    report = situation(box).up(fails=True).error
    assert without_ids(report) in without_ids(PAGE.read_text(encoding="utf-8")), report


@pytest.mark.parametrize("situation", QUOTED)
def test_the_table_of_messages_quotes_the_real_report(box, situation):
    assert QUOTED[situation] in situation(box).up(fails=True).error
    assert f"{QUOTED[situation]}` |" in PAGE.read_text(encoding="utf-8")
