"""HTTP for registries: bounded in time and size, and careful about where credentials go."""

from __future__ import annotations

import functools
import ipaddress
import os
import ssl
import threading
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import unquote, urljoin

import urllib3
from botocore.httpsession import get_cert_path
from urllib3.exceptions import HTTPError, LocationValueError, SSLError
from urllib3.util import Url, parse_url

from steady_ecs.aws.rate_limit import Clock
from steady_ecs.errors import InputError, RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.text import printable

MAX_REPLY_BYTES = 4 << 20
MAX_REDIRECTS = 5
ATTEMPTS = 3
LONGEST_PAUSE = 10
CONNECT_SECONDS = 5
REPLY_SECONDS = 10
NOT_TLS = "NotTls"

_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_PASSING_FAULTS = frozenset({408, 429, 500, 502, 503, 504})
_UNREACHABLE = "Unreachable"
_CA_VARIABLES = ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


@frozen
class Reply:
    status: int
    headers: urllib3.HTTPHeaderDict = field(repr=False)
    body: bytes = field(repr=False)
    url: str = field(repr=False)
    """Where the reply came from, after any redirects."""


class Web:
    """An HTTP client with retries, proxies and size limits. Safe to share between threads."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pools: dict[tuple[str | None, bool], urllib3.PoolManager] = {}
        self._lock = threading.Lock()

    def request(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, body: str | None = None
    ) -> Reply:
        """Send a request and follow its redirects. `Authorization` is never sent on to another server."""
        sent = {"User-Agent": "steady-ecs", **(headers or {})}
        check_destination(url, named_by=url)
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._with_retries(method, url, sent, body)
            # The only body that we send holds a refresh token, so a request with one is not redirected.
            if reply.status not in _REDIRECTS or "Location" not in reply.headers or body is not None:
                return reply
            url = follow(url, reply.headers["Location"])
            if origin(url) != origin(reply.url):
                sent.pop("Authorization", None)
        raise RemoteError(f"{origin(url)} redirected more than {MAX_REDIRECTS} times.")

    def _with_retries(self, method: str, url: str, headers: Mapping[str, str], body: str | None) -> Reply:
        attempt = 0
        while True:
            attempt += 1
            pause = attempt / 2
            try:
                reply = self._send(method, url, headers, body)
            except RemoteError as error:
                if error.code != _UNREACHABLE or attempt == ATTEMPTS:
                    raise
            else:
                if reply.status not in _PASSING_FAULTS:
                    return reply
                pause = max(pause, _retry_after(reply))
                if attempt == ATTEMPTS or pause > LONGEST_PAUSE:
                    raise _still_failing(reply)
            self._clock.sleep(pause)

    def _send(self, method: str, url: str, headers: Mapping[str, str], body: str | None) -> Reply:
        try:
            response = self._pool(url).request(
                method,
                url,
                headers=headers,
                body=body,
                redirect=False,
                retries=False,
                preload_content=False,
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=REPLY_SECONDS),
            )
            return Reply(response.status, response.headers, _read(response, url), url)
        except (HTTPError, OSError) as error:
            raise _unreachable(url, error) from None

    def _pool(self, url: str) -> urllib3.PoolManager:
        proxy, is_tls = proxy_for(url), _parse(url).scheme == "https"
        key = proxy, is_tls
        with self._lock:
            if key not in self._pools:
                # Loading the certificates takes longer than most requests.
                self._pools[key] = (
                    _proxy_pool(proxy, self._tls)
                    if proxy
                    else urllib3.PoolManager(maxsize=16, ssl_context=self._tls if is_tls else None)
                )
            return self._pools[key]

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if not context.get_ca_certs():  # Python from python.org has none on macOS.
            context.load_verify_locations(get_cert_path(True))
        for variable in filter(os.environ.get, _CA_VARIABLES):
            try:
                context.load_verify_locations(os.environ[variable])
            except OSError as error:
                problem = f"{os.environ[variable]!r} is not a readable file of PEM certificates: {error}"
                raise InputError(problem, path=variable) from None
        return context


def origin(url: str) -> str:
    """Scheme, host and port: all of a URL that is safe to show, since the rest may be a signature."""
    parts = _parse(url)
    port = "" if parts.port in (None, 443 if parts.scheme == "https" else 80) else f":{parts.port}"
    return printable(f"{parts.scheme}://{parts.host}{port}")


def is_loopback(url: str) -> bool:
    host = (_parse(url).host or "").strip("[]")
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def follow(url: str, location: str) -> str:
    """The address that the server at `url` named, provided that it is safe to go there."""
    try:
        destination = urljoin(url, location)
    except ValueError:
        raise RemoteError(f"{origin(url)} named an address that is not a URL.") from None
    check_destination(destination, named_by=url)
    return destination


def check_destination(url: str, *, named_by: str) -> None:
    scheme = _parse(url).scheme
    if scheme != "https" and not (scheme == "http" and is_loopback(url) and is_loopback(named_by)):
        raise RemoteError(f"Refused to contact {origin(url)}: only loopback registries may do without HTTPS.")


def proxy_for(url: str) -> str | None:
    if is_loopback(url):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get("https") or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(_parse(url).netloc or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _proxy_pool(proxy: str, tls: ssl.SSLContext) -> urllib3.PoolManager:
    try:
        parts = parse_url(proxy)
        headers = urllib3.make_headers(proxy_basic_auth=unquote(parts.auth)) if parts.auth else None
        address = f"{parts.scheme}://{parts.netloc}"
        return urllib3.ProxyManager(
            address, proxy_headers=headers, proxy_ssl_context=tls, ssl_context=tls, maxsize=16
        )
    except ValueError:  # Not quoted, because it may hold a password.
        raise InputError(
            "the proxy in HTTPS_PROXY or ALL_PROXY must be an http:// or https:// URL."
        ) from None


def _parse(url: str) -> Url:
    try:
        return parse_url(url)
    except LocationValueError:
        raise RemoteError("The registry's address, or one that it named, is not a valid URL.") from None


def _read(response: urllib3.BaseHTTPResponse, url: str) -> bytes:
    deadline = time.monotonic() + REPLY_SECONDS
    body = bytearray()
    while chunk := response.read1(1 << 16):
        body += chunk
        if len(body) > MAX_REPLY_BYTES or time.monotonic() > deadline:
            response.close()
            raise RemoteError(
                f"The reply from {origin(url)} passed the limit of {MAX_REPLY_BYTES >> 20} MiB "
                f"or {REPLY_SECONDS} seconds."
            )
    response.release_conn()
    return bytes(body)


def _retry_after(reply: Reply) -> float:
    value = reply.headers.get("Retry-After", "").strip()
    try:
        if value.isdigit():
            return int(value[:9])
        return (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0


def _still_failing(reply: Reply) -> RemoteError:
    if reply.status != 429:
        return RemoteError(
            f"{origin(reply.url)} keeps answering HTTP {reply.status}.", code=str(reply.status)
        )
    wait = f"in {seconds:.0f} seconds" if (seconds := _retry_after(reply)) > 0 else "later"
    return RemoteError(
        f"{origin(reply.url)} is limiting requests (HTTP 429). Try again {wait}, or log in.",
        code="429",
    )


def _unreachable(url: str, error: Exception) -> RemoteError:
    cause = error.args[0] if isinstance(error, SSLError) and error.args else None
    if isinstance(cause, ssl.SSLCertVerificationError):
        return RemoteError(
            f"The certificate of {origin(url)} is not trusted: {cause.verify_message}. "
            "For a private authority, name its certificate in SSL_CERT_FILE or AWS_CA_BUNDLE.",
            code="Untrusted",
        )
    if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
        return RemoteError(f"{origin(url)} does not speak HTTPS: {cause.reason}.", code=NOT_TLS)
    detail = printable(str(error.__cause__ or error))[:200]
    return RemoteError(f"Could not reach {origin(url)}: {detail}.", code=_UNREACHABLE)
