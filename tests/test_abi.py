"""The headers and the library's symbols, against MXNet 2.0's and the official dlpack.h."""

import itertools
import re
from pathlib import Path

import pytest
from programs import ROOT, build_c, run

INCLUDE = ROOT / "include"
HEADERS = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.h"))
C99, CXX11 = ["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wundef", "-Werror", "-fsyntax-only"]
LANGUAGES = pytest.mark.parametrize("compiler", [[*C99, "-Wstrict-prototypes"], CXX11], ids=["C99", "C++11"])


def including(*headers):
    return "".join(f'#include "{header}"\n' for header in headers)


def preprocessed(compiler, include, *headers, options=("-P",)):
    return run(*compiler, "-E", *options, "-I", include, "-", input=including(*headers))


def prototypes(include, *headers):
    """Maps each function to its C++ declaration."""
    text = " ".join(preprocessed(CXX11, include, *headers).split())
    text = re.sub(r'__attribute__\(\(visibility\("default"\)\)\) | __asm__\([^)]*\)', "", text)
    pattern = r"(?<=[;{}]) ?((?:const )?\w+[ *]+((?:MX|NN)\w+) ?\([^;]*\))(?=;)"
    return {name: declaration for declaration, name in re.findall(pattern, text)}


@pytest.fixture(scope="module")
def ours():
    return prototypes(INCLUDE, *HEADERS)


@pytest.fixture(scope="module")
def shared(ours, mxnet2):
    """MXNet's declarations of the functions that we have too."""
    theirs = prototypes(mxnet2.include, "mxnet/c_api.h", "nnvm/c_api.h")
    shared = {name: theirs[name] for name in ours.keys() & theirs.keys()}
    assert {"MXGetLastError", "MXNDArrayFromDLPack", "MXEnginePushAsyncND"} <= shared.keys()
    return shared


@pytest.fixture(scope="module")
def official_dlpack(tvm_ffi_dir):
    return tvm_ffi_dir / "include/dlpack/dlpack.h"


@LANGUAGES
@pytest.mark.parametrize("header", HEADERS)
def test_each_header_stands_alone_and_may_be_included_twice(compiler, header):
    run(*compiler, *STRICT, "-I", INCLUDE, "-", input=including(header, header))


@LANGUAGES
def test_the_headers_compile_beside_the_official_dlpack_h_in_any_order(compiler, official_dlpack):
    use = "uint64_t flags(DLManagedTensorVersioned *t) { return t->flags + kDLROCM; }\n"
    for order in itertools.permutations([official_dlpack, "mxbridge/dlpack.h", "mxnet/c_api.h"]):
        run(*compiler, *STRICT, "-I", INCLUDE, "-", input=including(*order) + use)


@LANGUAGES
def test_c_api_h_compiles_beside_the_old_dlpack_h_that_mxnet_ships(compiler, mxnet2):
    for order in itertools.permutations([mxnet2.include / "dlpack/dlpack.h", "mxnet/c_api.h"]):
        run(*compiler, *STRICT, "-I", INCLUDE, "-", input=including(*order))


DLPACK_FIELDS = {
    "DLPackVersion": "major minor",
    "DLDevice": "device_type device_id",
    "DLDataType": "code bits lanes",
    "DLTensor": "data device ndim dtype shape strides byte_offset",
    "DLManagedTensor": "dl_tensor manager_ctx deleter",
    "DLManagedTensorVersioned": "version manager_ctx deleter flags dl_tensor",
    "DLPackExchangeAPIHeader": "version prev_api",
    "DLPackExchangeAPI": "header managed_tensor_allocator managed_tensor_from_py_object_no_sync "
    "managed_tensor_to_py_object_no_sync dltensor_from_py_object_no_sync current_work_stream",
}


def test_dlpack_layouts_and_constants_are_the_official_ones(official_dlpack, tmp_path):
    ours = INCLUDE / "mxbridge/dlpack.h"
    facts = sorted(set(re.findall(r"\b(?:kDL|DLPACK_FLAG_BITMASK_|DLPACK_MAJOR_)\w+", ours.read_text())))
    for struct, fields in DLPACK_FIELDS.items():
        facts += [f"sizeof({struct})", f"_Alignof({struct})"]
        for field in fields.split():
            facts += [f"offsetof({struct}, {field})", f"sizeof((({struct} *)0)->{field})"]
    body = "".join(f'printf("%s %ld\\n", "{fact}", (long){fact});\n' for fact in facts)

    def measured(header):
        source = including("stddef.h", "stdio.h", header) + f"int main(void) {{ {body} }}"
        run("cc", "-xc", "-", "-o", tmp_path / "layout", input=source)
        return run(tmp_path / "layout").splitlines()

    assert measured(ours) == measured(official_dlpack)


def test_each_field_has_the_official_type_in_cpp(official_dlpack, tmp_path):
    fields = [f"{struct}::{field}" for struct, names in DLPACK_FIELDS.items() for field in names.split()]
    types = [*(f"decltype({field})" for field in fields), "std::underlying_type<DLDeviceType>::type"]
    body = "".join(f"puts(typeid({each}).name());" for each in types)

    def named(header):
        source = including("cstdio", "type_traits", "typeinfo", header) + f"int main() {{ {body} }}"
        run(*CXX11, "-", "-o", tmp_path / "types", input=source)
        return run(tmp_path / "types").split()

    assert named(INCLUDE / "mxbridge/dlpack.h") == named(official_dlpack)


