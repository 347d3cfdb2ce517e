"""A loopback server that stands between an SDK and Manyarm, or stands in for it, and misbehaves."""

import contextlib
import json
import threading
import time
from collections import defaultdict, deque
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).parents[2]
CASES = json.loads((ROOT / "sdk/cases.json").read_text(encoding="utf-8"))
GREEN = {"arm": "green", "payload": None, "enrolled": True, "reason": "assigned", "period": 1}


class Relay(ThreadingHTTPServer):
    """`faults[route]` play in turn: a status, a delay in seconds, or a name from `Handler`."""

    request_queue_size = 64

    def __init__(self, upstream=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = upstream
        self.faults = defaultdict(deque)
        self.bodies = defaultdict(list)
        self.experiments = []
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def sent(self, route):
        return [item for body in self.bodies[route] for item in body.get(route, [body])]

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients that give up are the point."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = self.path.rpartition("/")[2]
        fault = self.server.faults[route].popleft() if self.server.faults[route] else None
        self.close_connection = isinstance(fault, str)
        if fault == "hang":
            self.server.stopped.wait()
        elif fault == "trickle":
            with contextlib.suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
                while not self.server.stopped.wait(0.01):
                    self.wfile.write(b"x")
        elif isinstance(fault, int):
            self.reply(fault, {"Retry-After": "60"} if fault == 429 else {}, b"")
        else:
            time.sleep(fault if isinstance(fault, float) else 0)
            answer = self.forward(content) if self.server.upstream else self.invent(route, content)
            self.server.bodies[route].append(json.loads(content or "{}"))
            if fault != "lose_reply":
                self.reply(*answer)

    do_GET = do_POST

    def forward(self, content):
        connection = HTTPConnection(self.server.upstream.removeprefix("http://"))
        with contextlib.closing(connection):
            connection.request(self.command, self.path, content or None, dict(self.headers))
            response = connection.getresponse()
            kept = {n: v for n in ("ETag", "Manyarm-Time") if (v := response.getheader(n))}
            return response.status, kept, response.read()

    def invent(self, route, content):
        body = {"assign": GREEN, "config": {"experiments": self.server.experiments}}.get(route, {})
        return 200, {"Manyarm-Time": time.time_ns() // 1000}, json.dumps(body).encode()

    def reply(self, status, headers, content):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
