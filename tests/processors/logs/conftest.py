import pytest

from support.logs import BenchLog, count_rows


@pytest.fixture
def log(bench):
    return BenchLog(bench)


@pytest.fixture
def rows(monkeypatch):
    return count_rows(monkeypatch)
