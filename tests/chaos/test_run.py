import pytest

from chaos.run import run


@pytest.mark.timeout(420)
def test_one_fault_of_each_kind_loses_doubles_and_hides_nothing(tmp_path):
    report = run(tmp_path, fault_count=8, seed=1)
    assert report.violations == []
    assert len(report.faults) == 8
