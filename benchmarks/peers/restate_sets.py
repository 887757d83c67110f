# /// script
# requires-python = ">=3.11"
# dependencies = ["restate-sdk>=1.2,<2", "hypercorn>=0.18,<1", "uvloop"]
# ///
"""A last-writer-wins set as a keyed Restate object, served by hypercorn."""

import sys

import restate
import uvloop
from hypercorn.asyncio import serve
from hypercorn.config import Config

sets = restate.VirtualObject("sets")


@sets.handler()
async def write(context: restate.ObjectContext, command: dict) -> str:
    mark = 2 * command["at"] + (command["op"] == "set.add")
    if mark <= (await context.get(command["element"]) or 0):
        return "no_change"
    context.set(command["element"], mark)
    return "applied"


config = Config()
config.bind = [f"127.0.0.1:{sys.argv[1]}"]
config.h2_max_concurrent_streams = config.keep_alive_max_requests = 2**31 - 1
uvloop.run(serve(restate.app([sets]), config))
