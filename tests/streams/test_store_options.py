from foldbox.streams.store import Store


def test_a_store_that_is_opened_again_keeps_its_block_cache(tmp_path):
    capacities = []
    for _ in range(2):
        store = Store(tmp_path)
        capacities.append(store.db.property_int_value("rocksdb.block-cache-capacity"))
        store.close()
    assert capacities == [32 << 20, 32 << 20]
