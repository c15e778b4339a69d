"""Each module of src/ uses only those that src/lib.rs declares above it, and globals survive a fork."""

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


# The driver's list of devices is safe because a child that is forked while it is filled is refused CUDA. The
# extension's two are filled with the GIL held throughout.
BLOCKING_GLOBALS = {"SLOTS", "LIBRARY", "VECTORCALL_METHOD"}


def test_no_global_makes_a_forked_child_wait_for_a_thread_that_it_lacks():
    blocking = r"\bstatic (\w+): (?:Lazy|LazyLock|Once|OnceCell|OnceLock|PyOnceLock)\b|\b(intern)!\("
    sources = [
        file for folder in ("src", "python/src") for file in (ROOT / folder).rglob("*.rs") if file.stem != "fuzz"
    ]
    found = {"".join(names) for file in sources for names in re.findall(blocking, file.read_text())}
    assert found == BLOCKING_GLOBALS
