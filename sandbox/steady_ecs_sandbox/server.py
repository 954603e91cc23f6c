"""A quiet HTTP server on a free loopback port."""

from __future__ import annotations

import re
import socket
import socketserver
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from steady_ecs_sandbox.protocol import Response, json_response

Answer = Callable[[str, str, Mapping[str, str], bytes], Response]
_LARGEST_BODY = 64 * 2**20
_PREFIXED_HOST = re.compile(r"http://[\w.-]+[.-](127\.0\.0\.1:\d+)(/.*)")
_ANSWERS: dict[str, Answer] = {}
"""Of the servers that are running, by address."""


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, answer: Answer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.connections: set[socket.socket] = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # Headers and body go out together. Given early headers, Go's SDK can drop the connection and repeat the call.
    wbufsize = 2**16
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        # Tests kill clients in the middle of a call.
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def handle_expect_100(self) -> bool:
        """An upload to S3 waits for this reply before it sends its body."""
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def addressee(self) -> tuple[Answer, str]:
        """Who answers, and for which target.

        For some calls, AWS's clients put a prefix before the endpoint's host, as in `123456789012.127.0.0.1`. That
        is no loopback address, so the request comes to the proxy, which hands it over without a connection.
        """
        prefixed = _PREFIXED_HOST.fullmatch(self.path)
        if prefixed and (answer := _ANSWERS.get(prefixed[1])):
            return answer, prefixed[2]
        return self.server.answer, self.path

    def respond(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdigit() or int(length) > _LARGEST_BODY or "Transfer-Encoding" in self.headers:
            self.send_error(411, f"Send a Content-Length of at most {_LARGEST_BODY} bytes")
            return
        headers = {name.lower(): ", ".join(self.headers.get_all(name, [])) for name in self.headers}
        body = self.rfile.read(int(length))
        if len(body) < int(length):
            raise ConnectionResetError
        answer, target = self.addressee()
        try:
            response = answer(self.command, target, headers, body)
        except Exception as error:
            traceback.print_exc()
            # Not a 5xx: clients would retry that for minutes.
            response = json_response({"__type": "SandboxError", "message": repr(error)}, 400)
        self.send_response_only(response.status)
        length = str(len(response.body))
        for name, value in response.headers.items():
            if name.lower() != "content-length":
                self.send_header(name, value)
            elif self.command == "HEAD":  # It tells the size of a body that is not sent.
                length = value
        self.send_header("Content-Length", length)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = respond

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet."""


@contextmanager
def serving(answer: Answer) -> Iterator[str]:
    """Yield `127.0.0.1:PORT`."""
    with _Server(answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True, name="sandbox").start()
        address = f"127.0.0.1:{server.server_address[1]}"
        _ANSWERS[address] = answer
        try:
            yield address
        finally:
            del _ANSWERS[address]
            server.shutdown()
            for connection in list(server.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
