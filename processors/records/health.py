"""The health flag. A reused sha drops it, it blocks nothing, and only a command raises it again."""

from foldbox.processors.registry import folds, reads
from foldbox.processors.step import Step, View
from foldbox.schemas.base import APPLIED, Listing, Verdict
from foldbox.schemas.records import HealthReset, RecordResetHealth, ReusedShas, ShaReuse, ShaReused


@folds(ShaReused)
def note_reuse(step: Step, command: ShaReused) -> Verdict:
    earlier = step.shared.get(ShaReuse)
    count = earlier.count + 1 if earlier else 1
    step.shared.put(ShaReuse(count, command.under, step.position, step.now))
    return APPLIED


@folds(RecordResetHealth)
def reset_everywhere(step: Step, _: RecordResetHealth) -> Verdict:
    step.broadcast(HealthReset())
    return APPLIED


@folds(HealthReset)
def reset(step: Step, _: HealthReset) -> Verdict:
    step.shared.delete(ShaReuse)
    return APPLIED


@reads(ReusedShas)
def reused(view: View, query: ReusedShas) -> Listing:
    reuse = view.shared.get(ShaReuse)
    if reuse and reuse.position > (query.after or ""):
        return Listing([(reuse.position, reuse)], None)
    return Listing([], None)
