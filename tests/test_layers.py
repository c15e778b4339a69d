"""The layers of src/ and of the Python package are one-way, and globals survive a fork."""

import ast
import graphlib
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


PACKAGE = {
    ".".join(file.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "python/mxbridge").rglob("*.py")
}


def imported_names(node):
    """The dotted names that a syntax tree imports at run time, inside its functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "the package's imports are absolute"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from imported_names(child)


def test_the_python_package_has_no_import_cycle():
    graph = {}
    for module, file in PACKAGE.items():
        names = set(imported_names(ast.parse(file.read_text()))) - {"mxbridge._native"}
        graph[module] = {name if name in PACKAGE else name.rpartition(".")[0] for name in names} & set(PACKAGE)
    assert "mxbridge.cuda" in graph["mxbridge._dlpack"], "an import inside a function was missed"
    graphlib.TopologicalSorter(graph).prepare()


def test_the_extension_imports_nothing_of_the_package():
    sources = "".join(file.read_text() for file in (ROOT / "python/src").glob("*.rs"))
    assert re.findall(r"\bimport\(\s*\"([\w.]+)", sources) == ["numpy"]


def test_only_these_c_functions_are_bound_both_in_the_extension_and_in_ctypes():
    extension = re.findall(r'symbol\(c"(\w+)"', (ROOT / "python/src/sys.rs").read_text())
    ctypes = re.findall(r"^(\w+) = declare", (ROOT / "python/mxbridge/_c_api.py").read_text(), re.MULTILINE)
    assert set(extension) & set(ctypes) == {"MXGetCurrentStream64", "MXSetCurrentStream64", "MXRecordIOReaderSeek"}


# The driver's list of devices is safe because a child that is forked while it is filled is refused CUDA. The
# extension's three are filled with the GIL held throughout.
BLOCKING_GLOBALS = {"SLOTS", "LIBRARY", "GENERAL", "VECTORCALL_METHOD"}


def test_no_global_makes_a_forked_child_wait_for_a_thread_that_it_lacks():
    blocking = r"\bstatic (\w+): (?:Lazy|LazyLock|Once|OnceCell|OnceLock|PyOnceLock)\b|\b(intern)!\("
    sources = [
        file for folder in ("src", "python/src") for file in (ROOT / folder).rglob("*.rs") if file.stem != "fuzz"
    ]
    found = {"".join(names) for file in sources for names in re.findall(blocking, file.read_text())}
    assert found == BLOCKING_GLOBALS
