"""One cart, edited offline on two devices: `python examples/cart.py [FOLDER or URL]`."""

import sys
import tempfile
from datetime import datetime, timedelta

import foldbox
from foldbox import Statebox, ops


def minutes_ago(minutes: int) -> int:
    return Statebox.timestamp(datetime.now() - timedelta(minutes=minutes))


def main(target: str) -> None:
    with foldbox.connect(target) as db:
        cart = db.box(f"cart-{Statebox.entropy()}")
        cart.modify(ops.merge({"tea": 1, "jam": 1}), at=minutes_ago(60))

        # Each device takes a replica, and then loses its connection.
        phone, laptop = cart.replica(), cart.replica()

        phone = phone.modify(ops.update("tea", ops.inc(2)), at=minutes_ago(50))
        laptop = laptop.modify(ops.update("jam", ops.inc(1)), at=minutes_ago(40))
        phone = phone.modify(ops.erase("jam"), at=minutes_ago(30))
        laptop = laptop.modify(ops.update("tea", ops.inc(1)), at=minutes_ago(20))
        laptop = laptop.modify(ops.store("scones", 6), at=minutes_ago(10))
        print("phone, offline: ", phone.value)
        print("laptop, offline:", laptop.value)

        # The phone keeps its replica as text while the app is closed.
        phone = Statebox.from_json(phone.to_json())

        # The laptop comes back first. The phone's edits are older, and still fall into place.
        cart.merge(laptop)
        cart.merge(phone)
        print("merged again:   ", cart.merge(phone).outcome)

        # `sync` sends a replica's own edits, and returns the whole cart to carry on with.
        print("phone, synced:  ", cart.sync(phone).value)
        print("laptop, synced: ", cart.sync(laptop).value)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if len(sys.argv) > 1 else folder)
