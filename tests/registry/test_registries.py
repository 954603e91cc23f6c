import json
import os
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from steady_ecs.aws.session import Aws
from steady_ecs.errors import AccessDeniedError, ImageNotFoundError, InputError, RemoteError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.keep_tags import PREFIX
from steady_ecs.model.manifest import ImageFacts
from steady_ecs.registry import http
from steady_ecs.registry.credentials import Login
from steady_ecs.registry.resolver import Images
from tests.support.registry import Contents, Server, basic, guarded, index_of, sha256, single_image

ADA = Login("ada", "hunter2")
MANIFEST, CONFIG = single_image("linux/arm64")
DIGEST = sha256(MANIFEST)


@pytest.fixture(autouse=True)
def plain_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")):
            monkeypatch.delenv(name)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *args: stack.enter_context(closing(Server(*args)))


@pytest.fixture
def contents():
    contents = Contents()
    contents.add(MANIFEST, CONFIG, tag="v1.2")
    return contents


@pytest.fixture
def pauses():
    return []


@pytest.fixture
def aws(pauses):
    return Aws(None, clock=SimpleNamespace(sleep=pauses.append))


@pytest.fixture
def images(aws):
    return Images(aws)


@pytest.fixture
def bearer(serve, contents):
    """A registry, and the token service on another port that it sends clients to."""
    valid = set()

    def issue(request):
        known = request.headers.get("Authorization") == ADA.basic
        if not (known or request.fields.get("refresh_token") == "refresh" or setup.public):
            return 401, {}, b""
        token = f"t{len(setup.tokens.requests)}"
        valid.add(f"Bearer {token}")
        return 200, {}, json.dumps({"access_token" if request.method == "POST" else "token": token}).encode()

    setup = SimpleNamespace(tokens=serve(issue), valid=valid, public=False)
    challenge = f'Bearer realm="{setup.tokens.url}/token",service="reg",scope="repository:acme/app:pull,push"'
    setup.registry = serve(guarded(contents, valid, challenge))
    return setup


def at(server, version=":v1.2"):
    return parse_reference(f"{server.host}/acme/app{version}")


def test_a_tag_costs_one_head_and_is_resolved_again_each_time(serve, contents, images):
    registry = serve(contents)
    assert images.digest(at(registry)) == DIGEST
    moved = contents.add(*single_image(seed="rebuilt"), tag="v1.2")
    assert images.digest(at(registry)) == moved
    assert [request.method for request in registry.requests] == ["HEAD", "HEAD"]


def test_a_scan_asks_once_however_many_threads_want_the_answer(serve, contents, aws):
    registry, images = serve(contents), Images(aws, cache=True)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(images.digest, [at(registry)] * 32)) == {DIGEST}
    for _ in range(2):
        with pytest.raises(ImageNotFoundError):
            images.digest(at(registry, f"@{sha256(b'gone')}"))
    assert len(registry.requests) == 2


def test_a_digest_outranks_the_tag_beside_it_and_must_exist(serve, contents, images):
    registry = serve(contents)
    assert images.digest(at(registry, f":gone@{DIGEST}")) == DIGEST
    with pytest.raises(ImageNotFoundError, match="deleted, or never pushed"):
        images.digest(at(registry, f":v1.2@{sha256(b'gone')}"))


def test_a_multi_platform_image_gives_its_index_and_no_attestation(serve, contents, images):
    children = {name: single_image(name)[0] for name in ("linux/amd64", "linux/arm64", "unknown/unknown")}
    index = contents.add(index_of(children), *children.values(), tag="multi")
    assert images.inspect(at(serve(contents), ":multi")) == ImageFacts(
        index,
        frozenset({sha256(children["linux/amd64"]), sha256(children["linux/arm64"])}),
        frozenset({"linux/amd64", "linux/arm64"}),
    )


def test_a_single_images_platform_is_read_once_and_is_unknown_while_it_cannot_be(serve, contents, images):
    registry = serve(contents)
    del contents.stored[sha256(CONFIG)]
    assert images.inspect(at(registry)) == ImageFacts(DIGEST, frozenset(), None)
    contents.add(CONFIG)
    assert images.inspect(at(registry)).platforms == {"linux/arm64"}
    registry.requests.clear()
    assert images.inspect(at(registry, f"@{DIGEST}")).platforms == {"linux/arm64"}
    assert registry.requests == []


def test_a_missing_tag_is_named_with_the_nearest_ones_but_no_keep_tag(serve, contents, images):
    for tag in ("alpha", "beta", f"{PREFIX}1"):
        contents.add(MANIFEST, tag=tag)
    registry = serve(contents)
    with pytest.raises(ImageNotFoundError, match=r"acme/app:v1.3' does not exist.*Nearest tags: 'v1.2'\.$"):
        images.digest(at(registry, ":v1.3"))
    with pytest.raises(ImageNotFoundError, match=r"Other tags: 'v1.2', 'beta', 'alpha'\.$"):
        images.digest(at(registry, f":{PREFIX}2"))


