import pytest

from foldbox.schemas.errors import StoreError
from foldbox.streams.store import Store


def test_rows_outlive_the_store_and_an_empty_value_deletes(tmp_path):
    store = Store(tmp_path)
    store.shelf(0).write([(b"a", b"1"), (b"b", b"2"), (b"c", b"3")])
    store.shelf(0).write([(b"b", b""), (b"c", None)])
    store.close()
    store = Store(tmp_path)
    assert list(store.shelf(0).range("", "z")) == [("a", b"1")]
    assert store.shelf(0).get("b") == b""
    store.close()


def test_clearing_a_shelf_leaves_the_others(store):
    for name in 1, 10, 2:
        store.shelf(name).write([(b"a", b"1"), ("\U0010ffff".encode(), b"2")])
    store.shelf(1).clear()
    store.shelf(2).clear(below="b")
    assert [store.shelf(name).get("a") for name in (1, 10, 2)] == [b"", b"1", b""]
    assert [store.shelf(name).get("\U0010ffff") for name in (1, 10, 2)] == [b"", b"2", b"2"]


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="file"):
        Store(tmp_path / "file" / "rocksdb")
