import gzip
import json
import ssl
import threading

import pytest
import trustme

import foldbox
from support.calls import Site, outcome
from support.hosts import Server


@pytest.fixture
def call(connect, site):
    db = connect(site.url)
    return lambda *given, **ctx: outcome(db, *given, **{"url": site.url} | ctx)


def test_http_gives_text_and_get_json_gives_data(call):
    assert call("http(ctx.url)")["result"] == '{"ok": true}'
    assert call("getJSON(ctx.url)")["result"] == {"ok": True}


@pytest.mark.parametrize(
    ("body", "kind", "sent"),
    [({"a": 1}, "application/json", b'{"a":1}'), ("a=1", "application/x-www-form", b"a=1")],
)
def test_an_object_goes_as_json_and_a_string_as_a_form(call, site, body, kind, sent):
    call("http(ctx.url, 'post', ctx.body)", body=body)
    (seen,) = site.requests
    assert (seen.method, seen.body) == ("POST", sent)
    assert seen.headers["Content-Type"].startswith(kind)


@pytest.mark.parametrize("method", ["del", "delete", "DELETE"])
def test_delete_works_in_every_spelling(call, site, method):
    call("http(ctx.url, ctx.method)", method=method)
    assert site.requests[0].method == "DELETE"


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ((200, "é".encode("latin-1"), {"Content-Type": "text/plain; charset=latin-1"}), "é"),
        ((200, "\ufeffé".encode(), {"Content-Type": "text/plain; charset=unheard-of"}), "é"),
        ((200, b"\xff"), "\ufffd"),
    ],
)
def test_text_is_decoded_as_the_response_says(call, site, reply, text):
    site.reply = lambda _: reply
    assert call("http(ctx.url)")["result"] == text


def test_an_empty_body_is_null(call, site):
    site.reply = lambda _: (204, b"")
    assert call("getJSON(ctx.url)")["result"] is None


def test_every_attempt_has_the_same_key_and_another_call_has_another(call, site):
    statuses = iter([500, 429, 409, 200, 200])
    site.reply = lambda _: (next(statuses), {})
    assert call("getJSON(ctx.url)", "backoff: 1")["result"] == {}
    call("getJSON(ctx.url)")
    *first, second = [seen.key for seen in site.requests]
    assert first == [first[0]] * 4
    assert second != first[0]
    assert len({seen.port for seen in site.requests}) == 1


@pytest.mark.parametrize(("status", "attempts"), [(402, 1), (409, 1), (503, 3)])
def test_a_failure_brings_its_status_and_body(call, site, status, attempts):
    site.reply = lambda _: (status, {"why": "no"})
    failure = call("getJSON(ctx.url)", "retries: 2, backoff: 1")["failure"]
    assert (failure["status"], failure["body"]) == (status, {"why": "no"})
    assert [seen.key for seen in site.requests] == [failure["idempotencyKey"]] * attempts


def test_a_silent_server_times_out(call, site):
    release = threading.Event()
    site.reply = lambda _: release.wait()
    assert "within 30 ms" in call("http(ctx.url)", "timeout: 30, retries: 0")["failure"]["message"]
    release.set()


def test_a_dropped_connection_is_retried(call, site):
    site.reply = lambda _: (200, 1) if len(site.requests) > 2 else None
    assert call("getJSON(ctx.url, 'POST')", "backoff: 1")["result"] == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, b"<html>"), "not JSON"),
        ((200, b"[" * 100 + b"]" * 100), "nested"),
        ((200, b"[" * 100_000), "not JSON"),
        ((200, b"123456789012345678901234567890"), "64 bits"),
        ((200, b'"\\ud800"'), "not JSON"),
        ((200, b"1" * 300_000), "larger than"),
        ((200, gzip.compress(b" " * 20_000_000), {"Content-Encoding": "gzip"}), "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_response_that_cannot_be_stored_fails_at_once(call, site, reply, cause):
    site.reply = lambda _: reply
    assert cause in call("getJSON(ctx.url)", "retries: 5")["failure"]["message"]
    assert len(site.requests) == 1


def test_a_value_in_a_url_stays_text(call, site):
    call("http(ctx.url + '/o/' + ctx.id + '?q=' + ctx.id)", id="../é;a=@&#?")
    escaped = "..%2F%C3%A9%3Ba%3D%40%26%23%3F"
    assert site.requests[0].path == f"/o/{escaped}?q={escaped}"


@pytest.mark.parametrize(
    "headers", [{"X-Note": "a\r\nX-Admin: 1"}, {"X\nY": "1"}, {"Host": "a"}, {"content-length": 0}]
)
def test_a_header_cannot_become_another(call, site, headers):
    assert "header" in call("http(ctx.url, 'GET', null, ctx.h)", h=headers)["failure"]["message"]
    assert not site.requests


def test_a_graph_may_choose_the_idempotency_key(call, site):
    call("http(ctx.url, 'GET', null, { 'IDEMPOTENCY-KEY': 7, Gone: ctx.absent })")
    assert site.requests[0].headers.get_all("Idempotency-Key") == ["7"]
    assert "Gone" not in site.requests[0].headers


def test_no_cookie_passes_from_one_machine_to_another(call, site):
    site.reply = lambda _: (200, 1, {"Set-Cookie": "session=1"})
    call("http(ctx.url)")
    call("http(ctx.url)")
    assert "Cookie" not in site.requests[1].headers


def test_nothing_may_be_called_by_default(connect, site):
    failure = outcome(connect(), "http(ctx.url)", "retries: 5", url=site.url)["failure"]
    assert failure["message"].startswith(f"{site.url} is not an allowed destination; list it with")
    assert not site.requests


def test_a_redirect_to_an_unlisted_destination_is_not_followed(call, site, other_site):
    site.reply = lambda _: (302, b"", {"Location": other_site.url})
    assert "after a redirect" in call("http(ctx.url)")["failure"]["message"]
    assert not other_site.requests


@pytest.mark.parametrize(("status", "method"), [(301, "POST"), (303, "GET"), (307, "POST")])
def test_a_redirect_to_a_listed_one_leaves_logins_behind(connect, site, other_site, status, method):
    site.reply = lambda _: (status, b"", {"Location": f"{other_site.url}/there"})
    call = "getJSON(ctx.url, 'POST', [1], { Authorization: 'a', 'X-Api-Key': 'b' })"
    assert outcome(connect(site.url, other_site.url), call, url=site.url)["result"] == {"ok": True}
    (seen,) = other_site.requests
    assert (seen.method, seen.path, seen.key) == (method, "/there", site.requests[0].key)
    assert json.loads(seen.body or "null") == ([1] if method == "POST" else None)
    assert not {"Authorization", "X-Api-Key"} & set(seen.headers)


def test_a_loop_of_redirects_ends(call, site):
    site.reply = lambda _: (302, b"", {"Location": "/again"})
    assert "more than 5 redirects" in call("http(ctx.url)")["failure"]["message"]


def test_a_certificate_must_come_from_a_trusted_authority(connect, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(pem := tmp_path / "ca.pem")
    site = Site()
    site.socket = context.wrap_socket(site.socket, server_side=True)
    url = site.url.replace("http", "https")
    trusting = Server(tmp_path / "served", "--allow", url, env={"SSL_CERT_FILE": str(pem)})
    with site, trusting, foldbox.connect(trusting.url) as db:
        failure = outcome(connect(url), "getJSON(ctx.url)", url=url)["failure"]
        assert "certificate verify failed" in failure["message"]
        assert outcome(db, "getJSON(ctx.url)", url=url)["result"] == {"ok": True}
