"""Valid JSON for any declared type, so that a new op or row is tested without being listed."""

import base64

from hypothesis import strategies as st
from msgspec import inspect

from foldbox.schemas.values import INT_MAX, INT_MIN

_FLOATS = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(INT_MIN, INT_MAX) | _FLOATS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def samples(declared):
    return _of(inspect.type_info(declared), 0)


def _of(kind, depth):
    match kind:
        case inspect.Metadata():
            return _of(kind.type, depth)
        case inspect.UnionType():
            return st.one_of([_of(each, depth) for each in kind.types])
        case inspect.LiteralType():
            return st.sampled_from(kind.values)
        case inspect.NoneType():
            return st.none()
        case inspect.BoolType():
            return st.booleans()
        case inspect.IntType():
            low, high = kind.ge, kind.le
            return st.integers(INT_MIN if low is None else low, INT_MAX if high is None else high)
        case inspect.FloatType():
            return _FLOATS
        case inspect.BytesType():
            return st.binary(max_size=5).map(lambda data: base64.b64encode(data).decode())
        case inspect.StrType() if kind.pattern:
            return st.from_regex(kind.pattern, fullmatch=True)
        case inspect.StrType():
            return st.text(min_size=kind.min_length or 0, max_size=(kind.min_length or 0) + 5)
        case inspect.CollectionType() if depth > 4:
            return st.just([])
        case inspect.CollectionType():
            least = kind.min_length or 0
            return st.lists(_of(kind.item_type, depth + 1), min_size=least, max_size=least + 2)
        case inspect.TupleType():
            return st.tuples(*(_of(each, depth + 1) for each in kind.item_types)).map(list)
        case inspect.DictType():
            names, items = _of(kind.key_type, depth), _of(kind.value_type, depth + 1)
            return st.dictionaries(names, items, max_size=2)
        case inspect.StructType():
            return st.deferred(lambda: _struct(kind, depth + 1))
    return JSON


def _struct(kind, depth):
    required = {f.encode_name: _of(f.type, depth) for f in kind.fields if f.required}
    optional = {f.encode_name: _of(f.type, depth) for f in kind.fields if not f.required}
    if kind.array_like:
        tag = [st.just(kind.tag)] if kind.tag_field else []
        return st.tuples(*tag, *required.values()).map(list)
    tag = {kind.tag_field: st.just(kind.tag)} if kind.tag_field else {}
    return st.fixed_dictionaries(tag | required, optional=optional if depth < 5 else {})
