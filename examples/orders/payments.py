"""A small payment provider, which honours idempotency keys as a real one does.

The card `flaky` meets an outage at first, `empty` is declined, and `slow` takes its time.
"""

import json
import os
import sys
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Reply = tuple[int, dict[str, Any]]


class Payments(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, token: str, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.token, self.url = token, f"http://127.0.0.1:{self.server_port}"
        self.keys: dict[str, list[str]] = defaultdict(list)
        """By order, the idempotency key of each request to charge it."""
        self.charges: dict[str, str] = {}
        self.refunds: dict[str, str] = {}
        """By idempotency key: the order that was charged, or the charge that was refunded."""
        self._lock = threading.Lock()

    def charge(self, key: str, order: str, card: str) -> Reply:
        with self._lock:
            self.keys[order].append(key)
            is_first = len(self.keys[order]) == 1
        if card == "empty":
            return 402, {"error": "insufficient funds"}
        if card == "flaky" and is_first:
            return 503, {"error": "try again"}
        if card == "slow":
            self.dawdle()
        self.charges[key] = order
        return 201, {"id": f"ch_{key}"}

    def refund(self, key: str, charge: str) -> Reply:
        self.refunds[key] = charge
        return 201, {}

    def dawdle(self) -> None:
        time.sleep(2)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a worker may die in mid-request
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    server: Payments

    def do_POST(self) -> None:
        if not (content := self.rfile.read(int(self.headers.get("Content-Length", 0)))):
            raise ConnectionResetError
        status, reply = self.route(self.headers["Idempotency-Key"], json.loads(content))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body := json.dumps(reply).encode())))
        self.end_headers()
        self.wfile.write(body)

    def route(self, key: str, request: dict[str, Any]) -> Reply:
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            return 401, {"error": "unknown token"}
        match self.path.split("/")[1:]:
            case ["charges"]:
                return self.server.charge(key, request["order"], request["card"])
            case ["charges", charge, "refund"]:
                return self.server.refund(key, charge)
        return 404, {"error": "no such path"}

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    Payments(os.environ["FOLDBOX_SECRET_PAYMENTS"], int(sys.argv[1])).serve_forever()
