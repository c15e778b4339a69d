"""A plug-in reaches mxbridge in any host, and its capsules work with no libpython in the library."""

import ctypes
import importlib.util
import itertools
import weakref

import numpy as np
import pytest
from programs import ROOT, build_c, run

PLUG_IN = """
#include <mxbridge/mxbridge.hpp>
namespace mx = mxbridge;
static mx::Array made_at_load = mx::Array::from_values<float>({1}, {1});
extern "C" int run() {
  mx::push_async(mx::cpu(), {}, made_at_load, [](mx::Completion &done) {
    *made_at_load.data<float>() = 7;
    done.complete();
  });
  return static_cast<int>(made_at_load.to_vector<float>()[0]);
}
"""

HOST = """
#include <dlfcn.h>
#include <stdio.h>
int MXGetVersion(int *);
int main(int argc, char **argv) {
  int version, (*run)(void) = dlsym(argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL, "run");
  return MXGetVersion(&version) || printf("%d %d", version, run()) < 0;
}
"""


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    directory = tmp_path_factory.mktemp("linking")
    (directory / "plugin.cpp").write_text(PLUG_IN)
    (directory / "host.c").write_text(HOST)
    return directory


@pytest.fixture(scope="module", params=["shared", "static"])
def plug_in(request, sources, installed_prefix):
    package = "mxbridge" if request.param == "shared" else "mxbridge-static"
    flags = run("pkg-config", "--libs", package, env={"PKG_CONFIG_PATH": installed_prefix / "lib/pkgconfig"}).split()
    options = ["-shared", "-fPIC", *flags, f"-Wl,-rpath,{installed_prefix}/lib"]
    return build_c(sources / "plugin.cpp", sources / f"lib{request.param}.so", None, *options)


@pytest.fixture(params=itertools.product(["stand-in", "MXNet"], [1, 2]), ids=str)
def libmxnet(request, installed_prefix, mxnet1, mxnet2):
    """A libmxnet.so, and the version that it reports."""
    whose, major = request.param
    ours = installed_prefix / f"lib/mxbridge-compat/mxnet{major}/libmxnet.so"
    return ours if whose == "stand-in" else (mxnet1, mxnet2)[major - 1].library, (10901, 20000)[major - 1]


def test_a_plug_in_and_its_host_each_reach_their_own_library(plug_in, libmxnet, sources, tmp_path):
    library, version = libmxnet
    options = ["-ldl", "-Wl,--no-as-needed"]
    assert run(build_c(sources / "host.c", tmp_path / "loads", library, *options), plug_in) == f"{version} 7"
    assert run(build_c(sources / "host.c", tmp_path / "links", library, *options, plug_in)) == f"{version} 7"


def test_one_program_may_link_both_libraries_with_libmxnet_first(library_path, mxnet1, tmp_path):
    (tmp_path / "a.c").write_text(
        "#include <mxnet/c_api.h>\nint main() { int v; MXGetVersion(&v); return v != VERSION; }"
    )
    libmxnet = ["-Wl,--no-as-needed", mxnet1.library, f"-Wl,-rpath,{mxnet1.library.parent}"]
    run(build_c(tmp_path / "a.c", tmp_path / "a", library_path, "-DVERSION=20000", *libmxnet))
    run(build_c(tmp_path / "a.c", tmp_path / "a", library_path, "-DVERSION=10901", "-DMXBRIDGE_PLAIN_NAMES", *libmxnet))


def test_the_static_library_defines_only_the_headers_symbols(installed_prefix, library_path):
    def defined(*arguments):
        return set(run("nm", "--defined-only", "--just-symbols", *arguments).split())

    ours = {name for name in defined("--dynamic", library_path) if name.startswith("mxbridge_")}
    assert defined("--extern-only", installed_prefix / "lib/libmxbridge.a") == ours


def test_the_static_library_links_beside_another_rust_library(installed_prefix, tmp_path):
    source = '#[no_mangle] pub extern "C" fn other() -> bool { std::panic::catch_unwind(|| panic!()).is_err() }'
    run("rustc", "--crate-type=staticlib", "-o", tmp_path / "libother.a", "-", input=source)
    main = "#include <mxnet/c_api.h>\nbool other(void);\nint main() { return !other() || MXNDArrayWaitAll(); }"
    (tmp_path / "main.c").write_text(main)
    for archives in itertools.permutations([tmp_path / "libother.a", installed_prefix / "lib/libmxbridge.a"]):
        run(build_c(tmp_path / "main.c", tmp_path / "main", None, *archives, "-pthread", "-ldl", "-lm"))


@pytest.fixture(scope="module")
def example():
    spec = importlib.util.spec_from_file_location("exchange", ROOT / "examples/exchange.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("keywords", [{}, {"max_version": (1, 0)}], ids=["plain", "versioned"])
def test_a_refused_capsule_frees_its_tensor_and_keeps_the_consumers_error(example, library_path, keywords):
    library, source, releases = example.Library(library_path), np.zeros(3, np.float32), []
    weakref.finalize(source, releases.append, "released")
    before, arrays = library.live_handles(), [example.Array(library, source)]
    del source

    class Producer:
        def __dlpack__(self, **_):
            capsule = arrays.pop().__dlpack__(**keywords)
            tensor = example.capsule_pointer(capsule, example.capsule_name(capsule))
            ctypes.c_int.from_address(tensor + (40 if keywords else 8)).value = 4  # NumPy refuses OpenCL's memory.
            return capsule

    with pytest.raises((BufferError, RuntimeError), match="device"):
        np.from_dlpack(Producer())
    assert (releases, library.live_handles()) == (["released"], before)
