"""An HTTP server for machines to call, and a quick way to have one call made."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_names = itertools.count()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(seen := Seen(self))
        status, body, *headers = self.server.reply(seen)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


class Seen:
    def __init__(self, handler):
        self.method, self.path = handler.command, handler.path
        self.headers, self.body = handler.headers, handler.body
        self.key, self.port = handler.headers["Idempotency-Key"], handler.client_address[1]


class Site(ThreadingHTTPServer):
    """Set `reply` to a function from a request to `(status, body)` or `(status, body, headers)`."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.reply = lambda _: (200, {"ok": True})

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Callers that time out or are killed hang up."""


def graph_of(call, options="retries: 0"):
    """A graph that makes one call, and finishes with `result` or `failure` in its ctx."""
    return f"""
        state calling [start] {{
          -> {{ = ctx.result = action.{call} with {{ {options} }}; trigger "done" }}
          @done -> done
          @call.failed -> done {{ = ctx.failure = trigger }}
        }}
        state done [finish] {{}}"""


def start(db, call, options="retries: 0", **ctx):
    name = f"caller-{next(_names)}"
    db.graph(name).define(graph_of(call, options))
    db.machine(name).launch(name, ctx)
    return db.machine(name)


def outcome(db, call, options="retries: 0", **ctx):
    return start(db, call, options, **ctx).wait().ctx
