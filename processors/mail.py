"""Messages between partitions, folded once and in order.

A message is a row in its source's outbox, numbered per target. The source appends it to the
target's log, again after any doubt, and the target takes only the next number.
"""

from foldbox.processors.registry import folds
from foldbox.processors.step import Step
from foldbox.schemas.base import APPLIED, NO_CHANGE, Verdict
from foldbox.schemas.codec import decode_item
from foldbox.schemas.names import number
from foldbox.schemas.system import Acknowledge, Deliver, Inbox, Letter, Outbox


@folds(Deliver)
def deliver(step: Step, message: Deliver) -> Verdict:
    inbox = step.shared.get(Inbox, number(message.source)) or Inbox()
    if message.number != inbox.taken + 1:
        return NO_CHANGE
    step.shared.put(Inbox(message.number), number(message.source))
    step.after_verdict.append(decode_item(bytes(message.command)))
    return APPLIED


@folds(Acknowledge)
def acknowledge(step: Step, receipt: Acknowledge) -> Verdict:
    name = number(receipt.target)
    outbox = step.shared.get(Outbox, name)
    if outbox is None or not outbox.acknowledged < receipt.number <= outbox.sent:
        return NO_CHANGE
    for delivered in range(outbox.acknowledged + 1, receipt.number + 1):
        step.shared.delete(Letter, f"{name} {number(delivered)}")
    outbox.acknowledged = receipt.number
    step.shared.put(outbox, name)
    return APPLIED