@pytest.mark.parametrize("headers", [{}, {"Docker-Content-Digest": "sha512:" + "0" * 128}])
def test_without_a_usable_digest_header_the_manifest_is_hashed(serve, images, headers):
    assert images.digest(at(serve(lambda _: (200, headers, MANIFEST)))) == DIGEST


def test_a_registry_that_does_not_know_head_is_asked_with_get(serve, contents, images):
    registry = serve(lambda request: (405, {}, b"") if request.method == "HEAD" else contents(request))
    assert images.digest(at(registry)) == DIGEST


@pytest.mark.parametrize(
    ("body", "version", "message"),
    [
        (b"<html>Sign in to the network</html>", ":v1", "did not answer with an OCI"),
        (MANIFEST + b" ", f"@{DIGEST}", "does not match"),
        (b" " * (http.MAX_REPLY_BYTES + 1), ":v1", "limit of 4 MiB"),
    ],
    ids=["web page", "other content", "too large"],
)
def test_a_reply_that_is_not_the_manifest_never_becomes_a_digest(serve, images, body, version, message):
    with pytest.raises(RemoteError, match=message):
        images.digest(at(serve(lambda _: (200, {}, body)), version))


def test_an_anonymous_token_is_reused_until_it_expires(bearer, images):
    bearer.public = True
    assert images.digest(at(bearer.registry)) == images.digest(at(bearer.registry)) == DIGEST
    (asked,) = bearer.tokens.requests
    assert asked.fields == {"service": "reg", "scope": "repository:acme/app:pull,push"}
    bearer.valid.clear()
    assert images.digest(at(bearer.registry)) == DIGEST


def test_a_token_is_renewed_when_its_expiry_is_answered_with_403(bearer, images):
    assert images.digest(at(bearer.registry), login=ADA) == DIGEST
    usual = bearer.registry.answer
    bearer.registry.answer = lambda request: (
        (403, {}, b"") if request.headers.get("Authorization") == "Bearer t1" else usual(request)
    )
    assert images.digest(at(bearer.registry), login=ADA) == DIGEST


@pytest.mark.parametrize("login", [ADA, Login("<token>", "refresh")])
def test_a_login_buys_a_token_that_other_callers_do_not_get(bearer, images, login):
    assert images.digest(at(bearer.registry), login=login) == DIGEST
    assert {request.headers.get("Authorization") for request in bearer.registry.requests} == {
        None,
        "Bearer t1",
    }
    with pytest.raises(AccessDeniedError, match=r"private or does not exist.*docker login 127"):
        images.digest(at(bearer.registry))


def test_a_wrong_password_is_refused_and_not_shown(bearer, images):
    with pytest.raises(AccessDeniedError, match="credentials that were given") as refusal:
        images.digest(at(bearer.registry), login=Login("ada", "hunter3"))
    assert "hunter3" not in str(refusal.value)


def test_basic_authentication_uses_dockers_login_unless_one_is_given(serve, contents, images, tmp_path):
    registry = serve(guarded(contents, {basic("ada", "hunter2")}, 'Basic realm="Registry"'))
    stored = {"auths": {registry.host: {"username": "ada", "password": "hunter2"}}}
    (tmp_path / "config.json").write_text(json.dumps(stored))
    assert images.digest(at(registry)) == DIGEST
    with pytest.raises(AccessDeniedError):
        images.digest(at(registry), login=Login("bob", "other"))


def test_a_broken_docker_set_up_matters_only_for_private_images(bearer, images, tmp_path):
    (tmp_path / "config.json").write_text('{"credsStore": "absent"}')
    with pytest.raises(AccessDeniedError, match="docker-credential-absent, which is not on PATH"):
        images.digest(at(bearer.registry))
    bearer.public = True
    assert images.digest(at(bearer.registry)) == DIGEST


def test_credentials_follow_a_redirect_only_within_the_registry(serve, contents, images):
    storage = serve(contents)

    def redirect(request):
        if request.path.startswith("/v2/"):
            return 307, {"Location": f"/moved{request.path}"}, b""
        return 302, {"Location": storage.url + request.path.removeprefix("/moved")}, b""

    registry = serve(guarded(redirect, {ADA.basic}, "Basic"))
    assert images.inspect(at(registry), login=ADA).platforms == {"linux/arm64"}
    assert {request.headers.get("Authorization") for request in storage.requests} == {None}


