"""What a store does across ranks. The checks are in the programs that these tests launch."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_ranks_get_the_bits_that_one_process_would(job, ranks):
    assert job(ranks, "meaning").count("checks passed") == ranks


@pytest.mark.parametrize("ranks", [2, 3])
def test_one_ranks_fault_fails_all_and_changes_nothing(job, ranks):
    assert job(ranks, "faults").count("checks passed") == ranks


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_stay_identical_or_all_get_an_error(job, ranks):
    assert job(ranks, "drift").count("checks passed") == ranks


@pytest.mark.parametrize("ranks", [2, 3])
def test_ctrl_c_ends_a_wait_for_late_ranks_and_they_are_told(job, ranks, tmp_path):
    assert job(ranks, "interrupts", env={"MARKS": tmp_path}).count("checks passed") == ranks


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_from_c(job, compiled, ranks):
    assert job(ranks, compiled("store"), env={"RANKS": ranks}).count(" passed") == ranks


def test_from_c_that_uses_mpi_itself(job, compiled, mpi):
    assert job(3, compiled("hosted", mpi), env={"MXBRIDGE_MPI_LIBRARY": None}).count(" passed") == 3


def test_values_above_2_gib(job, compiled):
    assert job(2, compiled("large")).count(" passed") == 2


def test_on_the_simulated_driver(job, simulated_driver):
    assert job(3, "gpu", env=simulated_driver).count("checks passed") == 3


@pytest.mark.gpu
@pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs a GPU")
def test_on_hardware(job):
    assert job(3, "gpu").count("checks passed") == 3
