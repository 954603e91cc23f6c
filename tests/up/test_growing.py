"""A member that is added to an application starts on the application's present release."""

import pytest

from steady_ecs.providers import run
from tests.support.cli import on_service, writes
from tests.support.quick_stack import QuickStack


def member(box, name, image, application="shop", **app):
    container = {"image": image, "image_mode": "pipeline", "pipeline_env": ["GIT_*", "THREADS"]} | app
    return QuickStack(box, name, application=application, containers={"app": container})


def release(box, service, image, *arguments, **options):
    on_service(box, "deploy", "--image", f"app={image.reference}", *arguments, service=service, **options)


@pytest.fixture
def shop(box):
    """web and worker run v2. Returns both images: the code of each member still says v1."""
    first, second = box.push("shop:v1"), box.push("shop:v2")
    for name, threads in (("web", 2), ("worker", 8)):
        member(box, name, first.reference, environment={"ROLE": name}).up()
        release(box, name, second, "--env", "app:GIT_SHA=b2", "--env", f"app:THREADS={threads}")
    return first, second


def test_it_takes_the_image_and_the_variables_that_the_members_agree_on(box, shop):
    first, second = shop
    mailer = member(box, "mailer", first.reference, environment={"THREADS": "1"}, command=["mail"])
    assert f"present release, {second.reference}@{second.digest}" in mailer.preview().output
    assert "differ in THREADS" in mailer.up().output
    assert set(mailer.seen.digests()) == {second.digest}
    expected = {"GIT_SHA": "b2", "THREADS": "1", "STEADY_ECS_IMAGE": second.reference}
    assert (mailer.seen.variables(), mailer.seen.container()["command"]) == (expected, ["mail"])
    assert mailer.preview().changed == []

    third = box.push("shop:v3")
    release(box, "mailer", third)
    assert mailer.up().changed == []
    assert set(mailer.seen.digests()) == {third.digest}


def test_the_image_in_the_code_may_be_gone(box, shop):
    first, second = shop
    box.client("ecr").batch_delete_image(repositoryName="shop", imageIds=[{"imageDigest": first.digest}])
    mailer = member(box, "mailer", first.reference)
    mailer.up()
    assert set(mailer.seen.digests()) == {second.digest}


def test_a_release_between_the_check_and_the_rollout_is_the_one_that_it_starts_on(box, shop):
    third, mailer = box.push("shop:v3"), member(box, "mailer", shop[0].reference)
    create = mailer._service

    def release_then_create(*arguments):
        for name in ("web", "worker"):
            QuickStack(box, name).seen.deploy({"app": third.reference})
        return create(*arguments)

    mailer._service = release_then_create
    mailer.up()
    assert set(mailer.seen.digests()) == {third.digest}


@pytest.mark.parametrize("other", ["repository", "application", "owner"])
def test_the_codes_image_stands_for_another(box, shop, other):
    image = box.push("mailer:v1") if other == "repository" else shop[0]
    options = {"application": {"application": "blog"}, "owner": {"image_mode": "follow"}}.get(other, {})
    mailer = member(box, "mailer", image.reference, **options)
    assert "present release" not in mailer.up().output
    assert set(mailer.seen.digests()) == {image.digest}
    assert ("GIT_SHA" in mailer.seen.variables()) == (other == "repository")


def test_a_running_service_that_joins_keeps_its_own_release(box, shop):
    mailer = member(box, "mailer", shop[0].reference, application=None)
    mailer.up()
    mailer.args["application"] = "shop"
    assert mailer.up().changed == []
    mailer.args["replacement"] = "stop_first"
    mailer.up(replace=True)
    assert set(mailer.seen.digests()) == {shop[0].digest}


@pytest.mark.parametrize(
    ("trouble", "said"),
    [("split", "is split: shop is v3"), ("under way", "on its way to web"), ("denied", "could not be read")],
)
def test_it_does_not_guess(box, shop, trouble, said):
    if trouble == "denied":
        box.faults.deny("ListServices")
    else:
        release(box, "web", box.push("shop:v3"), *(["--no-wait"] if trouble == "under way" else []))
    mailer = member(box, "mailer", shop[0].reference)
    box.calls.clear()
    assert said in mailer.preview(fails=True).error
    assert said in mailer.up(fails=True).error
    assert writes(box) == []


def test_members_that_one_update_creates_each_start_on_their_own_code(box, monkeypatch):
    monkeypatch.setattr("steady_ecs.providers.run.forget", lambda: None)  # One run, for both.
    images = {"web": box.push("shop:v1"), "worker": box.push("shop:v2")}
    try:
        for name, image in images.items():
            stack = member(box, name, image.reference)
            stack.up()
            assert set(stack.seen.digests()) == {image.digest}
    finally:
        monkeypatch.undo()
        run.forget()
