"""`foldbox verify`: are the tables what the command log says they should be?"""

from typing import TYPE_CHECKING, Annotated

import typer

from foldbox.cli.kit import options, output, stores
from foldbox.cli.kit.exits import Exit, fail

if TYPE_CHECKING:
    from foldbox.streams.tools.sites import Address

_VALUE_CHARS_MAX = 300


@stores.named
def verify(
    store: "Address",
    app: options.App = None,
    limit: Annotated[int, typer.Option(min=0, help="How many differences to print.")] = 100,
    json: options.AsJson = False,
) -> None:
    """Replay the command log, and compare every row with the tables. Workers may be running.

    Exits with 1 if a row differs. In a pipe: one JSON line for each difference, then the totals.
    """
    options.load_app(app)
    totals = stores.run(_verify(store, limit, output.wants_json(json)))
    if output.wants_json(json):
        output.write_json(totals)
    if skipped := totals["skipped"]:
        output.note(f"commands skipped, since they were parked for a bug: {skipped:,}")
    if differences := totals["differences"]:
        fail(f"{differences:,} of {totals['rows']:,} rows differ from the replay", Exit.REFUSED)
    output.note(f"all {totals['rows']:,} rows match a replay of {totals['offsets']:,} offsets")


async def _verify(store: "Address", limit: int, json: bool) -> dict[str, int]:
    from foldbox.streams.tools import verify
    from foldbox.streams.tools.sites import open_site

    totals = dict.fromkeys(("partitions", "offsets", "rows", "skipped", "differences"), 0)
    async with open_site(store) as site:
        async for found in verify.verify(site, output.progress):
            if isinstance(found, verify.Verified):
                totals["partitions"] += 1
                totals["offsets"] += found.end - found.start
                totals["rows"] += found.rows
                totals["skipped"] += found.skipped
                continue
            totals["differences"] += 1
            if totals["differences"] > limit:
                continue
            if json:
                output.write_json(found)
                continue
            place = f"{found.table}, partition {found.partition}"
            print(f"{found.kind}: {output.printable(found.row)} ({place})")
            for side, value in ("stored  ", found.stored), ("replayed", found.replayed):
                if value is not None:
                    print(f"  {side} {output.as_json(value)[:_VALUE_CHARS_MAX]}")
    return totals
