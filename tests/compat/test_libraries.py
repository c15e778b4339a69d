"""The two libmxnet.so as a C program uses them."""

import ctypes
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_uint, c_void_p
from pathlib import Path

import pytest
from generate.compat_lists import REGISTRIES, registered_names, symbols
from generate.compat_table import out_of_scope
from programs import ROOT, run

VALUE_ERROR, HANDLE_ERROR, UNSUPPORTED, SYSTEM_ERROR = 1, 2, 8, 10
FILE_NOT_FOUND = 1
UNFORWARDED = {"MXDLPackCapsuleDestructor"}
ERROR_CALLS = ["MXGetLastError", "MXGetLastErrorKind", "MXGetLastErrorDetail", "NNGetLastError", "NNAPISetLastError"]


def opened(path):
    library = ctypes.CDLL(str(path))
    library.MXGetLastError.restype = c_char_p
    return library


@pytest.fixture
def old(stand_ins):
    return opened(stand_ins[1].library)


def check_fails(library, result, words, kind=VALUE_ERROR, detail=0):
    assert (result, library.MXGetLastErrorKind(), library.MXGetLastErrorDetail()) == (-1, kind, detail)
    assert words in library.MXGetLastError().decode()


def test_every_function_of_mxnet_and_of_mxbridge_is_exported_and_nothing_else(stand_in, library_path):
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", stand_in.library).split()
    assert set(exported) == symbols(stand_in.wheel.library).keys() | symbols(library_path).keys() - UNFORWARDED


@pytest.mark.parametrize("registry", REGISTRIES)
def test_every_name_of_the_wheel_is_listed(stand_in, registry):
    assert registered_names(stand_in.library, registry) == registered_names(stand_in.wheel.library, registry)


def test_each_function_that_is_out_of_scope_fails_by_name(stand_in, library_path):
    library = opened(stand_in.library)
    absent = out_of_scope(stand_in.library, library_path)
    assert {"MXAutogradBackward", "MXQuantizeSymbol", "NNGraphCreate"} <= absent
    for name in absent:
        check_fails(library, getattr(library, name)(), f"{name}: mxbridge has no ", UNSUPPORTED)


def test_forwarded_functions_have_the_types_of_the_1_x_header(stand_ins, mxnet1, library_path):
    def prototypes(include):
        source = '#include "mxnet/c_api.h"\n'
        text = " ".join(run("cc", "-E", "-P", "-I", include, "-", input=source).split())
        return {name: whole for whole, name in re.findall(r"(int (MX\w+) ?\([^;]*\);)", text)}

    theirs, letters = prototypes(mxnet1.include), symbols(stand_ins[1].library)
    forwarded = [name for name in symbols(library_path) if name in theirs and letters[name] == "W"]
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
        assert f"{search}/libmxnet.so" in run("ldd", program, env=env)
        outputs[name] = run(program, tmp_path / name, env=env), (tmp_path / name).read_bytes()
    assert "pushed: [2] [3] -1 -2 -3 -4 -5 -6\ndeleted 1\n" in outputs["ours"][0]
    assert outputs["ours"] == outputs["theirs"]


