import subprocess
import sys
from pathlib import Path

from support.hosts import clean_env

EXAMPLE = Path(__file__).parents[2] / "examples" / "cart.py"


def test_both_devices_end_with_the_same_cart():
    output = subprocess.check_output([sys.executable, EXAMPLE], env=clean_env(), text=True)
    assert output.splitlines() == [
        "phone, offline:  {'tea': 3}",
        "laptop, offline: {'jam': 2, 'scones': 6, 'tea': 2}",
        "merged again:    no_change",
        "phone, synced:   {'scones': 6, 'tea': 4}",
        "laptop, synced:  {'scones': 6, 'tea': 4}",
    ]
