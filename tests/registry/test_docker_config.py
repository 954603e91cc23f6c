import base64
import json
import os

import pytest

from steady_ecs.errors import InputError
from steady_ecs.registry import docker_config
from steady_ecs.registry.credentials import Login
from steady_ecs.registry.docker_config import stored_login

HOST = "registry.example.test"
STORED = {"auth": base64.b64encode(b"file:pass:word").decode()}
FROM_FILE = Login("file", "pass:word")


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def write(config, **helpers):
        content = config if isinstance(config, bytes) else json.dumps(config).encode()
        (tmp_path / "config.json").write_bytes(content)
        for name, script in helpers.items():
            program = tmp_path / f"docker-credential-{name}"
            program.write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o755)

    return write


def echoing(username):
    """A helper whose secret is the server that it was asked about."""
    return f"""printf '{{"Username": "{username}", "Secret": "%s"}}' "$(cat)" """


def test_no_file_an_empty_one_or_another_registry_means_no_login(configure):
    assert stored_login(HOST) is None
    for config in (b"\n", {"auths": {HOST: {}}}, {"auths": {f"{HOST}:5000": STORED, f"my{HOST}": STORED}}):
        configure(config)
        assert stored_login(HOST) is None


@pytest.mark.parametrize(
    ("key", "registry"),
    [(HOST, HOST), (f"https://{HOST}/v2/", HOST), ("https://index.docker.io/v1/", "docker.io")],
)
def test_a_key_may_be_a_host_or_a_url(configure, key, registry):
    configure({"auths": {key: STORED}})
    assert stored_login(registry) == FROM_FILE


def test_an_identity_token_wins_over_the_password(configure):
    configure({"auths": {HOST: STORED | {"identitytoken": "refresh"}}})
    assert stored_login(HOST) == Login("<token>", "refresh")


def test_the_registrys_helper_comes_before_the_default_one_and_the_file(configure):
    helpers = {HOST: "own", "plain.test": ""}
    config = {"credHelpers": helpers, "credsStore": "usual", "auths": {HOST: STORED, "plain.test": STORED}}
    configure(config, own=echoing("own"), usual=echoing("usual"))
    assert stored_login(HOST) == Login("own", HOST)
    assert stored_login("docker.io") == Login("usual", "https://index.docker.io/v1/")
    assert stored_login("plain.test") == FROM_FILE


def test_a_helper_that_knows_nothing_leaves_it_to_the_file(configure):
    script = "echo credentials not found in native keychain; exit 1"
    configure({"credsStore": "blank", "auths": {HOST: STORED}}, blank=script)
    assert stored_login(HOST) == FROM_FILE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(configure, encoding):
    configure(json.dumps({"auths": {HOST: STORED}}, indent=1).replace("\n", "\r\n").encode(encoding))
    assert stored_login(HOST) == FROM_FILE


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (b'{"auths": {"hunter2" }}', "not valid JSON.*line 1"),
        (b"[" * 100_000, "one JSON object"),
        (b" " * 2_000_000, "larger than"),
        ({"auths": ["hunter2"]}, "auths: must be an object"),
        ({"auths": {HOST: {"auth": "hunter2"}}}, "base64"),
        ({"credsStore": "absent"}, "docker-credential-absent, which is not on PATH"),
        ({"credsStore": "a/b"}, "not the name of a credential helper"),
        ({"credsStore": "broken"}, "exit status 3"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_set_up_is_explained_without_quoting_a_secret(configure, config, message):
    configure(config, broken="echo hunter2; exit 3")
    with pytest.raises(InputError, match=message) as refusal:
        stored_login(HOST)
    assert "hunter2" not in str(refusal.value)


def test_a_helper_that_hangs_is_given_up_on(configure, monkeypatch):
    monkeypatch.setattr(docker_config, "HELPER_SECONDS", 0.1)
    configure({"credsStore": "stuck"}, stuck="exec sleep 60")
    with pytest.raises(InputError, match="did not answer"):
        stored_login(HOST)


def test_a_login_does_not_print_its_password():
    assert "hunter2" not in repr(Login("ada", "hunter2"))
