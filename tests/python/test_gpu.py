"""Runs gpu/checks.py on the simulated driver, which must be the only driver that its process ever loads."""

import sys

from programs import ROOT, run


def test_the_stream_paths_on_the_simulated_driver():
    checks = ROOT / "tests/python/gpu/checks.py"
    driver = {"LD_LIBRARY_PATH": ROOT / "build/cuda-sim"}
    # A violation aborts the process, so its message must not be captured.
    assert " passed" in run(sys.executable, "-m", "pytest", "-qs", "-pno:faulthandler", checks, env=driver, cwd=ROOT)
