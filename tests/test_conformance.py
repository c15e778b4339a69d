"""Programs written for MXNet 2.0 behave the same on our library, recompiled or not."""

import signal
import subprocess

import pytest
from programs import ROOT, run

SOURCES = ROOT / "c_tests/conformance"
OUR_HEADERS = ROOT / "include"


def build(source, headers, library, directory):
    """Builds with mxnet/c_api.h from `headers`, and with our dlpack.h, since MXNet's predates DLPack 1.0."""
    (directory / "mxnet").symlink_to(headers / "mxnet")
    program = directory / "program"
    link = [
        library,
        f"-Wl,-rpath,{library.parent}",
        "-pthread",
        *["-DMXBRIDGE_PLAIN_NAMES"] * ("mxnet" in library.name),
    ]
    run("cc", "-Wall", "-Werror", "-I", directory, "-I", OUR_HEADERS, SOURCES / source, "-o", program, *link)
    return program


@pytest.fixture(scope="module")
def mxnet_output(mxnet2, tmp_path_factory):
    output = run(build("conformance.c", mxnet2.include, mxnet2.library, tmp_path_factory.mktemp("mxnet")))
    assert output.endswith("done\n")
    return output.splitlines()


@pytest.mark.parametrize("header", ["ours", "MXNet's"])
def test_the_conformance_program_prints_what_it_prints_on_mxnet(header, mxnet_output, mxnet2, library_path, tmp_path):
    headers = OUR_HEADERS if header == "ours" else mxnet2.include
    assert run(build("conformance.c", headers, library_path, tmp_path)).splitlines() == mxnet_output


@pytest.mark.parametrize("library", ["ours", "MXNet"])
def test_a_freed_struct_crashes_unless_it_was_declared_transient(library, mxnet2, library_path, tmp_path):
    path = library_path if library == "ours" else mxnet2.library
    program = build("transient_crash.c", OUR_HEADERS, path, tmp_path)
    assert run(program, 1) == "released\n"
    assert subprocess.run([program, "0"], capture_output=True, check=False).returncode == -signal.SIGSEGV
