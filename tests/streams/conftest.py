import pytest

from foldbox.processors.boxes import custom


@pytest.fixture(autouse=True)
def no_users_ops(monkeypatch):
    """Collecting other tests registers some, and declaring those would shift every offset."""
    monkeypatch.setattr(custom, "FUNCTIONS", {})
