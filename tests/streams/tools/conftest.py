import pytest

from foldbox.streams.tools.sites import scratch_store


@pytest.fixture
def other():
    """A second store, to import into."""
    with scratch_store() as store:
        yield store
