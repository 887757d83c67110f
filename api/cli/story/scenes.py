"""One order's way through the five tables. All that is shown is what the store answered."""

import time
from importlib import resources
from typing import Final

from rich.text import Text

from foldbox.cli.kit import output
from foldbox.cli.story.worker import Worker
from foldbox.client.clients import Client, TableName
from foldbox.client.result import Conflict
from foldbox.handles.tables import draft
from foldbox.schemas.base import Command
from foldbox.schemas.errors import StoreError

ORDER: Final = "order-1042"
_SETTLED: Final[tuple[TableName, ...]] = ("sets", "boxes", "records", "logs")


def tell(db: Client, worker: Worker) -> None:
    a_minute_ago = time.time_ns() // 1_000_000 - 60_000
    _fill_the_cart(db, a_minute_ago)
    _choose_delivery(db, a_minute_ago)
    _ask_for_help(db)
    _reserve_stock(db)
    payment = _pay(db)
    _crash(db, worker, payment)


def _fill_the_cart(db: Client, start: int) -> None:
    _scene("Sets", "the last write wins, whenever it arrives")
    cart = db.set(ORDER)
    _step("The laptop adds tea", cart.add("tea", at=start + 1).outcome)
    _step("The laptop adds a teapot", cart.add("teapot", at=start + 3).outcome)
    _step("An older removal of the teapot arrives", cart.remove("teapot", at=start + 2).outcome)
    _step("The cart holds", list(cart.members()))


def _choose_delivery(db: Client, start: int) -> None:
    _scene("Boxes", "offline edits fold in by their time")
    delivery = db.box(ORDER)
    laptop = delivery.modify(["store", "speed", "express"], at=start + 5)
    _step("The laptop picks express", laptop.outcome)
    phone = delivery.modify(["merge", {"speed": "slow", "gift": True}], at=start + 4)
    _step("The phone had picked slow, as a gift", phone.outcome)
    _step("The delivery is", delivery.value())


def _ask_for_help(db: Client) -> None:
    _scene("Logs", "a conversation that branches")
    chat = db.log(db.logs(ORDER).alloc("help").log)
    (question,) = chat.append("When?").ids
    _step("One question gets two answers", chat.append("Soon.", "Friday.", below=question).outcome)
    _step("The newest branch reads", [entry.body for entry in chat.last(2)])


def _reserve_stock(db: Client) -> None:
    _scene("Records", "compare-and-swap")
    stock = db.records("warehouse")
    stock.put("teapot", {"left": 1})
    _step("This order takes the last teapot", stock.cas("teapot", "left", 1, 0).outcome)
    try:
        outcome = stock.cas("teapot", "left", 1, 0).outcome
    except Conflict as conflict:
        outcome = conflict.result.outcome
    _step("Another order wants it too", outcome)


def _pay(db: Client) -> Command:
    _scene("Machines", "a workflow with a timer")
    db.graph("order").define(resources.files(__package__).joinpath("order.graph").read_text())
    _step("The order starts", db.machine(ORDER).launch("order").state)
    steps = [
        draft.machine(ORDER).trigger("pay", {"amount": 42}),
        draft.records(ORDER).counter("payments", "receipt", "number"),
    ]
    payment = draft.atomic(ORDER, steps, id="payment-1")
    _step("It is paid and gets a receipt, as one", db.apply(payment).check().outcome)
    return payment


def _crash(db: Client, worker: Worker, payment: Command) -> None:
    before, pid = [db.get(table, ORDER) for table in _SETTLED], worker.pid
    worker.kill()
    _scene("A crash", "nothing is lost, and nothing happens twice")
    _step("kill -9, with the packing timer set", f"process {pid} is gone")
    worker.start()
    _step("A new worker opens the folder", f"process {worker.pid}")
    _step("The payment is sent again", db.apply(payment).check().outcome)
    _step("Payments counted", db.records(ORDER).counters()["payments"])
    if [db.get(table, ORDER) for table in _SETTLED] != before:
        raise StoreError("the order is not as it was before the crash; please report this")
    _step("Cart, delivery, chat and receipt", "as before")
    _step("The timer has fired, so the order is", db.machine(ORDER).wait("shipped").state)


def _scene(title: str, point: str) -> None:
    output.console().print(Text.assemble("\n", (title, "bold"), f": {point}"))


def _step(what: str, answer: object) -> None:
    line = Text.assemble(f"  {what:<41}", (output.cell(answer), "cyan"))
    output.console().print(line, soft_wrap=True)
