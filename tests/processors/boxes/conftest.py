import pytest

from support.boxes import Box


@pytest.fixture
def box(bench):
    return Box(bench).declare()
