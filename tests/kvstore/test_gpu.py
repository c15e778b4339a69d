import sys
from pathlib import Path

import pytest
from programs import ROOT, run

CHECKS = [
    "the_defining_test",
    "random_programs_on_mixed_devices_match_the_model",
    "sums_round_as_on_the_host",
    "sparse_arrays_convert_on_a_device",
    "optimizers_step_as_on_the_host",
    "a_device_store_spreads_its_keys_and_a_local_one_sums_on_the_host",
]


def run_check(check, **env):
    run(sys.executable, "-m", "kvstore.gpu_checks", check, env=env, cwd=ROOT / "tests")


@pytest.mark.parametrize("check", [*CHECKS, "a_device_store_makes_the_host_wait_only_for_row_ids_on_a_device"])
def test_on_the_simulated_driver(check, library_path):
    run_check(check, MXBRIDGE_LIBRARY=library_path, LD_LIBRARY_PATH=ROOT / "build/cuda-sim")


@pytest.mark.gpu
@pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs a GPU")
@pytest.mark.parametrize("check", CHECKS)
def test_on_hardware(check, library_path):
    run_check(check, MXBRIDGE_LIBRARY=library_path)
