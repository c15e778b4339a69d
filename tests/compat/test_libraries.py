"""The two libmxnet.so as a C program meets them."""

import ctypes
import re
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_uint, c_void_p
from pathlib import Path

import pytest
from programs import ROOT, run

from compat import names, table

VALUE_ERROR, HANDLE_ERROR, UNSUPPORTED = 1, 2, 8


def opened(path):
    library = ctypes.CDLL(str(path))
    library.MXGetLastError.restype = c_char_p
    return library


@pytest.fixture
def old(stand_ins):
    return opened(stand_ins[1].library)


def check_fails(library, result, words, kind=VALUE_ERROR):
    assert (result, library.MXGetLastErrorKind()) == (-1, kind)
    assert words in library.MXGetLastError().decode()


@pytest.mark.parametrize("kind", names.KINDS)
def test_the_committed_names_are_the_wheels(kind, mxnet1, mxnet2):
    assert (names.DIRECTORY / f"{kind}.txt").read_text() == names.text(kind, mxnet1.library, mxnet2.library)


def test_every_function_of_mxnet_and_of_mxbridge_is_exported_and_nothing_else(stand_in, library_path):
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", stand_in.library).split()
    assert set(exported) == names.committed("functions", stand_in.version) | set(names.symbols(library_path))


@pytest.mark.parametrize("kind", names.LISTERS)
def test_every_name_of_the_wheel_is_listed(stand_in, kind):
    assert names.names_in(stand_in.library, kind) == names.committed(kind, stand_in.version)


def test_each_function_that_is_out_of_scope_fails_by_name(stand_in, library_path):
    library = opened(stand_in.library)
    absent = table.out_of_scope(stand_in.library, library_path)
    assert {"MXAutogradBackward", "MXSymbolCreateVariable", "MXDataIterNext"} <= absent
    for name in absent:
        check_fails(library, getattr(library, name)(), f"{name}: mxbridge has no ", UNSUPPORTED)


def test_forwarded_functions_have_the_types_of_the_1_x_header(stand_ins, mxnet1, library_path):
    def prototypes(include):
        source = '#include "mxnet/c_api.h"\n'
        text = " ".join(run("cc", "-E", "-P", "-I", include, "-", input=source).split())
        return {name: whole for whole, name in re.findall(r"(int (MX\w+) ?\([^;]*\);)", text)}

    theirs, symbols = prototypes(mxnet1.include), names.symbols(stand_ins[1].library)
    forwarded = [name for name in names.symbols(library_path) if symbols[name] == "W" and name in theirs]
    assert len(forwarded) > 70
    # C accepts a second declaration only if its type is the same.
    source = "#include <mxnet/c_api.h>\n" + "\n".join(theirs[name] for name in forwarded)
    run("cc", "-xc", "-Werror", "-fsyntax-only", "-I", ROOT / "include", "-", input=source)


def test_a_program_built_with_the_1_x_header_runs_as_on_mxnet(installed_prefix, mxnet1, tmp_path):
    directory, program = installed_prefix / "lib/mxbridge-compat/mxnet1", tmp_path / "client"
    options = ["-Wall", "-Wextra", "-Werror", "-pthread", "-isystem", mxnet1.include, "-L", directory]
    run("cc", Path(__file__).with_name("client1.c"), "-o", program, *options, "-lmxnet")
    outputs = {}
    for name, search in {"ours": directory, "theirs": mxnet1.library.parent}.items():
        env = {"LD_LIBRARY_PATH": search}
        assert ("libmxbridge" in run("ldd", program, env=env)) == (name == "ours")
        outputs[name] = run(program, tmp_path / name, env=env), (tmp_path / name).read_bytes()
    assert "pushed: [2] [3] -1 -2 -3 -4 -5 -6\ndeleted 1\n" in outputs["ours"][0]
    assert outputs["ours"] == outputs["theirs"]


def test_all_three_libraries_share_handles(old, stand_ins, library_path):
    array, ndim, shape = c_void_p(), c_int(), POINTER(c_int)()
    assert old.MXNDArrayCreate((c_uint * 2)(4, 5), 2, 1, 0, 0, byref(array)) == 0
    assert opened(stand_ins[2].library).MXNDArrayGetShape(array, byref(ndim), byref(shape)) == 0
    assert shape[: ndim.value] == [4, 5]
    assert opened(library_path).MXNDArrayFree(array) == 0
    check_fails(old, old.MXNDArrayFree(array), "freed", HANDLE_ERROR)


def test_the_last_error_is_the_latest_from_either_library(old):
    old.MXSymbolFree(None)
    check_fails(old, old.MXNDArrayCreateNone(None), "MXNDArrayCreateNone: out is NULL")
    check_fails(old, old.MXSymbolFree(None), "no symbols", UNSUPPORTED)
    assert old.MXNDArrayWaitAll() == 0 and b"no symbols" in old.MXGetLastError()


def test_a_long_message_is_cut_between_characters(old):
    for padding in ["", "x"]:
        old.NNAPISetLastError((padding + "é" * 5000).encode())
        assert old.MXGetLastError().decode().endswith("é...")


def test_null_pointers_are_errors_in_every_written_function(stand_in):
    library = opened(stand_in.library)
    written = {name for name, letter in names.symbols(stand_in.library).items() if letter == "T"}
    for name in written - {*table.ERROR_CALLS, "MXNetFuncFree"}:
        assert getattr(library, name)(*[None] * 12) == -1, name


def test_an_extent_beyond_32_bits_names_the_wider_call(old):
    array, ndim, shape = c_void_p(), c_uint(), POINTER(c_uint)()
    assert old.MXNDArrayCreateEx64((c_int64 * 2)(0, 2**32), 2, 1, 0, 0, 0, byref(array)) == 0
    check_fails(old, old.MXNDArrayGetShape(array, byref(ndim), byref(shape)), "MXNDArrayGetShapeEx64")
    assert old.MXNDArrayFree(array) == 0


@pytest.mark.parametrize("push", ["MXEnginePushAsync", "MXEnginePushAsyncND"])
def test_a_refused_1_x_push_deletes_its_parameter_once(old, push):
    deleted = []
    deleter, function = ctypes.CFUNCTYPE(None, c_void_p)(deleted.append), ctypes.CFUNCTYPE(None)(print)
    rest = [c_void_p(7), deleter, None, None, 0, None, 0, None, 0, None, False]
    check_fails(old, getattr(old, push)(None, *rest), "async_func is NULL")
    check_fails(old, getattr(old, push)(function, *rest), "ctx_handle")
    assert deleted == [7, 7]


def test_config_names_the_library(stand_in):
    printed = run(sys.executable, "-m", "mxbridge", "config", "--libmxnet", stand_in.version)
    assert Path(printed.strip()).samefile(stand_in.library)


def test_the_table_in_the_docs_is_current(library_path, stand_ins):
    assert table.PAGE.read_text() == table.page_with_table(library_path), "run `make compat-lists`"
