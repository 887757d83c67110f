"""The shop's own action, and three orders: one paid, one declined, one paid too late.

README.md says how to run it.
"""

import sys
import uuid
from pathlib import Path

import foldbox


@foldbox.action
def book_parcel(order: str, *, idempotency_key: str) -> str:
    """This may run twice for one order. A real carrier would be given the key, to book once."""
    return f"PARCEL-{idempotency_key[:8]}"


def define_graphs(db: foldbox.Client) -> None:
    for name in "shipment", "order":
        db.graph(name).define(Path(__file__).with_name(f"{name}.graph").read_text("utf-8"))


def main(target: str, payments: str) -> None:
    with foldbox.connect(target) as db:
        define_graphs(db)
        for card, deadline_ms in ("flaky", 60_000), ("empty", 60_000), ("slow", 500):
            order = db.machine(f"order-{uuid.uuid4().hex[:8]}")
            ctx = {"amount": 2500, "card": card, "deadline_ms": deadline_ms, "payments": payments}
            order.launch("order", ctx)
            print(f"{card}: {order.wait().state}")


if __name__ == "__main__":
    main(*sys.argv[1:])
