import pytest

from foldbox.http.access import Access, Token
from support.serving import serving


async def test_the_files_need_no_token_and_the_data_does(router):
    async with serving(router, Access({"reader": Token("secret", "read")})) as served:
        page, script = await served.get("/"), await served.get("/console/main.js")
        assert (await served.get("/v1/cluster")).status == 401

    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert script.headers["Content-Type"] == "text/javascript; charset=utf-8"


async def test_the_policy_allows_nothing_but_the_workers_own_files(served):
    policy = (await served.get("/")).headers["Content-Security-Policy"]
    sources = dict(directive.split(" ", 1) for directive in policy.split("; "))

    assert sources.pop("require-trusted-types-for") == "'script'"
    assert sources["default-src"] == sources["frame-ancestors"] == "'none'"
    assert set(sources.values()) == {"'none'", "'self'"}


@pytest.mark.parametrize("name", ["__init__.py", "../broker.py", "..%2Fbroker.py", ""])
async def test_no_other_file_is_served(served, name):
    assert (await served.get(f"/console/{name}")).status == 404
