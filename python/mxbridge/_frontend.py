"""Makes `import mxnet` give MXNet's stock Python package on our library, here and in child processes."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.metadata import distributions
from pathlib import Path

from mxbridge import _library, _onnx_runtime

# Its `mxnet.py` is found before MXNet's package, and imports that.
IMPORT_PATH = str(Path(__file__).with_name("_import_path"))
VERSION = "1.9.1"


def stand_in(version: str) -> Path:
    """The `libmxnet.so` beside the library in use, to which it forwards."""
    path = Path(_library.PATH).parent / f"mxbridge-compat/mxnet{version}/libmxnet.so"
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing; in a checkout, `make compat` builds it")
    return path


def _check_installed() -> None:
    command = f"pip install --no-deps mxnet=={VERSION}"
    spec = PathFinder.find_spec("mxnet", [entry for entry in sys.path if entry != IMPORT_PATH])
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{sys.executable} has no mxnet package; run `{command}`", name="mxnet")
    for found in distributions(name="mxnet", path=[str(Path(spec.origin).parents[1])]):
        if found.version != VERSION:
            raise ImportError(f"the mxnet package is version {found.version}, but {VERSION} is needed; run `{command}`")


def enable_mxnet(*, old_numpy: bool = False) -> None:
    """Makes a later `import mxnet` run on mxbridge, as `mxbridge run` does. Child processes inherit that.

    It needs `pip install --no-deps mxnet==1.9.1`, and raises ImportError if MXNet is already on its own library.
    With `old_numpy`, that import also puts names such as `np.float` back into NumPy itself, for all code.
    """
    library = str(stand_in("1"))
    if "mxnet.base" in sys.modules and not hasattr(sys.modules["mxnet.base"]._LIB, "MXBridgeGetVersion"):
        raise ImportError("mxnet was already imported, with its own library; restart Python, and call this first")
    _check_installed()
    os.environ["MXNET_LIBRARY_PATH"] = library
    if old_numpy:
        os.environ["MXBRIDGE_OLD_NUMPY"] = "1"
    if runtime := _onnx_runtime.find():
        os.environ.setdefault("MXBRIDGE_ONNXRUNTIME_LIBRARY", str(runtime))
    if IMPORT_PATH not in sys.path:
        sys.path.insert(0, IMPORT_PATH)
    others = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry not in ("", IMPORT_PATH)]
    os.environ["PYTHONPATH"] = os.pathsep.join([IMPORT_PATH, *others])
