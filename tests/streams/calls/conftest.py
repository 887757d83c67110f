import contextlib

import pytest

import foldbox
from foldbox.streams.calls.actions import ACTIONS
from support.calls import Site


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other_site():
    with Site() as site:
        yield site


@pytest.fixture
def connect(tmp_path):
    """Opens the test's folder with these settings for calls."""
    with contextlib.ExitStack() as stack:
        yield lambda *allow, **more: stack.enter_context(
            foldbox.connect(tmp_path / "data", calls=foldbox.Calls(allow=allow, **more))
        )


@pytest.fixture(autouse=True)
def own_actions():
    before = dict(ACTIONS)
    yield
    ACTIONS.clear()
    ACTIONS.update(before)
