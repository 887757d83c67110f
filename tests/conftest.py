import hypothesis
import pytest

from foldbox.streams.store import Store
from support.bench import Bench

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    yield store
    store.close()


@pytest.fixture
def bench(store):
    return Bench(store)
