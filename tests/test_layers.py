"""Each module of src/ uses only those that src/lib.rs declares above it."""

import re

import pytest
from programs import ROOT

MODULES = re.findall(r"^mod (\w+);", (ROOT / "src/lib.rs").read_text(), re.MULTILINE)


@pytest.mark.parametrize("module", MODULES)
def test_a_module_uses_only_those_above_it(module):
    files = [*(ROOT / "src").glob(f"{module}.rs"), *(ROOT / "src" / module).rglob("*.rs")]
    assert files
    below = set(MODULES[MODULES.index(module) + 1 :])
    for file in files:
        assert not below.intersection(re.findall(r"\bcrate::(\w+)", file.read_text())), file
