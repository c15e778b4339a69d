"""Runs the checks in gpu/ on the simulated driver, which must be the only driver that their process ever loads."""

import sys

import pytest
from programs import ROOT, run


@pytest.mark.parametrize("checks", ["checks.py", "foreign_arguments.py", "waits.py"])
def test_the_stream_paths_on_the_simulated_driver(checks, simulated_driver):
    # A violation aborts the process, so its message must not be captured.
    command = [sys.executable, "-m", "pytest", "-qs", "-pno:faulthandler", ROOT / "tests/python/gpu" / checks]
    assert " passed" in run(*command, env=simulated_driver, cwd=ROOT)
