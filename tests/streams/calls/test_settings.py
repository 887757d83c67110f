import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import foldbox
from foldbox.streams.calls.attempts import CallFailed
from foldbox.streams.calls.destinations import Destination, origin_of, parse_url
from support.calls import outcome, start
from support.hosts import Server, run_cli

CALL = "http(ctx.url, 'GET', null, { Token: secret('PAY') })"


@pytest.mark.parametrize(
    ("pattern", "url", "covered"),
    [
        ("https://pay.test", "HTTPS://PAY.test:443/a?b", True),
        ("https://pay.test/", "https://user:word@pay.test", True),
        ("https://pay.test", "http://pay.test", False),
        ("https://pay.test", "https://pay.test:8443", False),
        ("https://pay.test", "https://pay.test.other.test", False),
        ("https://pay.test", "https://pay.test@other.test", False),
        ("https://pay.test", "https://other.test#@pay.test", False),
        ("https://*.pay.test", "https://eu.pay.test", True),
        ("https://*.pay.test", "https://repay.test", False),
        ("https://bücher.test", "https://xn--bcher-kva.test", True),
        ("http://[::1]:81", "http://[::1]:81/a", True),
        ("amqp://mq.test", "amqp://mq.test:5672/", True),
        ("https://pay.test/v1/", "https://pay.test/v1", True),
        ("https://pay.test/v1", "https://pay.test/v1/a..b", True),
        ("https://pay.test/v1", "https://pay.test/v10", False),
        ("https://pay.test/v1", "https://pay.test/v1/../admin", False),
        ("https://pay.test/v1", "https://pay.test/v1/%2e%2E%2fadmin", False),
        ("https://pay.test/v1", "https://pay.test/v1/..;/admin", False),
    ],
)
def test_what_a_destination_covers(pattern, url, covered):
    assert Destination.parse(pattern).covers(parse_url(url)) is covered


@pytest.mark.parametrize(
    "url", ["", "pay.test", "file:///a", "http://", "http://a:x", "http://a b"]
)
def test_what_is_no_url(url):
    with pytest.raises(CallFailed, match="not valid"):
        parse_url(url)


@given(st.lists(st.sampled_from([*"/\\:@[]?#%. \t*é℀a1", "::1", "pay.test"])).map("".join))
def test_any_url_is_refused_or_goes_to_the_host_that_was_checked(rest):
    with contextlib.suppress(CallFailed):
        url = parse_url(f"https://{rest}")
        if Destination.parse("https://pay.test").covers(url):
            assert (url.raw_host, url.port, origin_of(url)) == ("pay.test", 443, "https://pay.test")
        assert not re.search(r"[^!-~]", url.raw_path_qs)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"ALLOW": "pay.test"}, "write it like"),
        ({"ALLOW": "https://a.test, *"}, "number 2"),
        ({"ALLOW": "https://a.test/*"}, "path's start"),
        ({"ALLOW": "amqp://user:hunter2@mq.test"}, "no login"),
        ({"SECRET": "PAY=hunter2"}, "NAME=DESTINATION"),
        ({"SECRET": "PAY=https://a.test"}, "set FOLDBOX_SECRET_PAY"),
        ({"SECRET": "PAY=https://*.a.test", "SECRET_PAY": "hunter2"}, "one host"),
        ({"CALL_CONCURRENCY": "many"}, "whole number"),
    ],
)
def test_a_bad_setting_is_named_and_no_password_shown(monkeypatch, tmp_path, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(f"FOLDBOX_{name}", value)
    with pytest.raises(foldbox.StoreError, match=cause) as refusal:
        foldbox.connect(tmp_path)
    assert "hunter2" not in str(refusal.value)


def variables_for(site):
    return {
        "FOLDBOX_ALLOW": f"https://pay.test, {site.url}",
        "FOLDBOX_SECRET": f"PAY={site.url}",
        "FOLDBOX_SECRET_PAY": "hunter2\n",
    }


def test_a_folder_takes_its_settings_from_variables(monkeypatch, tmp_path, site):
    for name, value in variables_for(site).items():
        monkeypatch.setenv(name, value)
    with foldbox.connect(tmp_path) as db:
        outcome(db, CALL, url=site.url)
    assert site.requests[0].headers["Token"] == "hunter2"


@pytest.mark.parametrize("by_flags", [False, True])
def test_serve_takes_them_from_variables_or_flags(tmp_path, site, by_flags):
    flags = ["--allow", site.url, "--secret", f"PAY={site.url}"] if by_flags else []
    env = {"FOLDBOX_SECRET_PAY": "hunter2"} if by_flags else variables_for(site)
    with Server(tmp_path / "data", *flags, env=env) as server, foldbox.connect(server.url) as db:
        outcome(db, CALL, url=site.url)
    assert site.requests[0].headers["Token"] == "hunter2"


def test_an_address_takes_no_settings_for_calls(site):
    with pytest.raises(foldbox.StoreError, match="for a folder"):
        foldbox.connect(site.url, calls=foldbox.Calls())


def test_opening_a_folder_without_its_settings_fails_no_pending_call(connect, tmp_path, site):
    with connect(concurrency=0) as db:
        key = start(db, "http(ctx.url)", url=site.url).key
    assert run_cli("get", "machines", key, "--from", tmp_path / "data").returncode == 0
    with connect() as db:
        assert "failure" in outcome(db, "http(ctx.url)", url=site.url)  # a later one, in its lane
    assert connect(site.url).machine(key).wait().ctx["result"] == '{"ok": true}'
    assert len(site.requests) == 1
