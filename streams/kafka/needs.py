"""What a store needs of a Kafka cluster: its topics' settings, and a worker's rights."""

from typing import Final, NamedTuple

from foldbox.schemas.base import TABLE_LETTERS

PARTITIONS_DEFAULT: Final = 8
_DAY_MS: Final = 86_400_000
BATCH_BYTES: Final = 1_048_588

# What correctness rests on, and is checked. Operators may change the defaults.
REQUIRED: Final[dict[str, dict[str, str]]] = {
    "commands": {"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime"},
    **{table: {"cleanup.policy": "compact"} for table in TABLE_LETTERS},
    "base": {"cleanup.policy": "compact"},
    "results": {"cleanup.policy": "delete"},
    "dead-letters": {"cleanup.policy": "delete"},
}
_DEFAULTS: Final[dict[str, dict[str, int]]] = {
    "commands": {"retention.ms": -1, "retention.bytes": -1},
    **{
        table: {
            "delete.retention.ms": 7 * _DAY_MS,
            "segment.ms": _DAY_MS,
            "segment.bytes": 128 << 20,
        }
        for table in (*TABLE_LETTERS, "base")
    },
    "results": {"retention.ms": 7 * _DAY_MS},
    "dead-letters": {"retention.ms": 30 * _DAY_MS},
}


def settings(replicas: int) -> dict[str, dict[str, str]]:
    """The settings that each topic is made with, by its name within the namespace."""
    common = {
        "min.insync.replicas": min(replicas, 2),
        "unclean.leader.election.enable": "false",
        "max.message.bytes": BATCH_BYTES,
    }
    return {
        name: {key: str(value) for key, value in (required | _DEFAULTS[name] | common).items()}
        for name, required in REQUIRED.items()
    }


class Right(NamedTuple):
    resource: str
    name: str
    pattern: str
    operations: tuple[str, ...]


def rights(namespace: str) -> list[Right]:
    """The ACLs of a worker. `Delete` on the command topic is for trimming it."""
    return [
        *(
            Right("topic", f"{namespace}.{name}", "literal", ("Read", "Write", "DescribeConfigs"))
            for name in REQUIRED
        ),
        Right("topic", f"{namespace}.commands", "literal", ("Delete",)),
        Right("group", namespace, "literal", ("Read",)),
        Right("transactional-id", f"{namespace}.partition-", "prefixed", ("Write",)),
    ]
