"""Each example builds outside the checkout against an installed prefix, and ends with nothing live."""

import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pybind11
import pytest
from programs import ROOT, run

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wold-style-cast", "-Werror"]
# Which thread runs the deleter depends on whether the operator is done by then.
STORY = """the deleter ran on (this|another) thread
pulled 1048576 values, from 42 to 42
error: MXKVStorePull: key 8 is unknown.*
live handles: 0
"""


@pytest.fixture
def env(installed_prefix):
    return {
        "PKG_CONFIG_PATH": installed_prefix / "lib/pkgconfig",
        "LD_LIBRARY_PATH": installed_prefix / "lib",
    }


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def copy_of(example, tmp_path):
    return shutil.copytree(ROOT / "examples" / example, tmp_path / example, ignore=lambda *_: ["target"])


def test_go_binds_the_header_with_cgo(env, tmp_path):
    need("go", "pkg-config")
    # Go's cache would miss a changed header. It does see these flags, which name a new prefix each time.
    env["CGO_CFLAGS"] = f"-I{env['LD_LIBRARY_PATH'].parent}/include"
    assert re.fullmatch(STORY, run("go", "run", ".", cwd=copy_of("go", tmp_path), env=env))


def test_rust_binds_the_header_with_bindgen(env, library_path, tmp_path):
    need("cargo", "clang", "pkg-config")
    # Only the compiled dependencies are reused.
    env["CARGO_TARGET_DIR"] = library_path.parents[1] / "rust-example"
    assert re.fullmatch(STORY, run("cargo", "run", "--locked", cwd=copy_of("rust", tmp_path), env=env))


def test_python_binds_the_header_with_cffi(env, tmp_path):
    need("pkg-config")
    assert re.fullmatch(STORY, run(sys.executable, "-I", "main.py", cwd=copy_of("cffi", tmp_path), env=env))


def test_the_cpp_example_needs_only_the_prefix(env, tmp_path):
    need("pkg-config")
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "mxbridge", env=env))
    source = shutil.copy(ROOT / "examples/exchange.cpp", tmp_path)
    run("c++", "-std=c++17", "-O2", *STRICT, source, *flags, cwd=tmp_path)
    assert run(tmp_path / "a.out", env=env).endswith("owners after its deleter: 1\nlive handles: 0\n")


def test_the_cpp_layer_is_clean_under_clang_with_the_official_dlpack_h(tvm_ffi_dir):
    need("clang++")
    includes = ["-I", ROOT / "include", "-isystem", tvm_ffi_dir / "include"]
    run("clang++", "-std=c++20", "-fsyntax-only", *STRICT, *includes, ROOT / "examples/exchange.cpp")


def test_an_extension_queues_work_on_the_packages_arrays(installed_prefix, tmp_path):
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        pytest.skip("Python's headers are not installed")
    source, build = copy_of("extension", tmp_path), tmp_path / "build"
    options = [f"-DCMAKE_PREFIX_PATH={installed_prefix}", f"-Dpybind11_DIR={pybind11.get_cmake_dir()}"]
    options += [f"-DPython_EXECUTABLE={sys.executable}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"]
    run("cmake", "-S", source, "-B", build, *options)
    run("cmake", "--build", build)

    # The two were built with different copies of the library, and must share one in either order.
    for first in ["mxbridge", "scan"]:
        script = f"import {first}, runpy; runpy.run_path('{source}/main.py')"
        total, error, live = run(sys.executable, "-c", script, cwd=build).splitlines()
        assert total == "the last total: 2097152.0"
        assert error.endswith('the engine operation "running_total" failed: element 1 is NaN')
        assert live == "live handles: 0"
