"""Holds all that the callers were told, and all that was committed, against the logs."""

import json
from collections import Counter, defaultdict

from foldbox.streams.log import Batch
from foldbox.streams.partition import Partition
from simulator.model import Model, commands_in
from support.memory import MemoryShelf


class Violation(AssertionError):
    """The engine has broken a promise."""


def require(holds, complaint):
    if not holds:
        raise Violation(complaint)


def unlucky_coins(world):
    results = (json.loads(result) for topics in world.topics for result in topics.results())
    return {result["id"] for result in results if result.get("code") == "unlucky"}


def audit(world, callers):
    model = Model([topics.records for topics in world.topics], unlucky_coins(world))
    places = _check_logged(world, callers)
    _check_against_model(model, callers)
    _check_mail(model, world)
    _check_calls(world.calls)
    for number in range(len(world.topics)):
        _check_against_replay(world, number, callers, places)


def _check_logged(world, callers):
    """An attempt is in the log once if it was answered, and never if it was turned away."""
    logged = [
        (command.get("actor"), (number, record.offset, item))
        for number, topics in enumerate(world.topics)
        for record in topics.records
        for item, command in enumerate(commands_in(record.value))
    ]
    counts = Counter(actor for actor, _ in logged)
    for actor in callers.answers:
        require(counts[actor] == 1, f"{actor} was answered, and logged {counts[actor]} times")
    for actor in callers.turned_away:
        require(not counts[actor], f"{actor} was told that nothing was written, but is in the log")
    return dict(logged)


def _check_against_model(model, callers):
    for actor, result in callers.answers.items():
        if outcome := model.outcomes.get(actor):
            told = json.loads(result)["outcome"]
            require(told == outcome, f"{actor} was told {result}, and the model says {outcome}")
    for reading in callers.readings:
        allowed = model.values(*reading[:4])
        require(reading.value in allowed, f"{reading} is none of the model's {allowed}")


def _check_mail(model, world):
    """Each target took exactly the messages that the source committed, in their order."""
    require(model.misplaced == model.forwarded, "misplaced commands were lost, doubled or mixed")
    sent = defaultdict(list)
    for source, topics in enumerate(world.topics):
        letters = {a: data for a, data in topics.tables["y"] if data and a.startswith("y!letter ")}
        for address in sorted(letters):
            sent[source, int(address.split()[1][1:])].append(
                json.loads(letters[address])["command"]
            )
    require(sent == model.taken, "the messages taken are not those that were sent")


def _check_calls(calls):
    """A call may repeat, but only under its own key, and it never runs ahead of its checkpoint."""
    require(all(committed for *_, committed in calls), f"a call was made too early: {calls}")
    arguments, keys, _ = map(set, zip(*calls, strict=True))
    require(len(set(calls)) == len(arguments) == len(keys), f"keys and calls differ: {calls}")


def _check_against_replay(world, number, callers, places):
    """One fold of the whole log, with no fault, gives the same bytes."""
    topics = world.topics[number]
    salt = topics.checkpoints[-1].progress.salt
    replay = Partition(MemoryShelf(), number, len(world.topics), salt)
    replay.answers = {}
    list(replay.fold(Batch(0, topics.records, topics.end)))
    for actor, result in callers.answers.items():
        partition, offset, item = places[actor]
        if partition == number:
            again = replay.answers[offset][item]
            require(result == again, f"{actor} was told {result}, and a replay gives {again}")
    whole = replay.cut()
    rows = {address: data for address, data in whole.rows.items() if data}
    differing = sorted(rows.items() ^ topics.rows().items())
    require(not differing, f"the tables differ from a replay in {differing[:4]}")
    published = [result for _, result in whole.results]
    require(topics.results() == published, "the result records differ from a replay's")
    parked = [letter for each in topics.checkpoints for letter in each.dead_letters]
    require(parked == whole.dead_letters, "the dead letters differ from a replay's")
    require(all(each.code != "internal_error" for each in parked), f"a fold has a bug: {parked}")
