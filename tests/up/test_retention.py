import json

import pytest

from tests.support.cli import steady_ecs
from tests.support.ecs import Seen
from tests.support.fleet import DAY, delete, pull_failures, stored
from tests.support.registry import Contents, Server, basic, guarded, single_image
from tests.support.stacks import Stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]

SIDECARS = """
    from steady_ecs import Repository, Service

    repository = Repository(
        "otel",
        repository_name="otel",
        import_existing=True,
        retention=[{{"untagged": True, "keep_days": 1}}],
        repository_args={{
            "image_tag_mutability": "MUTABLE",
            "image_scanning_configuration": {{"scan_on_push": False}},
        }},
    )
    image = repository.url.apply(lambda url: url + ":stable")
    Service(
        "web",
        service_name="web",
        cluster="sandbox",
        subnets={subnets},
        desired_count=2,
        containers={{mode: {{"image": image, "image_mode": mode}} for mode in ("follow", "locked", "floating")}},
    )
"""
PRIVATE = """
    import os
    import pulumi
    from steady_ecs import Service

    # Not from secret configuration: the engine would mask that in its output, and hide a leak.
    plain = {{"username": "ci", "password": os.environ["PASSWORD"]}}
    login = plain | {{"password": pulumi.Output.secret(plain["password"])}}
    Service(
        "web",
        service_name="web",
        cluster="sandbox",
        subnets={subnets},
        containers={{
            "login": {{"image": "{first}/acme/app:v1", "registry_login": login}},
            "plain": {{"image": "{first}/acme/app:v1", "registry_login": plain, "image_mode": "locked"}},
            "stored": {{"image": "{second}/acme/app:v1", "repository_credentials": "{secret}"}},
        }},
    )
"""


def test_images_outlive_their_tag_and_a_redeploy_starts_no_fight_with_the_next_up(live_box, tmp_path):
    box, seen = live_box, Seen(live_box)
    old = box.push("otel:stable", platforms=["linux/amd64", "linux/arm64"])
    unused = box.push("otel:spare")
    box.push("otel:spare")
    stack = Stack(box, tmp_path, SIDECARS.format(subnets=box.subnets))
    stack.up()

    new = box.push("otel:stable")
    box.clock.advance(2 * DAY)
    box.run_lifecycle()
    assert unused.digest not in stored(box, "otel")
    seen.update(desiredCount=3)
    box.settle()
    assert seen.digests("follow") == seen.digests("locked") == [old.digest] * 3
    assert pull_failures(seen) == []
    seen.update(desiredCount=2)
    box.settle()

    delete(box, "otel", old.digest)
    steady_ecs(box, "redeploy", old.reference)
    history = seen.history
    stack.up()
    assert seen.history == history
    assert [seen.digests(mode) for mode in ("follow", "locked", "floating")] == [[new.digest] * 2] * 3


def test_private_registries_are_reached_with_credentials_that_stay_out_of_state_and_output(
    live_box, tmp_path
):
    contents = Contents()
    digest = contents.add(*single_image(), tag="v1")
    passwords = {"ci": "correct-horse", "ecs": "battery-staple"}
    servers = [Server(guarded(contents, {basic(*pair)}, 'Basic realm="r"')) for pair in passwords.items()]
    secret = live_box.client("secretsmanager").create_secret(
        Name="registry", SecretString=json.dumps({"username": "ecs", "password": passwords["ecs"]})
    )["ARN"]
    hosts = {"first": servers[0].host, "second": servers[1].host}
    stack = Stack(live_box, tmp_path, PRIVATE.format(subnets=live_box.subnets, secret=secret, **hosts))
    try:
        refused = stack.preview(expect_failure=True, env={"PASSWORD": "wrong-donkey"})
        result = stack.up(env={"PASSWORD": passwords["ci"]})
    finally:
        for server in servers:
            server.close()

    assert f"Could not look up image '{servers[0].host}/acme/app:v1'" in refused.output
    assert "skipped the check of the image" not in result.output
    seen = Seen(live_box)
    assert [seen.digests(name) for name in ("login", "plain", "stored")] == [[digest]] * 3
    assert seen.container("stored")["repositoryCredentials"] == {"credentialsParameter": secret}
    assert passwords["ci"] in json.dumps(stack.export(show_secrets=True))
    plain = json.dumps(
        [refused.output, refused.events, result.output, result.events, stack.export(), seen.revision],
        default=str,
    )
    for user, password in [*passwords.items(), ("ci", "wrong-donkey")]:
        assert password not in plain and basic(user, password).removeprefix("Basic ") not in plain
    sent = [
        {request.headers.get("Authorization") for request in server.requests} - {None} for server in servers
    ]
    assert sent == [
        {basic("ci", passwords["ci"]), basic("ci", "wrong-donkey")},
        {basic("ecs", passwords["ecs"])},
    ]
