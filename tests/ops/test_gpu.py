import sys

import pytest
from ops.gpu_checks import ON_THE_SIMULATOR
from programs import ROOT, run


@pytest.mark.parametrize("check", [check.__name__ for check in ON_THE_SIMULATOR])
def test_on_the_simulated_driver(check, simulated_driver):
    run(sys.executable, "-m", "ops.gpu_checks", check, env=simulated_driver, cwd=ROOT / "tests")
