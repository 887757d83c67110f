"""The console in a real browser, on real workers.

Every test also fails on an uncaught error, a breach of the page's policy, or an outside request.
One module holds them all, since Playwright keeps an event loop that async tests cannot share.
"""

import asyncio
import itertools
import json
import re

import pytest
from playwright.sync_api import expect

import foldbox
from support.browser import Tab, chromium
from support.hosts import Db, Deployment, Server, wait_for
from support.serving import opened

MARKUP = '<img src="/markup" onerror="throw 1"><script>throw 2</script>'
BIG = 2**63 - 1
ORDER = """
state unpaid [start] {
    -> { startTimer remind, 3600000; }
    @pay -> paid
    @cancel -> cancelled
    @timer.tick.remind {}
}
state paid { @refund -> unpaid  @ship -> shipped  @cancel -> cancelled }
state shipped [finish] {}
state cancelled [finish] {}
"""
TOKENS = """
[boss]
secret = "boss-secret"
rights = "admin"
[till]
secret = "till-secret"
rights = "read"
prefix = "shop/"
"""
UNREADABLE = [
    b'{"op": "set.ad", "key": "mended", "element": %d}' % BIG,
    MARKUP.encode() + b"\xff",
]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console") / "data"

    async def publish():  # as another producer might, since HTTP would refuse these
        async with opened(folder) as router:
            for record in UNREADABLE:
                await router.host.owners[0].log.append(0, record)

    asyncio.run(publish())
    with Server(folder) as server:
        yield server


@pytest.fixture(scope="module")
def browser(server):  # after `server`, whose set-up needs the thread free of a loop
    with chromium() as browser:
        yield browser


@pytest.fixture
def db(server):
    deployment = Deployment("http", server.url, server)
    with deployment.client:
        yield Db(deployment)


@pytest.fixture
def open_tab(browser):
    tabs = []

    def open_tab(url):
        tabs.append(Tab(browser, url))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.close()
        assert tab.faults == []


@pytest.fixture
def tab(open_tab, server):
    return open_tab(server.url)


def shows(tab, text):
    expect(tab.locator("main")).to_contain_text(text)


def send(tab, text):
    tab.get_by_label("Command", exact=True).fill(text)
    tab.keyboard.press("Control+Enter")


def sign_in(tab, token):
    tab.get_by_label("Token").fill(token)
    tab.keyboard.press("Enter")


def test_the_overview_shows_the_worker_and_plots_its_work(tab, db, server):
    tab.open()
    expect(tab.get_by_role("row").filter(has_text=server.url)).to_contain_text(["ready", "ready"])

    db.batch([{"op": "set.add", "key": db.key(), "element": n} for n in range(500)])

    above_zero = re.compile(r",(?!100\b)\d")
    expect(tab.locator(".commands .line").last).to_have_attribute("d", above_zero)


def test_markup_stays_text_in_every_tab(tab, db):
    key = db.key(MARKUP)
    db.graph(MARKUP).define(f"{ORDER} state odd {{ -> {{ = ctx.x = '<b>bold</b>'; }} }}")
    db.machine(key).launch(MARKUP, ctx={MARKUP: MARKUP})
    db.box(key).modify(["store", MARKUP, MARKUP])
    db.apply({"op": "set.add", "key": key, "element": MARKUP, "id": MARKUP, "actor": MARKUP})
    db.records(key).put(MARKUP, {MARKUP: MARKUP})
    db.log(db.logs(key).alloc(MARKUP).log).append(MARKUP)

    tab.open("keys", table="sets", prefix=db.prefix)
    tab.link(key).click()

    expect(tab.get_by_role("heading", level=1)).to_have_text(key)
    quoted = json.dumps(MARKUP)
    for name, place, text in [
        ("Machine", ".machine", quoted),
        ("Box", ".stack > .card > .json", quoted),
        ("Set", ".rows", quoted),
        ("Records", "tbody", MARKUP),
        ("Logs", ".tree", MARKUP),
        ("History", ".history", f"by {MARKUP}"),
    ]:
        tab.locator(".tabs").get_by_text(name).click()
        expect(tab.locator(place)).to_contain_text(text)
        expect(tab.locator("main :is(img, script)")).to_have_count(0)


def test_the_browser_refuses_to_make_markup_of_a_string(tab):
    tab.open("send")

    refusal = tab.evaluate(
        "try { document.body.innerHTML = '<b>' } catch (error) { error.message }"
    )

    assert "TrustedHTML" in refusal
    wait_for(lambda: tab.title() and tab.faults)  # events arrive only during a call
    assert "TrustedHTML" in tab.faults.pop()  # which shows that other tests would notice


