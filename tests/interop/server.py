"""An HTTP server on loopback that serves ranges, logs them, and misbehaves on request."""

import contextlib
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    drop_after: int | None = None  # bytes of the body
    stalls: bool = False  # at that point, in place of closing


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        server = self.server
        server.requests.append((self.command, self.path, dict(self.headers)))
        time.sleep(server.delay)
        answer = server.answer(self)
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        body, start = memoryview(answer.body)[: answer.drop_after], time.monotonic()
        for at in range(0, len(body), 1 << 18):
            piece = body[at : at + (1 << 18)]
            time.sleep(max(0, start + (at + len(piece)) / server.rate - time.monotonic()))
            self.wfile.write(piece)
            server.sizes.append(len(piece))
        if answer.stalls:
            server.closing.wait(30)
        self.close_connection = answer.drop_after is not None

    def do_HEAD(self):
        self.do_GET()

    @property
    def file_path(self):
        return unquote(urlsplit(self.path).path)

    def ranged(self, data, longest=1 << 62):
        """The honest answer, of at most `longest` bytes."""
        headers = {"ETag": '"1"'}
        if "Range" not in self.headers:
            return Answer(200, data, headers)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= len(data):
            return Answer(416)
        last = min(last, len(data) - 1, first + longest - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return Answer(206, memoryview(data)[first : last + 1], headers)


class Server(ThreadingHTTPServer):
    """`answer(request)` gives an Answer. `rate` is in bytes a second, for each connection."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, answer, delay=0, rate=float("inf"), tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer, self.delay, self.rate = answer, delay, rate
        self.requests, self.sizes, self.closing = [], [], threading.Event()
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
