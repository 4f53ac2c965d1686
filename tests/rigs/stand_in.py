"""A stand-in for Comet: a real HTTP server on loopback, with faults to order.

Run as a program, it prints the value for COMET_URL_OVERRIDE. Its API key is `stand-in-key`."""

import contextlib
import gzip
import json
import sys
import threading
import time
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from rigs.comet_model import API_KEY, CometModel, RejectionError

METRICS = "batch/logger/experiment/metric"
OUTPUT = "write/experiment/output"


@dataclass
class Fault:
    """What happens to a request, instead of the usual."""

    # The share of a batch that is stored; for any other request, 0 or 1.
    stores: float = 0
    # None closes the connection without a reply.
    status: int | None = None
    message: str = "a fault"
    headers: tuple = ()
    # The reply, or the lack of one, waits for this.
    gate: threading.Event | None = None
    # And then for this many seconds.
    delay: float = 0


LOST_REPLY = Fault(stores=1)
FAULTS = {
    "lost reply": LOST_REPLY,
    "lost request": Fault(),
    "503": Fault(status=503),
    "stored, then 500": Fault(stores=1, status=500),
    "half stored": Fault(stores=0.5, status=502),
    "429": Fault(status=429, headers=(("Retry-After-Custom", "0.05"),)),
    "429, standard": Fault(status=429, headers=(("Retry-After", "1"),)),
}


def slow_down(seconds):
    return Fault(status=429, headers=(("Retry-After-Custom", str(seconds)),))


def fault_by_chance(chance, sound=24):
    """For `choose_fault`: each of the seven faults is as likely as one of `sound` answers."""

    def choose(request):
        fault = chance.choice([*FAULTS.values(), *[None] * sound])
        return fault if fault and (fault.stores != 0.5 or request.route.endswith(METRICS)) else None

    return choose


@dataclass
class Request:
    route: str
    target: str
    headers: dict
    fields: dict


def refuse_constant(word):
    raise ValueError(f"{word} is not JSON")


def form_parts(boundary, body):
    parts = {}
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary.encode())[1:-1]:
        head, content = part.split(b"\r\n\r\n", 1)
        parts[head.split(b' name="')[1].split(b'"')[0].decode()] = content
    return parts


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def read_request(self):
        url = urlsplit(self.path)
        fields = dict(parse_qsl(url.query))
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        if self.headers.get_content_maintype() == "multipart":
            fields.update(form_parts(self.headers.get_boundary(), body))
        elif self.headers.get_content_type() == "application/json" and body:
            fields.update(json.loads(body, parse_constant=refuse_constant))
        elif body:
            fields["body"] = body
        return Request(f"{self.command} {url.path}", self.path, dict(self.headers), fields)

    def reply(self, status, body, headers=()):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (("Content-Type", "application/json"), *headers):
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        request = self.read_request()
        with self.server.lock:
            if self.server.keeps_requests:
                self.server.requests.append(request)
            fault = self.server.choose_fault(request)
            status, body, headers = self.server.answer(request, fault.stores if fault else 1)
            self.server.under_way += 1
            self.server.busiest = max(self.server.busiest, self.server.under_way)
        time.sleep(self.server.latency)
        with self.server.lock:
            self.server.under_way -= 1
        if fault is None:
            self.reply(status, body, headers)
            return
        if fault.gate:
            fault.gate.wait()
        time.sleep(fault.delay)
        if fault.status is None:
            self.close_connection = True
        else:
            body = body if fault.status == status else {"msg": fault.message}
            self.reply(
                fault.status, body, fault.headers or (headers if fault.status == 200 else ())
            )

    def do_GET(self):
        self.do_POST()

    def do_PUT(self):
        self.do_POST()


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port=0, tls=None):
        """`tls` is an `ssl.SSLContext`."""
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.root = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.latency = 0.0
        # How many requests are waiting out the latency, and the most that ever were.
        self.under_way = self.busiest = 0
        self.keeps_requests = True
        self.requests = []
        self.heal()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fail(self, route_end, *faults):
        """The next requests to this route meet these faults in turn. None lets one pass."""
        waiting = list(faults)
        self.choose_fault = lambda request: (
            waiting.pop(0) if waiting and request.route.endswith(route_end) else None
        )

    def heal(self):
        self.choose_fault = lambda _: None

    def requests_to(self, route_end):
        return [request for request in self.requests if request.route.endswith(route_end)]


class Storage(LoopbackServer):
    """Stands in for S3."""

    def __init__(self, **options):
        super().__init__(**options)
        # By path and ETag: the size, and the bytes unless this only counts, for a benchmark.
        self.parts = {}
        self.keeps_bytes = True
        # What a GET gives, by path.
        self.objects = {}

    def answer(self, request, share):
        method, path = request.route.split()
        if method == "GET":
            return 200, self.objects[path], ()
        content = request.fields["body"]
        etag = f'"{zlib.crc32(content if self.keeps_bytes else path.encode()):x}"'
        if share:
            self.parts[path, etag] = (len(content), content if self.keeps_bytes else b"")
        return 200, b"", (("ETag", etag),)


class StandIn(LoopbackServer):
    def __init__(self, port=0, tls=None):
        super().__init__(port, tls)
        self.url = f"{self.root}/clientlib/"
        self.variables = {"COMET_URL_OVERRIDE": self.url, "COMET_API_KEY": API_KEY}
        self.model = CometModel()
        self.experiments = self.model.experiments

    def __getitem__(self, key):
        return self.model.experiments[key]

    def points_sent(self):
        return sum(len(request.fields["values"]) for request in self.requests_to(METRICS))

    def answer(self, request, share):
        is_open = request.route.endswith(("isAlive/ver", "health/ping"))
        if request.headers.get("Authorization") != self.model.api_key and not is_open:
            return 401, {"msg": f"unknown API key {request.headers.get('Authorization')}"}, ()
        if share == 0:
            return 0, {}, ()
        fields = dict(request.fields)
        if "values" in fields:
            fields["values"] = fields["values"][: int(share * len(fields["values"]))]
        try:
            return 200, self.model.answer(request.route, fields), ()
        except RejectionError as rejection:
            return rejection.status, rejection.body, ()


if __name__ == "__main__":
    server = StandIn(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
    print(server.url, flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
