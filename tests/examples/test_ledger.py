import subprocess
import sys
from pathlib import Path

LEDGER = Path(__file__).parents[2] / "examples" / "ledger.py"


def test_only_invoices_that_are_issued_take_a_number_or_leave_a_trace():
    ran = subprocess.run([sys.executable, LEDGER], capture_output=True, text=True, check=True)
    assert ran.stdout.splitlines() == [
        "tea: invoice 1 (applied)",
        "tea: invoice 1 (duplicate)",
        "cups: not invoiced, as it is cancelled",
        "kettle: invoice 2 (applied)",
        "kettle: 500 cents due",
        "invoice 2: {'id': 'kettle', 'status': 'invoiced', 'due': 500, 'invoice': 2}",
        "audit: ['invoiced tea', 'invoiced kettle']",
    ]
