import pytest


@pytest.mark.vectors("lww")
def test_the_library_set_ends_the_same_in_any_order_and_when_merged(new_lwwset, case):
    def replica(ops):
        made = new_lwwset()
        for op, element, at in ops:
            getattr(made, op)(element, at)
        return made

    ops = case["ops"]
    merged = replica(ops[::2])
    merged.merge(replica(ops[1::2]))

    for each in replica(ops), replica(ops[::-1] * 2), merged:
        assert sorted(each) == case["expect"]
        assert sorted({element for _, element, _ in ops if element in each}) == case["expect"]
