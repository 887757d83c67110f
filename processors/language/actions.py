"""The names that the language knows. Any other action is one of the user's own, in Python."""

from typing import Final, NamedTuple


class Signature(NamedTuple):
    least: int
    most: int
    usage: str


FUNCTIONS: Final = {
    "exist": Signature(1, 1, "exist(value)"),
    "now": Signature(0, 0, "now()"),
    "key": Signature(0, 0, "key()"),
    "encodeURIComponent": Signature(1, 1, "encodeURIComponent(value)"),
    "secret": Signature(1, 1, 'secret("NAME")'),
}

# These are part of the step. Every other action is an outside call, which the step waits for.
IMMEDIATE: Final = {
    "trigger": Signature(1, 2, "trigger name, payload?"),
    "startTimer": Signature(2, 3, "startTimer name, interval, options?"),
    "stopTimer": Signature(1, 1, "stopTimer name"),
    "createContext": Signature(2, 4, "createContext label, graph, values?, version?"),
    "triggerParent": Signature(1, 2, "triggerParent name, payload?"),
    "apply": Signature(1, 1, "apply command"),
}

# The first argument of each is a URL.
NETWORK: Final = {
    "http": Signature(1, 4, "http url, method?, body?, headers?"),
    "getJSON": Signature(1, 4, "getJSON url, method?, body?, headers?"),
    "amqp": Signature(4, 4, "amqp url, exchange, key, message"),
}

BUILT_IN: Final = IMMEDIATE | NETWORK
