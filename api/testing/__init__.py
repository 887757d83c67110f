"""The real engine with a fake clock and fake actions, for testing graphs.

With `pytest_plugins = ["foldbox.testing"]` in `conftest.py`, every test can ask for `sandbox`.
"""

from collections.abc import Iterator

import pytest

from foldbox.testing.client import Sandbox
from foldbox.testing.fakes import FakeCall

__all__ = ["FakeCall", "Sandbox", "sandbox"]


@pytest.fixture
def sandbox(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sandbox]:
    """A client of an empty store, in which time passes only through `advance`."""
    with Sandbox(tmp_path_factory.mktemp("foldbox")) as client:
        yield client