def test_pytorchs_header_is_the_one_in_use_in_either_order():
    include = Path(pytest.importorskip("torch").__file__).with_name("include")
    use = "DLDeviceType kind(DLDevice device, DLPackExchangeAPI *) { return device.device_type; }\n"
    for order in itertools.permutations(["ATen/dlpack.h", "mxbridge/dlpack.h"]):
        text = run(*CXX11, "-E", "-I", INCLUDE, "-isystem", include, "-", input=including(*order) + use)
        assert "enum DLDeviceType" not in text
        run(*CXX11, "-fsyntax-only", "-", input=text)
    run(*CXX11, *STRICT, "-DTORCH_STABLE_ONLY", "-I", INCLUDE, "-I", include, "-", input=including("mxbridge/dlpack.h"))


def test_a_header_from_before_dlpack_1_is_completed_unless_it_is_too_old(official_dlpack, mxnet2, tmp_path):
    # PyTorch had such a header until 2.8.
    text = official_dlpack.read_text()
    plain = "".join(
        re.findall(
            r"(?s)typedef (?:enum|struct) (?:\w+ )?{[^}]*} DL(?:Dev\w+|Data\w+|Tensor|ManagedTensor);",
            run("cc", "-E", "-P", "-", input=text),
        )
    )
    (tmp_path / "ATen").mkdir()
    guard = "#ifndef DLPACK_DLPACK_H_\n#define DLPACK_DLPACK_H_\n#define DLPACK_VERSION 80\n#include <stdint.h>\n"
    (tmp_path / "ATen/dlpack.h").write_text(f"{guard}{plain}\n#endif\n")
    for order in itertools.permutations(["ATen/dlpack.h", "mxbridge/mxbridge.hpp"]):
        run("c++", "-xc++", "-std=c++17", "-fsyntax-only", "-I", INCLUDE, "-I", tmp_path, "-", input=including(*order))
    beside_mxnet = [*C99, "-fsyntax-only", "-I", INCLUDE, "-I", mxnet2.include, "-"]
    run(*beside_mxnet, input=including("mxbridge/dlpack.h"))
    with pytest.raises(AssertionError, match=r"older than 0\.8"):
        run(*beside_mxnet, input=including("dlpack/dlpack.h", "mxbridge/dlpack.h"))


def test_the_version_macros_are_the_librarys_and_hidden_visibility_does_no_harm(library_path, tmp_path):
    source = "#pragma GCC visibility push(hidden)\n#include <mxnet/c_api.h>\n#pragma GCC visibility pop\n"
    source += """#include <stdio.h>
    int main(void) {
      const char *version;
      MXBridgeGetVersion(&version);
      printf("%s %s %d.%d.%d", version, MXBRIDGE_VERSION_STRING, MXBRIDGE_VERSION_MAJOR, MXBRIDGE_VERSION_MINOR,
             MXBRIDGE_VERSION_PATCH);
    }"""
    (tmp_path / "main.c").write_text(source)
    assert len(set(run(build_c(tmp_path / "main.c", tmp_path / "main", library_path)).split())) == 1


def typedefs(include):
    return re.findall(r"typedef [^;{]*;", preprocessed(C99, include, "mxnet/c_api.h"))


def test_each_shared_function_and_typedef_has_mxnets_type(shared, mxnet2):
    # C accepts a second declaration only if its type is the same.
    theirs = [*typedefs(mxnet2.include), *(re.sub(r" = \w+", "", text) + ";" for text in shared.values())]
    source = including(*HEADERS) + "struct MXCallbackList;\n" + "\n".join(theirs)
    run("cc", "-xc", "-std=c11", "-Werror", "-fsyntax-only", "-I", INCLUDE, "-", input=source)


def test_each_shared_function_has_mxnets_default_arguments(ours, shared):
    def defaults(declaration):
        return [argument.partition("=")[2].strip(" )") for argument in declaration.split(",")]

    assert defaults(shared["MXEnginePushAsyncND"])[-1] == "false"
    assert {name: defaults(ours[name]) for name in shared} == {name: defaults(shared[name]) for name in shared}


def test_mxnets_macros_and_plain_typedefs_are_kept(mxnet2):
    def names(include):
        macros = preprocessed(C99, include, "mxnet/c_api.h", options=["-dM"])
        plain = re.findall(r"(\w+);", " ".join(typedefs(include)))
        return {*re.findall(r"#define ((?:MX|DEFAULT)\w*)", macros), *plain}

    theirs = names(mxnet2.include)
    assert {"MXNDArrayCreateEx", "MXNET_DLL", "mx_uint", "NDArrayHandle"} <= theirs
    assert {name for name in theirs - names(INCLUDE) if not name.startswith("_")} == set()


def test_the_library_exports_exactly_what_the_headers_declare(ours, library_path):
    symbols = run("nm", "--dynamic", "--defined-only", "--format=posix", library_path)
    assert {line.split()[0] for line in symbols.splitlines()} == {*ours, *(f"mxbridge_{name}" for name in ours)}


def test_the_library_has_the_stated_soname_and_needs_only_the_c_runtime(library_path):
    dynamic = run("readelf", "--dynamic", library_path)
    assert f"soname: [{(ROOT / 'SONAME').read_text().strip()}]" in dynamic
    needed = set(re.findall(r"NEEDED.*\[(lib\w+)", dynamic))
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libdl", "libpthread", "librt", "libgcc_s"}