@pytest.mark.parametrize("key", ["..", " a/b?c=%2F#d&e+f 茶🍵\u2028"])
def test_any_key_can_be_opened_and_is_live(tab, db, key):
    tab.open("keys", key=key)
    shows(tab, "This key holds nothing")

    db.set(key).add("first")
    expect(tab.locator(".rows .json").first).to_have_text('"first"')
    db.set(key).add("second")
    expect(tab.locator(".rows .json")).to_have_text(['"first"', '"second"'])


def test_numbers_keep_every_digit_in_both_directions(tab, db):
    key = db.key()
    tab.open("send")

    put = {"op": "put", "id": "e", "set": {"n": [BIG, -BIG, 1.0]}}
    send(tab, json.dumps({"op": "record.transact", "key": key, "ops": [put]}))
    tab.link(key).click()

    expect(tab.locator(".detail .literal")).to_have_text([str(BIG), str(-BIG), "1.0"])
    assert json.dumps(db.get("records", key)["entities"]["e"]) == json.dumps(put["set"])


def test_keys_come_a_page_at_a_time_and_by_keyboard(tab, db):
    keys = [db.key(f"{n:03}") for n in range(120)]
    db.batch([{"op": "set.add", "key": key, "element": 1} for key in keys])
    tab.open("keys", table="sets")
    listed = tab.locator(".keys a")

    tab.keyboard.press("/")
    tab.keyboard.insert_text(db.prefix)
    expect(listed).to_have_text(keys[:50])
    for name in "ArrowDown", "ArrowDown", "Enter":
        tab.keyboard.press(name)
    expect(tab.get_by_role("heading", level=1)).to_have_text(keys[1])
    expect(tab.link(keys[1])).to_be_focused()

    for button, first in ("Next", 50), ("Next", 100), ("Previous", 50):
        tab.button(button).press("Enter")
        expect(listed).to_have_text(keys[first : first + 50])
    tab.get_by_role("searchbox").fill(db.key("none"))
    shows(tab, "No match")


def test_a_log_is_a_tree_whose_longest_branch_runs_straight(tab, db):
    log = db.log(db.logs(db.key()).alloc().log)
    long, short = log.append("long", "short", below=log.append("question").ids[0]).ids
    log.append("aside", below=short)
    chain = [{"body": f"step {n}", "parent": n - 1 if n else None} for n in range(150)]
    db.apply({"op": "log.append", "key": db.key(), "log": log.id, "below": long, "entries": chain})
    rows = """rows => rows.map(row =>
        [row.querySelector('.body').textContent, row.querySelectorAll('.passing').length])"""

    tab.open("keys", key=db.key())
    expect(tab.locator(".entry")).to_have_count(100)
    tab.locator(".detail").get_by_role("button", name="Next").click()
    expect(tab.locator(".entry")).to_have_count(54)
    expect(tab.locator(".tree .root")).to_contain_text(["on another page", "Below #1,"])

    log.append("fork", below=long)
    tab.button("Newest branch").click()
    expect(tab.locator(".entry .body")).to_have_text(["question", "long", "fork"])

    small = db.log(db.logs(db.key("small")).alloc().log)
    small.append("reply", below=small.append("answered", "ignored").ids[0])
    tab.open("keys", key=db.key("small"))
    shows(tab, "ignored")
    lanes = tab.locator(".tree li:has(.entry)").evaluate_all(rows)
    assert lanes == [["ignored", 1], ["answered", 0], ["reply", 0]]


def test_a_machine_shows_its_state_and_timers_and_takes_a_trigger(tab, db):
    db.graph("order").define(ORDER)
    db.machine(db.key()).launch("order")
    tab.open("keys", key=db.key())
    current = tab.locator(".state.current .name")

    expect(current).to_have_text("unpaid")
    expect(tab.get_by_role("row", name="remind")).to_contain_text(re.compile("1 h 0 min|5. min"))
    boxes = [each.bounding_box() for each in tab.locator(".state, .edge rect").all()]
    assert len(boxes) == 9
    assert not any(overlap(a, b) for a, b in itertools.combinations(boxes, 2))

    db.machine(db.key()).trigger("pay")
    expect(current).to_have_text("paid")
    tab.link("ship").click()
    tab.button("Send").click()
    tab.link(db.key()).click()
    expect(current).to_have_text("shipped")
    tab.link("History").click()
    expect(tab.locator(".move").first).to_contain_text("paid → shipped on ship")