def test_a_challenge_from_a_redirects_target_gets_no_credentials(serve, bearer, images):
    registry = serve(lambda request: (307, {"Location": bearer.registry.url + request.path}, b""))
    with pytest.raises(AccessDeniedError, match="Credentials are not sent there"):
        images.digest(at(registry), login=ADA)
    assert bearer.tokens.requests == []


def test_an_identity_token_does_not_follow_a_redirect(serve, bearer, images):
    elsewhere = serve(lambda _: (200, {}, b"{}"))
    bearer.tokens.answer = lambda _: (307, {"Location": elsewhere.url}, b"")
    with pytest.raises(RemoteError, match="HTTP 307"):
        images.digest(at(bearer.registry), login=Login("<token>", "refresh"))
    assert elsewhere.requests == []


def test_a_redirect_loop_ends(serve, images):
    with pytest.raises(RemoteError, match="more than 5 times"):
        images.digest(at(serve(lambda request: (302, {"Location": request.path}, b""))))


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        ("https://registry.example.test/", "http://registry.example.test/token"),
        ("https://registry.example.test/", "http://127.0.0.1/token"),
        ("http://127.0.0.1/", "http://registry.example.test/token"),
    ],
)
def test_plain_http_is_only_for_loopback_talking_about_loopback(source, destination):
    with pytest.raises(RemoteError, match="HTTPS"):
        http.follow(source, destination)


def test_a_passing_fault_is_retried_after_the_pause_that_the_registry_asks_for(
    serve, contents, images, pauses
):
    faults = [(503, {}, b""), (429, {"Retry-After": "3"}, b"")]
    assert images.digest(at(serve(lambda request: faults.pop(0) if faults else contents(request)))) == DIGEST
    assert pauses == [0.5, 3]


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [
        ((500, {}, b""), "keeps answering HTTP 500", 3),
        ((429, {}, b""), "limiting requests.*later", 3),
        ((429, {"Retry-After": "3600"}, b""), "in 3600 seconds", 1),
        ((429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, b""), r"in \d+ seconds", 1),
    ],
)
def test_a_lasting_fault_is_reported_soon_and_never_as_a_missing_image(
    serve, images, reply, message, requests
):
    registry = serve(lambda _: reply)
    with pytest.raises(RemoteError, match=f"acme/app:v1.2.*{message}"):
        images.digest(at(registry))
    assert len(registry.requests) == requests


def test_a_registry_that_is_down_or_silent_is_given_up_on(serve, contents, images, monkeypatch):
    monkeypatch.setattr(http, "REPLY_SECONDS", 0.05)
    released = threading.Event()
    silent = serve(lambda _: released.wait())
    with pytest.raises(RemoteError, match=r"Could not reach.*timed out"):
        images.digest(at(silent))
    released.set()
    silent.close()
    with pytest.raises(RemoteError, match=r"Could not reach.*refused"):
        images.digest(at(silent))


@pytest.fixture
def certificate(tmp_path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "server.pem").write_bytes(signed.public_bytes(pem) + private)
    return tmp_path / "server.pem"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "AWS_CA_BUNDLE"])
def test_a_private_authority_is_trusted_only_once_it_is_named(
    serve, contents, aws, certificate, monkeypatch, variable
):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    registry = serve(contents, tls)
    with pytest.raises(RemoteError, match="is not trusted"):
        Images(aws).digest(at(registry))
    monkeypatch.setenv(variable, str(certificate))
    assert Images(aws).digest(at(registry)) == DIGEST


def test_a_missing_ca_bundle_is_named(serve, contents, images, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "absent.pem"))
    with pytest.raises(InputError, match=r"AWS_CA_BUNDLE: .*absent\.pem"):
        images.digest(at(serve(contents)))


def test_the_proxy_is_used_with_its_login_except_for_loopback_and_no_proxy(
    serve, contents, images, monkeypatch
):
    proxy = serve(lambda _: (403, {}, b""))
    monkeypatch.setenv("HTTPS_PROXY", f"http://ada:hunter%402@{proxy.host}")
    monkeypatch.setenv("NO_PROXY", ".inside.test")
    assert http.proxy_for("https://registry.inside.test/v2/") is None
    assert images.digest(at(serve(contents))) == DIGEST
    assert proxy.requests == []
    assert http.proxy_for("https://registry.example.test/v2/")
    with pytest.raises(RemoteError, match="403") as refusal:
        images.digest(parse_reference("registry.example.test/acme/app"))
    assert (proxy.requests[0].method, proxy.requests[0].path) == ("CONNECT", "registry.example.test:443")
    assert proxy.requests[0].headers["Proxy-Authorization"] == basic("ada", "hunter@2")
    assert "hunter" not in str(refusal.value)
