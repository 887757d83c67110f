from urllib.parse import quote

from hypothesis import example, given
from hypothesis import strategies as st

from foldbox.schemas import log_ids

TOKEN = "0123456789abcdef" * 2


@given(st.text(min_size=1))
@example("~7E%25./")
def test_an_id_carries_any_key_and_needs_no_escaping(key):
    id = log_ids.log_id(key, TOKEN)

    assert (log_ids.key_of(id), log_ids.token_of(id)) == (key, TOKEN)
    assert quote(id, safe="") == id
