"""One run: callers and faults, then calm, in which all must settle, and then the audit."""

import asyncio
import contextlib
import logging
import secrets
from random import Random
from unittest import mock

from foldbox.processors.registry import FOLDS
from foldbox.schemas.errors import Rejected
from foldbox.schemas.machines import MachineGet
from foldbox.schemas.sets import SetAdd
from simulator import loop
from simulator.audit import Violation, audit, require, unlucky_coins
from simulator.callers import Callers
from simulator.model import COIN
from simulator.world import World
from support import workload

_SECONDS_MAX = 120  # of virtual time, of which a run takes a few
_PAYMENTS = 4
_PAYER = """
    state paying [start] {
        -> { = ctx.paid = 0; }
        @pay { charge ctx.paid; = ctx.paid += 1; }
    }
"""


def simulate(seed, trap=None):
    """Returns the world as it ended. A failure says how to repeat it."""
    random = Random(seed)
    with (
        workload.small_steps(),
        workload.any_tuning(random),
        mock.patch.object(secrets, "token_hex", lambda size: random.randbytes(size).hex()),
        mock.patch.object(logging.getLogger("foldbox.streams.owner"), "disabled", True),
        mock.patch.object(logging.getLogger("foldbox.streams.courier"), "disabled", True),
    ):
        try:
            return loop.run(_run(random, trap))
        except BaseException as error:
            error.add_note(f"To repeat this run: simulate(seed={seed}, trap={trap})")
            raise


async def _run(random, trap):
    world = World(random, trap)
    callers = Callers(world)
    try:
        with _coins(lambda _: random.random() < 0.5):
            await _live(world, callers)
        with _coins(unlucky_coins(world).__contains__):
            audit(world, callers)
    finally:
        await world.stop()
    return world


async def _live(world, callers):
    greeting = asyncio.create_task(callers.greet())
    try:
        async with asyncio.timeout(_SECONDS_MAX):
            await _start_family(callers)
            users = _pay(callers), callers.publish(12), *(callers.call(16) for _ in range(3))
            await asyncio.gather(*users)
            world.is_calm = True
            await asyncio.sleep(1)  # for the requests still on their way, and the last timers
            await callers.look_everywhere()
            await _settle(world, callers)
    except TimeoutError:
        raise Violation("the partitions never settled") from None
    finally:
        greeting.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await greeting


async def _start_family(callers):
    """A parent whose timer makes three children, each of which reports back once."""
    launch = {"op": "machine.launch", "key": "family", "graph": "parent"}
    go = {"op": "machine.trigger", "key": "family", "trigger": "go"}
    for command in *workload.definitions(), launch, go:
        await callers.insist([command | {"id": command["op"]}])


async def _pay(callers):
    """A machine that calls an outside service once for each trigger."""
    await callers.insist([{"op": "graph.define", "key": "payer", "source": _PAYER, "id": "define"}])
    await callers.insist(
        [{"op": "machine.launch", "key": "payer", "graph": "payer", "id": "launch"}]
    )
    for number in range(_PAYMENTS):
        pay = {"op": "machine.trigger", "key": "payer", "trigger": "pay", "id": str(number)}
        await callers.insist([pay])
        await asyncio.sleep(0.1)


async def _settle(world, callers):
    for key, field, goal in ("family", "heard", 3), ("payer", "paid", _PAYMENTS):
        count = 0
        while count < goal or not all(map(_is_settled, world.topics)):
            await asyncio.sleep(0.2)
            machine = await callers.read(MachineGet(key=key))
            require(machine, f"the {key} is gone")
            count = machine.ctx[field]
        require(count == goal, f"the {key} has {field} {count} times, and not {goal}")
    require({call[0] for call in world.calls} == set(range(_PAYMENTS)), "a call was never made")


def _is_settled(topics):
    """The whole log is checkpointed, and no message or sweep is waiting."""
    return topics.checkpoints[-1].progress.offset == topics.end and not any(
        address.startswith(("y!letter ", "y!job ")) for address in topics.rows()
    )


def _coins(is_unlucky):
    add = FOLDS[SetAdd]

    def toss(step, command):
        if command.element == COIN:
            step.unrepeatable = True
            if is_unlucky(command.id):
                raise Rejected("unlucky", "the coin fell the other way")
        return add(step, command)

    return mock.patch.dict(FOLDS, {SetAdd: toss})
