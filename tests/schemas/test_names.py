import pytest
from aiokafka.partitioner import DefaultPartitioner
from hypothesis import given
from hypothesis import strategies as st

from foldbox.schemas import limits, names
from foldbox.schemas.values import INT_MAX, INT_MIN

texts = st.text(st.sampled_from(' !"\0\n01a~|{é.\U0001f600\U0010ffff'), max_size=4)
numbers = (
    st.integers(INT_MIN, INT_MAX)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from([0, -0.0, 1, 1.0, 2**53, 2**53 + 1, 2.0**53, INT_MAX, 2.0**63, INT_MIN + 1])
)
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=5,
)


def rank(value):
    """The documented order of JSON values, as something that Python compares."""
    if value is None or isinstance(value, bool):
        return ({False: 1, None: 2, True: 3}[value],)
    if isinstance(value, dict):
        return 4, [(name, rank(value[name])) for name in sorted(value)]
    if isinstance(value, list):
        return 5, [rank(item) for item in value]
    return (6 if isinstance(value, str) else 0), value


@given(texts)
def test_a_part_has_no_space_and_gives_its_text_back(text):
    assert " " not in names.part(text)
    assert names.text_of(names.part(text)) == text


@given(st.lists(st.lists(texts, min_size=2, max_size=2), max_size=8))
def test_names_sort_part_by_part(pairs):
    assert sorted(pairs, key=lambda pair: " ".join(map(names.part, pair)).encode()) == sorted(pairs)


@given(st.lists(st.integers(0, 2**64)))
def test_numbers_sort_by_size(found):
    assert sorted(found, key=names.number) == sorted(found)


@given(st.lists(values, max_size=8))
def test_values_sort_in_json_order_and_only_equal_ones_share_a_name(found):
    for one in found:
        for other in found:
            assert (names.ordered(one) < names.ordered(other)) == (rank(one) < rank(other))


@pytest.mark.parametrize(("one", "other"), [(1, True), (0, False), ("1", 1), ([], {}), ("", None)])
def test_values_that_python_might_confuse_have_different_names(one, other):
    assert names.ordered(one) != names.ordered(other)


def test_long_parts_are_bounded_and_still_differ():
    one, other = (names.clipped("x" * 5000 + end) for end in "ab")
    assert one != other
    assert len(one) == limits.name_part_chars_max + 32


@given(st.text(min_size=1), st.integers(1, 64))
def test_a_key_lives_where_kafkas_default_partitioner_puts_it(key, count):
    every = list(range(count))
    assert names.partition_of(key, count) == DefaultPartitioner()(key.encode(), every, every)
