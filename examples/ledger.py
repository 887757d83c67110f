"""An invoice ledger: gapless numbers, safe retries, and an audit trail that cannot drift.

It runs on a temporary folder. `main` takes a client of a Kafka cluster just as well.
"""

import tempfile

import foldbox
from foldbox import Client, Conflict, Result, draft, sha

SHOP = "shop-1"  # One key: whatever must change together lives under it.


def invoice(db: Client, audit: str, order: str) -> Result:
    """Number an open order and note that in the audit log, or do neither."""
    swap = {"ref": order, "attr": "status", "old": "open", "new": "invoiced"}
    return db.atomic(
        SHOP,
        [
            draft.records(SHOP).transact(
                [
                    {"op": "cas", **swap, "sha": sha(swap)},
                    {"op": "counter", "name": "invoices", "ref": order, "attr": "invoice"},
                ]
            ),
            draft.log(audit).append(f"invoiced {order}"),
        ],
    )


def pay(db: Client, order: str, cents: int) -> int:
    """Book a payment, however many others are doing the same, and return what is still due."""
    paid = db.update(SHOP, order, lambda old: old | {"due": old["due"] - cents})
    return paid["due"]


def main(db: Client) -> None:
    orders = db.records(SHOP)
    orders.unique("invoice")
    audit = db.logs(SHOP).alloc("audit").log
    orders.put("tea", {"status": "open", "due": 1200})
    orders.put("cups", {"status": "cancelled", "due": 0})
    orders.put("kettle", {"status": "open", "due": 4500})

    # The second "tea" is a retry, as after a lost reply. Neither it nor "cups" takes a number.
    for order in ["tea", "tea", "cups", "kettle"]:
        try:
            result = invoice(db, audit, order)
        except Conflict as conflict:
            print(f"{order}: not invoiced, as it is {conflict.result.expected}")
        else:
            number = result.results[0]["numbers"][0]
            print(f"{order}: invoice {number} ({result.outcome})")

    print(f"kettle: {pay(db, 'kettle', 4000)} cents due")
    print("invoice 2:", orders.get({"invoice": 2}))
    print("audit:", [entry.body for entry in db.log(audit).children()])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, foldbox.connect(folder) as db:
        main(db)
