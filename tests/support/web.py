"""A web server on loopback whose answers a test writes, and ways to crash a hosted run."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2

NOWHERE = "http://127.0.0.1:9"  # for requests that a stand-in or a mock answers


class Crash(BaseException):
    """Raised in a transport, it stops a live run as a kill would, with the request in flight."""


class Web:
    """`answer(request)` gives (status, headers, body). A body that is no bytes is sent piece by piece."""

    def __init__(self, answer):
        self.answer, self.requests = answer, []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.web, self._server.daemon_threads = self, True
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_): ...

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        port = self.client_address[1]
        request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body, port=port)
        self.server.web.requests.append(request)
        status, headers, body = self.server.web.answer(request)
        self.send_response(status)
        framing = {"content-length": len(body)} if isinstance(body, bytes) else {"transfer-encoding": "chunked"}
        for name, value in (framing | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if isinstance(body, bytes):
            self.wfile.write(body * (self.command != "HEAD"))
            return
        for piece in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_GET


def mocked(handler, httpx=httpx2, **options):
    return httpx.AsyncClient(transport=httpx.MockTransport(handler), base_url=NOWHERE, **options)


def requests_in(run, name="http"):
    return [it.data["arguments"] for it in run.transcript.filter("effect") if it.data["name"] == name]
