"""Reading from any OCI registry."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import urlencode

from steady_ecs.errors import AccessDeniedError, InputError, RemoteError
from steady_ecs.model.image_ref import DOCKER_HUB, Reference, canonical_host, is_digest
from steady_ecs.model.manifest import MEDIA_TYPES, Manifest, digest_of, json_object
from steady_ecs.registry.credentials import IDENTITY_TOKEN, Login
from steady_ecs.registry.docker_config import stored_login
from steady_ecs.registry.http import NOT_TLS, Reply, Web, follow, is_loopback, origin

_TAG_PAGES = 3
_REFUSED = (401, 403)
_PARAMETER = re.compile(r'(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))')
_BEARER = re.compile(r"(?:^|,)\s*bearer\s(.*)", re.IGNORECASE)
_NEXT_PAGE = re.compile(r'<([^>]+)>\s*;\s*rel="?next')


class Registry:
    """One repository in a registry. If that asks for credentials and there is no `login`, Docker's are used."""

    def __init__(self, web: Web, reference: Reference, login: Login | None) -> None:
        self._web = web
        self._host = reference.registry
        self._repository = reference.repository
        self._login = login
        is_hub = canonical_host(self._host) == DOCKER_HUB
        self._server = f"https://{'registry-1.docker.io' if is_hub else self._host}"
        self._authorization: str | None = None

    def digest(self, version: str) -> str | None:
        """The digest of a tag or digest, or None if it is absent. HEAD is tried first: it costs no pull quota."""
        reply = self._request("HEAD", f"manifests/{version}")
        if reply.status == 404:
            return None
        digest = reply.headers.get("Docker-Content-Digest", "")
        usable = digest == version if is_digest(version) else digest.startswith("sha256:")
        if reply.status == 200 and usable and is_digest(digest):
            return digest
        manifest = self.manifest(version)
        return manifest.digest if manifest else None

    def manifest(self, version: str) -> Manifest | None:
        reply = self._request("GET", f"manifests/{version}")
        if reply.status == 404:
            return None
        content = self._content(reply, version)
        if json_object(content).get("schemaVersion") != 2:
            raise RemoteError(f"{origin(reply.url)} did not answer with an OCI or Docker schema 2 manifest.")
        return Manifest(version if is_digest(version) else digest_of(content), content)

    def blob(self, digest: str) -> bytes:
        return self._content(self._request("GET", f"blobs/{digest}"), digest)

    def tags(self) -> list[str]:
        """The repository's tags, up to the first few thousand."""
        tags: list[str] = []
        query = "n=1000"
        for _ in range(_TAG_PAGES):
            reply = self._request("GET", f"tags/list?{query}")
            page = json_object(reply.body).get("tags")
            if isinstance(page, list):
                tags += [tag for tag in page if isinstance(tag, str)]
            if not (link := _NEXT_PAGE.search(reply.headers.get("Link", ""))):
                break
            query = link[1].partition("?")[2]
        return tags

    def _content(self, reply: Reply, version: str) -> bytes:
        if reply.status != 200:
            raise RemoteError(f"{origin(reply.url)} answered HTTP {reply.status}.", code=str(reply.status))
        if is_digest(version) and digest_of(reply.body, like=version) != version:
            raise RemoteError(f"{origin(reply.url)} sent content that does not match {version}.")
        return reply.body

    def _request(self, method: str, path: str) -> Reply:
        remembered = self._authorization
        reply = self._send(method, path, remembered)
        if remembered and reply.status == 403:  # An expired token does not always bring a new challenge.
            reply = self._send(method, path, None)
        if reply.status not in _REFUSED:
            return reply
        if origin(reply.url) != origin(self._server):
            raise AccessDeniedError(
                f"{self._host} redirected to {origin(reply.url)}, which answered HTTP {reply.status}. "
                "Credentials are not sent there: name that host in the image reference instead.",
                code=str(reply.status),
            )
        login, advice = self._find_login()
        if reply.status == 401 and (authorization := self._authorize(reply, login)):
            self._authorization = authorization
            reply = self._send(method, path, authorization)
        if reply.status in _REFUSED:
            raise AccessDeniedError(
                f"{self._host} answered HTTP {reply.status}: the repository is private or does not exist. "
                f"{advice}",
                code=str(reply.status),
            )
        return reply

    def _send(self, method: str, path: str, authorization: str | None) -> Reply:
        accepted = ", ".join(MEDIA_TYPES) if path.startswith("manifests/") else "*/*"
        headers = {"Accept": accepted} | ({"Authorization": authorization} if authorization else {})
        server = self._server
        try:
            return self._web.request(method, f"{server}/v2/{self._repository}/{path}", headers)
        except RemoteError as error:
            if error.code != NOT_TLS or not is_loopback(server) or server.startswith("http:"):
                raise
        self._server = f"http://{self._host}"
        return self._send(method, path, authorization)

    def _find_login(self) -> tuple[Login | None, str]:
        """The credentials to try, and what to tell the user if they do not work."""
        if self._login:
            return self._login, "Check the name, and the credentials that were given."
        try:
            login = stored_login(self._host)
        except InputError as error:  # A broken Docker set-up must not block public images.
            return None, f"Docker's credentials could not be used: {error}"
        tried = "Docker's stored credentials were refused" if login else "No credentials were found"
        return login, f"{tried}. Check the name, or run `docker login {self._host}`."

    def _authorize(self, refusal: Reply, login: Login | None) -> str | None:
        challenge = refusal.headers.get("WWW-Authenticate", "")
        if not (bearer := _BEARER.search(challenge)):
            return login.basic if login and "basic" in challenge.lower() else None
        # Reversed, so that a later challenge's realm does not replace this one's.
        found = {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(bearer[1])[::-1]}
        if not found.get("realm"):
            raise RemoteError(f"{self._host} asked for a token without saying where to get one.")
        wanted = {"scope": found.get("scope") or f"repository:{self._repository}:pull"}
        if "service" in found:
            wanted["service"] = found["service"]
        reply = self._ask_for_token(follow(self._server, found["realm"]), wanted, login)
        if reply.status in (400, *_REFUSED):
            return None
        answer = json_object(self._content(reply, "token"))
        token = answer.get("token") or answer.get("access_token")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise RemoteError(f"{origin(reply.url)} answered without a usable token.")
        return f"Bearer {token}"

    def _ask_for_token(self, realm: str, wanted: Mapping[str, str], login: Login | None) -> Reply:
        if login and login.username == IDENTITY_TOKEN:
            grant = {
                "grant_type": "refresh_token",
                "refresh_token": login.password,
                "client_id": "steady-ecs",
            }
            form = {"Content-Type": "application/x-www-form-urlencoded"}
            return self._web.request("POST", realm, form, urlencode({**wanted, **grant}))
        url = f"{realm}{'&' if '?' in realm else '?'}{urlencode(wanted)}"
        return self._web.request("GET", url, {"Authorization": login.basic} if login else None)
