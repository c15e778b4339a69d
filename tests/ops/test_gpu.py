import sys
from pathlib import Path

import pytest
from programs import ROOT, run

SIMULATED = {"LD_LIBRARY_PATH": ROOT / "build/cuda-sim"}
CHECKS = [
    "results_are_numpys",
    "arrays_may_be_strided_and_unaligned",
    "an_output_may_be_an_input",
    "extreme_values_give_the_hosts_results",
    "only_copyto_crosses_contexts",
    "sparse_gradients_and_csr_slices_work",
    "each_context_has_its_own_random_numbers",
]


def run_check(check, library_path, env):
    env = {"MXBRIDGE_LIBRARY": library_path, **env}
    run(sys.executable, "-m", "ops.gpu_checks", check, env=env, cwd=ROOT / "tests")


@pytest.mark.parametrize("check", [*CHECKS, "device_operators_never_make_the_host_wait"])
def test_on_the_simulated_driver(check, library_path):
    run_check(check, library_path, SIMULATED)


@pytest.mark.gpu
@pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs a GPU")
@pytest.mark.parametrize("check", CHECKS)
def test_on_hardware(check, library_path):
    run_check(check, library_path, {})
