import pytest

from foldbox.schemas.errors import Rejected
from foldbox.schemas.shas import sha


def test_the_form_is_fixed():
    # printf '{"a":[1,0.5,null],"é":true}' | sha256sum
    digest = "0e482de9cf32cfa86c6736286a63b4fe876c9cfe542b9f3961a89ce249e463b7"
    assert sha({"é": True, "a": (1.0, 0.5, None)}) == digest


@pytest.mark.parametrize("value", [float("nan"), {1: "a"}, {"a": {1}}, b"x", "\ud800", 2**64])
def test_what_is_not_json_has_no_sha(value):
    with pytest.raises(Rejected):
        sha(value)
