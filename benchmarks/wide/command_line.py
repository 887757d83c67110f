"""The `foldbox` command, each time from its start to its exit."""

import msgspec

import foldbox
from benchmarks.wide import shop
from benchmarks.wide.trial import expect


def on_folder(trial):
    size = trial.size
    with trial.rig.folder() as path:

        def run(work, words, items=None):
            return trial.process(work, ["-m", "foldbox", *words.split()], path, items)

        with foldbox.connect(path / "store") as db:
            commands = shop.everything(db, size)
        (path / "in.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(commands))
        run("apply", "apply in.jsonl --to store", len(commands))
        for _ in range(2):  # the second run finds the store at rest
            run("--help", "--help")
            run("get a small key", f"get sets {shop.key(0)} --from store")
        run("get the large key", f"get records {shop.BIG} --from store", size)
        expect(run("keys", "keys sets --from store", size).count("\n"), size + 1)
        run("history, indexing", f"history {shop.key(0)} --from store", len(commands))
        tools(trial, path, ["--data", "store"], ["--data", "copy"])
        run("trim", "trim --keep 0 --data store", len(commands))


def tools(trial, path, store, copy):
    """`store` and `copy` are the flags that name the filled store and a new one."""
    for work, *words in (
        ("verify", *store),
        ("export", "backup.jsonl", *store),
        ("import", "backup.jsonl", *copy),
    ):
        trial.process(work, ["-m", "foldbox", work, *words], path, 10 * trial.size)
