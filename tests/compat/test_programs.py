"""`mxbridge run`, and what networks and iterators do only on our library."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import mxbridge
import numpy as np
import pytest
from programs import ROOT, run

CLIENTS = Path(__file__).with_name("clients")
pytestmark = pytest.mark.usefixtures("in_empty_directory")


def script(source, name="script.py"):
    Path(name).write_text(textwrap.dedent(source))
    return name


def attempt(*arguments, path):
    command, env = [sys.executable, "-m", "mxbridge", "run", *arguments], os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["network_checks.py", "iterator_checks.py"])
def test_the_checks_pass(name, mxnet1, data_sets):
    mxnet1.on_mxbridge("-m", "pytest", "-q", "-p", "no:cacheprovider", name, env=data_sets, cwd=CLIENTS)


def test_a_program_has_its_own_arguments_and_status(mxnet1):
    source = "import sys; print(__name__, sys.argv[1:], 'mxnet' in sys.modules); sys.exit(7)"
    script(source)
    arguments = ["-m", "--help", "--", "a b", "--old-numpy"]
    for program in ["script.py"], ["-m", "script"], ["--old-numpy", "-u", "script.py"], ["-c", source]:
        done = attempt(*program, *arguments, path=mxnet1.import_path)
        assert (done.returncode, done.stdout) == (7, f"__main__ {arguments} False\n"), done.stderr
    assert mxnet1.on_mxbridge("-W", "ignore", "-c", "import sys; print(sys.warnoptions[-1])") == "ignore\n"
    assert "name a script" in attempt(path=mxnet1.import_path).stderr


def test_only_mxnet_gets_the_removed_names_unless_the_program_asks(mxnet1):
    source = """
        import sys, numpy as np
        before = set(vars(np))
        import mxnet as mx
        assert np.__version__ >= "2" and sys.modules["numpy"] is np and "distutils.version" not in sys.modules
        print(mx.np.bool is bool, mx.np.NINF, np.bool is np.bool_, {"NaN", "float"} & (set(vars(np)) - before) != set())
    """
    assert mxnet1.on_mxbridge(script(source)) == "True -inf True False\n"
    assert mxnet1.on_mxbridge("--old-numpy", "script.py") == "True -inf True True\n"
    own = "import mxnet, numpy as np; print(np.fromstring(b'a', 'u1'), np.fromstring('1 2', sep=' '), np.asfarray([3]))"
    assert mxnet1.on_mxbridge("--old-numpy", "-c", own) == "[97] [1. 2.] [3.]\n"


WORKERS = """
    import multiprocessing, subprocess, sys
    import mxnet as mx

    def work(_=None):
        return hasattr(mx.base._LIB, "MXBridgeGetVersion"), mx.nd.Activation(-mx.nd.ones(1), "relu").asnumpy().tolist()

    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(work(), *pool.map(work, [0]), flush=True)
        subprocess.run([sys.executable, "-c", "import script; print(script.work())"], check=True)
