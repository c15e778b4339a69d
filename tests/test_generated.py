"""Each committed file that a generator writes is current."""

import sys

import pytest
from programs import ROOT, run

GENERATORS = sorted(path.stem for path in (ROOT / "tools/generate").glob("*.py") if "    emit(" in path.read_text())


@pytest.mark.parametrize("name", GENERATORS)
def test_generated_files_are_current(name):
    run(sys.executable, "-m", f"generate.{name}", "--check")