def overlap(a, b):
    sides = ("x", "width"), ("y", "height")
    return all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in sides)


def test_of_a_large_graph_the_nearest_states_are_drawn(tab, db):
    ring = [f"state s{n} {'[start]' * (n == 0)} {{ @go -> s{(n + 1) % 900} }}" for n in range(900)]
    db.graph("ring").define("\n".join(ring))
    db.machine(db.key()).launch("ring")

    tab.open("keys", key=db.key())

    shows(tab, "The 30 nearest of 900 states")
    expect(tab.locator(".state.current")).to_have_text("s0")


def test_the_form_explains_what_it_cannot_send_and_asks_before_erasing(tab, db):
    db.set(db.key()).add("tea")
    erase = json.dumps({"op": "erase", "key": db.key()})
    tab.open("send")

    send(tab, "{'op'")
    shows(tab, "This is not JSON")
    send(tab, '[{"op": "set.add", "key": "k"}, 7]')
    expect(tab.locator(".history .badge")).to_have_text(["rejected", "rejected"])
    shows(tab, "element")

    send(tab, erase)
    tab.button("Cancel").click()
    expect(tab.button("Send")).to_be_enabled()
    assert list(db.set(db.key()).members()) == ["tea"]
    send(tab, erase)
    tab.get_by_role("dialog").get_by_role("button", name="Send").click()
    tab.link(db.key()).click()
    shows(tab, "Erased at")


def test_a_command_sent_again_after_a_lost_answer_applies_once(tab, db):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    tab.route("**/v1/commands", lose_the_answer, times=1)
    tab.open("send")

    send(tab, json.dumps({"op": "log.alloc", "key": db.key()}))
    shows(tab, "It may have been applied")
    tab.button("Send").click()

    expect(tab.locator(".history .badge")).to_have_text("duplicate")
    assert len(db.get("logs", db.key())["logs"]) == 1


def test_dead_letters_are_corrected_and_replayed_or_dropped(tab, db):
    tab.open("dead-letters")
    mistyped = tab.get_by_role("article").filter(has_text="unknown_op")
    editor, replay = mistyped.get_by_label("Record"), mistyped.get_by_role("button", name="Replay")

    replay.click()
    shows(tab, "It stays here")
    editor.fill(editor.input_value().replace("set.ad", "set.add"))
    replay.click()
    shows(tab, "Replayed 1 command from 0:")
    assert list(db.set("mended").members()) == [BIG]

    expect(tab.get_by_role("article")).to_have_count(1)
    shows(tab, "Not text")
    tab.button("Drop").click()
    tab.get_by_role("dialog").get_by_role("button", name="Drop").click()
    shows(tab, "No dead letters")


def test_the_theme_follows_the_system_until_one_is_chosen(tab):
    light, dark = "rgb(246, 247, 249)", "rgb(14, 16, 20)"
    tab.emulate_media(color_scheme="dark")
    tab.open("send")
    expect(tab.locator("body")).to_have_css("background-color", dark)

    tab.button("Theme: system").click()
    tab.reload()

    expect(tab.locator("body")).to_have_css("background-color", light)


def test_a_guarded_worker_through_sign_in_a_crash_and_sign_out(open_tab, tmp_path):
    (tmp_path / "tokens.toml").write_text(TOKENS)
    with (
        Server(tmp_path / "data", "--tokens", tmp_path / "tokens.toml") as server,
        foldbox.connect(server.url, token="boss-secret") as db,
    ):
        db.batch([{"op": "set.add", "key": key, "element": "tea"} for key in ("shop/1", "vault")])
        tab = open_tab(server.url)
        tab.open("keys", key="shop/1")

        sign_in(tab, "guess")
        shows(tab, "does not know that token")
        sign_in(tab, "till-secret")
        shows(tab, '"tea"')
        expect(tab.locator(".keys a")).to_have_text(["shop/1"])

        server.kill()
        shows(tab, "The worker does not answer")
        server.start()
        db.set("shop/1").add("milk")
        shows(tab, '"milk"')
        expect(tab.locator(".title .badge")).to_have_text("live")

        tab.link("Dead letters").click()
        shows(tab, "takes admin rights")
        tab.link("Overview").click()
        shows(tab, "This token is for some keys")
        expect(tab.locator("#health")).to_have_text("Some keys only")
        tab.button("Sign out").click()
        expect(tab.get_by_label("Token")).to_be_focused()
        assert not any("secret" in url for url in tab.requests)
