"""The events of a stored box, in stamp order."""

from collections.abc import Iterator

from foldbox.processors.boxes.events import Entry, entry_of
from foldbox.processors.step import View
from foldbox.schemas import limits
from foldbox.schemas.boxes import BoxEvent, BoxHeader


def page(view: View, box: BoxHeader, after: str, limit: int) -> list[Entry]:
    """The events after a stamp, as many as one step should take. Empty only at the end."""
    prefix = f"{box.epoch} "
    rows = view.scan(
        BoxEvent, prefix, limit=limit, after=prefix + after, bytes_max=limits.page_bytes_max
    )
    entries, changes = [], 0
    for _, event in rows:
        entries.append(entry_of(event))
        changes += len(entries[-1].parsed.changes)
        if changes >= limits.box_changes_max:
            break
    return entries


def since(view: View, box: BoxHeader, after: str) -> Iterator[Entry]:
    while after < box.newest and (entries := page(view, box, after, limits.page_rows_default)):
        yield from entries
        after = entries[-1].stamp
