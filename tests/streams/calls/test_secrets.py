import base64
import html
import json
import logging
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

import foldbox
from foldbox import Secret
from foldbox.streams.calls.redaction import Redactor
from foldbox.streams.store import Store
from support.calls import outcome, start

CORE = "4f9c1e77"
VALUE = f'sk/{CORE}+"<é9'
SEND = "(ctx.url + '/?k=' + secret('PAY'), 'POST', [secret('PAY')], { T: 'B ' + secret('PAY') })"


@pytest.fixture
def db(connect, site, other_site, caplog, tmp_path):
    """Afterwards it checks that the secret is in no row, logged command or log line."""
    caplog.set_level(logging.DEBUG)
    secrets = {"PAY": Secret(VALUE, to=site.url), "OWN": Secret(VALUE, to="action:own")}
    with connect(site.url, other_site.url, secrets=secrets) as db:
        yield db
    store = Store(next((tmp_path / "data").rglob("CURRENT")).parent)
    stored = b"".join(key + value for key, value in store.db.items())
    store.close()
    assert b"machine.answer" in stored
    assert CORE.encode() not in stored
    assert not any(CORE in record.getMessage() for record in caplog.get_records("call"))


@pytest.mark.parametrize("action", ["http", "getJSON"])
@pytest.mark.parametrize("status", [200, 400])
def test_a_secret_is_sent_and_its_echo_is_not_kept(db, site, action, status):
    site.reply = lambda seen: (status, {seen.path: [seen.body.decode(), seen.headers["T"]]})
    assert json.dumps(outcome(db, action + SEND, url=site.url)).count("[secret PAY]") == 3
    assert json.loads(site.requests[0].body) == [VALUE]
    assert site.requests[0].path == f"/?k={quote(VALUE, safe='')}"


def test_nor_is_its_echo_to_a_later_call(db, site):
    site.reply = lambda _: (200, VALUE)
    assert outcome(db, "getJSON(ctx.url)", url=site.url)["result"] == "[secret PAY]"


def test_a_long_failure_is_cut_only_after_secrets_are_out(db, site):
    site.reply = lambda _: (400, (" " * 16_372 + VALUE * 9).encode())
    assert outcome(db, "http" + SEND, url=site.url)["failure"]["body"].strip() == "[secret PAY]"


def test_it_goes_to_no_other_destination_even_a_listed_one(db, site, other_site):
    site.reply = lambda _: (307, b"", {"Location": other_site.url})
    foldbox.action("other")(lambda _: pytest.fail("it was called"))
    for call, url in [
        ("http" + SEND, other_site.url),
        ("http" + SEND, site.url),
        ("http(ctx.url, 'POST', secret('OWN'))", other_site.url),
        ("other(secret('OWN'))", None),
    ]:
        assert "tied to another destination" in outcome(db, call, url=url)["failure"]["message"]
    assert not other_site.requests


def test_an_unknown_secret_is_named(db, site):
    failure = outcome(db, "http(ctx.url, 'POST', secret('NOPE'))", url=site.url)["failure"]
    assert "no secret NOPE" in failure["message"]


def test_an_action_that_raises_with_its_secret_leaks_nothing(db, caplog):
    @foldbox.action
    def own(token):
        raise KeyError(token)

    failure = outcome(db, "own(secret('OWN'))")["failure"]
    assert failure["message"] == "KeyError: '[secret OWN]'"
    assert "raise KeyError(token)" in caplog.text


def test_settings_do_not_show_a_secret():
    assert CORE not in repr(foldbox.Calls(secrets={"A": Secret(VALUE, to="action:a")}))


@given(st.text(st.characters(codec="utf-8", exclude_categories=["C", "Z"]) | st.just(" ")))
def test_every_usual_spelling_is_found(tail):
    redactor = Redactor({"S": (secret := CORE + tail)})
    spellings = str, quote, quote_plus, html.escape, json.dumps, repr
    for spell in spellings:
        assert CORE not in redactor.text(spell(secret))
        assert CORE not in redactor.text(spell(spell(secret)))


@pytest.mark.parametrize("user", ["", "a", "ab"])
def test_a_login_in_base64_is_found(user):
    header = base64.b64encode(f"{user}:{VALUE}".encode()).decode()
    assert len(Redactor({"S": VALUE}).text(header).replace("[secret S]", "")) <= 8


@pytest.mark.parametrize(
    ("secret", "echo"),
    [
        ("https://hooks.test/in/4f9c1e77", "/in/4f9c1e77"),
        ("https://hooks.test/?token=4f9c1e774f9c1e77&v=1", "4f9c1e774f9c1e77"),
        ("amqp://shop:4f%409c@mq.test/orders", "4f@9c"),
        ("Bearer 4f9c1e774f9c1e77", "4f9c1e774f9c1e77"),
    ],
)
def test_the_part_that_a_server_picks_out_is_found(secret, echo):
    assert Redactor({"S": secret}).text(f"orders: no {echo}") == "orders: no [secret S]"


def test_a_number_is_found_and_other_data_is_left_alone():
    assert Redactor({"S": "90210"}).value([90210, 1.5, True]) == ["[secret S]", 1.5, True]


def test_an_echo_is_not_kept_when_a_redirect_led_to_the_secrets_destination(db, site, other_site):
    other_site.reply = lambda _: (307, b"", {"Location": site.url})
    site.reply = lambda _: (200, {"earlier": VALUE})
    assert outcome(db, "getJSON(ctx.url)", url=other_site.url)["result"] == {
        "earlier": "[secret PAY]"
    }


def test_a_result_that_redaction_makes_too_large_fails_the_call(connect, site):
    site.reply = lambda _: (200, b"hush " * 40_000)
    with connect(site.url, secrets={"LONG_NAME" * 7: Secret("hush", to=site.url)}) as db:
        ctx = start(db, "http(ctx.url)", url=site.url).wait(seconds=5).ctx
    assert "larger than" in ctx["failure"]["message"]
