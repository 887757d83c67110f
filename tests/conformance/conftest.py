"""A test marked `@pytest.mark.vectors("lww")` runs once for each `case` in lww.jsonl."""

import pytest

from support import vectors


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("vectors"):
        folder = metafunc.config.getoption("--vectors")
        if not folder.is_dir():
            raise pytest.UsageError(f"--vectors: {folder} is not a folder")
        wanted = marker.kwargs.get("where", lambda case: True)
        cases = [case for case in vectors.load(folder, *marker.args) if wanted(case)]
        metafunc.parametrize("case", cases, ids=[case.get("name") for case in cases])
