import collections
import contextlib
import json
import random
import runpy
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import pytest

import foldbox
from support.hosts import Cluster, Server, clean_env, wait_for
from support.rabbit import PASSWORD, USER

FOLDER = Path(__file__).parents[2] / "examples" / "orders"
TOKEN = "tok-51b7e0"
ENDS = {"good": "shipped", "flaky": "shipped", "empty": "declined", "slow": "refunded"}


def define_graphs(db):
    for name in "shipment", "order":
        assert db.graph(name).define((FOLDER / f"{name}.graph").read_text()).ok


@pytest.fixture
def payments():
    with runpy.run_path(FOLDER / "payments.py")["Payments"](TOKEN) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def variables(payments, rabbit):
    rabbit.bind("orders")
    rabbit.take("orders")
    return {
        "PYTHONPATH": str(FOLDER),
        "FOLDBOX_ALLOW": f"{payments.url},{rabbit.origin}",
        "FOLDBOX_SECRET": f"PAYMENTS={payments.url},BROKER={rabbit.origin}",
        "FOLDBOX_SECRET_PAYMENTS": TOKEN,
        "FOLDBOX_SECRET_BROKER": rabbit.origin.replace("//", f"//{USER}:{quote(PASSWORD, '')}@"),
    }


def test_the_script_prints_what_the_readme_says(tmp_path, payments, variables):
    command = [sys.executable, FOLDER / "shop.py", tmp_path, payments.url]
    printed = subprocess.check_output(command, env=clean_env(**variables), text=True)
    assert f"```text\n{printed}```" in (FOLDER / "README.md").read_text()


def test_a_charge_that_never_gets_an_answer_is_left_for_a_person(sandbox):
    define_graphs(sandbox)
    sandbox.fake("getJSON", takes=timedelta(days=9))
    order = sandbox.machine("o")
    order.launch("order", {"deadline_ms": 60_000, "payments": "https://pay.test"})
    sandbox.advance(days=3)
    assert (order.get().state, order.get().status) == ("unpaid", "active")
    assert [call.idempotency_key for call in sandbox.calls] == [
        sandbox.calls[0].idempotency_key
    ] * 9


@contextlib.contextmanager
def workers_of(host, request, folder, variables):
    if host == "folder":
        with Server(folder / "data", "--app", "shop", env=variables) as server:
            yield [server]
    else:
        flags = "--app", "shop", "--session-timeout-ms", 2000
        with Cluster(folder, request.getfixturevalue("brokers"), *flags, env=variables) as cluster:
            yield cluster.workers


def place_orders_while_killing(db, workers, payments, cards, dice):
    """Each kill comes while some of a round's orders have been charged and others have not."""
    keys, size = list(cards), len(cards) // 4
    for first in range(0, len(keys), size):
        launches = []
        for key in keys[first : first + size]:
            deadline_ms = 200 if cards[key] == "slow" else 600_000
            ctx = {"amount": 5, "card": cards[key], "deadline_ms": deadline_ms}
            launches.append(
                foldbox.draft.machine(key).launch("order", ctx | {"payments": payments.url})
            )
        assert all(result.ok for result in db.batch(launches))
        moment = first + dice.randrange(1, size)
        wait_for(lambda moment=moment: len(payments.keys) >= moment)
        dice.choice(workers).restart(kill=True)


@pytest.mark.parametrize("host", ["folder", "kafka"])
def test_a_thousand_orders_survive_kills_with_one_key_each(
    host, request, tmp_path, payments, rabbit, variables
):
    dice, late = random.Random(6), threading.Event()
    deck = ["slow"] * 20 + ["empty"] * 50 + ["flaky"] * 130 + ["good"] * 800
    cards = {f"order-{n}": card for n, card in enumerate(dice.sample(deck, len(deck)))}
    payments.dawdle = late.wait

    with (
        workers_of(host, request, tmp_path, variables) as workers,
        foldbox.connect(workers[0].url) as db,
    ):
        define_graphs(db)
        place_orders_while_killing(db, workers, payments, cards, dice)
        wait_for(lambda: len(list(db.machines("order", state="overdue"))) == 20)
        late.set()
        wait_for(lambda: not any(db.machines("order", status="active")))
        assert {each.key: each.state for each in db.machines("order")} == {
            key: ENDS[card] for key, card in cards.items()
        }
        assert len(list(db.machines("shipment"))) == 930
        shipped = [key for key, card in cards.items() if ENDS[card] == "shipped"]
        for key in dice.sample(shipped, 50):
            ctx = db.machine(key).get().ctx
            assert db.get("records", key)["entities"] == {"1": {"amount": 5}}
            assert [entry.body for entry in db.log(ctx["audit"]).subtree()] == [
                f"paid by {ctx['charge']}, invoice {key}/1"
            ]

    assert {key: len(set(seen)) for key, seen in payments.keys.items()} == dict.fromkeys(cards, 1)
    assert sorted(payments.charges.values()) == sorted(k for k in cards if cards[k] != "empty")
    assert sorted(payments.refunds.values()) == sorted(
        f"ch_{payments.keys[key][0]}" for key in cards if cards[key] == "slow"
    )
    repeated = [key for key, seen in payments.keys.items() if cards[key] != "flaky" and seen[1:]]
    assert repeated, "no kill caught a call in flight"

    notices = collections.defaultdict(set)
    for message in rabbit.take("orders"):
        notices[json.loads(message.body)["order"]].add((message.message_id, message.body))
    assert {key: len(distinct) for key, distinct in notices.items()} == dict.fromkeys(shipped, 1)
    assert not any(TOKEN in worker.log.read_text() for worker in workers)
