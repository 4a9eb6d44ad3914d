"""A web server on loopback, in a thread, that keeps what is posted to it."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from tests.support.web import Seen


class Receiver:
    """A context manager. `answer(seen)` gives a status, or a status and headers.

    `seen` has every request, and `taken` those that got a 2xx. While `open` is cleared, it hangs.
    """

    def __init__(self, answer=lambda seen: 200, *, tls=None):
        self.answer, self.seen, self.taken = answer, [], []
        self.open = threading.Event()
        self.open.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, (path, _, query) = self.server.receiver, self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        receiver.seen.append(
            seen := Seen(self.command, path, dict(parse_qsl(query)), headers, body)
        )
        receiver.open.wait()
        answer = receiver.answer(seen)
        status, sent = answer if isinstance(answer, tuple) else (answer, {})
        if 200 <= status < 300:
            receiver.taken.append(seen)
        self.send_response(status)
        for name, value in (sent | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass
