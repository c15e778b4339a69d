import sys

import pytest
from programs import ROOT, run
from tables.gpu_checks import ON_ANY_DRIVER


@pytest.mark.parametrize("check", [check.__name__ for check in ON_ANY_DRIVER])
def test_on_the_simulated_driver(check, simulated_driver):
    run(sys.executable, "-m", "tables.gpu_checks", check, env=simulated_driver, cwd=ROOT / "tests")