"""


def test_spawned_workers_run_on_our_library_after_the_command_or_the_call(mxnet1):
    expected = "(True, [0.0]) (True, [0.0])\n(True, [0.0])\n"
    assert mxnet1.on_mxbridge(script(WORKERS)) == expected
    notebook = "import mxbridge, runpy; mxbridge.enable_mxnet(); import script; mxbridge.enable_mxnet(); "
    notebook += "print(*script.multiprocessing.get_context('spawn').Pool(1).map(script.work, [0]))"
    assert run(sys.executable, "-c", notebook, env={"PYTHONPATH": mxnet1.import_path}) == "(True, [0.0])\n"


def test_a_missing_or_other_package_gets_the_install_command(mxnet2):
    for path, words in (os.environ["PYTHONPATH"], "has no mxnet package"), (mxnet2.import_path, "version 2.0.0b1"):
        done = attempt(script("print('ran')"), path=path)
        assert (done.returncode, done.stdout) == (1, "")
        assert words in done.stderr and "`pip install --no-deps mxnet==1.9.1`" in done.stderr


def test_mxnets_own_library_is_refused(mxnet1):
    done = attempt(
        script("import os; os.environ['MXNET_LIBRARY_PATH'] = '/none'; import mxnet"), path=mxnet1.import_path
    )
    assert done.returncode == 1 and f"loaded {mxnet1.library}, not mxbridge" in done.stderr
    late = "import mxnet, mxbridge; mxbridge.enable_mxnet()"
    with pytest.raises(AssertionError, match="already imported, with its own library"):
        mxnet1.python("-c", late, env={"PYTHONPATH": mxnet1.import_path})


def test_mxnet_loads_what_we_export_under_numpy_2(mxnet1):
    export = """
        import mxnet as mx, numpy as np
        block = mx.gluon.nn.HybridSequential()
        block.add(mx.gluon.nn.Conv2D(4, tuple(np.array([3, 2])), prefix="größe_"), mx.gluon.nn.BatchNorm())
        block.initialize()
        block.hybridize()
        np.save("ours.npy", block(mx.nd.arange(60).reshape(1, 3, 4, 5)).asnumpy())
        block.export("net")
    """
    mxnet1.on_mxbridge(script(export))
    load = "import mxnet as mx, numpy as np; block = mx.gluon.SymbolBlock.imports('net-symbol.json', 'data', "
    mxnet1.python(
        "-c", load + "'net-0000.params'); np.save('theirs', block(mx.nd.arange(60).reshape(1, 3, 4, 5)).asnumpy())"
    )
    for other in np.load("theirs.npy"), mxbridge.Model.load("net")(np.arange(60.0).reshape(1, 3, 4, 5)):
        np.testing.assert_allclose(np.load("ours.npy"), np.asarray(other), atol=1e-4)


@pytest.mark.parametrize("versions", ["<3.11", ">=3.13"])
def test_the_oldest_and_the_newest_python_run_a_program(versions, mxnet1, tmp_path):
    uv = shutil.which("uv")
    found = subprocess.run(
        [uv, "python", "find", "--system", "--no-project", f">=3.10,{versions}"], capture_output=True, check=False
    )
    python = found.stdout.decode().strip() if found.returncode == 0 else sys.executable
    run(uv, "venv", "--quiet", "--python", python, "venv")
    run(uv, "pip", "install", "--quiet", "--python", "venv", "numpy>=2", "onnxruntime")
    source = f"""
        import mxnet as mx
        block = mx.gluon.SymbolBlock.imports("{ROOT}/examples/predict/colors-symbol.json", ["data", "softmax_label"],
                                             "{ROOT}/examples/predict/colors-0000.params")
        print(block(mx.nd.array([[[[0]], [[255]], [[0]]]]), mx.nd.zeros(1)).argmax(1).asscalar())
    """
    env = {"PYTHONPATH": mxnet1.import_path}
    assert run(tmp_path / "venv/bin/python", "-m", "mxbridge", "run", script(source), env=env) == "1.0\n"


def test_single_operators_run_in_a_program_that_opened_onnx_runtime_itself():
    source = """
        import ctypes, mxbridge as mx
        from mxbridge import _onnx_runtime
        runtime, pointer = ctypes.CDLL(_onnx_runtime.find()), ctypes.POINTER(ctypes.c_void_p)
        runtime.OrtGetApiBase.restype = pointer
        api = ctypes.CFUNCTYPE(pointer, ctypes.c_uint32)(runtime.OrtGetApiBase()[0])(17)
        create_environment = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p, pointer)(api[3])
        assert create_environment(4, b"host", ctypes.c_void_p()) is None
        print(mx.invoke("Activation", mx.array([-1, 2]), act_type="relu").tolist())
    """
    assert run(sys.executable, script(source)) == "[0.0, 2.0]\n"
