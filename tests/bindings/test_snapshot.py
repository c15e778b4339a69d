"""The committed snapshot is current, and each kind of break or addition fails its check."""

import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import mxbridge
import pytest
from programs import ROOT, run

SCRIPT = [sys.executable, ROOT / "tools/abi"]
HEADER = "include/mxnet/c_api.h"
OPERATORS, CONFIG = "python/mxbridge/operators.py", "python/mxbridge/commands/config.py"
NEW_FLAG = "def add_arguments(parser: argparse.ArgumentParser) -> None:\n"


def test_the_snapshot_is_current():
    assert "is current" in run(*SCRIPT, "check")


@pytest.fixture(scope="module")
def fresh_snapshot(tmp_path_factory):
    """Of the tree as it is, so that a stale committed one fails a single test."""
    path = tmp_path_factory.mktemp("abi") / "snapshot.txt"
    run(*SCRIPT, "accept", "--snapshot", path)
    return path


@dataclass
class Tree:
    """A copy of the headers, the package and their snapshot."""

    root: Path

    def edit(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new, 1))

    def abi(self, *arguments):
        places = ["--snapshot", self.root / "snapshot.txt", "--include", self.root / "include"]
        return run(*SCRIPT, *arguments, *places, env={"PYTHONPATH": f"{self.root}/python:{ROOT}/tools"})

    def refusal(self, *arguments):
        with pytest.raises(AssertionError, match="exited 1") as failure:
            self.abi(*arguments)
        return " ".join(str(failure.value).split())


@pytest.fixture
def tree(tmp_path, fresh_snapshot):
    shutil.copytree(ROOT / "include", tmp_path / "include")
    shutil.copytree(Path(mxbridge.__file__).parent, tmp_path / "python/mxbridge", symlinks=True)
    shutil.copy(fresh_snapshot, tmp_path)
    return Tree(tmp_path)


BREAKS = {
    "argument type": (
        (HEADER, "MXNDArrayAt(NDArrayHandle handle, uint32_t", "MXNDArrayAt(NDArrayHandle handle, int32_t"),
        "changed c function MXNDArrayAt was int (NDArrayHandle, uint32_t, NDArrayHandle *) "
        "now int (NDArrayHandle, int32_t, NDArrayHandle *)",
    ),
    "type behind a typedef": (
        (HEADER, "typedef int64_t dim_t", "typedef int32_t dim_t"),
        "changed c typedef dim_t was int64_t now int32_t",
    ),
    "callback type": (
        (HEADER, "(*EngineFuncParamDeleter)(void *param)", "(*EngineFuncParamDeleter)(void *param, int)"),
        "changed c typedef EngineFuncParamDeleter",
    ),
    "removed function": (
        (HEADER, "MXNET_DLL int MXRandomSeed(int seed)\n    MXBRIDGE_SYMBOL(MXRandomSeed);", ""),
        "removed c function MXRandomSeed: int (int)",
    ),
    "fields swapped": (
        (HEADER, "int64_t begin;\n  int64_t end;", "int64_t end;\n  int64_t begin;"),
        "changed c struct MXIndexItem.begin was int64_t at 8 now int64_t at 16",
    ),
    "field in padding": (
        (HEADER, "  bool enabled;", "  bool enabled, extra;"),
        "changed c struct LibFeature was 2 fields, 16 bytes, aligned to 8 now 3 fields, 16 bytes",
    ),
    "struct packed": (
        (
            "include/mxbridge/dlpack.h",
            "typedef struct DLTensor {",
            "#pragma pack(4)\ntypedef struct DLTensor {",
        ),
        "changed c struct DLTensor was 7 fields, 48 bytes, aligned to 8 now 7 fields, 48 bytes, aligned to 4",
    ),
    "enum value": (
        (HEADER, "MXDType_Bool = 7", "MXDType_Bool = 13"),
        "changed c enum MXDType.MXDType_Bool was 7 now 13",
    ),
    "macro": (
        ("include/mxbridge/dlpack.h", "IS_COPIED 2", "IS_COPIED 8"),
        "changed c macro DLPACK_FLAG_BITMASK_IS_COPIED was 2 now 8",
    ),
    "Python name": ((OPERATORS, '    "stack",\n', ""), "removed python mxbridge.stack"),
    "Python method": (
        ("python/mxbridge/_ndarray.py", "def tolist(", "def to_list("),
        "removed python mxbridge.NDArray.tolist: (self)",
    ),
    "Python default": (
        ("python/mxbridge/_ndarray.py", "copy: bool = True", "copy: bool = False"),
        "changed python mxbridge.NDArray.astype was (self, dtype, copy=True) now (self, dtype, copy=False)",
    ),
    "Python parameter required": (
        ("python/mxbridge/_ndarray.py", "def tolist(self", "def tolist(self, *, flat"),
        "changed python mxbridge.NDArray.tolist was (self) now (self, *, flat)",
    ),
    "Python parameter moved": (
        ("python/mxbridge/_ndarray.py", "copy: bool = True", "order=None, copy: bool = True"),
        "changed python mxbridge.NDArray.astype",
    ),
    "flag": ((CONFIG, '"libdir": (', '"lib-dir": ('), "removed command mxbridge config --libdir: flag"),
    "flag required": (
        (CONFIG, NEW_FLAG, NEW_FLAG + '    parser.add_argument("--for", required=True)\n'),
        "changed command mxbridge config was requires nothing now requires --for",
    ),
}


