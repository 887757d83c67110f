import re
import subprocess
import sys

import pytest

import foldbox
from support.hosts import clean_env, free_port, run_cli


def test_the_story_holds_and_leaves_nothing_behind(tmp_path):
    elsewhere = {"FOLDBOX_BROKERS": f"127.0.0.1:{free_port()}", "TMPDIR": str(tmp_path)}
    done = run_cli("demo", env=elsewhere, cwd=tmp_path)
    answers = dict(re.findall(r"^  (.*?)  +(.*)$", done.stdout, re.MULTILINE))

    assert (done.returncode, done.stderr) == (0, "")
    assert answers["The cart holds"] == '["tea", "teapot"]'
    assert answers["The delivery is"] == '{"gift": true, "speed": "express"}'
    assert answers["The newest branch reads"] == '["When?", "Friday."]'
    assert answers["Another order wants it too"] == "conflict"
    assert answers["The payment is sent again"] == "duplicate"
    assert answers["Payments counted"] == "1"
    assert answers["The timer has fired, so the order is"] == "shipped"
    assert list(tmp_path.iterdir()) == []


def test_serve_keeps_the_worker_until_the_demo_is_stopped():
    command = [sys.executable, "-m", "foldbox", "demo", "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=clean_env()) as demo:
        try:
            url = next(line for line in demo.stdout if "--from" in line).split()[-1]
            db = foldbox.connect(url, retry_seconds=0)
            assert db.machine("order-1042").get().state == "shipped"
        finally:
            demo.terminate()
    with db, pytest.raises(foldbox.Unavailable):
        db.get("sets", "order-1042")
