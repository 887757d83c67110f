import pytest

from support.serving import opened, serving


@pytest.fixture
async def router(tmp_path):
    async with opened(tmp_path / "data") as router:
        yield router


@pytest.fixture
async def served(router):
    async with serving(router) as served:
        yield served
