"""A promotion carries the release's variables, and never the source environment's own configuration."""

import pytest

from tests.support.cli import on_service
from tests.support.quick_stack import QuickStack


def environments(box, **staging):
    box.client("ecs").create_cluster(clusterName="prod")
    app = {"image": box.push("web:v1").reference, "image_mode": "pipeline"}
    QuickStack(box, containers={"app": app | {"environment": {"DB": "staging-db"}} | staging}).up()
    handed_over = {"pipeline_env": ["DB"], "environment": {"DB": "prod-db"}}
    prod = QuickStack(box, cluster="prod", containers={"app": app | handed_over})
    prod.up()
    return prod


def promote(box):
    return on_service(box, "promote", "--from-cluster", "sandbox", cluster="prod").out


@pytest.mark.parametrize("staging", [{}, {"hidden": ("DB",)}, {"image_mode": "follow", "hidden": ("DB",)}])
def test_a_variable_of_the_sources_code_stays_there(box, staging):
    prod = environments(box, **staging)
    assert "container 'app' keeps its own DB" in promote(box)
    assert prod.seen.variables()["DB"] == "prod-db"


@pytest.mark.parametrize("staging", [{"pipeline_env": ["DB"]}, {"image_mode": "follow"}])
def test_a_variable_of_whoever_releases_the_sources_image_is_promoted(box, staging):
    prod = environments(box, **staging)
    assert "keeps its own" not in promote(box)
    assert prod.seen.variables()["DB"] == "staging-db"


def test_a_source_without_tasks_is_named(box):
    environments(box)
    assert "has no tasks" not in promote(box)
    on_service(box, "scale", "--count", 0)
    assert "sandbox/web has no tasks, so this release may never have run there" in promote(box)
