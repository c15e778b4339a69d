"""Every Python example runs. Each checks its own results; ctest runs those in C and C++."""

import re
import sys
from pathlib import Path

import pytest
from programs import ROOT, run


def examples():
    for path in sorted(ROOT.glob("examples/*.py")):
        yield pytest.param(path, id=path.name, marks=[pytest.mark.gpu] * ("gpu" in path.stem))


@pytest.mark.parametrize("example", list(examples()))
def test_example_runs(example, library_path, tmp_path):
    if re.search(r"^import torch", example.read_text(), re.MULTILINE):
        pytest.importorskip("torch")
    if "gpu" in example.stem and not Path("/dev/nvidiactl").exists():
        pytest.skip("needs a GPU")
    assert run(sys.executable, example, env={"MXBRIDGE_LIBRARY": library_path}, cwd=tmp_path)