@pytest.mark.parametrize(("edit", "message"), BREAKS.values(), ids=BREAKS)
def test_a_break_fails_the_check(tree, edit, message):
    tree.edit(*edit)
    refusal = tree.refusal("check")
    assert message in refusal
    assert "breaks existing users" in refusal


def test_a_symbol_that_the_library_lost_fails_the_check(tree, fresh_snapshot):
    names = set(re.findall(r"c symbol (\w+)", fresh_snapshot.read_text())) - {"MXRandomSeed"}
    source, library = "".join(f"void {name}(void) {{}}\n" for name in names), tree.root / "library.so"
    run("cc", "-shared", "-Wl,-soname,libmxbridge.so.1", "-xc", "-", "-o", library, input=source)
    refusal = tree.refusal("check", "--library", library)
    assert re.findall(r"(?:removed|changed) c \w+ \w+", refusal) == [
        "changed c soname was",
        "removed c symbol MXRandomSeed",
    ]


def test_a_break_is_accepted_only_on_purpose(tree, fresh_snapshot):
    tree.edit(*BREAKS["enum value"][0])
    assert "breaks existing users" in tree.refusal("accept")
    assert (tree.root / "snapshot.txt").read_text() == fresh_snapshot.read_text()
    tree.abi("accept", "--allow-breaks")
    assert "is current" in tree.abi("check")


def test_additions_fail_the_check_until_one_command_accepts_them(tree):
    tree.edit(HEADER, "MXNET_DLL int MXRandomSeed(", "int MXNew(void);\nMXNET_DLL int MXRandomSeed(")
    tree.edit(HEADER, "MXDType_Bool = 7,", "MXDType_Bool = 7, MXDType_New = 99,")
    tree.edit("python/mxbridge/_ndarray.py", "def tolist(self", "def tolist(self, flat=False")
    tree.edit(CONFIG, NEW_FLAG, NEW_FLAG + '    parser.add_argument("--new")\n')
    refusal = tree.refusal("check")
    for words in ["added c function MXNew", "MXDType_New: 99", "extended python", "config --new: takes 1"]:
        assert words in refusal
    assert "run `make generate`" in refusal
    assert "breaks" not in refusal
    tree.abi("accept")
    assert "is current" in tree.abi("check")


def test_a_renamed_c_parameter_is_no_change(tree):
    tree.edit(HEADER, "MXRandomSeed(int seed)", "MXRandomSeed(int value)")
    assert "is current" in tree.abi("check")


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_snapshot_is_the_same_for_each_machine(machine, fresh_snapshot):
    if not shutil.which("clang"):
        pytest.skip("clang, which compiles for other machines, is not installed")
    compiler = {"CC": f"clang --target={machine}-linux-gnu"}
    assert "is current" in run(*SCRIPT, "check", "--snapshot", fresh_snapshot, env=compiler)


def test_layouts_are_those_of_the_compilers_machine(fresh_snapshot):
    if not shutil.which("clang"):
        pytest.skip("clang, which compiles for other machines, is not installed")
    with pytest.raises(AssertionError, match=r"changed +c struct DLTensor\n"):
        run(*SCRIPT, "check", "--snapshot", fresh_snapshot, env={"CC": "clang --target=i686-linux-gnu"})
