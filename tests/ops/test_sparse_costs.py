import sys

import pytest
from ops.sparse_costs import CHECKS
from programs import ROOT, run


@pytest.mark.parametrize("check", [check.__name__ for check in CHECKS])
def test_sparse_calls_cost_what_the_stored_entries_cost(check):
    # Each arena of malloc maps 64 MiB, which would count against the cap.
    run(sys.executable, "-m", "ops.sparse_costs", check, env={"MALLOC_ARENA_MAX": 1}, cwd=ROOT / "tests")
