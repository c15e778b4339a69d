"""Takes the place of `mxnet` on the import path, and replaces itself with MXNet's package.

MXNet's modules get an `__import__` of their own, which gives them what NumPy and Python have since removed. Other
modules see no change. A child process may lack the mxbridge package, so this directory does not use it.
"""

import builtins
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

import _mxbridge_old_names

HERE = os.path.dirname(__file__)
BUILTINS = {**vars(builtins), "__import__": _mxbridge_old_names.old_import}


class Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        code = super().get_code(fullname)
        return _mxbridge_old_names.with_new_methods(code) if code and fullname == "mxnet.recordio" else code

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = BUILTINS
        super().exec_module(module)
        _mxbridge_old_names.patch_module(module)
        # After a wrong MXNET_LIBRARY_PATH, MXNet takes its own library with no more than a warning.
        if module.__name__ == "mxnet.base" and not hasattr(module._LIB, "MXBridgeGetVersion"):
            chosen = os.environ.get("MXNET_LIBRARY_PATH")
            raise ImportError(f"mxnet loaded {module._LIB._name}, not mxbridge; MXNET_LIBRARY_PATH is now {chosen!r}")


class Finder:
    """Finds MXNet's modules where Python would, and has our loader run them."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, _target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "mxnet":
            return None
        spec = PathFinder.find_spec(name, path or [entry for entry in sys.path if os.path.abspath(entry) != HERE])
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = Loader(name, spec.loader.path)
        return spec


if Finder.find_spec("mxnet") is None:
    raise ModuleNotFoundError("there is no mxnet package; run `pip install --no-deps mxnet==1.9.1`", name="mxnet")
if os.environ.get("MXBRIDGE_OLD_NUMPY"):
    _mxbridge_old_names.restore_in_numpy()
sys.meta_path.insert(0, Finder)
_spec = Finder.find_spec("mxnet")
assert _spec is not None and _spec.loader is not None
# An import gives what its name stands for in `sys.modules` when it ends.
sys.modules["mxnet"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["mxnet"])
