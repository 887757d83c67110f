"""The one call of a schema registry that a worker makes, served on loopback."""

import contextlib
import json

from aiohttp import web
from aiohttp.test_utils import TestServer


class FakeRegistry:
    def __init__(self):
        self.schemas, self.asked, self.logins = {}, [], []
        self.outage = None
        """While this is a status, every request is answered with it."""

    async def answer(self, request):
        self.asked.append(schema_id := int(request.match_info["id"]))
        self.logins.append(request.headers.get("Authorization"))
        if self.outage:
            return web.Response(status=self.outage, text="<html>not now</html>")
        if schema_id not in self.schemas:
            return web.json_response({"error_code": 40403, "message": "not found"}, status=404)
        return web.json_response({"schema": json.dumps(self.schemas[schema_id])})


@contextlib.asynccontextmanager
async def serving_registry():
    registry, app = FakeRegistry(), web.Application()
    app.router.add_get("/schemas/ids/{id}", registry.answer)
    async with TestServer(app, host="127.0.0.1") as server:
        registry.url = f"http://127.0.0.1:{server.port}"
        yield registry
