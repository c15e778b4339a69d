"""Where the library and its peers are, and the rule that CI skips nothing."""

import importlib.util
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from programs import ROOT, run

PEERS = Path(sys.prefix) / "peers"

# A test that expects cmake on PATH then works without an activated environment too.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# Importing onnxruntime would otherwise start its reports to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def fail_if_skipped_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr[2]}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("gpu"):
        fail_if_skipped_in_ci(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    fail_if_skipped_in_ci(report)
    return report


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no process is left alone with one at the end."""
    longest = ("test_gpu_kit.py", "test_install.py", "test_release.py")
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name not in longest, -sizes[item.path]))


@pytest.fixture(scope="session")
def library_path():
    """The libmxbridge.so under test."""
    path = Path(os.environ.get("MXBRIDGE_LIBRARY", ROOT / "target/release/libmxbridge.so")).resolve()
    assert path.exists(), f"{path} is missing: run `make build`"
    return path


@pytest.fixture(params=[0, 1], ids=["usual", "far_ahead"])
def simulated_driver(request):
    """The environment of a process that uses the simulated CUDA driver, in each of its modes."""
    return {"LD_LIBRARY_PATH": ROOT / "build/cuda-sim", "CUSIM_FAR_AHEAD": request.param}


@pytest.fixture(scope="session")
def installed_prefix(library_path, tmp_path_factory):
    """A prefix made by `cmake --install` and then moved, so that only relocatable paths work."""
    work = tmp_path_factory.mktemp("install")
    options = [f"-DMXBRIDGE_PREBUILT={library_path}", "-DMXBRIDGE_BUILD_TESTS=OFF"]
    run("cmake", "-S", ROOT, "-B", work / "build", f"-DCMAKE_INSTALL_PREFIX={work / 'first'}", *options)
    run("cmake", "--build", work / "build", "--target", "install")
    return (work / "first").rename(work / "moved")


@dataclass(frozen=True)
class MXNet:
    """An unpacked MXNet wheel."""

    root: Path

    @property
    def library(self):
        return self.root / "mxnet/libmxnet.so"

    @property
    def include(self):
        return self.root / "mxnet/include"

    def python(self, *args, env=None, **options):
        """Runs a Python that can import this MXNet, and returns what it printed."""
        python = PEERS / "frontend/bin/python"
        if not python.exists():
            pytest.skip("MXNet's Python frontend needs Python 3.11 or older")
        return run(python, *args, env={"PYTHONPATH": self.root, **(env or {})}, **options)

    @property
    def import_path(self):
        """A PYTHONPATH with which this Python finds the package, as if it were installed."""
        return os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(self.root)]))

    def on_mxbridge(self, *args, env=None, **options):
        """Runs a program with `mxbridge run`, in this Python and so under NumPy 2."""
        env = {"PYTHONPATH": self.import_path, **(env or {})}
        return run(sys.executable, "-m", "mxbridge", "run", *args, env=env, **options)


def unpacked_mxnet(name):
    if not (PEERS / name).exists():
        pytest.skip("MXNet's wheels are not unpacked: run `make peers`")
    return MXNet(PEERS / name)


@pytest.fixture(scope="session")
def mxnet2():
    """MXNet 2.0.0b1, the reference."""
    return unpacked_mxnet("mxnet2")


@pytest.fixture(scope="session")
def mxnet1():
    """MXNet 1.9.1."""
    return unpacked_mxnet("mxnet1")


@pytest.fixture(scope="session")
def tvm_ffi_dir():
    """The tvm_ffi package, which holds include/dlpack/dlpack.h and lib/libtvm_ffi.so."""
    return Path(importlib.util.find_spec("tvm_ffi").origin).parent
