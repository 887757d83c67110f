import ast
import subprocess
import sys
from pathlib import Path

import foldbox

PUBLIC = {
    "AsyncClient",
    "AsyncPublisher",
    "AsyncView",
    "CallFailed",
    "Calls",
    "Change",
    "Client",
    "Conflict",
    "FoldboxError",
    "LWWSet",
    "OutcomeUnknown",
    "Overloaded",
    "Publisher",
    "Rejected",
    "Result",
    "RowChange",
    "Secret",
    "Security",
    "Statebox",
    "StoreError",
    "Unavailable",
    "View",
    "action",
    "box_op",
    "connect",
    "connect_async",
    "draft",
    "sha",
}


def test_the_public_names_are_these():
    assert set(foldbox.__all__) == PUBLIC
    assert all(getattr(foldbox, name) for name in PUBLIC)


def test_type_checkers_see_the_same_names():
    nodes = ast.walk(ast.parse(Path(foldbox.__file__).read_text()))
    assert {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname} == PUBLIC


def test_importing_the_package_loads_none_of_its_modules():
    program = "import foldbox, sys; print([m for m in sys.modules if m.startswith('foldbox')])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['foldbox']\n"