WAIT = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.MXGetLastError.restype = ctypes.c_char_p
print(library.MXNDArrayWaitAll(), library.MXGetLastError().decode())
"""


def test_a_symbolic_link_to_a_stand_in_works_and_a_copy_says_why_not(stand_in, installed_prefix, tmp_path):
    installed = installed_prefix / f"lib/mxbridge-compat/mxnet{stand_in.version}/libmxnet.so"
    (tmp_path / "link.so").symlink_to(installed)
    assert run(sys.executable, "-c", WAIT, "./link.so", cwd=tmp_path) == "0 \n"
    printed = run(sys.executable, "-c", WAIT, shutil.copy(installed, tmp_path))
    assert re.match(r"-1 MXNDArrayWaitAll: libmxbridge.so.0: cannot open .* do not copy it", printed)


# The types for which MXNet's OpWrapperGenerator.py has a C++ type.
GENERATOR_TYPE = re.compile(
    r"(NDArray-or-Symbol(\[\])?|Symbol or Symbol\[\]|\{.*'\}|string|Shape\(tuple\)"
    r"|(boolean|int|float|double|Shape) or None|boolean|float"
    r"|double|(int|long)( \(non-negative\))?|tuple of <(float)?>)(,.*)?"
)


def test_a_generator_of_wrappers_gets_each_operator_once_with_types_that_it_knows(old):
    count, creators, names = c_uint(), POINTER(c_void_p)(), []
    assert old.MXSymbolListAtomicSymbolCreators(byref(count), byref(creators)) == 0
    for creator in creators[: count.value]:
        name, text, size, types, others = c_char_p(), c_char_p(), c_uint(), *(POINTER(c_char_p)() for _ in range(2))
        results = map(byref, [name, text, size, others, types, others, text, text])
        assert old.MXSymbolGetAtomicSymbolInfo(c_void_p(creator), *results) == 0
        names.append(name.value)
        if not name.value.startswith(b"_"):
            assert [each for each in types[: size.value] if not GENERATOR_TYPE.fullmatch(each.decode())] == [], name
    assert len(names) == len(set(names)) > 500


def test_all_three_libraries_share_handles(old, stand_ins, library_path):
    array, ndim, shape = c_void_p(), c_int(), POINTER(c_int)()
    assert old.MXNDArrayCreate((c_uint * 2)(4, 5), 2, 1, 0, 0, byref(array)) == 0
    assert opened(stand_ins[2].library).MXNDArrayGetShape(array, byref(ndim), byref(shape)) == 0
    assert shape[: ndim.value] == [4, 5]
    assert opened(library_path).MXNDArrayFree(array) == 0
    check_fails(old, old.MXNDArrayFree(array), "freed", HANDLE_ERROR)


def test_the_last_error_is_the_latest_from_either_library(old):
    old.NNGraphFree(None)
    check_fails(old, old.MXNDArrayCreateNone(None), "MXNDArrayCreateNone: out is NULL")
    check_fails(old, old.NNGraphFree(None), "no passes over graphs", UNSUPPORTED)
    assert old.MXNDArrayWaitAll() == 0 and b"no passes over graphs" in old.MXGetLastError()


def test_the_detail_belongs_to_the_threads_last_error(stand_in, library_path):
    library, reader = opened(stand_in.library), c_void_p()

    def open_missing_file():
        status = library.MXRecordIOReaderCreate(b"no-such-file.rec", byref(reader))
        check_fails(library, status, "no-such-file.rec", SYSTEM_ERROR, FILE_NOT_FOUND)

    open_missing_file()
    with ThreadPoolExecutor() as pool:
        assert pool.submit(library.MXGetLastErrorDetail).result() == 0
    # A call that bypasses the stand-in changes neither its kind nor its detail.
    status = opened(library_path).MXNDArrayCreateNone(None)
    check_fails(library, status, "no-such-file.rec", SYSTEM_ERROR, FILE_NOT_FOUND)
    check_fails(library, library.MXNDArrayCreateNone(None), "out is NULL")
    open_missing_file()
    check_fails(library, library.NNGraphFree(None), "no passes over graphs", UNSUPPORTED)


def test_a_libmxbridge_that_lacks_functions_is_refused(stand_in, tmp_path):
    soname, stub = (ROOT / "SONAME").read_text().strip(), tmp_path / "stub.so"
    source = 'const char *MXGetLastError(void) { return ""; } int MXNDArrayWaitAll(void) { return -1; }'
    run("cc", "-shared", "-fPIC", f"-Wl,-soname,{soname}", "-xc", "-", "-o", stub, input=source)
    use = "import ctypes as c, sys; c.CDLL(sys.argv[1]); mx = c.CDLL(sys.argv[2]); "
    use += "mx.MXGetLastError.restype = c.c_char_p; print(mx.MXNDArrayWaitAll(), mx.MXGetLastError().decode())"
    printed = run(sys.executable, "-c", use, stub, stand_in.library)
    assert printed == f"-1 MXNDArrayWaitAll: the loaded {soname} is older than libmxnet.so\n"


@pytest.mark.parametrize("name", [b"adam_update", b"_sparse_adagrad_update"])
def test_an_operator_with_a_1_x_rule_reports_mxnets_name(old, name):
    op, reported = c_void_p(), c_char_p()
    assert old.NNGetOpHandle(name, byref(op)) == old.MXSymbolGetAtomicSymbolName(op, byref(reported)) == 0
    assert reported.value == name


def test_a_long_message_is_cut_between_characters(old):
    for padding in ["", "x"]:
        old.NNAPISetLastError((padding + "é" * 5000).encode())
        assert old.MXGetLastError().decode().endswith("é...")


def test_null_pointers_are_errors_in_every_written_function(stand_in):
    library = opened(stand_in.library)
    written = {name for name, letter in symbols(stand_in.library).items() if letter == "T"}
    for name in written - {*ERROR_CALLS, "MXNetFuncFree", "MXNetObjectFree", "NNSymbolFree"}:
        assert getattr(library, name)(*[None] * 36) == -1, name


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


def test_a_packed_call_refuses_stale_objects_and_handles(stand_ins):
    library, integer, stale, array = opened(stand_ins[2].library), 0, 7, 11

    def call(name, *arguments):
        function, result, code = c_void_p(), c_int64(), ctypes.c_int()
        assert library.MXNetFuncGetGlobal(name, byref(function)) == 0
        values, codes = zip(*arguments, strict=True)
        lists = (c_int64 * len(values))(*values), (ctypes.c_int * len(codes))(*codes)
        return library.MXNetFuncCall(function, *lists, len(values), byref(result), byref(code)), result.value

    status, number = call(b"_Integer", (3, integer))
    assert status == library.MXNetObjectFree(c_void_p(number)) == 0
    check_fails(library, library.MXNetObjectFree(c_void_p(number)), "not the handle of a live object", HANDLE_ERROR)
    check_fails(library, call(b"_ADT", (number, stale))[0], "not the handle of a live object", HANDLE_ERROR)
    check_fails(
        library, call(b"container._GetADTSize", (number, stale))[0], "not the handle of a live object", HANDLE_ERROR
    )
    check_fails(library, call(b"_npi.tile", (1234, array), (2, integer))[0], "input 0", HANDLE_ERROR)
    check_fails(library, call(b"_npi.tile", (2, integer))[0], "for such arguments", UNSUPPORTED)
